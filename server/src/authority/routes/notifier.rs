use std::sync::Arc;

use axum::Json;
use houmao_api::Timestamp;
use houmao_api::mail::{ContextAction, ContextErrorPolicy, NotifierSettings, NotifierStatus};
use utoipa_axum::routes;

use super::{AgentPath, Attached, Routes, State};
use crate::authority::agent::Agent;
use crate::authority::sources::notices::Notifier;
use crate::http::{ApiError, ApiResult, Body};
use crate::provider::Provider;

const LONGEST_APPENDIX: usize = 16 << 10;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(notifier_status, enable_notifier, disable_notifier))
}

fn show(notifier: Notifier) -> Json<NotifierStatus> {
    Json(NotifierStatus {
        enabled: notifier.interval_seconds.is_some(),
        interval_seconds: notifier.interval_seconds,
        mode: notifier.mode,
        appendix_text: notifier.appendix,
        context_error_policy: ContextErrorPolicy::ContinueCurrent,
        pre_notification_context_action: notifier.context_action,
        supported: true,
        last_poll_at_utc: notifier.checked_at,
        last_notification_at_utc: notifier.notified_at,
        last_error: notifier.last_error,
    })
}

async fn change(
    agent: Arc<Agent>,
    edit: impl FnOnce(&mut Notifier) + Send + 'static,
) -> ApiResult<Json<NotifierStatus>> {
    let id = agent.id.clone();
    let changed = agent.change_sources(|database| {
        Box::pin(async move {
            let mut notifier = Notifier::load(database, &id).await?;
            edit(&mut notifier);
            notifier.save(database, &id).await?;
            Ok(notifier)
        })
    });
    changed.await.map(show)
}

/// Get the state of an agent's mail notifier
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/gateway/mail-notifier", tag = "mail", params(AgentPath),
    responses((status = OK, body = NotifierStatus)))]
async fn notifier_status(
    daemon: State,
    Attached(agent): Attached,
) -> ApiResult<Json<NotifierStatus>> {
    Ok(show(Notifier::load(&mut *daemon.store.reader().await?, &agent.id).await?))
}

/// Have mail wake an agent
///
/// New mail wakes a ready agent at once, and at most once an interval.
#[utoipa::path(put, path = "/houmao/agents/{agent_ref}/gateway/mail-notifier", tag = "mail", params(AgentPath),
    request_body = NotifierSettings, responses((status = OK, body = NotifierStatus)))]
async fn enable_notifier(
    daemon: State,
    Attached(agent): Attached,
    Body(settings): Body<NotifierSettings>,
) -> ApiResult<Json<NotifierStatus>> {
    let refuse = |detail: String| Err(ApiError::invalid("invalid_notifier", detail));
    let NotifierSettings {
        interval_seconds,
        mode,
        appendix_text,
        pre_notification_context_action: action,
        other,
        ..
    } = settings;
    let is_harmless = |name: &str, value: &serde_json::Value| {
        value.is_null() || name == "schema_version" || (name == "enabled" && value == true)
    };
    if let Some((name, _)) = other.iter().find(|(name, value)| !is_harmless(name, value)) {
        return refuse(format!(
            "The setting `{name}` cannot be honoured. A notice never carries a sender's text."
        ));
    }
    if interval_seconds == 0
        || appendix_text.as_ref().is_some_and(|text| text.len() > LONGEST_APPENDIX)
    {
        return refuse(format!(
            "`interval_seconds` is at least 1, and `appendix_text` at most {LONGEST_APPENDIX} bytes."
        ));
    }
    let record = agent.standing().record.clone();
    if action == ContextAction::Compact
        && (record.launch.is_headless()
            || Provider::named(&record.launch.tool)?
                .profile(&daemon.overrides)?
                .0
                .compact
                .is_none())
    {
        return refuse("`compact` needs a TUI agent whose profile has a command for it.".into());
    }
    let edit = move |notifier: &mut Notifier| {
        (notifier.interval_seconds, notifier.mode, notifier.context_action) =
            (Some(interval_seconds), mode, action);
        (notifier.checked_at, notifier.repeats, notifier.last_error) =
            (Some(Timestamp::now()), 0, None);
        notifier.appendix = appendix_text.unwrap_or(std::mem::take(&mut notifier.appendix));
    };
    change(agent, edit).await
}

/// Stop mail from waking an agent
#[utoipa::path(delete, path = "/houmao/agents/{agent_ref}/gateway/mail-notifier", tag = "mail", params(AgentPath),
    responses((status = OK, body = NotifierStatus)))]
async fn disable_notifier(Attached(agent): Attached) -> ApiResult<Json<NotifierStatus>> {
    change(agent, |notifier| notifier.interval_seconds = None).await
}
