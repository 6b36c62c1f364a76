//! HTTP plumbing that the daemon and its workers share.

mod client;
mod error;
mod extract;

pub use client::{Client, lines};
pub use error::{ApiError, ApiResult};
pub use extract::{Body, Path, Query};

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::serve::ListenerExt;
use houmao_api::MAX_BODY_BYTES;
use tls_listener::TlsListener;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

use crate::access::{self, Guard, Peer};

/// Routes behind their guard. Nothing else is served, so no route is left open by mistake.
pub struct Guarded(Router);

/// Anyone may fetch `pages`, but no other site may.
pub fn guarded(api: Router, pages: Router, guard: Guard) -> Guarded {
    let (cors, guard) = (guard.sites.cors(), Arc::new(guard));
    let pages = pages.layer(from_fn_with_state(guard.clone(), access::refuse_other_sites));
    let all = pages.merge(complete(api).layer(from_fn_with_state(guard, access::admit)));
    Guarded(cors.into_iter().fold(all, Router::layer))
}

pub async fn serve(
    listener: TcpListener,
    Guarded(app): Guarded,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    axum::serve(listener, app.into_make_service_with_connect_info::<Peer>())
        .with_graceful_shutdown(shutdown)
        .await
}

pub async fn serve_tls(
    listener: TcpListener,
    tls: TlsAcceptor,
    Guarded(app): Guarded,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let listener =
        TlsListener::new(tls, listener).tap_io(|stream| drop(stream.get_ref().0.set_nodelay(true)));
    axum::serve(listener, app).with_graceful_shutdown(shutdown).await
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

#[expect(
    deprecated,
    reason = "ring has no post-quantum exchange, but is far smaller and quicker to build"
)]
pub fn cryptography() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}
