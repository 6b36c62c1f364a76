//! Getting one prompt from the worker into the agent: paste, see it in the box, press Enter, and
//! see it leave. Enter may be repeated. The text is never pasted twice.

use std::time::Duration;

use houmao_api::request::{Delivery, RequestState};
use serde::{Deserialize, Serialize};

use super::leftover::Leftover;
use super::{Action, Tracker};
use crate::link::{Ending, Stage};
use crate::provider::{Composer, Fingerprint, Likeness, Paste};

/// The first pause before Enter is pressed again. It doubles each time.
const ENTER_PAUSE: Duration = Duration::from_millis(150);
const MOST_ENTERS: u32 = 7;
/// A CLI leaves a slash command in the box when it does not know it.
const MOST_ENTERS_FOR_A_COMMAND: u32 = 3;
/// How long a paste may stay unseen before each probe.
const PROBE_PAUSE: Duration = Duration::from_secs(1);
const MOST_PROBES: u32 = 6;
/// How long a plain program gets to echo.
const ECHO_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Phase {
    /// Nothing is typed yet.
    Waiting,
    Pasted {
        probes: u32,
        seen: bool,
    },
    Entered {
        presses: u32,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Typing {
    pub request_id: String,
    pub text: Fingerprint,
    pub is_command: bool,
    steers: bool,
    stays: Option<String>,
    phase: Phase,
    /// The conversation as it was at the last keystroke.
    pub conversation: u64,
    #[serde(skip)]
    input: Option<String>,
    /// `None` if an earlier worker did the typing.
    #[serde(skip)]
    acted_at: Option<Duration>,
}

impl Typing {
    pub fn new(id: &str, paste: Paste, steers: bool) -> Self {
        Self {
            request_id: id.into(),
            text: paste.fingerprint,
            is_command: paste.is_command,
            steers,
            stays: paste.stays,
            phase: Phase::Waiting,
            conversation: 0,
            input: Some(paste.input),
            acted_at: None,
        }
    }

    pub fn is_pasted(&self) -> bool {
        self.phase != Phase::Waiting
    }

    pub fn is_entered(&self) -> bool {
        matches!(self.phase, Phase::Entered { .. })
    }

    pub fn owns(&self, composer: &Composer) -> bool {
        matches!(self.text.likeness(composer), Likeness::Whole | Likeness::Beginning)
    }
}

enum Next {
    Wait,
    Act(Phase, Action),
    /// The agent has the prompt, or may have.
    Submitted,
    Return(Option<Action>),
    Fail(&'static str),
}

impl Tracker {
    pub(super) fn step_typing(&mut self) -> Option<Action> {
        let mut typing = self.ledger.typing.take()?;
        let next = match (typing.phase, self.senses.plain_line()) {
            (Phase::Waiting, _) => self.before_paste(&mut typing),
            (Phase::Pasted { .. }, Some(line)) => self.after_plain_paste(&typing, line),
            (Phase::Entered { .. }, Some(_)) => Next::Submitted,
            (Phase::Pasted { probes, seen }, None) => self.after_paste(&mut typing, probes, seen),
            (Phase::Entered { presses }, None) => self.after_enter(&typing, presses),
        };
        let (id, wall) = (typing.request_id.clone(), self.senses.wall);
        match next {
            Next::Wait => self.ledger.typing = Some(typing),
            Next::Act(_, Action::Enter) if let Some(text) = typing.stays.take() => {
                self.leave_draft(&id, typing.text, text)
            }
            Next::Act(phase, action) => {
                // A plain program may run each line as it arrives.
                if action == Action::Enter
                    || (self.senses.plain_line().is_some() && typing.stays.is_none())
                {
                    self.ledger.receipts.deliver(&id, Delivery::Unconfirmed, wall);
                }
                let (conversation, acted_at) = (self.senses.conversation(), Some(self.senses.now));
                self.ledger.typing = Some(Typing { phase, conversation, acted_at, ..typing });
                return Some(action);
            }
            Next::Submitted => self.join_turn(typing, Delivery::Unconfirmed),
            Next::Return(action) => {
                self.ledger.receipts.update(&id, |receipt| receipt.stage = Stage::Returned);
                return action;
            }
            Next::Fail(detail) => self.give_up(typing, Ending::new(RequestState::Failed, detail)),
        }
        None
    }

    fn waited(&self, typing: &Typing) -> Duration {
        self.senses.since(typing.acted_at.unwrap_or_default())
    }

    /// A turn that nobody sent can begin at any moment, and a queued prompt must not steer it.
    fn would_intrude(&self, typing: &Typing) -> bool {
        !typing.steers && (self.ledger.turn.is_some() || self.senses.is_working())
    }

    fn before_paste(&self, typing: &mut Typing) -> Next {
        if self.ledger.leftover.is_some() {
            return Next::Wait;
        }
        let clear = self.senses.open_composer().is_some_and(Composer::is_empty);
        match typing.input.take().filter(|_| clear && !self.would_intrude(typing)) {
            Some(input) => {
                Next::Act(Phase::Pasted { probes: 0, seen: false }, Action::Paste(input))
            }
            None => Next::Return(None),
        }
    }

    fn after_plain_paste(&self, typing: &Typing, line: &str) -> Next {
        let echoed = typing.text.ends_on(line) && self.senses.conversation() != typing.conversation;
        let silent = self.senses.dialog().is_none() && self.waited(typing) >= ECHO_PAUSE;
        if echoed || silent {
            Next::Act(Phase::Entered { presses: 1 }, Action::Enter)
        } else {
            Next::Wait
        }
    }

    fn after_paste(&self, typing: &mut Typing, probes: u32, seen: bool) -> Next {
        let senses = &self.senses;
        let Some(composer) = senses.open_composer() else { return Next::Wait };
        if !composer.is_empty() {
            typing.phase = Phase::Pasted { probes, seen: true };
            let clear =
                typing.owns(composer) && !senses.has_unread_input && !self.would_intrude(typing);
            return if clear {
                Next::Act(Phase::Entered { presses: 1 }, Action::Enter)
            } else {
                Next::Wait
            };
        }
        // Without hooks, only the screen shows that a person pressed Enter on our text.
        let was_there = seen || typing.acted_at.is_none();
        if was_there && !self.ledger.hooked && senses.conversation() != typing.conversation {
            return Next::Submitted;
        }
        if senses.has_unread_input || self.would_intrude(typing) {
            return Next::Wait;
        }
        if probes > 0 && composer.cursor_moved && senses.still_for() >= ENTER_PAUSE {
            // Input is read in order. The space arrived and the paste did not, so it never will.
            return Next::Return(Some(Action::Backspace(probes as usize)));
        }
        match probes {
            _ if self.waited(typing) < PROBE_PAUSE => Next::Wait,
            // The box shows nothing that is typed. On an empty one, Enter does no harm.
            MOST_PROBES.. => Next::Act(Phase::Entered { presses: MOST_ENTERS }, Action::Enter),
            _ => Next::Act(Phase::Pasted { probes: probes + 1, seen }, Action::Probe),
        }
    }

    fn after_enter(&self, typing: &Typing, presses: u32) -> Next {
        let senses = &self.senses;
        let Some(composer) = senses.open_composer() else { return Next::Wait };
        let moved_on = senses.conversation() != typing.conversation || senses.is_working();
        match typing.text.likeness(composer) {
            Likeness::Unrelated if composer.is_empty() || moved_on => return Next::Submitted,
            Likeness::Unrelated | Likeness::Mixed => return Next::Wait,
            Likeness::Whole | Likeness::Beginning => {}
        }
        let pause = ENTER_PAUSE * 2u32.pow(presses - 1);
        let rested = self.waited(typing) >= pause && !senses.has_unread_input;
        match presses {
            _ if !rested || self.would_intrude(typing) => Next::Wait,
            MOST_ENTERS_FOR_A_COMMAND.. if typing.is_command => {
                Next::Fail("The agent did not accept the slash command.")
            }
            MOST_ENTERS.. => Next::Fail("The prompt stayed in the input box after Enter."),
            _ => Next::Act(Phase::Entered { presses: presses + 1 }, Action::Enter),
        }
    }

    /// Ends a request that the agent has not been seen to take, and takes back its text.
    pub(super) fn give_up(&mut self, typing: Typing, ending: Ending) {
        self.ledger.receipts.end(&typing.request_id, ending, self.senses.wall);
        if typing.is_pasted() {
            self.ledger.leftover = Some(Leftover::new(typing.text.clone(), self.senses.now, true));
            self.ledger.doubtful = Some((typing.request_id, typing.text));
        }
    }

    pub(super) fn abandon_typing(&mut self) {
        let Some(typing) = self.ledger.typing.take() else { return };
        if typing.is_command && typing.is_entered() {
            return self.join_turn(typing, Delivery::Unconfirmed);
        }
        // The ledger is not synced, so after a power cut it can be behind what was typed.
        if !self.senses.seen_alive {
            self.ledger.receipts.deliver(
                &typing.request_id,
                Delivery::Unconfirmed,
                self.senses.wall,
            );
        }
        self.give_up(
            typing,
            Ending::new(RequestState::Failed, "The agent exited during delivery."),
        );
    }
}
