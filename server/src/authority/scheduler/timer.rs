//! A timer runs one `houmao` command, at most once.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result};
use houmao_api::job::TimerState;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use crate::authority::Daemon;
use crate::authority::store::timers::{self, Command};

const MOST_OUTPUT: u64 = 64 << 10;

impl Daemon {
    /// Our client, and the flag that points it at this daemon.
    pub(super) fn client(&self) -> (PathBuf, Option<String>) {
        let is_usual = self.address == (Ipv4Addr::LOCALHOST, houmao_api::DEFAULT_PORT).into();
        let flag = match self.address.ip() == Ipv4Addr::LOCALHOST {
            true => format!("--pair-port={}", self.address.port()),
            false => format!("--pair-url={}", self.instance.api_base_url),
        };
        (self.houmaod.with_file_name("houmao"), (!is_usual).then_some(flag))
    }

    async fn execute(&self, command: Command) -> Result<(TimerState, String)> {
        let ((client, flag), (reader, writer)) = (self.client(), std::io::pipe()?);
        let mut child = tokio::process::Command::new(&client)
            .args(flag)
            .args(command.arguments)
            .envs(command.variables)
            .current_dir(&command.directory)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()
            .with_context(|| {
                format!("Cannot run {} in {}", client.display(), command.directory.display())
            })?;
        let mut output = Vec::new();
        Receiver::from_owned_fd(reader.into())?.take(MOST_OUTPUT).read_to_end(&mut output).await?;
        let state =
            if child.wait().await?.success() { TimerState::Completed } else { TimerState::Failed };
        Ok((state, String::from_utf8_lossy(&output).into()))
    }

    pub(super) async fn run_timer(self: Arc<Self>, id: i64, command: Command) {
        let (state, output) = self
            .execute(command)
            .await
            .unwrap_or_else(|error| (TimerState::Failed, format!("{error:#}")));
        let store = self.store.write(move |database| {
            Box::pin(async move {
                timers::end(database, Some(id), TimerState::Running, state, Some(&output)).await
            })
        });
        if let Err(error) = store.await {
            tracing::error!(timer = id, %error, "cannot store how a timer ended");
        }
    }
}
