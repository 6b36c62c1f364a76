//! The event stream.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Timestamp;
use crate::activity::Condition;
use crate::care::Cause;
use crate::job::RunState;
use crate::request::{Delivery, RequestState, Source};

/// The data of one server-sent event.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub id: i64,
    pub at: Timestamp,
    /// Empty for an agent file that has never been used.
    pub agent_id: String,
    pub agent_name: String,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Activity(Condition),
    Request {
        request_id: String,
        source: Source,
        state: RequestState,
        delivery: Delivery,
    },
    Run {
        run_id: i64,
        job: String,
        state: RunState,
    },
    /// Something needs a person.
    Alert {
        cause: Cause,
        detail: String,
    },
    /// A message has come to a mailbox, or has changed there. The operator's has the id `operator`.
    Mail,
    Reminder {
        reminder_id: String,
    },
    Removed,
    /// Events before this one are gone, so read the fleet again. It names no agent.
    Gap,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// Begin after this event id, as `Last-Event-ID` does. By default only new events are sent.
    pub after: Option<i64>,
    /// Or begin this many events back, counting every agent's.
    pub last: Option<u32>,
    /// With `false`, the stream ends when it has caught up.
    pub follow: Option<bool>,
    /// Send only this agent's events.
    pub agent: Option<String>,
}
