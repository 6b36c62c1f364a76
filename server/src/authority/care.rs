//! Deciding what the daemon does for an agent by itself: when to relaunch it, when to have it carry
//! on after a limit, when its budget is spent and when to call a person. No I/O and no clock.

use std::time::Duration;

use houmao_api::Timestamp;
use houmao_api::activity::{AgentState, Condition};
use houmao_api::care::{Cause, Limit, LimitKind, Outlook};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::agent_files::jobs::duration;
use crate::provider::reset_time;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
pub const BUDGET_WINDOW: Duration = Duration::from_secs(3600);
const LONGEST_RELAUNCH_PAUSE: Duration = Duration::from_secs(300);
const LONGEST_RESUME_PAUSE: Duration = Duration::from_secs(1800);
/// A launch or a turn that lasts this long has recovered, and later trouble is new.
const STABLE_AFTER: Duration = Duration::from_secs(300);
/// A screen in passing is no reason to wake anyone.
const UNKNOWN_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Unattended work")]
pub struct Policy {
    /// Automatic turns (jobs, heartbeats, reminders, mail) an agent may take in an hour; 0 for no limit
    #[arg(long, value_name = "TURNS", default_value_t = 120)]
    pub turn_budget: u64,
    /// Tokens that those turns may use in an hour; 0 for no limit
    #[arg(long, value_name = "TOKENS", default_value_t = 0)]
    pub token_budget: u64,
    /// Raise an alert when work has waited this long and nothing has gone in
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = duration)]
    pub long_held: Duration,
    /// The time between two agents' relaunches or resumptions
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 2000)]
    pub stagger: u32,
}

/// What has to outlive the daemon.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Care {
    pub outlook: Outlook,
    /// In a row, each.
    crashes: u32,
    resumes: u32,
    resumed_at: Timestamp,
    /// When the limit that `resume_at` is for was reached.
    limit_at: Option<Timestamp>,
    /// Automatic turns count from here, for an hour.
    pub budget_from: Timestamp,
}

/// The automatic work of the hour that began at `from`.
#[derive(Debug, Clone, Copy)]
pub struct Spent {
    pub from: Timestamp,
    pub turns: u64,
    pub tokens: u64,
}

pub struct Facts<'a> {
    pub now: Timestamp,
    pub condition: &'a Condition,
    pub launched_at: Option<Timestamp>,
    /// Since when work has waited while nothing went in.
    pub waiting_since: Option<Timestamp>,
    pub spent: Option<Spent>,
    /// The agent's last prompt failed unconfirmed.
    pub is_in_doubt: bool,
    /// The zone in which its CLI prints times.
    pub zone: &'a (dyn Fn() -> TimeZone + Sync),
}

fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    (first * (1 << times.min(16))).min(longest)
}

impl Care {
    /// A machine that has lost tmux is not the agent's crash, and costs it no backoff.
    pub fn plan_relaunch(&mut self, now: Timestamp, has_crashed: bool) {
        let pause = doubled(SECOND, self.crashes, LONGEST_RELAUNCH_PAUSE);
        self.outlook.relaunch_at = Some(if has_crashed { now + pause } else { now });
        self.crashes += u32::from(has_crashed);
    }

    pub fn note_resumption(&mut self, now: Timestamp) {
        (self.resumes, self.resumed_at, self.limit_at) = (self.resumes + 1, now, None);
        self.outlook.resume_at = None;
    }

    /// A person says that there is nothing left to wait for. Returns whether anything was waiting.
    pub fn hurry(&mut self, now: Timestamp) -> bool {
        let Outlook { relaunch_at, resume_at, paused_until, .. } = &mut self.outlook;
        let was_waiting = relaunch_at.or(*resume_at).or(*paused_until).is_some();
        (*relaunch_at, *resume_at) = (relaunch_at.and(Some(now)), resume_at.and(Some(now)));
        if paused_until.take().is_some() {
            self.budget_from = now;
        }
        was_waiting
    }

    fn resume_time(&self, limit: &Limit, zone: &TimeZone) -> Timestamp {
        let retry =
            limit.at.max(self.resumed_at) + doubled(MINUTE, self.resumes, LONGEST_RESUME_PAUSE);
        // A stated time that we have already tried after was wrong.
        reset_time(limit, zone).filter(|reset| *reset > self.resumed_at).map_or(retry, |reset| {
            match self.resumes {
                0 => reset,
                _ => reset.max(retry),
            }
        })
    }

    /// Brings it in line with the facts. Returns when time alone next changes anything.
    pub fn review(&mut self, policy: &Policy, facts: &Facts) -> Option<Timestamp> {
        let Facts { now, condition, .. } = *facts;
        let (state, mut next) = (condition.state, None::<Timestamp>);
        let mut has_come = |time: Timestamp| {
            next = next.into_iter().chain((time > now).then_some(time)).min();
            time <= now
        };
        // With no gateway looking, whatever held may still hold.
        let is_unseen = state == AgentState::Unknown && condition.screen.is_none();

        self.outlook.relaunch_at.take_if(|_| state != AgentState::Exited);
        let is_stable = state.is_running()
            && self.crashes > 0
            && facts.launched_at.is_some_and(|at| has_come(at + STABLE_AFTER));
        if is_stable || (!state.is_running() && self.outlook.relaunch_at.is_none()) {
            self.crashes = 0;
        }

        // Nothing can be typed into a sign-in screen.
        let limit = condition
            .limit
            .as_ref()
            .filter(|limit| limit.kind == LimitKind::Usage || condition.dialog.is_none());
        if limit.map(|limit| limit.at) != self.limit_at && !is_unseen {
            self.outlook.resume_at = limit.map(|limit| self.resume_time(limit, &(facts.zone)()));
            self.limit_at = limit.map(|limit| limit.at);
        }
        let is_past_limits = match state {
            AgentState::Ready | AgentState::Stopped => true,
            AgentState::Exited => self.outlook.relaunch_at.is_none(),
            AgentState::Working => {
                !self.outlook.alerts.is_empty() && has_come(condition.since + STABLE_AFTER)
            }
            _ => false,
        };
        if is_past_limits {
            self.resumes = 0;
        }

        let is_over = |used: u64, budget: u64| budget > 0 && used >= budget;
        if let Some(Spent { from, turns, tokens }) = facts.spent {
            self.budget_from = from;
            let is_spent =
                is_over(turns, policy.turn_budget) || is_over(tokens, policy.token_budget);
            self.outlook.paused_until = is_spent.then_some(from + BUDGET_WINDOW);
        }
        self.outlook.paused_until.take_if(|until| has_come(*until));

        let was = |cause| self.outlook.alerts.contains(&cause);
        // An attempt to carry on that fails again is the same cause.
        let limited = |kind, cause| {
            condition
                .limit
                .as_ref()
                .map_or(was(cause) && !is_past_limits, |limit| limit.kind == kind)
        };
        let is_strange =
            state == AgentState::Unknown && !is_unseen && has_come(condition.since + UNKNOWN_FOR);
        let mut alerts: Vec<_> = [
            (Cause::Blocked, state == AgentState::Blocked || (was(Cause::Blocked) && is_unseen)),
            (Cause::UnknownScreen, is_strange || (was(Cause::UnknownScreen) && is_unseen)),
            (Cause::Limited, limited(LimitKind::Usage, Cause::Limited)),
            (Cause::LoggedOut, limited(LimitKind::Login, Cause::LoggedOut)),
            (Cause::Crashed, self.crashes > 0),
            (Cause::OverBudget, self.outlook.paused_until.is_some()),
        ]
        .into_iter()
        .filter_map(|(cause, holds)| holds.then_some(cause))
        .collect();
        let is_held = alerts.is_empty()
            && facts.waiting_since.is_some_and(|since| has_come(since + policy.long_held));
        alerts.extend(is_held.then_some(Cause::LongHeld));
        alerts.extend(
            (facts.is_in_doubt && state != AgentState::Stopped).then_some(Cause::Unconfirmed),
        );
        self.outlook.alerts = alerts;
        next
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const POLICY: Policy =
        Policy { turn_budget: 3, token_budget: 0, long_held: MINUTE, stagger: 0 };

    fn review(
        care: &mut Care,
        now: Timestamp,
        condition: &Condition,
        launched_at: Timestamp,
    ) -> Option<Timestamp> {
        let zone = &|| TimeZone::UTC;
        let facts = Facts {
            now,
            condition,
            launched_at: Some(launched_at),
            waiting_since: None,
            spent: None,
            is_in_doubt: false,
            zone,
        };
        care.review(&POLICY, &facts)
    }

    fn in_state(state: AgentState) -> Condition {
        Condition { state, ..Condition::default() }
    }

    #[test]
    fn a_crash_loop_backs_off_under_one_alert_and_is_forgotten() {
        let (mut care, mut now, mut pauses) = (Care::default(), Timestamp::default(), Vec::new());
        for _ in 0..12 {
            care.plan_relaunch(now, true);
            review(&mut care, now, &in_state(AgentState::Exited), now);
            let at = care.outlook.relaunch_at.unwrap();
            pauses.push((at.millis() - now.millis()) / 1000);
            now = at;
            review(&mut care, now, &in_state(AgentState::Starting), now);
            assert_eq!(care.outlook.alerts, [Cause::Crashed]);
        }
        assert_eq!(pauses, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 300]);
        let later = review(&mut care, now, &in_state(AgentState::Ready), now).unwrap();
        assert_eq!(review(&mut care, later, &in_state(AgentState::Ready), now), None);
        assert_eq!(care, Care::default());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_lasting_limit_is_one_cause_and_is_tried_ever_more_rarely(texts in prop::collection::vec("|try again in 1s|resets 0:0[0-9]", 1..12)) {
            let (mut care, mut now) = (Care::default(), Timestamp::from_millis(1));
            for (tries, text) in (0..).zip(texts) {
                let limit = Some(Limit { kind: LimitKind::Usage, text, at: now });
                let limited = Condition { limit, ..in_state(AgentState::Limited) };
                review(&mut care, now, &limited, now);
                let planned = care.clone();
                for condition in [&in_state(AgentState::Unknown), &limited] {
                    review(&mut care, now + SECOND, condition, now);
                    prop_assert_eq!(&care, &planned);
                }
                let at = care.outlook.resume_at.unwrap();
                prop_assert!(tries == 0 || at >= now + doubled(MINUTE, tries, LONGEST_RESUME_PAUSE));
                now = at.max(now) + SECOND;
                care.note_resumption(now);
                review(&mut care, now, &Condition { since: now, ..in_state(AgentState::Working) }, now);
                prop_assert_eq!(&care.outlook.alerts, &[Cause::Limited]);
            }
            review(&mut care, now, &in_state(AgentState::Ready), now);
            prop_assert_eq!(care.outlook, Outlook::default());
        }
    }
}
