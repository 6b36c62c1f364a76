//! Text of ours that is still in the input box, put back by an interrupt or never submitted. It is
//! not a draft: it holds nothing up, and is erased before the next prompt.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Action, Tracker};
use crate::provider::{Composer, Fingerprint, Likeness};

/// How long a paste or an erasure gets to show.
const PATIENCE: Duration = Duration::from_secs(1);
const MOST_SWEEPS: u32 = 3;
/// Enough for a full box in which the bulk of the text is one placeholder.
const ROWS_WHEN_FOLDED: usize = 400;
/// Claude Code takes a burst of 64 keys for text. A row takes three, and two bursts can meet.
const ROWS_AT_ONCE: usize = 10;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Leftover {
    text: Fingerprint,
    /// It is to be erased now. Until then, a person can still edit it and make it theirs.
    pub sweeping: bool,
    sweeps: u32,
    /// What is left of this sweep. A half-erased text is past recognising.
    rows_to_erase: usize,
    #[serde(skip)]
    acted_at: Duration,
}

impl Leftover {
    pub fn new(text: Fingerprint, now: Duration, sweeping: bool) -> Self {
        Self { text, sweeping, sweeps: 0, rows_to_erase: 0, acted_at: now }
    }

    pub fn is_in(&self, composer: &Composer) -> bool {
        match self.text.likeness(composer) {
            _ if self.rows_to_erase > 0 => !composer.is_empty(),
            Likeness::Whole => true,
            Likeness::Beginning => self.sweeping,
            Likeness::Mixed | Likeness::Unrelated => false,
        }
    }
}

impl Tracker {
    pub(super) fn sweep_leftover(&mut self) {
        if let Some(leftover) = &mut self.ledger.leftover {
            leftover.sweeping = true;
        }
    }

    pub(super) fn step_leftover(&mut self) -> Option<Action> {
        let senses = &self.senses;
        let composer = senses.open_composer().filter(|_| !senses.has_unread_input)?;
        let leftover = self.ledger.leftover.as_mut()?;
        let overdue = senses.since(leftover.acted_at) >= PATIENCE;
        if !leftover.is_in(composer) {
            let erased = leftover.sweeps > 0 && composer.is_empty();
            if erased || overdue || !leftover.sweeping {
                self.ledger.leftover = None;
            }
            return None;
        }
        if leftover.rows_to_erase == 0 && leftover.sweeping && (leftover.sweeps == 0 || overdue) {
            if leftover.sweeps == MOST_SWEEPS {
                self.ledger.leftover = None;
                return None;
            }
            let most = if composer.pieces.len() > 1 { ROWS_WHEN_FOLDED } else { usize::MAX };
            leftover.rows_to_erase = leftover.text.most_rows().min(most) + 2 * composer.rows;
            leftover.sweeps += 1;
        }
        let rows = Some(leftover.rows_to_erase.min(ROWS_AT_ONCE)).filter(|rows| *rows > 0)?;
        (leftover.rows_to_erase, leftover.acted_at) = (leftover.rows_to_erase - rows, senses.now);
        Some(Action::EraseRows(rows))
    }
}
