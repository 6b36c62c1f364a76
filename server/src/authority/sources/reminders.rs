//! When a reminder fires. It stays due until it has been submitted.

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::request::{Delivery, RequestKind, Source};
use sqlx::SqliteConnection;

use super::{Due, retry_at};
use crate::authority::store::reminders::{self, Row};
use crate::authority::store::requests::{self, Claimed, NewRequest};
use crate::keys::{Keys, with_one_enter};

impl Row {
    fn content(&self) -> (RequestKind, String) {
        match self.ensure_enter {
            None => (RequestKind::Prompt, self.text.clone()),
            Some(false) => (RequestKind::Keys, self.text.clone()),
            Some(true) => (RequestKind::Keys, with_one_enter(&self.text)),
        }
    }

    fn fires_at(&self) -> Option<i64> {
        let retry_at = self.last_started_at.and_then(|started| retry_at(started, self.failures));
        (!self.paused && self.request_id.is_none()).then(|| retry_at.unwrap_or(self.due_at))
    }
}

pub async fn next(database: &mut SqliteConnection, agent_id: &str) -> Result<Option<Due>> {
    let Some(reminder) = reminders::effective(database, agent_id).await? else { return Ok(None) };
    let despite_dialog = match reminder.content() {
        (RequestKind::Keys, sequence) => {
            Keys::parse(&sequence, false).is_ok_and(|keys| keys.is_only_escape())
        }
        _ => false,
    };
    Ok(reminder.fires_at().map(|at| Due {
        source: Source::Reminder,
        at: Timestamp::from_millis(at),
        despite_dialog,
    }))
}

pub async fn fire(database: &mut SqliteConnection, agent_id: &str) -> Result<Option<Claimed>> {
    let (effective, now) =
        (reminders::effective(database, agent_id).await?, Timestamp::now().millis());
    let Some(reminder) = effective.filter(|it| it.fires_at().is_some_and(|at| at <= now)) else {
        return Ok(None);
    };
    let (kind, text) = reminder.content();
    let new = NewRequest {
        origin: Some(reminder.id.clone()),
        ..NewRequest::new(Source::Reminder, kind, text)
    };
    let claimed = requests::insert_claimed(database, agent_id, new).await?;
    let request_id = Some(claimed.active.id.clone());
    reminders::save(database, &Row { request_id, last_started_at: Some(now), ..reminder }).await?;
    Ok(Some(claimed))
}

pub async fn settle(database: &mut SqliteConnection, request_id: &str) -> Result<()> {
    let Some(reminder) = reminders::delivered_by(database, request_id).await? else {
        return Ok(());
    };
    let (state, delivery) = requests::outcome(database, request_id).await?;
    let (due_at, failures) = match (delivery, reminder.interval_seconds) {
        (Delivery::None, _) if !state.has_ended() => return Ok(()),
        (Delivery::None, _) => (reminder.due_at, reminder.failures + 1),
        (_, Some(interval)) => (
            next_slot(reminder.anchor, interval, Timestamp::now().millis().max(reminder.due_at)),
            0,
        ),
        (_, None) => {
            return reminders::delete(database, &reminder.agent_id, &reminder.id).await.map(drop);
        }
    };
    reminders::save(database, &Row { due_at, failures, request_id: None, ..reminder }).await
}

/// The first `anchor + k * interval` after `now`. Slots that were missed are skipped.
fn next_slot(anchor: i64, interval_seconds: f64, now: i64) -> i64 {
    let interval = (interval_seconds * 1000.0).max(1.0);
    let slots = ((now - anchor) as f64 / interval).floor() + 1.0;
    (anchor + (slots * interval).ceil() as i64).max(now + 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_next_slot_is_the_first_one_ahead(anchor in 0..2_000_000_000_000i64, seconds in 1..100_000i64, late in 0..1_000_000_000i64) {
            let (now, interval) = (anchor + late, seconds * 1000);
            let slot = super::next_slot(anchor, seconds as f64, now);
            prop_assert!(slot > now && slot - interval <= now);
            prop_assert_eq!((slot - anchor) % interval, 0);
        }
    }
}
