//! What the whole fleet did over a stretch of time.

use axum::Json;
use houmao_api::Timestamp;
use houmao_api::activity::AgentState;
use houmao_api::report::{AgentReport, Lane, Report, Since, Tally, Timeline};
use utoipa_axum::routes;

use super::{Routes, State, moment};
use crate::authority::store::alerts;
use crate::authority::store::history::{self, Stretch};
use crate::http::{ApiResult, Query};

const LISTED: u32 = 50;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(report)).routes(routes!(timeline))
}

fn start_of(query: Since) -> ApiResult<Timestamp> {
    moment("since", query.since.as_deref().unwrap_or("24h"))
}

/// Sum up what ran, failed, was missed or needs a person
#[utoipa::path(get, path = "/houmao/report", tag = "events", params(Since), responses((status = OK, body = Report)))]
async fn report(daemon: State, Query(query): Query<Since>) -> ApiResult<Json<Report>> {
    let (since, mut reader, mut agents) =
        (start_of(query)?, daemon.store.reader().await?, Vec::new());
    for agent in daemon.fleet.all() {
        let tally = history::tally(&mut reader, &agent.id, since).await?;
        let (Tally { completed, failed, interrupted, not_run, missed, .. }, activity) =
            (&tally, agent.standing().activity());
        if activity.condition.state != AgentState::Stopped
            || completed + failed + interrupted + not_run + missed > 0
        {
            agents.push(AgentReport { activity, tally });
        }
    }
    Ok(Json(Report {
        since,
        agents,
        failures: history::failures(&mut reader, since, LISTED).await?,
        troubled_runs: history::troubled_runs(&mut reader, since, LISTED).await?,
        alerts: alerts::since(&mut reader, since, LISTED).await?,
    }))
}

/// Get each agent's states and runs over time, and the jobs that come next
///
/// States are kept for 8 days. It begins no earlier than the first agent.
#[utoipa::path(get, path = "/houmao/timeline", tag = "events", params(Since), responses((status = OK, body = Timeline)))]
async fn timeline(daemon: State, Query(query): Query<Since>) -> ApiResult<Json<Timeline>> {
    let (mut reader, mut lanes) = (daemon.store.reader().await?, Vec::new());
    let (since, until) =
        (start_of(query)?.max(history::beginning(&mut reader).await?), Timestamp::now());
    let stretch = Stretch { since, until };
    for agent in daemon.fleet.all() {
        let spans = history::spans(&mut reader, &agent.id, stretch).await?;
        let runs = history::run_marks(&mut reader, &agent.id, stretch).await?;
        if !runs.is_empty() || spans.iter().any(|span| span.state != AgentState::Stopped) {
            lanes.push(Lane {
                agent_id: agent.id.clone(),
                agent_name: agent.standing().record.name.clone(),
                spans,
                runs,
            });
        }
    }
    Ok(Json(Timeline {
        since,
        until,
        lanes,
        upcoming: history::upcoming(&mut reader, LISTED).await?,
    }))
}
