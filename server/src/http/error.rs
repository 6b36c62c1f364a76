use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use houmao_api::Problem;

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug, Clone)]
pub struct ApiError {
    pub status: StatusCode,
    pub problem: Problem,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, detail: impl Into<String>) -> Self {
        let problem = Problem { detail: detail.into(), code: code.into(), agent_ids: Vec::new() };
        Self { status, problem }
    }

    pub fn not_found(code: &str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, code, detail)
    }

    pub fn conflict(code: &str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, code, detail)
    }

    pub fn invalid(code: &str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, code, detail)
    }

    pub fn owner_only(deed: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, "owner_only", format!("An agent may not {deed}."))
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail)
    }
}

impl<E: Into<anyhow::Error>> From<E> for ApiError {
    fn from(error: E) -> Self {
        let detail = format!("{:#}", error.into());
        tracing::error!(%detail, "internal error");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", detail)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        // The call's body may be unread, which ends the connection. A client must not reuse it.
        let closing = [(axum::http::header::CONNECTION, "close")];
        (self.status, closing, Json(self.problem)).into_response()
    }
}
