//! A limit that shows as a dialog. One that ends a turn with an error is noted when that closes.

use houmao_api::care::{Limit, LimitKind};
use houmao_api::request::RequestState;

use super::Tracker;
use crate::link::Ending;
use crate::provider::limit_of_dialog;

impl Tracker {
    pub fn limit_dialog(&self) -> Option<LimitKind> {
        limit_of_dialog(&self.senses.dialog()?.rule)
    }

    pub(super) fn notice_limit(&mut self) {
        let Some(kind) = self.limit_dialog() else {
            // A sign-in screen that has gone was a sign-in.
            let was_signing_in =
                self.ledger.condition.dialog.is_some() && self.senses.composer().is_some();
            self.ledger.limit.take_if(|limit| limit.kind == LimitKind::Login && was_signing_in);
            return;
        };
        // The time of the reset is above the menu.
        let seen = Limit { kind, text: self.senses.screen.clone(), at: self.senses.wall };
        if let Some(turn) = self.ledger.turn.take() {
            let cut_short = || {
                Ending::new(
                    RequestState::Failed,
                    "A usage limit or an expired login ended the turn.",
                )
            };
            let ending = turn.ending.clone();
            self.close(turn, ending.clone().unwrap_or_else(cut_short));
            self.ledger.limit.take_if(|_| ending.is_none());
        }
        self.ledger.limit.take_if(|limit| limit.kind != kind);
        self.ledger.limit.get_or_insert(seen);
    }
}
