//! What makes a run a heartbeat: its message, its ack, its retries, the rollover and the audit.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use houmao_api::Timestamp;
use houmao_api::activity::AgentState;
use houmao_api::care::Cause;
use houmao_api::job::{JobRun, RunState, SessionMode};
use houmao_api::request::{Delivery, RequestState};
use serde_json::json;
use sqlx::SqliteConnection;

use super::run::{Cut, NEW_CONVERSATION, Reply, Run};
use crate::agent_files::jobs::{Beat, hours};
use crate::agent_files::{self, Context};
use crate::audit;
use crate::authority::repository::Occasion;
use crate::authority::store::alerts;
use crate::authority::store::jobs::{self, Scheduled};
use crate::authority::store::runs::{self, Orders, Verdict};
use crate::http::ApiResult;
use crate::provider::Provider;

const MESSAGE: &str = "Read HEARTBEAT.md if it exists (workspace context). Follow it strictly. Do not infer or repeat old tasks from prior chats. If nothing needs attention, reply HEARTBEAT_OK.";
const NOTHING_TO_DO: &str = "HEARTBEAT_OK";
const LOW_CONTEXT_PERCENT: u8 = 25;
const HANDOFF: &str = "# Handoff\n\nStatus: pending\n\n## Objective\n\n## Done\n\n## Blockers\n\n## Next step\n\n## References\n";
const QUIET_BEATS_BEFORE_BACKOFF: i32 = 12;
const FAILURES_BEFORE_PAUSE: i32 = 3;

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Ack,
    SendFail,
    NoAck,
    Timeout,
    Blocked,
    Busy,
}

impl Outcome {
    /// An ack is this heartbeat's own turn ending with an answer that is more than an echo. A plain
    /// program's output could be anything, so it has to say the word.
    fn of(Reply { request, cut_short }: &Reply, is_plain: bool) -> Self {
        let squeezed = |text: &str| String::from_iter(text.split_whitespace());
        let answer = squeezed(request.answer.as_deref().unwrap_or_default());
        let own = answer.replace(&squeezed(&request.prompt), "").replace(&squeezed(MESSAGE), "");
        let has_answer = if is_plain { own.contains(NOTHING_TO_DO) } else { !own.is_empty() };
        match (cut_short, request.state, request.delivery) {
            (Some(Cut::Timeout), ..) => Self::Timeout,
            (Some(Cut::Dialog), ..) => Self::Blocked,
            (_, RequestState::Expired, _) => Self::Busy,
            (_, RequestState::Completed, Delivery::Confirmed) if has_answer => Self::Ack,
            (.., Delivery::None) => Self::SendFail,
            _ => Self::NoAck,
        }
    }

    /// `send_status`, `ack_status`, `failure_type` and `reason_code`.
    fn columns(self) -> [&'static str; 4] {
        match self {
            Self::Ack => ["ok", "ack", "", "HB_ACK_OK"],
            Self::SendFail => ["fail", "not_checked", "send_fail", "HB_SEND_FAIL"],
            Self::NoAck => ["ok", "no_ack", "no_ack", "HB_NO_ACK"],
            Self::Timeout => ["ok", "timeout", "timeout", "HB_ACK_TIMEOUT"],
            Self::Blocked => ["ok", "blocked", "blocked", "HB_AGENT_BLOCKED"],
            Self::Busy => ["skip", "not_checked", "busy_skip", "HB_AUTO_BUSY_SKIP"],
        }
    }
}

impl Run {
    fn hb_id(&self) -> &str {
        self.record.hb_id.as_deref().unwrap_or_default()
    }

    pub(super) async fn beat(&mut self, beat: &Beat) -> ApiResult<Verdict> {
        if self.record.request_id.is_none() {
            let context = Context::new(
                self.orders.repository.as_ref(),
                Some(self.orders.approval.variables.clone()),
            );
            if !self.is_running() && !beat.start_if_missing {
                return Ok(Verdict::new(RunState::Skipped, "The agent is not running."));
            } else if !hours::is_active(&beat.hours, &context, self.record.started_at.0).await? {
                return Ok(Verdict::new(
                    RunState::Skipped,
                    "It is outside the heartbeat's active hours.",
                ));
            } else if let Some(verdict) = self.overlap().await? {
                return self.audit(beat, 0, Outcome::Busy, None).await.map(|()| verdict);
            } else if !self.is_running() {
                self.start(Occasion { even_if_running: false, resume: true }).await?;
            }
        }
        let mut handoff = self.hand_off(beat).await?;
        let mut attempt = 1;
        loop {
            let (outcome, verdict, reply) = self.attempt(attempt, handoff.as_deref()).await?;
            self.audit(beat, attempt, outcome, reply.as_ref()).await?;
            handoff.take_if(|_| {
                reply.as_ref().is_some_and(|reply| reply.request.delivery != Delivery::None)
            });
            let was_cancelled = reply.is_some_and(|reply| {
                reply.request.state == RequestState::Cancelled && reply.cut_short.is_none()
            });
            let standing = self.agent.standing().clone();
            let (state, fallback) = (standing.condition.state, beat.max_retries + 2);
            if was_cancelled
                || matches!(outcome, Outcome::Ack | Outcome::Busy)
                || attempt == fallback
                || matches!(state, AgentState::Stopped | AgentState::Limited)
            {
                return Ok(verdict);
            }
            // Another try would only wait behind a dialog, or behind a turn that would not stop.
            let is_stuck = standing
                .active
                .iter()
                .any(|active| Some(&active.id) == self.record.request_id.as_ref());
            let may_retry = attempt <= beat.max_retries
                && outcome != Outcome::Blocked
                && !is_stuck
                && state.is_running();
            attempt = if may_retry { attempt + 1 } else { fallback };
            if self.asked(&attempt.to_string()).await?.is_some() {
                continue;
            }
            let is_working =
                state == AgentState::Working || standing.active.len() > usize::from(is_stuck);
            if may_retry {
                tokio::time::sleep(beat.retry_backoff).await;
            } else if beat.falls_back && !is_working {
                self.start(Occasion { even_if_running: true, resume: false }).await?;
            } else {
                return Ok(verdict);
            }
        }
    }

    /// With a handoff, it begins a new conversation.
    async fn attempt(
        &mut self,
        attempt: u32,
        handoff: Option<&str>,
    ) -> ApiResult<(Outcome, Verdict, Option<Reply>)> {
        let (step, text) = (
            attempt.to_string(),
            format!("{}{MESSAGE} [HB_ID:{}]", handoff.unwrap_or_default(), self.hb_id()),
        );
        let sent = match self.asked(&step).await? {
            Some(id) => Ok(id),
            None => self.send(&step, text, handoff.map(|_| NEW_CONVERSATION)).await,
        };
        let id = match sent {
            Ok(id) => id,
            Err(error) => {
                return Ok((
                    Outcome::SendFail,
                    Verdict::new(RunState::Failed, error.problem.detail),
                    None,
                ));
            }
        };
        let reply = self.follow(&id, self.orders.job.limit()?, true).await?;
        let is_plain = Provider::is_plain(&self.agent.standing().record.launch.tool);
        let (outcome, mut verdict) = (Outcome::of(&reply, is_plain), reply.verdict());
        if outcome != Outcome::Ack && verdict.state == RunState::Completed {
            verdict = Verdict::new(
                RunState::Failed,
                "No ack: nothing shows that the agent answered this heartbeat.",
            );
        }
        Ok((outcome, verdict, Some(reply)))
    }

    /// When a rollover is due and the agent has saved its handoff, what the new conversation is told.
    async fn hand_off(&mut self, beat: &Beat) -> ApiResult<Option<String>> {
        let standing = self.agent.standing().clone();
        let is_low =
            standing.condition.context_left_percent.is_some_and(|left| left < LOW_CONTEXT_PERCENT);
        let is_due = beat.session_mode == SessionMode::Fresh
            || (beat.session_mode == SessionMode::Auto && is_low);
        let can_begin_anew =
            self.daemon.check_manner(&standing.record.launch, Some(NEW_CONVERSATION), None).is_ok();
        let folder = audit::state_folder(self.orders.repository.as_ref())
            .join("heartbeat-handoffs")
            .join(agent_files::key(&self.record.file_id));
        let path = folder.join(format!("{}.md", self.hb_id()));
        let id = match self.asked("handoff").await? {
            Some(id) => id,
            None if !is_due || !can_begin_anew || self.record.request_id.is_some() => {
                return Ok(None);
            }
            None => {
                std::fs::create_dir_all(&folder)
                    .and_then(|()| std::fs::write(&path, HANDOFF))
                    .with_context(|| format!("Cannot write {}", path.display()))?;
                let ask = format!(
                    "Your conversation is about to be replaced by a new one. Fill in {} with all that you will need to carry on, \
                     change its `Status: pending` to `Status: saved`, and reply HEARTBEAT_HANDOFF_SAVED [HB_ID:{}]",
                    path.display(),
                    self.hb_id()
                );
                self.send("handoff", ask, None).await?
            }
        };
        let limit = self.orders.job.limit()?.map_or(90, |limit| limit.as_secs().clamp(45, 180));
        let reply = self.follow(&id, Some(Duration::from_secs(limit)), true).await?;
        let text = agent_files::read_text(&path).unwrap_or_default();
        let is_saved = reply.request.state == RequestState::Completed && is_saved(&text);
        Ok(is_saved.then(|| {
            format!(
                "This is a new conversation. Your handoff from the last one is in {}:\n\n{}\n\n",
                path.display(),
                text.trim()
            )
        }))
    }

    async fn audit(
        &self,
        beat: &Beat,
        attempt: u32,
        outcome: Outcome,
        reply: Option<&Reply>,
    ) -> ApiResult<()> {
        let id = self.record.run_id;
        if !self
            .daemon
            .store
            .write(move |database| Box::pin(runs::claim_audit(database, id, attempt)))
            .await?
        {
            return Ok(());
        }
        let (now, key, request) = (
            Timestamp::now(),
            agent_files::key(&self.record.file_id),
            reply.map(|reply| &reply.request),
        );
        let [send_status, ack_status, failure_type, reason_code] = outcome.columns();
        let (phase, mode, recovery_action) = match attempt {
            _ if outcome == Outcome::Busy => ("preflight", beat.session_mode, "skip_busy"),
            _ if attempt > beat.max_retries + 1 => {
                ("fallback", SessionMode::Fresh, "fallback_fresh")
            }
            _ => ("attempt", beat.session_mode, ""),
        };
        let duration = now.millis()
            - request.map_or(now, |it| it.submitted_at.unwrap_or(it.created_at)).millis();
        let row = json!({
            "timestamp": now, "agent_id": key, "hb_id": self.hb_id(), "phase": phase, "stage": phase, "attempt": attempt,
            "result": if outcome == Outcome::Ack { "success" } else { "failure" },
            "send_status": send_status, "ack_status": ack_status, "failure_type": failure_type, "reason_code": reason_code,
            "duration": duration, "duration_ms": duration, "session_mode": mode, "recovery_action": recovery_action,
            "context_left": self.agent.standing().condition.context_left_percent,
            "request_id": request.map(|it| &it.request_id),
        });
        Ok(audit::append(&audit::path(Path::new(&self.orders.repository), &key), &row)?)
    }
}

/// It says so, or has lost the pending mark and gained something.
fn is_saved(handoff: &str) -> bool {
    let status =
        |word| handoff.to_lowercase().replace('*', "").contains(&format!("status: {word}"));
    status("saved") || (!status("pending") && handoff.trim().len() >= HANDOFF.len())
}

/// The least time to the next beat, in minutes.
fn rest(streak: i32) -> i64 {
    let doubled = |minutes: i64, times: i32| minutes << times.min(10);
    match streak {
        QUIET_BEATS_BEFORE_BACKOFF.. => doubled(2, streak - QUIET_BEATS_BEFORE_BACKOFF).min(30),
        _ if streak <= -FAILURES_BEFORE_PAUSE => {
            doubled(15, -streak - FAILURES_BEFORE_PAUSE).min(240)
        }
        _ => 0,
    }
}

pub fn resting(scheduled: &Scheduled) -> Verdict {
    let (count, until) = (scheduled.streak.abs(), Timestamp::from_millis(scheduled.rest_until));
    let why = if scheduled.streak > 0 { "found nothing to do" } else { "failed" };
    Verdict::new(
        RunState::Skipped,
        format!("The last {count} heartbeats {why}, so none is sent until {until}."),
    )
}

/// Slows down a heartbeat that keeps finding nothing, and pauses one that keeps failing.
pub async fn pace(
    database: &mut SqliteConnection,
    orders: &Orders,
    run: &JobRun,
    verdict: &Verdict,
) -> Result<()> {
    let Some(beat) = orders.job.beat() else { return Ok(()) };
    let Some(scheduled) = jobs::get(database, &orders.repository, &orders.key).await? else {
        return Ok(());
    };
    let is_quiet = verdict
        .answer
        .as_ref()
        .is_some_and(|answer| answer.len() < 300 && answer.contains(NOTHING_TO_DO));
    let streak = match verdict.state {
        RunState::Completed if is_quiet && beat.idle_backoff => scheduled.streak.max(0) + 1,
        RunState::Completed => 0,
        RunState::Failed | RunState::TimedOut => scheduled.streak.min(0) - 1,
        _ => return Ok(()),
    };
    let rest_until = run.slot.unwrap_or(run.started_at).millis() + rest(streak) * 60_000;
    let scheduled = Scheduled { streak, rest_until, ..scheduled };
    if streak == -FAILURES_BEFORE_PAUSE {
        let detail = [resting(&scheduled).detail, verdict.detail.clone()]
            .map(Option::unwrap_or_default)
            .join(" ");
        alerts::raise_for_file(
            database,
            &orders.repository,
            &orders.key.file_id,
            Cause::HeartbeatPaused,
            &detail,
        )
        .await?;
    }
    jobs::save(database, &scheduled).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rests_grow_and_are_capped() {
        assert_eq!([-2, 0, 11, 12, 13, 16, i32::MAX].map(rest), [0, 0, 0, 2, 4, 30, 30]);
        assert_eq!([-3, -4, -7, -1000].map(rest), [15, 30, 240, 240]);
    }

    #[test]
    fn only_a_changed_handoff_counts_as_saved() {
        assert!(
            is_saved(&HANDOFF.replace("Status: pending", "**Status:** Saved"))
                && is_saved(&"Notes. ".repeat(20))
        );
        assert!(
            !is_saved(HANDOFF)
                && !is_saved("")
                && !is_saved(&HANDOFF.replace("Status: pending", ""))
        );
    }
}
