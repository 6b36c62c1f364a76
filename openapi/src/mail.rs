//! Mail and the mail notifier, in the shapes that `houmao-mgr` knows.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Timestamp, words};

pub const DOMAIN: &str = "houmao.localhost";
pub const OPERATOR_ADDRESS: &str = "HOUMAO-operator@houmao.localhost";
/// In place of an agent's name, this selects the operator's mailbox.
pub const OPERATOR: &str = "operator";

words! {
    /// The word that `houmao-mgr` has for a local mailbox.
    pub enum MailTransport {
        Filesystem,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MailboxIdentity {
    pub transport: MailTransport,
    pub principal_id: String,
    pub address: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MailboxStatus {
    #[serde(flatten)]
    pub mailbox: MailboxIdentity,
    /// Never changes, since a mailbox is never bound anew.
    pub bindings_version: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LiveMailbox {
    #[serde(flatten)]
    pub status: MailboxStatus,
    pub mailbox: MailboxIdentity,
    /// Where its routes are.
    pub base_url: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Participant {
    pub address: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Attachment {
    pub attachment_id: String,
    pub kind: String,
    pub media_type: String,
    /// The path of the daemon's own copy.
    pub locator: String,
    pub size_bytes: u64,
    pub sha256: String,
    pub label: String,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Message {
    pub message_ref: String,
    pub thread_ref: String,
    pub created_at_utc: Timestamp,
    /// Stamped by the daemon.
    pub sender: Participant,
    pub to: Vec<Participant>,
    pub cc: Vec<Participant>,
    pub subject: String,
    pub read: bool,
    pub unread: bool,
    pub answered: bool,
    pub archived: bool,
    #[serde(rename = "box")]
    pub box_name: String,
    pub attachments: Vec<Attachment>,
    pub body_preview: Option<String>,
    pub body_text: Option<String>,
}

words! {
    #[derive(Default)]
    pub enum ReadState {
        #[default]
        Any,
        Read,
        Unread,
    }
}

words! {
    #[derive(Default)]
    pub enum AnsweredState {
        #[default]
        Any,
        Answered,
        Unanswered,
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MailFilter {
    pub schema_version: Option<u32>,
    /// `inbox` by default. The others are `sent`, `archive` and any that mail was moved to.
    #[serde(rename = "box")]
    pub box_name: Option<String>,
    pub read_state: ReadState,
    pub answered_state: AnsweredState,
    pub archived: Option<bool>,
    /// From 1 to 1,000, which is the default.
    pub limit: Option<u32>,
    /// An ISO 8601 time.
    pub since: Option<String>,
    /// List only messages older than this one.
    pub before: Option<String>,
    pub include_body: bool,
}

/// Newest first. The counts are of the messages that are listed.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct MailList {
    #[serde(flatten)]
    pub mailbox: MailboxIdentity,
    #[serde(rename = "box")]
    pub box_name: String,
    pub message_count: usize,
    pub open_count: usize,
    pub unread_count: usize,
    pub messages: Vec<Message>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MessageChoice {
    pub schema_version: Option<u32>,
    pub message_ref: String,
    #[serde(rename = "box")]
    pub box_name: Option<String>,
}

words! {
    pub enum MailOperation {
        Peek,
        Read,
        Send,
        Post,
        Reply,
        Mark,
        Move,
        Archive,
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct OneMessage {
    pub operation: MailOperation,
    #[serde(flatten)]
    pub mailbox: MailboxIdentity,
    pub message: Message,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ChangedMessages {
    pub operation: MailOperation,
    #[serde(flatten)]
    pub mailbox: MailboxIdentity,
    pub message_count: usize,
    pub messages: Vec<Message>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    /// An absolute path on the daemon's machine. The file is copied.
    pub path: String,
    pub label: Option<String>,
}

words! {
    pub enum ReplyPolicy {
        None,
        OperatorMailbox,
    }
}

/// A message to send, post or reply with. It names no sender.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Letter {
    pub schema_version: Option<u32>,
    /// For `send`: addresses, or agents' names.
    #[serde(default)]
    pub to: Vec<String>,
    #[serde(default)]
    pub cc: Vec<String>,
    /// For `send` and `post`: one line.
    pub subject: Option<String>,
    /// For `reply`.
    pub message_ref: Option<String>,
    /// For `post`: `none` refuses replies.
    pub reply_policy: Option<ReplyPolicy>,
    pub body_content: String,
    #[serde(default)]
    pub attachments: Vec<Upload>,
    /// Has to be null: a notice never carries a sender's text.
    pub notify_block: Option<Value>,
    pub notify_auth: Option<Value>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MailChange {
    pub schema_version: Option<u32>,
    pub message_refs: Vec<String>,
    /// For `mark`: at least one of these three.
    pub read: Option<bool>,
    pub answered: Option<bool>,
    pub archived: Option<bool>,
    /// For `move`.
    pub destination_box: Option<String>,
}

words! {
    #[derive(Default)]
    pub enum NotifierMode {
        #[default]
        AnyInbox,
        UnreadOnly,
    }
}

words! {
    /// Houmao's `clear_context` is refused: no CLI here reports a degraded context.
    #[derive(Default)]
    pub enum ContextErrorPolicy {
        #[default]
        ContinueCurrent,
    }
}

words! {
    #[derive(Default)]
    pub enum ContextAction {
        #[default]
        None,
        Compact,
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct NotifierSettings {
    /// The shortest time between two notices.
    pub interval_seconds: u32,
    #[serde(default)]
    pub mode: NotifierMode,
    /// Added to each notice. Absent keeps the stored text, and empty clears it.
    pub appendix_text: Option<String>,
    #[serde(default)]
    pub context_error_policy: ContextErrorPolicy,
    #[serde(default)]
    pub pre_notification_context_action: ContextAction,
    /// `schema_version`, `enabled: true` and nulls are accepted. Anything else is refused.
    #[serde(flatten)]
    #[schema(ignore)]
    pub other: std::collections::BTreeMap<String, Value>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct NotifierStatus {
    pub enabled: bool,
    pub interval_seconds: Option<u32>,
    pub mode: NotifierMode,
    pub appendix_text: String,
    pub context_error_policy: ContextErrorPolicy,
    pub pre_notification_context_action: ContextAction,
    pub supported: bool,
    pub last_poll_at_utc: Option<Timestamp>,
    pub last_notification_at_utc: Option<Timestamp>,
    /// Why the last notice was not sent, or that notices about unchanged mail have stopped.
    pub last_error: Option<String>,
}
