//! Work that falls due by itself. A source says when, and what to send. It has no way of its own
//! to type, wait or retry: it becomes a request only when the agent can take it at once.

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

/// What each source has next.
pub async fn upcoming(database: &mut SqliteConnection, agent_id: &str) -> Result<Vec<Due>> {
    Ok(reminders::next(database, agent_id).await?.into_iter().collect())
}

/// Stores the work as a `delivering` request, if it is still due.
pub async fn fire(
    database: &mut SqliteConnection,
    agent_id: &str,
    source: Source,
) -> Result<Option<Claimed>> {
    match source {
        Source::Reminder => reminders::fire(database, agent_id).await,
        Source::Prompt | Source::Direct => Ok(None),
    }
}

/// Tells a source that its request has changed, in the same commit.
pub async fn settle(
    database: &mut SqliteConnection,
    source: Source,
    request_id: &str,
) -> Result<()> {
    match source {
        Source::Reminder => reminders::settle(database, request_id).await,
        Source::Prompt | Source::Direct => Ok(()),
    }
}
