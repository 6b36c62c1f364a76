//! Codex: hooks through `-c`, each trusted by its hash, and usage from its transcript.

use anyhow::{Context, Result, ensure};
use heck::ToSnakeCase;
use houmao_api::request::TokenUse;
use houmao_api::turn::EventKind;
use serde::Deserialize;
use serde_json::json;
use toml::{Table, Value};

use super::events::{Happening, Verdict, text};
use super::{Adapter, Invocation, LaunchContext, Usage, Variables, transcript_rows};
use crate::access::digest;
use crate::run::Transcript;

/// The longest that Codex allows for every kind of hook.
const HOOK_TIMEOUT_SECONDS: u32 = 3;
/// Codex leaves its fixed instructions out of the context gauge.
const BASELINE_TOKENS: u64 = 12_000;

pub struct Codex;

impl Adapter for Codex {
    fn invocation(&self, context: &LaunchContext) -> Result<Invocation> {
        let (launch, mut arguments, mut overrides) = (context.launch, Vec::new(), Vec::new());
        if !launch.is_headless() {
            // With the shared background server, one agent's tools get another's environment.
            arguments.push("--no-daemon".to_owned());
            overrides = hooks(context)?;
            overrides.extend(
                launch.model.as_deref().map(|model| format!("model={}", Value::from(model))),
            );
        }
        // A login shell resets PATH, which loses `houmao` and the tools of whoever started the agent.
        overrides.push("allow_login_shell=false".into());
        overrides.extend(
            launch
                .system_prompt
                .as_deref()
                .map(|prompt| format!("developer_instructions={}", Value::from(prompt))),
        );
        let (mut env, mut servers) = (Variables::new(), launch.mcps.clone());
        for server in servers.values_mut().filter_map(serde_json::Value::as_object_mut) {
            // A server's variables go by name, since anyone can read an argument.
            if let Some(serde_json::Value::Object(variables)) = server.remove("env") {
                server.insert("env_vars".into(), variables.keys().cloned().collect());
                for (name, value) in variables {
                    ensure!(
                        env.insert(name.clone(), text(&value))
                            .is_none_or(|other| other == text(&value)),
                        "Two MCP servers set `{name}` differently."
                    );
                }
            }
        }
        let servers =
            servers.into_iter().map(|(name, server)| (format!("mcp_servers.{name}"), server));
        for (key, value) in launch
            .launcher_config
            .clone()
            .into_iter()
            .chain(servers)
            .filter(|(_, value)| !value.is_null())
        {
            overrides.push(format!(
                "{key}={}",
                Value::try_from(value).with_context(|| format!("`{key}` has no form in TOML"))?
            ));
        }
        arguments.extend(overrides.into_iter().flat_map(|setting| ["-c".into(), setting]));
        arguments
            .extend(launch.launcher_args.iter().filter(|theirs| *theirs != "--no-daemon").cloned());
        Ok(Invocation { arguments, env })
    }

    fn takes_mcps(&self) -> bool {
        true
    }

    fn takes_config(&self) -> bool {
        true
    }

    fn instructions_key(&self) -> Option<&'static str> {
        Some("model_instructions_file")
    }

    fn translate(&self, line: &serde_json::Value) -> Vec<Happening> {
        let item = &line["item"];
        let kinds = [line, item].map(|it| it["type"].as_str().unwrap_or_default());
        let action = || {
            Happening::action(
                &item["id"],
                item.get("tool").unwrap_or(&item["type"]),
                ["arguments", "changes", "query"]
                    .iter()
                    .find_map(|key| item.get(key))
                    .unwrap_or(item),
            )
        };
        let result = || {
            Happening::result(
                &item["id"],
                item["status"] == "failed" || item["status"] == "declined",
                &item["aggregated_output"],
            )
        };
        vec![match kinds {
            ["thread.started", _] => Happening::session(&line["thread_id"]),
            ["turn.started", _] | [_, "todo_list"] => {
                Happening::noted(EventKind::Progress, item.get("items").unwrap_or(&line["type"]))
            }
            ["turn.completed", _] => Happening::completion(Verdict {
                tokens: TokenUse::deserialize(&line["usage"]).ok(),
                ..Verdict::default()
            }),
            ["turn.failed", _] => Happening::completion(Verdict {
                error: Some(text(&line["error"]["message"])),
                ..Verdict::default()
            }),
            ["error", _] => Happening::diagnostic("error", &text(&line["message"])),
            ["item.completed", "error"] => {
                Happening::diagnostic("warning", &text(&item["message"]))
            }
            ["item.completed", "agent_message"] => {
                Happening::said(EventKind::Assistant, &item["text"])
            }
            ["item.completed", "reasoning"] => Happening::said(EventKind::Reasoning, &item["text"]),
            [
                "item.started",
                "command_execution" | "mcp_tool_call" | "web_search" | "file_change",
            ] => action(),
            [
                "item.completed",
                "command_execution" | "mcp_tool_call" | "web_search" | "file_change",
            ] => result(),
            _ => return Vec::new(),
        }]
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

fn hooks(context: &LaunchContext) -> Result<Vec<String>> {
    let (mut overrides, mut trusted) = (Vec::new(), Table::new());
    for (event, kind) in &context.profile.hooks {
        // The hash covers the keys in this order.
        let hook = json!({"async": false, "command": context.hook_command(*kind)?, "timeout": HOOK_TIMEOUT_SECONDS, "type": "command"});
        overrides.push(format!("hooks.{event}={}", Value::try_from(json!([{"hooks": [hook]}]))?));

        // An untrusted hook opens a dialog, whose answer would go into the user's config.
        let event = event.to_snake_case();
        let hash = digest(&json!({"event_name": event, "hooks": [hook]}).to_string());
        let state = Value::try_from(json!({"trusted_hash": format!("sha256:{hash}")}))?;
        trusted.insert(format!("/<session-flags>/config.toml:{event}:0:0"), state);
    }
    overrides.push(format!("hooks.state={}", Value::Table(trusted)));
    Ok(overrides)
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
