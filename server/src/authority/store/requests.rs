use std::sync::Arc;

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::request::{Delivery, Request, RequestKind, RequestState, Source, TokenUse};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteConnection, SqlitePool};
use uuid::Uuid;

use super::{parse, word};
use crate::link::{Content, Ending, Manner, Receipt};

#[derive(Clone)]
pub struct NewRequest {
    pub source: Source,
    pub content: Content,
    pub origin: Option<String>,
    pub idempotency_key: Option<String>,
}

impl NewRequest {
    pub fn new(source: Source, kind: RequestKind, text: String) -> Self {
        Self {
            source,
            content: Content { kind, text, manner: Manner::default() },
            origin: None,
            idempotency_key: None,
        }
    }
}

/// A request that is stored as `delivering`, and is now for the worker.
pub struct Claimed {
    pub active: Active,
    pub content: Content,
}

pub enum Inserted {
    New(String),
    /// Its key was used before, for the same request.
    Repeat(String),
    /// Its key was used before, for another.
    Clash,
}

/// A request that is `delivering` or `running`.
#[derive(Clone, PartialEq)]
pub struct Active {
    pub id: String,
    pub source: Source,
    pub state: RequestState,
    /// The start of its text.
    pub task: Arc<str>,
}

/// What `new`'s idempotency key was used for, if it was.
pub async fn earlier(
    database: &mut SqliteConnection,
    agent_id: &str,
    new: &NewRequest,
) -> Result<Option<Inserted>> {
    let Some(key) = &new.idempotency_key else { return Ok(None) };
    let found: Option<(String, bool)> = sqlx::query_as(
        "SELECT id, text = ? AND manner = ? AND source = ? FROM requests JOIN prompts USING (seq)
         WHERE agent_id = ? AND idempotency_key = ?",
    )
    .bind(&new.content.text)
    .bind(Json(&new.content.manner))
    .bind(word(new.source))
    .bind(agent_id)
    .bind(key)
    .fetch_optional(database)
    .await?;
    Ok(found.map(|(id, same)| if same { Inserted::Repeat(id) } else { Inserted::Clash }))
}

pub async fn with_key(database: &SqlitePool, agent_id: &str, key: &str) -> Result<Option<String>> {
    let select =
        sqlx::query_scalar("SELECT id FROM requests WHERE agent_id = ? AND idempotency_key = ?");
    Ok(select.bind(agent_id).bind(key).fetch_optional(database).await?)
}

pub async fn insert(
    database: &mut SqliteConnection,
    agent_id: &str,
    new: &NewRequest,
    state: RequestState,
) -> Result<Inserted> {
    if let Some(earlier) = earlier(database, agent_id, new).await? {
        return Ok(earlier);
    }
    insert_new(database, agent_id, new, state).await.map(Inserted::New)
}

async fn insert_new(
    database: &mut SqliteConnection,
    agent_id: &str,
    new: &NewRequest,
    state: RequestState,
) -> Result<String> {
    let id = format!("req-{}", Uuid::now_v7().simple());
    sqlx::query(
        "INSERT INTO requests (id, agent_id, idempotency_key, kind, source, origin, manner, state, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?);
         INSERT INTO prompts VALUES (last_insert_rowid(), ?)",
    )
    .bind(&id)
    .bind(agent_id)
    .bind(&new.idempotency_key)
    .bind(word(new.content.kind))
    .bind(word(new.source))
    .bind(&new.origin)
    .bind(Json(&new.content.manner))
    .bind(word(state))
    .bind(Timestamp::now().millis())
    .bind(&new.content.text)
    .execute(database)
    .await?;
    Ok(id)
}

/// Stores a request that does not queue.
pub async fn insert_claimed(
    database: &mut SqliteConnection,
    agent_id: &str,
    new: NewRequest,
) -> Result<Claimed> {
    let state = RequestState::Delivering;
    let id = insert_new(database, agent_id, &new, state).await?;
    Ok(Claimed {
        active: Active { id, source: new.source, state, task: task(&new.content.text) },
        content: new.content,
    })
}

fn task(text: &str) -> Arc<str> {
    format!("{text:.200}").into()
}

fn read_active(row: &SqliteRow) -> Result<Active> {
    Ok(Active {
        id: row.try_get("id")?,
        source: parse(row, "source")?,
        state: parse(row, "state")?,
        task: task(row.try_get("text")?),
    })
}

/// An agent's queue, or while it is over budget only the part that people put there.
pub struct Queue {
    pub agent_id: String,
    pub is_paused: bool,
}

macro_rules! head_of_queue {
    () => {
        "(SELECT seq FROM requests WHERE agent_id = ? AND state = 'queued' AND (source = 'prompt' OR NOT ?) ORDER BY seq LIMIT 1)"
    };
}

/// Marks the oldest queued request `delivering`.
pub async fn claim(database: &mut SqliteConnection, queue: &Queue) -> Result<Option<Claimed>> {
    let rows = sqlx::query(concat!(
        "UPDATE requests SET state = 'delivering' WHERE seq = ",
        head_of_queue!(),
        " RETURNING id, kind, source, state, manner, (SELECT text FROM prompts WHERE prompts.seq = requests.seq) AS text",
    ));
    let Some(row) =
        rows.bind(&queue.agent_id).bind(queue.is_paused).fetch_all(database).await?.pop()
    else {
        return Ok(None);
    };
    let Json(manner) = row.try_get("manner")?;
    let content = Content { kind: parse(&row, "kind")?, text: row.try_get("text")?, manner };
    Ok(Some(Claimed { active: read_active(&row)?, content }))
}

/// The text of the oldest queued request, if that is a prompt.
pub async fn next_text(database: &mut SqliteConnection, queue: &Queue) -> Result<Option<String>> {
    let select = concat!(
        "SELECT text FROM prompts JOIN requests USING (seq) WHERE kind = 'prompt' AND seq = ",
        head_of_queue!()
    );
    Ok(sqlx::query_scalar(select)
        .bind(&queue.agent_id)
        .bind(queue.is_paused)
        .fetch_optional(database)
        .await?)
}

pub async fn outcome(
    database: &mut SqliteConnection,
    id: &str,
) -> Result<(RequestState, Delivery)> {
    let row = sqlx::query("SELECT state, delivery FROM requests WHERE id = ?")
        .bind(id)
        .fetch_one(database)
        .await?;
    Ok((parse(&row, "state")?, parse(&row, "delivery")?))
}

pub async fn active(database: &SqlitePool, agent_id: &str) -> Result<Vec<Active>> {
    let select = "SELECT id, source, state, substr(text, 1, 200) AS text FROM requests INDEXED BY requests_by_state JOIN prompts USING (seq)
                  WHERE agent_id = ? AND state IN ('delivering', 'running') ORDER BY seq";
    sqlx::query(select).bind(agent_id).fetch_all(database).await?.iter().map(read_active).collect()
}

/// A change to a request that has not ended.
#[derive(Clone)]
pub struct Progress {
    pub id: String,
    pub state: RequestState,
    /// The delivery is never lowered.
    pub delivery: Delivery,
    pub submitted_at: Option<Timestamp>,
    pub tokens: Option<TokenUse>,
    pub ending: Option<(Ending, Timestamp)>,
}

impl Progress {
    pub fn to(id: &str, state: RequestState) -> Self {
        Self {
            id: id.into(),
            state,
            delivery: Delivery::None,
            submitted_at: None,
            tokens: None,
            ending: None,
        }
    }

    pub fn ended(id: &str, ending: Ending, delivery: Delivery) -> Self {
        let state = ending.state;
        Self { delivery, ending: Some((ending, Timestamp::now())), ..Self::to(id, state) }
    }
}

pub async fn advance(database: &mut SqliteConnection, progress: &Progress) -> Result<()> {
    let ending = progress.ending.as_ref();
    // A direct prompt that was refused gives up its key, so that a retry is tried and not replayed.
    sqlx::query(
        "UPDATE requests SET state = ?2, answer = ?5, detail = ?6, ended_at = ?7, exit_code = ?8,
             turn_index = iif(turn_index IS NULL AND kind = 'prompt' AND (?3 != 'none' OR ?2 = 'failed'),
                 (SELECT coalesce(max(turn_index), 0) + 1 FROM requests AS turns
                  WHERE turns.agent_id = requests.agent_id AND turns.turn_index IS NOT NULL), turn_index),
             delivery = iif(delivery = 'confirmed' OR ?3 = 'none', delivery, ?3),
             submitted_at = coalesce(submitted_at, ?4),
             idempotency_key = iif(source = 'direct' AND ?7 IS NOT NULL AND ?3 = 'none' AND delivery = 'none',
                 NULL, idempotency_key)
         WHERE id = ?1 AND ended_at IS NULL",
    )
    .bind(&progress.id)
    .bind(word(progress.state))
    .bind(word(progress.delivery))
    .bind(progress.submitted_at.map(Timestamp::millis))
    .bind(ending.and_then(|(ending, _)| ending.answer.as_deref()))
    .bind(ending.and_then(|(ending, _)| ending.detail.as_deref()))
    .bind(ending.map(|(_, at)| at.millis()))
    .bind(ending.and_then(|(ending, _)| ending.exit_code))
    .execute(&mut *database)
    .await?;
    count_tokens(database, &progress.id, progress.tokens).await
}

async fn count_tokens(
    database: &mut SqliteConnection,
    id: &str,
    tokens: Option<TokenUse>,
) -> Result<()> {
    let Some(tokens) = tokens else { return Ok(()) };
    let counts = [tokens.input_tokens, tokens.cached_input_tokens, tokens.output_tokens];
    let update = sqlx::query(
        "UPDATE requests SET input_tokens = ?, cached_input_tokens = ?, output_tokens = ?, cost_usd = ? WHERE id = ?",
    );
    // No real count is near the cap, under which sums cannot overflow.
    let update = counts
        .into_iter()
        .fold(update, |update, count| update.bind(count.min(1 << 40).cast_signed()));
    Ok(update.bind(tokens.total_cost_usd).bind(id).execute(database).await.map(drop)?)
}

/// Records what became known after a request had ended.
pub async fn amend(database: &mut SqliteConnection, receipt: &Receipt) -> Result<()> {
    if receipt.delivery == Delivery::Confirmed {
        let update = sqlx::query(
            "UPDATE requests SET delivery = 'confirmed' WHERE id = ? AND ended_at IS NOT NULL",
        );
        update.bind(&receipt.request_id).execute(&mut *database).await?;
    }
    count_tokens(database, &receipt.request_id, receipt.tokens).await
}

/// Ends one queued request, or all of an agent's. Returns how many that was.
pub async fn end_queued(
    database: &mut SqliteConnection,
    agent_id: &str,
    id: Option<&str>,
    ending: &Ending,
) -> Result<u32> {
    macro_rules! cancel {
        ($which:literal) => {
            sqlx::query(concat!(
                "UPDATE requests SET state = ?, detail = ?, ended_at = ?
                 WHERE agent_id = ? AND state = 'queued'",
                $which
            ))
            .bind(word(ending.state))
            .bind(&ending.detail)
            .bind(Timestamp::now().millis())
            .bind(agent_id)
        };
    }
    let update = id.map_or_else(|| cancel!(""), |id| cancel!(" AND id = ?").bind(id));
    Ok(update.execute(database).await?.rows_affected().try_into()?)
}

/// Requests with their prompts and answers cut short.
macro_rules! brief_select {
    () => {
        "SELECT id, agent_id, kind, source, origin, state, delivery, detail, created_at, submitted_at, ended_at,
             turn_index, exit_code, input_tokens, cached_input_tokens, output_tokens, cost_usd,
             substr(text, 1, 200) AS prompt, substr(answer, 1, 200) AS answer
         FROM requests JOIN prompts USING (seq)"
    };
}
pub(super) use brief_select;

pub(super) fn read(row: &SqliteRow) -> Result<Request> {
    let tokens = |input_tokens| {
        anyhow::Ok(TokenUse {
            input_tokens,
            cached_input_tokens: row.try_get("cached_input_tokens")?,
            output_tokens: row.try_get("output_tokens")?,
            total_cost_usd: row.try_get("cost_usd")?,
        })
    };
    let time =
        |column| anyhow::Ok(row.try_get::<Option<i64>, _>(column)?.map(Timestamp::from_millis));
    Ok(Request {
        request_id: row.try_get("id")?,
        agent_id: row.try_get("agent_id")?,
        kind: parse(row, "kind")?,
        source: parse(row, "source")?,
        origin: row.try_get("origin")?,
        state: parse(row, "state")?,
        delivery: parse(row, "delivery")?,
        held_by: None,
        detail: row.try_get("detail")?,
        prompt: row.try_get("prompt")?,
        answer: row.try_get("answer")?,
        tokens: row.try_get::<Option<u64>, _>("input_tokens")?.map(tokens).transpose()?,
        turn_index: row.try_get("turn_index")?,
        exit_code: row.try_get("exit_code")?,
        created_at: Timestamp::from_millis(row.try_get("created_at")?),
        submitted_at: time("submitted_at")?,
        ended_at: time("ended_at")?,
    })
}

pub async fn get(database: &SqlitePool, agent_id: &str, id: &str) -> Result<Option<Request>> {
    let select = "SELECT requests.*, text AS prompt FROM requests JOIN prompts USING (seq) WHERE id = ? AND agent_id = ?";
    sqlx::query(select)
        .bind(id)
        .bind(agent_id)
        .fetch_optional(database)
        .await?
        .as_ref()
        .map(read)
        .transpose()
}

/// Newest first, with prompts and answers cut short.
pub async fn list(
    database: &SqlitePool,
    agent_id: &str,
    state: Option<RequestState>,
    before: Option<&str>,
    limit: u32,
    only_turns: bool,
) -> Result<Vec<Request>> {
    macro_rules! list {
        ($which:literal) => {
            sqlx::query(concat!(
                brief_select!(),
                " WHERE agent_id = ?1 AND seq < coalesce((SELECT seq FROM requests WHERE id = ?2), 1 << 62)
                     AND (turn_index IS NOT NULL OR NOT ?4)",
                $which,
                " ORDER BY seq DESC LIMIT ?3"
            ))
            .bind(agent_id)
            .bind(before)
            .bind(limit)
            .bind(only_turns)
        };
    }
    let select =
        state.map_or_else(|| list!(""), |state| list!(" AND state = ?5").bind(word(state)));
    select.fetch_all(database).await?.iter().map(read).collect()
}
