use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

use axum::{Extension, Json};
use houmao_api::admin::{BackedUp, Backup, Prune, Pruned};
use houmao_api::contract::{CurrentInstance, Health, Okay, ShuttingDown};
use utoipa_axum::routes;

use super::{Routes, State, moment};
use crate::access::Caller;
use crate::http::{ApiError, ApiResult, Body};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(health))
        .routes(routes!(current_instance))
        .routes(routes!(shut_down))
        .routes(routes!(back_up))
        .routes(routes!(prune))
}

/// Check that the daemon is up and can write
///
/// The reply is 503 while writes fail.
#[utoipa::path(get, path = "/health", tag = "server", responses((status = OK, body = Health)))]
async fn health(daemon: State) -> ApiResult<Json<Health>> {
    match daemon.store.failure().await {
        Some(why) => Err(ApiError::unavailable(format!(
            "The daemon cannot write to {}: {why}.",
            daemon.instance.server_root
        ))),
        None => {
            Ok(Json(Health { status: Okay::Ok, houmao_service: "houmao-passive-server".into() }))
        }
    }
}

/// Describe this daemon
#[utoipa::path(get, path = "/houmao/server/current-instance", tag = "server",
    responses((status = OK, body = CurrentInstance)))]
async fn current_instance(daemon: State) -> Json<CurrentInstance> {
    Json(daemon.instance.clone())
}

/// Stop the daemon
///
/// Agents keep running, and the next daemon takes them up.
#[utoipa::path(post, path = "/houmao/server/shutdown", tag = "server",
    responses((status = OK, body = ShuttingDown)))]
async fn shut_down(daemon: State) -> Json<ShuttingDown> {
    daemon.shutdown.cancel();
    Json(ShuttingDown { status: Okay::Ok })
}

/// Copy the database, while the daemon runs
#[utoipa::path(post, path = "/houmao/server/backup", tag = "server", request_body = Backup, responses((status = OK, body = BackedUp)))]
async fn back_up(daemon: State, Body(Backup { path }): Body<Backup>) -> ApiResult<Json<BackedUp>> {
    // A task of its own, so that a caller who hangs up cannot leave half a copy.
    let copying = tokio::spawn(async move {
        let refused = |why: &dyn std::fmt::Display| {
            ApiError::invalid("invalid_backup", format!("Cannot write {path}: {why}."))
        };
        if !path.starts_with('/') {
            return Err(refused(&"it is not an absolute path"));
        }
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)
            .map_err(|why| refused(&why))?;
        if let Err(why) = daemon.store.back_up(&path).await.and_then(|()| Ok(file.sync_all()?)) {
            std::fs::remove_file(&path)?;
            return Err(refused(&why));
        }
        Ok(Json(BackedUp { bytes: file.metadata()?.len(), path }))
    });
    copying.await?
}

/// Delete old history
///
/// Requests, runs and timers that have ended, with their output; alerts; and mail that every mailbox
/// has archived. An agent's own token may not do this.
#[utoipa::path(post, path = "/houmao/server/prune", tag = "server", request_body = Prune, responses((status = OK, body = Pruned)))]
async fn prune(
    daemon: State,
    caller: Extension<Caller>,
    Body(order): Body<Prune>,
) -> ApiResult<Json<Pruned>> {
    if caller.is_an_agent() {
        return Err(ApiError::owner_only("prune history"));
    }
    let before = moment("older_than", &order.older_than)?;
    Ok(Json(tokio::spawn(async move { daemon.prune(before, order.dry_run).await }).await??))
}
