//! What the daemon and a worker say to each other. Both are the same build, because a daemon
//! replaces every worker that it finds, so none of this is a public interface.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use houmao_api::Timestamp;
use houmao_api::activity::{Condition, Hold};
use houmao_api::attach::TrackingTimings;
use houmao_api::contract::LastTurn;
use houmao_api::gateway::{AdmissionPolicy, ChatMode, ChatSession, GatewayStatus};
use houmao_api::request::{Delivery, RequestKind, RequestState, TokenUse};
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
pub const NEXT_SESSION: &str = "/link/next-session";
pub const SCREEN: &str = "/link/screen";
/// The header in which the daemon tells a worker the one part of its status that is stored.
pub const QUEUE_DEPTH: &str = "houmao-queue-depth";

/// [`TrackingTimings`], with the defaults filled in.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    pub watch_poll_interval: Duration,
    pub stability_threshold: Duration,
    pub completion_stability: Duration,
    pub unknown_to_stalled_timeout: Duration,
    pub stale_active_recovery: Duration,
    pub final_stable_active_recovery: Duration,
}

impl From<TrackingTimings> for Timings {
    fn from(chosen: TrackingTimings) -> Self {
        let or = |seconds: Option<f64>, default| {
            Duration::from_secs_f64(seconds.unwrap_or(default).max(0.001))
        };
        Self {
            watch_poll_interval: or(chosen.watch_poll_interval_seconds, 0.5),
            stability_threshold: or(chosen.stability_threshold_seconds, 1.0),
            completion_stability: or(chosen.completion_stability_seconds, 1.0),
            unknown_to_stalled_timeout: or(chosen.unknown_to_stalled_timeout_seconds, 30.0),
            stale_active_recovery: or(chosen.stale_active_recovery_seconds, 5.0),
            final_stable_active_recovery: or(chosen.final_stable_active_recovery_seconds, 20.0),
        }
    }
}

/// All that a worker is told when it starts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    /// Names this attempt to attach, so that a late worker of an earlier one is turned away.
    pub ticket: String,
    pub agent_name: String,
    pub tool: String,
    /// The provider's profile, with the user's overrides.
    pub profile: String,
    pub pane: PaneAddress,
    pub process: Option<Process>,
    pub trust: bool,
    pub keep_model: bool,
    /// The conversation that the launch resumed.
    pub conversation_id: Option<String>,
    /// The system prompt, for a CLI that can take it only in a conversation's first message.
    pub primer: Option<String>,
    /// Where headless turns are kept, and how long one may print nothing.
    pub turns: PathBuf,
    pub longest_silence: Duration,
    pub timings: Timings,
    /// The parts of the gateway's status that the daemon knows.
    pub status: GatewayStatus,
    pub daemon: SocketAddr,
    /// The port to listen on. If it is taken, any other will do unless `insist_on_port`.
    pub port: u16,
    pub insist_on_port: bool,
    /// Where to publish the gateway's status. A detached agent's worker publishes nothing.
    pub status_file: Option<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub ticket: String,
    /// Where the worker listens, or why it cannot work.
    pub listening: Result<(Process, SocketAddr), String>,
}

/// How a prompt is to be run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manner {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chat_session: Option<ChatSession>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The CLI's own word for the reasoning level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    /// The model to go back to afterwards, for a CLI that would not by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_model: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compact_first: bool,
    /// If a draft of ours is in the input box, it goes on from that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub completes_draft: bool,
    /// It has the agent carry on after a limit, which so does not hold it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resumes: bool,
}

impl Manner {
    pub fn wants_a_new_conversation(&self) -> bool {
        self.chat_session.as_ref().is_some_and(|session| session.mode == ChatMode::New)
    }
}

/// What a request asks of an agent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Content {
    pub kind: RequestKind,
    /// A prompt, or a key sequence.
    pub text: String,
    pub manner: Manner,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Interruption {
    /// No turn was running.
    Needless,
    Made,
    /// The one before it has yet to take effect.
    Repeated,
}

impl Interruption {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Needless => "No turn is running, so no key was sent.",
            Self::Made => "Interrupted.",
            Self::Repeated => "An interrupt is already on its way.",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Submission {
    pub request_id: String,
    pub content: Content,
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
    pub exit_code: Option<i32>,
}

impl Ending {
    pub fn new(state: RequestState, detail: impl Into<String>) -> Self {
        Self { state, answer: None, detail: Some(detail.into()), exit_code: None }
    }

    pub fn completed(answer: Option<String>) -> Self {
        Self { state: RequestState::Completed, answer, detail: None, exit_code: None }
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
