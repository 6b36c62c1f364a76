//! droid: hooks through `--settings`. They carry no answer, so that comes from its transcript.

use std::path::Path;

use anyhow::Result;
use houmao_api::request::RequestState;
use houmao_api::turn::EventKind;
use serde_json::{Value, json};

use super::events::{Happening, Verdict, anthropic_tokens, text};
use super::settings::Settings;
use super::{Adapter, Clues, Invocation, LaunchContext, Recollection, Variables, transcript_rows};
use crate::link::Ending;
use crate::run::read_json;

pub struct Droid;

impl Adapter for Droid {
    fn invocation(&self, context: &LaunchContext) -> Result<Invocation> {
        let theirs = if context.launch.is_headless() {
            context.launch.launcher_args.clone()
        } else {
            let mut settings = Settings::with_hooks(context)?;
            if let Some(model) = &context.launch.model {
                settings.content.insert("sessionDefaultSettings".into(), json!({"model": model}));
            }
            settings.into_arguments(context)?
        };
        Ok([context.system_prompt_arguments()?, theirs].concat().into())
    }

    fn usual_model(&self, env: &Variables, _directory: &Path) -> Option<String> {
        let settings: Value =
            read_json(&Path::new(env.get("HOME")?).join(".factory/settings.json")).ok()?;
        Some(
            settings["sessionDefaultSettings"]["model"]
                .as_str()
                .or(settings["model"].as_str())?
                .into(),
        )
    }

    fn keeps_records(&self) -> bool {
        true
    }

    fn recall(&self, clues: &Clues) -> Option<Recollection> {
        let (mut said, mut notice) = (None, None);
        for row in transcript_rows::<Value>(clues.transcript?) {
            let message = &row["message"];
            let blocks = message["content"].as_array().into_iter().flatten();
            let words =
                blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
            match row["reason"].as_str().filter(|_| row["type"] == "agent_turn_outcome") {
                None if message["role"] == "assistant" => {
                    let calls_a_tool = message["content"].as_array().is_some_and(|blocks| {
                        blocks.iter().any(|block| block["type"] == "tool_use")
                    });
                    said = (!calls_a_tool).then_some(words);
                }
                None if words.is_empty() => {}
                None => notice = words.lines().next().map(String::from),
                Some("completed") if said.is_some() => return Some(Ending::completed(said).into()),
                Some("completed" | "cancelled" | "permission_rejected") => {
                    return Some(
                        Ending::new(RequestState::Interrupted, "The turn was ended in the pane.")
                            .into(),
                    );
                }
                Some(reason) => {
                    return Some(
                        Ending::new(
                            RequestState::Failed,
                            format!("{reason}: {}", notice.unwrap_or_default()),
                        )
                        .into(),
                    );
                }
            }
        }
        None
    }

    fn translate(&self, line: &Value) -> Vec<Happening> {
        vec![match line["type"].as_str().unwrap_or_default() {
            "system" if line["subtype"] == "init" => Happening::session(&line["session_id"]),
            "message" if line["role"] == "assistant" => {
                Happening::said(EventKind::Assistant, &line["text"])
            }
            "reasoning" => Happening::said(EventKind::Reasoning, &line["text"]),
            "tool_call" => Happening::action(&line["id"], &line["toolName"], &line["parameters"]),
            "tool_result" => Happening::result(
                &line["id"],
                line["isError"] == true,
                line.get("value").unwrap_or(&line["error"]["message"]),
            ),
            "error" => Happening::diagnostic("error", &text(&line["message"])),
            "completion" => Happening::completion(Verdict {
                answer: line["finalText"].as_str().map(String::from),
                tokens: Some(anthropic_tokens(&line["usage"])),
                ..Verdict::default()
            }),
            _ => return Vec::new(),
        }]
    }
}
