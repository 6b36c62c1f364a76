//! A prompt can wait for a command that clears or compacts the conversation. The command has a
//! receipt of its own, which the daemon has no request for. Running it twice does no harm.

use houmao_api::request::RequestState;
use serde::{Deserialize, Serialize};

use super::Tracker;
use super::typing::Typing;
use crate::link::{Ending, Stage};
use crate::provider::Paste;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Prelude {
    pub request_id: String,
    /// `None` if an earlier worker took the request.
    #[serde(skip)]
    prompt: Option<Paste>,
    /// The conversation that the command is to replace. A prompt typed before it has can be lost.
    leaving: Option<String>,
}

impl Prelude {
    pub fn command_id(&self) -> String {
        format!("{}+new", self.request_id)
    }
}

impl Tracker {
    pub(super) fn begin_prelude(&mut self, id: &str, command: Paste, prompt: Paste) {
        let current = self.ledger.condition.conversation_id.clone();
        let leaving = current.filter(|_| command.renews && self.ledger.hooked);
        let prelude = Prelude { request_id: id.into(), prompt: Some(prompt), leaving };
        self.ledger.receipts.open(&prelude.command_id());
        self.ledger.typing = Some(Typing::new(&prelude.command_id(), command, false));
        self.ledger.prelude = Some(prelude);
    }

    /// Returns whether the command has just ended.
    pub(super) fn step_prelude(&mut self) -> bool {
        let (ledger, senses) = (&mut self.ledger, &self.senses);
        let is_over = ledger.typing.is_none() && ledger.turn.is_none();
        let has_left = |prelude: &Prelude| {
            prelude.leaving.is_none()
                || (prelude.leaving != ledger.condition.conversation_id && senses.has_rested())
                || senses.is_dead()
                || senses.still_for() >= senses.timings.final_stable_active_recovery
        };
        let Some(prelude) = ledger.prelude.take_if(|prelude| is_over && has_left(prelude)) else {
            return false;
        };
        let (id, outcome) = (&prelude.request_id, ledger.receipts.discard(&prelude.command_id()));
        match (outcome, prelude.prompt) {
            (Some(Stage::Ended(ending, at)), _) if ending.state != RequestState::Completed => {
                let detail = format!(
                    "The command before it did not complete. {}",
                    ending.detail.unwrap_or_default()
                );
                ledger.receipts.end(id, Ending::new(ending.state, detail), at);
            }
            (Some(Stage::Ended(..)), Some(prompt)) => {
                ledger.typing = Some(Typing::new(id, prompt, false))
            }
            _ => ledger.receipts.update(id, |receipt| receipt.stage = Stage::Returned),
        }
        true
    }

    pub(super) fn withdraw_prelude(&mut self, id: &str, ending: &Ending) -> bool {
        let Some(prelude) = self.ledger.prelude.take_if(|prelude| prelude.request_id == id) else {
            return false;
        };
        self.withdraw(&prelude.command_id(), ending.clone());
        self.ledger.receipts.discard(&prelude.command_id());
        self.ledger.receipts.end(id, ending.clone(), self.senses.wall);
        true
    }
}
