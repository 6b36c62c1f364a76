//! One launch of an agent: its private folder, and the helpers that run inside its pane.

mod bell;
mod exec;
mod hook;

use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use bell::{Bell, Ear};
pub use exec::{Program, inherited_environment};
pub use hook::{Hook, HookEvent, HookKind, HookLog, Transcript, record_hook};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::process::Process;

/// The folder of one launch. What is in it outlives the daemon and the worker.
#[derive(Debug, Clone)]
pub struct RunDir(pub PathBuf);

impl RunDir {
    pub fn create(&self) -> Result<()> {
        create_private_dir(&self.0)?;
        self.worker_bell().create()?;
        self.runner_bell().create()?;
        HookLog::create(self)
    }

    pub fn worker_bell(&self) -> Bell {
        Bell(self.0.join("worker.bell"))
    }

    pub fn runner_bell(&self) -> Bell {
        Bell(self.0.join("runner.bell"))
    }

    /// The latest [`crate::runner::Order`].
    pub fn order(&self) -> PathBuf {
        self.0.join("order.json")
    }

    /// The [`Program`] that the pane becomes.
    pub fn program(&self) -> PathBuf {
        self.0.join("program.json")
    }

    /// The worker's [`crate::link::Assignment`].
    pub fn assignment(&self) -> PathBuf {
        self.0.join("assignment.json")
    }

    /// What the worker knew before its last keystroke.
    pub fn ledger(&self) -> PathBuf {
        self.0.join("ledger.json")
    }

    /// A power cut can leave the ledger empty or torn, but leaves no agent to type into.
    pub fn read_ledger<T: DeserializeOwned + Default>(&self, agent: Option<&Process>) -> Result<T> {
        match read_json(&self.ledger()) {
            Err(_) if !self.ledger().exists() || agent.and_then(Process::handle).is_none() => {
                Ok(T::default())
            }
            read => read,
        }
    }

    /// Locked by the one worker that may type.
    pub fn worker_lock(&self) -> PathBuf {
        self.0.join("worker.lock")
    }
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create {}", path.display()))
}

/// Replaces a private file so that a reader sees all of the old content or all of the new.
pub fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    let draft = path.with_added_extension("new");
    let mut options = OpenOptions::new();
    (options.write(true).create(true).truncate(true).mode(0o600).open(&draft))
        .and_then(|mut file| file.write_all(content))
        .and_then(|()| std::fs::rename(&draft, path))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_private(path, &serde_json::to_vec(value)?)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}
