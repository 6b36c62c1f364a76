//! The recent history of a TUI's tracked state, which the `tui` routes read without a look.

use std::collections::VecDeque;
use std::time::Duration;

use houmao_api::Timestamp;
use houmao_api::activity::{AgentState, Condition, Hold};
use houmao_api::tui::{
    Completion, OperatorState, OperatorStatus, Probe, Readiness, Stability, TrackedSession,
    Transition, TuiHistory, TuiSnapshot, TuiState,
};

use super::tracker::Portrait;
use crate::link::{Assignment, Timings};

const SNAPSHOTS_KEPT: usize = 1000;
const TRANSITIONS_KEPT: usize = 24;

pub struct Chronicle {
    session: TrackedSession,
    pane_id: String,
    timings: Timings,
    latest: Portrait,
    snapshots: VecDeque<TuiSnapshot>,
    transitions: VecDeque<Transition>,
}

fn keep<T>(newest: &mut VecDeque<T>, most: usize, item: T) {
    newest.drain(..(newest.len() + 1).saturating_sub(most));
    newest.push_back(item);
}

fn since(then: Timestamp, now: Timestamp) -> Duration {
    now.0.duration_since(then.0).try_into().unwrap_or_default()
}

impl Chronicle {
    pub fn new(assignment: &Assignment, latest: Portrait) -> Self {
        let Assignment { status, pane, tool, timings, .. } = assignment;
        let session = TrackedSession {
            tracked_session_id: status.attach_identity.clone(),
            session_name: pane.session_name.clone(),
            tool: tool.clone(),
            agent_name: assignment.agent_name.clone(),
            agent_id: status.attach_identity.clone(),
            tmux_session_name: pane.session_name.clone(),
        };
        let (snapshots, transitions) = Default::default();
        Self {
            session,
            pane_id: pane.pane_id.clone(),
            timings: *timings,
            latest,
            snapshots,
            transitions,
        }
    }

    pub fn record(&mut self, portrait: Portrait, condition: &Condition) {
        self.latest = portrait;
        let Portrait { tracked, observed_at, .. } = self.latest;
        if self.snapshots.back().is_none_or(|last| last.tracked != tracked) {
            let stability = self.stability(observed_at);
            keep(
                &mut self.snapshots,
                SNAPSHOTS_KEPT,
                TuiSnapshot { recorded_at_utc: observed_at, tracked, stability },
            );
            self.remark(format!("{}: {}", condition.state, condition.evidence));
        }
    }

    pub fn remark(&mut self, summary: String) {
        let tracked = self.latest.tracked;
        let transition = Transition {
            recorded_at_utc: Timestamp::now(),
            summary,
            diagnostics_availability: tracked.diagnostics.availability,
            surface_pending_input: tracked.surface.pending_input,
            turn_phase: tracked.turn.phase,
            last_turn_result: tracked.last_turn.result,
            last_turn_source: tracked.last_turn.source,
            transport_state: tracked.diagnostics.transport_state,
            process_state: tracked.diagnostics.process_state,
            parse_status: tracked.diagnostics.parse_status,
        };
        keep(&mut self.transitions, TRANSITIONS_KEPT, transition);
    }

    fn stability(&self, now: Timestamp) -> Stability {
        let still_for = since(self.latest.still_since, now);
        Stability {
            signature: format!("{:016x}", self.latest.signature),
            stable: still_for >= self.timings.stability_threshold,
            stable_for_seconds: still_for.as_secs_f64(),
            stable_since_utc: self.latest.still_since,
        }
    }

    pub fn state(&self, condition: &Condition) -> TuiState {
        let now = Timestamp::now();
        let stalled = since(condition.since, now) >= self.timings.unknown_to_stalled_timeout;
        let (status, readiness_state, completion_state) = match condition.state {
            AgentState::Ready if condition.held_by == Some(Hold::Draft) => {
                (OperatorStatus::Ready, Readiness::Waiting, Completion::Inactive)
            }
            AgentState::Ready => (OperatorStatus::Ready, Readiness::Ready, Completion::Inactive),
            AgentState::Starting => {
                (OperatorStatus::Unknown, Readiness::Waiting, Completion::Inactive)
            }
            AgentState::Working => {
                (OperatorStatus::Processing, Readiness::Waiting, Completion::InProgress)
            }
            AgentState::Blocked | AgentState::Limited => {
                (OperatorStatus::WaitingUserAnswer, Readiness::Blocked, Completion::Blocked)
            }
            AgentState::Unknown if stalled => {
                (OperatorStatus::Unknown, Readiness::Stalled, Completion::Unknown)
            }
            AgentState::Unknown => {
                (OperatorStatus::Unknown, Readiness::Unknown, Completion::Unknown)
            }
            AgentState::Exited | AgentState::Stopped => {
                (OperatorStatus::TuiDown, Readiness::Failed, Completion::Inactive)
            }
        };
        let stability = self.stability(now);
        TuiState {
            terminal_id: self.session.tracked_session_id.clone(),
            tracked_session: self.session.clone(),
            tracked: self.latest.tracked,
            operator_state: OperatorState {
                status,
                readiness_state,
                completion_state,
                detail: condition.evidence.clone(),
                projection_changed: !stability.stable,
                updated_at_utc: condition.since,
            },
            stability,
            probe_snapshot: Probe {
                observed_at_utc: self.latest.observed_at,
                pane_id: self.pane_id.clone(),
                captured_text_excerpt: self.latest.screen.clone(),
            },
            recent_transitions: self.transitions.iter().cloned().collect(),
        }
    }

    pub fn history(&self, limit: usize) -> TuiHistory {
        let id = &self.session.tracked_session_id;
        let entries =
            self.snapshots.range(self.snapshots.len().saturating_sub(limit)..).cloned().collect();
        TuiHistory { terminal_id: id.clone(), tracked_session_id: id.clone(), entries }
    }
}
