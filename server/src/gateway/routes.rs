//! The routes of every worker: the public `/v1`, and the daemon's private link.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use futures_util::stream;
use houmao_api::activity::{ScreenQuery, ScreenText};
use houmao_api::contract::Okay;
use houmao_api::gateway::{GatewayStatus, ProtocolVersion, WorkerHealth};

use super::driver::{Driver, Handle};
use crate::http::{ApiError, ApiResult, Body, Client, Query};
use crate::link::{self, Ending, Interruption, Refusal, Reply, Report, Submission};
use crate::tmux::{Glance, Pane};

pub struct Shared<D> {
    pub driver: Handle<D>,
    pub daemon: Client,
    pub status: GatewayStatus,
}

pub type Worker<D> = Arc<Shared<D>>;
pub type Replied<T> = ApiResult<Json<Reply<T>>>;

pub fn router<D: Driver>(driver: &D, shared: Shared<D>) -> Router {
    (driver.routes())
        .route("/health", get(health))
        .route("/v1/status", get(status))
        .route("/v1/{*stored}", any(pass_up))
        .route(link::REPORTS, get(reports))
        .route(link::SUBMIT, post(submit))
        .route(link::WITHDRAW, post(withdraw))
        .route(link::INTERRUPT, post(interrupt))
        .route(link::SCREEN, get(screen))
        .with_state(shared.into())
}

async fn health() -> Json<WorkerHealth> {
    Json(WorkerHealth { protocol_version: ProtocolVersion::V1, status: Okay::Ok })
}

async fn status<D: Driver>(
    State(worker): State<Worker<D>>,
    request: Request,
) -> ApiResult<Response> {
    let depth = request
        .headers()
        .get(link::QUEUE_DEPTH)
        .and_then(|depth| depth.to_str().ok()?.parse().ok());
    let Some(queue_depth) = depth else { return pass_up(State(worker), request).await };
    let status = GatewayStatus { queue_depth, ..worker.status.clone() };
    Ok(Json(status.under(&worker.driver.report().condition)).into_response())
}

/// Everything that is stored belongs to the daemon.
async fn pass_up<D: Driver>(
    State(worker): State<Worker<D>>,
    request: Request,
) -> ApiResult<Response> {
    let (head, body) = request.into_parts();
    let target = head.uri.path_and_query().map_or("", |target| target.as_str());
    let renamed = [
        ("/v1/status", "/gateway"),
        ("/v1/control/tui", "/gateway/tui"),
        ("/v1/mail/", "/mail/"),
        ("/v1", "/gateway"),
    ];
    let route = renamed
        .iter()
        .find_map(|(ours, theirs)| Some(format!("{theirs}{}", target.strip_prefix(ours)?)));
    let path =
        format!("/houmao/agents/{}{}", worker.status.attach_identity, route.unwrap_or_default());
    worker.daemon.forward(head.method, &path, head.headers, body).await
}

async fn reports<D: Driver>(State(worker): State<Worker<D>>) -> Response {
    let mut reports = worker.driver.outlets.reports.subscribe();
    reports.mark_changed();
    let lines = stream::unfold((reports, Arc::<Report>::default()), async |(mut reports, sent)| {
        reports.changed().await.ok()?;
        let latest = reports.borrow_and_update().clone();
        let mut news = Report::clone(&latest);
        news.receipts.retain(|receipt| !sent.receipts.iter().any(|sent| receipt.repeats(sent)));
        let mut line = serde_json::to_vec(&news).ok()?;
        line.push(b'\n');
        Some((Ok::<_, Infallible>(Bytes::from(line)), (reports, latest)))
    });
    axum::body::Body::from_stream(lines).into_response()
}

async fn submit<D: Driver>(
    State(worker): State<Worker<D>>,
    Body(submission): Body<Submission>,
) -> Replied<Result<(), Refusal>> {
    worker
        .driver
        .run(|driver| Box::pin(async { Ok(driver.submit(submission).await?) }))
        .await
        .map(Json)
}

async fn withdraw<D: Driver>(
    State(worker): State<Worker<D>>,
    Body((id, ending)): Body<(String, Ending)>,
) -> Replied<bool> {
    worker
        .driver
        .run(|driver| Box::pin(async move { Ok(driver.withdraw(&id, ending).await?) }))
        .await
        .map(Json)
}

async fn interrupt<D: Driver>(State(worker): State<Worker<D>>) -> Replied<Interruption> {
    worker.driver.run(|driver| Box::pin(async { Ok(driver.interrupt().await?) })).await.map(Json)
}

async fn capture(pane: &mut Pane, query: ScreenQuery) -> ApiResult<ScreenText> {
    let unreadable =
        |why: anyhow::Error| ApiError::unavailable(format!("The pane cannot be read: {why}."));
    let (Glance::Live(screen) | Glance::Dead { screen, .. }) =
        pane.glance().await.map_err(unreadable)?
    else {
        return Err(ApiError::unavailable("The agent's pane is gone."));
    };
    let text = pane
        .text(-i64::from(query.history.min(i32::MAX as u32)), query.ansi)
        .await
        .map_err(unreadable)?;
    Ok(ScreenText {
        text,
        columns: screen.columns,
        rows: screen.rows.len(),
        cursor_row: screen.cursor_row,
        cursor_column: screen.cursor_column,
    })
}

async fn screen<D: Driver>(
    State(worker): State<Worker<D>>,
    Query(query): Query<ScreenQuery>,
) -> ApiResult<Response> {
    let read = async move |worker: Worker<D>| {
        worker.driver.run(move |driver| Box::pin(capture(driver.pane(), query))).await
    };
    if !query.follow {
        return Ok(Json(read(worker).await?.value).into_response());
    }
    let mut redraws = worker.driver.outlets.redraws.subscribe();
    redraws.mark_changed();
    let screens = stream::unfold((worker, redraws), move |(worker, mut redraws)| async move {
        redraws.changed().await.ok()?;
        let event =
            Event::default().event("screen").json_data(read(worker.clone()).await.ok()?.value);
        Some((event, (worker, redraws)))
    });
    Ok(Sse::new(screens).keep_alive(KeepAlive::default()).into_response())
}
