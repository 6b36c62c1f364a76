//! Sums and extracts of what agents have done.

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::activity::AgentState;
use houmao_api::job::JobRun;
use houmao_api::report::{RunMark, Span, Tally, Upcoming};
use houmao_api::request::{Request, TokenUse};
use sqlx::{Row, SqliteConnection};

use super::{parse, requests, runs};

const STEPS: i64 = 500;

/// The agent's last prompt to have ended, if it failed unconfirmed.
pub async fn doubtful(database: &mut SqliteConnection, agent_id: &str) -> Result<Option<String>> {
    let select = "SELECT id FROM (SELECT * FROM requests WHERE agent_id = ? AND turn_index IS NOT NULL AND ended_at IS NOT NULL
                                  ORDER BY turn_index DESC LIMIT 1) WHERE state = 'failed' AND delivery = 'unconfirmed'";
    Ok(sqlx::query_scalar(select).bind(agent_id).fetch_optional(database).await?)
}

/// When the first automatic turn since `from` began, how many there were, and their tokens.
pub async fn automatic_work(
    database: &mut SqliteConnection,
    agent_id: &str,
    from: Timestamp,
) -> Result<(Option<Timestamp>, u64, u64)> {
    let select = "SELECT min(submitted_at), count(*), total(input_tokens + output_tokens) FROM requests INDEXED BY requests_in_budget
                  WHERE agent_id = ? AND submitted_at >= ? AND source IN ('reminder', 'mail', 'schedule', 'heartbeat')";
    let (first, turns, tokens): (Option<i64>, u64, f64) =
        sqlx::query_as(select).bind(agent_id).bind(from.millis()).fetch_one(database).await?;
    Ok((first.map(Timestamp::from_millis), turns, tokens as u64))
}

pub async fn tally(
    database: &mut SqliteConnection,
    agent_id: &str,
    since: Timestamp,
) -> Result<Tally> {
    let select = "SELECT total(state = 'completed'), total(state = 'failed'), total(state = 'interrupted'),
                      total(state IN ('cancelled', 'expired', 'coalesced')),
                      total(input_tokens), total(cached_input_tokens), total(output_tokens), sum(cost_usd),
                      (SELECT total(state IN ('missed', 'expired')) FROM runs WHERE agent_id = ?1 AND started_at >= ?2)
                  FROM requests WHERE agent_id = ?1 AND ended_at >= ?2";
    let row = sqlx::query(select).bind(agent_id).bind(since.millis()).fetch_one(database).await?;
    let sum = |column: usize| row.try_get::<f64, _>(column);
    let tokens = TokenUse {
        input_tokens: sum(4)? as u64,
        cached_input_tokens: sum(5)? as u64,
        output_tokens: sum(6)? as u64,
        total_cost_usd: row.try_get(7)?,
    };
    Ok(Tally {
        completed: sum(0)? as u32,
        failed: sum(1)? as u32,
        interrupted: sum(2)? as u32,
        not_run: sum(3)? as u32,
        missed: sum(8)? as u32,
        tokens,
    })
}

pub async fn failures(
    database: &mut SqliteConnection,
    since: Timestamp,
    limit: u32,
) -> Result<Vec<Request>> {
    let select = concat!(
        requests::brief_select!(),
        " WHERE state = 'failed' AND ended_at >= ? ORDER BY ended_at DESC LIMIT ?"
    );
    sqlx::query(select)
        .bind(since.millis())
        .bind(limit)
        .fetch_all(database)
        .await?
        .iter()
        .map(requests::read)
        .collect()
}

pub async fn troubled_runs(
    database: &mut SqliteConnection,
    since: Timestamp,
    limit: u32,
) -> Result<Vec<JobRun>> {
    let select = "SELECT * FROM runs WHERE state IN ('failed', 'timed_out', 'missed', 'expired') AND started_at >= ?
                  ORDER BY started_at DESC LIMIT ?";
    sqlx::query(select)
        .bind(since.millis())
        .bind(limit)
        .fetch_all(database)
        .await?
        .iter()
        .map(runs::read)
        .collect()
}

pub async fn beginning(database: &mut SqliteConnection) -> Result<Timestamp> {
    let select = sqlx::query_scalar("SELECT coalesce(min(created_at), 0) FROM agents");
    Ok(Timestamp::from_millis(select.fetch_one(database).await?))
}

/// A stretch of time, in steps that keep a reply small however busy it was.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Stretch {
    fn step(self) -> i64 {
        ((self.until.millis() - self.since.millis()) / STEPS).max(1)
    }
}

pub async fn spans(
    database: &mut SqliteConnection,
    agent_id: &str,
    stretch: Stretch,
) -> Result<Vec<Span>> {
    // For each step with a change, the state that matters most in it and the one that it ends in.
    let select = "SELECT step, substr(max(rank || state), 2) AS worst, substr(max(format('%015d', at) || state), 16) AS last
                  FROM (SELECT at, state, max(at - ?2, 0) / ?3 AS step, CASE state WHEN 'exited' THEN 5 WHEN 'blocked' THEN 4
                            WHEN 'limited' THEN 3 WHEN 'working' THEN 2 ELSE 1 END AS rank
                        FROM states WHERE agent_id = ?1
                            AND at >= coalesce((SELECT max(at) FROM states WHERE agent_id = ?1 AND at <= ?2), 0))
                  GROUP BY step ORDER BY step";
    let (since, step) = (stretch.since.millis(), stretch.step());
    let mut spans = Vec::<Span>::new();
    for row in sqlx::query(select).bind(agent_id).bind(since).bind(step).fetch_all(database).await?
    {
        let from = since + step * row.try_get::<i64, _>("step")?;
        spans.pop_if(|span| span.from.millis() == from);
        for (from, column) in [(from, "worst"), (from + step, "last")] {
            let state: AgentState = parse(&row, column)?;
            if spans.last().is_none_or(|span| span.state != state) {
                spans.push(Span { from: Timestamp::from_millis(from).min(stretch.until), state });
            }
        }
    }
    Ok(spans)
}

pub async fn run_marks(
    database: &mut SqliteConnection,
    agent_id: &str,
    stretch: Stretch,
) -> Result<Vec<RunMark>> {
    let select = "SELECT min(max(coalesce(slot, started_at), ?2)) AS at, job, state FROM runs
                  WHERE agent_id = ?1 AND started_at >= ?2 AND state != 'skipped' GROUP BY (started_at - ?2) / ?3, state ORDER BY at";
    let rows = sqlx::query(select)
        .bind(agent_id)
        .bind(stretch.since.millis())
        .bind(stretch.step())
        .fetch_all(database)
        .await?;
    let mark = |row| {
        Ok(RunMark {
            state: parse(row, "state")?,
            at: Timestamp::from_millis(row.try_get("at")?),
            job: row.try_get("job")?,
        })
    };
    rows.iter().map(mark).collect()
}

pub async fn upcoming(database: &mut SqliteConnection, limit: u32) -> Result<Vec<Upcoming>> {
    let select = "SELECT next_at, definition->>'agent_name' AS agent_name, kind, name FROM jobs WHERE next_at IS NOT NULL ORDER BY next_at LIMIT ?";
    let rows = sqlx::query(select).bind(limit).fetch_all(database).await?;
    let job = |row| {
        Ok(Upcoming {
            kind: parse(row, "kind")?,
            at: Timestamp::from_millis(row.try_get("next_at")?),
            agent_name: row.try_get("agent_name")?,
            job: row.try_get("name")?,
        })
    };
    rows.iter().map(job).collect()
}
