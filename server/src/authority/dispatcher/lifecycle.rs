//! Launching, stopping and removing an agent. Each step is stored before it is taken, so that a
//! restarted daemon can finish it.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::activity::{AgentState, Condition};
use houmao_api::agent::Launch;
use houmao_api::attach::{GATEWAY_VARIABLES, GatewaySettings};
use houmao_api::request::{Delivery, RequestKind, RequestState, Source};
use tokio::time::Instant;

use super::{Dispatcher, condition};
use crate::access::{Caller, new_token};
use crate::authority::adoption::Foundling;
use crate::authority::launch::{Plan, refused};
use crate::authority::post_office::bounce;
use crate::authority::store::agents::{self, Record, Run};
use crate::authority::store::requests::{self, NewRequest, Progress};
use crate::http::{ApiError, ApiResult};
use crate::link::Ending;
use crate::process::Process;
use crate::run::read_json;
use crate::tmux::PaneAddress;

/// How long an agent's processes get to end by themselves.
const GRACE: Duration = Duration::from_secs(3);
const STOPPED: &str = "The agent was stopped.";

impl Dispatcher {
    pub(super) async fn recover(&mut self) -> Result<()> {
        let record = self.record();
        match (&record.run, self.state()) {
            (None, _) | (Some(_), AgentState::Exited) => Ok(()),
            (Some(_), AgentState::Stopped) => self.tear_down().await,
            (Some(Run { pane: None, .. }), _) => {
                let mut care = self.agent.standing().care.clone();
                care.plan_relaunch(Timestamp::now(), false);
                self.save_care(care).await?;
                self.end_run(condition(AgentState::Exited, "its launch was cut short"), STOPPED)
                    .await
            }
            (Some(_), _) => {
                self.tend_worker_at = Some(Instant::now());
                self.daemon.write_manifest(&record)
            }
        }
    }

    pub(super) async fn save_record(&mut self, record: Record) -> Result<()> {
        let condition = self.agent.standing().condition.clone();
        self.save(record, condition).await
    }

    async fn save(&mut self, record: Record, condition: Condition) -> Result<()> {
        let write = self.daemon.store.write(|database| {
            Box::pin(async {
                agents::save(database, &record, &condition).await.map(|()| (record, condition))
            })
        });
        let (record, condition) = write.await?;
        let is_renamed = record.name != self.record().name;
        self.agent.standing.send_modify(|standing| {
            (standing.record, standing.condition) = (record.into(), condition)
        });
        if is_renamed {
            self.daemon.fleet.reindex(&self.agent.id);
        }
        Ok(())
    }

    pub async fn launch(&mut self, plan: Plan) -> ApiResult<()> {
        self.begin(async |this, before| this.start(plan, before).await).await
    }

    /// Stores a file's agent before its first launch, and follows a change of its name.
    pub async fn register(&mut self, name: String) -> ApiResult<()> {
        let record = self.record();
        if record.epoch == 0 || record.name != name {
            self.save_record(Record { name, ..record }).await?;
        }
        Ok(())
    }

    /// Its queue is kept.
    pub async fn start_again(&mut self, plan: Plan, even_if_running: bool) -> ApiResult<()> {
        let name = self.record().name;
        if self.state().is_running() && !even_if_running {
            let detail = format!(
                "The agent `{name}` is already running. Run `houmao stop {name}` first, or `houmao restart {name}`."
            );
            return Err(ApiError::conflict("already_running", detail));
        } else if self.state().is_running() {
            self.end_run(
                condition(AgentState::Exited, "it is being restarted"),
                "The agent was restarted.",
            )
            .await?;
        }
        self.launch(plan).await
    }

    pub async fn adopt(&mut self, foundling: Foundling) -> ApiResult<()> {
        self.begin(async |this, before| Ok(this.take_in(foundling, before).await?)).await
    }

    /// Leaves nothing behind if `start` fails.
    async fn begin(
        &mut self,
        start: impl AsyncFnOnce(&mut Self, Record) -> ApiResult<()>,
    ) -> ApiResult<()> {
        let before = self.record();
        if self.state().is_running() {
            let detail = format!(
                "The name `{0}` is in use by a running agent. Choose another, or run `houmao stop {0}`.",
                before.name
            );
            return Err(ApiError::conflict("name_in_use", detail));
        }
        let is_new = !self.agent.exists();
        let started = start(self, before).await;
        if started.is_err() && is_new {
            self.remove(true).await?;
        } else if started.is_err() && self.state().is_running() {
            self.mark_stopped("its launch failed").await?;
        }
        started
    }

    /// Stores a new run, before anything is started for it.
    async fn record_run(
        &mut self,
        before: Record,
        launch: Launch,
        run: &Run,
        adopted: bool,
    ) -> Result<Record> {
        self.tear_down().await?;
        let gateway = GatewaySettings { detached: adopted, ..before.gateway.clone() };
        let (name, run) = (launch.agent_name.clone(), Some(run.clone()));
        let record =
            Record { name, epoch: before.epoch + 1, launch, run, adopted, gateway, ..before };
        self.save(
            record.clone(),
            Condition {
                conversation_id: record.launch.resume.clone(),
                ..condition(AgentState::Starting, "no gateway has looked yet")
            },
        )
        .await?;
        self.daemon.write_manifest(&record)?;
        Ok(record)
    }

    pub(super) async fn start(&mut self, plan: Plan, before: Record) -> ApiResult<()> {
        let (daemon, launch, token) = (self.daemon.clone(), plan.launch.clone(), new_token());
        let mut run = Run::new(&token);
        let folder = daemon.state.run(&before.id, &run.id);
        folder.create()?;
        if let Err(error) = plan.prepare(&daemon, &before.id, &folder, &token) {
            remove_folder(&folder.0)?;
            return Err(refused(error));
        }
        let record = self.record_run(before, launch, &run, false).await?;
        daemon.tokens.grant(run.token_digest.clone(), Caller::Agent(record.id.clone()));

        let helper = if record.launch.is_headless() { "runner" } else { "exec" };
        let program = [daemon.houmaod.as_os_str(), helper.as_ref(), folder.0.as_os_str()];
        let (session, directory) =
            (record.session_names(), Path::new(&record.launch.working_directory));
        let variables = daemon.identity_variables(&record.id);
        let created =
            daemon.tmux.new_session(&session, &run.id, directory, &variables, &program).await;
        let (pane, pid, server) =
            created.map_err(|error| ApiError::unavailable(format!("{error:#}.")))?;
        tracing::info!(
            agent = record.name,
            tool = record.launch.tool,
            session = pane.session_name,
            pid,
            "launched"
        );
        (run.pane, run.process, run.tmux_server) =
            (Some(pane.clone()), Process::find(pid), Process::find(server));
        self.save_record(Record { run: Some(run), ..record.clone() }).await?;
        if let Some(panes) = &record.launch.tmux {
            pane.arrange(panes, directory).await?;
        }
        if let Some(text) = record.launch.first_prompt {
            self.agent
                .clone()
                .enqueue(NewRequest::new(Source::Prompt, RequestKind::Prompt, text))
                .await?;
        }
        self.worker().await.map(drop)
    }

    async fn take_in(
        &mut self,
        Foundling { launch, pane, process }: Foundling,
        before: Record,
    ) -> Result<()> {
        let run = Run::new(&new_token());
        let pane = PaneAddress { tag: run.id.clone(), ..pane.address };
        let run = Run { pane: Some(pane.clone()), process: Some(process), ..run };
        self.daemon.state.run(&before.id, &run.id).create()?;
        let record = self.record_run(before, launch, &run, true).await?;
        pane.mark(true).await?;
        tracing::info!(
            agent = record.name,
            tool = record.launch.tool,
            session = pane.session_name,
            "adopted"
        );
        pane.set_variables(
            &self.daemon.identity_variables(&record.id).map(|(name, value)| (name, Some(value))),
        )
        .await
    }

    /// Returns whether there was anything to stop.
    pub async fn stop(&mut self) -> ApiResult<bool> {
        if self.record().run.is_none() && self.state() == AgentState::Stopped {
            return Ok(false);
        }
        self.mark_stopped("it was stopped on request").await?;
        tracing::info!(agent = self.record().name, "stopped");
        Ok(true)
    }

    async fn mark_stopped(&mut self, evidence: &str) -> Result<()> {
        self.end_run(condition(AgentState::Stopped, evidence), STOPPED).await
    }

    async fn end_run(&mut self, after: Condition, detail: &str) -> Result<()> {
        let active = self.agent.standing().active.clone();
        for request in active.into_iter().filter(|_| self.reports.is_some()).collect::<Vec<_>>() {
            // The worker may be past answering. The request then ends unconfirmed.
            let _ = self.withdraw(request.id, Ending::new(RequestState::Cancelled, detail)).await;
        }
        self.release_worker().await;
        let before = self.agent.standing().clone();
        let after = Condition { conversation_id: before.condition.conversation_id, ..after };
        let interrupted = Ending::new(RequestState::Interrupted, detail);
        let ended = before
            .active
            .iter()
            .map(|it| Progress::ended(&it.id, interrupted.clone(), Delivery::Unconfirmed));
        self.store(ended.collect(), Vec::new(), Some((after, before.last_turn))).await?;
        self.tear_down().await
    }

    /// Ends what is left of the last launch. A stopped agent's queue goes with it.
    async fn tear_down(&mut self) -> Result<()> {
        let mut record = self.record();
        self.release_worker().await;
        self.tend_worker_at = None;
        if self.state() == AgentState::Stopped && self.agent.exists() {
            let id = record.id.clone();
            let cancel = self.daemon.store.write(|database| {
                Box::pin(async move {
                    requests::end_queued(
                        database,
                        &id,
                        None,
                        &Ending::new(RequestState::Cancelled, STOPPED),
                    )
                    .await
                })
            });
            let cancelled = cancel.await?;
            self.agent.standing.send_modify(|standing| standing.queued -= cancelled);
            let _ = self.agent.changes.send(None);
        }

        let Some(run) = record.run.take() else { return Ok(()) };
        if let Some(pane) = run.pane.as_ref().filter(|_| record.adopted) {
            let ours: Vec<_> = GATEWAY_VARIABLES
                .into_iter()
                .chain(self.daemon.identity_variables(&record.id).map(|(name, _)| name))
                .map(|name| (name, None))
                .collect();
            pane.set_variables(&ours).await?;
            // Once its CLI has ended, the pane is its owner's again.
            if run.process.as_ref().and_then(Process::handle).is_none() {
                pane.mark(false).await?;
            }
        }
        // Listed first: once a parent has ended, nothing ties its children to it.
        let mut family = run.process.as_ref().map(Process::family).unwrap_or_default();
        // An earlier daemon's worker may still be there.
        family.extend(
            read_json::<Process>(&self.daemon.state.run(&record.id, &run.id).worker_lock()).ok(),
        );
        let tmux = run.pane.as_ref().map_or_else(|| self.daemon.tmux.clone(), |pane| pane.server());
        let closed = tmux.kill_tagged(&run.id).await;
        Process::end_all(&family, GRACE).await;
        if run.pane.is_some() {
            closed?;
        }
        self.daemon.tokens.revoke(&run.token_digest);
        remove_folder(&self.daemon.state.run(&record.id, &run.id).0)?;
        let _ = std::fs::remove_file(self.daemon.state.gateway_status(&record.id));
        self.save_record(record).await
    }

    /// Deletes the agent with its history.
    pub async fn remove(&mut self, force: bool) -> ApiResult<()> {
        let Record { id, name, .. } = self.record();
        if self.state().is_running() && !force {
            let detail = format!(
                "The agent `{name}` is running. Run `houmao stop {name}` first, or pass `--force`."
            );
            return Err(ApiError::conflict("still_running", detail));
        }
        self.stop().await?;
        remove_folder(&self.daemon.state.agent(&id))?;
        let record = self.record();
        let deletion = self.daemon.store.write(|database| {
            Box::pin(async move {
                let told = bounce(database, &record).await?;
                agents::delete(database, &record.id).await.map(|()| told)
            })
        });
        self.daemon.announce_mail(&deletion.await?);
        self.daemon.fleet.forget(&id);
        self.removed = true;
        Ok(())
    }
}

fn remove_folder(path: &Path) -> Result<()> {
    if path.exists() {
        std::fs::remove_dir_all(path)?;
    }
    Ok(())
}
