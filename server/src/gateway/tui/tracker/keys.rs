//! The receipts of requests that are keys and not a prompt. Nothing confirms keys.

use houmao_api::activity::Hold;
use houmao_api::request::{Delivery, RequestState};

use super::Tracker;
use crate::link::{Ending, Refusal, Stage};

const CALLS_REMEMBERED: usize = 32;

impl Tracker {
    /// Returns whether the keys are to be typed: a request that was taken before is not.
    pub fn begin_keys(&mut self, id: &str, only_escape: bool) -> Result<bool, Refusal> {
        if self.ledger.receipts.holds(id) {
            return Ok(false);
        }
        self.update_condition(true);
        match self.ledger.condition.held_by {
            Some(Hold::Dialog) if only_escape => {}
            Some(hold) => return Err(Refusal::Held(hold)),
            None if self.ledger.leftover.is_some() => {
                self.sweep_leftover();
                return Err(Refusal::PendingInput);
            }
            None => {}
        }
        self.ledger.receipts.open(id);
        self.ledger.receipts.deliver(id, Delivery::Unconfirmed, self.senses.wall);
        // What stands if the worker dies before the last key.
        let cut_short =
            Ending::new(RequestState::Failed, "The gateway ended while it typed the keys.");
        self.ledger.receipts.end(id, cut_short, self.senses.wall);
        Ok(true)
    }

    pub fn end_keys(&mut self, id: &str, whole: bool) {
        let ending = match whole {
            true => Ending::new(RequestState::Completed, "The keys were typed."),
            false => Ending::new(
                RequestState::Failed,
                "A dialog opened, so the rest of the keys were not typed.",
            ),
        };
        self.ledger
            .receipts
            .update(id, |receipt| receipt.stage = Stage::Ended(ending, self.senses.wall));
    }

    pub fn is_new_call(&mut self, call: String) -> bool {
        let calls = &mut self.ledger.key_calls;
        let is_new = !calls.contains(&call);
        calls.extend(is_new.then_some(call));
        calls.drain(..calls.len().saturating_sub(CALLS_REMEMBERED));
        is_new
    }
}
