//! The tracker's state in the terms of the `tui` routes.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use houmao_api::Timestamp;
use houmao_api::activity::{AgentState, Hold};
use houmao_api::contract::TurnResult;
use houmao_api::tui::{
    Diagnostics, ParseStatus, ProcessState, Tracked, TrackedLastTurn, TrackedSurface, TrackedTurn,
    TransportState, TuiAvailability, TurnSource,
};

use super::{Sight, Tracker};
use crate::provider::Fingerprint;

#[derive(Clone)]
pub struct Portrait {
    pub tracked: Tracked,
    pub signature: u64,
    pub still_since: Timestamp,
    pub observed_at: Timestamp,
    pub screen: String,
}

impl Tracker {
    /// Says that someone else sends this prompt, so that its turn counts as explicit input.
    pub fn note_prompt(&mut self, prompt: &str) {
        self.ledger.noted = Some(Fingerprint::of(prompt));
    }

    pub fn portrait(&self) -> Portrait {
        let (ledger, senses) = (&self.ledger, &self.senses);
        let (condition, last_turn) = (&ledger.condition, &ledger.last_turn);
        let is_unknown = condition.state == AgentState::Unknown;
        let (availability, transport_state, process_state, parse_status) = match &senses.sight {
            Sight::Live(_) if is_unknown => (
                TuiAvailability::Unknown,
                TransportState::TmuxUp,
                ProcessState::TuiUp,
                ParseStatus::ParseError,
            ),
            Sight::Live(_) => (
                TuiAvailability::Available,
                TransportState::TmuxUp,
                ProcessState::TuiUp,
                ParseStatus::Parsed,
            ),
            Sight::Lost(_) => (
                TuiAvailability::Error,
                TransportState::ProbeError,
                ProcessState::Unknown,
                ParseStatus::ProbeError,
            ),
            Sight::Dead { has_pane, .. } => {
                let transport =
                    if *has_pane { TransportState::TmuxUp } else { TransportState::TmuxMissing };
                (
                    TuiAvailability::TuiDown,
                    transport,
                    ProcessState::TuiDown,
                    ParseStatus::SkippedTuiDown,
                )
            }
        };
        let known = |fact: bool| (!is_unknown).then_some(fact).into();
        let steered = ledger.turn.as_ref().is_some_and(|turn| !turn.steering.is_empty());
        let typed_in_a_turn = ledger.typing.is_none()
            && ledger.turn.is_some()
            && senses.composer().is_some_and(|it| !it.is_empty());
        let surface = TrackedSurface {
            accepting_input: known(ledger.started && senses.open_composer().is_some()),
            editing_input: known(condition.held_by == Some(Hold::Draft) || typed_in_a_turn),
            ready_posture: known(condition.state == AgentState::Ready),
            pending_input: known(steered || ledger.typing.is_some()),
        };
        let source = match last_turn.result {
            TurnResult::None => TurnSource::None,
            _ if ledger.last_turn_was_explicit => TurnSource::ExplicitInput,
            _ => TurnSource::SurfaceInference,
        };
        Portrait {
            tracked: Tracked {
                diagnostics: Diagnostics {
                    availability,
                    transport_state,
                    process_state,
                    parse_status,
                },
                surface,
                turn: TrackedTurn { phase: condition.state.into() },
                last_turn: TrackedLastTurn {
                    result: last_turn.result,
                    source,
                    updated_at_utc: last_turn.updated_at_utc,
                },
            },
            signature: BuildHasherDefault::<DefaultHasher>::default().hash_one(&senses.sight),
            still_since: senses.still_since,
            observed_at: senses.wall,
            screen: senses.screen.clone(),
        }
    }
}
