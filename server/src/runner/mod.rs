//! `houmaod runner`: what a headless agent's pane runs. It starts a process for each turn that the
//! worker orders, and keeps its output and its outcome in files. It needs no daemon and no worker.

mod output;
mod tally;

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use houmao_api::Timestamp;
use houmao_api::request::{Delivery, RequestState, TokenUse};
use houmao_api::turn::Artifact;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::process::Command;
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, sleep_until, timeout};

use self::output::{Recorder, Tap};
use self::tally::Cause;
use crate::link::Ending;
use crate::process::Process;
use crate::provider::Provider;
use crate::run::{Ear, Program, RunDir, read_json, write_json};

/// How long a process that has given its result may stay, in silence.
const AFTER_THE_RESULT: Duration = Duration::from_secs(10);
/// How long each signal gets before a stronger one.
const GRACE: Duration = Duration::from_secs(2);
/// A child that was left in the background can hold the pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// The folder of one turn, which is kept with its request.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TurnDir(pub PathBuf);

impl TurnDir {
    pub fn prompt(&self) -> PathBuf {
        self.0.join("prompt")
    }

    pub fn artifact(&self, artifact: Artifact) -> PathBuf {
        self.0.join(artifact.to_string())
    }

    /// A canonical event a line.
    pub fn events(&self) -> PathBuf {
        self.0.join("events.jsonl")
    }

    /// Exists once the turn is to be interrupted.
    pub fn interrupt(&self) -> PathBuf {
        self.0.join("interrupt")
    }

    pub fn progress(&self) -> PathBuf {
        self.0.join("progress.json")
    }
}

/// The latest turn that the worker has asked for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub request_id: String,
    pub turn: TurnDir,
    pub tool: String,
    pub arguments: Vec<String>,
    pub is_command: bool,
    pub longest_silence: Duration,
}

/// Written before the process is started, so that no turn is run twice.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub started_at: Timestamp,
    pub delivery: Delivery,
    pub process: Option<Process>,
    pub conversation_id: Option<String>,
    pub tokens: Option<TokenUse>,
    pub ended: Option<(Ending, Timestamp)>,
}

struct Runner {
    run: RunDir,
    program: Program,
    orders: Ear,
    control_c: unix::Signal,
}

pub async fn serve(run: RunDir) -> Result<()> {
    let (program, orders) = (read_json(&run.program())?, run.runner_bell().listen()?);
    let mut runner =
        Runner { run, program, orders, control_c: unix::signal(SignalKind::interrupt())? };
    println!("This agent is headless. Its turns show here; Ctrl+C interrupts one.");
    loop {
        if let Some(order) = read_json::<Order>(&runner.run.order())
            .ok()
            .filter(|order| !order.turn.progress().exists())
        {
            runner.take_turn(&order).await?;
        } else {
            tokio::select! {
                () = runner.orders.rung() => {}
                _ = runner.control_c.recv() => {}
            }
        }
    }
}

impl Runner {
    fn report(&self, order: &Order, progress: &Progress) -> Result<()> {
        write_json(&order.turn.progress(), progress)?;
        self.run.worker_bell().ring();
        Ok(())
    }

    async fn take_turn(&mut self, order: &Order) -> Result<()> {
        let mut progress = Progress {
            started_at: Timestamp::now(),
            delivery: Delivery::None,
            process: None,
            conversation_id: None,
            tokens: None,
            ended: None,
        };
        write_json(&order.turn.progress(), &progress)?;
        let ending = match self.follow(order, &mut progress).await {
            Ok(ending) => ending,
            Err(error) => {
                Process::end_all(
                    &progress.process.iter().flat_map(Process::family).collect::<Vec<_>>(),
                    GRACE,
                )
                .await;
                Ending::new(RequestState::Failed, format!("{error:#}."))
            }
        };
        output::show(&format!(
            "── {} {}\n",
            ending.state,
            ending.detail.as_deref().unwrap_or_default()
        ));
        progress.ended = Some((ending, Timestamp::now()));
        self.report(order, &progress)?;
        // The request has the prompt.
        Ok(std::fs::remove_file(order.turn.prompt())?)
    }

    async fn follow(&mut self, order: &Order, progress: &mut Progress) -> Result<Ending> {
        let mut recorder = Recorder::begin(order, Provider::named(&order.tool)?)?;
        let mut command = Command::from(self.program.command(&order.arguments));
        command
            .stdin(File::open(order.turn.prompt())?)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let mut child = command
            .spawn()
            .with_context(|| format!("Cannot run {}", self.program.path.display()))?;
        let group = child
            .id()
            .and_then(|pid| Pid::from_raw(pid.cast_signed()))
            .context("the CLI has no pid")?;
        (progress.delivery, progress.process) =
            (Delivery::Unconfirmed, Process::find(group.as_raw_pid()));
        self.report(order, progress)?;
        let mut stdout = Tap::new(child.stdout.take(), order, Artifact::Stdout)?;
        let mut stderr = Tap::new(child.stderr.take(), order, Artifact::Stderr)?;

        let (mut heard_at, mut cause, mut stopping) =
            (Instant::now(), None, None::<(Instant, Vec<Process>)>);
        let status: Option<ExitStatus> = loop {
            cause = cause.or(order.turn.interrupt().exists().then_some(Cause::Interrupted));
            if cause.is_some() && stopping.is_none() {
                stopping = Some((
                    Instant::now() + GRACE,
                    progress.process.iter().flat_map(Process::family).collect(),
                ));
                // The gentlest signal lets a CLI save its conversation.
                let _ = kill_process_group(group, Signal::INT);
            }
            let (patience, overdue) = match recorder.tally.has_result() {
                true => (AFTER_THE_RESULT.min(order.longest_silence), Cause::Lingered),
                false => (order.longest_silence, Cause::Silent(order.longest_silence)),
            };
            tokio::select! {
                count = stdout.read() => heard_at = stdout.pass_on(count?, &mut recorder).map(|()| Instant::now())?,
                count = stderr.read() => heard_at = stderr.pass_on(count?, &mut recorder).map(|()| Instant::now())?,
                status = child.wait() => break Some(status?),
                () = self.orders.rung() => {}
                _ = self.control_c.recv() => cause = cause.or(Some(Cause::Interrupted)),
                () = sleep_until(stopping.as_ref().map_or(heard_at + patience, |(deadline, _)| *deadline)) => {
                    if cause.replace(cause.unwrap_or(overdue)).is_some() {
                        break None;
                    }
                }
            }
            let news = (recorder.tally.delivery(), &recorder.tally.conversation_id);
            if news != (progress.delivery, &progress.conversation_id) {
                (progress.delivery, progress.conversation_id) = (news.0, news.1.clone());
                self.report(order, progress)?;
            }
        };
        if let Some((_, family)) = stopping {
            Process::end_all(&family, GRACE).await;
            let _ = kill_process_group(group, Signal::KILL);
        }
        let status = if let Some(status) = status { status } else { child.wait().await? };
        for tap in [&mut stdout, &mut stderr] {
            let drained = async {
                while tap.is_open() {
                    let count = tap.read().await?;
                    tap.pass_on(count, &mut recorder)?;
                }
                anyhow::Ok(())
            };
            timeout(LAST_OUTPUT, drained).await.unwrap_or(Ok(()))?;
            tap.close(&mut recorder)?;
        }
        let tally = recorder.end();
        (progress.delivery, progress.tokens) = (tally.delivery(), tally.tokens);
        progress.conversation_id.clone_from(&tally.conversation_id);
        Ok(tally.ending(
            cause,
            status.code().unwrap_or(-status.signal().unwrap_or_default()),
            order.is_command,
        ))
    }
}
