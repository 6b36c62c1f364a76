use axum::{Extension, Json};
use houmao_api::Timestamp;
use houmao_api::activity::{Activity, ActivityQuery, AgentState, Fleet, Milestone};
use houmao_api::agent::{Launch, RemoveQuery};
use houmao_api::contract::{
    AgentList, AgentSummary, Availability, CurrentTurn, Done, Identity, ManagedState,
};
use tokio::time::timeout_at;
use utoipa_axum::routes;

use super::{AgentPath, Routes, State, Target, deadline};
use crate::access::Caller;
use crate::authority::Daemon;
use crate::authority::agent::Standing;
use crate::http::{ApiError, ApiResult, Body, Query};

/// The first moment of the year 9000.
const NEVER: i64 = 221_845_392_000_000;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_agents, launch_agent))
        .routes(routes!(get_agent, remove_agent))
        .routes(routes!(managed_state))
        .routes(routes!(activity))
        .routes(routes!(stop_agent))
        .routes(routes!(resume_agent))
        .routes(routes!(fleet))
}

fn summary(daemon: &Daemon, standing: &Standing) -> AgentSummary {
    let record = &standing.record;
    let run = record.run.as_ref();
    AgentSummary {
        agent_id: record.id.clone(),
        agent_name: record.name.clone(),
        generation_id: record.epoch.to_string(),
        tool: record.launch.tool.clone(),
        backend: record.backend(),
        tmux_session_name: record.session_name(),
        manifest_path: daemon.state.manifest(&record.id).to_string_lossy().into(),
        session_root: daemon.state.agent(&record.id).to_string_lossy().into(),
        has_gateway: !record.gateway.detached && standing.condition.state.is_running(),
        has_mailbox: true,
        published_at: run.map_or(standing.condition.since, |run| run.started_at),
        lease_expires_at: Timestamp::from_millis(NEVER),
    }
}

/// List the agents that are not stopped
#[utoipa::path(get, path = "/houmao/agents", tag = "agents", responses((status = OK, body = AgentList)))]
async fn list_agents(daemon: State) -> Json<AgentList> {
    let listed = daemon.fleet.all().into_iter().filter_map(|agent| {
        let standing = agent.standing();
        (standing.condition.state != AgentState::Stopped).then(|| summary(&daemon, &standing))
    });
    Json(AgentList { agents: listed.collect() })
}

/// Launch an agent, with a gateway attached
///
/// Returns while the agent is still starting; prompts can be queued at once. The name of an agent
/// that has stopped or exited launches that agent again, with its id and history.
#[utoipa::path(post, path = "/houmao/agents", tag = "agents", request_body = Launch,
    responses((status = OK, body = Activity)))]
async fn launch_agent(daemon: State, Body(launch): Body<Launch>) -> ApiResult<Json<Activity>> {
    daemon.launch(launch).await.map(Json)
}

/// Identify an agent
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}", tag = "agents", params(AgentPath),
    responses((status = OK, body = AgentSummary)))]
async fn get_agent(daemon: State, Target(agent): Target) -> Json<AgentSummary> {
    Json(summary(&daemon, &agent.standing()))
}

/// Delete an agent with its requests and answers
#[utoipa::path(delete, path = "/houmao/agents/{agent_ref}", tag = "agents", params(AgentPath, RemoveQuery),
    responses((status = OK, body = Done)))]
async fn remove_agent(
    Target(agent): Target,
    Query(query): Query<RemoveQuery>,
) -> ApiResult<Json<Done>> {
    agent.ask(move |dispatcher| Box::pin(dispatcher.remove(query.force))).await?;
    Ok(done(&agent, "Removed."))
}

/// Stop an agent
///
/// Ends its processes and cancels its queue. Its history stays. Stopping twice is harmless.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/stop", tag = "agents", params(AgentPath),
    responses((status = OK, body = Done)))]
async fn stop_agent(Target(agent): Target) -> ApiResult<Json<Done>> {
    let stopped = agent.ask(|dispatcher| Box::pin(dispatcher.stop())).await?;
    Ok(done(
        &agent,
        if stopped { "Stopped." } else { "It was already stopped. `houmao start` starts it." },
    ))
}

/// Stop waiting for a limit, the budget or a relaunch
///
/// An agent's own token may not do this.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/resume", tag = "agents", params(AgentPath),
    responses((status = OK, body = Done)))]
async fn resume_agent(Target(agent): Target, caller: Extension<Caller>) -> ApiResult<Json<Done>> {
    if caller.is_an_agent() {
        return Err(ApiError::owner_only("lift a pause"));
    }
    let was_waiting = agent.ask(|dispatcher| Box::pin(dispatcher.hurry())).await?;
    Ok(done(
        &agent,
        if was_waiting {
            "It will carry on now."
        } else {
            "It waits for no limit, budget or relaunch."
        },
    ))
}

pub fn done(agent: &crate::authority::agent::Agent, detail: impl Into<String>) -> Json<Done> {
    Json(Done { agent_id: agent.id.clone(), detail: detail.into() })
}

/// Get an agent's state in the terms of `houmao-mgr`
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/managed-state", tag = "agents", params(AgentPath),
    responses((status = OK, body = ManagedState)))]
async fn managed_state(daemon: State, Target(agent): Target) -> Json<ManagedState> {
    let standing = agent.standing();
    let AgentSummary {
        agent_id,
        agent_name,
        tool,
        tmux_session_name,
        manifest_path,
        session_root,
        ..
    } = summary(&daemon, &standing);
    let state = standing.condition.state;
    Json(ManagedState {
        tracked_agent_id: agent_id.clone(),
        identity: Identity {
            tracked_agent_id: agent_id.clone(),
            transport: standing.record.launch.transport.unwrap_or_default(),
            tool,
            agent_name,
            agent_id,
            tmux_session_name: Some(tmux_session_name),
            manifest_path,
            session_root,
        },
        availability: if state.is_running() {
            Availability::Available
        } else {
            Availability::Unavailable
        },
        turn: CurrentTurn {
            phase: state.into(),
            active_turn_id: standing.active.first().map(|active| active.id.clone()),
        },
        last_turn: standing.last_turn.clone(),
    })
}

/// Get what an agent is doing, and why that is believed
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/activity", tag = "agents", params(AgentPath, ActivityQuery),
    responses((status = OK, body = Activity)))]
async fn activity(
    Target(agent): Target,
    Query(query): Query<ActivityQuery>,
) -> ApiResult<Json<Activity>> {
    if query.wait.is_some() {
        let (milestone, mut standing) =
            (query.until.unwrap_or(Milestone::Idle), agent.standing.subscribe());
        let reached = standing.wait_for(|standing| standing.activity().has_reached(milestone));
        if let Ok(Ok(standing)) = timeout_at(deadline(query.wait)?, reached).await {
            return Ok(Json(standing.activity()));
        }
    }
    Ok(Json(agent.standing().activity()))
}

/// Get every agent's activity and queue
#[utoipa::path(get, path = "/houmao/fleet", tag = "agents", responses((status = OK, body = Fleet)))]
async fn fleet(daemon: State) -> Json<Fleet> {
    Json(Fleet {
        agents: daemon.fleet.all().iter().map(|agent| agent.standing().activity()).collect(),
    })
}
