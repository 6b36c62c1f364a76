//! `houmaod exec`: the first thing that a pane runs. It becomes the agent's CLI, so that no
//! argument or secret passes through tmux, and nothing is inherited from whoever started tmux.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

/// Variables that tmux sets for the pane.
const TERMINAL: [&str; 5] = ["TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE"];

/// Variables by which a CLI concludes that it runs inside another agent or terminal, and
/// those that are for the daemon alone.
const NESTING_MARKERS: [&str; 19] = [
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_PROJECT_DIR",
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
    "CODEX_THREAD_ID",
    "CODEX_CI",
    "HOUMAO_AGENT_ID",
    "HOUMAO_MANIFEST_PATH",
    "HOUMAO_TOKEN",
    "HOUMAO_WEBHOOK_URL",
    "HOUMAO_PAIR_URL",
    "HOUMAO_PAIR_PORT",
    "COLUMNS",
    "LINES",
    "STY",
];

/// What a program that we start inherits from this process.
pub fn inherited_environment() -> impl Iterator<Item = (OsString, OsString)> {
    let dropped =
        |name: &OsString| NESTING_MARKERS.iter().chain(&TERMINAL).any(|other| name == other);
    std::env::vars_os().filter(move |(name, _)| !dropped(name))
}

#[derive(Serialize, Deserialize)]
pub struct Program {
    pub path: PathBuf,
    /// Arguments that come before all others.
    pub leading: Vec<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub directory: PathBuf,
}

impl Program {
    pub fn command(&self, arguments: &[String]) -> Command {
        let terminal = TERMINAL.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(&self.path);
        command.args(&self.leading).args(arguments).current_dir(&self.directory);
        command.env_clear().envs(terminal).envs(&self.env).env("PWD", &self.directory);
        command
    }

    /// Returns only if the program cannot be run.
    pub fn exec(self) -> anyhow::Error {
        anyhow::Error::new(self.command(&self.args).exec())
            .context(format!("cannot run {}", self.path.display()))
    }
}
