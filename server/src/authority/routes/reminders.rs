use axum::Json;
use axum::http::StatusCode;
use houmao_api::Timestamp;
use houmao_api::reminder::{
    DeliveryKind, NewReminders, Placement, Ranking, Reminder, ReminderDefinition, ReminderKeys,
    ReminderList, ReminderMode, ReminderRemoved, ReminderState, Selection,
};
use serde::Deserialize;
use sqlx::SqliteConnection;
use utoipa::IntoParams;
use utoipa_axum::routes;
use uuid::Uuid;

use super::idempotency::Idempotency;
use super::{AgentPath, Attached, Routes, State};
use crate::authority::agent::Agent;
use crate::authority::store::reminders::{self, Row};
use crate::http::{ApiError, ApiResult, Body, Path};
use crate::keys::{Keys, with_one_enter};
use crate::provider::check_prompt;

const MOST_REMINDERS: usize = 100_000;
const MOST_AT_ONCE: usize = 10_000;
const LONGEST_TITLE: usize = 1000;
/// A hundred years.
const MOST_SECONDS: f64 = 3_155_760_000.0;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_reminders, create_reminders)).routes(routes!(
        get_reminder,
        replace_reminder,
        remove_reminder
    ))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct ReminderPath {
    reminder_id: String,
}

fn invalid(detail: impl Into<String>) -> ApiError {
    ApiError::invalid("invalid_reminder", detail)
}

fn missing(id: &str) -> ApiError {
    ApiError::not_found(
        "no_such_reminder",
        format!("The agent has no reminder `{id}`. A one-off goes once it has been delivered."),
    )
}

fn seconds(name: &str, seconds: f64) -> ApiResult<f64> {
    let valid = seconds > 0.0 && seconds <= MOST_SECONDS;
    valid
        .then_some(seconds)
        .ok_or_else(|| invalid(format!("`{name}` is above 0 and at most {MOST_SECONDS}.")))
}

/// A new reminder, which has yet to get its rank.
fn check(agent: &Agent, definition: ReminderDefinition) -> ApiResult<(Row, Ranking)> {
    let ReminderDefinition { mode, title, prompt, send_keys, ranking, paused, .. } = definition;
    if title.trim().is_empty() || title.len() > LONGEST_TITLE {
        return Err(invalid(format!("A `title` is 1 to {LONGEST_TITLE} bytes, and not blank.")));
    }
    let (text, ensure_enter) = match (prompt, send_keys) {
        (Some(prompt), None) => check_prompt(&prompt).map(|()| (prompt, None))?,
        (None, Some(ReminderKeys { sequence, ensure_enter })) if !sequence.trim().is_empty() => {
            agent.standing().require_tui()?;
            Keys::parse(&with_one_enter(&sequence), false).map_err(invalid)?;
            (sequence, Some(ensure_enter))
        }
        _ => {
            return Err(invalid(
                "Give exactly one of `prompt` and `send_keys`, and not a blank one.",
            ));
        }
    };
    let now = Timestamp::now().millis();
    let due_at = match (definition.start_after_seconds, definition.deliver_at_utc) {
        (Some(delay), None) => {
            now + (seconds("start_after_seconds", delay)? * 1000.0).ceil() as i64
        }
        (None, Some(time)) => time
            .parse::<Timestamp>()
            .map_err(|why| invalid(format!("`deliver_at_utc`: {why}")))?
            .millis(),
        _ => {
            return Err(invalid("Give exactly one of `start_after_seconds` and `deliver_at_utc`."));
        }
    };
    let interval_seconds = match (mode, definition.interval_seconds) {
        (ReminderMode::Repeat, Some(interval)) => Some(seconds("interval_seconds", interval)?),
        (ReminderMode::OneOff, None) => None,
        _ => {
            return Err(invalid(
                "A `repeat` reminder needs `interval_seconds`, and a `one_off` takes none.",
            ));
        }
    };
    let row = Row {
        id: format!("rem-{}", &Uuid::new_v4().simple().to_string()[16..]),
        agent_id: agent.id.clone(),
        ranking: 0,
        paused,
        created_at: now,
        anchor: due_at,
        due_at,
        interval_seconds,
        last_started_at: None,
        request_id: None,
        failures: 0,
        title,
        ensure_enter,
        text,
    };
    Ok((row, ranking))
}

async fn save_ranked(
    database: &mut SqliteConnection,
    row: &mut Row,
    ranking: Ranking,
) -> ApiResult<()> {
    row.ranking = match ranking {
        Ranking::Exactly(rank) => rank,
        Ranking::Relative(placement) => {
            let (lowest, highest) = reminders::rank_range(database, &row.agent_id, &row.id).await?;
            let (rank, step) =
                if placement == Placement::BeforeAll { (lowest, -1) } else { (highest, 1) };
            let overflow = || {
                invalid(format!(
                    "`{placement}` would overflow the 64-bit rank. Rank the other reminders anew."
                ))
            };
            rank.map_or(Some(0), |rank| rank.checked_add(step)).ok_or_else(overflow)?
        }
    };
    Ok(reminders::save(database, row).await?)
}

fn show(effective_reminder_id: Option<String>, rows: Vec<Row>) -> ReminderList {
    let now = Timestamp::now().millis();
    let reminder = |row: Row| {
        let blocked_by_reminder_id = effective_reminder_id.clone().filter(|id| *id != row.id);
        let (delivery_kind, prompt, send_keys) = match row.ensure_enter {
            None => (DeliveryKind::Prompt, Some(row.text), None),
            Some(ensure_enter) => (
                DeliveryKind::SendKeys,
                None,
                Some(ReminderKeys { sequence: row.text, ensure_enter }),
            ),
        };
        Reminder {
            reminder_id: row.id,
            mode: if row.interval_seconds.is_some() {
                ReminderMode::Repeat
            } else {
                ReminderMode::OneOff
            },
            delivery_kind,
            title: row.title,
            prompt,
            send_keys,
            ranking: row.ranking,
            paused: row.paused,
            selection_state: if blocked_by_reminder_id.is_some() {
                Selection::Blocked
            } else {
                Selection::Effective
            },
            delivery_state: match row.request_id {
                Some(_) => ReminderState::Executing,
                None if row.due_at <= now => ReminderState::Overdue,
                None => ReminderState::Scheduled,
            },
            created_at_utc: Timestamp::from_millis(row.created_at),
            next_due_at_utc: Timestamp::from_millis(row.due_at),
            interval_seconds: row.interval_seconds,
            last_started_at_utc: row.last_started_at.map(Timestamp::from_millis),
            blocked_by_reminder_id,
        }
    };
    ReminderList { reminders: rows.into_iter().map(reminder).collect(), effective_reminder_id }
}

async fn show_some(
    database: &mut SqliteConnection,
    agent_id: &str,
    rows: Vec<Row>,
) -> ApiResult<ReminderList> {
    Ok(show(reminders::effective(database, agent_id).await?.map(|row| row.id), rows))
}

/// List an agent's reminders by rank
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/gateway/reminders", tag = "reminders", params(AgentPath),
    responses((status = OK, body = ReminderList)))]
async fn list_reminders(daemon: State, Attached(agent): Attached) -> ApiResult<Json<ReminderList>> {
    let rows = reminders::all(&mut *daemon.store.reader().await?, &agent.id).await?;
    Ok(Json(show(rows.first().map(|row| row.id.clone()), rows)))
}

/// Create reminders, all or none
///
/// Returns only the new ones. A due reminder waits for a ready agent and an empty queue, and
/// leaves a request whose `origin` is its id.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/reminders", tag = "reminders",
    params(AgentPath, Idempotency), request_body = NewReminders, responses((status = OK, body = ReminderList)))]
async fn create_reminders(
    Attached(agent): Attached,
    once: Idempotency,
    Body(body): Body<NewReminders>,
) -> ApiResult<Json<ReminderList>> {
    if !(1..=MOST_AT_ONCE).contains(&body.reminders.len()) {
        return Err(invalid(format!("`reminders` has 1 to {MOST_AT_ONCE} entries.")));
    }
    let (id, call) = (agent.id.clone(), once.call(&agent.id, &body)?);
    let mut new =
        body.reminders.into_iter().map(|it| check(&agent, it)).collect::<ApiResult<Vec<_>>>()?;
    let created = agent.change_sources(|database| {
        Box::pin(async move {
            if let Some(reply) = call.earlier_reply(database).await? {
                return Ok(reply);
            }
            if reminders::count(database, &id).await? as usize + new.len() > MOST_REMINDERS {
                let detail = format!("An agent has at most {MOST_REMINDERS} reminders.");
                return Err(ApiError::new(
                    StatusCode::TOO_MANY_REQUESTS,
                    "too_many_reminders",
                    detail,
                ));
            }
            for (row, ranking) in &mut new {
                save_ranked(database, row, *ranking).await?;
            }
            let reply =
                show_some(database, &id, new.into_iter().map(|(row, _)| row).collect()).await?;
            call.keep(database, reply).await
        })
    });
    created.await.map(Json)
}

/// Get a reminder
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/gateway/reminders/{reminder_id}", tag = "reminders",
    params(AgentPath, ReminderPath), responses((status = OK, body = Reminder)))]
async fn get_reminder(
    daemon: State,
    Attached(agent): Attached,
    Path(path): Path<ReminderPath>,
) -> ApiResult<Json<Reminder>> {
    let (mut database, id) = (daemon.store.reader().await?, path.reminder_id);
    let row = reminders::get(&mut database, &agent.id, &id).await?.ok_or_else(|| missing(&id))?;
    Ok(Json(show_some(&mut database, &agent.id, vec![row]).await?.reminders.remove(0)))
}

/// Replace a reminder
///
/// Its due time becomes the anchor of its repeats. One that is being delivered gives 409.
#[utoipa::path(put, path = "/houmao/agents/{agent_ref}/gateway/reminders/{reminder_id}", tag = "reminders",
    params(AgentPath, ReminderPath), request_body = ReminderDefinition, responses((status = OK, body = Reminder)))]
async fn replace_reminder(
    Attached(agent): Attached,
    Path(path): Path<ReminderPath>,
    Body(body): Body<ReminderDefinition>,
) -> ApiResult<Json<Reminder>> {
    let ((new, ranking), id) = (check(&agent, body)?, path.reminder_id);
    let replaced = agent.change_sources(move |database| {
        Box::pin(async move {
            let old =
                reminders::get(database, &new.agent_id, &id).await?.ok_or_else(|| missing(&id))?;
            if old.request_id.is_some() {
                return Err(ApiError::conflict(
                    "executing",
                    "The reminder is being delivered. Try again.",
                ));
            }
            let mut row =
                Row { id, created_at: old.created_at, last_started_at: old.last_started_at, ..new };
            save_ranked(database, &mut row, ranking).await?;
            Ok(show_some(database, &old.agent_id, vec![row]).await?.reminders.remove(0))
        })
    });
    replaced.await.map(Json)
}

/// Delete a reminder
///
/// A delivery that has begun is finished.
#[utoipa::path(delete, path = "/houmao/agents/{agent_ref}/gateway/reminders/{reminder_id}", tag = "reminders",
    params(AgentPath, ReminderPath), responses((status = OK, body = ReminderRemoved)))]
async fn remove_reminder(
    Attached(agent): Attached,
    Path(path): Path<ReminderPath>,
) -> ApiResult<Json<ReminderRemoved>> {
    let (agent_id, id) = (agent.id.clone(), path.reminder_id);
    let removed = agent.change_sources(|database| {
        Box::pin(async move {
            reminders::delete(database, &agent_id, &id)
                .await?
                .then_some(())
                .ok_or_else(|| missing(&id))?;
            Ok(ReminderRemoved { reminder_id: id, detail: "Removed.".into() })
        })
    });
    removed.await.map(Json)
}
