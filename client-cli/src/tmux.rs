//! Asking tmux about a session, which is one of the client's own surroundings.

use std::process::Command;

use houmao_api::agent::{AGENT_ID_VARIABLE, MANIFEST_VARIABLE};

use crate::daemon::variable;

#[derive(Default)]
pub struct Session {
    pub name: String,
    /// `None` if the caller's tmux server does not have it. The daemon's may.
    pub socket: Option<String>,
    pub manifest_path: Option<String>,
    pub agent_id: Option<String>,
}

impl Session {
    pub fn named(name: &str) -> Self {
        Self::find(Some(&format!("={name}:")))
            .unwrap_or(Self { name: name.into(), ..Self::default() })
    }

    pub fn current() -> Option<Self> {
        variable("TMUX")?;
        Self::find(variable("TMUX_PANE").as_deref())
    }

    fn find(target: Option<&str>) -> Option<Self> {
        let target = || target.into_iter().flat_map(|target| ["-t", target]);
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "display-message", "-p"])
            .args(target())
            .arg("#{session_name}\n#{socket_path}");
        let output = tmux.args([";", "show-environment"]).args(target()).output().ok()?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let mut lines = printed.lines().filter(|_| output.status.success());
        let value = |name: &str| {
            printed
                .lines()
                .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        Some(Self {
            name: lines.next()?.into(),
            socket: lines.next().map(String::from),
            manifest_path: value(MANIFEST_VARIABLE),
            agent_id: value(AGENT_ID_VARIABLE),
        })
    }
}
