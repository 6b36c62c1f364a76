//! The receipts of recent requests. One is kept at least until the daemon has stored its end.

use houmao_api::Timestamp;
use houmao_api::request::Delivery;
use serde::{Deserialize, Serialize};

use crate::link::{Ending, Receipt, Stage};

/// Stored receipts that stay, for late evidence and token counts.
const KEPT_AFTER_STORING: usize = 8;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    receipt: Receipt,
    stored: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipts(Vec<Entry>);

impl Receipts {
    pub fn iter(&self) -> impl Iterator<Item = &Receipt> + Clone {
        self.0.iter().map(|entry| &entry.receipt)
    }

    pub fn holds(&self, id: &str) -> bool {
        self.iter().any(|receipt| receipt.request_id == id && receipt.stage != Stage::Returned)
    }

    pub fn delivery(&self, id: &str) -> Option<Delivery> {
        self.iter().find(|receipt| receipt.request_id == id).map(|receipt| receipt.delivery)
    }

    pub fn open(&mut self, id: &str) {
        let earlier = self.0.extract_if(.., |entry| entry.receipt.request_id == id).last();
        let receipt = Receipt {
            request_id: id.into(),
            attempt: earlier.map_or(0, |earlier| earlier.receipt.attempt) + 1,
            stage: Stage::Delivering,
            delivery: Delivery::None,
            submitted_at: None,
            tokens: None,
        };
        self.0.push(Entry { receipt, stored: false });
    }

    pub fn discard(&mut self, id: &str) -> Option<Stage> {
        self.0
            .extract_if(.., |entry| entry.receipt.request_id == id)
            .last()
            .map(|entry| entry.receipt.stage)
    }

    pub fn update(&mut self, id: &str, change: impl FnOnce(&mut Receipt)) {
        if let Some(entry) = self.0.iter_mut().find(|entry| entry.receipt.request_id == id) {
            change(&mut entry.receipt);
        }
    }

    /// Delivery is only ever upgraded.
    pub fn deliver(&mut self, id: &str, delivery: Delivery, at: Timestamp) {
        self.update(id, |receipt| {
            receipt.delivery = receipt.delivery.max(delivery);
            receipt.submitted_at.get_or_insert(at);
        });
    }

    pub fn end(&mut self, id: &str, ending: Ending, at: Timestamp) {
        self.update(id, |receipt| receipt.stage = Stage::Ended(ending, at));
    }

    pub fn note_stored(&mut self, ids: &[String]) {
        for entry in self.0.iter_mut().filter(|entry| ids.contains(&entry.receipt.request_id)) {
            entry.stored = true;
            if let Stage::Ended(ending, _) = &mut entry.receipt.stage {
                ending.answer = None;
            }
        }
        let stored = self.0.iter().filter(|entry| entry.stored).count();
        let surplus = stored.saturating_sub(KEPT_AFTER_STORING);
        self.0.extract_if(.., |entry| entry.stored).take(surplus).for_each(drop);
    }
}
