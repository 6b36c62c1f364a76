//! Creating and ending sessions and windows: rare enough for a tmux process each.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::process::Command;

use super::{PaneAddress, TAG_OPTION};
use crate::run::inherited_environment;

const PATIENCE: Duration = Duration::from_secs(10);
/// The size of a session until a person attaches.
const COLUMNS: &str = "120";
const ROWS: &str = "40";

/// A tmux server.
#[derive(Debug, Clone)]
pub enum Tmux {
    Default,
    Named(String),
    At(PathBuf),
}

/// A pane that may be anyone's. Its tag is empty unless it is an agent's or a gateway's.
pub struct FoundPane {
    pub address: PaneAddress,
    pub pid: i32,
    pub is_active: bool,
}

impl Tmux {
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command.env_clear().envs(inherited_environment()).stdin(Stdio::null());
        // Without -u, tmux replaces non-ASCII output when the locale is not UTF-8.
        command.kill_on_drop(true).arg("-u");
        match self {
            Self::Default => &mut command,
            Self::Named(name) => command.arg("-L").arg(name),
            Self::At(socket) => command.arg("-S").arg(socket),
        };
        command
    }

    /// Starts `program` in a new session, and returns its pane, its pid and the server's. The session gets the first
    /// of `names` that is free, or else the last with a number.
    pub async fn new_session(
        &self,
        names: &[String],
        tag: &str,
        directory: &Path,
        variables: &[(&str, String)],
        program: &[&OsStr],
    ) -> Result<(PaneAddress, i32, i32)> {
        let name = names.last().context("a session needs a name")?;
        for session_name in
            names.iter().cloned().chain((2..100).map(|number| format!("{name}-{number}")))
        {
            let target = format!("={session_name}:");
            let attempt = || {
                let mut command = self.command();
                command
                    .current_dir(directory)
                    .args([
                        "new-session",
                        "-d",
                        "-s",
                        &session_name,
                        "-n",
                        "agent",
                        "-x",
                        COLUMNS,
                        "-y",
                        ROWS,
                    ])
                    .args(variables.iter().map(|(name, value)| format!("-e{name}={value}")))
                    .args(["-P", "-F", "#{pane_id} #{pane_pid} #{pid} #{socket_path}", "--"])
                    .args(program)
                    .args([";", "set-option", "-p", "-t", &target, TAG_OPTION, tag])
                    .args([";", "set-option", "-p", "-t", &target, "remain-on-exit", "on"])
                    .args([";", "set-option", "-t", &target, "destroy-unattached", "off"]);
                output(command)
            };
            let mut reply = attempt().await;
            // The server exits when its last session ends, which can be just as we arrive.
            for _ in 0..10 {
                if reply.as_ref().is_err_and(|error| says(error, &["server exited"])) {
                    reply = attempt().await;
                }
            }
            let reply = match reply {
                Err(error) if says(&error, &["duplicate session"]) => continue,
                reply => reply?,
            };
            let [pane_id, pid, server, socket] = fields(&reply)?;
            let (pane_id, tag) = (pane_id.into(), tag.into());
            let pane = PaneAddress { socket: socket.into(), session_name, pane_id, tag };
            return Ok((pane, pid.parse()?, server.parse()?));
        }
        bail!("tmux has too many sessions named {name}")
    }

    /// The panes of the session with exactly this name.
    pub async fn panes_of(&self, session_name: &str) -> Result<Vec<FoundPane>> {
        let mut command = self.command();
        let format = format!(
            "#{{pane_id}} #{{pane_pid}} #{{pane_active}}#{{window_active}} #{{{TAG_OPTION}}} #{{session_name}}\n#{{socket_path}}"
        );
        command.args(["list-panes", "-a", "-F", &format]);
        let reply = match output(command).await {
            Err(error) if says(&error, NO_SERVER) => String::new(),
            reply => reply?,
        };
        let mut panes = Vec::new();
        for [pane, socket] in reply.lines().collect::<Vec<_>>().as_chunks().0 {
            let [pane_id, pid, active, tag, session] = fields(pane)?;
            let address = PaneAddress {
                socket: socket.into(),
                session_name: session.into(),
                pane_id: pane_id.into(),
                tag: tag.into(),
            };
            panes.extend((session == session_name).then_some(FoundPane {
                address,
                pid: pid.parse()?,
                is_active: active == "11",
            }));
        }
        Ok(panes)
    }

    async fn tagged(&self, tag: &str) -> Result<Vec<String>> {
        let mut command = self.command();
        let filter = format!("#{{m:{tag}*,#{{{TAG_OPTION}}}}}");
        command.args(["list-panes", "-a", "-f", &filter, "-F", "#{pane_id}"]);
        match output(command).await {
            Err(error) if says(&error, NO_SERVER) => Ok(Vec::new()),
            reply => {
                Ok(reply?.lines().filter(|line| line.starts_with('%')).map(String::from).collect())
            }
        }
    }

    /// Ends the panes whose tag begins with `tag`. Whatever a person added to the session stays.
    pub async fn kill_tagged(&self, tag: &str) -> Result<()> {
        for pane in self.tagged(tag).await? {
            let mut command = self.command();
            command.args(["kill-pane", "-t", &pane]);
            match output(command).await {
                Err(error) if !says(&error, NO_SERVER) && !says(&error, &["can't find"]) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

const NO_SERVER: &[&str] =
    &["no server running", "No such file or directory", "server exited", "no current target"];

impl PaneAddress {
    pub fn server(&self) -> Tmux {
        Tmux::At(self.socket.clone())
    }

    /// The id of the session that holds the pane now, or `None` if the pane is gone.
    pub async fn session_id(&self) -> Result<Option<String>> {
        let (mut command, format) =
            (self.server().command(), format!("#{{pane_id}} #{{{TAG_OPTION}}} #{{session_id}}"));
        command.args(["display-message", "-p", "-t", &self.pane_id, &format]);
        let reply = match output(command).await {
            Err(error) if says(&error, NO_SERVER) || says(&error, &["can't find"]) => {
                return Ok(None);
            }
            reply => reply?,
        };
        let ours = format!("{} {} ", self.pane_id, self.tag);
        Ok(reply.lines().find_map(|line| line.strip_prefix(&ours)).map(String::from))
    }

    /// Puts our tag on the pane, or takes it off.
    pub async fn mark(&self, as_ours: bool) -> Result<()> {
        if !as_ours && self.session_id().await?.is_none() {
            return Ok(());
        }
        let mut command = self.server().command();
        command
            .args([
                "set-option",
                if as_ours { "-p" } else { "-pu" },
                "-t",
                &self.pane_id,
                TAG_OPTION,
            ])
            .args(as_ours.then_some(&self.tag));
        output(command).await.map(drop)
    }

    /// Sets or removes variables of the pane's session, if the pane is still there.
    pub async fn set_variables(&self, variables: &[(&str, Option<String>)]) -> Result<()> {
        let Some(session_id) = self.session_id().await? else { return Ok(()) };
        let mut command = self.server().command();
        for (name, value) in variables {
            command
                .args(["set-environment", "-t", &session_id])
                .args(value.is_none().then_some("-u"))
                .arg(name)
                .args(value)
                .arg(";");
        }
        output(command).await.map(drop)
    }

    /// Starts `program` in a window at the end of the session. It closes when the program ends.
    /// Returns its pid.
    pub async fn open_window(
        &self,
        session_id: &str,
        name: &str,
        program: &[&OsStr],
    ) -> Result<i32> {
        let last = format!("{session_id}:{{end}}");
        let mut command = self.server().command();
        command
            .args(["new-window", "-d", "-a", "-t", &last, "-n", name, "-P", "-F", "#{pane_pid}"])
            .arg("--")
            .args(program)
            .args([
                ";",
                "set-option",
                "-p",
                "-t",
                &last,
                TAG_OPTION,
                &format!("{}-{name}", self.tag),
            ])
            .args([";", "set-option", "-p", "-t", &last, "remain-on-exit", "off"]);
        Ok(output(command).await?.trim().parse()?)
    }
}

pub(super) async fn output(mut command: Command) -> Result<String> {
    let finished = tokio::time::timeout(PATIENCE, command.output()).await;
    let output = finished.context("tmux did not answer")?.map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!(
            "tmux is not on the daemon's PATH. Install it, for example with `sudo apt install tmux`"
        ),
        _ => anyhow!("cannot run tmux: {error}"),
    })?;
    if !output.status.success() {
        bail!("tmux: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn says(error: &anyhow::Error, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| error.to_string().contains(phrase))
}

/// The fields of a reply's first line. The last takes the rest of the line.
pub(super) fn fields<const N: usize>(reply: &str) -> Result<[&str; N]> {
    let fields: Vec<_> = reply.lines().next().unwrap_or_default().splitn(N, ' ').collect();
    fields.try_into().map_err(|_| anyhow!("unexpected reply from tmux: {reply:?}"))
}
