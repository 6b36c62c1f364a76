//! Giving an agent a worker, replacing it and letting it go.
//!
//! A detached agent has one only while accepted work or a caller needs it, in the background and
//! unannounced. So detaching never strands a request.

use std::time::Duration;

use anyhow::Result;
use houmao_api::activity::AgentState;
use houmao_api::attach::{Attach, GATEWAY_VARIABLES, GatewaySettings};
use houmao_api::gateway::ExecutionMode;
use tokio::time::Instant;

use super::Dispatcher;
use crate::authority::store::agents::Record;
use crate::authority::worker::Worker;
use crate::http::{ApiError, ApiResult};

/// A worker that lasts this long counts as sound, and its successor starts at once.
const SOUND_AFTER: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// How long a worker stays when it is no longer needed, for an exit status or token counts.
pub(super) const LINGER: Duration = Duration::from_secs(2);
const LONGEST_TIMING_SECONDS: f64 = 86_400.0;

pub fn check_attach(attach: &Attach) -> ApiResult<()> {
    for (name, seconds) in attach.tui_tracking_timings.unwrap_or_default().each_mut() {
        if seconds.is_some_and(|seconds| seconds <= 0.0 || seconds > LONGEST_TIMING_SECONDS) {
            return Err(ApiError::invalid(
                "invalid_timing",
                format!("`{name}` is above 0 and at most {LONGEST_TIMING_SECONDS}."),
            ));
        }
    }
    Ok(())
}

impl Dispatcher {
    pub async fn attach(&mut self, attach: Attach) -> ApiResult<()> {
        self.agent.standing().require_running()?;
        let mut record = self.record();
        let (before, settings) = (record.gateway.clone(), &mut record.gateway);
        let usual_mode =
            if before.detached { ExecutionMode::default() } else { before.execution_mode };
        (settings.detached, settings.execution_mode) =
            (false, attach.execution_mode.unwrap_or(usual_mode));
        let port = attach.gateway_port.filter(|port| *port != 0);
        settings.gateway_port = port.unwrap_or(before.gateway_port);
        let mut asked = attach.tui_tracking_timings.unwrap_or_default();
        for ((_, stored), (_, asked)) in
            settings.tui_tracking_timings.each_mut().into_iter().zip(asked.each_mut())
        {
            *stored = asked.or(*stored);
        }
        if *settings == before {
            return self.worker().await.map(drop);
        }
        self.release_worker().await;
        if let Err(error) = self.start_worker(record, port.is_some()).await {
            // The settings were not stored, so the next worker is like the last.
            self.start_over(&error).await;
            let _ = self
                .tend_worker()
                .await
                .inspect_err(|_| self.tend_worker_at = Some(Instant::now()));
            return Err(ApiError::conflict(
                "attach_failed",
                format!("The gateway did not start: {error:#}."),
            ));
        }
        Ok(())
    }

    pub async fn detach(&mut self) -> ApiResult<()> {
        let record = self.record();
        if record.gateway.detached || record.run.is_none() {
            return Ok(());
        }
        let gateway = GatewaySettings { detached: true, ..record.gateway.clone() };
        self.save_record(Record { gateway, ..record.clone() }).await?;
        self.release_worker().await;
        let _ = std::fs::remove_file(self.daemon.state.gateway_status(&record.id));
        if let Some(pane) = record.pane() {
            pane.set_variables(&GATEWAY_VARIABLES.map(|name| (name, None))).await?;
        }
        if let Err(error) = self.tend_worker().await {
            self.start_over(&error).await;
        }
        Ok(())
    }

    fn needs_a_worker(&self) -> bool {
        let standing = self.agent.standing();
        let has_work = standing.queued > 0 || !standing.active.is_empty();
        standing.condition.state.is_running() && (has_work || !standing.record.gateway.detached)
    }

    pub(super) fn plan_release(&mut self) {
        if !self.needs_a_worker() {
            self.tend_worker_at = Some(Instant::now() + LINGER);
        }
    }

    pub(super) async fn tend_worker(&mut self) -> Result<()> {
        self.tend_worker_at = None;
        if !self.needs_a_worker() {
            self.release_worker().await;
            return self.note_no_worker("the gateway is detached".into()).await;
        }
        if self.reports.is_none() {
            self.restart_worker().await?;
        }
        Ok(())
    }

    async fn restart_worker(&mut self) -> Result<()> {
        let started = self.start_worker(self.record(), false).await;
        if let Err(error) = &started {
            self.note_no_worker(format!("no gateway is watching: {error:#}")).await?;
        }
        started
    }

    /// Starts a worker, and settles every half-done request from its first report.
    async fn start_worker(&mut self, mut record: Record, insist_on_port: bool) -> Result<()> {
        let started = self.daemon.start_worker(&record, insist_on_port).await;
        self.attached_at = Instant::now();
        let (worker, mut reports) = started?;
        let first = reports.next().await?;
        if !record.gateway.detached {
            record.gateway.gateway_port = worker.client.address().port();
        }
        if record.gateway != self.record().gateway {
            self.save_record(record).await?;
        }
        (self.reports, self.awaited_revision, self.tend_worker_at) = (Some(reports), 0, None);
        self.agent.standing.send_modify(|standing| standing.worker = Some(worker));
        self.store_report(first, true).await
    }

    /// The agent's worker, which is started first if need be.
    pub async fn worker(&mut self) -> ApiResult<Worker> {
        if self.state() == AgentState::Stopped {
            return Err(self.agent.standing().not_running());
        }
        if self.reports.is_none()
            && let Err(error) = self.restart_worker().await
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

    pub(super) async fn release_worker(&mut self) {
        self.reports = None;
        let mut worker = None;
        self.agent.standing.send_modify(|standing| worker = standing.worker.take());
        if let Some(worker) = worker {
            worker.end().await;
        }
    }

    /// The one way to recover, whatever failed: a new worker's first report says how things stand.
    pub(super) async fn start_over(&mut self, error: &anyhow::Error) {
        let name = self.agent.standing().record.name.clone();
        self.release_worker().await;
        self.daemon.counters.gateway_replacements.inc();
        self.backoff = match self.attached_at.elapsed() >= SOUND_AFTER + self.backoff {
            true => Duration::ZERO,
            false => (self.backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF),
        };
        tracing::warn!(agent = name, error = format!("{error:#}"), after = ?self.backoff, "replacing the gateway");
        self.tend_worker_at = Some(Instant::now() + self.backoff);
        (self.has_work, self.upcoming) = (true, None);
    }
}
