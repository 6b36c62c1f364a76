//! Who may call. This API runs commands as its user, so only that user gets in.

mod peer;
mod token;

use std::net::IpAddr;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
pub use peer::Peer;
pub use token::{Tokens, digest, new_token};

use crate::http::{ApiError, ApiResult};

/// A proxy on this machine may run as the owner, but speaks for someone else.
const FORWARDING_HEADERS: [&str; 6] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caller {
    Owner,
    Agent(String),
}

#[derive(Clone)]
pub enum Guard {
    /// The owner on this machine, or a bearer token.
    OwnerOrToken(Tokens),
    /// The owner on this machine. A token is left for the daemon to judge.
    OwnerOnly,
}

/// Middleware that refuses strangers, and tells handlers the [`Caller`].
pub async fn admit(
    State(guard): State<Guard>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> ApiResult<Response> {
    let caller = guard.identify(peer, request.headers())?;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

impl Guard {
    fn identify(&self, peer: Peer, headers: &HeaderMap) -> ApiResult<Caller> {
        refuse_other_sites(headers)?;
        let unauthorized = |detail| ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", detail);
        if let (Self::OwnerOrToken(tokens), Some(authorization)) =
            (self, headers.get(header::AUTHORIZATION))
        {
            return (authorization.to_str().ok())
                .and_then(|value| value.split_once(' '))
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                .and_then(|(_, token)| tokens.caller(token.trim()))
                .ok_or_else(|| unauthorized("The bearer token is not valid for this daemon."));
        }
        if peer.is_owner && !FORWARDING_HEADERS.iter().any(|name| headers.contains_key(*name)) {
            return Ok(Caller::Owner);
        }
        Err(unauthorized(match self {
            Self::OwnerOnly => "A gateway admits only its owner, directly. Call the daemon.",
            Self::OwnerOrToken(_) => {
                "Only the daemon's own user gets in without a token, and not through a proxy. Send \
                 `Authorization: Bearer TOKEN` (or set HOUMAO_TOKEN), with the token from the \
                 file `token` in the daemon's state folder."
            }
        }))
    }
}

/// The owner's browser has the owner's uid, whatever page it shows. A page from elsewhere gives
/// itself away by its `Origin`, or, when it has rebound its name to this machine, by its `Host`.
fn refuse_other_sites(headers: &HeaderMap) -> ApiResult<()> {
    let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let forbidden = |code, detail: String| Err(ApiError::new(StatusCode::FORBIDDEN, code, detail));
    let host = text(header::HOST).unwrap_or_default();
    let cannot_be_rebound = host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
    });
    if !cannot_be_rebound {
        let detail = format!("The Host `{host}` is refused. Use `localhost` or an IP address.");
        return forbidden("foreign_host", detail);
    }
    match text(header::ORIGIN) {
        Some(origin) if origin.strip_prefix("http://") != Some(&host) => {
            forbidden("foreign_origin", format!("Pages from the Origin `{origin}` are refused."))
        }
        _ => Ok(()),
    }
}
