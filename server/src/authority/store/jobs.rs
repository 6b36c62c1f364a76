//! Synced repositories, what each may execute, and their jobs.

use std::collections::BTreeMap;

use anyhow::Result;
use houmao_api::agent::Launch;
use houmao_api::files::Fault;
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteConnection};

use super::{parse, word};
use crate::agent_files::jobs::{Job, JobKey, hours};

/// What a person has agreed that a file may execute unattended.
#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    /// Or why it cannot be launched.
    pub launch: Result<Launch, String>,
    pub variables: BTreeMap<String, String>,
    pub hours: Vec<hours::Rule>,
}

pub struct Scheduled {
    pub repository: String,
    pub key: JobKey,
    pub job: Job,
    pub next_at: Option<i64>,
    pub last_slot: i64,
    pub streak: i32,
    pub rest_until: i64,
}

pub async fn repositories(database: &mut SqliteConnection) -> Result<Vec<String>> {
    Ok(sqlx::query_scalar("SELECT repository FROM synced").fetch_all(database).await?)
}

/// `None` if it is not synced.
pub async fn faults(
    database: &mut SqliteConnection,
    repository: &str,
) -> Result<Option<Vec<Fault>>> {
    let select =
        sqlx::query_scalar("SELECT faults FROM synced WHERE repository = ?").bind(repository);
    Ok(select.fetch_optional(database).await?.map(|Json(faults)| faults))
}

pub async fn register(
    database: &mut SqliteConnection,
    repository: &str,
    faults: &[Fault],
) -> Result<()> {
    let upsert =
        sqlx::query("INSERT INTO synced VALUES (?1, ?2) ON CONFLICT DO UPDATE SET faults = ?2");
    Ok(upsert.bind(repository).bind(Json(faults)).execute(database).await.map(drop)?)
}

pub async fn unregister(database: &mut SqliteConnection, repository: &str) -> Result<()> {
    Ok(sqlx::query("DELETE FROM synced WHERE repository = ?")
        .bind(repository)
        .execute(database)
        .await
        .map(drop)?)
}

/// All of a repository's, or one file's.
pub async fn approvals(
    database: &mut SqliteConnection,
    repository: &str,
    file_id: Option<&str>,
) -> Result<BTreeMap<String, Approval>> {
    let select = "SELECT file_id, approval FROM approvals
                  WHERE repository = ?1 AND file_id BETWEEN coalesce(?2, '') AND coalesce(?2, char(1114111))";
    let rows: Vec<(String, Json<Approval>)> =
        sqlx::query_as(select).bind(repository).bind(file_id).fetch_all(database).await?;
    Ok(rows.into_iter().map(|(file_id, Json(approval))| (file_id, approval)).collect())
}

/// Does nothing unless the repository is synced.
pub async fn approve(
    database: &mut SqliteConnection,
    repository: &str,
    file_id: &str,
    approval: &Approval,
) -> Result<()> {
    let replace = sqlx::query(
        "REPLACE INTO approvals SELECT repository, ?, ? FROM synced WHERE repository = ?",
    );
    Ok(replace
        .bind(file_id)
        .bind(Json(approval))
        .bind(repository)
        .execute(database)
        .await
        .map(drop)?)
}

pub async fn disapprove(
    database: &mut SqliteConnection,
    repository: &str,
    file_id: &str,
) -> Result<()> {
    let delete = sqlx::query("DELETE FROM approvals WHERE repository = ? AND file_id = ?");
    Ok(delete.bind(repository).bind(file_id).execute(database).await.map(drop)?)
}

fn read(row: &SqliteRow) -> Result<Scheduled> {
    Ok(Scheduled {
        repository: row.try_get("repository")?,
        key: JobKey {
            file_id: row.try_get("file_id")?,
            kind: parse(row, "kind")?,
            name: row.try_get("name")?,
        },
        job: row.try_get::<Json<Job>, _>("definition")?.0,
        next_at: row.try_get("next_at")?,
        last_slot: row.try_get("last_slot")?,
        streak: row.try_get("streak")?,
        rest_until: row.try_get("rest_until")?,
    })
}

pub async fn of(
    database: &mut SqliteConnection,
    repository: &str,
) -> Result<BTreeMap<JobKey, Scheduled>> {
    let rows = sqlx::query("SELECT * FROM jobs WHERE repository = ?")
        .bind(repository)
        .fetch_all(database)
        .await?;
    rows.iter().map(|row| read(row).map(|it| (it.key.clone(), it))).collect()
}

/// Binds the four columns that name a job.
macro_rules! keyed {
    ($sql:literal, $repository:expr, $key:expr) => {
        sqlx::query($sql)
            .bind($repository)
            .bind(&$key.file_id)
            .bind(word($key.kind))
            .bind(&$key.name)
    };
}
pub(super) use keyed;

pub async fn get(
    database: &mut SqliteConnection,
    repository: &str,
    key: &JobKey,
) -> Result<Option<Scheduled>> {
    let select = keyed!(
        "SELECT * FROM jobs WHERE (repository, file_id, kind, name) = (?, ?, ?, ?)",
        repository,
        key
    );
    select.fetch_optional(database).await?.as_ref().map(read).transpose()
}

pub async fn due(database: &mut SqliteConnection, now: i64, limit: u32) -> Result<Vec<Scheduled>> {
    let select = sqlx::query("SELECT * FROM jobs WHERE next_at <= ? ORDER BY next_at LIMIT ?");
    select.bind(now).bind(limit).fetch_all(database).await?.iter().map(read).collect()
}

/// When the next job or timer is due.
pub async fn next_time(database: &mut SqliteConnection) -> Result<Option<i64>> {
    let select = "SELECT min(at) FROM (SELECT min(next_at) AS at FROM jobs
                  UNION ALL SELECT min(run_at) FROM timers WHERE state = 'pending')";
    Ok(sqlx::query_scalar(select).fetch_one(database).await?)
}

pub async fn save(database: &mut SqliteConnection, it: &Scheduled) -> Result<()> {
    let replace = keyed!(
        "REPLACE INTO jobs (repository, file_id, kind, name, definition, next_at, last_slot, streak, rest_until)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        &it.repository, it.key
    );
    replace
        .bind(Json(&it.job))
        .bind(it.next_at)
        .bind(it.last_slot)
        .bind(it.streak)
        .bind(it.rest_until)
        .execute(database)
        .await?;
    Ok(())
}

pub async fn delete(database: &mut SqliteConnection, repository: &str, key: &JobKey) -> Result<()> {
    let delete = keyed!(
        "DELETE FROM jobs WHERE (repository, file_id, kind, name) = (?, ?, ?, ?)",
        repository,
        key
    );
    Ok(delete.execute(database).await.map(drop)?)
}
