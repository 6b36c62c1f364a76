//! The one task that changes an agent. It decides which request goes next, and stores what the
//! worker reports. Everything else asks it.

mod attachment;
mod coalescing;
mod delivery;
mod lifecycle;
mod relaunch;
mod settlement;
mod vigil;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::activity::{AgentState, Condition, Hold};
use tokio::time::{Instant, sleep_until};

pub use self::attachment::check_attach;
use self::vigil::Vigil;
use super::agent::Agent;
use super::sources::Due;
use super::store::agents::Record;
use super::worker::Reports;
use super::{Daemon, PAUSE_AFTER_ERROR, wait_until};
use crate::link::Report;
use crate::mailbox::Inbox;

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
    /// What falls due by itself. `None` until it has been read again.
    upcoming: Option<Vec<Due>>,
    /// When to start a worker, or to let one go.
    tend_worker_at: Option<Instant>,
    attached_at: Instant,
    backoff: Duration,
    has_delivered: bool,
    vigil: Vigil,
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
            upcoming: None,
            tend_worker_at: None,
            attached_at: Instant::now(),
            backoff: Duration::ZERO,
            has_delivered: false,
            vigil: Vigil::default(),
            removed: false,
        }
    }

    pub(super) async fn run(mut self, mut inbox: Inbox<Self>) {
        let mut outcome = self.recover().await;
        while !self.removed {
            if let Err(error) = outcome {
                self.start_over(&error).await;
            }
            let review_at = self.review().await.unwrap_or_else(|error| {
                tracing::error!(error = format!("{error:#}"), "cannot review an agent");
                Some(Timestamp::now() + PAUSE_AFTER_ERROR)
            });
            let (tend_at, may_deliver, due) =
                (self.tend_worker_at, self.may_deliver(), self.next_due());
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
                () = self.agent.sources_changed.notified() => {
                    self.upcoming = None;
                    Ok(())
                }
                () = std::future::ready(()), if self.upcoming.is_none() && self.reports.is_some() => self.read_upcoming().await,
                Some(due) = async { wait_until(due.map(|due| due.at)).await; due } => self.deliver_due(due).await,
                () = wait_until(review_at) => self.act_if_due().await,
            };
        }
    }

    fn state(&self) -> AgentState {
        self.agent.standing().condition.state
    }

    fn record(&self) -> Record {
        Record::clone(&self.agent.standing().record)
    }
}

async fn next(reports: &mut Option<Reports>) -> Result<Report> {
    match reports {
        Some(reports) => reports.next().await,
        None => std::future::pending().await,
    }
}
