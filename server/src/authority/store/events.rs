use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::event::{Change, Event};
use sqlx::SqlitePool;
use sqlx::types::Json;

const PAGE: u32 = 500;

pub async fn newest_id(database: &SqlitePool) -> Result<i64> {
    Ok(sqlx::query_scalar("SELECT coalesce(max(id), 0) FROM events").fetch_one(database).await?)
}

/// The next events after `id`. Ids have no gaps, except where old events were dropped.
pub async fn after(database: &SqlitePool, id: i64) -> Result<Vec<Event>> {
    let select =
        "SELECT id, at, agent_id, agent_name, change FROM events WHERE id > ? ORDER BY id LIMIT ?";
    let rows: Vec<(i64, i64, String, String, Json<Change>)> =
        sqlx::query_as(select).bind(id).bind(PAGE).fetch_all(database).await?;
    let event = |(id, at, agent_id, agent_name, Json(change))| Event {
        id,
        at: Timestamp::from_millis(at),
        agent_id,
        agent_name,
        change,
    };
    Ok(rows.into_iter().map(event).collect())
}
