//! Mailboxes and their addresses, attachments, and mail that cannot be delivered.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use houmao_api::mail::{
    Attachment, DOMAIN, MailTransport, MailboxIdentity, OPERATOR, OPERATOR_ADDRESS, Upload,
};
use sha2::{Digest, Sha256};
use sqlx::SqliteConnection;

use super::Daemon;
use super::store::agents::Record;
use super::store::mail::{self, Envelope};
use crate::http::{ApiError, ApiResult};
use crate::run::create_private_dir;

const LARGEST_ATTACHMENT: u64 = 25 << 20;
const BOUNCED_AT_ONCE: u32 = 1000;

impl Record {
    pub fn mailbox(&self) -> MailboxIdentity {
        MailboxIdentity {
            transport: MailTransport::Filesystem,
            principal_id: self.id.clone(),
            address: self.mail_address.clone(),
        }
    }
}

pub fn operator() -> MailboxIdentity {
    MailboxIdentity {
        transport: MailTransport::Filesystem,
        principal_id: OPERATOR.into(),
        address: OPERATOR_ADDRESS.into(),
    }
}

impl Daemon {
    /// The mailbox of an address, or of an agent's name or id. A name is looked up in `repository` first.
    pub(super) async fn mailbox(
        self: &Arc<Self>,
        address: &str,
        repository: Option<&Path>,
    ) -> ApiResult<MailboxIdentity> {
        let address = address.trim().to_lowercase();
        let name = address.strip_suffix(&format!("@{DOMAIN}")).unwrap_or(&address);
        if name.strip_prefix("houmao-").unwrap_or(name) == OPERATOR {
            return Ok(operator());
        }
        let agent = if let Some(agent) = self.fleet.by_address(&address) {
            agent
        } else {
            self.find(name, repository).await?
        };
        Ok(agent.standing().record.mailbox())
    }

    pub(super) async fn recipients(
        self: &Arc<Self>,
        addresses: &[String],
        repository: Option<&Path>,
    ) -> ApiResult<Vec<MailboxIdentity>> {
        futures_util::future::try_join_all(
            addresses.iter().map(|address| self.recipient(address, repository)),
        )
        .await
    }

    async fn recipient(
        self: &Arc<Self>,
        address: &str,
        repository: Option<&Path>,
    ) -> ApiResult<MailboxIdentity> {
        self.mailbox(address, repository).await.map_err(|error| {
            match error.problem.agent_ids.is_empty() {
                true => ApiError::invalid(
                    "unknown_address",
                    format!("Nobody has the address `{address}`. Nothing was sent."),
                ),
                false => error,
            }
        })
    }

    /// Has these mailboxes' agents look at what is due.
    pub(super) fn announce_mail(&self, mailboxes: &[String]) {
        mailboxes
            .iter()
            .filter_map(|id| self.fleet.by_id(id))
            .for_each(|agent| agent.sources_changed.notify_one());
    }
}

/// Copies a file into `folder`, so that the mail keeps it whatever becomes of the original.
pub fn keep_attachment(folder: &Path, Upload { path, label }: &Upload) -> Result<Attachment> {
    let source = Path::new(path);
    ensure!(
        source.is_absolute() && source.is_file(),
        "The attachment `{path}` is not the absolute path of a file."
    );
    let mut content = Vec::new();
    File::open(source)
        .and_then(|file| file.take(LARGEST_ATTACHMENT + 1).read_to_end(&mut content))
        .with_context(|| format!("Cannot read {path}"))?;
    ensure!(
        content.len() as u64 <= LARGEST_ATTACHMENT,
        "The attachment `{path}` is over the limit of {LARGEST_ATTACHMENT} bytes."
    );
    let (id, name) =
        (uuid::Uuid::new_v4().simple().to_string(), source.file_name().unwrap_or_default());
    let copy = folder.join(&id).join(name);
    create_private_dir(&folder.join(&id))?;
    File::create(&copy)
        .and_then(|mut file| file.write_all(&content).and_then(|()| file.sync_all()))?;
    Ok(Attachment {
        attachment_id: id,
        kind: "managed_copy".into(),
        media_type: mime_guess::from_path(source).first_or_octet_stream().to_string(),
        locator: copy.display().to_string(),
        size_bytes: content.len() as u64,
        sha256: hex::encode(Sha256::digest(&content)),
        label: label
            .clone()
            .filter(|label| !label.trim().is_empty())
            .unwrap_or(name.to_string_lossy().into()),
    })
}

/// Tells the senders of an agent's unread mail that it will never be read. Returns their mailboxes.
pub async fn bounce(database: &mut SqliteConnection, record: &Record) -> Result<Vec<String>> {
    let mut unread = std::collections::BTreeMap::<_, (String, String)>::new();
    let mut before = i64::MAX;
    while let page @ [.., last] =
        &mail::waiting(database, &record.id, true, before, BOUNCED_AT_ONCE).await?[..]
    {
        before = last.message;
        for copy in page {
            let Some(sender) = copy.envelope.reply_to.clone().filter(|sender| *sender != record.id)
            else {
                continue;
            };
            let (_, list) =
                unread.entry(sender).or_insert((copy.envelope.sender.clone(), String::new()));
            *list += &format!("{}\n", copy.reference);
        }
    }
    for (sender, (address, list)) in &unread {
        let envelope = Envelope {
            sender: format!("HOUMAO-daemon@{DOMAIN}"),
            to: vec![address.clone()],
            cc: Vec::new(),
            subject: format!("Undeliverable: {} was removed", record.mail_address),
            attachments: Vec::new(),
            reply_to: None,
        };
        let body = format!("It had not read these messages of yours:\n{list}");
        mail::deliver(database, None, std::slice::from_ref(sender), &envelope, None, &body).await?;
    }
    Ok(unread.into_keys().collect())
}
