//! The server and agent shapes that `houmao-mgr` 2.4.0 knows.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::activity::AgentState;
use crate::agent::Transport;
use crate::gateway::{ChatSession, ExecutionOverride};
use crate::request::RequestState;
use crate::{Timestamp, words};

words! {
    pub enum Okay {
        Ok,
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Health {
    pub status: Okay,
    /// Always `houmao-passive-server`, the identity that `houmao-mgr` looks for.
    pub houmao_service: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CurrentInstance {
    pub pid: u32,
    pub api_base_url: String,
    pub server_root: String,
    pub started_at_utc: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ShuttingDown {
    pub status: Okay,
}

words! {
    /// `claude_headless` also stands for the tools that `houmao-mgr` has no word for.
    pub enum Backend {
        LocalInteractive,
        ClaudeHeadless,
        CodexHeadless,
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentSummary {
    pub agent_id: String,
    pub agent_name: String,
    /// Changes with each launch.
    pub generation_id: String,
    pub tool: String,
    pub backend: Backend,
    pub tmux_session_name: String,
    pub manifest_path: String,
    pub session_root: String,
    pub has_gateway: bool,
    pub has_mailbox: bool,
    pub published_at: Timestamp,
    /// Far in the future: agents here hold no lease.
    pub lease_expires_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentList {
    pub agents: Vec<AgentSummary>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub tracked_agent_id: String,
    pub transport: Transport,
    pub tool: String,
    pub agent_name: String,
    pub agent_id: String,
    pub tmux_session_name: Option<String>,
    pub manifest_path: String,
    pub session_root: String,
}

words! {
    pub enum Availability {
        Available,
        Unavailable,
    }
}

words! {
    pub enum TurnPhase {
        Ready,
        Active,
        Blocked,
        Unknown,
    }
}

impl From<AgentState> for TurnPhase {
    fn from(state: AgentState) -> Self {
        match state {
            AgentState::Ready => Self::Ready,
            AgentState::Working => Self::Active,
            AgentState::Blocked | AgentState::Limited => Self::Blocked,
            _ => Self::Unknown,
        }
    }
}

words! {
    #[derive(Default)]
    pub enum TurnResult {
        Success,
        Interrupted,
        KnownFailure,
        #[default]
        None,
    }
}

impl From<RequestState> for TurnResult {
    fn from(state: RequestState) -> Self {
        match state {
            RequestState::Completed => Self::Success,
            RequestState::Interrupted => Self::Interrupted,
            _ => Self::KnownFailure,
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CurrentTurn {
    pub phase: TurnPhase,
    pub active_turn_id: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LastTurn {
    pub result: TurnResult,
    /// The request that began the turn, if one did.
    pub turn_id: Option<String>,
    pub updated_at_utc: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ManagedState {
    pub tracked_agent_id: String,
    pub identity: Identity,
    pub availability: Availability,
    pub turn: CurrentTurn,
    pub last_turn: LastTurn,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    /// Up to 1 MiB. One that begins with `/` is the CLI's slash command.
    pub prompt: String,
    pub chat_session: Option<ChatSession>,
    pub execution: Option<ExecutionOverride>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    pub request_id: String,
    pub detail: String,
}

/// The reply to something done to an agent.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Done {
    pub agent_id: String,
    pub detail: String,
}
