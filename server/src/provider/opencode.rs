//! OpenCode: a plugin stands in for hooks, so that no port has to be opened.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use houmao_api::request::TokenUse;
use houmao_api::turn::EventKind;
use serde_json::{Map, Value, json};

use super::events::{Happening, Verdict, count, text};
use super::{Adapter, Invocation, LaunchContext, Variables};
use crate::run::{read_json, write_private};

const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";

pub struct OpenCode;

impl Adapter for OpenCode {
    fn invocation(&self, context: &LaunchContext) -> Result<Invocation> {
        let theirs = context.env.get(CONFIG_VARIABLE).map_or("{}", String::as_str);
        let mut config: Map<_, _> = serde_json::from_str(theirs)
            .with_context(|| format!("{CONFIG_VARIABLE} is not a JSON object"))?;
        let mut add = |list: &str, path: &Path| {
            let entries = config.entry(list).or_insert(json!([])).as_array_mut();
            entries
                .with_context(|| format!("`{list}` in {CONFIG_VARIABLE} is not a list"))
                .map(|entries| entries.push(json!(path)))
        };
        if let Some(path) = context.system_prompt_file()? {
            add("instructions", &path)?;
        }
        if !context.launch.is_headless() {
            let path = context.run.0.join("plugin.js");
            let source = include_str!("opencode-plugin.js").replace(
                r#"["houmaod", "RUN"]"#,
                &json!([context.houmaod, context.run.0]).to_string(),
            );
            write_private(&path, source.as_bytes())?;
            add("plugin", &path)?;
        }
        let arguments = [context.model_arguments(), context.launch.launcher_args.clone()].concat();
        Ok(Invocation {
            arguments,
            env: [(CONFIG_VARIABLE.into(), Value::from(config).to_string())].into(),
        })
    }

    fn usual_model(&self, env: &Variables, directory: &Path) -> Option<String> {
        let user = env
            .get("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or(env.get("HOME").map(|home| Path::new(home).join(".config")))?;
        let files = [directory.into(), user.join("opencode")]
            .map(|folder| read_json(&folder.join("opencode.json")).ok());
        let given =
            env.get(CONFIG_VARIABLE).and_then(|config| serde_json::from_str::<Value>(config).ok());
        [given].into_iter().chain(files).find_map(|config| Some(config?["model"].as_str()?.into()))
    }

    fn translate(&self, line: &Value) -> Vec<Happening> {
        let (part, state) = (&line["part"], &line["part"]["state"]);
        match line["type"].as_str().unwrap_or_default() {
            "step_start" => vec![Happening::session(&line["sessionID"])],
            "text" => vec![Happening::said(EventKind::Assistant, &part["text"])],
            "reasoning" => vec![Happening::said(EventKind::Reasoning, &part["text"])],
            "tool_use" => {
                let failed = state["status"] == "error";
                let mut events = vec![
                    Happening::action(&part["callID"], &part["tool"], &state["input"]),
                    Happening::result(
                        &part["callID"],
                        failed,
                        &state[if failed { "error" } else { "output" }],
                    ),
                ];
                events
                    .extend(failed.then(|| Happening::diagnostic("error", &text(&state["error"]))));
                events
            }
            "step_finish" => {
                let (used, cached) = (&part["tokens"], count(&part["tokens"]["cache"]["read"]));
                let tokens = TokenUse {
                    input_tokens: count(&used["input"]) + cached + count(&used["cache"]["write"]),
                    cached_input_tokens: cached,
                    output_tokens: count(&used["output"]) + count(&used["reasoning"]),
                    total_cost_usd: part["cost"].as_f64(),
                };
                if part["reason"] != "tool-calls" {
                    return vec![Happening::completion(Verdict {
                        tokens: Some(tokens),
                        ..Verdict::default()
                    })];
                }
                let mut step = Happening::noted(EventKind::Progress, &part["reason"]);
                step.data["usage"] = json!(tokens);
                vec![step]
            }
            "error" => {
                let error = text(line["error"]["data"].get("message").unwrap_or(&line["error"]));
                vec![
                    Happening::session(&line["sessionID"]),
                    Happening::completion(Verdict { error: Some(error), ..Verdict::default() }),
                ]
            }
            _ => Vec::new(),
        }
    }
}
