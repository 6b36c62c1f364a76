use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use houmao_api::activity::AgentState;
use houmao_api::contract::Prompt;
use houmao_api::gateway::{AdmissionPolicy, ChatMode, ChatSession};
use houmao_api::request::{Delivery, Request, RequestFilter, Source};
use houmao_api::turn::{
    Artifact, BrainLaunch, BrainLaunched, ChatState, Conversation, HeadlessState, NextSession,
    Turn, TurnAccepted, TurnList,
};
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::control::PATIENCE;
use super::idempotency::Idempotency;
use super::requests::page;
use super::{AgentPath, Attached, Routes, State, Target};
use crate::authority::agent::Agent;
use crate::authority::launch::refused;
use crate::authority::{Daemon, brain};
use crate::http::{ApiError, ApiResult, Body, Path, Query};
use crate::link;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(launch_from_brain))
        .routes(routes!(submit_turn, list_turns))
        .routes(routes!(get_turn))
        .routes(routes!(headless_state))
        .routes(routes!(next_prompt_session))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct TurnPath {
    pub turn_id: String,
}

fn require_headless(agent: &Agent) -> ApiResult<()> {
    let record = agent.standing().record.clone();
    let detail = || {
        format!(
            "`{}` is a TUI agent, and only a headless one has turns. Use `houmao agents prompt`.",
            record.name
        )
    };
    record
        .launch
        .is_headless()
        .then_some(())
        .ok_or_else(|| ApiError::new(StatusCode::BAD_REQUEST, "not_headless", detail()))
}

fn as_turn(daemon: &Daemon, request: Request) -> Option<Turn> {
    let folder = daemon.state.turn(&request.agent_id, &request.request_id);
    let path = |artifact| folder.artifact(artifact).display().to_string();
    Some(Turn {
        turn_index: request.turn_index?,
        status: request.state.into(),
        started_at_utc: request.submitted_at.unwrap_or(request.created_at),
        completed_at_utc: request.ended_at,
        returncode: request.exit_code,
        stdout_path: path(Artifact::Stdout),
        stderr_path: path(Artifact::Stderr),
        error: request
            .detail
            .filter(|detail| request.state.has_ended() && !detail.trim().is_empty()),
        tracked_agent_id: request.agent_id,
        turn_id: request.request_id,
    })
}

pub async fn find_turn(daemon: &Daemon, agent: &Agent, id: &str) -> ApiResult<Turn> {
    require_headless(agent)?;
    let missing =
        |why| ApiError::not_found("no_such_turn", format!("The agent has no turn `{id}`{why}."));
    match agent.request(id).await {
        Err(error) if error.status == StatusCode::NOT_FOUND => Err(missing("")),
        request => {
            as_turn(daemon, request?).ok_or_else(|| missing(": that request has not begun one"))
        }
    }
}

/// Launch a headless agent from a Houmao brain manifest
#[utoipa::path(post, path = "/houmao/agents/headless/launches", tag = "turns", request_body = BrainLaunch,
    responses((status = OK, body = BrainLaunched)))]
async fn launch_from_brain(
    daemon: State,
    Body(asked): Body<BrainLaunch>,
) -> ApiResult<Json<BrainLaunched>> {
    let activity = daemon.launch(brain::launch(asked).map_err(refused)?).await?;
    Ok(Json(BrainLaunched {
        manifest_path: daemon.state.manifest(&activity.agent_id).display().to_string(),
        session_root: daemon.state.agent(&activity.agent_id).display().to_string(),
        tracked_agent_id: activity.agent_id,
        agent_name: activity.agent_name,
        detail: "Launched.".into(),
    }))
}

/// Begin a turn, unless one is active or queued
///
/// `POST ~/requests` queues instead. Either way `~/requests/{turn_id}` has the answer.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/turns", tag = "turns", params(AgentPath, Idempotency),
    request_body = Prompt, responses((status = OK, body = TurnAccepted)))]
async fn submit_turn(
    daemon: State,
    Target(agent): Target,
    once: Idempotency,
    Body(body): Body<Prompt>,
) -> ApiResult<Json<TurnAccepted>> {
    require_headless(&agent)?;
    let new = agent.check_request(
        Source::Direct,
        body.prompt,
        body.chat_session,
        body.execution,
        once.key,
    )?;
    agent.attach_if_detached().await?;
    let id = agent
        .ask(|dispatcher| Box::pin(dispatcher.deliver_now(new, AdmissionPolicy::ReadyOnly)))
        .await?
        .into_id()?;
    let request = agent
        .request_when(&id, Instant::now() + PATIENCE, |request| request.turn_index.is_some())
        .await?;
    if request.state.has_ended() && request.delivery == Delivery::None {
        return Err(ApiError::invalid("dispatch_failed", request.detail.unwrap_or_default()));
    }
    let late = || {
        ApiError::unavailable(format!(
            "The turn has not begun yet. It is stored as the request {id}."
        ))
    };
    let turn = as_turn(&daemon, request).ok_or_else(late)?;
    Ok(Json(TurnAccepted {
        tracked_agent_id: turn.tracked_agent_id,
        turn_id: turn.turn_id,
        turn_index: turn.turn_index,
        turn_status: turn.status,
        detail: turn.error.unwrap_or("Started.".into()),
    }))
}

/// List an agent's turns, newest first
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/turns", tag = "turns", params(AgentPath, RequestFilter),
    responses((status = OK, body = TurnList)))]
async fn list_turns(
    daemon: State,
    Target(agent): Target,
    Query(filter): Query<RequestFilter>,
) -> ApiResult<Json<TurnList>> {
    require_headless(&agent)?;
    let page = page(&daemon, &agent, filter, true).await?;
    Ok(Json(TurnList {
        turns: page.requests.into_iter().filter_map(|it| as_turn(&daemon, it)).collect(),
        next_before: page.next_before,
    }))
}

/// Get how a turn stands
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/turns/{turn_id}", tag = "turns", params(AgentPath, TurnPath),
    responses((status = OK, body = Turn)))]
async fn get_turn(
    daemon: State,
    Target(agent): Target,
    Path(path): Path<TurnPath>,
) -> ApiResult<Json<Turn>> {
    find_turn(&daemon, &agent, &path.turn_id).await.map(Json)
}

async fn control_state(agent: Arc<Agent>, anew: bool) -> ApiResult<Json<HeadlessState>> {
    require_headless(&agent)?;
    let next_is_new: bool = agent.worker().await?.call(link::NEXT_SESSION, &anew).await?.value;
    let standing = agent.standing();
    let condition = &standing.condition;
    let status = standing.record.gateway_status().attached().under(condition);
    Ok(Json(HeadlessState {
        runtime_resumable: condition.state.is_running(),
        tmux_session_live: condition.state.is_running(),
        can_accept_prompt_now: standing.is_free() && standing.queued == 0,
        interruptible: condition.state == AgentState::Working,
        chat_session: ChatState {
            current: condition.conversation_id.clone().map(|id| Conversation { id }),
            startup_default: ChatSession { mode: ChatMode::New, id: None },
            next_prompt_override: next_is_new
                .then_some(NextSession { schema_version: None, mode: ChatMode::New }),
        },
        request_admission: status.request_admission,
        active_execution: status.active_execution,
        queue_depth: standing.queued,
        active_turn_id: standing.active.first().map(|active| active.id.clone()),
    }))
}

/// Get a headless agent's conversation and readiness
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/gateway/control/headless/state", tag = "turns", params(AgentPath),
    responses((status = OK, body = HeadlessState)))]
async fn headless_state(Attached(agent): Attached) -> ApiResult<Json<HeadlessState>> {
    control_state(agent, false).await
}

/// Have the next prompt that names no `chat_session` begin a new conversation
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/control/headless/next-prompt-session", tag = "turns",
    params(AgentPath), request_body = NextSession, responses((status = OK, body = HeadlessState)))]
async fn next_prompt_session(
    Attached(agent): Attached,
    Body(next): Body<NextSession>,
) -> ApiResult<Json<HeadlessState>> {
    if next.mode != ChatMode::New {
        return Err(ApiError::invalid("invalid_chat_session", "The `mode` has to be `new`."));
    }
    control_state(agent, true).await
}
