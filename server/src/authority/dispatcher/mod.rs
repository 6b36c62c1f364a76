//! The one task that changes an agent. It decides which request goes next, and stores what the
//! worker reports. Everything else asks it.

mod delivery;
mod lifecycle;
mod settlement;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::activity::{AgentState, Condition, Hold};
use tokio::time::{Instant, sleep_until};

use super::Daemon;
use super::agent::Agent;
use super::worker::{Reports, Worker};
use crate::http::{ApiError, ApiResult};
use crate::link::Report;
use crate::mailbox::Inbox;

/// A worker that lasts this long counts as sound, and its successor starts at once.
const SOUND_AFTER: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// How long a worker stays with an agent that has exited, to learn its status and show its screen.
const LINGER: Duration = Duration::from_secs(2);

pub struct Dispatcher {
    daemon: Arc<Daemon>,
    agent: Arc<Agent>,
    reports: Option<Reports>,
    /// The last report that was stored, and the one that a new request has to wait for.
    revision: u64,
    awaited_revision: u64,
    /// Receipts that are stored, which the worker has yet to be told.
    stored: Vec<String>,
    /// The queue may hold something that has not been looked for.
    has_work: bool,
    /// When to attach a worker, or to let that of an exited agent go.
    tend_worker_at: Option<Instant>,
    attached_at: Instant,
    backoff: Duration,
    removed: bool,
}

/// A condition that the daemon knows without a worker.
pub fn condition(state: AgentState, evidence: impl Into<String>) -> Condition {
    let held_by = Some(match state {
        AgentState::Starting => Hold::Starting,
        AgentState::Exited | AgentState::Stopped => Hold::NotRunning,
        _ => Hold::Unknown,
    });
    Condition {
        state,
        since: Timestamp::now(),
        evidence: evidence.into(),
        held_by,
        ..Condition::default()
    }
}

impl Dispatcher {
    pub(super) fn new(daemon: Arc<Daemon>, agent: Arc<Agent>) -> Self {
        Self {
            daemon,
            agent,
            reports: None,
            revision: 0,
            awaited_revision: 0,
            stored: Vec::new(),
            has_work: true,
            tend_worker_at: None,
            attached_at: Instant::now(),
            backoff: Duration::ZERO,
            removed: false,
        }
    }

    pub(super) async fn run(mut self, mut inbox: Inbox<Self>) {
        let mut outcome = self.recover().await;
        while !self.removed {
            if let Err(error) = outcome {
                self.start_over(&error).await;
            }
            let (tend_at, may_deliver) = (self.tend_worker_at, self.may_deliver());
            outcome = tokio::select! {
                biased;
                report = next(&mut self.reports) => match report {
                    Ok(report) => self.store_report(report, false).await,
                    Err(error) => Err(error),
                },
                () = std::future::ready(()), if may_deliver => self.deliver_next().await,
                Some(job) = inbox.recv() => {
                    job(&mut self).await;
                    Ok(())
                }
                () = sleep_until(tend_at.unwrap_or(self.attached_at)), if tend_at.is_some() => {
                    self.tend_worker().await
                }
                () = self.agent.enqueued.notified() => {
                    self.has_work = true;
                    Ok(())
                }
            };
        }
    }

    fn state(&self) -> AgentState {
        self.agent.standing().condition.state
    }

    async fn tend_worker(&mut self) -> Result<()> {
        self.tend_worker_at = None;
        match (self.state().is_running(), self.reports.is_some()) {
            (true, false) => self.attach().await,
            (true, true) => Ok(()),
            (false, _) => {
                self.release_worker().await;
                Ok(())
            }
        }
    }

    /// Starts a worker, and settles every half-done request from its first report.
    async fn attach(&mut self) -> Result<()> {
        let record = self.agent.standing().record.clone();
        let started = self.daemon.start_worker(&record).await;
        self.attached_at = Instant::now();
        let (worker, mut reports) = match started {
            Ok(started) => started,
            Err(error) => {
                self.note_no_worker(&error).await?;
                return Err(error);
            }
        };
        let first = reports.next().await?;
        (self.reports, self.awaited_revision, self.tend_worker_at) = (Some(reports), 0, None);
        self.agent.standing.send_modify(|standing| standing.worker = Some(worker));
        self.store_report(first, true).await
    }

    pub async fn attached_worker(&mut self) -> ApiResult<Worker> {
        if self.state() == AgentState::Stopped {
            return Err(self.agent.standing().not_running());
        }
        if self.reports.is_none()
            && let Err(error) = self.attach().await
        {
            self.start_over(&error).await;
            return Err(ApiError::unavailable(format!("The agent has no gateway: {error:#}.")));
        }
        self.agent
            .standing()
            .worker
            .clone()
            .ok_or_else(|| ApiError::unavailable("The gateway has ended."))
    }

    async fn release_worker(&mut self) {
        self.reports = None;
        let mut worker = None;
        self.agent.standing.send_modify(|standing| worker = standing.worker.take());
        if let Some(worker) = worker {
            worker.end().await;
        }
    }

    /// The one way to recover, whatever failed: a new worker's first report says how things stand.
    async fn start_over(&mut self, error: &anyhow::Error) {
        let name = self.agent.standing().record.name.clone();
        self.release_worker().await;
        self.backoff = match self.attached_at.elapsed() >= SOUND_AFTER + self.backoff {
            true => Duration::ZERO,
            false => (self.backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF),
        };
        tracing::warn!(agent = name, error = format!("{error:#}"), after = ?self.backoff, "replacing the gateway");
        self.tend_worker_at = Some(Instant::now() + self.backoff);
        self.has_work = true;
    }
}

async fn next(reports: &mut Option<Reports>) -> Result<Report> {
    match reports {
        Some(reports) => reports.next().await,
        None => std::future::pending().await,
    }
}
