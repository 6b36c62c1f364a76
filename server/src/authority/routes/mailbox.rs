//! Reading and sorting a mailbox.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use houmao_api::Timestamp;
use houmao_api::mail::{
    ChangedMessages, LiveMailbox, MailChange, MailFilter, MailList, MailOperation, MailboxIdentity,
    MailboxStatus, Message, MessageChoice, OneMessage,
};
use sqlx::SqliteConnection;
use utoipa_axum::routes;

use super::{AgentPath, Repository, Routes, State};
use crate::access::Caller;
use crate::authority::Daemon;
use crate::authority::store::mail::{self, ARCHIVE, Copy, INBOX, Page, SENT};
use crate::http::{ApiError, ApiResult, Body, Path};

const MOST_AT_ONCE: u32 = 1000;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(mailbox_status))
        .routes(routes!(resolve_mailbox))
        .routes(routes!(list_mail))
        .routes(routes!(peek_mail))
        .routes(routes!(read_mail))
        .routes(routes!(mark_mail))
        .routes(routes!(move_mail))
        .routes(routes!(archive_mail))
}

/// The mailbox that the path names. An agent's token opens only its own.
pub struct Mailbox(pub MailboxIdentity);

impl FromRequestParts<Arc<Daemon>> for Mailbox {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, daemon: &Arc<Daemon>) -> ApiResult<Self> {
        let Path(AgentPath { agent_ref }) = Path::from_request_parts(parts, daemon).await?;
        let mailbox = daemon.mailbox(&agent_ref, Repository::of(parts)?.0.as_deref()).await?;
        match parts.extensions.get() {
            Some(Caller::Agent(id)) if *id != mailbox.principal_id => {
                Err(ApiError::owner_only("open another's mailbox"))
            }
            _ => Ok(Self(mailbox)),
        }
    }
}

pub fn invalid(detail: impl Into<String>) -> ApiError {
    ApiError::invalid("invalid_mail", detail)
}

pub async fn find(
    database: &mut SqliteConnection,
    mailbox: &MailboxIdentity,
    reference: &str,
    box_name: Option<&str>,
    with_body: bool,
) -> ApiResult<Copy> {
    let found =
        mail::find(database, &mailbox.principal_id, reference.trim(), box_name, with_body).await?;
    let place = box_name.map_or(String::new(), |name| format!(" in `{name}`"));
    found.ok_or_else(|| {
        ApiError::not_found(
            "no_such_message",
            format!("{} has no message `{reference}`{place}.", mailbox.address),
        )
    })
}

fn check_box(name: &str) -> ApiResult<String> {
    let name = name.trim().to_lowercase();
    let valid = (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    valid
        .then_some(name)
        .ok_or_else(|| invalid("A box's name is 1 to 64 letters, digits, `_` and `-`."))
}

/// Identify a mailbox
///
/// On every mail route, `operator` in place of an agent is the operator's mailbox.
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/mail/status", tag = "mail", params(AgentPath),
    responses((status = OK, body = MailboxStatus)))]
async fn mailbox_status(Mailbox(mailbox): Mailbox) -> Json<MailboxStatus> {
    Json(MailboxStatus { mailbox, bindings_version: "1".into() })
}

/// Identify a mailbox, and say where its routes are
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/mail/resolve-live", tag = "mail", params(AgentPath),
    responses((status = OK, body = LiveMailbox)))]
async fn resolve_mailbox(daemon: State, Mailbox(mailbox): Mailbox) -> Json<LiveMailbox> {
    let base_url =
        format!("{}/houmao/agents/{}/mail", daemon.instance.api_base_url, mailbox.principal_id);
    Json(LiveMailbox {
        status: mailbox_status(Mailbox(mailbox.clone())).await.0,
        mailbox,
        base_url,
    })
}

/// List a box, newest first
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/mail/list", tag = "mail", params(AgentPath),
    request_body = MailFilter, responses((status = OK, body = MailList)))]
async fn list_mail(
    daemon: State,
    Mailbox(mailbox): Mailbox,
    Body(filter): Body<MailFilter>,
) -> ApiResult<Json<MailList>> {
    let usual = if filter.archived == Some(true) { ARCHIVE } else { INBOX };
    let box_name = check_box(filter.box_name.as_deref().unwrap_or(usual))?;
    let limit = super::page_size(filter.limit, MOST_AT_ONCE, MOST_AT_ONCE)?;
    let since = filter
        .since
        .as_deref()
        .map(str::parse::<Timestamp>)
        .transpose()
        .map_err(|why| invalid(format!("`since`: {why}")))?;
    let mut database = daemon.store.reader().await?;
    let before = match &filter.before {
        Some(reference) => find(&mut database, &mailbox, reference, None, false).await?.message,
        None => i64::MAX,
    };
    let page =
        Page { box_name: &box_name, since: since.map_or(0, Timestamp::millis), before, limit };
    let copies = mail::list(&mut database, &mailbox.principal_id, &filter, page).await?;
    let mut messages: Vec<Message> = copies.into_iter().map(Message::from).collect();
    messages.retain(|message| filter.archived.is_none_or(|archived| archived == message.archived));
    let count = |fits: fn(&&Message) -> bool| messages.iter().filter(fits).count();
    let (open_count, unread_count) =
        (count(|message| !message.archived), count(|message| message.unread));
    Ok(Json(MailList {
        mailbox,
        box_name,
        message_count: messages.len(),
        open_count,
        unread_count,
        messages,
    }))
}

/// Get a message, and change nothing
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/mail/peek", tag = "mail", params(AgentPath),
    request_body = MessageChoice, responses((status = OK, body = OneMessage)))]
async fn peek_mail(
    daemon: State,
    Mailbox(mailbox): Mailbox,
    Body(choice): Body<MessageChoice>,
) -> ApiResult<Json<OneMessage>> {
    let box_name = choice.box_name.as_deref().map(check_box).transpose()?;
    let copy = find(
        &mut *daemon.store.reader().await?,
        &mailbox,
        &choice.message_ref,
        box_name.as_deref(),
        true,
    )
    .await?;
    Ok(Json(OneMessage { operation: MailOperation::Peek, mailbox, message: copy.into() }))
}

/// Get a message, and mark it read
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/mail/read", tag = "mail", params(AgentPath),
    request_body = MessageChoice, responses((status = OK, body = OneMessage)))]
async fn read_mail(
    daemon: State,
    Mailbox(mailbox): Mailbox,
    choice: Body<MessageChoice>,
) -> ApiResult<Json<OneMessage>> {
    let message = peek_mail(daemon.clone(), Mailbox(mailbox.clone()), choice).await?.0.message;
    if message.unread {
        let marking = MailChange {
            message_refs: vec![message.message_ref.clone()],
            read: Some(true),
            ..MailChange::default()
        };
        change(&daemon, mailbox.clone(), MailOperation::Read, marking).await?;
    }
    Ok(Json(OneMessage {
        operation: MailOperation::Read,
        mailbox,
        message: Message { read: true, unread: false, ..message },
    }))
}

/// Changes all the messages, or none.
async fn change(
    daemon: &Daemon,
    mailbox: MailboxIdentity,
    operation: MailOperation,
    change: MailChange,
) -> ApiResult<ChangedMessages> {
    if !(1..=MOST_AT_ONCE as usize).contains(&change.message_refs.len()) {
        return Err(invalid(format!("`message_refs` has 1 to {MOST_AT_ONCE} entries.")));
    }
    let (destination, id) = (
        change.destination_box.as_deref().map(check_box).transpose()?,
        mailbox.principal_id.clone(),
    );
    let changed = daemon.store.write(move |database| {
        Box::pin(async move {
            let mut messages = Vec::new();
            for reference in &change.message_refs {
                let mut copy = find(database, &mailbox, reference, None, false).await?;
                (copy.read, copy.answered) =
                    (change.read.unwrap_or(copy.read), change.answered.unwrap_or(copy.answered));
                copy.box_name = match (&destination, change.archived) {
                    (Some(destination), _) => destination.clone(),
                    (_, Some(true)) => ARCHIVE.into(),
                    (_, Some(false)) if copy.box_name == ARCHIVE => {
                        if copy.is_sent { SENT } else { INBOX }.into()
                    }
                    _ => copy.box_name,
                };
                mail::save(database, &mailbox.principal_id, &copy).await?;
                messages.push(copy.into());
            }
            Ok(ChangedMessages { operation, mailbox, message_count: messages.len(), messages })
        })
    });
    changed.await.inspect(|_| daemon.announce_mail(&[id]))
}

/// Mark messages read, answered or archived, or the reverse
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/mail/mark", tag = "mail", params(AgentPath),
    request_body = MailChange, responses((status = OK, body = ChangedMessages)))]
async fn mark_mail(
    daemon: State,
    Mailbox(mailbox): Mailbox,
    Body(marks): Body<MailChange>,
) -> ApiResult<Json<ChangedMessages>> {
    marks
        .read
        .or(marks.answered)
        .or(marks.archived)
        .ok_or_else(|| invalid("Give at least one of `read`, `answered` and `archived`."))?;
    change(&daemon, mailbox, MailOperation::Mark, marks).await.map(Json)
}

/// Move messages to a box
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/mail/move", tag = "mail", params(AgentPath),
    request_body = MailChange, responses((status = OK, body = ChangedMessages)))]
async fn move_mail(
    daemon: State,
    Mailbox(mailbox): Mailbox,
    Body(moving): Body<MailChange>,
) -> ApiResult<Json<ChangedMessages>> {
    moving.destination_box.as_ref().ok_or_else(|| invalid("Give a `destination_box`."))?;
    change(&daemon, mailbox, MailOperation::Move, moving).await.map(Json)
}

/// Move messages to the box `archive`
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/mail/archive", tag = "mail", params(AgentPath),
    request_body = MailChange, responses((status = OK, body = ChangedMessages)))]
async fn archive_mail(
    daemon: State,
    Mailbox(mailbox): Mailbox,
    Body(chosen): Body<MailChange>,
) -> ApiResult<Json<ChangedMessages>> {
    change(&daemon, mailbox, MailOperation::Archive, MailChange { archived: Some(true), ..chosen })
        .await
        .map(Json)
}
