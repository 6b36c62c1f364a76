//! Agents that are defined by a repository's `agents/` folder, and the verbs for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::activity::{Activity, AgentState};
use crate::words;

/// The header that names the caller's repository, as a percent-encoded absolute path.
pub const REPOSITORY: &str = "houmao-repository";

/// What an agent file says, as it stands on disk.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Definition {
    /// Such as `EMP_0001`.
    pub file_id: String,
    pub name: String,
    /// `None` for a `main` that has no file.
    pub path: Option<String>,
    pub description: String,
    pub enabled: bool,
    pub tool: String,
    pub working_directory: Option<String>,
    pub launcher: String,
    pub launcher_args: Vec<String>,
    pub skills: Vec<String>,
    /// The variables that it names. Pass the caller's values when starting it.
    pub variables: Vec<String>,
    /// `None` until it is first used.
    pub agent_id: Option<String>,
    pub state: AgentState,
    pub tmux_session_name: String,
}

/// Something wrong with a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Fault {
    pub path: String,
    pub line: Option<u64>,
    pub cause: String,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = self.line.map_or(String::new(), |line| format!(":{line}"));
        write!(formatter, "{}{line}: {}", self.path, self.cause)
    }
}

impl std::error::Error for Fault {}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct AgentFiles {
    pub files: Vec<Definition>,
    pub broken: Vec<Fault>,
}

/// The caller's `PATH`, `HOME` and the variables that the files name. Absent, the daemon's are used.
pub type CallerVariables = Option<BTreeMap<String, String>>;

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Start {
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub env: CallerVariables,
    /// An absolute path, in place of the usual one.
    pub working_directory: Option<String>,
    /// Begin a new conversation, and do not resume the last.
    pub no_restore: bool,
    /// Accept the folder-trust dialog at start-up, and no other.
    pub trust: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Started {
    #[serde(flatten)]
    pub activity: Activity,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = SentText)]
pub struct Message {
    pub text: String,
    /// Type it and do not submit it.
    #[serde(default)]
    pub no_enter: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub task: String,
    /// How to start the agent if it is not running.
    #[serde(default)]
    pub start: Start,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Examination {
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub env: CallerVariables,
}

words! {
    pub enum Severity {
        Ok,
        Warning,
        Problem,
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub severity: Severity,
    pub subject: String,
    /// What was found and, unless it is `ok`, what to do.
    pub detail: String,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    /// The tools whose CLI is installed.
    pub installed: Vec<String>,
}
