//! Each run of a job, and each slot that had none.

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::job::{JobKind, JobRun, RunFilter, RunState};
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteConnection};

use super::jobs::{Approval, keyed};
use super::{parse, word};
use crate::agent_files::jobs::{Job, JobKey};

/// All that is needed to carry out a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Orders {
    pub repository: String,
    pub key: JobKey,
    pub job: Job,
    pub approval: Approval,
}

#[derive(Clone)]
pub struct Verdict {
    pub state: RunState,
    pub detail: Option<String>,
    pub answer: Option<String>,
}

impl Verdict {
    pub fn new(state: RunState, detail: impl Into<String>) -> Self {
        Self { state, detail: Some(detail.into()), answer: None }
    }
}

pub(super) fn read(row: &SqliteRow) -> Result<JobRun> {
    let time =
        |column| anyhow::Ok(row.try_get::<Option<i64>, _>(column)?.map(Timestamp::from_millis));
    let (kind, serial) =
        (parse(row, "kind")?, jiff::Timestamp::from_second(row.try_get("serial")?)?);
    Ok(JobRun {
        run_id: row.try_get("id")?,
        file_id: row.try_get("file_id")?,
        agent_name: row.try_get("agent_name")?,
        kind,
        job: row.try_get("job")?,
        slot: time("slot")?,
        state: parse(row, "state")?,
        detail: row.try_get("detail")?,
        hb_id: (kind == JobKind::Heartbeat).then(|| serial.strftime("%Y%m%d-%H%M%S").to_string()),
        request_id: row.try_get("request_id")?,
        answer: row.try_get("answer")?,
        started_at: Timestamp::from_millis(row.try_get("started_at")?),
        ended_at: time("ended_at")?,
    })
}

/// With a verdict, it is stored as ended.
pub async fn insert(
    database: &mut SqliteConnection,
    orders: &Orders,
    slot: Option<i64>,
    verdict: Option<Verdict>,
) -> Result<JobRun> {
    let insert = keyed!(
        "INSERT INTO runs (repository, file_id, kind, job, agent_name, slot, started_at, state, detail, orders, ended_at, agent_id, serial)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, iif(?10 IS NULL, ?7, NULL),
             (SELECT id FROM agents WHERE repository = ?1 AND file_id = ?2),
             max(?7 / 1000, coalesce((SELECT serial + 1 FROM runs WHERE (repository, file_id, kind, job) = (?1, ?2, ?3, ?4)
                                      ORDER BY id DESC LIMIT 1), 0)))
         RETURNING *",
        &orders.repository, orders.key
    );
    let insert = insert
        .bind(&orders.job.agent_name)
        .bind(slot)
        .bind(Timestamp::now().millis())
        .bind(word(verdict.as_ref().map_or(RunState::Running, |it| it.state)))
        .bind(verdict.as_ref().and_then(|it| it.detail.clone()))
        .bind(verdict.is_none().then_some(Json(orders)));
    read(&insert.fetch_all(database).await?[0])
}

pub async fn note_request(
    database: &mut SqliteConnection,
    id: i64,
    agent_id: &str,
    request_id: &str,
) -> Result<()> {
    let update = sqlx::query("UPDATE runs SET agent_id = ?, request_id = ? WHERE id = ?");
    Ok(update.bind(agent_id).bind(request_id).bind(id).execute(database).await.map(drop)?)
}

/// Whether this attempt had yet to be audited.
pub async fn claim_audit(database: &mut SqliteConnection, id: i64, attempt: u32) -> Result<bool> {
    let update = sqlx::query("UPDATE runs SET audited = ?1 WHERE id = ?2 AND audited < ?1");
    Ok(update.bind(attempt).bind(id).execute(database).await?.rows_affected() > 0)
}

pub async fn judge(database: &mut SqliteConnection, id: i64, verdict: &Verdict) -> Result<()> {
    let update = sqlx::query("UPDATE runs SET state = ?, detail = ?, answer = ? WHERE id = ?");
    Ok(update
        .bind(word(verdict.state))
        .bind(&verdict.detail)
        .bind(&verdict.answer)
        .bind(id)
        .execute(database)
        .await
        .map(drop)?)
}

pub async fn end(database: &mut SqliteConnection, id: i64) -> Result<()> {
    let update = sqlx::query("UPDATE runs SET ended_at = ?, orders = NULL WHERE id = ?");
    Ok(update.bind(Timestamp::now().millis()).bind(id).execute(database).await.map(drop)?)
}

pub async fn get(database: &mut SqliteConnection, id: i64) -> Result<Option<JobRun>> {
    sqlx::query("SELECT * FROM runs WHERE id = ?")
        .bind(id)
        .fetch_optional(database)
        .await?
        .as_ref()
        .map(read)
        .transpose()
}

pub async fn under_way(database: &mut SqliteConnection) -> Result<Vec<(JobRun, Orders)>> {
    let rows = sqlx::query("SELECT * FROM runs INDEXED BY runs_under_way WHERE ended_at IS NULL")
        .fetch_all(database)
        .await?;
    rows.iter().map(|row| Ok((read(row)?, row.try_get::<Json<Orders>, _>("orders")?.0))).collect()
}

/// The same job's earlier runs that have not ended.
pub async fn ahead_of(
    database: &mut SqliteConnection,
    id: i64,
    orders: &Orders,
) -> Result<Vec<JobRun>> {
    let select = keyed!(
        "SELECT * FROM runs INDEXED BY runs_under_way
         WHERE (repository, file_id, kind, job) = (?, ?, ?, ?) AND ended_at IS NULL AND id < ?",
        &orders.repository,
        orders.key
    );
    select.bind(id).fetch_all(database).await?.iter().map(read).collect()
}

/// The last run of each job.
pub async fn latest(
    database: &mut SqliteConnection,
    repository: &str,
    keys: &[&JobKey],
) -> Result<Vec<JobRun>> {
    let select = "SELECT runs.* FROM json_each(?2) JOIN runs ON runs.id = (SELECT max(id) FROM runs
                  WHERE (repository, file_id, kind, job) = (?1, value->>'file_id', value->>'kind', value->>'name'))";
    sqlx::query(select)
        .bind(repository)
        .bind(Json(keys))
        .fetch_all(database)
        .await?
        .iter()
        .map(read)
        .collect()
}

pub async fn list(
    database: &mut SqliteConnection,
    repository: &str,
    file_id: Option<&str>,
    filter: &RunFilter,
    limit: u32,
) -> Result<Vec<JobRun>> {
    let select = "SELECT * FROM runs WHERE repository = ?1 AND id < ?2 AND file_id = coalesce(?3, file_id)
                      AND kind = coalesce(?4, kind) AND job = coalesce(?5, job) ORDER BY id DESC LIMIT ?6";
    let select =
        sqlx::query(select).bind(repository).bind(filter.before.unwrap_or(i64::MAX)).bind(file_id);
    select
        .bind(filter.kind.map(word))
        .bind(&filter.job)
        .bind(limit)
        .fetch_all(database)
        .await?
        .iter()
        .map(read)
        .collect()
}
