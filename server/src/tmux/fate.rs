//! How a pane's program ended.

use std::time::Duration;

use anyhow::Result;

use super::PaneAddress;
use super::session::{fields, output};
use crate::process::Process;

/// tmux reads a pane's last output, and learns its status, a moment after the end.
const LOOKS: usize = 40;
const BETWEEN_LOOKS: Duration = Duration::from_millis(25);

pub enum Fate {
    /// The status is as a shell gives it: 128 and the number for a signal.
    Ended {
        status: Option<i32>,
        last_words: String,
    },
    Gone,
}

impl PaneAddress {
    pub async fn fate(&self, process: Option<&Process>) -> Fate {
        for _ in 0..LOOKS {
            match self.session_id().await {
                Ok(None) => return Fate::Gone,
                Ok(Some(_)) => {
                    if let Ok(Some(fate)) = self.remains(process).await {
                        return fate;
                    }
                }
                Err(_) => break,
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
        Fate::Ended { status: None, last_words: String::new() }
    }

    async fn remains(&self, process: Option<&Process>) -> Result<Option<Fate>> {
        let (mut command, pane) = (self.server().command(), self.pane_id.as_str());
        let format = "#{pane_dead} #{pane_dead_status} #{pane_dead_signal}";
        command.args([
            "display-message",
            "-p",
            "-t",
            pane,
            format,
            ";",
            "capture-pane",
            "-pJ",
            "-S",
            "-5",
            "-t",
            pane,
        ]);
        let printed = output(command).await?;
        let [dead, status, signal] = fields(&printed)?;
        let by_signal = signal.parse().ok().map(|signal: i32| 128 + signal);
        // tmux can miss the signal that tells it to collect the status.
        let status =
            status.parse().ok().or(by_signal).or(process.and_then(Process::uncollected_status));
        let rows = printed.lines().skip(1).filter(|row| !row.starts_with("Pane is dead"));
        let last_words = Vec::from_iter(rows).join("\n");
        Ok((dead == "1" && status.is_some()).then_some(Fate::Ended { status, last_words }))
    }
}
