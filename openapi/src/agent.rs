//! Launching, finding and removing agents.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::words;

words! {
    #[derive(Default)]
    pub enum Transport {
        #[default]
        Tui,
        Headless,
    }
}

// No `Debug`: `env` holds secrets.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Launch {
    /// Up to 64 letters, digits, `_` and `-`.
    pub agent_name: String,
    /// `claude`, `codex`, `gemini`, `opencode`, `droid`, or `generic` for any other interactive program.
    pub tool: String,
    /// An absolute path on the daemon's machine.
    pub working_directory: String,
    pub transport: Option<Transport>,
    /// The program to run, by path or by name on `PATH`. Defaults to the tool's own name.
    pub launcher: Option<String>,
    #[serde(default)]
    pub launcher_args: Vec<String>,
    /// Added to the daemon's environment, for this agent alone.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub model: Option<String>,
    /// For a headless agent: the reasoning preset of its turns, from 1 up.
    pub reasoning_level: Option<u32>,
    /// For a headless agent: a turn that prints nothing for this long is ended. 1,800 by default.
    pub silence_timeout_seconds: Option<f64>,
    /// Appended to the CLI's own system prompt.
    pub system_prompt: Option<String>,
    /// Queued as a prompt after each launch and relaunch.
    pub first_prompt: Option<String>,
    /// Accept the folder-trust dialog at start-up, and no other.
    #[serde(default)]
    pub trust: bool,
    /// Dismiss a dialog that offers a newer model, keeping the configured one.
    #[serde(default)]
    pub keep_model: bool,
    /// The id of a conversation to continue.
    pub resume: Option<String>,
    /// MCP servers by name, for Claude Code and Codex.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub mcps: serde_json::Map<String, serde_json::Value>,
    /// Settings for Codex, each passed as `-c key=value`.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub launcher_config: serde_json::Map<String, serde_json::Value>,
    pub tmux: Option<Panes>,
}

/// A split of a window, or with neither field one pane.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    /// `h` for left and right, `v` for top and bottom.
    pub split: Option<String>,
    /// Exactly two.
    #[schema(no_recursion)]
    pub panes: Option<Vec<Option<Layout>>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Panes {
    pub layout: Layout,
    /// The way to the agent's pane: 0 is left or top, and 1 right or bottom.
    pub target_pane: Vec<usize>,
}

impl Launch {
    pub fn is_headless(&self) -> bool {
        self.transport == Some(Transport::Headless)
    }
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct RemoveQuery {
    /// Stop the agent first if it is running.
    #[param(required = false)]
    pub force: bool,
}

/// The variable that names an agent's [`Manifest`], in its process and in its tmux session.
pub const MANIFEST_VARIABLE: &str = "HOUMAO_MANIFEST_PATH";
pub const MEMORY_VARIABLES: [&str; 3] =
    ["HOUMAO_AGENT_MEMORY_DIR", "HOUMAO_AGENT_MEMO_FILE", "HOUMAO_AGENT_PAGES_DIR"];
pub const AGENT_ID_VARIABLE: &str = "HOUMAO_AGENT_ID";

/// A small file by which a program in an agent's session finds the agent and its daemon.
#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub agent_id: String,
    pub agent_name: String,
    pub api_base_url: String,
}
