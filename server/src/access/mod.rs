//! Who may call. This API runs commands as its user, so only that user gets in.

mod peer;
mod sites;
mod token;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
pub use peer::Peer;
pub use sites::Sites;
pub use token::{Tokens, digest, new_token};
use tokio_util::sync::CancellationToken;

use crate::http::{ApiError, ApiResult};

/// A proxy on this machine may run as the owner, but speaks for someone else.
const FORWARDING_HEADERS: [&str; 6] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];
/// `houmao-mgr` reads these by POST.
const READ_BY_POST: [&str; 5] = [
    "mail/list",
    "mail/peek",
    "gateway/memory/pages/tree",
    "gateway/memory/pages/resolve",
    "gateway/memory/pages/read",
];

#[derive(Debug, Clone)]
pub enum Caller {
    Owner,
    /// The holder of a named token.
    Client {
        read_only: bool,
        revoked: CancellationToken,
    },
    Agent(String),
}

impl Caller {
    pub fn client(read_only: bool) -> Self {
        Self::Client { read_only, revoked: CancellationToken::new() }
    }

    pub fn is_an_agent(&self) -> bool {
        matches!(self, Self::Agent(_))
    }
}

#[derive(Clone)]
pub enum Admits {
    /// The owner on this machine, or a bearer token.
    OwnerOrToken(Tokens),
    /// For proxies and other machines.
    TokenOnly(Tokens),
    /// The owner on this machine. A token is left for the daemon to judge.
    OwnerOnly,
}

pub struct Guard {
    pub admits: Admits,
    pub sites: Sites,
}

/// Middleware that refuses what other sites have a browser send.
pub async fn refuse_other_sites(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    guard.sites.check(request.headers())?;
    Ok(next.run(request).await)
}

/// Middleware that also refuses strangers, and tells handlers the [`Caller`].
pub async fn admit(
    State(guard): State<Arc<Guard>>,
    mut request: Request,
    next: Next,
) -> ApiResult<Response> {
    guard.sites.check(request.headers())?;
    let is_owner = request.extensions().get().is_some_and(|peer: &ConnectInfo<Peer>| peer.is_owner);
    let caller = guard.admits.identify(is_owner, request.headers())?;
    request.extensions_mut().insert(caller.clone());
    let Caller::Client { read_only, revoked } = caller else { return Ok(next.run(request).await) };
    if read_only && !only_reads(&request) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "read_only", "This token is read-only."));
    }
    let response = revoked.run_until_cancelled(next.run(request)).await;
    let response = response.ok_or_else(|| unauthorized("The bearer token has been revoked."))?;
    Ok(response.map(|body| {
        Body::from_stream(body.into_data_stream().take_until(revoked.cancelled_owned()))
    }))
}

fn only_reads(request: &Request) -> bool {
    let under_agent =
        request.uri().path().strip_prefix("/houmao/agents/").and_then(|rest| rest.split_once('/'));
    match *request.method() {
        Method::POST => under_agent.is_some_and(|(_, route)| READ_BY_POST.contains(&route)),
        ref method => method.is_safe(),
    }
}

fn unauthorized(detail: &str) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
}

impl Admits {
    fn identify(&self, is_owner: bool, headers: &HeaderMap) -> ApiResult<Caller> {
        if let (Self::OwnerOrToken(tokens) | Self::TokenOnly(tokens), Some(authorization)) =
            (self, headers.get(header::AUTHORIZATION))
        {
            return (authorization.to_str().ok())
                .and_then(|value| value.split_once(' '))
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                .and_then(|(_, token)| tokens.caller(token.trim()))
                .ok_or_else(|| unauthorized("The bearer token is not valid for this daemon."));
        }
        let is_direct =
            is_owner && !FORWARDING_HEADERS.iter().any(|name| headers.contains_key(*name));
        match self {
            Self::OwnerOnly | Self::OwnerOrToken(_) if is_direct => Ok(Caller::Owner),
            Self::OwnerOnly => {
                Err(unauthorized("A gateway admits only its owner, directly. Call the daemon."))
            }
            _ => Err(unauthorized(
                "Send `Authorization: Bearer TOKEN`, or set HOUMAO_TOKEN. The daemon's user makes a token with \
                 `houmao token create NAME`.",
            )),
        }
    }
}
