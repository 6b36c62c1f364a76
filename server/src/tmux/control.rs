//! A control-mode client: commands and pane output over one pipe, with no process per command.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::mpsc;
use tokio::time::timeout;
use uuid::Uuid;

use super::greeting::greet;
use super::wire::{Message, Parser};

const PATIENCE: Duration = Duration::from_secs(5);

pub struct Control {
    commands: OwnedWriteHalf,
    replies: mpsc::UnboundedReceiver<Result<String, String>>,
    sentinel: String,
}

impl Control {
    /// Attaches to a session. `notify` gets all but replies, and `None` when the client has ended.
    pub async fn attach(
        server: &Path,
        session_id: &str,
        mut notify: impl FnMut(Option<Message>) + Send + 'static,
    ) -> Result<Self> {
        // A control client sizes no window unless it asks to. With the flag `ignore-size`, tmux's work
        // for each new window would grow with the cube of the number of agents.
        let arguments = ["-C", "attach-session", "-E", "-t", session_id];
        let (line, stream) =
            timeout(PATIENCE, greet(server, &arguments)).await.context("tmux did not answer")??;
        let (output, commands) = stream.into_split();
        let (reply, replies) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let (mut parser, mut lines) = (Parser::default(), BufReader::new(output).split(b'\n'));
            let reading = async {
                while let Ok(Some(line)) = lines.next_segment().await {
                    match parser.push(&line) {
                        Some(Message::Reply(text)) => drop(reply.send(text)),
                        Some(message) => notify(Some(message)),
                        None => {}
                    }
                }
            };
            tokio::select! {
                () = reading => {}
                () = line.dismissed() => {}
                () = reply.closed() => return,
            }
            notify(None);
        });
        Ok(Self { commands, replies, sentinel: Uuid::new_v4().simple().to_string() })
    }

    /// Runs one line of commands and returns what they printed. After an error the connection may
    /// be out of step, and should be dropped.
    pub async fn run(&mut self, line: &str) -> Result<String> {
        timeout(PATIENCE, self.exchange(line)).await.context("tmux did not answer")?
    }

    async fn exchange(&mut self, line: &str) -> Result<String> {
        // A line gives any number of replies, so a command of its own marks the last.
        let lines = format!("{line}\ndisplay-message -p {}\n", self.sentinel);
        self.commands.write_all(lines.as_bytes()).await?;
        let mut printed = String::new();
        loop {
            match self.replies.recv().await.ok_or_else(|| anyhow!("tmux closed the connection"))? {
                Ok(text) if text.trim_end() == self.sentinel => return Ok(printed),
                Ok(text) => printed += &text,
                Err(text) => bail!("tmux: {}", text.trim()),
            }
        }
    }
}
