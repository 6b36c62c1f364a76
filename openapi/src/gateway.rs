//! The gateway shapes that `houmao-mgr` knows, on `~/gateway` and on a worker's `/v1`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::activity::{AgentState, Condition, Hold};
use crate::contract::{Backend, Okay};
use crate::words;

words! {
    pub enum ProtocolVersion {
        V1,
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkerHealth {
    pub protocol_version: ProtocolVersion,
    pub status: Okay,
}

words! {
    pub enum GatewayHealth {
        Healthy,
        NotAttached,
    }
}

words! {
    pub enum Connectivity {
        Connected,
        Unavailable,
    }
}

words! {
    pub enum Recovery {
        Idle,
        AwaitingRebind,
    }
}

words! {
    pub enum RequestAdmission {
        Open,
        BlockedUnavailable,
    }
}

words! {
    pub enum SurfaceEligibility {
        Ready,
        Unknown,
        NotReady,
    }
}

words! {
    pub enum Execution {
        Idle,
        Running,
    }
}

words! {
    #[derive(Default)]
    pub enum ExecutionMode {
        #[default]
        TmuxAuxiliaryWindow,
        DetachedProcess,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct GatewayStatus {
    pub attach_identity: String,
    pub backend: Backend,
    pub tmux_session_name: String,
    pub gateway_health: GatewayHealth,
    pub managed_agent_connectivity: Connectivity,
    pub managed_agent_recovery: Recovery,
    pub request_admission: RequestAdmission,
    pub terminal_surface_eligibility: SurfaceEligibility,
    pub active_execution: Execution,
    pub execution_mode: ExecutionMode,
    pub queue_depth: u32,
    pub gateway_host: Option<String>,
    pub gateway_port: Option<u16>,
    pub gateway_tmux_window_id: Option<String>,
    pub gateway_tmux_window_index: Option<String>,
    pub gateway_tmux_pane_id: Option<String>,
    /// How many times the agent has been launched.
    pub managed_agent_instance_epoch: u32,
    pub managed_agent_instance_id: Option<String>,
}

impl GatewayStatus {
    pub fn attached(self) -> Self {
        Self { gateway_health: GatewayHealth::Healthy, ..self }
    }

    /// This status, with the fields that follow from the agent's condition.
    pub fn under(self, condition: &Condition) -> Self {
        let running = condition.state.is_running();
        let open = running && self.gateway_health == GatewayHealth::Healthy;
        let working = condition.state == AgentState::Working;
        Self {
            managed_agent_connectivity: if running {
                Connectivity::Connected
            } else {
                Connectivity::Unavailable
            },
            managed_agent_recovery: if running { Recovery::Idle } else { Recovery::AwaitingRebind },
            request_admission: if open {
                RequestAdmission::Open
            } else {
                RequestAdmission::BlockedUnavailable
            },
            terminal_surface_eligibility: match condition.held_by {
                _ if !open => SurfaceEligibility::Unknown,
                None => SurfaceEligibility::Ready,
                Some(Hold::Unknown) => SurfaceEligibility::Unknown,
                Some(_) => SurfaceEligibility::NotReady,
            },
            active_execution: if open && working { Execution::Running } else { Execution::Idle },
            ..self
        }
    }
}

words! {
    /// `ready_only` needs a ready agent and an empty queue. `if_no_pending` may steer a working
    /// agent unless it already holds a steering prompt, and `always` even then. None of them types
    /// into a dialog or a draft.
    pub enum AdmissionPolicy {
        ReadyOnly,
        IfNoPending,
        Always,
    }
}

words! {
    pub enum ChatMode {
        Auto,
        New,
        Current,
        ToolLastOrNew,
        Exact,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ChatSession {
    pub mode: ChatMode,
    pub id: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reasoning {
    pub level: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelChoice {
    pub name: Option<String>,
    pub reasoning: Option<Reasoning>,
}

/// A model for one turn of a headless agent. A TUI agent refuses it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecutionOverride {
    pub model: Option<ModelChoice>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DirectPrompt {
    pub schema_version: Option<u32>,
    pub prompt: String,
    pub admission_policy: Option<AdmissionPolicy>,
    /// The older spelling of `admission_policy`: `always` if true.
    pub force: Option<bool>,
    pub chat_session: Option<ChatSession>,
    pub execution: Option<ExecutionOverride>,
}

/// The admission asked for, in the spelling that the caller used.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AdmissionEcho {
    AdmissionPolicy(AdmissionPolicy),
    Forced(bool),
}

impl DirectPrompt {
    pub fn echo(&self) -> AdmissionEcho {
        match (self.admission_policy, self.force) {
            (None, Some(force)) => AdmissionEcho::Forced(force),
            (policy, _) => {
                AdmissionEcho::AdmissionPolicy(policy.unwrap_or(AdmissionPolicy::ReadyOnly))
            }
        }
    }

    pub fn policy(&self) -> AdmissionPolicy {
        match self.echo() {
            AdmissionEcho::AdmissionPolicy(policy) => policy,
            AdmissionEcho::Forced(true) => AdmissionPolicy::Always,
            AdmissionEcho::Forced(false) => AdmissionPolicy::ReadyOnly,
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PromptSent {
    pub sent: bool,
    #[serde(flatten)]
    pub admission: AdmissionEcho,
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PromptRefusal {
    pub sent: bool,
    #[serde(flatten)]
    pub admission: AdmissionEcho,
    pub error_code: String,
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PromptRefused {
    pub detail: PromptRefusal,
}
