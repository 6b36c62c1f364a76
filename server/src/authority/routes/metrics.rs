use std::collections::BTreeMap;

use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use utoipa_axum::routes;

use super::{Routes, State};
use crate::http::ApiResult;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The values are words and ids, which need no escaping.
type Labels = Vec<(&'static str, String)>;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(metrics))
}

/// Get metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "server", responses((status = OK, body = String, content_type = "application/openmetrics-text")))]
async fn metrics(daemon: State) -> ApiResult<impl IntoResponse> {
    let [states, queued, alerts] = [(); 3].map(|()| Family::<Labels, Gauge>::default());
    let tokens = Family::<Labels, Counter>::default();
    let mut by_state = BTreeMap::<String, i64>::new();
    for agent in daemon.fleet.all() {
        let standing = agent.standing();
        let name =
            standing.record.name.replace(|c: char| c.is_control() || c == '"' || c == '\\', "_");
        let of_agent = vec![("agent", name), ("agent_id", agent.id.clone())];
        *by_state.entry(standing.condition.state.to_string()).or_default() += 1;
        queued.get_or_create(&of_agent).set(standing.queued.into());
        for cause in &standing.care.outlook.alerts {
            alerts.get_or_create(&vec![("cause", cause.to_string())]).inc();
        }
        for (kind, count) in
            [("input", standing.tokens.input_tokens), ("output", standing.tokens.output_tokens)]
        {
            tokens
                .get_or_create(&[of_agent.clone(), vec![("kind", kind.into())]].concat())
                .inc_by(count);
        }
    }
    for (state, count) in by_state {
        states.get_or_create(&vec![("state", state)]).set(count);
    }
    let (mut registry, counters) = (Registry::with_prefix("houmao"), &daemon.counters);
    registry.register("agents", "Agents by state", states);
    registry.register("queued_requests", "Requests that wait", queued);
    registry.register("open_alerts", "Agents for which an alert still holds", alerts);
    registry.register("tokens", "Tokens that an agent has used", tokens);
    registry.register(
        "requests_ended",
        "Requests that reached a gateway and have ended",
        counters.endings.clone(),
    );
    registry.register(
        "relaunches",
        "Relaunches after a crash or the loss of tmux",
        counters.relaunches.clone(),
    );
    registry.register(
        "gateway_replacements",
        "Gateways replaced after a failure",
        counters.gateway_replacements.clone(),
    );
    let is_failing = ConstGauge::new(i64::from(daemon.store.failure().await.is_some()));
    registry.register("writes_failing", "1 while the database takes no writes", is_failing);
    let mut text = String::new();
    encode(&mut text, &registry)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}
