//! Work that falls due by itself. A source says when, and what to send. It has no way of its own
//! to type, wait or retry: it becomes a request only when the agent can take it at once.

pub mod notices;
pub mod reminders;

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::request::Source;
use sqlx::SqliteConnection;

use super::store::requests::Claimed;

#[derive(Debug, Clone, Copy)]
pub struct Due {
    pub source: Source,
    pub at: Timestamp,
    /// It does nothing but dismiss, so an open dialog need not hold it back.
    pub despite_dialog: bool,
}

/// When to try again after attempts in a row that submitted nothing: from half a second to an hour.
fn retry_at(last_attempt: i64, failures: u32) -> Option<i64> {
    (failures > 0).then(|| last_attempt + (250 << failures.min(20)).min(3_600_000))
}

/// What each source has next.
pub async fn upcoming(database: &mut SqliteConnection, agent_id: &str) -> Result<Vec<Due>> {
    Ok([reminders::next(database, agent_id).await?, notices::next(database, agent_id).await?]
        .into_iter()
        .flatten()
        .collect())
}

/// Stores the work as a `delivering` request, if it is still due.
pub async fn fire(
    database: &mut SqliteConnection,
    agent_id: &str,
    source: Source,
) -> Result<Option<Claimed>> {
    match source {
        Source::Reminder => reminders::fire(database, agent_id).await,
        Source::Mail => notices::fire(database, agent_id).await,
        _ => Ok(None),
    }
}

/// Tells a source that its request has changed, in the same commit.
pub async fn settle(
    database: &mut SqliteConnection,
    agent_id: &str,
    source: Source,
    request_id: &str,
) -> Result<()> {
    match source {
        Source::Reminder => reminders::settle(database, request_id).await,
        Source::Mail => notices::settle(database, agent_id, request_id).await,
        _ => Ok(()),
    }
}
