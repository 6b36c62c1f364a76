//! Commands that run once, later.

use axum::{Extension, Json};
use houmao_api::job::{NewTimer, Timer, TimerState, Timers};
use utoipa_axum::routes;

use super::{Repository, Routes, State};
use crate::access::Caller;
use crate::agent_files::Context;
use crate::agent_files::jobs::duration;
use crate::authority::store::timers::{self, Command};
use crate::http::{ApiError, ApiResult, Body, Path};

/// A timer runs as the owner, so an agent may set only these, which it could also run itself.
const FOR_AGENTS: [&str; 7] =
    ["heartbeat", "schedule", "send", "assign", "start", "restart", "stop"];

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_timers, set_timer)).routes(routes!(cancel_timer))
}

/// Run a `houmao` command after a delay
#[utoipa::path(post, path = "/houmao/timers", tag = "jobs", params(Repository), request_body = NewTimer,
    responses((status = OK, body = Timer)))]
async fn set_timer(
    daemon: State,
    Extension(caller): Extension<Caller>,
    repository: Repository,
    Body(new): Body<NewTimer>,
) -> ApiResult<Json<Timer>> {
    let invalid = |detail: String| ApiError::invalid("invalid_timer", detail);
    let delay = duration(&new.delay).map_err(|why| invalid(format!("{why}.")))?.as_millis() as i64;
    let verb =
        new.command_args.first().ok_or_else(|| invalid("`command_args` is empty.".into()))?;
    if caller.is_an_agent() && !FOR_AGENTS.contains(&verb.as_str()) {
        return Err(ApiError::owner_only(&format!("set a timer for `{verb}`")));
    }
    let Context { root, passed: variables, .. } = Context::new(&repository.required()?, new.env);
    let directory = root.join(new.working_directory.unwrap_or_default());
    let command = Command { arguments: new.command_args, directory, variables };
    let set = async move {
        let insert = daemon.store.write(move |database| {
            Box::pin(async move {
                timers::insert(database, &root.display().to_string(), delay, &command).await
            })
        });
        insert.await.inspect(|_| daemon.scheduler.changed.notify_one())
    };
    Ok(Json(tokio::spawn(set).await??))
}

/// List a repository's timers
#[utoipa::path(get, path = "/houmao/timers", tag = "jobs", params(Repository), responses((status = OK, body = Timers)))]
async fn list_timers(daemon: State, repository: Repository) -> ApiResult<Json<Timers>> {
    let root = repository.required()?.display().to_string();
    Ok(Json(Timers { timers: timers::list(&mut *daemon.store.reader().await?, &root).await? }))
}

/// Cancel a timer that has not fired
#[utoipa::path(delete, path = "/houmao/timers/{timer_id}", tag = "jobs", params(("timer_id" = i64, Path)),
    responses((status = OK, body = Timer)))]
async fn cancel_timer(daemon: State, Path(id): Path<i64>) -> ApiResult<Json<Timer>> {
    let cancel = daemon.store.write(move |database| {
        Box::pin(timers::end(database, Some(id), TimerState::Pending, TimerState::Cancelled, None))
    });
    let none = || {
        ApiError::not_found(
            "no_such_timer",
            format!("No timer {id} is pending. See `houmao timer list`."),
        )
    };
    cancel.await?.pop().map(Json).ok_or_else(none)
}
