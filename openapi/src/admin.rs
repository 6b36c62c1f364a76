//! Looking after the daemon: tokens, backups and pruning.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Timestamp;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// Up to 64 letters, digits, `_` and `-`.
    pub name: String,
    #[serde(default)]
    pub read_only: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub name: String,
    pub read_only: bool,
    pub created_at: Timestamp,
    /// Given once, when the token is made. Only its hash is stored.
    pub secret: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TokenList {
    pub tokens: Vec<Token>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    /// An absolute path on the daemon's machine, where no file is yet.
    pub path: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct BackedUp {
    pub path: String,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Prune {
    /// A duration such as `30d`, or an ISO 8601 time.
    pub older_than: String,
    #[serde(default)]
    pub dry_run: bool,
}

/// How many of each were deleted, or would be.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Pruned {
    pub before: Timestamp,
    pub requests: u64,
    pub messages: u64,
    pub runs: u64,
    pub timers: u64,
    pub alerts: u64,
}
