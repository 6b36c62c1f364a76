//! Headless turns. A turn is a request that has begun, and has that request's id.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::gateway::{ChatMode, ChatSession, Execution, RequestAdmission};
use crate::request::RequestState;
use crate::{Timestamp, words};

words! {
    pub enum TurnStatus {
        Active,
        Completed,
        Failed,
        Interrupted,
    }
}

impl From<RequestState> for TurnStatus {
    fn from(state: RequestState) -> Self {
        match state {
            RequestState::Completed => Self::Completed,
            RequestState::Interrupted => Self::Interrupted,
            state if state.has_ended() => Self::Failed,
            _ => Self::Active,
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TurnAccepted {
    pub tracked_agent_id: String,
    pub turn_id: String,
    pub turn_index: u32,
    pub turn_status: TurnStatus,
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Turn {
    pub tracked_agent_id: String,
    pub turn_id: String,
    pub turn_index: u32,
    pub status: TurnStatus,
    pub started_at_utc: Timestamp,
    pub completed_at_utc: Option<Timestamp>,
    /// Negative for a signal.
    pub returncode: Option<i32>,
    pub stdout_path: String,
    pub stderr_path: String,
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TurnList {
    /// Newest first.
    pub turns: Vec<Turn>,
    /// Pass this as `before` for the next page.
    pub next_before: Option<String>,
}

words! {
    pub enum EventKind {
        Assistant,
        ActionRequest,
        ActionResult,
        Completion,
        Diagnostic,
        Reasoning,
        Progress,
        Session,
        Passthrough,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct EventPayload {
    /// On `events`, absent for a provider that `houmao-mgr` has no word for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_event_type: Option<String>,
    pub data: Value,
    /// The line that it came from, if that is JSON of up to 64 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<Value>,
}

/// Something that happened in a turn, in the same terms for every provider.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TurnEvent {
    pub kind: EventKind,
    pub message: String,
    #[serde(default)]
    pub turn_index: u32,
    pub timestamp_utc: Timestamp,
    pub payload: EventPayload,
}

/// Turns a run of events into text for people.
#[derive(Default)]
pub struct Narrator {
    pub in_detail: bool,
    mid_line: bool,
}

impl Narrator {
    pub fn new(in_detail: bool) -> Self {
        Self { in_detail, mid_line: false }
    }

    /// What to print next. `None` for an event that only the detail shows.
    pub fn tell(&mut self, TurnEvent { kind, message, payload, .. }: &TurnEvent) -> Option<String> {
        let data = &payload.data;
        let text = |name: &str| data[name].as_str().unwrap_or_default();
        let mut line = match kind {
            EventKind::Assistant => {
                self.mid_line = !text("text").ends_with('\n');
                return Some(text("text").into());
            }
            EventKind::ActionRequest => format!("[action] {message}"),
            EventKind::ActionResult => format!("[result] {message}"),
            EventKind::Diagnostic => {
                format!("[diagnostic] [{}] {}", text("severity"), text("text"))
            }
            EventKind::Completion => {
                let usage = data["usage"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(_, count)| !count.is_null());
                format!(
                    "[complete] {message}{}",
                    usage.map(|(name, count)| format!(" {name}={count}")).collect::<String>()
                )
            }
            _ if !self.in_detail => return None,
            EventKind::Passthrough => format!("[event] {message}"),
            other => format!("[{other}] {message}"),
        };
        if self.in_detail {
            let facts =
                ["action_id", "status", "result_text"].map(|name| (name, data[name].as_str()));
            let origin = [
                ("provider", &payload.provider),
                ("event", &payload.provider_event_type),
                ("session", &payload.session_id),
            ];
            for (name, value) in
                facts.into_iter().chain(origin.map(|(name, value)| (name, value.as_deref())))
            {
                line.extend(value.map(|value| format!("\n  {name}: {value}")));
            }
        }
        Some(format!("{}{line}\n", self.end()))
    }

    /// What ends the line that an answer left open.
    pub fn end(&mut self) -> &'static str {
        if std::mem::take(&mut self.mid_line) { "\n" } else { "" }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TurnEvents {
    pub tracked_agent_id: String,
    pub turn_id: String,
    pub entries: Vec<TurnEvent>,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct FollowQuery {
    /// Keep the stream open until the turn has ended.
    #[param(required = false)]
    pub follow: bool,
}

words! {
    pub enum Artifact {
        Stdout,
        Stderr,
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Conversation {
    pub id: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NextSession {
    #[serde(skip_serializing)]
    pub schema_version: Option<u32>,
    /// Has to be `new`.
    pub mode: ChatMode,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ChatState {
    pub current: Option<Conversation>,
    pub startup_default: ChatSession,
    pub next_prompt_override: Option<NextSession>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HeadlessState {
    pub runtime_resumable: bool,
    pub tmux_session_live: bool,
    pub can_accept_prompt_now: bool,
    pub interruptible: bool,
    pub chat_session: ChatState,
    pub request_admission: RequestAdmission,
    pub active_execution: Execution,
    pub queue_depth: u32,
    pub active_turn_id: Option<String>,
}

/// The launch of Houmao's Python API. `POST /houmao/agents` needs none of these files.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct BrainLaunch {
    pub tool: String,
    pub working_directory: String,
    /// A role's prompt is `roles/{role_name}/system-prompt.md` in it.
    pub agent_def_dir: String,
    /// YAML or JSON that names the executable, its home and its credentials.
    pub brain_manifest_path: String,
    pub role_name: Option<String>,
    pub agent_name: Option<String>,
    /// Used as the name if there is none. The daemon chooses the id.
    pub agent_id: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct BrainLaunched {
    pub tracked_agent_id: String,
    pub agent_name: String,
    pub manifest_path: String,
    pub session_root: String,
    pub detail: String,
}
