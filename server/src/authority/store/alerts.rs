//! Alerts, and how far the webhook has got through them.

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::care::{Alert, Cause};
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteConnection};

use super::agents::Record;
use super::{parse, word};

/// A limit is the account's, so the first agent of a tool to meet it speaks for the rest.
pub async fn raise(
    database: &mut SqliteConnection,
    record: &Record,
    cause: Cause,
    detail: &str,
) -> Result<()> {
    let insert = "INSERT INTO alerts (agent_id, agent_name, cause, detail) SELECT ?1, ?2, ?3, ?4
                  WHERE NOT (?5 AND EXISTS (SELECT 1 FROM agents, json_each(care, '$.outlook.alerts')
                                            WHERE launch->>'tool' = ?6 AND value = ?3))";
    let insert =
        sqlx::query(insert).bind(&record.id).bind(&record.name).bind(word(cause)).bind(detail);
    let is_the_accounts = matches!(cause, Cause::Limited | Cause::LoggedOut);
    if insert
        .bind(is_the_accounts)
        .bind(&record.launch.tool)
        .execute(database)
        .await?
        .rows_affected()
        > 0
    {
        tracing::warn!(agent = record.name, %cause, "alert");
    }
    Ok(())
}

/// For a file's agent, which need not be stored.
pub async fn raise_for_file(
    database: &mut SqliteConnection,
    repository: &str,
    file_id: &str,
    cause: Cause,
    detail: &str,
) -> Result<()> {
    tracing::warn!(repository, file_id, %cause, "alert");
    let insert = "INSERT INTO alerts (agent_id, agent_name, cause, detail)
                  SELECT coalesce(max(id), ''), coalesce(name, ?2), ?3, ?4 FROM agents WHERE repository = ?1 AND file_id = ?2";
    sqlx::query(insert)
        .bind(repository)
        .bind(file_id)
        .bind(word(cause))
        .bind(detail)
        .execute(database)
        .await?;
    Ok(())
}

fn read(row: &SqliteRow) -> Result<Alert> {
    Ok(Alert {
        alert_id: row.try_get("id")?,
        at: Timestamp::from_millis(row.try_get("at")?),
        agent_id: row.try_get("agent_id")?,
        agent_name: row.try_get("agent_name")?,
        cause: parse(row, "cause")?,
        detail: row.try_get("detail")?,
    })
}

/// Newest first.
pub async fn since(
    database: &mut SqliteConnection,
    since: Timestamp,
    limit: u32,
) -> Result<Vec<Alert>> {
    let select = sqlx::query(
        "SELECT * FROM (SELECT * FROM alerts ORDER BY id DESC LIMIT ?) WHERE at >= ? ORDER BY id DESC",
    );
    select.bind(limit).bind(since.millis()).fetch_all(database).await?.iter().map(read).collect()
}

/// A webhook gets no alert from before it was set.
pub async fn set_webhook(database: &mut SqliteConnection, is_set: bool) -> Result<()> {
    let statements = "DELETE FROM webhook WHERE NOT ?1;
                      INSERT INTO webhook SELECT (SELECT coalesce(max(id), 0) FROM alerts) WHERE ?1 AND NOT EXISTS (SELECT 1 FROM webhook)";
    Ok(sqlx::query(statements).bind(is_set).execute(database).await.map(drop)?)
}

pub async fn first_unsent(database: &mut SqliteConnection) -> Result<Option<Alert>> {
    let select = sqlx::query(
        "SELECT * FROM alerts WHERE id > (SELECT sent FROM webhook) ORDER BY id LIMIT 1",
    );
    select.fetch_optional(database).await?.as_ref().map(read).transpose()
}

pub async fn note_sent(database: &mut SqliteConnection, id: i64) -> Result<()> {
    Ok(sqlx::query("UPDATE webhook SET sent = ?").bind(id).execute(database).await.map(drop)?)
}
