//! Work handed to an agent, and what became of it.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::activity::Hold;
use crate::{Timestamp, words};

/// The header that makes repeating a submission harmless.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// The header that names the request behind a direct prompt, whose body has no room for it.
pub const REQUEST_ID: &str = "houmao-request-id";

words! {
    pub enum RequestState {
        Queued,
        Delivering,
        Running,
        Completed,
        Failed,
        Interrupted,
        Cancelled,
        Expired,
        Coalesced,
    }
}

impl RequestState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Delivering | Self::Running)
    }
}

words! {
    /// Whether the prompt reached the agent. Sending it again is safe only after `none`.
    #[derive(PartialOrd, Ord)]
    pub enum Delivery {
        None,
        Unconfirmed,
        Confirmed,
    }
}

words! {
    /// Where a request came from.
    pub enum Source {
        Prompt,
        Direct,
        Reminder,
        Mail,
        Schedule,
        Heartbeat,
        Resume,
    }
}

impl Source {
    /// Whether the budget covers it.
    pub fn is_automatic(self) -> bool {
        matches!(self, Self::Reminder | Self::Mail | Self::Schedule | Self::Heartbeat)
    }

    /// Whether its request waits in the queue. Another is sent at once or not at all.
    pub fn queues(self) -> bool {
        matches!(self, Self::Prompt | Self::Schedule | Self::Heartbeat)
    }
}

words! {
    pub enum RequestKind {
        Prompt,
        Draft,
        Keys,
        Interrupt,
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TokenUse {
    /// All input, cached or not.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    /// Where the CLI reports it.
    pub total_cost_usd: Option<f64>,
}

impl TokenUse {
    pub fn less(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            cached_input_tokens: self
                .cached_input_tokens
                .saturating_sub(earlier.cached_input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            total_cost_usd: self
                .total_cost_usd
                .map(|cost| cost - earlier.total_cost_usd.unwrap_or_default()),
        }
    }

    pub fn plus(self, more: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(more.input_tokens),
            cached_input_tokens: self.cached_input_tokens.saturating_add(more.cached_input_tokens),
            output_tokens: self.output_tokens.saturating_add(more.output_tokens),
            total_cost_usd: self
                .total_cost_usd
                .into_iter()
                .chain(more.total_cost_usd)
                .reduce(|one, other| one + other),
        }
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Request {
    pub request_id: String,
    pub agent_id: String,
    pub kind: RequestKind,
    pub source: Source,
    /// What sent it, such as a reminder's id.
    pub origin: Option<String>,
    pub state: RequestState,
    pub delivery: Delivery,
    pub held_by: Option<Hold>,
    /// What it waits for, or why it ended as it did.
    pub detail: Option<String>,
    /// In a list, the first 200 characters.
    pub prompt: String,
    /// In a list, the first 200 characters.
    pub answer: Option<String>,
    /// Filled in when the CLI has written its transcript, which can be just after the turn.
    pub tokens: Option<TokenUse>,
    /// Counts the agent's prompts that have begun, from 1.
    pub turn_index: Option<u32>,
    /// Of a headless turn's process. Negative for a signal.
    pub exit_code: Option<i32>,
    pub created_at: Timestamp,
    pub submitted_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RequestList {
    /// Newest first.
    pub requests: Vec<Request>,
    /// Pass this as `before` for the next page.
    pub next_before: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RequestFilter {
    #[param(inline)]
    pub state: Option<RequestState>,
    /// From 1 to 1,000; 100 by default.
    pub limit: Option<u32>,
    /// List only requests older than this one.
    pub before: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Seconds to wait for the request to end. The reply is the request at that time either way.
    pub wait: Option<f64>,
}
