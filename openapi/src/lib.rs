//! The wire types of the Houmao Pair API, shared by the daemon and its client.
//!
//! `houmao-mgr` rejects unknown keys, so the types in [`contract`] and [`gateway`] carry exactly
//! the fields that it knows. Whatever Houmao Pair adds lives in the other modules.

pub mod activity;
pub mod admin;
pub mod agent;
pub mod attach;
pub mod audit;
pub mod care;
pub mod contract;
pub mod control;
pub mod event;
pub mod files;
pub mod gateway;
pub mod job;
pub mod mail;
pub mod memory;
pub mod reminder;
pub mod report;
pub mod request;
mod time;
pub mod tui;
pub mod turn;

use serde::{Deserialize, Serialize};
pub use time::Timestamp;
use utoipa::ToSchema;

pub const DEFAULT_PORT: u16 = 9891;

pub const MAX_PROMPT_BYTES: usize = 1 << 20;
pub const MAX_BODY_BYTES: usize = 4 << 20;
pub const MAX_QUEUED_REQUESTS: u32 = 100_000;
pub const MAX_WAIT_SECONDS: f64 = 86_400.0;

/// The body of every error, except a refused direct prompt.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// What went wrong and what to do about it.
    pub detail: String,
    /// A stable name for the cause.
    pub code: String,
    /// The agents that an ambiguous name could mean.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agent_ids: Vec<String>,
}

/// `text` with the characters that a terminal would obey made visible.
pub fn harmless(text: &str) -> std::borrow::Cow<'_, str> {
    let obeyed = |c: char| c.is_control() && c != '\n' && c != '\t';
    if text.contains(obeyed) {
        text.replace("\r\n", "\n").replace(obeyed, "\u{fffd}").into()
    } else {
        text.into()
    }
}

fn yes() -> bool {
    true
}

/// Declares an enum that is spelled in snake_case on the wire, in the database and in print.
macro_rules! words {
    ($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[derive(utoipa::ToSchema, strum::Display, strum::EnumString, strum::IntoStaticStr)]
        $(#[$meta])*
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($body)* }
    };
}
pub(crate) use words;
