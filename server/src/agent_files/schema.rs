//! The keys of an agent file's frontmatter. Unknown ones are ignored, since real files have them.

use houmao_api::agent::Layout;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Default, Deserialize)]
pub struct Frontmatter {
    pub name: Option<String>,
    pub description: Option<String>,
    pub enabled: Option<bool>,
    pub provider: Option<String>,
    pub working_directory: Option<String>,
    pub launcher: Option<String>,
    pub launcher_args: Option<Vec<String>>,
    pub launcher_config: Option<Map<String, Value>>,
    pub skills: Option<Vec<String>>,
    pub mcps: Option<Map<String, Value>>,
    pub tmux: Option<Tmux>,
    pub schedules: Option<Vec<Schedule>>,
    pub heartbeat: Option<Heartbeat>,
}

#[derive(Clone, Deserialize)]
pub struct Tmux {
    pub layout: Option<Layout>,
    /// `"1.0"`, `1.0`, `"1/0"`, `[1, 0]` or `1`.
    pub target_pane: Option<Value>,
}

#[derive(Clone, Deserialize)]
pub struct Schedule {
    pub name: Option<String>,
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub task: Option<String>,
    pub task_file: Option<String>,
    pub max_runtime: Option<String>,
    pub enabled: Option<bool>,
    pub clear_context: Option<bool>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Heartbeat {
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub max_runtime: Option<String>,
    pub enabled: Option<bool>,
    pub session_mode: Option<String>,
    pub start_if_missing: Option<bool>,
    pub idle_backoff: Option<bool>,
    /// One rule, or a list.
    pub schedule: Option<Value>,
    pub recovery: Option<Recovery>,
    pub max_retries: Option<u32>,
    pub retry_backoff_seconds: Option<f64>,
    pub fallback_mode: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Recovery {
    pub max_retries: Option<u32>,
    pub retry_backoff_seconds: Option<f64>,
    pub fallback_mode: Option<String>,
}
