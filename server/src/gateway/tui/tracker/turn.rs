//! A turn, from the first sign of work until the evidence says how it ended.

use std::time::Duration;

use houmao_api::contract::{LastTurn, TurnResult};
use houmao_api::request::{Delivery, RequestState, TokenUse};
use serde::{Deserialize, Serialize};

use super::leftover::Leftover;
use super::senses::Senses;
use super::typing::Typing;
use super::{Action, EndedTurn, Tracker};
use crate::link::{Ending, Stage};
use crate::provider::{Clues, Fingerprint, Likeness, Mark, Recollection, Signal, Usage};
use crate::run::Transcript;

/// How long after an idle signal the end hook, or a held-back steering prompt's turn, can come.
const LATE: Duration = Duration::from_millis(400);
/// Two Escapes in a row open a dialog in some CLIs, and two Ctrl+C quit some programs.
const BETWEEN_INTERRUPTS: Duration = Duration::from_secs(1);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Turn {
    /// The CLI's id for it.
    pub id: Option<String>,
    /// A hook announced it.
    pub heard: bool,
    pub transcript: Option<Transcript>,
    request: Option<String>,
    pub steering: Vec<String>,
    /// The last request that went in, and its text.
    pub prompt: Option<(String, Fingerprint)>,
    pub is_command: bool,
    /// The conversation on the screen before it.
    conversation: u64,
    box_was_empty: bool,
    worked: bool,
    signalled_work: bool,
    we_interrupted: bool,
    /// What a hook said. The turn is over when the CLI is also at rest.
    pub ending: Option<Ending>,
    #[serde(skip)]
    calm_since: Option<Duration>,
}

impl Turn {
    pub fn following(id: Option<String>, steering: Vec<String>, ending: Ending) -> Self {
        Self { id, heard: true, steering, ending: Some(ending), ..Self::default() }
    }

    /// Whether a prompt accepted under `id` begins another turn, and does not steer this one.
    pub fn is_followed_by(&self, id: &Option<String>) -> bool {
        let differs = self.id.is_some() && id.is_some() && self.id != *id;
        differs || (self.ending.is_some() && (id.is_none() || self.id.is_none()))
    }

    fn watch(&mut self, senses: &Senses) {
        self.signalled_work |= senses.signalled_work || senses.signal == Some(Signal::Working);
        self.worked |= self.signalled_work || senses.is_working();
        self.box_was_empty |= senses.composer().is_some_and(|composer| composer.is_empty());
        let waits_for_a_person = match self.ending {
            Some(_) => senses.signal == Some(Signal::Blocked),
            None => senses.open_composer().is_none(),
        };
        // Both hooks of a quick turn can come before the redraw that empties the box.
        let is_undrawn = !self.box_was_empty
            && self.ending.as_ref().is_some_and(|ending| ending.state == RequestState::Completed)
            && self.is_in_the_box(senses);
        let calm =
            !is_undrawn && !senses.is_working() && !waits_for_a_person && !senses.has_unread_input;
        self.calm_since = calm.then(|| self.calm_since.unwrap_or(senses.now));
    }

    /// A slow CLI redraws long before it gets round to the prompt, and says so when it does.
    pub fn is_unannounced(&self, senses: &Senses) -> bool {
        let is_expected = senses.announces_turns
            && self.prompt.is_some()
            && !self.is_command
            && !self.we_interrupted;
        is_expected
            && !self.heard
            && !self.worked
            && senses.still_for() < senses.timings.final_stable_active_recovery
    }

    fn left_a_trace(&self, senses: &Senses) -> bool {
        let has_changed = senses.conversation() != self.conversation && !senses.has_unread_input;
        self.worked || (has_changed && !self.is_unannounced(senses))
    }

    fn is_in_the_box(&self, senses: &Senses) -> bool {
        let shown = self.prompt.as_ref().zip(senses.composer());
        shown.is_some_and(|((_, text), composer)| text.likeness(composer) == Likeness::Whole)
    }

    fn is_put_back(&self, senses: &Senses) -> bool {
        (self.box_was_empty || self.worked) && self.is_in_the_box(senses)
    }

    /// The mark at the end of the conversation, unless it is still the last turn's.
    fn mark<'a>(&self, senses: &'a Senses) -> Option<&'a Mark> {
        senses.view()?.mark.as_ref().filter(|_| self.box_was_empty && self.left_a_trace(senses))
    }

    fn is_over(&self, senses: &Senses) -> bool {
        let timings = &senses.timings;
        let calm_for = self.calm_since.map(|since| senses.since(since));
        if self.ending.is_some() {
            let patience = if self.steering.is_empty() { Duration::ZERO } else { LATE };
            return calm_for.is_some_and(|calm_for| calm_for >= patience)
                || senses.still_for() >= timings.stale_active_recovery;
        }
        let Some(calm_for) = calm_for else { return false };
        if self.signalled_work && senses.signals_rest() {
            return calm_for >= LATE;
        }
        let shows_an_end = self.mark(senses).is_some() || self.is_put_back(senses);
        let expects_no_hook =
            self.we_interrupted || (!self.heard && (self.is_command || self.left_a_trace(senses)));
        let patience = match () {
            () if shows_an_end || expects_no_hook => timings.completion_stability,
            () if self.worked => timings.stale_active_recovery,
            () => timings.final_stable_active_recovery,
        };
        calm_for.min(senses.still_for()) >= patience
    }

    /// How a turn ended that no hook reported on. `None` is a completed one.
    fn misfortune(&self, senses: &Senses) -> Option<Ending> {
        let interrupted = |detail| Some(Ending::new(RequestState::Interrupted, detail));
        let failed = |detail: &str| Some(Ending::new(RequestState::Failed, detail));
        match self.mark(senses) {
            _ if self.is_put_back(senses) => {
                interrupted("The turn was interrupted before any output.")
            }
            Some(Mark::Failed(error)) => failed(error),
            _ if self.signalled_work && senses.signal == Some(Signal::Error) => {
                failed("The agent reported an error.")
            }
            _ if self.we_interrupted => interrupted("The turn was interrupted."),
            Some(Mark::Interrupted) => interrupted("The turn was interrupted in the pane."),
            Some(Mark::Done) => None,
            None if self.is_command => None,
            None if self.heard && self.signalled_work => {
                interrupted("The turn was ended in the pane.")
            }
            None if !self.heard && !self.left_a_trace(senses) => {
                failed("The agent showed no sign of the prompt after Enter.")
            }
            None => None,
        }
    }
}

impl Tracker {
    pub(super) fn open_turn(&mut self) -> &mut Turn {
        let conversation = self.senses.conversation();
        self.ledger.turn.get_or_insert_with(|| Turn { conversation, ..Turn::default() })
    }

    pub(super) fn join_turn(&mut self, typing: Typing, delivery: Delivery) {
        let Typing { request_id, text, is_command, conversation, .. } = typing;
        self.ledger.receipts.deliver(&request_id, delivery, self.senses.wall);
        self.ledger.receipts.update(&request_id, |receipt| receipt.stage = Stage::Running);
        self.ledger.had_a_turn = true;
        let turn = self.open_turn();
        turn.prompt = Some((request_id.clone(), text));
        if turn.heard || turn.request.is_some() {
            turn.steering.push(request_id);
        } else {
            (turn.request, turn.is_command, turn.conversation) =
                (Some(request_id), is_command, conversation);
        }
    }

    pub(super) fn step_turn(&mut self) -> Option<Action> {
        let senses = &self.senses;
        if self.ledger.started && (senses.is_working() || self.plain_program_is_printing()) {
            self.open_turn();
        }
        let (turn, senses) = (self.ledger.turn.as_mut()?, &self.senses);
        turn.watch(senses);
        if let Some((id, _)) =
            turn.prompt.as_ref().filter(|_| !turn.heard && turn.left_a_trace(senses))
        {
            self.ledger.receipts.deliver(id, Delivery::Confirmed, senses.wall);
        }
        if !turn.is_over(senses) {
            return None;
        }
        let has_requests = turn.request.is_some() || !turn.steering.is_empty();
        match turn
            .ending
            .clone()
            .or_else(|| turn.misfortune(senses))
            .unwrap_or(Ending::completed(None))
        {
            ending if ending == Ending::completed(None) && has_requests && !turn.is_command => {
                return Some(Action::ReadAnswer);
            }
            ending => self.close_current(ending),
        }
        None
    }

    fn plain_program_is_printing(&self) -> bool {
        let senses = &self.senses;
        senses.plain_line().is_some()
            && !senses.has_rested()
            && self.ledger.typing.is_none()
            && senses.composer().is_some_and(|composer| composer.is_empty())
    }

    pub fn clues(&self, pid: i32) -> Option<Clues<'_>> {
        let turn = self.ledger.turn.as_ref()?;
        let (id, prompt) = turn.prompt.as_ref()?;
        let submitted_at =
            self.ledger.receipts().find(|receipt| receipt.request_id == *id)?.submitted_at?;
        Some(Clues {
            pid,
            prompt,
            submitted_at,
            transcript: turn.transcript.as_ref(),
            conversation_id: self.ledger.condition.conversation_id.as_deref(),
        })
    }

    pub fn take_answer(&mut self, Recollection { ending, tokens, conversation_id }: Recollection) {
        let known = &mut self.ledger.condition.conversation_id;
        *known = conversation_id.or(known.take());
        self.note_tokens(tokens);
        let fell_silent = ending == Ending::completed(None)
            && self.ledger.turn.as_ref().is_some_and(|turn| {
                (turn.heard || self.senses.announces_turns)
                    && turn.ending.is_none()
                    && turn.mark(&self.senses).is_none()
            });
        let silence = "The agent went quiet, with no answer and no sign that the turn ended.";
        self.close_current(if fell_silent {
            Ending::new(RequestState::Failed, silence)
        } else {
            ending
        });
    }

    pub(super) fn note_tokens(&mut self, tokens: Option<TokenUse>) {
        let request_id = self.ledger.turn.as_ref().and_then(|turn| turn.request.clone());
        self.note_usage(request_id.as_deref(), Usage { tokens, context_left_percent: None });
    }

    fn close_current(&mut self, ending: Ending) {
        let Some(turn) = self.ledger.turn.take() else { return };
        if let Some((_, text)) = turn.prompt.as_ref().filter(|_| turn.is_put_back(&self.senses)) {
            self.ledger.leftover = Some(Leftover::new(text.clone(), self.senses.now, false));
        }
        self.senses.work_is_stale = self.senses.is_working();
        self.learn_prompt_after_turn();
        self.close(turn, ending);
    }

    pub(super) fn close(&mut self, turn: Turn, ending: Ending) {
        let (ledger, wall) = (&mut self.ledger, self.senses.wall);
        let result = ending.state.into();
        ledger.primed = !turn.is_command
            && (ledger.primed || (turn.request.is_some() && result == TurnResult::Success));
        ledger.last_turn =
            LastTurn { result, turn_id: turn.request.clone(), updated_at_utc: Some(wall) };
        // A command such as `/status` runs whatever the limit.
        ledger.limit =
            self.limits.behind(&ending, wall).or(ledger.limit.take().filter(|_| turn.is_command));
        ledger.draft = None;
        ledger.last_turn_id.clone_from(&turn.id);
        ledger.last_turn_was_explicit = turn.request.is_some() || ledger.noted.take().is_some();
        for id in turn.request.iter().chain(&turn.steering) {
            ledger.receipts.end(id, ending.clone(), wall);
        }
        let unconfirmed =
            |(id, _): &(String, _)| ledger.receipts.delivery(id) != Some(Delivery::Confirmed);
        if let Some(doubtful) = turn.prompt.filter(unconfirmed) {
            ledger.doubtful = Some(doubtful);
        }
        if let (Some(turn_id), Some(transcript)) = (turn.id, turn.transcript) {
            self.ended_turns.push(EndedTurn { request_id: turn.request, turn_id, transcript });
        }
        self.wants_interrupt = false;
    }

    pub(super) fn abandon_turn(&mut self) {
        let Some(turn) = self.ledger.turn.take() else { return };
        let ending = turn.ending.clone().unwrap_or_else(|| match turn.is_command {
            true => Ending::new(RequestState::Completed, "The agent exited."),
            false => Ending::new(RequestState::Failed, "The agent exited during the turn."),
        });
        self.close(turn, ending);
    }

    /// Sends the key once the agent is sure to be at work: earlier, it could be lost or taken for
    /// something else.
    pub(super) fn step_interrupt(&mut self) -> Option<Action> {
        let (ledger, senses) = (&mut self.ledger, &self.senses);
        self.wants_interrupt &= ledger.turn.is_some() || ledger.typing.is_some();
        let at_work = match &ledger.turn {
            Some(turn) => !senses.signals_rest() && (turn.ending.is_none() || senses.is_working()),
            None => {
                ledger.typing.as_ref().is_some_and(Typing::is_entered) && senses.dialog().is_some()
            }
        };
        if !self.wants_interrupt || !at_work {
            return None;
        }
        self.wants_interrupt = false;
        ledger.turn.get_or_insert_default().we_interrupted = true;
        self.interrupted_at = Some(senses.now);
        Some(Action::Interrupt)
    }

    pub(super) fn has_just_interrupted(&self) -> bool {
        self.ledger.turn.as_ref().is_some_and(|turn| turn.we_interrupted)
            && self.interrupted_at.is_some_and(|at| self.senses.since(at) < BETWEEN_INTERRUPTS)
    }
}
