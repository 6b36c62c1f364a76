//! Carrying out one run. Each request has a key made of the run and the step, so a restarted
//! daemon goes through the same steps and sends nothing twice.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use houmao_api::Timestamp;
use houmao_api::activity::{AgentState, Hold};
use houmao_api::agent::Launch;
use houmao_api::gateway::{ChatMode, ChatSession};
use houmao_api::job::{JobKind, JobRun, RunState};
use houmao_api::request::{Request, RequestState, Source};

use crate::agent_files::jobs::Work;
use crate::authority::agent::Agent;
use crate::authority::repository::Occasion;
use crate::authority::store::requests::{self, NewRequest};
use crate::authority::store::runs::{self, Orders, Verdict};
use crate::authority::{Daemon, wait_until};
use crate::http::{ApiError, ApiResult};
use crate::link::Ending;

/// How long an interrupted turn gets to end before the timeout is recorded without it.
const WINDING_DOWN: Duration = Duration::from_secs(5);
pub const NEW_CONVERSATION: ChatSession = ChatSession { mode: ChatMode::New, id: None };

pub struct Run {
    pub daemon: Arc<Daemon>,
    pub agent: Arc<Agent>,
    pub record: JobRun,
    pub orders: Orders,
}

/// A request as it stood when the run stopped waiting for it.
pub struct Reply {
    pub request: Request,
    pub cut_short: Option<Cut>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    Timeout,
    Dialog,
}

impl Reply {
    pub fn verdict(&self) -> Verdict {
        let (state, detail) = match (self.cut_short, self.request.state) {
            (Some(Cut::Timeout), _) => {
                (RunState::TimedOut, Some("It passed its time limit and was interrupted.".into()))
            }
            (Some(Cut::Dialog), _) => {
                (RunState::Failed, Some("A dialog is open and needs an answer.".into()))
            }
            (None, RequestState::Completed) => (RunState::Completed, None),
            (None, RequestState::Expired) => (RunState::Expired, self.request.detail.clone()),
            (None, state) => (
                RunState::Failed,
                self.request.detail.clone().or(Some(format!("Its request was {state}."))),
            ),
        };
        Verdict { state, detail, answer: self.request.answer.clone() }
    }
}

impl Run {
    pub fn spawn(daemon: &Arc<Daemon>, record: JobRun, orders: Orders) {
        let named = Launch { agent_name: orders.job.agent_name.clone(), ..Launch::default() };
        let launch = orders.approval.launch.as_ref().unwrap_or(&named);
        let agent =
            daemon.reserve(launch, Some((Path::new(&orders.repository), &orders.key.file_id)));
        let mut run = Self { daemon: daemon.clone(), agent, record, orders };
        tokio::spawn(async move {
            // At shutdown the run is left as it stands, for the next daemon.
            let shutdown = run.daemon.shutdown.clone();
            while let Some(Err(error)) = shutdown.run_until_cancelled(run.carry_out()).await {
                tracing::error!(
                    run = run.record.run_id,
                    error = error.problem.detail,
                    "cannot store a run"
                );
                tokio::time::sleep(super::PAUSE_AFTER_ERROR).await;
            }
        });
    }

    async fn carry_out(&mut self) -> ApiResult<()> {
        let id = self.record.run_id;
        let mut verdict = None;
        if self.record.state == RunState::Running {
            verdict = Some(
                self.work()
                    .await
                    .unwrap_or_else(|error| Verdict::new(RunState::Failed, error.problem.detail)),
            );
        }
        // The next run waits until this one's turn is known to be over.
        let last = self.record.request_id.clone();
        let lingers =
            self.agent.standing().active.iter().any(|active| Some(&active.id) == last.as_ref());
        let (orders, record) = (self.orders.clone(), self.record.clone());
        let store = self.daemon.store.write(move |database| {
            Box::pin(async move {
                if let Some(verdict) = verdict {
                    runs::judge(database, id, &verdict).await?;
                    super::heartbeat::pace(database, &orders, &record, &verdict).await?;
                }
                if lingers { Ok(()) } else { runs::end(database, id).await }
            })
        });
        store.await?;
        if let Some(request_id) = last.filter(|_| lingers) {
            let _ = self.follow(&request_id, None, false).await;
            self.daemon.store.write(move |database| Box::pin(runs::end(database, id))).await?;
        }
        Ok(())
    }

    async fn work(&mut self) -> ApiResult<Verdict> {
        if !self.orders.job.enabled {
            return Ok(Verdict::new(RunState::Skipped, "It or its agent is disabled."));
        }
        if self.agent.standing().record.epoch == 0 {
            let name = self.orders.job.agent_name.clone();
            self.agent.ask(|dispatcher| Box::pin(dispatcher.register(name))).await?;
        }
        let (task, clear_context) = match self.orders.job.work.clone() {
            Work::Beat(beat) => return self.beat(&beat).await,
            Work::Task { task, clear_context } => (task, clear_context),
        };
        if let Some(verdict) = self.overlap().await? {
            return Ok(verdict);
        }
        let request_id = match self.asked("task").await? {
            Some(id) => id,
            None => {
                let text = task.read().map_err(|why| {
                    ApiError::invalid("invalid_task", format!("Not run: {why:#}."))
                })?;
                let was_running = self.is_running();
                if !was_running {
                    self.start(Occasion { even_if_running: false, resume: false }).await?;
                }
                self.send("task", text, (clear_context && was_running).then_some(NEW_CONVERSATION))
                    .await?
            }
        };
        Ok(self.follow(&request_id, self.orders.job.limit()?, false).await?.verdict())
    }

    pub fn is_running(&self) -> bool {
        self.agent.standing().condition.state.is_running()
    }

    /// Expires an earlier run that still waits in the queue. One that has begun stops this one.
    pub async fn overlap(&self) -> ApiResult<Option<Verdict>> {
        let ahead = runs::ahead_of(
            &mut *self.daemon.store.reader().await?,
            self.record.run_id,
            &self.orders,
        )
        .await?;
        for earlier in ahead.into_iter().filter(|_| self.record.request_id.is_none()) {
            if let Some(id) = earlier.request_id {
                let ending = Ending::new(
                    RequestState::Expired,
                    "The agent could not take it before the job's next slot.",
                );
                if self.record.slot.is_some() {
                    self.withdraw(&id, ending).await?;
                }
                let state = self.agent.request(&id).await?.state;
                if state == RequestState::Expired
                    || (state.has_ended() && earlier.kind == JobKind::Schedule)
                {
                    continue;
                }
            }
            let state =
                if self.record.slot.is_some() { RunState::Missed } else { RunState::Skipped };
            return Ok(Some(Verdict::new(
                state,
                format!("Run {} of this job was still going.", earlier.run_id),
            )));
        }
        Ok(None)
    }

    pub async fn start(&self, occasion: Occasion) -> ApiResult<()> {
        let launch = self
            .orders
            .approval
            .launch
            .clone()
            .map_err(|why| ApiError::invalid("invalid_agent_file", why))?;
        let trust = self.agent.standing().record.launch.trust;
        match self
            .daemon
            .run(&self.agent, Launch { keep_model: true, trust, ..launch }, occasion)
            .await
        {
            Err(error) if error.problem.code == "already_running" => Ok(()),
            started => started,
        }
    }

    fn key(&self, step: &str) -> String {
        format!("houmao-run-{}-{step}", self.record.run_id)
    }

    /// The request of a step that was already taken.
    pub async fn asked(&self, step: &str) -> ApiResult<Option<String>> {
        Ok(requests::with_key(&self.daemon.store.readers, &self.agent.id, &self.key(step)).await?)
    }

    pub async fn send(
        &mut self,
        step: &str,
        text: String,
        session: Option<ChatSession>,
    ) -> ApiResult<String> {
        let source = if self.record.kind == JobKind::Heartbeat {
            Source::Heartbeat
        } else {
            Source::Schedule
        };
        let new = self.agent.check_request(source, text, session, None, Some(self.key(step)))?;
        let new = NewRequest { origin: Some(self.record.job.clone()), ..new };
        self.agent.clone().enqueue(new).await?.into_id()
    }

    async fn withdraw(&self, id: &str, ending: Ending) -> ApiResult<bool> {
        let id = id.to_owned();
        self.agent.ask(|dispatcher| Box::pin(dispatcher.withdraw(id, ending))).await
    }

    /// Waits for a request to end. `limit` counts from when it was submitted.
    pub async fn follow(
        &mut self,
        id: &str,
        limit: Option<Duration>,
        minds_dialogs: bool,
    ) -> ApiResult<Reply> {
        if self.record.request_id.replace(id.into()).as_deref() != Some(id) {
            let (run_id, agent_id, id) = (self.record.run_id, self.agent.id.clone(), id.to_owned());
            let note = self.daemon.store.write(move |database| {
                Box::pin(async move { runs::note_request(database, run_id, &agent_id, &id).await })
            });
            note.await?;
        }
        let (mut changes, mut standing) =
            (self.agent.changes.subscribe(), self.agent.standing.subscribe());
        loop {
            let state = standing.borrow_and_update().condition.state;
            let request = self.agent.request(id).await?;
            let ends_at = request
                .submitted_at
                .zip(limit)
                .map(|(at, limit)| Timestamp::from_millis(at.millis() + limit.as_millis() as i64));
            let is_overdue =
                ends_at.is_some_and(|at| at <= request.ended_at.unwrap_or_else(Timestamp::now));
            if request.state.has_ended() {
                let timed_out = is_overdue && request.state == RequestState::Interrupted;
                return Ok(Reply { request, cut_short: timed_out.then_some(Cut::Timeout) });
            } else if minds_dialogs && request.held_by == Some(Hold::Dialog) {
                self.withdraw(id, Ending::new(RequestState::Cancelled, "A dialog was open."))
                    .await?;
                return Ok(Reply { request, cut_short: Some(Cut::Dialog) });
            } else if is_overdue {
                return self.interrupt(id).await;
            } else if state == AgentState::Exited {
                let id = id.to_owned();
                self.agent.ask(|dispatcher| Box::pin(dispatcher.give_up_if_exited(id))).await?;
            }
            tokio::select! {
                _ = changes.recv() => {}
                _ = standing.changed() => {}
                () = wait_until(ends_at) => {}
            }
        }
    }

    async fn interrupt(&self, id: &str) -> ApiResult<Reply> {
        let (agent, ours, key) =
            (self.agent.clone(), id.to_owned(), self.key(&format!("stop-{id}")));
        let interruption = self.agent.ask(|dispatcher| {
            Box::pin(async move {
                // The next turn is someone else's.
                let is_ours = agent.standing().active.iter().any(|active| active.id == ours);
                if is_ours { dispatcher.interrupt(Some(key)).await.map(drop) } else { Ok(()) }
            })
        });
        if let Err(error) = interruption.await {
            tracing::warn!(
                run = self.record.run_id,
                error = error.problem.detail,
                "cannot interrupt a run"
            );
        }
        let deadline = tokio::time::Instant::now() + WINDING_DOWN;
        let request =
            self.agent.request_when(id, deadline, |request| request.state.has_ended()).await?;
        Ok(Reply { request, cut_short: Some(Cut::Timeout) })
    }
}
