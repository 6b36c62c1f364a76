use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use houmao_api::gateway::{
    AdmissionPolicy, ChatMode, DirectPrompt, GatewayStatus, PromptRefusal, PromptRefused,
    PromptSent,
};
use houmao_api::request::{Delivery, REQUEST_ID, Request, RequestState, Source};
use tokio::time::{Instant, timeout_at};
use utoipa_axum::routes;

use super::requests::Idempotency;
use super::{AgentPath, Routes, State, Target};
use crate::authority::agent::Agent;
use crate::http::{ApiError, ApiResult, Body};
use crate::link::{self, Ending, Hello};

/// How long a direct prompt gets to be confirmed. `houmao-mgr` gives up after 15 seconds.
const PATIENCE: Duration = Duration::from_secs(10);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(gateway_status)).routes(routes!(prompt_now))
}

pub async fn hello(daemon: State, Body(hello): Body<Hello>) -> ApiResult<Json<()>> {
    let unexpected =
        || ApiError::conflict("unexpected_worker", "The daemon is not waiting for this gateway.");
    daemon.tickets.redeem(hello).then_some(Json(())).ok_or_else(unexpected)
}

/// Get the status of an agent's gateway
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/gateway", tag = "gateway", params(AgentPath),
    responses((status = OK, body = GatewayStatus)))]
async fn gateway_status(Target(agent): Target) -> ApiResult<Response> {
    let (client, queue_depth) = {
        let standing = agent.standing();
        let Some(worker) = &standing.worker else {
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

/// Send a prompt now, or be refused now
///
/// The reply comes when the agent has taken the prompt. Its `Houmao-Request-Id` header names the
/// request that will hold the answer.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/control/prompt", tag = "gateway",
    params(AgentPath, Idempotency), request_body = DirectPrompt,
    responses((status = OK, body = PromptSent), (status = CONFLICT, body = PromptRefused),
        (status = UNPROCESSABLE_ENTITY, body = PromptRefused), (status = SERVICE_UNAVAILABLE, body = PromptRefused)))]
async fn prompt_now(
    Target(agent): Target,
    headers: HeaderMap,
    Body(prompt): Body<DirectPrompt>,
) -> Response {
    let admission = prompt.echo();
    // A task of its own, so that a caller who hangs up cannot leave a prompt waiting to be typed.
    let sent =
        tokio::spawn(send(agent, headers, prompt)).await.unwrap_or_else(|error| Err(error.into()));
    match sent {
        Ok(request) => {
            let detail = match request.delivery {
                Delivery::Confirmed => "The agent has taken the prompt.",
                _ => {
                    "The prompt was submitted, but the agent has not confirmed it. Do not send it again."
                }
            };
            let sent = PromptSent { sent: true, admission, detail: detail.into() };
            ([(REQUEST_ID, request.request_id)], Json(sent)).into_response()
        }
        Err(ApiError { status, problem }) => {
            let detail = PromptRefusal {
                sent: false,
                admission,
                error_code: problem.code,
                detail: problem.detail,
            };
            (status, Json(PromptRefused { detail })).into_response()
        }
    }
}

async fn send(agent: Arc<Agent>, headers: HeaderMap, prompt: DirectPrompt) -> ApiResult<Request> {
    if prompt.execution.as_ref().is_some_and(|execution| execution.model.is_some()) {
        let detail =
            "A model or reasoning level can be chosen for a turn only on a headless agent.";
        return Err(ApiError::invalid("invalid_execution", detail));
    }
    if prompt.chat_session.as_ref().is_some_and(|session| session.mode != ChatMode::Auto) {
        return Err(ApiError::invalid(
            "invalid_chat_session",
            "A TUI agent takes no `chat_session`.",
        ));
    }
    let (policy, deadline) = (prompt.policy(), Instant::now() + PATIENCE);
    let new = Idempotency::of(&headers)?.request(Source::Direct, prompt.prompt)?;
    let id = loop {
        let (new, mut changes) = (new.clone(), agent.changes.subscribe());
        match agent.ask(move |dispatcher| Box::pin(dispatcher.deliver_now(new, policy))).await {
            // `always` waits out another prompt's keystrokes, which is all that could refuse it.
            Err(error)
                if policy == AdmissionPolicy::Always && error.problem.code == "pending_input" =>
            {
                timeout_at(deadline, changes.recv()).await.map(drop).map_err(|_| error)?;
            }
            inserted => break inserted?.into_id()?,
        }
    };

    let settled =
        |request: &Request| request.delivery == Delivery::Confirmed || request.state.has_ended();
    let mut request = agent.request_when(&id, deadline, settled).await?;
    if request.delivery == Delivery::None && !request.state.has_ended() {
        let why =
            request.held_by.map_or("the agent did not show it in time", |hold| hold.explanation());
        let (withdrawn, ending) =
            (id.clone(), Ending::new(RequestState::Failed, format!("Not sent: {why}.")));
        agent.ask(|dispatcher| Box::pin(dispatcher.withdraw(withdrawn, ending))).await?;
        request = agent.request(&id).await?;
    }
    match request.delivery {
        Delivery::None => Err(ApiError::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "dispatch_failed",
            request.detail.unwrap_or_default(),
        )),
        _ => Ok(request),
    }
}
