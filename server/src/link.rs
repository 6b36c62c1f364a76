//! What the daemon and a worker say to each other. Both are the same build, because a daemon
//! replaces every worker that it finds, so none of this is a public interface.

use std::net::SocketAddr;
use std::time::Duration;

use houmao_api::Timestamp;
use houmao_api::activity::{Condition, Hold};
use houmao_api::contract::LastTurn;
use houmao_api::gateway::{AdmissionPolicy, GatewayStatus};
use houmao_api::request::{Delivery, RequestState, TokenUse};
use serde::{Deserialize, Serialize};

use crate::process::Process;
use crate::tmux::PaneAddress;

/// On the daemon: [`Hello`].
pub const HELLO: &str = "/link/hello";
/// On the worker: a [`Report`] a line, the first with every receipt and the rest with what changed.
pub const REPORTS: &str = "/link/reports";
pub const SUBMIT: &str = "/link/submit";
pub const WITHDRAW: &str = "/link/withdraw";
pub const INTERRUPT: &str = "/link/interrupt";
pub const ANSWER: &str = "/link/answer";
pub const SCREEN: &str = "/link/screen";
/// The header in which the daemon tells a worker the one part of its status that is stored.
pub const QUEUE_DEPTH: &str = "houmao-queue-depth";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    /// The longest gap between looks while something is pending.
    pub watch_poll_interval: Duration,
    /// How long a screen must rest before it alone shows that an agent is ready.
    pub stability_threshold: Duration,
    /// How long a screen must rest before it alone shows that a turn is over.
    pub completion_stability: Duration,
    /// How long a blank screen counts as starting.
    pub unknown_to_stalled_timeout: Duration,
    /// How long one stale sign of work outweighs signs that the turn is over.
    pub stale_active_recovery: Duration,
    /// How long a turn lasts on a still screen that shows neither work nor an end.
    pub final_stable_active_recovery: Duration,
}

impl Default for Timings {
    fn default() -> Self {
        Self {
            watch_poll_interval: Duration::from_millis(500),
            stability_threshold: Duration::from_secs(1),
            completion_stability: Duration::from_secs(1),
            unknown_to_stalled_timeout: Duration::from_secs(30),
            stale_active_recovery: Duration::from_secs(5),
            final_stable_active_recovery: Duration::from_secs(20),
        }
    }
}

/// All that a worker is told when it starts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    /// Names this attempt to attach, so that a late worker of an earlier one is turned away.
    pub ticket: String,
    pub tool: String,
    /// The provider's profile, with the user's overrides.
    pub profile: String,
    pub pane: PaneAddress,
    pub process: Option<Process>,
    pub trust: bool,
    pub timings: Timings,
    /// The parts of the gateway's status that the daemon knows.
    pub status: GatewayStatus,
    pub daemon: SocketAddr,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub ticket: String,
    /// Where the worker listens, or why it cannot work.
    pub listening: Result<(Process, SocketAddr), String>,
}

#[derive(Serialize, Deserialize)]
pub struct Submission {
    pub request_id: String,
    pub prompt: String,
    pub admission: AdmissionPolicy,
    /// Requests whose last receipt the daemon has stored, so that the worker can drop it.
    pub stored: Vec<String>,
}

/// Why a worker typed nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    Held(Hold),
    /// A steering prompt is already waiting in the agent.
    PendingInput,
    /// This prompt cannot ever be typed whole.
    Impossible(String),
}

/// The worker's reply to a command, and the first report that reflects it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply<T> {
    pub value: T,
    pub revision: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub state: RequestState,
    pub answer: Option<String>,
    pub detail: Option<String>,
}

impl Ending {
    pub fn new(state: RequestState, detail: impl Into<String>) -> Self {
        Self { state, answer: None, detail: Some(detail.into()) }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Delivering,
    Running,
    /// Provably not submitted, and no longer in the input box.
    Returned,
    Ended(Ending, Timestamp),
}

/// What has become of a request that the worker took.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub request_id: String,
    /// How many times the worker has taken it.
    pub attempt: u32,
    pub stage: Stage,
    pub delivery: Delivery,
    pub submitted_at: Option<Timestamp>,
    pub tokens: Option<TokenUse>,
}

impl Receipt {
    /// Whether this says nothing new. An ending never changes, although its answer is dropped.
    pub fn repeats(&self, earlier: &Self) -> bool {
        let facts =
            |it: &Self| (it.attempt, std::mem::discriminant(&it.stage), it.delivery, it.tokens);
        self.request_id == earlier.request_id && facts(self) == facts(earlier)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub revision: u64,
    pub condition: Condition,
    pub last_turn: LastTurn,
    pub receipts: Vec<Receipt>,
}
