//! A repository's marked block in the user's crontab. Every other byte is left as it is.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::process::Stdio;

use anyhow::{Context as _, Result, bail, ensure};
use houmao_api::files::Fault;
use houmao_api::job::JobKind;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::agent_files::jobs::{Job, JobKey};
use crate::agent_files::{self, Context};
use crate::authority::Daemon;

const OPENING: &str = "# === agent-manager schedules (auto-generated)";
const CLOSING: &str = "# === end agent-manager schedules ===";
const LOGS: &str = ".crontab_logs";

pub struct Crontab<'a> {
    context: &'a Context,
    /// The lines that are not this repository's.
    others: Vec<u8>,
    has_block: bool,
}

fn program(context: &Context) -> Command {
    let mut command = Command::new("crontab");
    command.envs(context.get("PATH").map(|path| ("PATH", path))).env("LC_ALL", "C");
    command
}

/// As one word of a crontab's command, where `%` would end the line.
fn word(text: &str) -> Result<String> {
    ensure!(!text.contains(char::is_control), "A crontab cannot hold {text:?}.");
    let parts = text.split('%').map(shlex::try_quote).collect::<Result<Vec<_>, _>>()?;
    Ok(parts.join("\\%"))
}

/// The lines outside `root`'s blocks.
fn without_blocks(table: &[u8], root: &str) -> Result<Vec<u8>> {
    let (mut lines, mut others) = (table.split_inclusive(|byte| *byte == b'\n'), Vec::new());
    while let Some(line) = lines.next() {
        let (opening, mut block) = (String::from_utf8_lossy(line), line.to_vec());
        if let Some(owner) = opening.trim().strip_prefix(OPENING) {
            while !block.trim_ascii_end().ends_with(CLOSING.as_bytes()) {
                block.extend(lines.next().with_context(|| format!("A block in the crontab lacks its last line, `{CLOSING}`. Add it with `crontab -e`."))?);
            }
            // An old block names its repository only in its commands.
            let is_ours = match owner.split_once(" for ") {
                Some((_, named)) => named.trim_end_matches(" ===") == root,
                None => String::from_utf8_lossy(&block)
                    .replace(['\'', '"'], "")
                    .contains(&format!("cd {root} &&")),
            };
            block.retain(|_| !is_ours);
        }
        others.extend(block);
    }
    Ok(others)
}

impl<'a> Crontab<'a> {
    /// Empty where there is no `crontab` program.
    pub async fn read(context: &'a Context) -> Result<Self> {
        let table = match program(context).arg("-l").stdin(Stdio::null()).output().await {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listed => {
                let listed = listed.context("Cannot run `crontab -l`")?;
                let said = String::from_utf8_lossy(&listed.stderr);
                let has_none = ["no crontab", "No such file", "not allowed"]
                    .iter()
                    .any(|words| said.contains(words));
                ensure!(
                    listed.status.success() || has_none,
                    "`crontab -l` failed: {}",
                    said.trim()
                );
                listed.stdout
            }
        };
        let others = without_blocks(&table, &context.root.display().to_string())?;
        Ok(Self { context, has_block: others.len() < table.len(), others })
    }

    pub fn has_block(&self) -> bool {
        self.has_block
    }

    /// The block, and how many entries it has.
    pub(super) fn block(
        &self,
        daemon: &Daemon,
        jobs: &BTreeMap<JobKey, Job>,
        problems: &mut Vec<Fault>,
    ) -> Result<(String, usize)> {
        let (root, mut entries) = (self.context.root.display().to_string(), Vec::new());
        let (client, address) = daemon.client();
        let client = [client.display().to_string()]
            .into_iter()
            .chain(address)
            .map(|it| word(&it))
            .collect::<Result<Vec<_>>>()?
            .join(" ");
        // On each line, because a `PATH=` line would also apply to the user's lines below.
        let (place, path) = (word(&root)?, word(&self.context.get("PATH").unwrap_or_default())?);
        let mut jobs = Vec::from_iter(jobs);
        jobs.sort_by_key(|(key, _)| key.kind);
        for (JobKey { file_id, kind, name }, job) in jobs {
            let cron = job.cron.as_deref().unwrap_or_default();
            if job.timezone.is_some() || cron.split(' ').count() > 5 {
                let cause = format!(
                    "job `{name}`: a crontab has no `timezone` and no seconds, so it is left out"
                );
                problems.push(agent_files::fault(
                    &self.context.root.join("agents").join(file_id),
                    None,
                    cause,
                ));
                continue;
            }
            let command = match kind {
                JobKind::Schedule => {
                    format!("schedule run {} --job={}", word(file_id)?, word(name)?)
                }
                JobKind::Heartbeat => format!("heartbeat run {}", word(file_id)?),
            };
            let log = word(&format!(
                "{LOGS}/agent-{}-{}.log",
                agent_files::key(file_id),
                name.replace('/', "-")
            ))?;
            entries.push(format!(
                "# {} ({file_id})\n# {name}\n{cron} cd {place} && mkdir -p {LOGS} && REPO_ROOT=. PATH={path} {client} {command} >> {log} 2>&1\n",
                job.agent_name
            ));
        }
        Ok((format!("{OPENING} === for {root}\n{}{CLOSING}\n", entries.concat()), entries.len()))
    }

    pub(super) async fn write(&self, block: &str) -> Result<()> {
        let mut child = program(self.context)
            .arg("-")
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("Cannot run `crontab`. Install cron, or sync without --crontab")?;
        let gap = if self.others.last().is_none_or(|byte| *byte == b'\n') { "" } else { "\n" };
        if let Some(mut input) = child.stdin.take() {
            input.write_all(&[&self.others, gap.as_bytes(), block.as_bytes()].concat()).await?;
        }
        match child.wait_with_output().await? {
            ended if ended.status.success() => Ok(()),
            ended => bail!(
                "`crontab` refused the table: {}",
                String::from_utf8_lossy(&ended.stderr).trim()
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_our_blocks_are_taken_out(parts in prop::collection::vec((0..6usize, "[ -~é]{0,20}\r?"), 0..8)) {
            let blocks = [" === for /a\n", " ===\n* * * * * cd '/a' && x\n", " === for /a/b\n", " ===\n* * * * * cd /ab && x\n"];
            let text = |(which, line): &(usize, String)| {
                blocks.get(*which).map_or(format!("{line}\n"), |block| format!("{OPENING}{block}{line}\n{CLOSING}\n"))
            };
            let (table, others): (String, String) = (parts.iter().map(text).collect(), parts.iter().filter(|(which, _)| *which > 1).map(text).collect());
            prop_assert_eq!(without_blocks(table.as_bytes(), "/a").unwrap(), others.as_bytes());
            prop_assert!(without_blocks((table + OPENING + "\n0 0 * * * mine\n").as_bytes(), "/a").is_err());
        }
    }
}
