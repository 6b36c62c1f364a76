//! A turn's output: kept byte for byte, translated into events and shown in the pane.

use std::fs::File;
use std::io::{BufWriter, Read, Write};

use anyhow::Result;
use houmao_api::turn::{Artifact, EventKind, EventPayload, Narrator, TurnEvent};
use houmao_api::{Timestamp, harmless};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Order;
use super::tally::Tally;
use crate::provider::{Happening, Provider};

/// A longer line is kept but not read, which bounds the memory of a turn.
const LONGEST_LINE: usize = 16 << 20;
const LONGEST_RAW: usize = 64 << 10;
const LONGEST_DIAGNOSTIC: usize = 4000;
/// tmux would slow a turn that printed more.
const MOST_SHOWN: usize = 1 << 20;

pub fn show(text: &str) {
    let mut pane = std::io::stdout();
    let _ = pane.write_all(harmless(text).as_bytes()).and_then(|()| pane.flush());
}

/// One of the CLI's pipes, and its file.
pub struct Tap {
    pipe: Option<Box<dyn AsyncRead + Unpin>>,
    artifact: Artifact,
    file: File,
    chunk: Vec<u8>,
    line: Vec<u8>,
}

impl Tap {
    pub fn new(
        pipe: Option<impl AsyncRead + Unpin + 'static>,
        order: &Order,
        artifact: Artifact,
    ) -> Result<Self> {
        let (pipe, file) =
            (pipe.map(|pipe| Box::new(pipe) as _), File::create(order.turn.artifact(artifact))?);
        Ok(Self { pipe, artifact, file, chunk: vec![0; 64 << 10], line: Vec::new() })
    }

    pub fn is_open(&self) -> bool {
        self.pipe.is_some()
    }

    /// Returns how much has come. Once the pipe has closed, this never returns.
    pub async fn read(&mut self) -> Result<usize> {
        let Some(pipe) = &mut self.pipe else { return std::future::pending().await };
        Ok(pipe.read(&mut self.chunk).await?)
    }

    pub fn pass_on(&mut self, count: usize, recorder: &mut Recorder) -> Result<()> {
        self.pipe.take_if(|_| count == 0);
        self.file.write_all(&self.chunk[..count])?;
        for piece in self.chunk[..count].split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(&piece[..piece.len().min(LONGEST_LINE - self.line.len())]);
            if piece.ends_with(b"\n") {
                recorder.take(self.artifact, &self.line)?;
                self.line.clear();
            }
        }
        recorder.flush()
    }

    /// Takes a last line that has no end.
    pub fn close(&mut self, recorder: &mut Recorder) -> Result<()> {
        recorder.take(self.artifact, &self.line)?;
        recorder.flush()
    }
}

pub struct Recorder {
    pub tally: Tally,
    provider: &'static Provider,
    events: BufWriter<File>,
    narrator: Narrator,
    shown: usize,
}

impl Recorder {
    pub fn begin(order: &Order, provider: &'static Provider) -> Result<Self> {
        let mut start = Vec::new();
        File::open(order.turn.prompt())?.take(400).read_to_end(&mut start)?;
        show(&format!(
            "\n> {}\n",
            String::from_utf8_lossy(&start).trim_end().replace('\n', "\n  ")
        ));
        let events = BufWriter::new(File::create(order.turn.events())?);
        Ok(Self {
            tally: Tally::default(),
            provider,
            events,
            narrator: Narrator::new(false),
            shown: 0,
        })
    }

    fn take(&mut self, artifact: Artifact, line: &[u8]) -> Result<()> {
        let json = (artifact == Artifact::Stdout)
            .then(|| serde_json::from_slice::<Value>(line).ok())
            .flatten()
            .filter(Value::is_object);
        let happenings = match &json {
            Some(json) => {
                let known =
                    Some(self.provider.adapter.translate(json)).filter(|known| !known.is_empty());
                known.unwrap_or_else(|| {
                    vec![Happening::noted(EventKind::Passthrough, &json["type"])]
                })
            }
            None if line.trim_ascii().is_empty() => return Ok(()),
            None => {
                let text = String::from_utf8_lossy(&line[..line.len().min(LONGEST_DIAGNOSTIC)]);
                vec![Happening::diagnostic(
                    if artifact == Artifact::Stdout { "warning" } else { "stderr" },
                    text.trim_end(),
                )]
            }
        };
        for happening in happenings {
            self.tally.count(&happening, json.is_some());
            let Happening { kind, message, data } = happening;
            let payload = EventPayload {
                provider: Some(self.provider.name.into()),
                session_id: self.tally.conversation_id.clone(),
                provider_event_type: Some(
                    json.as_ref()
                        .and_then(|json| json["type"].as_str())
                        .unwrap_or(artifact.into())
                        .into(),
                ),
                data,
                raw: json.as_ref().filter(|_| line.len() <= LONGEST_RAW).cloned(),
            };
            let event = TurnEvent {
                kind,
                message,
                turn_index: 0,
                timestamp_utc: Timestamp::now(),
                payload,
            };
            serde_json::to_writer(&mut self.events, &event)?;
            self.events.write_all(b"\n")?;
            if let Some(text) =
                (self.shown < MOST_SHOWN).then(|| self.narrator.tell(&event)).flatten()
            {
                show(&text[..text.floor_char_boundary(MOST_SHOWN - self.shown)]);
                self.shown += text.len();
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.events.flush()?)
    }

    pub fn end(mut self) -> Tally {
        show(if self.shown < MOST_SHOWN {
            self.narrator.end()
        } else {
            "\n… `houmao agents turn events` has the rest.\n"
        });
        self.tally
    }
}
