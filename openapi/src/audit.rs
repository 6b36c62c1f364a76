//! Reading the heartbeat audit files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Timestamp, words};

words! {
    /// The last 24 hours, or the last 7 days.
    pub enum Window {
        Daily,
        Weekly,
    }
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// A name or a file id.
    pub agent: Option<String>,
    pub hb_id: Option<String>,
    /// Both bounds are inclusive. A time without an offset is in UTC.
    pub since: Option<String>,
    pub until: Option<String>,
    /// For a trace: from 1 to 5,000; 20 by default.
    pub limit: Option<u32>,
    /// For a summary: `daily` by default.
    #[param(inline)]
    pub window: Option<Window>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Check {
    /// `OK` or `ALERT`.
    pub status: String,
    pub threshold: f64,
    pub value: f64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Checks {
    pub success_rate: Check,
    pub timeout_rate: Check,
    pub recovery_p95_ms: Check,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Slo {
    pub window: Window,
    pub since: Timestamp,
    pub until: Timestamp,
    pub agent_id: Option<String>,
    pub events: u64,
    pub runs: u64,
    pub success_runs: u64,
    pub timeout_runs: u64,
    pub success_rate: f64,
    pub timeout_rate: f64,
    pub recovery_samples: usize,
    pub recovery_avg_ms: i64,
    pub recovery_p95_ms: i64,
    pub failure_buckets: BTreeMap<String, u64>,
    pub alerts: Checks,
}
