//! The worker's HTTP routes: the public `/v1`, and the daemon's private link.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use futures_util::stream;
use houmao_api::activity::{DialogAnswer, ScreenQuery, ScreenText};
use houmao_api::contract::Okay;
use houmao_api::control::{KeysSent, PromptPayload, SendKeys};
use houmao_api::gateway::{GatewayStatus, ProtocolVersion, WorkerHealth};
use houmao_api::request::IDEMPOTENCY_KEY;
use houmao_api::tui::{HistoryQuery, TuiHistory, TuiState};

use super::driver::DriverHandle;
use crate::access::digest;
use crate::http::{ApiError, ApiResult, Body, Client, Query};
use crate::keys::Keys;
use crate::link::{self, Ending, Interruption, Refusal, Reply, Report, Submission};
use crate::provider::check_prompt;

#[derive(Clone)]
struct Worker {
    driver: DriverHandle,
    daemon: Client,
    status: Arc<GatewayStatus>,
}

pub fn router(driver: DriverHandle, daemon: Client, status: GatewayStatus) -> Router {
    Router::new()
        .route("/health", get(health))
        .route("/v1/status", get(self::status))
        .route("/v1/control/send-keys", post(send_keys))
        .route("/v1/control/tui/state", get(tui_state))
        .route("/v1/control/tui/history", get(tui_history))
        .route("/v1/control/tui/note-prompt", post(note_prompt))
        .route("/v1/{*stored}", any(pass_up))
        .route(link::REPORTS, get(reports))
        .route(link::SUBMIT, post(submit))
        .route(link::WITHDRAW, post(withdraw))
        .route(link::INTERRUPT, post(interrupt))
        .route(link::ANSWER, post(answer))
        .route(link::SCREEN, get(screen))
        .with_state(Worker { driver, daemon, status: status.into() })
}

async fn health() -> Json<WorkerHealth> {
    Json(WorkerHealth { protocol_version: ProtocolVersion::V1, status: Okay::Ok })
}

async fn status(State(worker): State<Worker>, request: Request) -> ApiResult<Response> {
    let depth = request
        .headers()
        .get(link::QUEUE_DEPTH)
        .and_then(|depth| depth.to_str().ok()?.parse().ok());
    let Some(queue_depth) = depth else { return pass_up(State(worker), request).await };
    let status = GatewayStatus { queue_depth, ..GatewayStatus::clone(&worker.status) };
    Ok(Json(status.under(&worker.driver.reports.borrow().condition)).into_response())
}

async fn send_keys(
    State(worker): State<Worker>,
    headers: HeaderMap,
    Body(body): Body<SendKeys>,
) -> ApiResult<Json<KeysSent>> {
    let keys = Keys::parse(&body.sequence, body.escape_special_keys)
        .map_err(|why| ApiError::invalid("invalid_sequence", why))?;
    let call = headers.get(IDEMPOTENCY_KEY).map(|key| digest(&format!("{key:?} {keys:?}")));
    let from_an_agent = headers.contains_key(header::AUTHORIZATION);
    worker.driver.run(move |driver| Box::pin(driver.send_keys(keys, from_an_agent, call))).await?;
    Ok(Json(KeysSent { detail: "The keys were typed.".into() }))
}

async fn tui_state(State(Worker { driver, .. }): State<Worker>) -> Json<TuiState> {
    Json(driver.chronicle.lock().state(&driver.reports.borrow().condition))
}

async fn tui_history(
    State(worker): State<Worker>,
    Query(query): Query<HistoryQuery>,
) -> Json<TuiHistory> {
    Json(worker.driver.chronicle.lock().history(query.limit.unwrap_or(100)))
}

async fn note_prompt(
    State(worker): State<Worker>,
    Body(body): Body<PromptPayload>,
) -> ApiResult<Json<TuiState>> {
    let prompt = body.prompt.unwrap_or_default();
    check_prompt(&prompt)?;
    let remark = format!("prompt noted: {prompt:.80}");
    let noted = worker.driver.run(|driver| {
        Box::pin(async move {
            driver.refresh().await?;
            driver.tracker.note_prompt(&prompt);
            Ok(())
        })
    });
    noted.await?;
    worker.driver.chronicle.lock().remark(remark);
    Ok(tui_state(State(worker)).await)
}

/// Everything that is stored belongs to the daemon.
async fn pass_up(State(worker): State<Worker>, request: Request) -> ApiResult<Response> {
    let (head, body) = request.into_parts();
    let target = head.uri.path_and_query().map_or("", |target| target.as_str());
    let route =
        target.strip_prefix("/v1/status").or(target.strip_prefix("/v1")).unwrap_or_default();
    let path = format!("/houmao/agents/{}/gateway{route}", worker.status.attach_identity);
    worker.daemon.forward(head.method, &path, head.headers, body).await
}

async fn reports(State(worker): State<Worker>) -> Response {
    let mut reports = worker.driver.reports;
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

type Replied<T> = ApiResult<Json<Reply<T>>>;

async fn submit(
    State(worker): State<Worker>,
    Body(submission): Body<Submission>,
) -> Replied<Result<(), Refusal>> {
    worker
        .driver
        .run(|driver| Box::pin(async { Ok(driver.submit(submission).await?) }))
        .await
        .map(Json)
}

async fn withdraw(
    State(worker): State<Worker>,
    Body((id, ending)): Body<(String, Ending)>,
) -> Replied<bool> {
    let reply = worker.driver.run(|driver| {
        Box::pin(async move {
            driver.look().await?;
            Ok(driver.tracker.withdraw(&id, ending))
        })
    });
    reply.await.map(Json)
}

async fn interrupt(State(worker): State<Worker>) -> Replied<Interruption> {
    let reply = worker.driver.run(|driver| {
        Box::pin(async {
            driver.refresh().await?;
            Ok(driver.tracker.interrupt())
        })
    });
    reply.await.map(Json)
}

async fn answer(State(worker): State<Worker>, Body(answer): Body<DialogAnswer>) -> Replied<String> {
    worker
        .driver
        .run(|driver| Box::pin(async move { driver.answer(&answer.choice).await }))
        .await
        .map(Json)
}

async fn screen(
    State(worker): State<Worker>,
    Query(query): Query<ScreenQuery>,
) -> ApiResult<Response> {
    let capture = async move |driver: &DriverHandle| -> ApiResult<ScreenText> {
        Ok(driver.run(move |driver| Box::pin(driver.screen(query))).await?.value)
    };
    let mut driver = worker.driver;
    if !query.follow {
        return Ok(Json(capture(&driver).await?).into_response());
    }
    driver.redraws.mark_changed();
    let screens = stream::unfold(driver, move |mut driver| async move {
        driver.redraws.changed().await.ok()?;
        let event = Event::default().event("screen").json_data(capture(&driver).await.ok()?);
        Some((event, driver))
    });
    Ok(Sse::new(screens).keep_alive(KeepAlive::default()).into_response())
}
