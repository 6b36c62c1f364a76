use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::mail::{AnsweredState, Attachment, MailFilter, Message, Participant, ReadState};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use sqlx::{FromRow, SqliteConnection};
use uuid::Uuid;

pub const INBOX: &str = "inbox";
pub const SENT: &str = "sent";
pub const ARCHIVE: &str = "archive";

#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope {
    pub sender: String,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub subject: String,
    pub attachments: Vec<Attachment>,
    /// The mailbox that a reply goes to, if it takes replies.
    pub reply_to: Option<String>,
}

/// A message as one mailbox has it.
#[derive(FromRow)]
pub struct Copy {
    pub message: i64,
    pub is_sent: bool,
    #[sqlx(rename = "box")]
    pub box_name: String,
    pub read: bool,
    pub answered: bool,
    #[sqlx(rename = "ref")]
    pub reference: String,
    pub thread_ref: String,
    created_at: i64,
    pub envelope: Json<Envelope>,
    preview: String,
    body: Option<String>,
}

impl From<Copy> for Message {
    fn from(copy: Copy) -> Self {
        let Envelope { sender, to, cc, subject, attachments, .. } = copy.envelope.0;
        let all = |addresses: Vec<String>| {
            addresses.into_iter().map(|address| Participant { address }).collect()
        };
        Self {
            message_ref: copy.reference,
            thread_ref: copy.thread_ref,
            created_at_utc: Timestamp::from_millis(copy.created_at),
            sender: Participant { address: sender },
            to: all(to),
            cc: all(cc),
            subject,
            read: copy.read,
            unread: !copy.read,
            answered: copy.answered,
            archived: copy.box_name == ARCHIVE,
            box_name: copy.box_name,
            attachments,
            body_preview: Some(copy.preview).filter(|preview| !preview.is_empty()),
            body_text: copy.body,
        }
    }
}

/// `?1` says whether to read the body.
macro_rules! select {
    ($rest:expr) => {
        concat!("SELECT copies.*, ref, thread_ref, created_at, envelope, preview, iif(?1, body, NULL) AS body ", $rest)
    };
}

/// Stores a message, with a copy for its sender and one for each recipient. Returns its reference.
pub async fn deliver(
    database: &mut SqliteConnection,
    sender: Option<&str>,
    recipients: &[String],
    envelope: &Envelope,
    thread_ref: Option<&str>,
    body: &str,
) -> Result<String> {
    let reference = format!("msg-{}", &Uuid::new_v4().simple().to_string()[16..]);
    let preview =
        format!("{:.120}", format!("{body:.500}").split_whitespace().collect::<Vec<_>>().join(" "));
    sqlx::query(
        "INSERT INTO messages VALUES (NULL, ?1, coalesce(?2, ?1), ?3, ?4, ?5, ?6);
         INSERT INTO copies (mailbox, message, is_sent, box, read)
         SELECT DISTINCT value, last_insert_rowid(), 0, 'inbox', 0 FROM json_each(?7)
         UNION ALL SELECT ?8, last_insert_rowid(), 1, 'sent', 1 WHERE ?8 IS NOT NULL",
    )
    .bind(&reference)
    .bind(thread_ref)
    .bind(Timestamp::now().millis())
    .bind(Json(envelope))
    .bind(preview)
    .bind(body)
    .bind(Json(recipients))
    .bind(sender)
    .execute(database)
    .await?;
    Ok(reference)
}

/// Of mail to oneself, the copy that was received comes first.
pub async fn find(
    database: &mut SqliteConnection,
    mailbox: &str,
    reference: &str,
    box_name: Option<&str>,
    with_body: bool,
) -> Result<Option<Copy>> {
    let select = select!(
        "FROM messages CROSS JOIN copies ON message = seq
         WHERE ref = ?2 AND mailbox = ?3 AND (?4 IS NULL OR box = ?4) ORDER BY is_sent LIMIT 1"
    );
    Ok(sqlx::query_as(select)
        .bind(with_body)
        .bind(reference)
        .bind(mailbox)
        .bind(box_name)
        .fetch_optional(database)
        .await?)
}

pub async fn save(database: &mut SqliteConnection, mailbox: &str, copy: &Copy) -> Result<()> {
    let update = sqlx::query(
        "UPDATE copies SET box = ?, read = ?, answered = ? WHERE message = ? AND mailbox = ? AND is_sent = ?",
    );
    let update = update.bind(&copy.box_name).bind(copy.read).bind(copy.answered);
    update.bind(copy.message).bind(mailbox).bind(copy.is_sent).execute(database).await?;
    Ok(())
}

pub struct Page<'a> {
    pub box_name: &'a str,
    pub since: i64,
    pub before: i64,
    pub limit: u32,
}

/// Newest first. Each of the four states is a range of one index, so no filter reads past its page.
pub async fn list(
    database: &mut SqliteConnection,
    mailbox: &str,
    filter: &MailFilter,
    page: Page<'_>,
) -> Result<Vec<Copy>> {
    macro_rules! state {
        ($read:literal, $answered:literal) => {
            concat!(
                "SELECT * FROM copies WHERE mailbox = ?2 AND box = ?3 AND read = ", $read, " AND answered = ", $answered,
                " AND ?4 IS NOT ", $read, " AND ?5 IS NOT ", $answered, " AND message < ?6
                  AND message >= iif(?7 = 0, 0, (SELECT seq FROM messages WHERE created_at >= ?7 ORDER BY created_at LIMIT 1))"
            )
        };
    }
    let select = select!(concat!(
        "FROM (",
        state!(0, 0),
        " UNION ALL ",
        state!(0, 1),
        " UNION ALL ",
        state!(1, 0),
        " UNION ALL ",
        state!(1, 1),
        " ORDER BY message DESC LIMIT ?8) AS copies CROSS JOIN messages ON seq = message ORDER BY message DESC"
    ));
    let not_read =
        (filter.read_state != ReadState::Any).then_some(filter.read_state == ReadState::Unread);
    let not_answered = (filter.answered_state != AnsweredState::Any)
        .then_some(filter.answered_state == AnsweredState::Unanswered);
    let select = sqlx::query_as(select)
        .bind(filter.include_body)
        .bind(mailbox)
        .bind(page.box_name)
        .bind(not_read)
        .bind(not_answered);
    Ok(select.bind(page.before).bind(page.since).bind(page.limit).fetch_all(database).await?)
}

/// The newest messages of an inbox, or of its unread part.
pub async fn waiting(
    database: &mut SqliteConnection,
    mailbox: &str,
    unread_only: bool,
    before: i64,
    limit: u32,
) -> Result<Vec<Copy>> {
    let filter = MailFilter {
        read_state: if unread_only { ReadState::Unread } else { ReadState::Any },
        ..MailFilter::default()
    };
    list(database, mailbox, &filter, Page { box_name: INBOX, since: 0, before, limit }).await
}
