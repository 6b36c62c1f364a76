//! `houmaod hook`, which the agent's CLI runs, and the log that it appends to.

use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use anyhow::Result;
use houmao_api::request::TokenUse;
use rustix::fs::FallocateFlags;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Ear, RunDir, write_private};
use crate::provider::Fingerprint;

const LOG: &str = "hooks.jsonl";
const FREED_IN_STEPS_OF: u64 = 1 << 20;

/// What a CLI's hook means to us. A profile maps the CLI's own names to these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HookKind {
    Started,
    Accepted,
    Finished,
    Failed,
    Interrupted,
    Status,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookEvent {
    Started,
    Accepted(Fingerprint),
    Finished { answer: Option<String> },
    Failed { error: Option<String> },
    Interrupted,
    Status { context_left_percent: Option<u8> },
}

/// The CLI's record of the conversation, and how long it was when the hook ran.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Transcript {
    pub path: PathBuf,
    pub length: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub event: HookEvent,
    pub conversation_id: Option<String>,
    pub turn_id: Option<String>,
    pub transcript: Option<Transcript>,
    pub tokens: Option<TokenUse>,
}

impl Hook {
    /// `None` for a subagent's hook, which says nothing about the main turn.
    fn from_payload(kind: HookKind, payload: &Value) -> Option<Self> {
        let text = |name: &str| payload[name].as_str().map(String::from);
        if text("agent_id").is_some() {
            return None;
        }
        let event = match kind {
            HookKind::Started => HookEvent::Started,
            HookKind::Accepted => HookEvent::Accepted(Fingerprint::of(payload["prompt"].as_str()?)),
            HookKind::Finished => HookEvent::Finished { answer: text("last_assistant_message") },
            HookKind::Failed => HookEvent::Failed {
                error: text("last_assistant_message").or_else(|| text("error")),
            },
            HookKind::Interrupted => HookEvent::Interrupted,
            HookKind::Status => {
                let left = payload["context_window"]["remaining_percentage"].as_f64();
                HookEvent::Status { context_left_percent: left.map(|left| left.round() as u8) }
            }
        };
        let transcript = text("transcript_path").map(|path| Transcript {
            length: std::fs::metadata(&path).map_or(0, |file| file.len()),
            path: path.into(),
        });
        let turn_id = text("prompt_id").or_else(|| text("turn_id"));
        Some(Self {
            event,
            conversation_id: text("session_id"),
            turn_id,
            transcript,
            tokens: TokenUse::deserialize(&payload["tokens"]).ok(),
        })
    }
}

/// Appends a hook to the log, whether or not a worker is there to hear of it.
pub fn record_hook(run: &RunDir, kind: HookKind, payload: &[u8]) -> Result<()> {
    let Some(hook) = Hook::from_payload(kind, &serde_json::from_slice(payload)?) else {
        return Ok(());
    };
    // One write, so that hooks cannot interleave. The first newline closes a torn line before it.
    let line = format!("\n{}\n", serde_json::to_string(&hook)?);
    OpenOptions::new().append(true).open(run.0.join(LOG))?.write_all(line.as_bytes())?;
    run.worker_bell().ring();
    Ok(())
}

/// The worker's end of the log.
pub struct HookLog {
    file: File,
    pub bell: Ear,
    freed: u64,
}

impl HookLog {
    pub(super) fn create(run: &RunDir) -> Result<()> {
        write_private(&run.0.join(LOG), b"")
    }

    pub fn open(run: &RunDir) -> Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(run.0.join(LOG))?;
        Ok(Self { file, bell: run.worker_bell().listen()?, freed: 0 })
    }

    /// The hooks from `offset` on, moving it past them.
    pub fn read(&mut self, offset: &mut u64) -> Result<Vec<Hook>> {
        let unread = self.file.metadata()?.len().saturating_sub(*offset);
        self.file.seek(SeekFrom::Start(*offset))?;
        let mut reader = BufReader::new((&self.file).take(unread));
        let (mut hooks, mut line) = (Vec::new(), Vec::new());
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            *offset += line.len() as u64;
            hooks.extend(serde_json::from_slice(&line).ok());
            line.clear();
        }
        Ok(hooks)
    }

    /// Gives back the disk space before `offset`. Hooks keep appending at the same offsets.
    pub fn free_before(&mut self, offset: u64) {
        if offset >= self.freed + FREED_IN_STEPS_OF {
            self.freed = offset;
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            // A file system without holes keeps the log until the agent stops.
            let _ = rustix::fs::fallocate(&self.file, punch, 0, offset);
        }
    }
}
