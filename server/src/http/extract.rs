//! Extractors whose rejections are our own error body.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use houmao_api::MAX_BODY_BYTES;
use serde::de::DeserializeOwned;

use super::ApiError;

/// A JSON body under any content type, so that a bare `curl -d` works.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let bytes = Bytes::from_request(request, state).await.map_err(|rejection| {
            let detail = match rejection.status() {
                StatusCode::PAYLOAD_TOO_LARGE => {
                    format!("The body is over the limit of {MAX_BODY_BYTES} bytes.")
                }
                _ => rejection.body_text(),
            };
            ApiError::new(rejection.status(), "invalid_body", detail)
        })?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let Json(value) = Json::from_bytes(if json.is_empty() { b"{}" } else { json })
            .map_err(|rejection| ApiError::invalid("invalid_body", rejection.body_text()))?;
        Ok(Self(value))
    }
}

macro_rules! from_the_url {
    ($name:ident, $code:literal) => {
        pub struct $name<T>(pub T);

        impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for $name<T> {
            type Rejection = ApiError;

            async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
                match axum::extract::$name::from_request_parts(parts, state).await {
                    Ok(extracted) => Ok(Self(extracted.0)),
                    Err(rejection) => Err(ApiError::invalid($code, rejection.body_text())),
                }
            }
        }
    };
}

from_the_url!(Path, "invalid_path");
from_the_url!(Query, "invalid_query");
