//! The daemon's routes, a module for each resource. Each handler's declaration is also its entry
//! in the OpenAPI specification.

mod agents;
mod audit;
mod control;
mod events;
mod files;
mod gateway;
mod idempotency;
mod jobs;
mod letters;
mod mailbox;
mod memory;
mod metrics;
mod notifier;
pub(super) mod pages;
mod pane;
mod reminders;
mod report;
mod requests;
mod server;
mod timers;
mod tokens;
mod turn_output;
mod turns;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::routing::{get, post};
use axum::{Json, Router};
use houmao_api::files::REPOSITORY;
use houmao_api::{MAX_WAIT_SECONDS, Problem, Timestamp};
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;
use tower_http::trace::TraceLayer;
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, RefOr, ResponseBuilder};
use utoipa::{IntoParams, OpenApi};
use utoipa_axum::router::OpenApiRouter;

use super::Daemon;
use super::agent::Agent;
use crate::agent_files::jobs::duration;
use crate::http::{ApiError, ApiResult, Path};
use crate::link;

type Routes = OpenApiRouter<Arc<Daemon>>;
type State = axum::extract::State<Arc<Daemon>>;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Houmao Pair",
        description = "Runs coding-agent CLIs in tmux. The daemon's own user needs no token on the \
                       daemon's machine; everyone else sends a bearer token."
    ),
    components(schemas(Problem)),
    security((), ("token" = []))
)]
struct Api;

fn documented() -> Routes {
    [
        server::routes,
        agents::routes,
        pane::routes,
        requests::routes,
        gateway::routes,
        control::routes,
        reminders::routes,
        mailbox::routes,
        letters::routes,
        notifier::routes,
        memory::routes,
        files::routes,
        jobs::routes,
        audit::routes,
        timers::routes,
        turns::routes,
        turn_output::routes,
        events::routes,
        report::routes,
        tokens::routes,
        metrics::routes,
    ]
    .into_iter()
    .fold(Routes::with_openapi(Api::openapi()), |all, routes| all.merge(routes()))
}

pub fn specification() -> openapi::OpenApi {
    let mut specification = documented().into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    specification.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = ResponseBuilder::new()
        .description("An error, with its cause in `detail`.")
        .content("application/json", Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for path in specification.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten()
        {
            let responses = operation.responses.responses.values_mut().filter_map(|it| match it {
                RefOr::T(response) => response.content.get_mut("text/event-stream"),
                RefOr::Ref(_) => None,
            });
            responses.for_each(describe_as_events);
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    specification
}

/// A stream's schema is that of each event, whose `data` holds the JSON.
fn describe_as_events(stream: &mut RefOr<Content>) {
    let RefOr::T(Content { schema, .. }) = stream else { return };
    let data =
        json!({"type": "string", "contentMediaType": "application/json", "contentSchema": schema});
    *schema = serde_json::from_value(json!({"type": "object", "properties": {"data": data}})).ok();
}

pub(super) fn router(daemon: Arc<Daemon>) -> Router {
    let routes = Router::from(documented())
        .route("/openapi.json", get(async || Json(specification())))
        .route(link::HELLO, post(gateway::hello))
        .with_state(daemon);
    if tracing::enabled!(tracing::Level::DEBUG) {
        routes.layer(TraceLayer::new_for_http())
    } else {
        routes
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct AgentPath {
    /// The agent's id, or its name if no other agent has it.
    agent_ref: String,
}

/// The root of the caller's repository.
struct Repository(Option<PathBuf>);

impl Repository {
    fn of(parts: &Parts) -> ApiResult<Self> {
        let Some(header) = parts.headers.get(REPOSITORY) else { return Ok(Self(None)) };
        let root = PathBuf::from(
            &*percent_encoding::percent_decode(header.as_bytes()).decode_utf8_lossy(),
        );
        let missing = || {
            ApiError::invalid(
                "invalid_repository",
                format!(
                    "The repository `{}` is not the absolute path of a directory.",
                    root.display()
                ),
            )
        };
        root.canonicalize()
            .ok()
            .filter(|real| root.is_absolute() && real.is_dir())
            .map(|real| Self(Some(real)))
            .ok_or_else(missing)
    }

    fn required(self) -> ApiResult<PathBuf> {
        self.0.ok_or_else(|| {
            ApiError::invalid(
                "invalid_repository",
                "Name the repository's root in the Houmao-Repository header, or in REPO_ROOT.",
            )
        })
    }
}

impl<S: Sync> FromRequestParts<S> for Repository {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        Self::of(parts)
    }
}

impl IntoParams for Repository {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let about = "The root of the caller's repository, percent-encoded. On any route, a name is looked up there first.";
        let parameter = ParameterBuilder::new()
            .name("Houmao-Repository")
            .parameter_in(ParameterIn::Header)
            .description(Some(about));
        vec![parameter.schema(Some(<String as utoipa::PartialSchema>::schema())).build()]
    }
}

/// The agent that the path names.
struct Target(Arc<Agent>);

impl FromRequestParts<Arc<Daemon>> for Target {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, daemon: &Arc<Daemon>) -> ApiResult<Self> {
        let Path(AgentPath { agent_ref }) = Path::from_request_parts(parts, daemon).await?;
        daemon.find(&agent_ref, Repository::of(parts)?.0.as_deref()).await.map(Self)
    }
}

/// The agent that the path names, unless its gateway is detached.
struct Attached(Arc<Agent>);

impl FromRequestParts<Arc<Daemon>> for Attached {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, daemon: &Arc<Daemon>) -> ApiResult<Self> {
        let Target(agent) = Target::from_request_parts(parts, daemon).await?;
        agent.standing().require_attached()?;
        Ok(Self(agent))
    }
}

fn deadline(wait: Option<f64>) -> ApiResult<Instant> {
    let seconds = wait.unwrap_or_default();
    if !(0.0..=MAX_WAIT_SECONDS).contains(&seconds) {
        let detail = format!("`wait` is a number of seconds from 0 to {MAX_WAIT_SECONDS}.");
        return Err(ApiError::invalid("invalid_query", detail));
    }
    Ok(Instant::now() + Duration::from_secs_f64(seconds))
}

fn page_size(limit: Option<u32>, usual: u32, most: u32) -> ApiResult<u32> {
    let limit = Some(limit.unwrap_or(usual)).filter(|limit| (1..=most).contains(limit));
    limit.ok_or_else(|| ApiError::invalid("invalid_query", format!("`limit` is from 1 to {most}.")))
}

/// A time in the past, given as such or by how long ago it was.
fn moment(field: &str, text: &str) -> ApiResult<Timestamp> {
    let now = Timestamp::now();
    let time = text.parse().or_else(|_| duration(text).map(|ago| now - ago));
    time.ok().filter(|time| *time <= now).ok_or_else(|| {
        let detail = format!("`{field}` is `{text}`, which is neither a duration such as 8h nor a past time such as 2027-01-31T18:30Z.");
        ApiError::invalid("invalid_time", detail)
    })
}
