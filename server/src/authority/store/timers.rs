use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::job::{Timer, TimerState};
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteConnection};

use super::{parse, word};

#[derive(Serialize, Deserialize)]
pub struct Command {
    pub arguments: Vec<String>,
    pub directory: PathBuf,
    pub variables: BTreeMap<String, String>,
}

fn read(row: &SqliteRow) -> Result<Timer> {
    Ok(Timer {
        timer_id: row.try_get("id")?,
        status: parse(row, "state")?,
        command_args: row.try_get::<Json<Command>, _>("command")?.0.arguments,
        created_at: Timestamp::from_millis(row.try_get("created_at")?),
        run_at: Timestamp::from_millis(row.try_get("run_at")?),
        output: row.try_get("output")?,
    })
}

pub async fn insert(
    database: &mut SqliteConnection,
    repository: &str,
    delay_millis: i64,
    command: &Command,
) -> Result<Timer> {
    let insert = "INSERT INTO timers (repository, state, created_at, run_at, command) VALUES (?1, 'pending', ?2, ?2 + ?3, ?4) RETURNING *";
    let insert = sqlx::query(insert)
        .bind(repository)
        .bind(Timestamp::now().millis())
        .bind(delay_millis)
        .bind(Json(command));
    read(&insert.fetch_all(database).await?[0])
}

/// Marks those that are due as running.
pub async fn claim(database: &mut SqliteConnection, now: i64) -> Result<Vec<(i64, Json<Command>)>> {
    let update = "UPDATE timers SET state = 'running' WHERE state = 'pending' AND run_at <= ? RETURNING id, command";
    Ok(sqlx::query_as(update).bind(now).fetch_all(database).await?)
}

/// Ends one timer that is in the state `from`, or all such. Its variables are then forgotten.
pub async fn end(
    database: &mut SqliteConnection,
    id: Option<i64>,
    from: TimerState,
    to: TimerState,
    output: Option<&str>,
) -> Result<Vec<Timer>> {
    let update = "UPDATE timers SET state = ?, output = ?, command = json_set(command, '$.variables', json('{}'))
                  WHERE state = ? AND id = coalesce(?, id) RETURNING *";
    sqlx::query(update)
        .bind(word(to))
        .bind(output)
        .bind(word(from))
        .bind(id)
        .fetch_all(database)
        .await?
        .iter()
        .map(read)
        .collect()
}

pub async fn list(database: &mut SqliteConnection, repository: &str) -> Result<Vec<Timer>> {
    let select = "SELECT * FROM timers WHERE repository = ?1 AND state IN ('pending', 'running') UNION ALL
                  SELECT * FROM (SELECT * FROM timers WHERE repository = ?1 AND state NOT IN ('pending', 'running') ORDER BY id DESC LIMIT 50)
                  ORDER BY id DESC";
    sqlx::query(select).bind(repository).fetch_all(database).await?.iter().map(read).collect()
}
