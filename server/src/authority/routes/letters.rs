//! Sending mail. The daemon says who it is from.

use std::sync::Arc;

use axum::{Extension, Json};
use houmao_api::mail::{Letter, MailOperation, MailboxIdentity, OneMessage, ReplyPolicy};
use utoipa_axum::routes;

use super::idempotency::Idempotency;
use super::mailbox::{Mailbox, find, invalid};
use super::{AgentPath, Repository, Routes, State};
use crate::access::Caller;
use crate::authority::Daemon;
use crate::authority::post_office::{keep_attachment, operator};
use crate::authority::store::mail::{self, Envelope, INBOX, SENT};
use crate::http::{ApiError, ApiResult, Body, Path};

const LONGEST_SUBJECT: usize = 1000;
const LONGEST_BODY: usize = 1 << 20;
const MOST_RECIPIENTS: usize = 1000;
const MOST_ATTACHMENTS: usize = 20;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(send_mail))
        .routes(routes!(post_mail))
        .routes(routes!(reply_to_mail))
}

/// Send mail from an agent
///
/// With an agent's own token it is from that agent, whichever the path names. An unknown or
/// ambiguous address refuses the whole message.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/mail/send", tag = "mail", params(AgentPath, Idempotency),
    request_body = Letter, responses((status = OK, body = OneMessage)))]
async fn send_mail(
    daemon: State,
    Path(path): Path<AgentPath>,
    Extension(caller): Extension<Caller>,
    Repository(repository): Repository,
    once: Idempotency,
    Body(letter): Body<Letter>,
) -> ApiResult<Json<OneMessage>> {
    let named = daemon.mailbox(&path.agent_ref, repository.as_deref()).await?;
    let sender =
        if let Caller::Agent(id) = caller { daemon.mailbox(&id, None).await? } else { named };
    let own = daemon
        .fleet
        .by_id(&sender.principal_id)
        .and_then(|agent| agent.standing().record.repository.clone());
    let repository = own.map(Into::into).or(repository);
    if letter.to.is_empty() || letter.to.len() + letter.cc.len() > MOST_RECIPIENTS {
        return Err(invalid(format!(
            "A message has at least one `to`, and at most {MOST_RECIPIENTS} recipients."
        )));
    }
    let to = daemon.recipients(&letter.to, repository.as_deref()).await?;
    let cc = daemon.recipients(&letter.cc, repository.as_deref()).await?;
    dispatch(daemon.0, Mailing { operation: MailOperation::Send, sender, to, cc, letter }, once)
        .await
}

/// Put mail from the operator in an agent's inbox
///
/// An agent's own token may not do this.
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/mail/post", tag = "mail", params(AgentPath, Idempotency),
    request_body = Letter, responses((status = OK, body = OneMessage)))]
async fn post_mail(
    daemon: State,
    Path(path): Path<AgentPath>,
    Extension(caller): Extension<Caller>,
    Repository(repository): Repository,
    once: Idempotency,
    Body(letter): Body<Letter>,
) -> ApiResult<Json<OneMessage>> {
    if caller.is_an_agent() {
        return Err(ApiError::owner_only("post as the operator"));
    }
    let to = vec![daemon.mailbox(&path.agent_ref, repository.as_deref()).await?];
    dispatch(
        daemon.0,
        Mailing { operation: MailOperation::Post, sender: operator(), to, cc: Vec::new(), letter },
        once,
    )
    .await
}

/// Reply to a message's sender, in its thread, and mark it read and answered
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/mail/reply", tag = "mail", params(AgentPath, Idempotency),
    request_body = Letter, responses((status = OK, body = OneMessage)))]
async fn reply_to_mail(
    daemon: State,
    Mailbox(sender): Mailbox,
    once: Idempotency,
    Body(mut letter): Body<Letter>,
) -> ApiResult<Json<OneMessage>> {
    let reference =
        letter.message_ref.as_deref().ok_or_else(|| invalid("A reply needs a `message_ref`."))?;
    let parent = find(&mut *daemon.store.reader().await?, &sender, reference, None, false).await?;
    let Envelope { reply_to, subject, sender: author, to, .. } = parent.envelope.0;
    let to = match reply_to {
        // A reply to one's own message follows it to where it went.
        _ if parent.is_sent => daemon.recipients(&to, None).await?,
        Some(id) => vec![
            daemon
                .mailbox(&id, None)
                .await
                .map_err(|_| invalid(format!("{author} has been removed. Nothing was sent.")))?,
        ],
        None => return Err(invalid("That message takes no replies.")),
    };
    let subject = format!("Re: {}", subject.trim_start_matches("Re: "));
    letter.subject.get_or_insert(subject[..subject.floor_char_boundary(LONGEST_SUBJECT)].into());
    dispatch(
        daemon.0,
        Mailing { operation: MailOperation::Reply, sender, to, cc: Vec::new(), letter },
        once,
    )
    .await
}

struct Mailing {
    operation: MailOperation,
    sender: MailboxIdentity,
    to: Vec<MailboxIdentity>,
    cc: Vec<MailboxIdentity>,
    letter: Letter,
}

fn check(Mailing { operation, letter, .. }: &Mailing) -> ApiResult<()> {
    let subject = letter.subject.as_deref().unwrap_or_default();
    let breaks_a_line = |c: char| c.is_control() || c == '\u{2028}' || c == '\u{2029}';
    let has_recipients = !letter.to.is_empty() || !letter.cc.is_empty();
    Err(invalid(match () {
        () if subject.trim().is_empty() || subject.len() > LONGEST_SUBJECT || subject.contains(breaks_a_line) => {
            format!("A `subject` is one line of 1 to {LONGEST_SUBJECT} bytes.")
        }
        () if letter.body_content.trim().is_empty() || letter.body_content.len() > LONGEST_BODY => {
            format!("A `body_content` is 1 to {LONGEST_BODY} bytes, and not blank.")
        }
        () if letter.attachments.len() > MOST_ATTACHMENTS => format!("A message has at most {MOST_ATTACHMENTS} attachments."),
        () if letter.notify_block.is_some() || letter.notify_auth.is_some() => {
            "A notice never carries a sender's text, so there is no `notify_block` or `notify_auth`. Put it in the body.".into()
        }
        () if has_recipients != (*operation == MailOperation::Send) || letter.message_ref.is_some() != (*operation == MailOperation::Reply) => {
            "Only `send` takes `to` and `cc`, and only `reply` takes a `message_ref`.".into()
        }
        () => return Ok(()),
    }))
}

async fn dispatch(
    daemon: Arc<Daemon>,
    mailing: Mailing,
    once: Idempotency,
) -> ApiResult<Json<OneMessage>> {
    check(&mailing)?;
    let Mailing { operation, sender, to, cc, letter } = mailing;
    let recipients: Vec<_> =
        to.iter().chain(&cc).map(|mailbox| mailbox.principal_id.clone()).collect();
    let call = once.call(&sender.principal_id, &(&recipients, &letter))?;
    let folder = daemon.state.attachments();
    let keep = || {
        letter
            .attachments
            .iter()
            .map(|upload| keep_attachment(&folder, upload))
            .collect::<anyhow::Result<Vec<_>>>()
    };
    let attachments = if letter.attachments.is_empty() {
        Ok(Vec::new())
    } else {
        tokio::task::block_in_place(keep)
    };
    let addresses = |mailboxes: &[MailboxIdentity]| {
        mailboxes.iter().map(|mailbox| mailbox.address.clone()).collect()
    };
    let envelope = Envelope {
        sender: sender.address.clone(),
        to: addresses(&to),
        cc: addresses(&cc),
        subject: letter.subject.unwrap_or_default(),
        attachments: attachments.map_err(|why| invalid(format!("{why:#}")))?,
        reply_to: (letter.reply_policy != Some(ReplyPolicy::None))
            .then(|| sender.principal_id.clone()),
    };
    let (mailbox, shown_box) = if operation == MailOperation::Post {
        (to[0].clone(), INBOX)
    } else {
        (sender.clone(), SENT)
    };
    // A task of its own, so that a caller who hangs up cannot leave mail unannounced.
    let sending = tokio::spawn(async move {
        let woken = recipients.clone();
        let stored = daemon.store.write(move |database| {
            Box::pin(async move {
                if let Some(reply) = call.earlier_reply(database).await? {
                    return Ok(reply);
                }
                let mut thread = None;
                if let Some(reference) = &letter.message_ref {
                    let mut parent = find(database, &sender, reference, None, false).await?;
                    (parent.read, parent.answered) = (true, true);
                    mail::save(database, &sender.principal_id, &parent).await?;
                    thread = Some(parent.thread_ref);
                }
                let from = Some(sender.principal_id.as_str());
                let reference = mail::deliver(
                    database,
                    from,
                    &recipients,
                    &envelope,
                    thread.as_deref(),
                    &letter.body_content,
                )
                .await?;
                let message =
                    find(database, &mailbox, &reference, Some(shown_box), false).await?.into();
                call.keep(database, OneMessage { operation, mailbox, message }).await
            })
        });
        stored.await.inspect(|_| daemon.announce_mail(&woken))
    });
    sending.await?.map(Json)
}
