use std::sync::Arc;

use axum::Json;
use houmao_api::activity::Hold;
use houmao_api::contract::{Accepted, Prompt};
use houmao_api::request::{Request, RequestFilter, RequestList, RequestState, Source, WaitQuery};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::idempotency::Idempotency;
use super::{AgentPath, Routes, State, Target, deadline, page_size};
use crate::authority::Daemon;
use crate::authority::agent::Agent;
use crate::authority::store::requests::{self, Inserted, NewRequest};
use crate::http::{ApiError, ApiResult, Body, Path, Query};
use crate::link::Ending;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_requests, queue_prompt))
        .routes(routes!(get_request, cancel_request))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct RequestPath {
    request_id: String,
}

/// Queue a prompt
///
/// The reply means that the prompt is on disk. It is typed when the agent is ready for it.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/requests", tag = "requests", params(AgentPath, Idempotency),
    request_body = Prompt, responses((status = OK, body = Accepted)))]
async fn queue_prompt(
    Target(agent): Target,
    once: Idempotency,
    Body(body): Body<Prompt>,
) -> ApiResult<Json<Accepted>> {
    let new = agent.check_request(
        Source::Prompt,
        body.prompt,
        body.chat_session,
        body.execution,
        once.key,
    )?;
    queue(agent, new).await
}

pub async fn queue(agent: Arc<Agent>, new: NewRequest) -> ApiResult<Json<Accepted>> {
    let held_by = agent.standing().condition.held_by;
    let inserted = agent.enqueue(new).await?;
    let detail = match (&inserted, held_by) {
        (Inserted::Repeat(_), _) => "Already accepted under this key.".into(),
        (_, Some(hold)) => format!("Queued: {}.", hold.explanation()),
        (_, None) => "Queued.".into(),
    };
    Ok(Json(Accepted { request_id: inserted.into_id()?, detail }))
}

/// List an agent's requests, newest first
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/requests", tag = "requests", params(AgentPath, RequestFilter),
    responses((status = OK, body = RequestList)))]
async fn list_requests(
    daemon: State,
    Target(agent): Target,
    Query(filter): Query<RequestFilter>,
) -> ApiResult<Json<RequestList>> {
    page(&daemon, &agent, filter, false).await.map(Json)
}

pub async fn page(
    daemon: &Daemon,
    agent: &Agent,
    filter: RequestFilter,
    only_turns: bool,
) -> ApiResult<RequestList> {
    let limit = page_size(filter.limit, 100, 1000)?;
    let before = filter.before.as_deref();
    if let Some(id) = before {
        agent.request(id).await?;
    }
    let mut page = requests::list(
        &daemon.store.readers,
        &agent.id,
        filter.state,
        before,
        limit + 1,
        only_turns,
    )
    .await?;
    let has_more = page.len() > limit as usize;
    page.truncate(limit as usize);
    let next_before = page.last().filter(|_| has_more).map(|last| last.request_id.clone());
    let standing = agent.standing();
    Ok(RequestList {
        requests: page.into_iter().map(|it| standing.explain(it)).collect(),
        next_before,
    })
}

/// Get what became of a request
///
/// A `wait` on the queue of an agent that has quit ends with 409 `agent_exited`. The request
/// stays queued for the next launch.
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/requests/{request_id}", tag = "requests",
    params(AgentPath, RequestPath, WaitQuery), responses((status = OK, body = Request)))]
async fn get_request(
    Target(agent): Target,
    Path(path): Path<RequestPath>,
    Query(query): Query<WaitQuery>,
) -> ApiResult<Json<Request>> {
    let ended = |request: &Request| request.state.has_ended();
    let request = agent.request_when(&path.request_id, deadline(query.wait)?, ended).await?;
    let exited =
        request.held_by == Some(Hold::NotRunning) && agent.standing().has_exited_for_good();
    if exited && query.wait.is_some() {
        let detail =
            "The agent has exited. The request stays queued until the agent is launched again.";
        return Err(ApiError::conflict("agent_exited", detail));
    }
    Ok(Json(request))
}

/// Cancel a request that has not been submitted
#[utoipa::path(delete, path = "/houmao/agents/{agent_ref}/requests/{request_id}", tag = "requests",
    params(AgentPath, RequestPath), responses((status = OK, body = Request)))]
async fn cancel_request(
    Target(agent): Target,
    Path(path): Path<RequestPath>,
) -> ApiResult<Json<Request>> {
    let (id, ending) =
        (path.request_id.clone(), Ending::new(RequestState::Cancelled, "Cancelled on request."));
    agent.ask(|dispatcher| Box::pin(dispatcher.withdraw(id, ending))).await?;
    let request = agent.request(&path.request_id).await?;
    match request.state {
        RequestState::Cancelled => Ok(Json(request)),
        state if state.has_ended() => Err(ApiError::conflict(
            "already_ended",
            format!("The request has already ended as {state}."),
        )),
        _ => Err(ApiError::conflict(
            "already_submitted",
            "The agent has the prompt. Interrupt the agent instead.",
        )),
    }
}
