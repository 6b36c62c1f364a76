//! When mail wakes an agent. A notice carries nothing that a sender wrote.

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::mail::{ContextAction, NotifierMode};
use houmao_api::request::{Delivery, RequestKind, Source};
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;
use sqlx::types::Json;

use super::{Due, retry_at};
use crate::authority::store::mail;
use crate::authority::store::requests::{self, Claimed, NewRequest};

/// The first pause before another notice about the same mail is at least this. It then doubles.
const FIRST_REPEAT_MILLIS: i64 = 60_000;
const MOST_REPEATS: u32 = 6;

#[derive(Default, Serialize, Deserialize)]
pub struct Notifier {
    /// `None` while it is disabled.
    pub interval_seconds: Option<u32>,
    pub mode: NotifierMode,
    pub appendix: String,
    pub context_action: ContextAction,
    pub checked_at: Option<Timestamp>,
    pub notified_at: Option<Timestamp>,
    pub last_error: Option<String>,
    /// The newest message that a notice has covered, and how many more have since.
    covered: i64,
    pub repeats: u32,
    /// The request that is delivering a notice, and the newest message that it covers.
    in_flight: Option<(String, i64)>,
    failures: u32,
}

impl Notifier {
    pub async fn load(database: &mut SqliteConnection, agent_id: &str) -> Result<Self> {
        let select =
            sqlx::query_scalar("SELECT state FROM notifiers WHERE agent_id = ?").bind(agent_id);
        Ok(select
            .fetch_optional(database)
            .await?
            .map_or_else(Self::default, |Json(notifier)| notifier))
    }

    pub async fn save(&self, database: &mut SqliteConnection, agent_id: &str) -> Result<()> {
        sqlx::query("REPLACE INTO notifiers VALUES (?, ?)")
            .bind(agent_id)
            .bind(Json(self))
            .execute(database)
            .await?;
        Ok(())
    }

    /// When the next notice is due, and the newest message that it is about.
    async fn due(
        &self,
        database: &mut SqliteConnection,
        agent_id: &str,
    ) -> Result<Option<(i64, i64)>> {
        if self.interval_seconds.is_none() || self.in_flight.is_some() {
            return Ok(None);
        }
        let newest =
            mail::waiting(database, agent_id, self.mode == NotifierMode::UnreadOnly, i64::MAX, 1)
                .await?
                .pop();
        Ok(newest.and_then(|newest| Some((self.due_at(newest.message)?, newest.message))))
    }

    fn due_at(&self, newest: i64) -> Option<i64> {
        let interval = i64::from(self.interval_seconds?) * 1000;
        let pause = match self.repeats {
            _ if newest > self.covered => interval,
            MOST_REPEATS.. => return None,
            repeats => (2 * interval).max(FIRST_REPEAT_MILLIS) << repeats,
        };
        let retry_at =
            self.checked_at.and_then(|checked| retry_at(checked.millis(), self.failures));
        Some(
            self.notified_at
                .map_or(0, |notified| notified.millis() + pause)
                .max(retry_at.unwrap_or_default()),
        )
    }

    fn notice(&self) -> String {
        let (which, flag) = match self.mode {
            NotifierMode::AnyInbox => ("mail in your inbox", ""),
            NotifierMode::UnreadOnly => ("unread mail", " --read-state unread"),
        };
        format!(
            "You have {which}. Deal with it from your shell:\n\
             houmao agents mail list{flag}\n\
             houmao agents mail read --message-ref REF\n\
             houmao agents mail reply --message-ref REF --body-content TEXT\n\
             houmao agents mail archive --message-ref REF\n\
             Reply only if an answer is needed, and archive each message when you are done with it.\n{}",
            self.appendix
        )
    }
}

pub async fn next(database: &mut SqliteConnection, agent_id: &str) -> Result<Option<Due>> {
    let due = Notifier::load(database, agent_id).await?.due(database, agent_id).await?;
    Ok(due.map(|(at, _)| Due {
        source: Source::Mail,
        at: Timestamp::from_millis(at),
        despite_dialog: false,
    }))
}

pub async fn fire(database: &mut SqliteConnection, agent_id: &str) -> Result<Option<Claimed>> {
    let (mut notifier, now) = (Notifier::load(database, agent_id).await?, Timestamp::now());
    let Some((_, newest)) =
        notifier.due(database, agent_id).await?.filter(|(at, _)| *at <= now.millis())
    else {
        return Ok(None);
    };
    let mut new = NewRequest::new(Source::Mail, RequestKind::Prompt, notifier.notice());
    new.content.manner.compact_first = notifier.context_action == ContextAction::Compact;
    let claimed = requests::insert_claimed(database, agent_id, new).await?;
    (notifier.checked_at, notifier.in_flight) =
        (Some(now), Some((claimed.active.id.clone(), newest)));
    notifier.save(database, agent_id).await.map(|()| Some(claimed))
}

pub async fn settle(
    database: &mut SqliteConnection,
    agent_id: &str,
    request_id: &str,
) -> Result<()> {
    let mut notifier = Notifier::load(database, agent_id).await?;
    let Some((_, newest)) = notifier.in_flight.take_if(|(id, _)| id == request_id) else {
        return Ok(());
    };
    match requests::outcome(database, request_id).await? {
        (state, Delivery::None) if !state.has_ended() => return Ok(()),
        (_, Delivery::None) => {
            notifier.failures += 1;
            notifier.last_error = Some(format!(
                "The last notice was not submitted, and will be tried again. See {request_id}."
            ));
        }
        _ => {
            notifier.repeats = if newest > notifier.covered { 0 } else { notifier.repeats + 1 };
            (notifier.covered, notifier.notified_at, notifier.failures) =
                (newest.max(notifier.covered), Some(Timestamp::now()), 0);
            let stopped = "Notices about unchanged mail have stopped. New mail starts them again.";
            notifier.last_error = (notifier.repeats >= MOST_REPEATS).then(|| stopped.into());
        }
    }
    notifier.save(database, agent_id).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unchanged_mail_backs_off_and_stops_while_new_mail_waits_one_interval() {
        let notified_at = Some(Timestamp::from_millis(0));
        let notifier = |repeats| Notifier {
            interval_seconds: Some(5),
            notified_at,
            covered: 7,
            repeats,
            ..Notifier::default()
        };
        let minutes: Vec<_> =
            (0..8).map(|repeats| notifier(repeats).due_at(7).map(|at| at / 60_000)).collect();
        assert_eq!(minutes, [Some(1), Some(2), Some(4), Some(8), Some(16), Some(32), None, None]);
        assert!((0..8).all(|repeats| notifier(repeats).due_at(8) == Some(5000)));
    }
}
