//! HTTP plumbing that the daemon and its workers share.

mod client;
mod error;
mod extract;

pub use client::{Client, lines};
pub use error::{ApiError, ApiResult};
pub use extract::{Body, Path, Query};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use houmao_api::MAX_BODY_BYTES;
use tokio::net::TcpListener;

use crate::access::{self, Guard, Peer};

/// Serves `routes` until `shutdown`. This is the only way to listen, so every route is guarded.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    guard: Guard,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let app = complete(routes).layer(from_fn_with_state(guard, access::admit));
    axum::serve(listener, app.into_make_service_with_connect_info::<Peer>())
        .with_graceful_shutdown(shutdown)
        .await
}

/// `routes` with our own errors for what they do not cover, and with the limit on a body.
pub fn complete(routes: Router) -> Router {
    routes
        .fallback(async |uri: Uri| {
            ApiError::not_found("no_such_route", format!("There is no route {}.", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method| {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "wrong_method",
                format!("This route does not take {method}."),
            )
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}
