//! What the daemon does for an agent by itself, and what it calls a person for.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Timestamp, words};

words! {
    pub enum LimitKind {
        Usage,
        Login,
    }
}

/// The provider has refused the agent's account.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Limit {
    pub kind: LimitKind,
    /// The CLI's own words.
    pub text: String,
    pub at: Timestamp,
}

impl Limit {
    pub fn evidence(&self) -> &'static str {
        match self.kind {
            LimitKind::Usage => "a usage limit ended its last turn",
            LimitKind::Login => "the provider refused its login",
        }
    }
}

words! {
    /// Why a person is needed.
    #[derive(PartialOrd, Ord, Hash)]
    pub enum Cause {
        Blocked,
        UnknownScreen,
        Limited,
        LoggedOut,
        Crashed,
        Unconfirmed,
        LongHeld,
        OverBudget,
        HeartbeatPaused,
        AgentFile,
    }
}

impl Cause {
    /// It follows an agent's name.
    pub fn headline(self) -> &'static str {
        match self {
            Self::Blocked => "waits for an answer to a dialog",
            Self::UnknownScreen => "shows a screen that no rule recognises",
            Self::Limited => "has reached a usage limit",
            Self::LoggedOut => "needs you to sign in again",
            Self::Crashed => "has crashed",
            Self::Unconfirmed => "may not have received a prompt",
            Self::LongHeld => "has kept work waiting for long",
            Self::OverBudget => "has used up its budget for automatic work",
            Self::HeartbeatPaused => "keeps failing its heartbeat",
            Self::AgentFile => "has an agent file that needs attention",
        }
    }
}

/// What will happen with no help, and what needs some.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Outlook {
    /// When it is launched again after a crash, at the earliest.
    pub relaunch_at: Option<Timestamp>,
    /// When it is told to carry on after a limit, at the earliest.
    pub resume_at: Option<Timestamp>,
    /// It is over budget, and its automatic work waits until then.
    pub paused_until: Option<Timestamp>,
    /// The causes of alerts that still hold.
    pub alerts: Vec<Cause>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub alert_id: i64,
    pub at: Timestamp,
    /// Empty for an agent file that has never been used.
    pub agent_id: String,
    pub agent_name: String,
    pub cause: Cause,
    pub detail: String,
}
