//! Codex: hooks through `-c`, each trusted by its hash, and usage from its transcript.

use anyhow::Result;
use heck::ToSnakeCase;
use houmao_api::request::TokenUse;
use serde::Deserialize;
use serde_json::json;
use toml::{Table, Value};

use super::{Adapter, LaunchContext, Usage, transcript_rows};
use crate::access::digest;
use crate::run::Transcript;

/// The longest that Codex allows for every kind of hook.
const HOOK_TIMEOUT_SECONDS: u32 = 3;
/// Codex leaves its fixed instructions out of the context gauge.
const BASELINE_TOKENS: u64 = 12_000;

pub struct Codex;

impl Adapter for Codex {
    fn arguments(&self, context: &LaunchContext) -> Result<Vec<String>> {
        let launch = context.launch;
        let mut overrides = Vec::new();
        let mut trusted = Table::new();
        for (event, kind) in &context.profile.hooks {
            let command = context.hook_command(*kind)?;
            let hook = json!({"async": false, "command": command, "timeout": HOOK_TIMEOUT_SECONDS, "type": "command"});
            overrides
                .push(format!("hooks.{event}={}", Value::try_from(json!([{"hooks": [hook]}]))?));

            // An untrusted hook opens a dialog, whose answer would go into the user's config.
            let event = event.to_snake_case();
            let hash = digest(&json!({"event_name": event, "hooks": [hook]}).to_string());
            let state = Value::try_from(json!({"trusted_hash": format!("sha256:{hash}")}))?;
            trusted.insert(format!("/<session-flags>/config.toml:{event}:0:0"), state);
        }
        overrides.push(format!("hooks.state={}", Value::Table(trusted)));
        if let Some(model) = &launch.model {
            overrides.push(format!("model={}", Value::from(model.as_str())));
        }
        if let Some(prompt) = &launch.system_prompt {
            overrides.push(format!("developer_instructions={}", Value::from(prompt.as_str())));
        }
        // With the shared background server, one agent's tools get another's environment.
        let mut arguments = vec!["--no-daemon".to_owned()];
        arguments.extend(overrides.into_iter().flat_map(|setting| ["-c".into(), setting]));
        arguments
            .extend(launch.launcher_args.iter().filter(|theirs| *theirs != "--no-daemon").cloned());
        Ok(arguments)
    }

    fn usage(&self, transcript: &Transcript, turn_id: &str) -> Usage {
        let mut usage = Usage::default();
        for Row { payload } in transcript_rows(transcript) {
            if payload.turn_id.as_deref() == Some(turn_id) {
                usage.tokens = payload.turn_token_usage.or(usage.tokens);
            }
            if let Some(Gauge { last_token_usage: last, model_context_window }) = payload.info {
                let window = model_context_window.saturating_sub(BASELINE_TOKENS).max(1);
                let used = (last.input_tokens + last.output_tokens).saturating_sub(BASELINE_TOKENS);
                let left = 100.0 * window.saturating_sub(used) as f64 / window as f64;
                usage.context_left_percent = Some(left.round() as u8);
            }
        }
        usage
    }
}

#[derive(Deserialize)]
struct Row {
    payload: Payload,
}

#[derive(Deserialize)]
struct Payload {
    turn_id: Option<String>,
    turn_token_usage: Option<TokenUse>,
    info: Option<Gauge>,
}

#[derive(Deserialize)]
struct Gauge {
    last_token_usage: TokenUse,
    model_context_window: u64,
}
