//! Raw keys, and the gateway's own spelling of the queue.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::gateway::{ChatSession, ExecutionOverride};
use crate::{Timestamp, words};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendKeys {
    /// Text, with keys written as `<[Enter]>`.
    pub sequence: String,
    /// Type all of it as text.
    #[serde(default)]
    pub escape_special_keys: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct KeysSent {
    pub detail: String,
}

words! {
    pub enum GatewayRequestKind {
        SubmitPrompt,
        Interrupt,
    }
}

/// A prompt, and how to run it.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PromptPayload {
    /// Absent for an interrupt.
    pub prompt: Option<String>,
    /// Has to be null: the daemon names each turn.
    pub turn_id: Option<String>,
    pub chat_session: Option<ChatSession>,
    pub execution: Option<ExecutionOverride>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GatewayRequest {
    pub schema_version: Option<u32>,
    pub kind: GatewayRequestKind,
    #[serde(default)]
    pub payload: PromptPayload,
}

words! {
    pub enum Acceptance {
        Accepted,
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct GatewayRequestAccepted {
    /// `~/requests/{request_id}` says what became of it.
    pub request_id: String,
    pub request_kind: GatewayRequestKind,
    pub state: Acceptance,
    pub accepted_at_utc: Timestamp,
    pub queue_depth: u32,
    pub managed_agent_instance_epoch: u32,
}
