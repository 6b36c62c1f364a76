//! Handing a request to the worker. It is stored as `delivering` first, so that after a crash the
//! worker's receipt, or the lack of one, says whether it was typed.

use anyhow::{Result, anyhow};
use houmao_api::activity::Hold;
use houmao_api::gateway::AdmissionPolicy;
use houmao_api::request::{Delivery, RequestState, Source};

use super::Dispatcher;
use crate::authority::store::requests::{self, Active, Inserted, NewRequest, Progress};
use crate::http::{ApiError, ApiResult};
use crate::link::{self, Ending, Refusal, Submission};

fn refusal_error(refusal: &Refusal) -> ApiError {
    match refusal {
        Refusal::Held(Hold::NotRunning) => ApiError::unavailable("The agent is not running."),
        Refusal::Held(hold) => {
            ApiError::conflict("not_ready", format!("Not sent: {}.", hold.explanation()))
        }
        Refusal::PendingInput => ApiError::conflict(
            "pending_input",
            "Not sent: another prompt is on its way into the agent.",
        ),
        Refusal::Impossible(why) => ApiError::invalid("dispatch_failed", why),
    }
}

impl Dispatcher {
    pub(super) fn may_deliver(&self) -> bool {
        let standing = self.agent.standing();
        self.has_work
            && standing.queued > 0
            && standing.active.is_empty()
            && standing.condition.held_by.is_none()
            && self.reports.is_some()
            && self.revision >= self.awaited_revision
    }

    pub(super) async fn deliver_next(&mut self) -> Result<()> {
        let id = self.agent.id.clone();
        let claim = self
            .daemon
            .store
            .write(|database| Box::pin(async move { requests::claim(database, &id).await }));
        let Some((request, prompt)) = claim.await? else {
            self.has_work = false;
            return Ok(());
        };
        self.agent.standing.send_modify(|standing| {
            standing.queued -= 1;
            standing.active.push(request.clone());
        });
        self.submit(&request, prompt, AdmissionPolicy::ReadyOnly).await.map(drop)
    }

    async fn submit(
        &mut self,
        request: &Active,
        prompt: String,
        admission: AdmissionPolicy,
    ) -> Result<Option<Refusal>> {
        let worker =
            self.agent.standing().worker.clone().ok_or(anyhow!("the gateway has ended"))?;
        let stored = std::mem::take(&mut self.stored);
        let submission = Submission { request_id: request.id.clone(), prompt, admission, stored };
        let reply = worker.call::<Result<(), Refusal>>(link::SUBMIT, &submission).await;
        let reply = reply.map_err(|error| anyhow!(error.problem.detail))?;
        self.awaited_revision = reply.revision;
        let Err(refusal) = reply.value else { return Ok(None) };
        let progress = if request.source == Source::Direct
            || matches!(refusal, Refusal::Impossible(_))
        {
            let ending = Ending::new(RequestState::Failed, refusal_error(&refusal).problem.detail);
            Progress::ended(&request.id, ending, Delivery::None)
        } else {
            Progress::to(&request.id, RequestState::Queued)
        };
        self.store(vec![progress], Vec::new(), None).await?;
        Ok(Some(refusal))
    }

    /// Delivers a prompt now, or refuses where a queued one would wait.
    pub async fn deliver_now(
        &mut self,
        new: NewRequest,
        admission: AdmissionPolicy,
    ) -> ApiResult<Inserted> {
        let id = self.agent.id.clone();
        if new.idempotency_key.is_some() {
            let mut reader = self.daemon.store.readers.acquire().await?;
            if let Some(earlier) = requests::earlier(&mut reader, &id, &new).await? {
                return Ok(earlier);
            }
        }
        self.agent.standing().require_running()?;
        self.attached_worker().await?;
        if let Some(refusal) = self.foreseeable_refusal(admission) {
            return Err(refusal_error(&refusal));
        }

        let (source, prompt, state) = (new.source, new.prompt.clone(), RequestState::Delivering);
        let insert = self.daemon.store.write(move |database| {
            Box::pin(async move { requests::insert(database, &id, &new, state).await })
        });
        let inserted = insert.await?;
        let Inserted::New(id) = &inserted else { return Ok(inserted) };
        let request = Active { id: id.clone(), source, state };
        self.agent.standing.send_modify(|standing| standing.active.push(request.clone()));
        match self.submit(&request, prompt, admission).await {
            Ok(Some(refusal)) => return Err(refusal_error(&refusal)),
            Ok(None) => {}
            // The next worker's receipt says what became of it.
            Err(error) => self.start_over(&error).await,
        }
        Ok(inserted)
    }

    fn foreseeable_refusal(&self, admission: AdmissionPolicy) -> Option<Refusal> {
        let standing = self.agent.standing();
        let typing = standing.active.iter().any(|active| active.state == RequestState::Delivering);
        match (admission, standing.condition.held_by) {
            (AdmissionPolicy::ReadyOnly, Some(hold)) => Some(Refusal::Held(hold)),
            (AdmissionPolicy::ReadyOnly, None) => (standing.queued > 0
                || !standing.active.is_empty())
            .then_some(Refusal::Held(Hold::Queue)),
            (_, None | Some(Hold::Working)) => typing.then_some(Refusal::PendingInput),
            (_, Some(hold)) => Some(Refusal::Held(hold)),
        }
    }

    /// Ends a request that has not been submitted. Returns whether it did.
    pub async fn withdraw(&mut self, id: String, ending: Ending) -> ApiResult<bool> {
        if self.agent.standing().active.iter().any(|active| active.id == id) {
            let worker = self.attached_worker().await?;
            let reply = worker.call::<bool>(link::WITHDRAW, &(&id, &ending)).await?;
            self.catch_up(reply.revision).await;
            if reply.value {
                return Ok(true);
            }
        }
        let (agent_id, detail) = (self.agent.id.clone(), ending.detail.unwrap_or_default());
        let changed = Some(id.as_str().into());
        let cancel = self.daemon.store.write(|database| {
            Box::pin(async move {
                requests::cancel_queued(database, &agent_id, Some(&id), &detail).await
            })
        });
        let cancelled = cancel.await?;
        self.agent.standing.send_modify(|standing| standing.queued -= cancelled);
        let _ = self.agent.changes.send(changed);
        Ok(cancelled > 0)
    }

    /// Has the worker do something, and returns once its effect shows in the agent's standing.
    pub async fn command<T: serde::de::DeserializeOwned>(
        &mut self,
        path: &str,
        body: impl serde::Serialize,
    ) -> ApiResult<T> {
        self.agent.standing().require_running()?;
        let reply = self.attached_worker().await?.call(path, &body).await?;
        self.catch_up(reply.revision).await;
        Ok(reply.value)
    }

    async fn catch_up(&mut self, revision: u64) {
        while let Some(reports) = self.reports.as_mut().filter(|_| self.revision < revision) {
            let stored = match reports.next().await {
                Ok(report) => self.store_report(report, false).await,
                Err(error) => Err(error),
            };
            if let Err(error) = stored {
                self.start_over(&error).await;
            }
        }
    }
}
