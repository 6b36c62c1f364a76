//! Handing a request to the worker. It is stored as `delivering` first, so that after a crash the
//! worker's receipt, or the lack of one, says whether it was typed.

use anyhow::{Result, anyhow};
use houmao_api::activity::Hold;
use houmao_api::gateway::AdmissionPolicy;
use houmao_api::request::{Delivery, RequestKind, RequestState, Source};

use super::{Dispatcher, coalescing};
use crate::authority::sources::{self, Due};
use crate::authority::store::requests::{self, Claimed, Inserted, NewRequest, Progress, Queue};
use crate::http::{ApiError, ApiResult};
use crate::link::{self, Ending, Interruption, Refusal, Submission};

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
    /// Whether the agent's standing reflects all that the worker has been asked.
    pub(super) fn is_up_to_date(&self) -> bool {
        self.reports.is_some() && self.revision >= self.awaited_revision
    }

    pub(super) fn may_deliver(&self) -> bool {
        let standing = self.agent.standing();
        self.has_work && standing.queued > 0 && standing.is_free() && self.is_up_to_date()
    }

    pub(super) async fn deliver_next(&mut self) -> Result<()> {
        let queue =
            Queue { agent_id: self.agent.id.clone(), is_paused: self.agent.standing().is_paused() };
        let claim = self
            .daemon
            .store
            .write(|database| Box::pin(async move { coalescing::claim(database, &queue).await }));
        let Some((claimed, coalesced)) = claim.await? else {
            self.has_work = false;
            return Ok(());
        };
        let dequeued = 1 + coalesced.len() as u32;
        for id in coalesced {
            let _ = self.agent.changes.send(Some(id.into()));
        }
        self.submit(claimed, dequeued, AdmissionPolicy::ReadyOnly).await.map(drop)
    }

    pub(super) async fn read_upcoming(&mut self) -> Result<()> {
        self.upcoming =
            Some(sources::upcoming(&mut *self.daemon.store.reader().await?, &self.agent.id).await?);
        Ok(())
    }

    /// The first thing to fall due that the agent could take as it stands. The queue goes first.
    pub(super) fn next_due(&self) -> Option<Due> {
        let standing = self.agent.standing();
        let (is_idle, in_a_dialog) = (
            standing.is_free() && standing.queued == 0,
            standing.condition.held_by == Some(Hold::Dialog),
        );
        let upcoming = self.upcoming.as_ref().filter(|_| {
            self.is_up_to_date() && !standing.record.gateway.detached && !standing.is_paused()
        })?;
        upcoming
            .iter()
            .filter(|due| is_idle || (in_a_dialog && due.despite_dialog))
            .min_by_key(|due| due.at)
            .copied()
    }

    pub(super) async fn deliver_due(&mut self, due: Due) -> Result<()> {
        let id = self.agent.id.clone();
        self.upcoming = None;
        let fire = self.daemon.store.write(move |database| {
            Box::pin(async move { sources::fire(database, &id, due.source).await })
        });
        let Some(claimed) = fire.await? else { return Ok(()) };
        self.submit(claimed, 0, AdmissionPolicy::ReadyOnly).await.map(drop)
    }

    /// `dequeued` is how many requests claiming this one took off the queue.
    pub(super) async fn submit(
        &mut self,
        claimed: Claimed,
        dequeued: u32,
        admission: AdmissionPolicy,
    ) -> Result<Option<Refusal>> {
        let Claimed { active: request, content } = claimed;
        self.agent.standing.send_modify(|standing| {
            standing.queued -= dequeued;
            standing.active.push(request.clone());
        });
        let worker =
            self.agent.standing().worker.clone().ok_or(anyhow!("the gateway has ended"))?;
        let stored = std::mem::take(&mut self.stored);
        let submission = Submission { request_id: request.id.clone(), content, admission, stored };
        let reply = worker.call::<Result<(), Refusal>>(link::SUBMIT, &submission).await;
        let reply = reply.map_err(|error| anyhow!(error.problem.detail))?;
        self.awaited_revision = reply.revision;
        let Err(refusal) = reply.value else {
            (self.has_delivered, self.vigil.waiting_since) = (true, None);
            return Ok(None);
        };
        let progress = if request.source.queues() && !matches!(refusal, Refusal::Impossible(_)) {
            Progress::to(&request.id, RequestState::Queued)
        } else {
            let ending = Ending::new(RequestState::Failed, refusal_error(&refusal).problem.detail);
            Progress::ended(&request.id, ending, Delivery::None)
        };
        self.store(vec![progress], Vec::new(), None).await?;
        Ok(Some(refusal))
    }

    async fn earlier(&mut self, new: &NewRequest) -> Result<Option<Inserted>> {
        if new.idempotency_key.is_none() {
            return Ok(None);
        }
        requests::earlier(&mut *self.daemon.store.reader().await?, &self.agent.id, new).await
    }

    pub(super) async fn store_claimed(&mut self, new: NewRequest) -> Result<Claimed> {
        let agent_id = self.agent.id.clone();
        self.daemon
            .store
            .write(|database| {
                Box::pin(async move { requests::insert_claimed(database, &agent_id, new).await })
            })
            .await
    }

    /// Delivers a prompt now, or refuses where a queued one would wait.
    pub async fn deliver_now(
        &mut self,
        new: NewRequest,
        admission: AdmissionPolicy,
    ) -> ApiResult<Inserted> {
        if let Some(earlier) = self.earlier(&new).await? {
            return Ok(earlier);
        }
        self.agent.standing().require_running()?;
        self.worker().await?;
        let completes_draft =
            new.content.manner.completes_draft && self.agent.standing().condition.draft_is_ours;
        if let Some(refusal) = self.foreseeable_refusal(admission).filter(|_| !completes_draft) {
            return Err(refusal_error(&refusal));
        }
        let claimed = self.store_claimed(new).await?;
        let (id, queues) = (claimed.active.id.clone(), claimed.active.source.queues());
        match self.submit(claimed, 0, admission).await {
            Ok(Some(refusal)) if !queues => return Err(refusal_error(&refusal)),
            Ok(_) => {}
            // The next worker's receipt says what became of it.
            Err(error) => self.start_over(&error).await,
        }
        Ok(Inserted::New(id))
    }

    /// Interrupts ahead of the queue, and leaves a request that says what came of it.
    pub async fn interrupt(&mut self, idempotency_key: Option<String>) -> ApiResult<Inserted> {
        let new = NewRequest {
            idempotency_key,
            ..NewRequest::new(Source::Prompt, RequestKind::Interrupt, String::new())
        };
        if let Some(earlier) = self.earlier(&new).await? {
            return Ok(earlier);
        }
        let interruption: Interruption = self.command(link::INTERRUPT, ()).await?;
        let state = if interruption == Interruption::Repeated {
            RequestState::Coalesced
        } else {
            RequestState::Completed
        };
        let delivery =
            if interruption == Interruption::Made { Delivery::Unconfirmed } else { Delivery::None };
        let (agent_id, ending) =
            (self.agent.id.clone(), Ending::new(state, interruption.explanation()));
        let record = self.daemon.store.write(move |database| {
            Box::pin(async move {
                let id = requests::insert_claimed(database, &agent_id, new).await?.active.id;
                requests::advance(database, &Progress::ended(&id, ending, delivery))
                    .await
                    .map(|()| Inserted::New(id))
            })
        });
        Ok(record.await?)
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
            let worker = self.worker().await?;
            let reply = worker.call::<bool>(link::WITHDRAW, &(&id, &ending)).await?;
            self.catch_up(reply.revision).await;
            if reply.value {
                return Ok(true);
            }
        }
        let agent_id = self.agent.id.clone();
        let changed = Some(id.as_str().into());
        let cancel = self.daemon.store.write(|database| {
            Box::pin(
                async move { requests::end_queued(database, &agent_id, Some(&id), &ending).await },
            )
        });
        let cancelled = cancel.await?;
        self.agent.standing.send_modify(|standing| standing.queued -= cancelled);
        let _ = self.agent.changes.send(changed);
        Ok(cancelled > 0)
    }

    /// Asked of the dispatcher, which alone can tell an exit from the middle of a restart.
    pub async fn give_up_if_exited(&mut self, id: String) -> ApiResult<bool> {
        let ending =
            Ending::new(RequestState::Failed, "The agent exited before it could take this.");
        let is_gone = !self.agent.standing().is_expected_to_run();
        Ok(is_gone && self.withdraw(id, ending).await?)
    }

    /// Has the worker do something, and returns once its effect shows in the agent's standing.
    pub async fn command<T: serde::de::DeserializeOwned>(
        &mut self,
        path: &str,
        body: impl serde::Serialize,
    ) -> ApiResult<T> {
        self.agent.standing().require_running()?;
        let reply = self.worker().await?.call(path, &body).await?;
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
