//! `Idempotency-Key`, which makes repeating a submission harmless.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use houmao_api::request::IDEMPOTENCY_KEY;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::SqliteConnection;
use sqlx::types::Json;
use utoipa::IntoParams;

use crate::access::digest;
use crate::authority::store::requests::Inserted;
use crate::http::{ApiError, ApiResult};

const LONGEST_KEY: usize = 255;

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct Idempotency {
    /// The same call with the same key again does nothing, and gets the first call's result.
    #[param(rename = "Idempotency-Key")]
    pub key: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for Idempotency {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let key = parts.headers.get(IDEMPOTENCY_KEY).map(|key| key.to_str().unwrap_or_default());
        if key.is_some_and(|key| key.is_empty() || key.len() > LONGEST_KEY) {
            let detail = format!("An Idempotency-Key is 1 to {LONGEST_KEY} ASCII characters.");
            return Err(ApiError::invalid("invalid_key", detail));
        }
        Ok(Self { key: key.map(String::from) })
    }
}

fn reused() -> ApiError {
    ApiError::invalid("key_reused", "This Idempotency-Key was used for another request.")
}

impl Inserted {
    pub fn into_id(self) -> ApiResult<String> {
        match self {
            Self::New(id) | Self::Repeat(id) => Ok(id),
            Self::Clash => Err(reused()),
        }
    }
}

/// A call that stores something other than a request. Its reply is kept in the same commit.
pub struct Call {
    agent_id: String,
    key_and_digest: Option<(String, String)>,
}

impl Idempotency {
    pub fn call(self, agent_id: &str, body: &impl Serialize) -> ApiResult<Call> {
        let key_and_digest =
            self.key.map(|key| serde_json::to_string(body).map(|body| (key, digest(&body))));
        Ok(Call { agent_id: agent_id.into(), key_and_digest: key_and_digest.transpose()? })
    }
}

impl Call {
    pub async fn earlier_reply<T: DeserializeOwned>(
        &self,
        database: &mut SqliteConnection,
    ) -> ApiResult<Option<T>> {
        let Some((key, digest)) = &self.key_and_digest else { return Ok(None) };
        let select = sqlx::query_as(
            "SELECT digest, reply FROM replies WHERE agent_id = ? AND idempotency_key = ?",
        );
        match select.bind(&self.agent_id).bind(key).fetch_optional(database).await? {
            Some::<(String, String)>((earlier, reply)) if earlier == *digest => {
                Ok(Some(serde_json::from_str(&reply)?))
            }
            Some(_) => Err(reused()),
            None => Ok(None),
        }
    }

    pub async fn keep<T: Serialize>(
        &self,
        database: &mut SqliteConnection,
        reply: T,
    ) -> ApiResult<T> {
        if let Some((key, digest)) = &self.key_and_digest {
            let insert = sqlx::query("INSERT INTO replies VALUES (?, ?, ?, ?)")
                .bind(&self.agent_id)
                .bind(key);
            insert.bind(digest).bind(Json(&reply)).execute(database).await?;
        }
        Ok(reply)
    }
}
