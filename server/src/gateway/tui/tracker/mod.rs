//! The worker's state machine: from what was seen and heard to the agent's condition, each
//! request's receipt and the next keystroke. It does no I/O and reads no clock.

mod condition;
mod draft;
mod hearing;
mod keys;
mod leftover;
mod limit;
mod portrait;
mod prelude;
mod senses;
mod turn;
mod typing;

use std::collections::BTreeMap;
use std::time::Duration;

use houmao_api::activity::{Condition, Hold};
use houmao_api::care::Limit;
use houmao_api::contract::LastTurn;
use houmao_api::gateway::AdmissionPolicy;
use houmao_api::request::{Delivery, RequestState};
use serde::{Deserialize, Serialize};

use self::leftover::Leftover;
pub use self::portrait::Portrait;
use self::prelude::Prelude;
use self::senses::Senses;
pub use self::senses::{Observation, Sight};
use self::turn::Turn;
use self::typing::Typing;
use crate::gateway::receipts::Receipts;
use crate::link::{Ending, Interruption, Receipt, Refusal, Timings};
use crate::provider::{Fingerprint, LimitRules, Paste, Usage};
use crate::run::Transcript;

/// What must outlive the worker. It is saved before each action, so that the next worker knows
/// what may have been typed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    started: bool,
    had_a_turn: bool,
    /// A prompt has been answered since the last slash command, which may have begun a conversation.
    primed: bool,
    /// The CLI's hooks reach us.
    hooked: bool,
    /// The line at which a program with no input box waits.
    known_prompt: Option<String>,
    draft: Option<(Fingerprint, String)>,
    prelude: Option<Prelude>,
    typing: Option<Typing>,
    turn: Option<Turn>,
    leftover: Option<Leftover>,
    /// The last request that ended unconfirmed, in case evidence comes after all.
    doubtful: Option<(String, Fingerprint)>,
    /// A prompt that someone else says they will send.
    noted: Option<Fingerprint>,
    /// The latest calls for raw keys that had an idempotency key.
    key_calls: Vec<String>,
    /// What has stopped the agent, until a turn gets through.
    limit: Option<Limit>,
    last_turn_was_explicit: bool,
    last_turn_id: Option<String>,
    last_turn: LastTurn,
    receipts: Receipts,
    condition: Condition,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Paste(String),
    Enter,
    /// A space, which shows whether the CLI is taking input, and which it trims from a prompt.
    Probe,
    Backspace(usize),
    EraseRows(usize),
    Interrupt,
    /// Find the turn's answer, and give it to [`Tracker::take_answer`].
    ReadAnswer,
}

/// How closely the pane needs watching.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// The next redraw probably settles something.
    Eager,
    /// Time alone can change the verdict.
    Watchful,
    /// Only an event can.
    Resting,
}

/// A turn that has ended, whose usage the transcript has or soon will.
#[derive(Debug, Clone)]
pub struct EndedTurn {
    pub request_id: Option<String>,
    pub turn_id: String,
    pub transcript: Transcript,
}

pub struct Tracker {
    ledger: Ledger,
    senses: Senses,
    /// The choice that the driver makes in each of these start-up dialogs, which so do not block.
    pub standing_answers: BTreeMap<String, String>,
    pub limits: LimitRules,
    wants_interrupt: bool,
    interrupted_at: Option<Duration>,
    doubted_since: Option<Duration>,
    ended_turns: Vec<EndedTurn>,
}

impl Tracker {
    pub fn new(ledger: Ledger, timings: Timings) -> Self {
        Self {
            ledger,
            senses: Senses::new(timings),
            standing_answers: BTreeMap::new(),
            limits: LimitRules::default(),
            wants_interrupt: false,
            interrupted_at: None,
            doubted_since: None,
            ended_turns: Vec::new(),
        }
    }

    pub fn resume(&mut self, conversation_id: Option<String>) {
        let known = &mut self.ledger.condition.conversation_id;
        *known = known.take().or(conversation_id);
    }

    /// The rule of the dialog on the screen, and the choice that is to be made in it.
    pub fn standing_answer(&self) -> Option<(String, String)> {
        let rule = &self.senses.dialog().filter(|_| !self.ledger.had_a_turn)?.rule;
        Some((rule.clone(), self.standing_answers.get(rule)?.clone()))
    }

    pub fn observe(&mut self, mut observation: Observation) {
        let hooks = std::mem::take(&mut observation.hooks);
        self.senses.update(observation);
        for hook in hooks {
            self.hear(hook);
        }
        self.senses.announces_turns = self.ledger.hooked || self.senses.signal.is_some();
        if self.senses.is_dead() {
            self.abandon_typing();
            self.abandon_turn();
            self.step_prelude();
        } else {
            self.notice_start();
            self.notice_limit();
        }
    }

    /// Draws conclusions until something has to be done. Save the ledger, do it, and ask again.
    pub fn step(&mut self) -> Option<Action> {
        let mut action = None;
        if self.senses.is_live() {
            action = (self.step_leftover())
                .or_else(|| self.step_typing())
                .or_else(|| self.step_interrupt())
                .or_else(|| self.step_turn())
                .or_else(|| self.step_prelude().then(|| self.step_typing()).flatten());
        }
        self.update_condition(false);
        action
    }

    /// Takes a prompt if the agent can, to follow `command` if there is one. Taking the same
    /// request again changes nothing.
    pub fn submit(
        &mut self,
        id: &str,
        command: Option<Paste>,
        paste: Paste,
        policy: AdmissionPolicy,
        resumes: bool,
    ) -> Result<(), Refusal> {
        if self.ledger.receipts.holds(id) {
            return Ok(());
        }
        self.update_condition(true);
        let steers = match self.ledger.condition.held_by {
            None => false,
            Some(Hold::Limit) if resumes && self.senses.open_composer().is_some() => false,
            Some(Hold::Working) if policy != AdmissionPolicy::ReadyOnly && command.is_none() => {
                self.may_steer(policy)?;
                true
            }
            Some(hold) => return Err(Refusal::Held(hold)),
        };
        self.ledger.receipts.open(id);
        match command {
            Some(command) => self.begin_prelude(id, command, paste),
            None => self.ledger.typing = Some(Typing::new(id, paste, steers)),
        }
        self.sweep_leftover();
        Ok(())
    }

    fn may_steer(&self, policy: AdmissionPolicy) -> Result<(), Refusal> {
        let steered = self.ledger.turn.as_ref().is_some_and(|turn| !turn.steering.is_empty());
        if self.ledger.typing.is_some()
            || self.ledger.prelude.is_some()
            || (steered && policy == AdmissionPolicy::IfNoPending)
        {
            return Err(Refusal::PendingInput);
        }
        match self.senses.composer() {
            Some(composer) if composer.is_empty() => Ok(()),
            Some(_) => Err(Refusal::Held(Hold::Draft)),
            None => Err(Refusal::Held(Hold::Unknown)),
        }
    }

    /// Ends a request that has not been submitted. Returns whether it did.
    pub fn withdraw(&mut self, id: &str, ending: Ending) -> bool {
        if self.withdraw_prelude(id, &ending) {
            return true;
        }
        let unsent = self.ledger.receipts.delivery(id) == Some(Delivery::None);
        let typing = self.ledger.typing.take_if(|typing| unsent && typing.request_id == id);
        typing.map(|typing| self.give_up(typing, ending)).is_some()
    }

    pub fn interrupt(&mut self) -> Interruption {
        if self.wants_interrupt || self.has_just_interrupted() {
            return Interruption::Repeated;
        }
        let ending = Ending::new(RequestState::Interrupted, "Interrupted before it was submitted.");
        let prelude = self.ledger.prelude.as_ref().map(|prelude| &prelude.request_id);
        let unsent =
            prelude.or(self.ledger.typing.as_ref().map(|typing| &typing.request_id)).cloned();
        let withdrawn = unsent.is_some_and(|id| self.withdraw(&id, ending));
        self.wants_interrupt = self.ledger.typing.is_some() || self.ledger.turn.is_some();
        if withdrawn || self.wants_interrupt { Interruption::Made } else { Interruption::Needless }
    }

    pub fn is_live(&self) -> bool {
        self.senses.is_live()
    }

    pub fn pace(&self) -> Pace {
        let Ledger { typing, turn, leftover, condition, started, hooked, .. } = &self.ledger;
        let needs_a_person =
            matches!(condition.held_by, Some(Hold::Dialog | Hold::Draft | Hold::Limit));
        let ending = turn
            .as_ref()
            .is_some_and(|turn| turn.ending.is_some() || turn.is_unannounced(&self.senses));
        let waking = !started && (*hooked || self.senses.signal.is_some());
        if self.senses.is_dead() || (needs_a_person && self.senses.has_rested()) {
            Pace::Resting
        } else if !needs_a_person && (typing.is_some() || ending || waking) {
            Pace::Eager
        } else if turn.is_some()
            || self.ledger.prelude.is_some()
            || !started
            || !self.senses.is_live()
            || !self.senses.has_rested()
            || leftover.as_ref().is_some_and(|leftover| leftover.sweeping)
        {
            Pace::Watchful
        } else {
            Pace::Resting
        }
    }

    pub fn note_usage(&mut self, request_id: Option<&str>, usage: Usage) {
        let left = &mut self.ledger.condition.context_left_percent;
        *left = usage.context_left_percent.or(*left);
        if let (Some(id), Some(tokens)) = (request_id, usage.tokens) {
            self.ledger.receipts.update(id, |receipt| receipt.tokens = Some(tokens));
        }
    }

    pub fn note_stored(&mut self, request_ids: &[String]) {
        self.ledger.receipts.note_stored(request_ids);
    }

    pub fn take_ended_turns(&mut self) -> Vec<EndedTurn> {
        std::mem::take(&mut self.ended_turns)
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }
}

impl Ledger {
    pub fn condition(&self) -> &Condition {
        &self.condition
    }

    pub fn last_turn(&self) -> &LastTurn {
        &self.last_turn
    }

    pub fn receipts(&self) -> impl Iterator<Item = &Receipt> + Clone {
        self.receipts.iter()
    }

    pub fn known_prompt(&self) -> Option<&str> {
        self.known_prompt.as_deref()
    }

    pub fn is_primed(&self) -> bool {
        self.primed
    }
}

#[cfg(test)]
mod tests;
