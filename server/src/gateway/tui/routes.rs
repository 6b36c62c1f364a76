//! The routes that only a TUI's worker has.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use houmao_api::activity::DialogAnswer;
use houmao_api::control::{KeysSent, PromptPayload, SendKeys};
use houmao_api::request::IDEMPOTENCY_KEY;
use houmao_api::tui::{HistoryQuery, TuiHistory, TuiState};
use parking_lot::Mutex;

use super::Tui;
use super::chronicle::Chronicle;
use crate::access::digest;
use crate::gateway::routes::{Replied, Worker};
use crate::http::{ApiError, ApiResult, Body, Query};
use crate::keys::Keys;
use crate::link;
use crate::provider::check_prompt;

type Recent = Extension<Arc<Mutex<Chronicle>>>;

pub fn router(chronicle: Arc<Mutex<Chronicle>>) -> Router<Worker<Tui>> {
    Router::new()
        .route("/v1/control/send-keys", post(send_keys))
        .route("/v1/control/tui/state", get(state))
        .route("/v1/control/tui/history", get(history))
        .route("/v1/control/tui/note-prompt", post(note_prompt))
        .route(link::ANSWER, post(answer))
        .route_layer(Extension(chronicle))
}

async fn send_keys(
    worker: State<Worker<Tui>>,
    headers: HeaderMap,
    Body(body): Body<SendKeys>,
) -> ApiResult<Json<KeysSent>> {
    let keys = Keys::parse(&body.sequence, body.escape_special_keys)
        .map_err(|why| ApiError::invalid("invalid_sequence", why))?;
    let call = headers.get(IDEMPOTENCY_KEY).map(|key| digest(&format!("{key:?} {keys:?}")));
    let from_an_agent = headers.contains_key(header::AUTHORIZATION);
    worker.driver.run(move |tui| Box::pin(tui.send_keys(keys, from_an_agent, call))).await?;
    Ok(Json(KeysSent { detail: "The keys were typed.".into() }))
}

async fn state(worker: State<Worker<Tui>>, chronicle: Recent) -> Json<TuiState> {
    Json(chronicle.lock().state(&worker.driver.report().condition))
}

async fn history(chronicle: Recent, Query(query): Query<HistoryQuery>) -> Json<TuiHistory> {
    Json(chronicle.lock().history(query.limit.unwrap_or(100)))
}

async fn note_prompt(
    worker: State<Worker<Tui>>,
    chronicle: Recent,
    Body(body): Body<PromptPayload>,
) -> ApiResult<Json<TuiState>> {
    let prompt = body.prompt.unwrap_or_default();
    check_prompt(&prompt)?;
    let remark = format!("prompt noted: {prompt:.80}");
    worker
        .driver
        .run(|tui| {
            Box::pin(
                async move { Ok(tui.refresh().await.map(|()| tui.tracker.note_prompt(&prompt))?) },
            )
        })
        .await?;
    chronicle.lock().remark(remark);
    Ok(state(worker, chronicle).await)
}

async fn answer(worker: State<Worker<Tui>>, Body(answer): Body<DialogAnswer>) -> Replied<String> {
    worker
        .driver
        .run(|tui| Box::pin(async move { tui.answer(&answer.choice, answer.dialog_text).await }))
        .await
        .map(Json)
}
