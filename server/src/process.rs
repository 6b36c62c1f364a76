//! Processes that we started, named so that a reused pid is never mistaken for one.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe::Receiver;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    /// Clock ticks from boot to the start of the process.
    started: u64,
    boot_id: String,
}

impl Process {
    pub fn find(pid: i32) -> Option<Self> {
        let started = procfs::process::Process::new(pid).ok()?.stat().ok()?.starttime;
        Some(Self { pid, started, boot_id: procfs::sys::kernel::random::boot_id().ok()? })
    }

    /// `None` when the process is gone.
    pub fn handle(&self) -> Option<Handle> {
        let pidfd = pidfd_open(Pid::from_raw(self.pid)?, PidfdFlags::NONBLOCK).ok()?;
        // Checked after opening, so that the descriptor cannot be a successor's.
        (Self::find(self.pid)? == *self).then_some(())?;
        Receiver::from_owned_fd_unchecked(pidfd).ok().map(Handle)
    }

    fn entry(&self) -> Option<procfs::process::Process> {
        procfs::process::Process::new(self.pid).ok()
    }

    /// Whether it is in the foreground of its terminal.
    pub fn has_the_keyboard(&self) -> bool {
        self.entry().and_then(|entry| entry.stat().ok()).is_some_and(|stat| stat.pgrp == stat.tpgid)
    }

    pub fn is_suspended(&self) -> bool {
        self.entry().and_then(|entry| entry.stat().ok()).is_some_and(|stat| stat.state == 'T')
    }

    /// The status of one that has ended and awaits its parent, as a shell would give it.
    pub fn uncollected_status(&self) -> Option<i32> {
        let stat = self
            .entry()?
            .stat()
            .ok()
            .filter(|stat| stat.state == 'Z' && stat.starttime == self.started)?;
        let status = ExitStatus::from_raw(stat.exit_code?);
        status.code().or(status.signal().map(|signal| 128 + signal))
    }

    /// What it calls itself and, if it is Node.js, the script that it runs.
    pub fn names(&self) -> Vec<String> {
        let Some(entry) = self.entry() else { return Vec::new() };
        let words = entry.cmdline().unwrap_or_default();
        let mut words = words
            .iter()
            .filter(|word| !word.starts_with("--"))
            .filter_map(|word| std::path::Path::new(word).file_stem()?.to_str());
        let program = words.next();
        let script = words.next().filter(|_| program == Some("node"));
        entry
            .stat()
            .map(|stat| stat.comm)
            .into_iter()
            .chain([program, script].into_iter().flatten().map(String::from))
            .collect()
    }

    pub fn directory(&self) -> Option<String> {
        Some(self.entry()?.cwd().ok()?.to_str()?.into())
    }

    /// This process, the rest of its terminal session and all their descendants.
    pub fn family(&self) -> Vec<Self> {
        if Self::find(self.pid).as_ref() != Some(self) {
            return Vec::new();
        }
        let mut children = HashMap::<i32, Vec<_>>::new();
        let mut family = Vec::new();
        let everyone = procfs::process::all_processes().into_iter().flatten().flatten();
        for stat in everyone.flat_map(|process| process.stat()) {
            let process = Self { pid: stat.pid, started: stat.starttime, ..self.clone() };
            if stat.pid == self.pid || stat.session == self.pid {
                family.push(process);
            } else {
                children.entry(stat.ppid).or_default().push(process);
            }
        }
        let mut next = 0;
        while let Some(parent) = family.get(next) {
            family.extend(children.remove(&parent.pid).unwrap_or_default());
            next += 1;
        }
        family
    }

    /// Asks the processes to end, and kills those that outlast `grace`.
    pub async fn end_all(processes: &[Self], grace: Duration) {
        let handles: Vec<_> = processes.iter().filter_map(Self::handle).collect();
        for signal in [Signal::TERM, Signal::KILL] {
            for handle in &handles {
                // It fails only for a process that has already ended.
                let _ = pidfd_send_signal(&handle.0, signal);
            }
            let ended = join_all(handles.iter().map(Handle::ended));
            if tokio::time::timeout(grace, ended).await.is_ok() {
                return;
            }
        }
    }
}

/// A pidfd, which becomes readable when its process ends.
pub struct Handle(Receiver);

impl Handle {
    /// Never returns for `None`.
    pub async fn end_of(handle: Option<&Self>) {
        match handle {
            Some(handle) => handle.ended().await,
            None => std::future::pending().await,
        }
    }

    pub async fn ended(&self) {
        let _ = self.0.readable().await;
    }
}
