//! Claude Code: hooks and a status line through `--settings`, and its status file.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use houmao_api::request::TokenUse;
use procfs::process::Process;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Adapter, LaunchContext, Signal, Usage, transcript_rows};
use crate::run::{HookKind, Transcript, read_json, write_json, write_private};

pub struct Claude;

impl Adapter for Claude {
    fn arguments(&self, context: &LaunchContext) -> Result<Vec<String>> {
        let LaunchContext { launch, run, .. } = context;
        let (theirs, mut settings) = take_settings(context)?;
        let hooks = settings.entry("hooks").or_insert(json!({}));
        let hooks = hooks.as_object_mut().context("`hooks` in --settings is not an object")?;
        for (event, kind) in &context.profile.hooks {
            let ours =
                json!({"hooks": [{"type": "command", "command": context.hook_command(*kind)?}]});
            let groups = hooks.entry(event).or_insert(json!([])).as_array_mut();
            groups.with_context(|| format!("`{event}` in --settings is not a list"))?.push(ours);
        }
        let status_line = status_line(context, settings.remove("statusLine"))?;
        settings.insert("statusLine".into(), status_line);

        // Files, because arguments are limited in size and anyone can read them.
        let mut arguments = Vec::new();
        let mut pass = |flag: &str, value: &OsStr| {
            arguments.extend([flag.to_owned(), value.to_string_lossy().into_owned()]);
        };
        let path = run.0.join("settings.json");
        write_json(&path, &settings)?;
        pass("--settings", path.as_ref());
        if let Some(model) = &launch.model {
            pass("--model", model.as_ref());
        }
        if let Some(prompt) = &launch.system_prompt {
            let path = run.0.join("system-prompt.md");
            write_private(&path, prompt.as_bytes())?;
            pass("--append-system-prompt-file", path.as_ref());
        }
        Ok([arguments, theirs].concat())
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
        let sum = |count: fn(&Counts) -> u64| replies.values().map(count).sum();
        let tokens = TokenUse {
            input_tokens: sum(|counts| {
                counts.input_tokens
                    + counts.cache_creation_input_tokens
                    + counts.cache_read_input_tokens
            }),
            cached_input_tokens: sum(|counts| counts.cache_read_input_tokens),
            output_tokens: sum(|counts| counts.output_tokens),
        };
        Usage { tokens: (!replies.is_empty()).then_some(tokens), context_left_percent: None }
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
    usage: Option<Counts>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    input_tokens: u64,
    cache_creation_input_tokens: u64,
    cache_read_input_tokens: u64,
    output_tokens: u64,
}

fn config_folder(variable: impl Fn(&str) -> Option<PathBuf>) -> Option<PathBuf> {
    variable("CLAUDE_CONFIG_DIR").or_else(|| Some(variable("HOME")?.join(".claude")))
}

/// Parts the caller's arguments from their `--settings`, of which the CLI reads only one.
fn take_settings(context: &LaunchContext) -> Result<(Vec<String>, Map<String, Value>)> {
    let (mut others, mut settings) = (Vec::new(), Map::new());
    let mut arguments = context.launch.launcher_args.iter();
    while let Some(argument) = arguments.next() {
        let value = match argument.split_once('=') {
            Some(("--settings", value)) => value,
            _ if argument == "--settings" => arguments.next().context("--settings has no value")?,
            _ => {
                others.push(argument.clone());
                continue;
            }
        };
        settings = if value.trim_start().starts_with('{') {
            serde_json::from_str(value).context("--settings is not valid JSON")?
        } else {
            read_json(&Path::new(&context.launch.working_directory).join(value))?
        };
    }
    Ok((others, settings))
}

/// Only the status line is told how much context is left. Ours takes the place of the user's, so
/// it runs theirs and shows what that prints.
fn status_line(context: &LaunchContext, from_arguments: Option<Value>) -> Result<Value> {
    let project = Path::new(&context.launch.working_directory).join(".claude");
    let user = config_folder(|name| context.env.get(name).map(PathBuf::from));
    let files = [project.join("settings.local.json"), project.join("settings.json")];
    let mut files = files.into_iter().chain(user.map(|folder| folder.join("settings.json")));
    let theirs = from_arguments.or_else(|| {
        files.find_map(|path| read_json::<Map<_, _>>(&path).ok()?.remove("statusLine"))
    });
    let mut line = theirs.filter(Value::is_object).unwrap_or(json!({"type": "command"}));
    let mut command = context.hook_command(HookKind::Status)?;
    if let Some(theirs) = line["command"].as_str() {
        command = format!("{command} --pass-on | (\n{theirs}\n)");
    }
    line["command"] = command.into();
    Ok(line)
}
