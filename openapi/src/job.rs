//! Scheduled jobs, heartbeats and timers.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::files::{CallerVariables, Fault};
use crate::{Timestamp, words};

words! {
    #[derive(PartialOrd, Ord)]
    pub enum JobKind {
        Schedule,
        Heartbeat,
    }
}

words! {
    /// When a heartbeat moves its agent to a new conversation.
    pub enum SessionMode {
        Restore,
        Auto,
        Fresh,
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub file_id: String,
    pub agent_name: String,
    pub kind: JobKind,
    pub name: String,
    /// Without one, it runs only by hand or by a timer.
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub max_runtime: Option<String>,
    pub session_mode: Option<SessionMode>,
    /// False if it or its agent is disabled.
    pub enabled: bool,
    /// Null unless the daemon runs it.
    pub next_at: Option<Timestamp>,
    pub last_run: Option<JobRun>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct JobList {
    pub jobs: Vec<Job>,
    pub problems: Vec<Fault>,
}

words! {
    /// What runs a repository's jobs.
    #[derive(Default)]
    pub enum Runner {
        #[default]
        Daemon,
        Crontab,
        Nobody,
    }
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SyncJobs {
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub env: CallerVariables,
    pub runner: Runner,
    /// Take this repository's block out of the crontab.
    pub remove_crontab: bool,
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Synced {
    pub changes: Vec<String>,
    /// How many jobs the runner now has.
    pub scheduled: usize,
    pub crontab_block: Option<String>,
    /// These stopped nothing else from being synced.
    pub problems: Vec<Fault>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunJob {
    /// A schedule's name. Without it, the heartbeat runs.
    pub job: Option<String>,
    /// A duration such as `30m`, in place of `max_runtime`.
    pub timeout: Option<String>,
    /// These three replace a heartbeat's own settings.
    pub max_retries: Option<u32>,
    pub retry_backoff_seconds: Option<f64>,
    pub fallback_mode: Option<String>,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub env: CallerVariables,
}

words! {
    pub enum RunState {
        Running,
        Completed,
        Failed,
        TimedOut,
        Skipped,
        Missed,
        Expired,
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct JobRun {
    pub run_id: i64,
    pub file_id: String,
    pub agent_name: String,
    pub kind: JobKind,
    pub job: String,
    /// When it was due. Null for a run by hand.
    pub slot: Option<Timestamp>,
    pub state: RunState,
    /// Why it ended as it did.
    pub detail: Option<String>,
    pub hb_id: Option<String>,
    /// The last request that it made.
    pub request_id: Option<String>,
    pub answer: Option<String>,
    pub started_at: Timestamp,
    /// Null until its turn is known to be over, which can be after a timeout.
    pub ended_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct JobRuns {
    /// Newest first.
    pub runs: Vec<JobRun>,
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunFilter {
    /// Without it, the whole repository.
    pub agent: Option<String>,
    pub job: Option<String>,
    #[param(inline)]
    pub kind: Option<JobKind>,
    /// From 1 to 1,000; 20 by default.
    pub limit: Option<u32>,
    /// List only runs older than this id.
    pub before: Option<i64>,
}

words! {
    pub enum TimerState {
        Pending,
        Running,
        Completed,
        Failed,
        Cancelled,
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTimer {
    /// A duration such as `90s` or `1h30m`.
    pub delay: String,
    /// The arguments for `houmao`. No shell reads them.
    pub command_args: Vec<String>,
    /// The repository's root by default.
    pub working_directory: Option<String>,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub env: CallerVariables,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Timer {
    pub timer_id: i64,
    pub status: TimerState,
    pub command_args: Vec<String>,
    pub created_at: Timestamp,
    pub run_at: Timestamp,
    /// The first 64 KB that the command printed.
    pub output: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Timers {
    /// Those that have not ended, and the last 50 that have. Newest first.
    pub timers: Vec<Timer>,
}
