//! Storing what the worker reports, and settling what a crash left half done.

use anyhow::Result;
use houmao_api::activity::{AgentState, Condition};
use houmao_api::contract::LastTurn;
use houmao_api::request::{Delivery, RequestState};

use super::{Dispatcher, condition};
use crate::authority::sources;
use crate::authority::store::agents;
use crate::authority::store::requests::{self, Active, Progress};
use crate::link::{Ending, Receipt, Report, Stage};

/// How often a prompt is typed again after it has provably not arrived.
const MOST_ATTEMPTS: u32 = 10;

fn progress(request: &Active, receipt: Receipt) -> Progress {
    let (state, ending) = match receipt.stage {
        Stage::Delivering => (RequestState::Delivering, None),
        Stage::Running => (RequestState::Running, None),
        Stage::Ended(ending, at) => (ending.state, Some((ending, at))),
        Stage::Returned => return not_typed(request, receipt.attempt),
    };
    let Receipt { request_id: id, delivery, submitted_at, tokens, .. } = receipt;
    Progress { id, state, delivery, submitted_at, tokens, ending }
}

fn not_typed(request: &Active, attempt: u32) -> Progress {
    if request.source.queues() && attempt < MOST_ATTEMPTS {
        return Progress::to(&request.id, RequestState::Queued);
    }
    let ending = Ending::new(
        RequestState::Failed,
        "The agent did not take the input. Nothing was submitted.",
    );
    Progress::ended(&request.id, ending, Delivery::None)
}

/// A worker writes its receipt before it types, so no receipt means that nothing was typed. Only
/// a power cut can lose one, and no agent survives that.
fn without_receipt(request: &Active, agent_is_running: bool) -> Progress {
    if request.state == RequestState::Delivering && agent_is_running {
        return not_typed(request, 0);
    }
    let ending =
        Ending::new(RequestState::Failed, "No record shows how it ended. It was not sent again.");
    Progress::ended(&request.id, ending, Delivery::Unconfirmed)
}

impl Dispatcher {
    /// `is_first` marks a worker's first report, which has all its receipts.
    pub(super) async fn store_report(&mut self, report: Report, is_first: bool) -> Result<()> {
        let Report { revision, mut condition, last_turn, receipts } = report;
        if self.state().is_running() && !condition.state.is_running() {
            self.examine_exit(&mut condition, &last_turn).await?;
        } else if !condition.state.is_running() {
            // It may have turned out to be lost.
            condition.conversation_id.clone_from(&self.agent.standing().condition.conversation_id);
        }
        let (active, is_running) =
            (self.agent.standing().active.clone(), condition.state.is_running());
        let unmentioned =
            |request: &&Active| is_first && receipts.iter().all(|it| it.request_id != request.id);
        let mut changes: Vec<_> =
            active.iter().filter(unmentioned).map(|it| without_receipt(it, is_running)).collect();
        let (mut late, mut stored) = (Vec::new(), Vec::new());
        for receipt in receipts {
            let request = active.iter().find(|request| request.id == receipt.request_id);
            if matches!(receipt.stage, Stage::Ended(..) | Stage::Returned)
                && (is_first || request.is_some())
            {
                stored.push(receipt.request_id.clone());
            }
            match request {
                Some(request) => changes.push(progress(request, receipt)),
                None => late.push(receipt),
            }
        }
        self.store(changes, late, Some((condition, last_turn))).await?;
        self.stored.extend(stored);
        self.revision = revision;
        self.plan_release();
        Ok(())
    }

    /// Commits changes to requests and to the agent together, and only then shows them.
    pub(super) async fn store(
        &mut self,
        changes: Vec<Progress>,
        late: Vec<Receipt>,
        now: Option<(Condition, LastTurn)>,
    ) -> Result<()> {
        let now = now.filter(|(condition, last_turn)| {
            let standing = self.agent.standing();
            (condition, last_turn) != (&standing.condition, &standing.last_turn)
        });
        if changes.is_empty() && late.is_empty() && now.is_none() {
            return Ok(());
        }
        let (id, mut automatic) = (self.agent.id.clone(), self.agent.standing().active.clone());
        automatic.retain(|it| {
            it.source.is_automatic() && changes.iter().any(|change| change.id == it.id)
        });
        self.upcoming.take_if(|_| !automatic.is_empty());
        let has_tokens = changes.iter().any(|it| it.tokens.is_some())
            || late.iter().any(|it| it.tokens.is_some());
        let is_doubtful = |it: &Progress| {
            it.state == RequestState::Failed && it.delivery == Delivery::Unconfirmed
        };
        self.vigil.knows_history &= automatic.is_empty()
            && late.is_empty()
            && self.vigil.doubtful.is_none()
            && !changes.iter().any(is_doubtful);
        let write = self.daemon.store.write(move |database| {
            Box::pin(async move {
                for change in &changes {
                    requests::advance(database, change).await?;
                }
                for request in &automatic {
                    sources::settle(database, &id, request.source, &request.id).await?;
                }
                for receipt in &late {
                    requests::amend(database, receipt).await?;
                }
                if let Some((condition, last_turn)) = &now {
                    agents::save_condition(database, &id, condition, last_turn).await?;
                }
                let tokens =
                    if has_tokens { Some(agents::tokens(database, &id).await?) } else { None };
                anyhow::Ok((changes, now, tokens))
            })
        });
        let (changes, now, tokens) = write.await?;

        self.agent.standing.send_modify(|standing| {
            for change in &changes {
                standing.queued += u32::from(change.state == RequestState::Queued);
                standing
                    .active
                    .iter_mut()
                    .filter(|it| it.id == change.id)
                    .for_each(|it| it.state = change.state);
            }
            standing
                .active
                .retain(|it| matches!(it.state, RequestState::Delivering | RequestState::Running));
            standing.tokens = tokens.unwrap_or(standing.tokens);
            if let Some(now) = now {
                (standing.condition, standing.last_turn) = now;
            }
        });
        for change in changes {
            self.has_work |= change.state == RequestState::Queued;
            if change.state.has_ended() {
                self.daemon.counters.endings.get_or_create(&[("state", change.state.into())]).inc();
            }
            let _ = self.agent.changes.send(Some(change.id.into()));
        }
        if !self.state().is_running() {
            let _ = self.agent.changes.send(None);
        }
        Ok(())
    }

    pub(super) async fn note_no_worker(&mut self, evidence: String) -> Result<()> {
        let standing = self.agent.standing().clone();
        let Condition { conversation_id, context_left_percent, .. } = standing.condition.clone();
        let unknown = Condition {
            conversation_id,
            context_left_percent,
            ..condition(AgentState::Unknown, evidence)
        };
        if !standing.condition.state.is_running() || standing.condition.evidence == unknown.evidence
        {
            return Ok(());
        }
        self.store(Vec::new(), Vec::new(), Some((unknown, standing.last_turn))).await
    }
}
