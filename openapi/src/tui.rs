//! What a gateway tracks of a TUI, in the shapes that `houmao-mgr` knows.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::contract::{TurnPhase, TurnResult};
use crate::{Timestamp, words};

words! {
    pub enum Tristate {
        Yes,
        No,
        Unknown,
    }
}

impl From<Option<bool>> for Tristate {
    fn from(known: Option<bool>) -> Self {
        known.map_or(Self::Unknown, |yes| if yes { Self::Yes } else { Self::No })
    }
}

words! {
    pub enum TuiAvailability {
        Available,
        TuiDown,
        Error,
        Unknown,
    }
}

words! {
    pub enum TransportState {
        TmuxUp,
        TmuxMissing,
        ProbeError,
    }
}

words! {
    pub enum ProcessState {
        TuiUp,
        TuiDown,
        Unknown,
    }
}

words! {
    pub enum ParseStatus {
        Parsed,
        SkippedTuiDown,
        ProbeError,
        ParseError,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Diagnostics {
    pub availability: TuiAvailability,
    pub transport_state: TransportState,
    pub process_state: ProcessState,
    pub parse_status: ParseStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TrackedSurface {
    /// The input box is there, and no dialog would get the keys.
    pub accepting_input: Tristate,
    /// Someone's draft is in it.
    pub editing_input: Tristate,
    pub ready_posture: Tristate,
    /// A prompt of ours is being typed, or waits in the agent behind the current turn.
    pub pending_input: Tristate,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TrackedTurn {
    pub phase: TurnPhase,
}

words! {
    /// `explicit_input` is a turn that began with a prompt that we sent or were told of.
    pub enum TurnSource {
        ExplicitInput,
        SurfaceInference,
        None,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TrackedLastTurn {
    pub result: TurnResult,
    pub source: TurnSource,
    pub updated_at_utc: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tracked {
    pub diagnostics: Diagnostics,
    pub surface: TrackedSurface,
    pub turn: TrackedTurn,
    pub last_turn: TrackedLastTurn,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Stability {
    /// Changes when the live part of the screen does.
    pub signature: String,
    pub stable: bool,
    pub stable_for_seconds: f64,
    pub stable_since_utc: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TrackedSession {
    pub tracked_session_id: String,
    pub session_name: String,
    pub tool: String,
    pub tmux_session_name: String,
    pub agent_name: String,
    pub agent_id: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Probe {
    pub observed_at_utc: Timestamp,
    pub pane_id: String,
    /// The end of the screen.
    pub captured_text_excerpt: String,
}

words! {
    pub enum OperatorStatus {
        Ready,
        Processing,
        WaitingUserAnswer,
        TuiDown,
        Unknown,
    }
}

words! {
    pub enum Readiness {
        Ready,
        Waiting,
        Blocked,
        Failed,
        Unknown,
        Stalled,
    }
}

words! {
    pub enum Completion {
        Inactive,
        InProgress,
        Blocked,
        Unknown,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OperatorState {
    pub status: OperatorStatus,
    pub readiness_state: Readiness,
    pub completion_state: Completion,
    /// The evidence.
    pub detail: String,
    /// The screen is not stable.
    pub projection_changed: bool,
    pub updated_at_utc: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Transition {
    pub recorded_at_utc: Timestamp,
    pub summary: String,
    pub diagnostics_availability: TuiAvailability,
    pub surface_pending_input: Tristate,
    pub turn_phase: TurnPhase,
    pub last_turn_result: TurnResult,
    pub last_turn_source: TurnSource,
    pub transport_state: TransportState,
    pub process_state: ProcessState,
    pub parse_status: ParseStatus,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TuiState {
    pub terminal_id: String,
    pub tracked_session: TrackedSession,
    #[serde(flatten)]
    pub tracked: Tracked,
    pub stability: Stability,
    pub operator_state: OperatorState,
    pub probe_snapshot: Probe,
    /// The last 24, oldest first.
    pub recent_transitions: Vec<Transition>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TuiSnapshot {
    pub recorded_at_utc: Timestamp,
    #[serde(flatten)]
    pub tracked: Tracked,
    pub stability: Stability,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TuiHistory {
    pub terminal_id: String,
    pub tracked_session_id: String,
    /// One for each change since the gateway started, oldest first.
    pub entries: Vec<TuiSnapshot>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// How many of the newest to return; 100 by default. At most 1,000 are kept.
    pub limit: Option<usize>,
}
