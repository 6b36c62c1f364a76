//! The files that a browser needs before it can send a token. They hold nothing of the user's.

use axum::Router;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use rust_embed::Embed;
use tower_http::set_header::SetResponseHeaderLayer;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::http::{ApiError, ApiResult, Path};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

#[derive(Embed)]
#[folder = "dashboard"]
struct Dashboard;

pub fn router() -> Router {
    // Its validator would send the specification's address to another site.
    let explorer =
        SwaggerUi::new("/docs").config(Config::from("/openapi.json").validator_url("none"));
    let always =
        |name, value| SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value));
    Router::new()
        .route("/", get(async |headers| file("index.html", headers)))
        .route(
            "/dashboard/{*path}",
            get(async |Path::<String>(path), headers| file(&path, headers)),
        )
        .layer(always(header::CONTENT_SECURITY_POLICY, POLICY))
        .merge(explorer)
        .layer(always(header::X_FRAME_OPTIONS, "DENY"))
        .layer(always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
}

fn file(path: &str, headers: HeaderMap) -> ApiResult<Response> {
    let file = Dashboard::get(path)
        .ok_or_else(|| ApiError::not_found("no_such_route", "The dashboard has no such file."))?;
    let version = format!("\"{}\"", hex::encode(file.metadata.sha256_hash()));
    let is_known = headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == version);
    let kind = mime_guess::from_path(path).first_or_octet_stream().to_string();
    let head = [
        (header::CONTENT_TYPE, kind),
        (header::ETAG, version),
        (header::CACHE_CONTROL, "no-cache".into()),
    ];
    Ok(if is_known {
        (StatusCode::NOT_MODIFIED, head).into_response()
    } else {
        (head, file.data).into_response()
    })
}
