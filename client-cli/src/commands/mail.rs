//! `houmao agents mail ...`

use std::path::PathBuf;

use anyhow::Result;
use houmao_api::mail::{
    AnsweredState, ChangedMessages, Letter, MailChange, MailFilter, MailList, Message,
    MessageChoice, OneMessage, Participant, ReadState, ReplyPolicy, Upload,
};
use serde_json::Value;

use super::requests::submit_once;
use crate::daemon::Address;
use crate::input::{either, text_from, word};
use crate::output::{Output, brief, distance};
use crate::target::Selector;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    selector: Selector,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show the mailbox's address
    Status,
    /// Show that, and where its routes are
    ResolveLive,
    /// List a box, newest first
    List(List),
    /// Show a message, and change nothing
    Peek(One),
    /// Show a message, and mark it read
    Read(One),
    /// Send a message from this mailbox
    Send {
        /// An address, an agent's name, or `operator`
        #[arg(long, required = true, value_delimiter = ',')]
        to: Vec<String>,
        #[arg(long, value_delimiter = ',')]
        cc: Vec<String>,
        #[arg(long, allow_hyphen_values = true)]
        subject: String,
        #[command(flatten)]
        content: Content,
    },
    /// Put a message from the operator in this mailbox
    Post {
        #[arg(long, allow_hyphen_values = true)]
        subject: String,
        /// operator_mailbox, or none to refuse replies
        #[arg(long, value_name = "POLICY", value_parser = word::<ReplyPolicy>)]
        reply_policy: Option<ReplyPolicy>,
        #[command(flatten)]
        content: Content,
    },
    /// Reply to a message's sender, in its thread
    Reply {
        #[arg(long, value_name = "REF")]
        message_ref: String,
        #[command(flatten)]
        content: Content,
    },
    /// Change the marks of messages
    Mark(Mark),
    /// Move messages to a box
    Move {
        #[arg(long, value_name = "BOX")]
        destination_box: String,
        #[command(flatten)]
        some: Several,
    },
    /// Move messages out of the inbox, to the box `archive`
    Archive(Several),
}

#[derive(clap::Args)]
struct List {
    /// inbox, sent, archive, or one that mail was moved to [default: inbox]
    #[arg(long = "box", value_name = "BOX")]
    box_name: Option<String>,
    /// any, read or unread
    #[arg(long, value_name = "STATE", default_value = "any", value_parser = word::<ReadState>)]
    read_state: ReadState,
    /// any, answered or unanswered
    #[arg(long, value_name = "STATE", default_value = "any", value_parser = word::<AnsweredState>)]
    answered_state: AnsweredState,
    #[arg(long, overrides_with = "not_archived")]
    archived: bool,
    #[arg(long)]
    not_archived: bool,
    #[arg(long, default_value_t = 50)]
    limit: u32,
    /// Only mail from this ISO 8601 time on
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only mail older than this message
    #[arg(long, value_name = "REF")]
    before: Option<String>,
    /// Show each message in full
    #[arg(long)]
    include_body: bool,
}

#[derive(clap::Args)]
struct One {
    #[arg(long, value_name = "REF")]
    message_ref: String,
    /// It has to be in this box
    #[arg(long = "box", value_name = "BOX")]
    box_name: Option<String>,
}

#[derive(clap::Args)]
struct Several {
    /// Can be repeated
    #[arg(long, value_name = "REF", required = true)]
    message_ref: Vec<String>,
}

#[derive(clap::Args)]
struct Mark {
    #[arg(long, conflicts_with = "unread")]
    read: bool,
    #[arg(long)]
    unread: bool,
    #[arg(long, conflicts_with = "unanswered")]
    answered: bool,
    #[arg(long)]
    unanswered: bool,
    #[arg(long, conflicts_with = "unarchived")]
    archived: bool,
    #[arg(long)]
    unarchived: bool,
    #[command(flatten)]
    some: Several,
}

#[derive(clap::Args)]
struct Content {
    /// The body; without this or --body-file it is read from a pipe
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body_content: Option<String>,
    #[arg(long, value_name = "FILE", conflicts_with = "body_content")]
    body_file: Option<PathBuf>,
    /// A file to attach; can be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
}

impl Content {
    fn letter(self) -> Result<Letter> {
        let upload = |path| {
            Ok(Upload { path: std::path::absolute(path)?.display().to_string(), label: None })
        };
        let attachments = self.attach.into_iter().map(upload).collect::<Result<_>>()?;
        Ok(Letter {
            body_content: text_from(self.body_content, self.body_file, "--body-content")?,
            attachments,
            ..Letter::default()
        })
    }
}

impl Arguments {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let target = self.selector.resolve(address)?;
        let show = |route, One { message_ref, box_name }| {
            let one: OneMessage = target
                .post(route, MessageChoice { schema_version: None, message_ref, box_name })?;
            out.say(&one, &in_full(&one.message))
        };
        let send = |route, letter: Letter| {
            let sent: OneMessage = submit_once(&target, route, &letter, None)?.into_body();
            out.say(
                &sent,
                &format!("Sent {} to {}.", sent.message.message_ref, addresses(&sent.message.to)),
            )
        };
        let change = |route, some: Several, change| {
            let changed: ChangedMessages =
                target.post(route, MailChange { message_refs: some.message_ref, ..change })?;
            table(&changed, &changed.messages, out)
        };
        match self.command {
            Command::Status => out.fields(&target.get::<Value>("/mail/status")?),
            Command::ResolveLive => out.fields(&target.get::<Value>("/mail/resolve-live")?),
            Command::List(List {
                box_name,
                read_state,
                answered_state,
                archived,
                not_archived,
                limit,
                since,
                before,
                include_body,
            }) => {
                let archived = either(archived, not_archived);
                let filter = MailFilter {
                    schema_version: None,
                    box_name,
                    read_state,
                    answered_state,
                    archived,
                    limit: Some(limit),
                    since,
                    before,
                    include_body,
                };
                let list: MailList = target.post("/mail/list", filter)?;
                match include_body {
                    true => out.say(
                        &list,
                        &list.messages.iter().map(in_full).collect::<Vec<_>>().join("\n\n"),
                    )?,
                    false => table(&list, &list.messages, out)?,
                }
                match list.messages.get(limit as usize - 1).filter(|_| out != Output::Json) {
                    Some(last) => out.say(
                        &(),
                        &format!("There may be older mail: add --before {}", last.message_ref),
                    ),
                    None => Ok(()),
                }
            }
            Command::Peek(one) => show("/mail/peek", one),
            Command::Read(one) => show("/mail/read", one),
            Command::Send { to, cc, subject, content } => {
                send("/mail/send", Letter { to, cc, subject: Some(subject), ..content.letter()? })
            }
            Command::Post { subject, reply_policy, content } => send(
                "/mail/post",
                Letter { subject: Some(subject), reply_policy, ..content.letter()? },
            ),
            Command::Reply { message_ref, content } => {
                send("/mail/reply", Letter { message_ref: Some(message_ref), ..content.letter()? })
            }
            Command::Mark(mark) => {
                let (read, answered) =
                    (either(mark.read, mark.unread), either(mark.answered, mark.unanswered));
                change(
                    "/mail/mark",
                    mark.some,
                    MailChange {
                        read,
                        answered,
                        archived: either(mark.archived, mark.unarchived),
                        ..MailChange::default()
                    },
                )
            }
            Command::Move { destination_box, some } => change(
                "/mail/move",
                some,
                MailChange { destination_box: Some(destination_box), ..MailChange::default() },
            ),
            Command::Archive(some) => change("/mail/archive", some, MailChange::default()),
        }
    }
}

fn addresses(people: &[Participant]) -> String {
    people.iter().map(|person| person.address.as_str()).collect::<Vec<_>>().join(", ")
}

fn table(reply: &impl serde::Serialize, messages: &[Message], out: Output) -> Result<()> {
    let rows = messages.iter().map(|message| {
        let state = if message.answered {
            "answered"
        } else if message.read {
            "read"
        } else {
            "unread"
        };
        let Message { message_ref, sender, box_name, .. } = message;
        [
            message_ref.clone(),
            distance(message.created_at_utc),
            box_name.clone(),
            state.into(),
            sender.address.clone(),
            brief(&message.subject),
        ]
    });
    out.table(reply, ["REF", "AGE", "BOX", "STATE", "FROM", "SUBJECT"], rows, "No mail.")
}

/// Each line of the body is marked, so that none can pass for a line of the envelope.
fn in_full(message: &Message) -> String {
    let Message { message_ref, thread_ref, created_at_utc, sender, subject, .. } = message;
    let cc = if message.cc.is_empty() {
        String::new()
    } else {
        format!("\nCc: {}", addresses(&message.cc))
    };
    let attached: String =
        message.attachments.iter().map(|file| format!("\nAttached: {:?}", file.locator)).collect();
    let body = houmao_api::harmless(message.body_text.as_deref().unwrap_or_default());
    let body: String = body
        .trim_end()
        .split(['\n', '\u{2028}', '\u{2029}'])
        .map(|line| format!("\n| {line}"))
        .collect();
    format!(
        "From: {}\nTo: {}{cc}\nDate: {created_at_utc:.0}\nSubject: {subject}\nRef: {message_ref} (thread {thread_ref}){attached}\n{body}",
        sender.address,
        addresses(&message.to)
    )
}
