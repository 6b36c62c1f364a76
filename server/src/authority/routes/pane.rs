//! Looking at an agent's pane, and the keys that are not prompts.

use axum::extract::RawQuery;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::{Extension, Json};
use houmao_api::activity::{DialogAnswer, ScreenQuery, ScreenText};
use houmao_api::contract::Done;
use utoipa_axum::routes;

use super::agents::done;
use super::{AgentPath, Routes, Target};
use crate::access::Caller;
use crate::http::{ApiError, ApiResult, Body};
use crate::link;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(screen)).routes(routes!(interrupt)).routes(routes!(answer_dialog))
}

/// Read an agent's screen, once or as a stream
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/screen", tag = "pane", params(AgentPath, ScreenQuery),
    responses((status = OK, content((ScreenText = "application/json"), (ScreenText = "text/event-stream")))))]
async fn screen(Target(agent): Target, RawQuery(query): RawQuery) -> ApiResult<Response> {
    let path = format!("{}?{}", link::SCREEN, query.unwrap_or_default());
    agent.worker().await?.client.get(&path, HeaderMap::new()).await
}

/// Interrupt the current turn
///
/// Goes ahead of the queue, which then carries on. An idle agent is sent no key.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/interrupt", tag = "pane", params(AgentPath),
    responses((status = OK, body = Done)))]
async fn interrupt(Target(agent): Target) -> ApiResult<Json<Done>> {
    let interruption: link::Interruption =
        agent.ask(|dispatcher| Box::pin(dispatcher.command(link::INTERRUPT, ()))).await?;
    Ok(done(&agent, interruption.explanation()))
}

/// Answer the dialog that blocks an agent
///
/// An agent's own token may not do this.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/answer", tag = "pane", params(AgentPath),
    request_body = DialogAnswer, responses((status = OK, body = Done)))]
async fn answer_dialog(
    Target(agent): Target,
    Extension(caller): Extension<Caller>,
    Body(answer): Body<DialogAnswer>,
) -> ApiResult<Json<Done>> {
    if caller.is_an_agent() {
        return Err(ApiError::owner_only("answer dialogs"));
    }
    agent.standing().require_tui()?;
    let words: String =
        agent.ask(|dispatcher| Box::pin(dispatcher.command(link::ANSWER, answer))).await?;
    Ok(done(&agent, format!("Answered with {words}.")))
}
