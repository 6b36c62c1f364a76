//! Carrying out an agent's [`Care`]: gathering the facts, raising alerts, and acting when it is time.

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::activity::{AgentState, Hold};
use houmao_api::care::Cause;
use houmao_api::gateway::AdmissionPolicy;
use houmao_api::request::{RequestKind, Source};
use jiff::tz::TimeZone;

use super::Dispatcher;
use crate::authority::PAUSE_AFTER_ERROR;
use crate::authority::agent::Standing;
use crate::authority::care::{BUDGET_WINDOW, Care, Facts, Spent};
use crate::authority::store::requests::NewRequest;
use crate::authority::store::{agents, alerts, history};
use crate::http::ApiResult;

const CARRY_ON: &str = "Your last turn was cut short by a usage limit or an expired login, which should be over now. Carry on from where you stopped. If nothing was left to do, say so.";

/// What the facts are gathered from. All of it can be worked out again after a restart.
#[derive(Default)]
pub(super) struct Vigil {
    /// False when a request has changed in a way that the budget or an alert depends on.
    pub knows_history: bool,
    pub waiting_since: Option<Timestamp>,
    /// The last prompt, if it failed unconfirmed.
    pub doubtful: Option<String>,
    /// Its place in the fleet's staggered line.
    slot: Option<Timestamp>,
}

impl Dispatcher {
    /// Returns when to do so again, if nothing happens before.
    pub(super) async fn review(&mut self) -> Result<Option<Timestamp>> {
        let (now, standing) = (Timestamp::now(), self.agent.standing().clone());
        if !self.agent.exists() {
            return Ok(None);
        }
        let spent = self.read_history(standing.care.budget_from, now).await?;
        let first_due = self
            .upcoming
            .iter()
            .flatten()
            .map(|due| due.at)
            .min()
            .filter(|_| !standing.record.gateway.detached);
        let is_waiting = standing.queued > 0
            || (standing.condition.state.is_running() && first_due.is_some_and(|at| at <= now));
        // A wait that has had its alert may have begun under another daemon.
        let began =
            if standing.care.outlook.alerts.contains(&Cause::LongHeld) && !self.has_delivered {
                Timestamp::default()
            } else {
                now
            };
        if is_waiting || self.upcoming.is_some() || !standing.condition.state.is_running() {
            self.vigil.waiting_since =
                is_waiting.then(|| self.vigil.waiting_since.unwrap_or(began));
        }
        let zone = || {
            let named =
                standing.record.launch.env.get("TZ").and_then(|name| TimeZone::get(name).ok());
            named.unwrap_or_else(TimeZone::system)
        };
        let mut care = standing.care.clone();
        let next = care.review(
            &self.daemon.policy,
            &Facts {
                now,
                condition: &standing.condition,
                launched_at: standing.record.run.as_ref().map(|run| run.started_at),
                waiting_since: self.vigil.waiting_since,
                spent,
                is_in_doubt: self.vigil.doubtful.is_some(),
                zone: &zone,
            },
        );
        self.save_care(care).await?;
        self.vigil.knows_history = true;
        Ok([next, first_due.filter(|at| *at > now), self.action_time(now)]
            .into_iter()
            .flatten()
            .min())
    }

    async fn read_history(
        &mut self,
        budget_from: Timestamp,
        now: Timestamp,
    ) -> Result<Option<Spent>> {
        if self.vigil.knows_history {
            return Ok(None);
        }
        let (id, mut reader) = (&self.agent.id, self.daemon.store.reader().await?);
        self.vigil.doubtful = history::doubtful(&mut reader, id).await?;
        // The next hour begins with the first automatic turn after this one.
        let ends = budget_from + BUDGET_WINDOW;
        let from = if now < ends { budget_from } else { ends.max(now - BUDGET_WINDOW) };
        let (first, turns, tokens) = history::automatic_work(&mut reader, id, from).await?;
        Ok(Some(Spent {
            from: first.filter(|_| now >= ends).unwrap_or(budget_from),
            turns,
            tokens,
        }))
    }

    /// Stores it, with an alert for each cause that is new.
    pub(super) async fn save_care(&mut self, care: Care) -> Result<()> {
        if self.agent.standing().care == care {
            return Ok(());
        }
        let standing = Standing { care: care.clone(), ..self.agent.standing().clone() };
        let before = self.agent.standing().care.outlook.clone();
        let new = care.outlook.alerts.iter().filter(|cause| !before.alerts.contains(cause));
        let raised: Vec<_> = new.map(|cause| (*cause, self.describe(*cause, &standing))).collect();
        let write = self.daemon.store.write(|database| {
            Box::pin(async move {
                for (cause, detail) in raised {
                    alerts::raise(database, &standing.record, cause, &detail).await?;
                }
                agents::save_care(database, &standing.record.id, &standing.care).await
            })
        });
        write.await?;
        self.has_work |= care.outlook.paused_until.is_none();
        self.agent.standing.send_modify(|standing| standing.care = care);
        Ok(())
    }

    fn describe(
        &self,
        cause: Cause,
        Standing { record, condition, care, queued, .. }: &Standing,
    ) -> String {
        let name = &record.name;
        let at =
            |time: Option<Timestamp>| time.map(|time| time.0.strftime("%F %T UTC").to_string());
        let shown =
            condition.dialog.as_ref().map(|dialog| &dialog.text).or(condition.screen.as_ref());
        let advice = match cause {
            Cause::Blocked => format!("Answer it with `houmao answer {name} CHOICE`."),
            Cause::Limited | Cause::LoggedOut => {
                let next = at(care.outlook.resume_at).map(|at| {
                    format!(" It is tried again at {at}, or with `houmao resume {name}`.")
                });
                format!(
                    "Its queue waits. Other {} agents in the same state raise no alert.{}",
                    record.launch.tool,
                    next.unwrap_or_default()
                )
            }
            Cause::Crashed => format!("It is being relaunched: {}.", condition.evidence),
            Cause::Unconfirmed => format!(
                "{} is not typed again. Send it again if it did not arrive.",
                self.vigil.doubtful.as_deref().unwrap_or_default()
            ),
            Cause::OverBudget => format!(
                "Automatic work waits until {}, or for `houmao resume {name}`.",
                at(care.outlook.paused_until).unwrap_or_default()
            ),
            _ => {
                format!("It is {}, with {queued} queued: {}.", condition.state, condition.evidence)
            }
        };
        let quoted = condition.limit.as_ref().map(|limit| &limit.text).or(shown);
        advice + &quoted.map(|text| format!("\n\n{text}")).unwrap_or_default()
    }

    /// When to relaunch or resume. Once that is due, it takes its place in the line.
    fn action_time(&mut self, now: Timestamp) -> Option<Timestamp> {
        let standing = self.agent.standing();
        let can_resume = standing.condition.held_by == Some(Hold::Limit)
            && standing.active.is_empty()
            && self.is_up_to_date();
        let outlook = &standing.care.outlook;
        let planned = outlook.relaunch_at.or(outlook.resume_at.filter(|_| can_resume));
        self.vigil.slot = planned
            .filter(|at| *at <= now)
            .map(|_| self.vigil.slot.unwrap_or_else(|| self.daemon.next_slot(now)));
        self.vigil.slot.or(planned)
    }

    pub(super) async fn act_if_due(&mut self) -> Result<()> {
        let now = Timestamp::now();
        if self.vigil.slot.take_if(|slot| *slot <= now).is_none() {
            return Ok(());
        }
        let outcome = if self.state() == AgentState::Exited {
            self.relaunch().await
        } else {
            self.resume(now).await
        };
        // The plan could not be changed, so it is still due.
        outcome.inspect_err(|_| self.vigil.slot = Some(now + PAUSE_AFTER_ERROR))
    }

    async fn resume(&mut self, now: Timestamp) -> Result<()> {
        let mut care = self.agent.standing().care.clone();
        care.note_resumption(now);
        self.save_care(care).await?;
        let mut new = NewRequest::new(Source::Resume, RequestKind::Prompt, CARRY_ON.into());
        new.content.manner =
            self.daemon.check_manner(&self.record().launch, None, None).unwrap_or_default();
        new.content.manner.resumes = true;
        let claimed = self.store_claimed(new).await?;
        self.submit(claimed, 0, AdmissionPolicy::ReadyOnly).await.map(drop)
    }

    /// Ends the waits that are ours. Returns whether there was one.
    pub async fn hurry(&mut self) -> ApiResult<bool> {
        let mut care = self.agent.standing().care.clone();
        let was_waiting = care.hurry(Timestamp::now());
        self.save_care(care).await?;
        Ok(was_waiting)
    }
}
