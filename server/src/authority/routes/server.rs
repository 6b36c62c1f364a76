use axum::Json;
use houmao_api::contract::{CurrentInstance, Health, Okay, ShuttingDown};
use utoipa_axum::routes;

use super::{Routes, State};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(health))
        .routes(routes!(current_instance))
        .routes(routes!(shut_down))
}

/// Check that the daemon is up
#[utoipa::path(get, path = "/health", tag = "server", responses((status = OK, body = Health)))]
async fn health() -> Json<Health> {
    Json(Health { status: Okay::Ok, houmao_service: "houmao-passive-server".into() })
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
