//! A draft of our own, from `send --no-enter`. It holds the queue as any draft does. The message
//! that completes it erases it, and types the two as one.

use houmao_api::request::RequestState;

use super::Tracker;
use super::leftover::Leftover;
use crate::link::Ending;
use crate::provider::{Fingerprint, Likeness};

impl Tracker {
    pub(super) fn leave_draft(&mut self, request_id: &str, fingerprint: Fingerprint, text: String) {
        let ending = Ending::new(RequestState::Completed, "Typed, and not submitted.");
        self.ledger.receipts.end(request_id, ending, self.senses.wall);
        self.ledger.draft = Some((fingerprint, text));
    }

    /// Its text, while nobody has changed it.
    pub fn own_draft(&self) -> Option<&str> {
        let (fingerprint, text) = self.ledger.draft.as_ref()?;
        (self.ledger.turn.is_none()
            && fingerprint.likeness(self.senses.open_composer()?) == Likeness::Whole)
            .then_some(text)
    }

    pub fn take_back_draft(&mut self) {
        self.ledger.leftover = self
            .ledger
            .draft
            .take()
            .map(|(fingerprint, _)| Leftover::new(fingerprint, self.senses.now, false));
    }
}
