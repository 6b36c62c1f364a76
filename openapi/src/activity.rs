//! What an agent is doing, and what its screen shows.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::agent::Transport;
use crate::care::{Limit, LimitKind, Outlook};
use crate::request::TokenUse;
use crate::{Timestamp, words};

words! {
    #[derive(Default)]
    pub enum AgentState {
        #[default]
        Starting,
        Ready,
        Working,
        Blocked,
        Limited,
        Unknown,
        Exited,
        Stopped,
    }
}

impl AgentState {
    pub fn is_running(self) -> bool {
        !matches!(self, Self::Exited | Self::Stopped)
    }
}

words! {
    /// Why a prompt cannot be typed now.
    pub enum Hold {
        Queue,
        Starting,
        Working,
        Dialog,
        Draft,
        Limit,
        Budget,
        Unknown,
        NotRunning,
    }
}

impl Hold {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Queue => "earlier requests go first",
            Self::Starting => "the agent is still starting",
            Self::Working => "the agent is in the middle of a turn",
            Self::Dialog => "a dialog is open and needs an answer",
            Self::Draft => "someone's draft is in the input box",
            Self::Limit => "a usage limit or an expired login has stopped the agent",
            Self::Budget => "the agent has used up this hour's budget for automatic work",
            Self::Unknown => "the agent's state is unknown",
            Self::NotRunning => "the agent is not running",
        }
    }
}

/// A question that the agent's CLI is asking.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Dialog {
    /// The screen rule that recognised it, such as `trust` or `permission`.
    pub rule: String,
    pub text: String,
    /// Empty when the dialog takes typed text.
    pub choices: Vec<String>,
    /// The highlighted choice, counted from 1.
    pub selected: Option<usize>,
}

/// The state of an agent's CLI, with the reason for believing it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Condition {
    pub state: AgentState,
    pub since: Timestamp,
    /// What the state was concluded from.
    pub evidence: String,
    /// What a prompt would wait for. A `ready` agent can still be held by a draft.
    pub held_by: Option<Hold>,
    /// The draft that holds it is an unchanged `send --no-enter`.
    #[serde(default)]
    pub draft_is_ours: bool,
    pub dialog: Option<Dialog>,
    /// Null too while the CLI waits out a limit by itself.
    pub limit: Option<Limit>,
    /// The end of the screen, when the state is `unknown` or `exited`.
    pub screen: Option<String>,
    /// The CLI's own id for the conversation.
    pub conversation_id: Option<String>,
    pub context_left_percent: Option<u8>,
}

/// An agent, its condition and its queue.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    pub agent_id: String,
    pub agent_name: String,
    /// The root of the repository that has its file, and that file's id.
    pub repository: Option<String>,
    pub file_id: Option<String>,
    pub mail_address: String,
    pub tool: String,
    pub transport: Transport,
    pub working_directory: String,
    #[serde(flatten)]
    pub condition: Condition,
    pub tmux_session_name: Option<String>,
    /// The socket of the tmux server that holds the session.
    pub tmux_socket: Option<String>,
    /// The process that the launcher became.
    pub pid: Option<i32>,
    /// The gateway worker's process.
    pub gateway_pid: Option<i32>,
    /// Requests that are still `queued`.
    pub queue_depth: u32,
    /// The oldest request that is `delivering` or `running`.
    pub active_request_id: Option<String>,
    /// The first 200 characters of that request's prompt.
    pub task: Option<String>,
    /// All that it has used.
    pub tokens: TokenUse,
    #[serde(flatten)]
    pub outlook: Outlook,
}

words! {
    /// `started` is anything but `starting`. `idle` is `ready` with nothing left to do, or a state
    /// that waiting alone does not end: `blocked`, signed out, `stopped`, or `exited` for good.
    pub enum Milestone {
        Started,
        Idle,
    }
}

impl Activity {
    pub fn has_reached(&self, milestone: Milestone) -> bool {
        match (milestone, self.condition.state) {
            (Milestone::Started, state) => state != AgentState::Starting,
            (Milestone::Idle, AgentState::Ready) => {
                self.queue_depth == 0 && self.active_request_id.is_none()
            }
            (Milestone::Idle, AgentState::Limited) => {
                self.condition.limit.as_ref().is_some_and(|limit| limit.kind == LimitKind::Login)
            }
            (Milestone::Idle, AgentState::Exited) => self.outlook.relaunch_at.is_none(),
            (Milestone::Idle, state) => matches!(state, AgentState::Blocked | AgentState::Stopped),
        }
    }
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ActivityQuery {
    /// Seconds to wait for `until`. The reply is the activity at that time either way.
    pub wait: Option<f64>,
    /// Defaults to `idle`.
    #[param(inline)]
    pub until: Option<Milestone>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Fleet {
    /// Every agent by name, stopped ones included.
    pub agents: Vec<Activity>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DialogAnswer {
    /// A choice's number or words, `escape`, or the text for a dialog without choices.
    pub choice: String,
    /// The `text` of the dialog that is meant. If another has taken its place, nothing is typed.
    pub dialog_text: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScreenText {
    pub text: String,
    pub columns: usize,
    pub rows: usize,
    /// Counted from 0, in the visible rows.
    pub cursor_row: usize,
    pub cursor_column: usize,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct ScreenQuery {
    /// Lines of history to put before the visible rows.
    #[param(required = false)]
    pub history: u32,
    /// Keep colours, as ANSI sequences.
    #[param(required = false)]
    pub ansi: bool,
    /// Send server-sent events: the screen now, and again whenever it changes.
    #[param(required = false)]
    pub follow: bool,
}
