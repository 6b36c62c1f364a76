//! Starting a gateway worker, and calling it.

use std::collections::HashMap;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::http::HeaderMap;
use futures_util::future::OptionFuture;
use houmao_api::agent::{AGENT_ID_VARIABLE, MANIFEST_VARIABLE, MEMORY_VARIABLES, Manifest};
use houmao_api::contract::Backend;
use houmao_api::gateway::{
    Connectivity, Execution, ExecutionMode, GatewayHealth, GatewayStatus, Recovery,
    RequestAdmission, SurfaceEligibility,
};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, Lines};
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio::time::timeout;
use uuid::Uuid;

use super::repository::session_names;
use super::store::agents::Record;
use super::{Daemon, memory};
use crate::http::{self, ApiError, ApiResult, Client};
use crate::link::{self, Assignment, Hello, Reply, Report};
use crate::process::{Handle, Process};
use crate::provider::Provider;
use crate::run::{create_private_dir, write_json};

/// `houmao-mgr` gives up after 15 seconds.
const PATIENCE: Duration = Duration::from_secs(12);

const LONGEST_SILENCE: Duration = Duration::from_secs(1800);

/// The workers that have been started and have yet to say hello.
#[derive(Default)]
pub struct Tickets(Mutex<HashMap<String, oneshot::Sender<Hello>>>);

impl Tickets {
    /// Returns whether anyone was waiting for this worker.
    pub fn redeem(&self, hello: Hello) -> bool {
        let waiting = self.0.lock().remove(&hello.ticket);
        waiting.is_some_and(|waiting| waiting.send(hello).is_ok())
    }
}

#[derive(Clone)]
pub struct Worker {
    pub client: Client,
    pub process: Process,
}

impl Worker {
    pub async fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> ApiResult<Reply<T>> {
        let silent = |_| ApiError::unavailable("The gateway did not answer in time.");
        timeout(PATIENCE, self.client.post(path, body)).await.map_err(silent)?
    }

    pub async fn end(self) {
        Process::end_all(&[self.process], Duration::from_millis(500)).await;
    }
}

pub struct Reports(Lines<Box<dyn AsyncBufRead + Send + Unpin>>);

impl Reports {
    /// An error means that the worker is gone.
    pub async fn next(&mut self) -> Result<Report> {
        Ok(serde_json::from_str(&self.0.next_line().await?.context("the gateway has ended")?)?)
    }
}

impl Record {
    /// The status of a gateway that is not attached. A worker fills in its own part.
    pub fn gateway_status(&self) -> GatewayStatus {
        GatewayStatus {
            attach_identity: self.id.clone(),
            backend: self.backend(),
            tmux_session_name: self.session_name(),
            gateway_health: GatewayHealth::NotAttached,
            managed_agent_connectivity: Connectivity::Unavailable,
            managed_agent_recovery: Recovery::Idle,
            request_admission: RequestAdmission::BlockedUnavailable,
            terminal_surface_eligibility: SurfaceEligibility::Unknown,
            active_execution: Execution::Idle,
            execution_mode: self.gateway.execution_mode,
            queue_depth: 0,
            gateway_host: None,
            gateway_port: None,
            gateway_tmux_window_id: None,
            gateway_tmux_window_index: None,
            gateway_tmux_pane_id: None,
            managed_agent_instance_epoch: self.epoch,
            managed_agent_instance_id: self.run.as_ref().map(|run| run.id.clone()),
        }
    }

    pub fn backend(&self) -> Backend {
        match self.launch.is_headless() {
            true => {
                format!("{}_headless", self.launch.tool).parse().unwrap_or(Backend::ClaudeHeadless)
            }
            false => Backend::LocalInteractive,
        }
    }

    pub fn session_names(&self) -> Vec<String> {
        session_names(&self.name, self.file_id.as_deref())
    }

    pub fn session_name(&self) -> String {
        self.pane()
            .map_or_else(|| self.session_names().swap_remove(0), |pane| pane.session_name.clone())
    }
}

impl Daemon {
    pub(super) fn write_manifest(&self, record: &Record) -> Result<()> {
        let (agent_id, agent_name) = (record.id.clone(), record.name.clone());
        let manifest =
            Manifest { agent_id, agent_name, api_base_url: self.instance.api_base_url.clone() };
        create_private_dir(memory::paths(&self.state.agent(&record.id)).pages_dir.as_ref())?;
        write_json(&self.state.manifest(&record.id), &manifest)
    }

    /// The variables by which a program finds an agent, its daemon and its memory.
    pub(super) fn identity_variables(&self, agent_id: &str) -> [(&'static str, String); 5] {
        let (paths, [root, memo, pages]) =
            (memory::paths(&self.state.agent(agent_id)), MEMORY_VARIABLES);
        let manifest = self.state.manifest(agent_id).display().to_string();
        [
            (AGENT_ID_VARIABLE, agent_id.into()),
            (MANIFEST_VARIABLE, manifest),
            (root, paths.memory_root),
            (memo, paths.memo_file),
            (pages, paths.pages_dir),
        ]
    }

    /// Starts a worker, which ends any earlier one before it reads the ledger.
    pub(super) async fn start_worker(
        &self,
        record: &Record,
        insist_on_port: bool,
    ) -> Result<(Worker, Reports)> {
        let _turn = self.worker_starts.acquire().await?;
        let ticket = Uuid::new_v4().to_string();
        let (greeted, hello) = oneshot::channel();
        self.tickets.0.lock().insert(ticket.clone(), greeted);
        let started = async {
            let pid = self.spawn_worker(record, &ticket, insist_on_port).await?;
            let handle = Process::find(pid).and_then(|process| process.handle());
            let hello = tokio::select! {
                biased;
                hello = hello => hello?,
                _ = OptionFuture::from(handle.as_ref().map(Handle::ended)) => bail!("it ended as it started"),
            };
            let (process, address) = hello.listening.map_err(|why| anyhow!(why))?;
            let worker = Worker { client: Client::new("gateway", address), process };
            let reports = worker.client.get(link::REPORTS, HeaderMap::new()).await;
            let reports = reports.map_err(|error| anyhow!(error.problem.detail))?;
            Ok((worker, Reports(http::lines(reports))))
        };
        let started = timeout(PATIENCE, started).await;
        self.tickets.0.lock().remove(&ticket);
        started.context("the gateway did not start")?
    }

    async fn spawn_worker(
        &self,
        record: &Record,
        ticket: &str,
        insist_on_port: bool,
    ) -> Result<i32> {
        let (run, pane) =
            record.run.as_ref().zip(record.pane()).context("the agent has no pane")?;
        // Without a session there is still evidence to settle, which a background worker can do.
        let settings = &record.gateway;
        let wants_a_window =
            !settings.detached && settings.execution_mode == ExecutionMode::TmuxAuxiliaryWindow;
        let session_id = if wants_a_window { pane.session_id().await? } else { None };
        let execution_mode = match session_id {
            Some(_) => ExecutionMode::TmuxAuxiliaryWindow,
            None => ExecutionMode::DetachedProcess,
        };
        let (launch, (profile, source)) =
            (&record.launch, Provider::named(&record.launch.tool)?.profile(&self.overrides)?);
        let assignment = Assignment {
            ticket: ticket.into(),
            agent_name: record.name.clone(),
            tool: record.launch.tool.clone(),
            profile: source,
            primer: launch.system_prompt.clone().filter(|_| profile.system_prompt_in_first_message),
            turns: self.state.turns(&record.id),
            longest_silence: launch
                .silence_timeout_seconds
                .map_or(LONGEST_SILENCE, Duration::from_secs_f64),
            pane: pane.clone(),
            process: run.process.clone(),
            trust: launch.trust,
            keep_model: launch.keep_model,
            conversation_id: launch.resume.clone(),
            timings: settings.tui_tracking_timings.into(),
            status: GatewayStatus { execution_mode, ..record.gateway_status() },
            daemon: self.address,
            port: if settings.detached { 0 } else { settings.gateway_port },
            insist_on_port,
            status_file: (!settings.detached).then(|| self.state.gateway_status(&record.id)),
        };
        let folder = self.state.run(&record.id, &run.id);
        write_json(&folder.assignment(), &assignment)?;

        let program = [self.houmaod.as_os_str(), "gateway".as_ref(), folder.0.as_os_str()];
        match session_id {
            Some(session_id) => pane.open_window(&session_id, "gateway", &program).await,
            None => {
                let mut command = Command::new(program[0]);
                command
                    .args(&program[1..])
                    .stdin(Stdio::null())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null());
                Ok(command
                    .spawn()
                    .context("cannot start the gateway")?
                    .id()
                    .unwrap_or_default()
                    .cast_signed())
            }
        }
    }
}
