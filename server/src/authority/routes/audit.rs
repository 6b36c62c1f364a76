//! Reading the heartbeat audit files.

use std::path::PathBuf;

use axum::Json;
use houmao_api::Timestamp;
use houmao_api::audit::{AuditQuery, Slo, Window};
use jiff::SignedDuration;
use serde_json::Value;
use tokio::task::spawn_blocking;
use utoipa_axum::routes;

use super::{Repository, Routes, State, page_size};
use crate::agent_files;
use crate::audit::{self, Selection, slo};
use crate::http::{ApiError, ApiResult, Query};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(trace_heartbeats)).routes(routes!(heartbeat_slo))
}

/// `since` and `until` each replace their own end of `usual`.
async fn select(
    daemon: &State,
    root: PathBuf,
    query: AuditQuery,
    usual: [jiff::Timestamp; 2],
) -> ApiResult<Selection> {
    let invalid = |detail: String| ApiError::invalid("invalid_query", detail);
    let time = |text: Option<String>, usual| {
        text.map_or(Ok(usual), |text| text.parse().map(|Timestamp(time)| time)).map_err(invalid)
    };
    let has_both_ends = query.since.is_some() && query.until.is_some();
    let times = time(query.since, usual[0])?..=time(query.until, usual[1])?;
    if has_both_ends && times.is_empty() {
        return Err(invalid("`since` is after `until`.".into()));
    }
    let agent_key = match query.agent {
        None => None,
        // A log outlives its agent's file.
        Some(id) if audit::path(&root, &agent_files::key(&id)).is_file() => {
            Some(agent_files::key(&id))
        }
        Some(reference) => {
            let record = daemon.find(&reference, Some(&root)).await?.standing().record.clone();
            Some(agent_files::key(record.file_id.as_ref().unwrap_or(&record.name)))
        }
    };
    Ok(Selection { root, agent_key, hb_id: query.hb_id, times })
}

/// List heartbeat attempts, newest first and as they were logged
#[utoipa::path(get, path = "/houmao/heartbeats/trace", tag = "jobs", params(Repository, AuditQuery),
    responses((status = OK, body = Vec<Object>)))]
async fn trace_heartbeats(
    daemon: State,
    repository: Repository,
    Query(query): Query<AuditQuery>,
) -> ApiResult<Json<Vec<Value>>> {
    let limit = page_size(query.limit, 20, 5000)? as usize;
    let selection = select(
        &daemon,
        repository.required()?,
        query,
        [jiff::Timestamp::MIN, jiff::Timestamp::MAX],
    )
    .await?;
    Ok(Json(spawn_blocking(move || selection.trace(limit)).await??))
}

/// Sum up heartbeats against their targets
#[utoipa::path(get, path = "/houmao/heartbeats/slo", tag = "jobs", params(Repository, AuditQuery), responses((status = OK, body = Slo)))]
async fn heartbeat_slo(
    daemon: State,
    repository: Repository,
    Query(query): Query<AuditQuery>,
) -> ApiResult<Json<Slo>> {
    let (window, now) = (query.window.unwrap_or(Window::Daily), jiff::Timestamp::now());
    let length = SignedDuration::from_hours(if window == Window::Daily { 24 } else { 7 * 24 });
    let selection = select(&daemon, repository.required()?, query, [now - length, now]).await?;
    Ok(Json(spawn_blocking(move || slo::summarise(&selection, window)).await??))
}
