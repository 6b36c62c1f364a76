//! Named tokens, for remote clients. Only the owner manages them.

use axum::http::StatusCode;
use axum::{Extension, Json};
use houmao_api::Timestamp;
use houmao_api::admin::{NewToken, Token, TokenList};
use utoipa_axum::routes;

use super::{Routes, State};
use crate::access::{Caller, digest, new_token};
use crate::authority::launch::is_a_name;
use crate::authority::store::tokens::{self, Row};
use crate::http::{ApiError, ApiResult, Body, Path};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_tokens, create_token)).routes(routes!(revoke_token))
}

fn require_owner(caller: &Caller) -> ApiResult<()> {
    let detail = "Only the daemon's own user manages tokens.";
    matches!(caller, Caller::Owner)
        .then_some(())
        .ok_or_else(|| ApiError::new(StatusCode::FORBIDDEN, "owner_only", detail))
}

/// List the named tokens
#[utoipa::path(get, path = "/houmao/tokens", tag = "server", responses((status = OK, body = TokenList)))]
async fn list_tokens(daemon: State, caller: Extension<Caller>) -> ApiResult<Json<TokenList>> {
    require_owner(&caller)?;
    let rows = tokens::all(&mut *daemon.store.reader().await?).await?;
    Ok(Json(TokenList { tokens: rows.into_iter().map(Token::from).collect() }))
}

/// Make a token
#[utoipa::path(post, path = "/houmao/tokens", tag = "server", request_body = NewToken, responses((status = OK, body = Token)))]
async fn create_token(
    daemon: State,
    caller: Extension<Caller>,
    Body(new): Body<NewToken>,
) -> ApiResult<Json<Token>> {
    require_owner(&caller)?;
    if !is_a_name(&new.name) {
        return Err(ApiError::invalid(
            "invalid_name",
            "A token's name is 1 to 64 letters, digits, `_` and `-`, and begins with a letter or digit.",
        ));
    }
    let secret = new_token();
    let row = Row {
        name: new.name,
        digest: digest(&secret),
        read_only: new.read_only,
        created_at: Timestamp::now().millis(),
    };
    let stored = row.clone();
    if !daemon.store.write(|database| Box::pin(tokens::insert(database, stored))).await? {
        return Err(ApiError::conflict(
            "name_in_use",
            format!("There is a token `{}`. Revoke it, or choose another name.", row.name),
        ));
    }
    daemon.tokens.grant(row.digest.clone(), Caller::client(row.read_only));
    Ok(Json(Token { secret: Some(secret), ..row.into() }))
}

/// Revoke a token
///
/// Its open streams and waits end too.
#[utoipa::path(delete, path = "/houmao/tokens/{name}", tag = "server", params(("name" = String, Path)), responses((status = OK, body = Token)))]
async fn revoke_token(
    daemon: State,
    caller: Extension<Caller>,
    Path(name): Path<String>,
) -> ApiResult<Json<Token>> {
    require_owner(&caller)?;
    let missing = ApiError::not_found("no_such_token", format!("There is no token `{name}`."));
    // A task of its own, so that a caller who hangs up cannot leave the token working.
    let revocation = tokio::spawn(async move {
        let row = daemon
            .store
            .write(|database| Box::pin(tokens::delete(database, name)))
            .await?
            .ok_or(missing)?;
        daemon.tokens.revoke(&row.digest);
        Ok(Json(row.into()))
    });
    revocation.await?
}
