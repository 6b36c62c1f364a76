//! Reminders, in the shapes that `houmao-mgr` knows.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Timestamp, words};

words! {
    pub enum ReminderMode {
        OneOff,
        Repeat,
    }
}

words! {
    pub enum DeliveryKind {
        Prompt,
        SendKeys,
    }
}

words! {
    /// Only the first reminder by rank is `effective`, and only it can fire.
    pub enum Selection {
        Effective,
        Blocked,
    }
}

words! {
    pub enum ReminderState {
        Scheduled,
        Overdue,
        Executing,
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReminderKeys {
    pub sequence: String,
    /// End with exactly one Enter.
    #[serde(default = "crate::yes")]
    pub ensure_enter: bool,
}

words! {
    pub enum Placement {
        BeforeAll,
        AfterAll,
    }
}

/// A rank, of which lower ones win, or a place relative to the agent's other reminders.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a 64-bit integer, `before_all` or `after_all`")]
pub enum Ranking {
    Exactly(i64),
    Relative(Placement),
}

/// Exactly one of `prompt` and `send_keys`, and one of `start_after_seconds` and `deliver_at_utc`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReminderDefinition {
    #[serde(skip_serializing)]
    pub schema_version: Option<u32>,
    pub mode: ReminderMode,
    pub title: String,
    pub prompt: Option<String>,
    pub send_keys: Option<ReminderKeys>,
    pub ranking: Ranking,
    #[serde(default)]
    pub paused: bool,
    pub start_after_seconds: Option<f64>,
    /// ISO 8601. Without a zone it is UTC. A past time is due at once.
    pub deliver_at_utc: Option<String>,
    /// For `repeat` only.
    pub interval_seconds: Option<f64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReminders {
    pub schema_version: Option<u32>,
    pub reminders: Vec<ReminderDefinition>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Reminder {
    pub reminder_id: String,
    pub mode: ReminderMode,
    pub delivery_kind: DeliveryKind,
    pub title: String,
    pub prompt: Option<String>,
    pub send_keys: Option<ReminderKeys>,
    pub ranking: i64,
    pub paused: bool,
    pub selection_state: Selection,
    pub delivery_state: ReminderState,
    pub created_at_utc: Timestamp,
    pub next_due_at_utc: Timestamp,
    pub interval_seconds: Option<f64>,
    pub last_started_at_utc: Option<Timestamp>,
    pub blocked_by_reminder_id: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ReminderList {
    pub effective_reminder_id: Option<String>,
    pub reminders: Vec<Reminder>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ReminderRemoved {
    pub reminder_id: String,
    pub detail: String,
}
