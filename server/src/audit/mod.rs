//! The heartbeat audit files, in Agent Manager's place and format, so that old logs read the same.

pub mod slo;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use houmao_api::Timestamp;
use serde::Deserialize;
use serde_json::Value;

pub fn state_folder(root: &Path) -> PathBuf {
    root.join(".claude/state/agent-manager")
}

fn folder(root: &Path) -> PathBuf {
    state_folder(root).join("heartbeat-audit")
}

pub fn path(root: &Path, agent_key: &str) -> PathBuf {
    folder(root).join(format!("{agent_key}.jsonl"))
}

pub fn append(path: &Path, row: &Value) -> Result<()> {
    let written = || {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        // A line that was cut short must not take this one with it.
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        file.write_all(format!("{}{row}\n", if last == [b'\n'] { "" } else { "\n" }).as_bytes())
    };
    written().with_context(|| format!("Cannot write {}", path.display()))
}

/// Borrowed from the line where it has no escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn text<'a>(field: &'a Option<Text>) -> &'a str {
    field.as_ref().map_or("", |Text(text)| text)
}

/// Old rows lack fields.
#[derive(Deserialize)]
struct Row<'a> {
    #[serde(borrow)]
    timestamp: Text<'a>,
    agent_id: Option<Text<'a>>,
    hb_id: Option<Text<'a>>,
    result: Option<Text<'a>>,
    send_status: Option<Text<'a>>,
    ack_status: Option<Text<'a>>,
    failure_type: Option<Text<'a>>,
    recovery_action: Option<Text<'a>>,
}

pub struct Selection {
    pub root: PathBuf,
    pub agent_key: Option<String>,
    pub hb_id: Option<String>,
    pub times: RangeInclusive<jiff::Timestamp>,
}

impl Selection {
    /// Streams the selected rows, each with its time and its line. A bad line is skipped.
    fn scan(&self, mut visit: impl FnMut(jiff::Timestamp, &Row, &str)) -> Result<()> {
        let mut paths: Vec<_> = std::fs::read_dir(folder(&self.root))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        paths.retain(|found| found.is_file() && found.extension().is_some_and(|it| it == "jsonl"));
        paths.retain(|found| {
            self.agent_key.as_ref().is_none_or(|key| *found == path(&self.root, key))
        });
        paths.sort();
        for path in paths {
            let file =
                File::open(&path).with_context(|| format!("Cannot read {}", path.display()))?;
            for line in BufReader::with_capacity(1 << 16, file).split(b'\n') {
                let line = line?;
                let line = str::from_utf8(&line).unwrap_or_default().trim_start_matches('\u{feff}');
                let Ok(row) = serde_json::from_str::<Row>(line) else { continue };
                let Ok(Timestamp(time)) = row.timestamp.0.parse() else { continue };
                if self.times.contains(&time)
                    && self.hb_id.as_ref().is_none_or(|id| id == text(&row.hb_id))
                {
                    visit(time, &row, line);
                }
            }
        }
        Ok(())
    }

    /// The newest rows, newest first and as they were written.
    pub fn trace(&self, limit: usize) -> Result<Vec<Value>> {
        let (mut newest, mut position) = (BTreeMap::new(), 0u64);
        self.scan(|time, _, line| {
            position += 1;
            newest.insert((time, position), line.to_owned());
            if newest.len() > limit {
                newest.pop_first();
            }
        })?;
        Ok(newest.values().rev().flat_map(|line| serde_json::from_str(line)).collect())
    }
}
