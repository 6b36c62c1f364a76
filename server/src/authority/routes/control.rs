//! The gateway's ways to submit: a prompt that is sent now or refused now, and its own queue route.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use houmao_api::Timestamp;
use houmao_api::control::{
    Acceptance, GatewayRequest, GatewayRequestAccepted, GatewayRequestKind, PromptPayload,
};
use houmao_api::gateway::{
    AdmissionPolicy, DirectPrompt, PromptRefusal, PromptRefused, PromptSent,
};
use houmao_api::request::{Delivery, REQUEST_ID, Request, RequestState, Source};
use tokio::time::{Instant, timeout_at};
use utoipa_axum::routes;

use super::idempotency::Idempotency;
use super::{AgentPath, Attached, Routes, Target};
use crate::authority::agent::Agent;
use crate::authority::store::requests::NewRequest;
use crate::http::{ApiError, ApiResult, Body};
use crate::link::Ending;

/// How long a direct prompt gets to be confirmed. `houmao-mgr` gives up after 15 seconds.
pub const PATIENCE: Duration = Duration::from_secs(10);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(prompt_now)).routes(routes!(gateway_request))
}

/// Queue a prompt, or interrupt ahead of the queue
///
/// Of neighbouring prompts that are `/compact`, `/clear` or `/new`, only the strongest runs. An
/// interrupt that follows another at once is `coalesced` too.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/requests", tag = "gateway",
    params(AgentPath, Idempotency), request_body = GatewayRequest, responses((status = OK, body = GatewayRequestAccepted)))]
async fn gateway_request(
    Attached(agent): Attached,
    once: Idempotency,
    Body(body): Body<GatewayRequest>,
) -> ApiResult<Json<GatewayRequestAccepted>> {
    let PromptPayload { prompt, turn_id, chat_session, execution } = body.payload;
    let inserted = match (body.kind, prompt, turn_id) {
        (GatewayRequestKind::SubmitPrompt, Some(prompt), None) => {
            let new =
                agent.check_request(Source::Prompt, prompt, chat_session, execution, once.key)?;
            agent.clone().enqueue(new).await?
        }
        (GatewayRequestKind::Interrupt, None, None) => {
            agent.ask(|dispatcher| Box::pin(dispatcher.interrupt(once.key))).await?
        }
        _ => {
            let detail = "The `payload` of `submit_prompt` has a `prompt`, that of `interrupt` has none, and neither has a `turn_id`.";
            return Err(ApiError::invalid("invalid_body", detail));
        }
    };
    let standing = agent.standing();
    Ok(Json(GatewayRequestAccepted {
        request_id: inserted.into_id()?,
        request_kind: body.kind,
        state: Acceptance::Accepted,
        accepted_at_utc: Timestamp::now(),
        queue_depth: standing.queued,
        managed_agent_instance_epoch: standing.record.epoch,
    }))
}

/// A body that cannot be read is refused as on any other route.
#[derive(serde::Serialize, utoipa::ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum Unprocessable {
    Prompt(PromptRefused),
    Body(houmao_api::Problem),
}

/// Send a prompt now, or be refused now
///
/// The reply comes when the agent has taken the prompt. Its `Houmao-Request-Id` header names the
/// request that will hold the answer.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/control/prompt", tag = "gateway",
    params(AgentPath, Idempotency), request_body = DirectPrompt,
    responses((status = OK, body = PromptSent), (status = CONFLICT, body = PromptRefused),
        (status = UNPROCESSABLE_ENTITY, body = inline(Unprocessable)), (status = SERVICE_UNAVAILABLE, body = PromptRefused)))]
async fn prompt_now(
    Target(agent): Target,
    once: Idempotency,
    Body(body): Body<DirectPrompt>,
) -> Response {
    let (admission, policy) = (body.echo(), body.policy());
    let sending = async move {
        agent.standing().require_attached()?;
        if agent.standing().record.launch.is_headless() && policy == AdmissionPolicy::IfNoPending {
            return Err(ApiError::invalid(
                "invalid_admission_policy",
                "A headless turn cannot be steered.",
            ));
        }
        // Forcing means nothing where there is no steering.
        let policy = if agent.standing().record.launch.is_headless() {
            AdmissionPolicy::ReadyOnly
        } else {
            policy
        };
        let new = agent.check_request(
            Source::Direct,
            body.prompt,
            body.chat_session,
            body.execution,
            once.key,
        )?;
        send(agent, new, policy).await
    };
    // A task of its own, so that a caller who hangs up cannot leave a prompt waiting to be typed.
    match tokio::spawn(sending).await.unwrap_or_else(|error| Err(error.into())) {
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

async fn send(agent: Arc<Agent>, new: NewRequest, policy: AdmissionPolicy) -> ApiResult<Request> {
    let deadline = Instant::now() + PATIENCE;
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

    // A process that has its prompt on stdin needs no keystroke, and can take seconds to say so.
    let enough = if agent.standing().record.launch.is_headless() {
        Delivery::Unconfirmed
    } else {
        Delivery::Confirmed
    };
    let settled = |request: &Request| request.delivery >= enough || request.state.has_ended();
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
        Delivery::None => {
            Err(ApiError::invalid("dispatch_failed", request.detail.unwrap_or_default()))
        }
        _ => Ok(request),
    }
}
