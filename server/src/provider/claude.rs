//! Claude Code: hooks and a status line through `--settings`, and its status file.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use houmao_api::request::TokenUse;
use houmao_api::turn::EventKind;
use procfs::process::Process;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::events::{Happening, Verdict, anthropic_tokens, text};
use super::settings::Settings;
use super::{Adapter, Invocation, LaunchContext, Signal, Usage, Variables, transcript_rows};
use crate::run::{HookKind, Transcript, read_json, write_json};

pub struct Claude;

impl Adapter for Claude {
    fn invocation(&self, context: &LaunchContext) -> Result<Invocation> {
        let theirs = if context.launch.is_headless() {
            context.launch.launcher_args.clone()
        } else {
            let mut settings = Settings::with_hooks(context)?;
            let status_line = status_line(context, settings.content.remove("statusLine"))?;
            settings.content.insert("statusLine".into(), status_line);
            settings.into_arguments(context)?
        };
        let mut ours = [context.model_arguments(), context.system_prompt_arguments()?].concat();
        if !context.launch.mcps.is_empty() {
            let path = context.run.0.join("mcp.json");
            write_json(&path, &json!({"mcpServers": context.launch.mcps}))?;
            ours.push(format!("--mcp-config={}", path.display()));
        }
        Ok([ours, theirs].concat().into())
    }

    fn takes_mcps(&self) -> bool {
        true
    }

    fn translate(&self, line: &Value) -> Vec<Happening> {
        let blocks = line["message"]["content"].as_array().into_iter().flatten();
        let is_ours = line["type"] == "assistant" && line["parent_tool_use_id"].is_null();
        match line["type"].as_str().unwrap_or_default() {
            "system" if line["subtype"] == "init" => vec![Happening::session(&line["session_id"])],
            "system" => vec![Happening::noted(
                EventKind::Progress,
                line.get("content").unwrap_or(&line["subtype"]),
            )],
            "result" => vec![Happening::completion(verdict(line))],
            _ => Vec::from_iter(blocks.filter_map(|block| {
                Some(match block["type"].as_str()? {
                    "text" if is_ours => Happening::said(EventKind::Assistant, &block["text"]),
                    "thinking" => Happening::said(EventKind::Reasoning, &block["thinking"]),
                    "tool_use" => Happening::action(&block["id"], &block["name"], &block["input"]),
                    "tool_result" => Happening::result(
                        &block["tool_use_id"],
                        block["is_error"] == true,
                        &block["content"],
                    ),
                    _ => return None,
                })
            })),
        }
    }

    fn usual_model(&self, env: &Variables, directory: &Path) -> Option<String> {
        let configured = || setting(env, directory, "model")?.as_str().map(String::from);
        env.get("ANTHROPIC_MODEL").cloned().or_else(configured).or(Some("default".into()))
    }

    fn status_file(&self, pid: i32) -> Option<PathBuf> {
        let process = Process::new(pid).ok()?;
        let env = process.environ().ok()?;
        let folder = config_folder(|name| env.get(OsStr::new(name)).map(PathBuf::from));
        let own = folder.map(|folder| folder.join(format!("sessions/{pid}.json")));
        // A wrapper may run the CLI as its child.
        own.filter(|path| path.exists()).or_else(|| {
            let children = process.task_main_thread().ok()?.children().ok()?;
            children.into_iter().find_map(|child| self.status_file(child.cast_signed()))
        })
    }

    fn read_status(&self, content: &[u8]) -> Option<Signal> {
        match serde_json::from_slice::<Value>(content).ok()?["status"].as_str()? {
            "idle" | "shell" => Some(Signal::Idle),
            "busy" => Some(Signal::Working),
            "waiting" => Some(Signal::Blocked),
            _ => None,
        }
    }

    fn usage(&self, transcript: &Transcript, turn_id: &str) -> Usage {
        // A reply has a row for each of its blocks, and the last has the final count.
        let mut replies = HashMap::new();
        let mut in_turn = None;
        for row in transcript_rows::<Row>(transcript) {
            match (row.prompt_id, row.message) {
                (Some(id), _) if id != turn_id && in_turn == Some(true) => break,
                (Some(id), _) => in_turn = Some(id == turn_id),
                (None, Some(Message { id: Some(id), usage: Some(usage) }))
                    if in_turn == Some(true) =>
                {
                    replies.insert(id, usage);
                }
                _ => {}
            }
        }
        Usage {
            tokens: replies.values().map(anthropic_tokens).reduce(TokenUse::plus),
            context_left_percent: None,
        }
    }
}

fn verdict(result: &Value) -> Verdict {
    let denied: Vec<_> = result["permission_denials"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|denial| text(&denial["tool_name"]))
        .collect();
    let is_error = result["is_error"] == true
        || result["subtype"].as_str().is_some_and(|kind| kind != "success");
    let reported = [&result["result"], &result["errors"], &result["subtype"]]
        .map(text)
        .into_iter()
        .find(|words| !words.is_empty());
    let denial = || {
        format!(
            "Permission was denied for {}. Launch the agent with arguments that allow it.",
            denied.join(", ")
        )
    };
    Verdict {
        error: if is_error {
            Some(format!("The CLI reported an error: {}", reported.unwrap_or_default()))
        } else {
            (!denied.is_empty()).then(denial)
        },
        answer: result["result"].as_str().map(String::from),
        tokens: result
            .get("usage")
            .map(|usage| TokenUse { total_cost_usd: cost(result), ..anthropic_tokens(usage) }),
        did_nothing: result["num_turns"] == 0,
    }
}

/// `total_cost_usd` covers the whole of a resumed conversation.
fn cost(result: &Value) -> Option<f64> {
    match result["model_usage_since_last_result"].as_object() {
        Some(models) => models.values().map(|model| model["costUSD"].as_f64()).sum(),
        None => result["total_cost_usd"].as_f64(),
    }
}

#[derive(Deserialize)]
struct Row {
    #[serde(rename = "promptId")]
    prompt_id: Option<String>,
    message: Option<Message>,
}

#[derive(Deserialize)]
struct Message {
    id: Option<String>,
    usage: Option<Value>,
}

fn config_folder(variable: impl Fn(&str) -> Option<PathBuf>) -> Option<PathBuf> {
    variable("CLAUDE_CONFIG_DIR").or_else(|| Some(variable("HOME")?.join(".claude")))
}

/// A key of the project's settings, or else the user's.
fn setting(env: &Variables, directory: &Path, key: &str) -> Option<Value> {
    let user = config_folder(|name| env.get(name).map(PathBuf::from))
        .map(|folder| folder.join("settings.json"));
    let project =
        [".claude/settings.local.json", ".claude/settings.json"].map(|file| directory.join(file));
    project.into_iter().chain(user).find_map(|path| read_json::<Map<_, _>>(&path).ok()?.remove(key))
}

/// Only the status line is told how much context is left. Ours takes the place of the user's, so
/// it runs theirs and shows what that prints.
fn status_line(context: &LaunchContext, from_arguments: Option<Value>) -> Result<Value> {
    let theirs = from_arguments
        .or_else(|| setting(context.env, context.launch.working_directory.as_ref(), "statusLine"));
    let mut line = theirs.filter(Value::is_object).unwrap_or(json!({"type": "command"}));
    let mut command = context.hook_command(HookKind::Status)?;
    if let Some(theirs) = line["command"].as_str() {
        command = format!("{command} --pass-on | (\n{theirs}\n)");
    }
    line["command"] = command.into();
    Ok(line)
}
