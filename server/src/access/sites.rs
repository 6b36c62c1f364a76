//! The owner's browser has the owner's uid, whatever page it shows. A page from elsewhere gives
//! itself away by its `Origin`, or, when it has rebound its name to this machine, by its `Host`.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, Any, CorsLayer};

use crate::http::{ApiError, ApiResult};

#[derive(Clone, Default, clap::Args)]
pub struct Sites {
    /// A name by which clients reach the daemon, besides localhost and IP addresses
    #[arg(long = "allow-host", value_name = "NAME", value_parser = parse_host)]
    hosts: Vec<String>,
    /// A site whose pages may call the API, such as https://board.example
    #[arg(long = "allow-origin", value_name = "ORIGIN", value_parser = parse_origin)]
    origins: Vec<HeaderValue>,
}

fn parse_host(text: &str) -> Result<String, &'static str> {
    let authority = text.trim().parse::<Authority>().ok().filter(|it| !it.host().contains('*'));
    Ok(authority
        .ok_or("expected a name such as agents.example, with no scheme or wildcard")?
        .host()
        .into())
}

/// As a browser spells it.
fn parse_origin(text: &str) -> Result<HeaderValue, &'static str> {
    let spell = || {
        let url = text.trim().to_lowercase().parse::<Uri>().ok().filter(|url| url.path() == "/")?;
        let (scheme, authority) = (url.scheme_str()?, url.authority()?.as_str());
        let usual_port = if scheme == "https" { ":443" } else { ":80" };
        let origin =
            format!("{scheme}://{}", authority.strip_suffix(usual_port).unwrap_or(authority));
        origin.parse().ok().filter(|_| !origin.contains('*'))
    };
    spell().ok_or(
        "expected a scheme and a host such as https://board.example, with no path or wildcard",
    )
}

impl Sites {
    pub(super) fn check(&self, headers: &HeaderMap) -> ApiResult<()> {
        let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let forbidden =
            |code, detail: String| Err(ApiError::new(StatusCode::FORBIDDEN, code, detail));
        let host = text(header::HOST.as_str()).unwrap_or_default();
        let is_ours = host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']);
            let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
            name.parse::<IpAddr>().is_ok() || names.any(|ours| ours.eq_ignore_ascii_case(name))
        });
        if !is_ours {
            let detail = format!(
                "The Host `{host}` is refused. Use `localhost` or an IP address, or start the daemon with --allow-host."
            );
            return forbidden("foreign_host", detail);
        }
        let Some(origin) = text(header::ORIGIN.as_str()) else {
            // An image or a script tag sends no Origin. A link that a person follows is fine.
            let is_embedded = text("sec-fetch-site").is_some_and(|site| site.ends_with("-site"))
                && text("sec-fetch-dest").as_deref() != Some("document");
            return if is_embedded {
                forbidden("foreign_origin", "Pages from another Origin are refused.".into())
            } else {
                Ok(())
            };
        };
        if origin.split_once("://").is_some_and(|(_, theirs)| theirs == host)
            || self.origins.iter().any(|allowed| *allowed == *origin)
        {
            return Ok(());
        }
        forbidden(
            "foreign_origin",
            format!(
                "Pages from the Origin `{origin}` are refused. The daemon's --allow-origin admits one."
            ),
        )
    }

    /// What lets a browser show our replies to the allowed pages.
    pub fn cors(&self) -> Option<CorsLayer> {
        (!self.origins.is_empty()).then(|| {
            CorsLayer::new()
                .allow_origin(AllowOrigin::list(self.origins.clone()))
                .allow_methods(AllowMethods::mirror_request())
                .allow_headers(AllowHeaders::mirror_request())
                .expose_headers(Any)
        })
    }
}
