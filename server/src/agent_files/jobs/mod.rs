//! A file's schedules and its heartbeat, checked. A heartbeat is a job with a standard message.

mod calendar;
pub mod hours;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
pub use calendar::Calendar;
use houmao_api::files::Fault;
use houmao_api::job::{JobKind, SessionMode};
use serde::{Deserialize, Serialize};

use super::schema::{Heartbeat, Schedule};
use super::{AgentFile, Context, read_text};

const LONGEST_DURATION: u64 = 3650 * 86_400;
const MOST_RETRIES: u32 = 100;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub agent_name: String,
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub max_runtime: Option<String>,
    pub enabled: bool,
    pub work: Work,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Task { task: Task, clear_context: bool },
    Beat(Beat),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Text(String),
    File(PathBuf),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Beat {
    pub session_mode: SessionMode,
    pub start_if_missing: bool,
    pub idle_backoff: bool,
    pub hours: Vec<hours::Rule>,
    pub max_retries: u32,
    pub retry_backoff: Duration,
    pub falls_back: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobKey {
    pub file_id: String,
    pub kind: JobKind,
    pub name: String,
}

/// `90s`, `1h30m`, `1d`, or a number of seconds.
pub fn duration(text: &str) -> Result<Duration> {
    let compact = text.trim().to_lowercase();
    let whole =
        if compact.bytes().all(|byte| byte.is_ascii_digit()) { compact + "s" } else { compact };
    let seconds = whole.split_inclusive(|c: char| c.is_alphabetic()).try_fold(0u64, |sum, part| {
        let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];
        let (count, unit) =
            units.iter().find_map(|(letter, unit)| Some((part.strip_suffix(*letter)?, unit)))?;
        sum.checked_add(count.trim().parse::<u64>().ok()?.checked_mul(*unit)?)
    });
    seconds
        .filter(|seconds| (1..=LONGEST_DURATION).contains(seconds))
        .map(Duration::from_secs)
        .with_context(|| {
            format!("`{text}` is not a duration from 1s to 3650d, such as 90s, 30m or 1h30m")
        })
}

impl Task {
    pub fn read(&self) -> Result<String> {
        let text = match self {
            Self::Text(text) => text.clone(),
            Self::File(path) => read_text(path).context("its `task_file` cannot be read")?,
        };
        ensure!(!text.trim().is_empty(), "its task is empty");
        Ok(text.trim().into())
    }
}

impl Beat {
    /// What is `None` stays as it is.
    pub fn set_recovery(
        &mut self,
        retries: Option<u32>,
        backoff: Option<f64>,
        fallback: Option<&str>,
    ) -> Result<()> {
        self.max_retries = retries.unwrap_or(self.max_retries);
        ensure!(self.max_retries <= MOST_RETRIES, "`max_retries` is at most {MOST_RETRIES}");
        if let Some(seconds) = backoff {
            ensure!(
                (0.0..=86_400.0).contains(&seconds),
                "`retry_backoff_seconds` goes from 0 to 86400"
            );
            self.retry_backoff = Duration::from_secs_f64(seconds);
        }
        match fallback.map(|mode| mode.trim().to_lowercase()).as_deref() {
            None => {}
            Some(mode @ ("none" | "fresh" | "restart")) => self.falls_back = mode != "none",
            Some(other) => bail!("`fallback_mode` is `none` or `fresh`, and not `{other}`"),
        }
        Ok(())
    }
}

impl Job {
    /// `None` without a cron line.
    pub fn calendar(&self) -> Result<Option<Calendar>> {
        self.cron.as_ref().map(|line| Calendar::new(line, self.timezone.as_deref())).transpose()
    }

    pub fn limit(&self) -> Result<Option<Duration>> {
        self.max_runtime.as_deref().map(duration).transpose()
    }

    pub fn beat(&self) -> Option<&Beat> {
        match &self.work {
            Work::Beat(beat) => Some(beat),
            Work::Task { .. } => None,
        }
    }

    pub fn is_scheduled(&self) -> bool {
        self.enabled && self.cron.is_some()
    }
}

fn task(schedule: &Schedule, context: &Context) -> Result<Work> {
    let name = schedule.name.as_deref().unwrap_or_default().trim();
    ensure!(
        (1..=200).contains(&name.len()) && !name.contains(char::is_control),
        "it needs a `name`, on one line of up to 200 bytes"
    );
    let text = schedule.task.clone().filter(|text| !text.trim().is_empty()).map(Task::Text);
    let file = || Some(Task::File(context.path(schedule.task_file.as_ref()?, &context.root)));
    let task = text.or_else(file).context("it needs a `task` or a `task_file`")?;
    Ok(Work::Task { task, clear_context: schedule.clear_context == Some(true) })
}

fn beat(heartbeat: &Heartbeat) -> Result<Work> {
    let mode = heartbeat.session_mode.as_deref().unwrap_or_default().trim().to_lowercase();
    let mut beat = Beat {
        session_mode: mode.parse().unwrap_or(SessionMode::Restore),
        start_if_missing: heartbeat.start_if_missing == Some(true),
        idle_backoff: heartbeat.idle_backoff != Some(false),
        hours: heartbeat.schedule.as_ref().map(hours::rules).transpose()?.unwrap_or_default(),
        max_retries: 1,
        retry_backoff: Duration::from_secs(3),
        falls_back: false,
    };
    beat.set_recovery(
        heartbeat.max_retries,
        heartbeat.retry_backoff_seconds,
        heartbeat.fallback_mode.as_deref(),
    )?;
    let nested = heartbeat.recovery.clone().unwrap_or_default();
    beat.set_recovery(
        nested.max_retries,
        nested.retry_backoff_seconds,
        nested.fallback_mode.as_deref(),
    )?;
    Ok(Work::Beat(beat))
}

impl AgentFile {
    /// Its schedules in order, and then its heartbeat.
    pub fn jobs(&self, context: &Context) -> Vec<(JobKey, Result<Job, Fault>)> {
        let schedules = self.front.schedules.iter().flatten().map(|it| {
            let timing = (&it.cron, &it.timezone, &it.max_runtime, it.enabled);
            (
                JobKind::Schedule,
                it.name.as_deref().unwrap_or_default().trim(),
                timing,
                task(it, context),
            )
        });
        let heartbeat = self.front.heartbeat.iter().map(|it| {
            (
                JobKind::Heartbeat,
                "heartbeat",
                (&it.cron, &it.timezone, &it.max_runtime, it.enabled),
                beat(it),
            )
        });
        let mut seen = std::collections::BTreeSet::new();
        let jobs = schedules.chain(heartbeat).map(
            |(kind, name, (cron, timezone, max_runtime, enabled), work)| {
                let key = JobKey { file_id: self.file_id.clone(), kind, name: name.into() };
                let job = work.and_then(|work| {
                    ensure!(seen.insert((kind, name)), "another schedule has the same name");
                    let job = Job {
                        agent_name: self.name.clone(),
                        cron: cron
                            .as_ref()
                            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
                            .filter(|line| !line.is_empty()),
                        timezone: timezone.clone(),
                        max_runtime: max_runtime.clone(),
                        enabled: self.is_enabled() && enabled != Some(false),
                        work,
                    };
                    job.calendar().and(job.limit()).map(|_| job)
                });
                let job = job.map_err(|why| self.job_fault(&key, &why));
                (key, job)
            },
        );
        jobs.collect()
    }

    pub fn job_fault(&self, key: &JobKey, why: &anyhow::Error) -> Fault {
        self.fault(format!("job `{}`: {}", key.name, format!("{why:#}").trim_end_matches('.')))
    }

    /// Also what stops a job only when it runs.
    pub fn job_faults(&self, jobs: &[(JobKey, Result<Job, Fault>)]) -> Vec<Fault> {
        let fault = |(key, job): &(JobKey, Result<Job, Fault>)| match job {
            Err(fault) => Some(fault.clone()),
            Ok(Job { enabled: true, work: Work::Task { task, .. }, .. }) => {
                task.read().err().map(|why| self.job_fault(key, &why))
            }
            Ok(_) => None,
        };
        jobs.iter().filter(|_| self.is_enabled()).filter_map(fault).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::duration;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_duration_is_the_sum_of_its_parts(days in 0..99u64, hours in 0..99u64, seconds in 1..9999u64) {
            let sum = days * 86_400 + hours * 3600 + seconds;
            prop_assert_eq!(duration(&format!("{days}d{hours}H {seconds}s")).unwrap().as_secs(), sum);
            prop_assert_eq!(duration(&sum.to_string()).unwrap().as_secs(), sum);
        }

        #[test]
        fn nothing_else_is_a_duration(text in "0|-[0-9]s|[0-9]\\.[0-9]h|[0-9]h[0-9]|[0-9](w|ms|é)|[a-z ]*|9{12,30}d") {
            prop_assert!(duration(&text).is_err());
        }
    }
}
