//! The layout of the state folder, and the lock that gives it one daemon.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::access::new_token;
use crate::run::{RunDir, create_private_dir, write_private};
use crate::runner::TurnDir;

pub struct StateDir {
    root: PathBuf,
    _lock: File,
}

impl StateDir {
    pub fn lock(chosen: Option<PathBuf>) -> Result<Self> {
        let default = || Some(dirs::state_dir()?.join("houmao-pair"));
        let root = chosen.or_else(default).context("HOME is not set. Pass --state-dir.")?;
        create_private_dir(&root)?;
        let root = root.canonicalize()?;
        let mut lock = open_private(&root.join("daemon.lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(
                "Another houmaod (pid {}) is using {}. Use that one, or pass another --state-dir.",
                std::io::read_to_string(&lock)?,
                root.display()
            ),
            locked => locked?,
        }
        lock.set_len(0)?;
        write!(lock, "{}", std::process::id())?;
        let state = Self { root, _lock: lock };
        // The folder may be an existing one that others can read. SQLite would create its files
        // readable too, but copies the mode of a database that is there.
        open_private(&state.database())?;
        Ok(state)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn database(&self) -> PathBuf {
        self.root.join("houmao.sqlite")
    }

    /// The token with which the owner gets in from elsewhere. Deleting the file changes it.
    pub fn owner_token(&self) -> Result<String> {
        let path = self.root.join("token");
        if let Some(token) =
            std::io::read_to_string(open_private(&path)?)?.split_whitespace().next()
        {
            return Ok(token.into());
        }
        let token = new_token();
        write_private(&path, format!("{token}\n").as_bytes())?;
        Ok(token)
    }

    pub fn agent(&self, agent_id: &str) -> PathBuf {
        self.root.join("agents").join(agent_id)
    }

    pub fn manifest(&self, agent_id: &str) -> PathBuf {
        self.agent(agent_id).join("manifest.json")
    }

    pub fn gateway_status(&self, agent_id: &str) -> PathBuf {
        self.agent(agent_id).join("gateway.json")
    }

    pub fn attachments(&self) -> PathBuf {
        self.root.join("attachments")
    }

    pub fn turns(&self, agent_id: &str) -> PathBuf {
        self.agent(agent_id).join("turns")
    }

    pub fn turn(&self, agent_id: &str, request_id: &str) -> TurnDir {
        TurnDir(self.turns(agent_id).join(request_id))
    }

    pub fn run(&self, agent_id: &str, run_id: &str) -> RunDir {
        RunDir(self.agent(agent_id).join(run_id))
    }
}

fn open_private(path: &Path) -> Result<File> {
    let opened = File::options().read(true).append(true).create(true).mode(0o600).open(path);
    opened.with_context(|| format!("cannot open {}", path.display()))
}
