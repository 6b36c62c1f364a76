//! What happened over a stretch of time.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Timestamp;
use crate::activity::{Activity, AgentState};
use crate::care::Alert;
use crate::job::{JobKind, JobRun, RunState};
use crate::request::{Request, TokenUse};

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Since {
    /// A duration such as `8h`, or an ISO 8601 time. 24 hours by default.
    pub since: Option<String>,
}

/// Counts of the requests and runs that ended.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub completed: u32,
    pub failed: u32,
    pub interrupted: u32,
    /// Cancelled, expired or coalesced.
    pub not_run: u32,
    /// Runs of jobs that were missed or expired.
    pub missed: u32,
    pub tokens: TokenUse,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AgentReport {
    pub activity: Activity,
    pub tally: Tally,
}

/// Each list has the newest 50, newest first.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub since: Timestamp,
    /// Every agent, except those that are stopped and did nothing.
    pub agents: Vec<AgentReport>,
    /// Requests that failed.
    pub failures: Vec<Request>,
    /// Runs that failed, timed out, were missed or expired.
    pub troubled_runs: Vec<JobRun>,
    pub alerts: Vec<Alert>,
}

/// A state, which lasts until the next span.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Span {
    pub from: Timestamp,
    pub state: AgentState,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RunMark {
    pub at: Timestamp,
    pub job: String,
    pub state: RunState,
}

/// One agent's time, in steps of a five-hundredth of the whole. A step has the state in it that
/// matters most, and at most one run of each state.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Lane {
    pub agent_id: String,
    pub agent_name: String,
    pub spans: Vec<Span>,
    pub runs: Vec<RunMark>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Upcoming {
    pub at: Timestamp,
    pub agent_name: String,
    pub kind: JobKind,
    pub job: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Timeline {
    pub since: Timestamp,
    pub until: Timestamp,
    pub lanes: Vec<Lane>,
    /// The 50 jobs that are due first.
    pub upcoming: Vec<Upcoming>,
}
