//! Agent files, and the verbs of Agent Manager. The verbs work on an agent from `launch` too.

use std::sync::Arc;

use axum::Json;
use houmao_api::activity::Hold;
use houmao_api::contract::Accepted;
use houmao_api::files::{
    AgentFiles, Definition, Diagnosis, Examination, Message, Start, Started, Task,
};
use houmao_api::gateway::AdmissionPolicy;
use houmao_api::request::{RequestKind, Source};
use tokio::task::block_in_place;
use utoipa_axum::routes;

use super::idempotency::Idempotency;
use super::requests::queue;
use super::{AgentPath, Repository, Routes, State, Target};
use crate::agent_files::{self, Context};
use crate::authority::Daemon;
use crate::authority::agent::Agent;
use crate::authority::repository::broken;
use crate::http::{ApiError, ApiResult, Body};
use crate::provider::check_prompt;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_agent_files))
        .routes(routes!(definition))
        .routes(routes!(start_agent))
        .routes(routes!(restart_agent))
        .routes(routes!(send_message))
        .routes(routes!(assign_task))
        .routes(routes!(doctor))
}

/// Read a repository's agent files
#[utoipa::path(get, path = "/houmao/agent-files", tag = "agent files", params(Repository), responses((status = OK, body = AgentFiles)))]
async fn list_agent_files(daemon: State, repository: Repository) -> ApiResult<Json<AgentFiles>> {
    let (context, mut listed) =
        (Context::new(&repository.required()?, None), AgentFiles::default());
    let has_agents = context.root.join("agents").is_dir();
    for (_, file) in block_in_place(|| agent_files::read_all(&context.root)) {
        match file {
            Ok(file) => listed.files.extend(
                (has_agents || file.path.is_some()).then(|| daemon.describe(file, &context)),
            ),
            Err(fault) => listed.broken.push(fault),
        }
    }
    Ok(Json(listed))
}

/// Read an agent's file
///
/// Null for an agent from `launch`.
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/definition", tag = "agent files", params(AgentPath, Repository),
    responses((status = OK, body = Option<Definition>)))]
async fn definition(daemon: State, Target(agent): Target) -> ApiResult<Json<Option<Definition>>> {
    let record = agent.standing().record.clone();
    let described = record
        .file()
        .map(|(root, file)| file.map(|file| daemon.describe(file, &Context::new(root, None))));
    described.transpose().map(Json).map_err(broken)
}

/// A task of its own, so that a caller who hangs up cannot leave it half done.
async fn start(
    daemon: Arc<Daemon>,
    agent: Arc<Agent>,
    start: Start,
    even_if_running: bool,
) -> ApiResult<Json<Started>> {
    let starting = async move {
        let warnings = daemon.start(&agent, start, even_if_running).await?;
        Ok(Json(Started { activity: agent.standing().activity(), warnings }))
    };
    tokio::spawn(starting).await?
}

/// Start an agent that is not running
///
/// As its file says now, or else as it was launched. It resumes its last conversation.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/start", tag = "agent files", params(AgentPath, Repository),
    request_body = Start, responses((status = OK, body = Started)))]
async fn start_agent(
    daemon: State,
    Target(agent): Target,
    Body(how): Body<Start>,
) -> ApiResult<Json<Started>> {
    start(daemon.0, agent, how, false).await
}

/// End an agent's CLI and start it again
///
/// Its queue is kept. If it could not be started, it is left running.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/restart", tag = "agent files", params(AgentPath, Repository),
    request_body = Start, responses((status = OK, body = Started)))]
async fn restart_agent(
    daemon: State,
    Target(agent): Target,
    Body(how): Body<Start>,
) -> ApiResult<Json<Started>> {
    start(daemon.0, agent, how, true).await
}

/// Queue a message for a running agent
///
/// One that completes the unchanged draft of a `no_enter` message goes ahead of the queue.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/send", tag = "agent files", params(AgentPath, Repository, Idempotency),
    request_body = Message, responses((status = OK, body = Accepted)))]
async fn send_message(
    Target(agent): Target,
    once: Idempotency,
    Body(message): Body<Message>,
) -> ApiResult<Json<Accepted>> {
    let mut new = agent.check_request(Source::Prompt, message.text, None, None, once.key)?;
    if message.no_enter {
        agent.standing().require_tui()?;
        new.content.kind = RequestKind::Draft;
    }
    new.content.manner.completes_draft = true;
    let condition = agent.standing().condition.clone();
    if condition.held_by == Some(Hold::Draft) && condition.draft_is_ours {
        let ahead = new.clone();
        match agent
            .ask(|dispatcher| Box::pin(dispatcher.deliver_now(ahead, AdmissionPolicy::ReadyOnly)))
            .await
        {
            Ok(inserted) => {
                return Ok(Json(Accepted {
                    request_id: inserted.into_id()?,
                    detail: "Added to the draft.".into(),
                }));
            }
            Err(error) if error.problem.code != "not_ready" => return Err(error),
            Err(_) => {}
        }
    }
    queue(agent, new).await
}

/// Queue a task, starting the agent if it is not running
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/assign", tag = "agent files", params(AgentPath, Repository, Idempotency),
    request_body = Task, responses((status = OK, body = Accepted)))]
async fn assign_task(
    daemon: State,
    Target(agent): Target,
    once: Idempotency,
    Body(task): Body<Task>,
) -> ApiResult<Json<Accepted>> {
    check_prompt(&task.task)?;
    let text = format!("# Task Assignment\n\n{}", task.task.trim_start_matches('\u{feff}'));
    let new = agent.check_request(Source::Prompt, text, None, None, once.key)?;
    let mut said = Vec::new();
    if !agent.standing().condition.state.is_running() {
        match start(daemon.0, agent.clone(), task.start, false).await {
            Ok(Json(started)) => said = [started.warnings, vec!["Started.".into()]].concat(),
            Err(ApiError { problem, .. }) if problem.code == "already_running" => {}
            Err(error) => return Err(error),
        }
    }
    let Json(Accepted { request_id, detail }) = queue(agent, new).await?;
    Ok(Json(Accepted { request_id, detail: [said, vec![detail]].concat().join(" ") }))
}

/// Check tmux, the CLIs and a repository's agent files
#[utoipa::path(post, path = "/houmao/doctor", tag = "agent files", params(Repository), request_body = Examination,
    responses((status = OK, body = Diagnosis)))]
async fn doctor(
    daemon: State,
    repository: Repository,
    Body(examination): Body<Examination>,
) -> ApiResult<Json<Diagnosis>> {
    Ok(Json(daemon.examine(&Context::new(&repository.required()?, examination.env)).await))
}
