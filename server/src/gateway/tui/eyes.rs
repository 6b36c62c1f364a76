//! Gathering one observation from the pane, the status signals and the hooks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use houmao_api::Timestamp;

use super::tracker::{Observation, Sight};
use crate::link::Assignment;
use crate::process::{Handle, Process};
use crate::provider::{Adapter, Profile, Provider, Signal};
use crate::run::{HookLog, RunDir};
use crate::tmux::{Glance, Pane, PaneReader, Row, Screen};

const ROWS_TO_SHOW: usize = 20;

/// What made the worker look up.
#[derive(PartialEq)]
pub enum Stimulus {
    /// Mere output, which can wait for the next look.
    Output,
    Event,
}

pub struct Eyes {
    pub pane: Pane,
    pub profile: Profile,
    pub adapter: &'static dyn Adapter,
    /// As of the last look.
    pub screen: Screen,
    pub redrawn: bool,
    pub hook_offset: u64,
    pub hooks: HookLog,
    reader: Arc<PaneReader>,
    /// `None` once the agent's process has ended.
    process: Option<(Process, Handle)>,
    status_file: Option<PathBuf>,
    status: Option<Signal>,
    signals: Vec<Signal>,
    began: Instant,
}

impl Eyes {
    pub fn open(run: &RunDir, assignment: &Assignment, hook_offset: u64) -> Result<Self> {
        let reader = Arc::<PaneReader>::default();
        let process = assignment.process.as_ref();
        Ok(Self {
            pane: Pane::new(assignment.pane.clone(), reader.clone()),
            profile: Profile::parse(&assignment.profile)?,
            adapter: Provider::named(&assignment.tool)?.adapter,
            screen: Screen::default(),
            redrawn: false,
            hook_offset,
            hooks: HookLog::open(run)?,
            reader,
            process: process.and_then(|process| Some((process.clone(), process.handle()?))),
            status_file: None,
            status: None,
            signals: Vec::new(),
            began: Instant::now(),
        })
    }

    /// Waits until there may be something new to see.
    pub async fn stimulus(&mut self) -> Stimulus {
        let exit = Handle::end_of(self.process.as_ref().map(|(_, handle)| handle));
        tokio::select! {
            () = self.hooks.bell.rung() => {}
            () = exit => self.process = None,
            () = self.reader.arrived() => {
                if !self.collect_signals() {
                    return Stimulus::Output;
                }
            }
        }
        Stimulus::Event
    }

    pub fn pid(&self) -> Option<i32> {
        self.process.as_ref().map(|(process, _)| process.pid)
    }

    fn collect_signals(&mut self) -> bool {
        let before = self.signals.len();
        self.signals
            .extend(self.reader.take().osc.iter().filter_map(|body| self.profile.signal(body)));
        self.signals.len() > before
    }

    /// `searching` says that a status file may have appeared since the last search for one.
    fn read_status_file(&mut self, searching: bool) {
        if let (None, Some((process, _)), true) = (&self.status_file, &self.process, searching) {
            self.status_file = self.adapter.status_file(process.pid);
        }
        let content = self.status_file.as_ref().and_then(|path| std::fs::read(path).ok());
        // It is rewritten in place, so an unreadable one means nothing.
        let status = content.and_then(|content| self.adapter.read_status(&content));
        if status.is_some() && status != self.status {
            self.status = status;
            self.signals.extend(status);
        }
    }

    pub async fn observe(
        &mut self,
        known_prompt: Option<&str>,
        searching: bool,
    ) -> Result<Observation> {
        // Asked first: input that is read during the capture may not be drawn in it.
        let has_unread_input = self.pane.has_unread_input();
        let mut glance = self.pane.glance().await;
        let exited = |status: Option<String>| {
            let how = status.map_or("the process has ended".into(), |status| {
                format!("the process exited with status {status}")
            });
            Sight::Dead { how, has_pane: true }
        };
        let is_suspended = self.process.as_ref().is_some_and(|(process, _)| process.is_suspended());
        self.redrawn = false;
        if let Ok(Glance::Live(screen) | Glance::Dead { screen, .. }) = &mut glance {
            self.redrawn = *screen != self.screen;
            // The title may have been set before this worker began to listen.
            if self.screen.rows.is_empty() {
                self.signals.extend(self.profile.signal(&format!("0;{}", screen.title)));
            }
            self.screen = std::mem::take(screen);
        }
        let sight = match glance {
            // Its input box may still show, above the shell that has the keyboard.
            Ok(Glance::Live(_)) if is_suspended => {
                Sight::Lost("the CLI is suspended; `fg` in its pane resumes it".into())
            }
            Ok(Glance::Live(_)) if self.process.is_some() => {
                Sight::Live(self.profile.view(&self.screen, known_prompt))
            }
            Ok(Glance::Live(_)) => exited(None),
            Ok(Glance::Dead { status, .. }) => exited(status),
            Ok(Glance::Gone) if self.process.is_none() => {
                Sight::Dead { how: "its tmux pane is gone".into(), has_pane: false }
            }
            Ok(Glance::Gone) => {
                Sight::Lost("the process runs, but tmux does not have its pane".into())
            }
            Err(_) if self.process.is_none() => exited(None),
            Err(error) => Sight::Lost(format!("{error:#}")),
        };
        self.collect_signals();
        self.read_status_file(searching);
        // Read last, so that a CLI at rest is never seen without the hooks that it ran before.
        let hooks = self.hooks.read(&mut self.hook_offset)?;
        if !hooks.is_empty() && self.status_file.is_none() {
            self.read_status_file(true);
        }
        let shown = self.screen.rows.iter().filter(|row| !row.text.is_empty());
        let shown: Vec<_> = shown.cloned().collect();
        Ok(Observation {
            now: self.began.elapsed(),
            wall: Timestamp::now(),
            sight,
            screen: Row::join(&shown[shown.len().saturating_sub(ROWS_TO_SHOW)..]),
            signals: std::mem::take(&mut self.signals),
            hooks,
            has_unread_input,
        })
    }
}
