//! Gemini CLI. It takes no hooks for one launch, so its title tells its state and its transcript
//! has the answer.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use houmao_api::request::TokenUse;
use houmao_api::turn::EventKind;
use serde_json::Value;

use super::events::{Happening, Verdict, count, text};
use super::{
    Adapter, Clues, Fingerprint, Invocation, LaunchContext, Recollection, transcript_rows,
};
use crate::link::Ending;
use crate::run::Transcript;

/// More than the rows of any one turn that is worth searching.
const TAIL_BYTES: u64 = 16 << 20;

pub struct Gemini;

impl Adapter for Gemini {
    fn invocation(&self, context: &LaunchContext) -> Result<Invocation> {
        Ok([context.model_arguments(), context.launch.launcher_args.clone()].concat().into())
    }

    fn keeps_records(&self) -> bool {
        true
    }

    fn recall(&self, clues: &Clues) -> Option<Recollection> {
        let process = procfs::process::Process::new(clues.pid).ok()?;
        let (env, directory) = (process.environ().ok()?, process.cwd().ok()?);
        let home = env.get(OsStr::new("GEMINI_CLI_HOME")).or(env.get(OsStr::new("HOME")))?;
        let is_ours = |project: &PathBuf| {
            std::fs::read_to_string(project.join(".project_root"))
                .is_ok_and(|root| Path::new(root.trim()) == directory)
        };
        let since = SystemTime::UNIX_EPOCH
            + Duration::from_millis(clues.submitted_at.millis().try_into().ok()?);
        let chats = entries(&Path::new(home).join(".gemini/tmp"))
            .filter(is_ours)
            .flat_map(|project| entries(&project.join("chats")));
        let recent = chats.filter(|chat| {
            chat.metadata().and_then(|file| file.modified()).is_ok_and(|modified| modified >= since)
        });
        let mut found: Vec<_> = recent.filter_map(|chat| last_turn(chat, clues.prompt)).collect();
        // Another agent in this folder may have been given the same prompt.
        if found.len() > 1 {
            found.retain(|turn| turn.conversation_id.as_deref() == clues.conversation_id);
        }
        found.pop()
    }

    fn translate(&self, line: &Value) -> Vec<Happening> {
        let (stats, error) = (&line["stats"], &line["error"]["message"]);
        vec![match line["type"].as_str().unwrap_or_default() {
            "init" => Happening::session(&line["session_id"]),
            "message" if line["role"] == "assistant" => {
                Happening::said(EventKind::Assistant, &line["content"])
            }
            "tool_use" => {
                Happening::action(&line["tool_id"], &line["tool_name"], &line["parameters"])
            }
            "tool_result" => Happening::result(
                &line["tool_id"],
                line["status"] != "success",
                line.get("output").unwrap_or(error),
            ),
            "error" => Happening::diagnostic(
                line["severity"].as_str().unwrap_or("error"),
                &text(&line["message"]),
            ),
            "result" => Happening::completion(Verdict {
                error: (line["status"] != "success").then(|| text(error)),
                tokens: Some(tokens(
                    &stats["input_tokens"],
                    &stats["cached"],
                    &stats["output_tokens"],
                )),
                ..Verdict::default()
            }),
            _ => return Vec::new(),
        }]
    }
}

fn tokens(input: &Value, cached: &Value, output: &Value) -> TokenUse {
    TokenUse {
        input_tokens: count(input),
        cached_input_tokens: count(cached),
        output_tokens: count(output),
        total_cost_usd: None,
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The transcript's last turn, if it began with `prompt`.
fn last_turn(path: PathBuf, prompt: &Fingerprint) -> Option<Recollection> {
    let whole = Transcript { length: 0, path };
    let conversation_id =
        transcript_rows::<Value>(&whole).next()?["sessionId"].as_str().map(String::from);
    let tail = Transcript {
        length: whole.path.metadata().ok()?.len().saturating_sub(TAIL_BYTES),
        ..whole
    };
    // A reply is written again under its id as it grows.
    let mut replies: Option<Vec<Value>> = None;
    for row in transcript_rows::<Value>(&tail) {
        match (row["type"].as_str(), row["content"][0]["text"].as_str(), &mut replies) {
            (Some("user"), Some(said), _) => {
                replies = prompt.is_within(&Fingerprint::of(said)).then(Vec::new)
            }
            (Some("gemini"), _, Some(replies)) => {
                replies.retain(|earlier| earlier["id"] != row["id"]);
                replies.push(row);
            }
            _ => {}
        }
    }
    let replies = replies?;
    let used = replies
        .iter()
        .map(|reply| &reply["tokens"])
        .map(|used| tokens(&used["input"], &used["cached"], &used["output"]));
    Some(Recollection {
        ending: Ending::completed(Some(text(&replies.last()?["content"]))),
        tokens: used.reduce(TokenUse::plus),
        conversation_id,
    })
}
