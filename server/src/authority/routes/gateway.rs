//! A gateway's life, and the routes that its worker serves.

use axum::Json;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, header};
use axum::response::{IntoResponse, Response};
use houmao_api::attach::{Adoption, Attach, GatewaySettings};
use houmao_api::control::{KeysSent, PromptPayload, SendKeys};
use houmao_api::gateway::GatewayStatus;
use houmao_api::tui::{HistoryQuery, TuiHistory, TuiState};
use utoipa_axum::routes;

use super::idempotency::Idempotency;
use super::{AgentPath, Attached, Routes, State, Target};
use crate::access::Caller;
use crate::authority::agent::Agent;
use crate::authority::dispatcher::check_attach;
use crate::http::{ApiError, ApiResult, Body};
use crate::link::{self, Hello};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(gateway_status))
        .routes(routes!(gateway_settings))
        .routes(routes!(attach_gateway))
        .routes(routes!(detach_gateway))
        .routes(routes!(adopt_session))
        .routes(routes!(send_keys))
        .routes(routes!(tui_state))
        .routes(routes!(tui_history))
        .routes(routes!(note_prompt))
}

pub async fn hello(daemon: State, Body(hello): Body<Hello>) -> ApiResult<Json<()>> {
    let unexpected =
        || ApiError::conflict("unexpected_worker", "The daemon is not waiting for this gateway.");
    daemon.tickets.redeem(hello).then_some(Json(())).ok_or_else(unexpected)
}

async fn status_of(agent: &Agent) -> ApiResult<Response> {
    let (client, queue_depth) = {
        let standing = agent.standing();
        let Some(worker) = standing.worker.as_ref().filter(|_| !standing.record.gateway.detached)
        else {
            let status =
                GatewayStatus { queue_depth: standing.queued, ..standing.record.gateway_status() };
            return Ok(Json(status.under(&standing.condition)).into_response());
        };
        (worker.client.clone(), standing.queued)
    };
    let headers =
        HeaderMap::from_iter([(HeaderName::from_static(link::QUEUE_DEPTH), queue_depth.into())]);
    client.get("/v1/status", headers).await
}

/// Get the status of an agent's gateway
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/gateway", tag = "gateway", params(AgentPath),
    responses((status = OK, body = GatewayStatus)))]
async fn gateway_status(Target(agent): Target) -> ApiResult<Response> {
    status_of(&agent).await
}

/// Get what an agent's gateway is started with
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/gateway/settings", tag = "gateway", params(AgentPath),
    responses((status = OK, body = GatewaySettings)))]
async fn gateway_settings(Target(agent): Target) -> Json<GatewaySettings> {
    Json(agent.standing().record.gateway.clone())
}

/// Attach a gateway
///
/// One that is attached stays as it is, unless other settings are asked for.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/attach", tag = "gateway", params(AgentPath),
    request_body = Attach, responses((status = OK, body = GatewayStatus)))]
async fn attach_gateway(Target(agent): Target, Body(attach): Body<Attach>) -> ApiResult<Response> {
    check_attach(&attach)?;
    agent.ask(|dispatcher| Box::pin(dispatcher.attach(attach))).await?;
    status_of(&agent).await
}

/// Detach the gateway
///
/// The agent runs on, and requests that were accepted still finish. Reminders are kept and wait.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/detach", tag = "gateway", params(AgentPath),
    responses((status = OK, body = GatewayStatus)))]
async fn detach_gateway(Target(agent): Target) -> ApiResult<Response> {
    agent.ask(|dispatcher| Box::pin(dispatcher.detach())).await?;
    status_of(&agent).await
}

/// Make an agent of the CLI that runs in a tmux session, and attach a gateway
///
/// The agent is named after the session. A session that already has an agent keeps it.
#[utoipa::path(post, path = "/houmao/adoptions", tag = "gateway", request_body = Adoption,
    responses((status = OK, body = GatewayStatus)))]
async fn adopt_session(daemon: State, Body(adoption): Body<Adoption>) -> ApiResult<Response> {
    check_attach(&adoption.attach)?;
    status_of(&*daemon.adopt(adoption).await?).await
}

async fn pass_down(agent: &Agent, route: &str, request: Request) -> ApiResult<Response> {
    agent.standing().require_tui()?;
    let (head, body) = request.into_parts();
    let path = format!("/v1/control/{route}?{}", head.uri.query().unwrap_or_default());
    // The worker admits only direct calls, and takes any token for an agent's.
    let is_agent = head.extensions.get().is_none_or(Caller::is_an_agent);
    let kept = |name: &HeaderName| {
        name == houmao_api::request::IDEMPOTENCY_KEY || (is_agent && name == header::AUTHORIZATION)
    };
    let headers = head
        .headers
        .iter()
        .filter(|(name, _)| kept(name))
        .map(|(name, value)| (name.clone(), value.clone()));
    agent.worker().await?.client.forward(head.method, &path, headers.collect(), body).await
}

/// Type raw keys
///
/// Readiness is not checked and no Enter is added. The keys are `BSpace`, `C-c`, `C-d`, `C-u`,
/// `C-z`, `Down`, `Enter`, `Escape`, `Left`, `Right`, `Tab` and `Up`.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/control/send-keys", tag = "gateway",
    params(AgentPath, Idempotency), request_body = SendKeys, responses((status = OK, body = KeysSent)))]
async fn send_keys(
    Attached(agent): Attached,
    _: Idempotency,
    request: Request,
) -> ApiResult<Response> {
    pass_down(&agent, "send-keys", request).await
}

/// Get the tracked state of an agent's TUI
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/gateway/tui/state", tag = "gateway", params(AgentPath),
    responses((status = OK, body = TuiState)))]
async fn tui_state(Attached(agent): Attached, request: Request) -> ApiResult<Response> {
    pass_down(&agent, "tui/state", request).await
}

/// List the recent changes of that state
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/gateway/tui/history", tag = "gateway",
    params(AgentPath, HistoryQuery), responses((status = OK, body = TuiHistory)))]
async fn tui_history(Attached(agent): Attached, request: Request) -> ApiResult<Response> {
    pass_down(&agent, "tui/history", request).await
}

/// Note a prompt that someone else types
///
/// Nothing is typed. The prompt's turn is recorded as explicit input.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/tui/note-prompt", tag = "gateway", params(AgentPath),
    request_body = PromptPayload, responses((status = OK, body = TuiState)))]
async fn note_prompt(Attached(agent): Attached, request: Request) -> ApiResult<Response> {
    pass_down(&agent, "tui/note-prompt", request).await
}
