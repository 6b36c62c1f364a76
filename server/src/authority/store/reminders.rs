use anyhow::Result;
use sqlx::{FromRow, SqliteConnection};

#[derive(Clone, FromRow)]
pub struct Row {
    pub id: String,
    pub agent_id: String,
    pub ranking: i64,
    pub paused: bool,
    pub created_at: i64,
    pub anchor: i64,
    pub due_at: i64,
    pub interval_seconds: Option<f64>,
    pub last_started_at: Option<i64>,
    pub request_id: Option<String>,
    pub failures: u32,
    pub title: String,
    /// `None` for a prompt.
    pub ensure_enter: Option<bool>,
    pub text: String,
}

/// In the order of their rank.
pub async fn all(database: &mut SqliteConnection, agent_id: &str) -> Result<Vec<Row>> {
    let select = "SELECT * FROM reminders WHERE agent_id = ? ORDER BY ranking, seq";
    Ok(sqlx::query_as(select).bind(agent_id).fetch_all(database).await?)
}

pub async fn effective(database: &mut SqliteConnection, agent_id: &str) -> Result<Option<Row>> {
    let select = "SELECT * FROM reminders WHERE agent_id = ? ORDER BY ranking, seq LIMIT 1";
    Ok(sqlx::query_as(select).bind(agent_id).fetch_optional(database).await?)
}

pub async fn get(database: &mut SqliteConnection, agent_id: &str, id: &str) -> Result<Option<Row>> {
    let select = "SELECT * FROM reminders WHERE id = ? AND agent_id = ?";
    Ok(sqlx::query_as(select).bind(id).bind(agent_id).fetch_optional(database).await?)
}

pub async fn delivered_by(
    database: &mut SqliteConnection,
    request_id: &str,
) -> Result<Option<Row>> {
    let select = "SELECT * FROM reminders WHERE request_id = ?";
    Ok(sqlx::query_as(select).bind(request_id).fetch_optional(database).await?)
}

pub async fn count(database: &mut SqliteConnection, agent_id: &str) -> Result<u32> {
    Ok(sqlx::query_scalar("SELECT count(*) FROM reminders WHERE agent_id = ?")
        .bind(agent_id)
        .fetch_one(database)
        .await?)
}

/// The lowest and the highest rank among the agent's reminders other than `id`.
pub async fn rank_range(
    database: &mut SqliteConnection,
    agent_id: &str,
    id: &str,
) -> Result<(Option<i64>, Option<i64>)> {
    let select = "SELECT (SELECT ranking FROM reminders WHERE agent_id = ?1 AND id != ?2 ORDER BY ranking LIMIT 1),
                         (SELECT ranking FROM reminders WHERE agent_id = ?1 AND id != ?2 ORDER BY ranking DESC LIMIT 1)";
    Ok(sqlx::query_as(select).bind(agent_id).bind(id).fetch_one(database).await?)
}

pub async fn save(database: &mut SqliteConnection, row: &Row) -> Result<()> {
    sqlx::query(
        "INSERT INTO reminders VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)
         ON CONFLICT (id) DO UPDATE SET ranking = ?3, paused = ?4, anchor = ?6, due_at = ?7, interval_seconds = ?8,
             last_started_at = ?9, request_id = ?10, failures = ?11, title = ?12, ensure_enter = ?13, text = ?14",
    )
    .bind(&row.id)
    .bind(&row.agent_id)
    .bind(row.ranking)
    .bind(row.paused)
    .bind(row.created_at)
    .bind(row.anchor)
    .bind(row.due_at)
    .bind(row.interval_seconds)
    .bind(row.last_started_at)
    .bind(&row.request_id)
    .bind(row.failures)
    .bind(&row.title)
    .bind(row.ensure_enter)
    .bind(&row.text)
    .execute(database)
    .await?;
    Ok(())
}

/// Returns whether there was one.
pub async fn delete(database: &mut SqliteConnection, agent_id: &str, id: &str) -> Result<bool> {
    let delete = sqlx::query("DELETE FROM reminders WHERE id = ? AND agent_id = ?");
    Ok(delete.bind(id).bind(agent_id).execute(database).await?.rows_affected() > 0)
}
