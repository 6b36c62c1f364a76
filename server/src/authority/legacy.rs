//! `--legacy-port`: the identity and shapes of houmao 0.7.0. It renames routes and reshapes JSON
//! around the daemon's own routes, and decides nothing.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::access::Caller;
use crate::http::{self, ApiError, ApiResult};

/// Fields that 0.7.0 rejects, at any depth of a gateway's reply.
const NEWER_FIELDS: [&str; 5] = [
    "pending_input",
    "surface_pending_input",
    "appendix_text",
    "context_error_policy",
    "pre_notification_context_action",
];

pub fn router(core: Router) -> Router {
    Router::new().route("/{*path}", any(adapt)).with_state(http::complete(core))
}

struct Core {
    routes: Router,
    head: Parts,
}

impl Core {
    async fn forward(&self, method: Method, path: &str, body: Body) -> ApiResult<Response> {
        let mut request = Request::builder().method(method).uri(path).body(body)?;
        request.headers_mut().clone_from(&self.head.headers);
        request.headers_mut().remove(header::CONTENT_LENGTH);
        if let Some(caller) = self.head.extensions.get::<Caller>() {
            request.extensions_mut().insert(caller.clone());
        }
        Ok(self.routes.clone().oneshot(request).await?)
    }

    async fn json(&self, method: Method, path: &str, body: Body) -> ApiResult<Value> {
        let (head, body) = self.forward(method, path, body).await?.into_parts();
        let bytes = to_bytes(body, usize::MAX).await?;
        match head.status {
            StatusCode::OK => Ok(serde_json::from_slice(&bytes)?),
            status => Err(ApiError { status, problem: serde_json::from_slice(&bytes)? }),
        }
    }

    async fn get(&self, path: &str) -> ApiResult<Value> {
        self.json(Method::GET, path, Body::empty()).await
    }

    async fn identity(&self, agent: &str) -> ApiResult<Value> {
        Ok(self.get(&format!("/houmao/agents/{agent}/managed-state")).await?["identity"].take())
    }

    async fn request(&self, agent: &str, body: Body) -> ApiResult<Value> {
        let read = <http::Body<serde_json::Map<String, Value>> as axum::extract::FromRequest<()>>::from_request;
        let mut asked = read(Request::from_parts(self.head.clone(), body), &()).await?.0;
        let (kind, identity) = (
            asked.remove("request_kind").unwrap_or(json!("submit_prompt")),
            self.identity(agent).await?,
        );
        let (route, body) = match identity["transport"].as_str() {
            _ if kind != "submit_prompt" => ("gateway/requests", json!({"kind": kind})),
            Some("headless") => ("turns", asked.into()),
            _ => ("requests", asked.into()),
        };
        let reply = self
            .json(Method::POST, &format!("/houmao/agents/{agent}/{route}"), body.to_string().into())
            .await?;
        Ok(json!({
            "success": true, "tracked_agent_id": identity["agent_id"], "request_kind": kind,
            "request_id": reply.get("request_id").unwrap_or(&reply["turn_id"]),
            "detail": reply.get("detail").unwrap_or(&reply["state"]),
            "headless_turn_id": reply["turn_id"], "headless_turn_index": reply["turn_index"],
        }))
    }
}

fn succeeded(mut reply: Value, renamed: &[(&str, &str)]) -> Value {
    if let Some(fields) = reply.as_object_mut() {
        for (ours, theirs) in renamed {
            let value = fields.remove(*ours);
            fields.extend(value.map(|value| (theirs.to_string(), value)));
        }
        fields.insert("success".into(), true.into());
    }
    reply
}

fn older(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) => items.iter_mut().for_each(|item| *item = older(item.take())),
        Value::Object(fields) => {
            fields.retain(|name, _| !NEWER_FIELDS.contains(&name.as_str()));
            for (name, field) in fields {
                *field = if name.ends_with("phase") && field == "blocked" {
                    "unknown".into()
                } else {
                    older(field.take())
                };
            }
        }
        _ => {}
    }
    value
}

async fn adapt(State(routes): State<Router>, request: Request) -> ApiResult<Response> {
    let (head, body) = request.into_parts();
    let (method, uri) = (head.method.clone(), head.uri.clone());
    let (core, target) = (Core { routes, head }, uri.to_string());
    let segments: Vec<_> = uri.path().split('/').skip(1).collect();
    let reply = match (method.as_str(), &segments[..]) {
        ("GET", ["health"]) => {
            json!({"status": core.get("/health").await?["status"], "houmao_service": "houmao-server"})
        }
        ("GET", ["houmao", "agents"]) => {
            let mut agents = Vec::new();
            for summary in
                core.get("/houmao/agents").await?["agents"].as_array().into_iter().flatten()
            {
                agents
                    .extend(core.identity(summary["agent_id"].as_str().unwrap_or_default()).await);
            }
            json!({"agents": agents})
        }
        ("GET", ["houmao", "agents", agent]) => core.identity(agent).await?,
        ("GET", ["houmao", "agents", agent, "state"]) => {
            older(core.get(&format!("/houmao/agents/{agent}/managed-state")).await?)
        }
        ("POST", ["houmao", "agents", agent, "requests"]) => core.request(agent, body).await?,
        ("POST", ["houmao", "agents", "headless", "launches"]) => {
            let mut launched = core.json(method, &target, body).await?;
            launched["identity"] =
                core.identity(launched["tracked_agent_id"].as_str().unwrap_or_default()).await?;
            succeeded(launched, &[])
        }
        (
            "POST",
            ["houmao", "server", "shutdown"]
            | ["houmao", "agents", _, "stop" | "interrupt" | "turns"],
        ) => succeeded(
            core.json(method, &target, body).await?,
            &[("agent_id", "tracked_agent_id"), ("turn_status", "status")],
        ),
        (_, ["houmao", "agents", _, "gateway", "tui" | "mail-notifier", ..]) => {
            older(core.json(method, &target, body).await?)
        }
        _ => return core.forward(method, &target, body).await,
    };
    Ok(axum::Json(reply).into_response())
}
