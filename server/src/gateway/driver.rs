//! The one task that owns the pane. It looks, lets the tracker decide, saves the ledger and types,
//! in that order, and runs commands in between.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use houmao_api::activity::{AgentState, ScreenQuery, ScreenText};
use houmao_api::request::RequestKind;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::chronicle::Chronicle;
use super::eyes::{Eyes, Stimulus};
use super::tracker::{Action, EndedTurn, Ledger, Pace, Tracker};
use super::transcript::{Bookmark, read_answer};
use crate::http::{ApiError, ApiResult};
use crate::keys::Keys;
use crate::link::{Assignment, Content, Refusal, Reply, Report, Submission};
use crate::mailbox::{Inbox, Mailbox};
use crate::run::{RunDir, read_json, write_json};

/// The shortest gap between looks at a pane that keeps printing.
const GAP_WHILE_PRINTING: Duration = Duration::from_millis(100);
/// A status file or an exit status can follow the last output by this much.
const AFTERGLOW: Duration = Duration::from_secs(1);
/// A CLI writes its transcript a little after the turn.
const TRANSCRIPT_DELAYS: [Duration; 3] =
    [Duration::ZERO, Duration::from_millis(250), Duration::from_secs(2)];
/// The longest line that the kernel's own line editor keeps whole.
const LONGEST_BUFFERED_LINE: usize = 4095;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Saved {
    ledger: Ledger,
    hook_offset: u64,
    bookmark: Option<Bookmark>,
}

#[derive(Clone)]
pub struct DriverHandle {
    mailbox: Mailbox<Driver>,
    pub reports: watch::Receiver<Arc<Report>>,
    /// Changes whenever the screen does.
    pub redraws: watch::Receiver<()>,
    pub chronicle: Arc<Mutex<Chronicle>>,
}

impl DriverHandle {
    /// Runs `command` to its end, even if the caller hangs up.
    pub async fn run<T: Send + 'static>(
        &self,
        command: impl for<'a> FnOnce(&'a mut Driver) -> BoxFuture<'a, ApiResult<T>> + Send + 'static,
    ) -> ApiResult<Reply<T>> {
        let reply = self.mailbox.ask(|driver| {
            Box::pin(async move {
                let value = command(driver).await;
                driver.act().await?;
                Ok(Reply { value: value?, revision: driver.reports.borrow().revision })
            })
        });
        reply.await.ok_or_else(|| ApiError::unavailable("The gateway is shutting down."))?
    }
}

pub struct Driver {
    pub(super) eyes: Eyes,
    pub(super) tracker: Tracker,
    run: RunDir,
    saved: Saved,
    bookmark: Option<Bookmark>,
    longest_gap: Duration,
    stimulated_at: Instant,
    looked_at: Instant,
    transcripts_to_read: Vec<(Instant, EndedTurn)>,
    mailbox: Mailbox<Self>,
    inbox: Inbox<Self>,
    reports: watch::Sender<Arc<Report>>,
    redraws: watch::Sender<()>,
    chronicle: Arc<Mutex<Chronicle>>,
}

impl Driver {
    pub async fn start(run: &RunDir, assignment: &Assignment) -> Result<Self> {
        let saved: Saved =
            if run.ledger().exists() { read_json(&run.ledger())? } else { Saved::default() };
        let mut tracker = Tracker::new(saved.ledger.clone(), assignment.timings);
        tracker.trusting = assignment.trust;
        let (mailbox, inbox) = Mailbox::new();
        let mut driver = Self {
            eyes: Eyes::open(run, assignment, saved.hook_offset)?,
            chronicle: Arc::new(Chronicle::new(assignment, tracker.portrait()).into()),
            tracker,
            run: run.clone(),
            bookmark: saved.bookmark.clone(),
            saved,
            longest_gap: assignment.timings.watch_poll_interval,
            stimulated_at: Instant::now(),
            looked_at: Instant::now(),
            transcripts_to_read: Vec::new(),
            mailbox,
            inbox,
            reports: watch::Sender::default(),
            redraws: watch::Sender::new(()),
        };
        driver.look().await?;
        driver.act().await?;
        Ok(driver)
    }

    pub fn handle(&self) -> DriverHandle {
        let (reports, redraws) = (self.reports.subscribe(), self.redraws.subscribe());
        DriverHandle {
            mailbox: self.mailbox.clone(),
            reports,
            redraws,
            chronicle: self.chronicle.clone(),
        }
    }

    pub async fn drive(mut self) -> Result<()> {
        loop {
            let next_look = self.next_look();
            tokio::select! {
                Some(command) = self.inbox.recv() => {
                    command(&mut self).await;
                    continue;
                }
                stimulus = self.eyes.stimulus() => {
                    self.stimulated_at = Instant::now();
                    let can_wait = stimulus == Stimulus::Output && self.tracker.pace() != Pace::Eager;
                    if can_wait && self.looked_at.elapsed() < GAP_WHILE_PRINTING {
                        continue;
                    }
                }
                () = sleep_until(next_look.unwrap_or(self.looked_at)), if next_look.is_some() => {}
            }
            self.look().await?;
            self.accept_trust_dialog().await;
            self.act().await?;
        }
    }

    /// When to look although nothing has happened. The gaps grow with the silence, and end when
    /// nothing is pending: an idle agent costs no wake-ups.
    fn next_look(&self) -> Option<Instant> {
        let silence = self.looked_at.saturating_duration_since(self.stimulated_at);
        let gap = match self.tracker.pace() {
            _ if self.stimulated_at > self.looked_at && self.tracker.pace() != Pace::Eager => {
                Some(GAP_WHILE_PRINTING)
            }
            Pace::Eager => Some((silence / 4).max(Duration::from_millis(1))),
            Pace::Watchful => Some((silence / 8).max(GAP_WHILE_PRINTING)),
            Pace::Resting => (silence < AFTERGLOW).then_some(silence.max(GAP_WHILE_PRINTING)),
        };
        let look = gap.map(|gap| self.looked_at + gap.min(self.longest_gap));
        look.into_iter().chain(self.transcripts_to_read.iter().map(|(due, _)| *due)).min()
    }

    pub(super) async fn look(&mut self) -> Result<()> {
        let ledger = self.tracker.ledger();
        let searching =
            self.reports.borrow().revision == 0 || ledger.condition().state == AgentState::Starting;
        self.looked_at = Instant::now();
        let observation = self.eyes.observe(ledger.known_prompt(), searching).await?;
        self.tracker.observe(observation);
        if self.eyes.redrawn {
            self.redraws.send_replace(());
        }
        Ok(())
    }

    async fn act(&mut self) -> Result<()> {
        while let Some(action) = self.tracker.step() {
            if action == Action::ReadAnswer {
                let answer = read_answer(&mut self.eyes, self.bookmark.as_ref()).await;
                self.tracker.take_answer(answer.unwrap_or_default());
                continue;
            }
            self.perform(action).await?;
            self.look().await?;
        }
        self.read_transcripts();
        self.save()?;
        self.publish();
        Ok(())
    }

    async fn perform(&mut self, action: Action) -> Result<()> {
        let plain_paste =
            matches!(action, Action::Paste(_)) && self.eyes.profile.composer.is_none();
        let input = match action {
            Action::Paste(input) => input,
            Action::Enter => "\r".into(),
            Action::Probe => " ".into(),
            Action::Backspace(count) => "\x7f".repeat(count),
            // Back and then forward, since a CLI may have moved the cursor to the start.
            Action::EraseRows(count) => "\x15".repeat(count) + &"\x0b".repeat(count),
            Action::Interrupt => self.eyes.profile.interrupt.clone(),
            Action::ReadAnswer => return Ok(()),
        };
        if plain_paste {
            self.bookmark = Some(Bookmark::new(&self.eyes.screen, &input));
        }
        self.save()?;
        // After an error nobody knows whether the keys went in. The next looks will tell.
        if let Err(error) = self.eyes.pane.write(&input, plain_paste).await {
            eprintln!("cannot type into the pane: {error:#}");
        }
        self.stimulated_at = Instant::now();
        Ok(())
    }

    pub(super) fn save(&mut self) -> Result<()> {
        let (ledger, hook_offset) = (self.tracker.ledger(), self.eyes.hook_offset);
        if (ledger, hook_offset) != (&self.saved.ledger, self.saved.hook_offset) {
            let saved =
                Saved { ledger: ledger.clone(), hook_offset, bookmark: self.bookmark.clone() };
            write_json(&self.run.ledger(), &saved)?;
            self.saved = saved;
            self.eyes.hooks.free_before(hook_offset);
        }
        Ok(())
    }

    fn publish(&self) {
        let ledger = self.tracker.ledger();
        self.chronicle.lock().record(self.tracker.portrait(), ledger.condition());
        self.reports.send_if_modified(|report| {
            let changed = (&report.condition, &report.last_turn)
                != (ledger.condition(), ledger.last_turn())
                || !report.receipts.iter().eq(ledger.receipts());
            if changed {
                *report = Arc::new(Report {
                    revision: report.revision + 1,
                    condition: ledger.condition().clone(),
                    last_turn: ledger.last_turn().clone(),
                    receipts: ledger.receipts().cloned().collect(),
                });
            }
            changed
        });
    }

    fn read_transcripts(&mut self) {
        let now = Instant::now();
        for turn in self.tracker.take_ended_turns() {
            self.transcripts_to_read
                .extend(TRANSCRIPT_DELAYS.map(|delay| (now + delay, turn.clone())));
        }
        for (_, turn) in self.transcripts_to_read.extract_if(.., |(due, _)| *due <= now) {
            let usage = self.eyes.adapter.usage(&turn.transcript, &turn.turn_id);
            self.tracker.note_usage(turn.request_id.as_deref(), usage);
        }
    }

    async fn accept_trust_dialog(&mut self) {
        self.tracker.trusting &= !self.tracker.ledger().had_a_turn();
        if self.tracker.trusting
            && self.tracker.dialog().is_some_and(|dialog| dialog.rule == "trust")
        {
            let choice = self.eyes.profile.trust_choice.clone().unwrap_or_default();
            // If it fails, the dialog is reported like any other.
            self.tracker.trusting = self.answer(&choice).await.is_ok();
        }
    }

    pub async fn submit(&mut self, submission: Submission) -> Result<Result<(), Refusal>> {
        self.tracker.note_stored(&submission.stored);
        self.refresh().await?;
        let (id, Content { kind, text, manner }) = (&submission.request_id, &submission.content);
        if *kind == RequestKind::Keys {
            return match Keys::parse(text, false) {
                Ok(keys) => self.submit_keys(id, keys).await,
                Err(why) => Ok(Err(Refusal::Impossible(why))),
            };
        }
        let profile = &self.eyes.profile;
        let command =
            profile.new_conversation.as_ref().filter(|_| manner.wants_a_new_conversation());
        let (command, paste) = (command.map(|command| profile.paste(command)), profile.paste(text));
        let too_long = |line: &str| line.len() > LONGEST_BUFFERED_LINE;
        let ready = self.tracker.ledger().condition().held_by.is_none();
        if ready && paste.input.lines().any(too_long) && self.eyes.pane.is_line_buffered() {
            return Ok(Err(Refusal::Impossible(format!(
                "This program reads through the terminal's line editor, which has a limit of \
                 {LONGEST_BUFFERED_LINE} bytes a line. Nothing was typed."
            ))));
        }
        Ok(self.tracker.submit(id, command, paste, submission.admission))
    }

    /// Brings the tracker up to date, as a command needs before it decides.
    pub async fn refresh(&mut self) -> Result<()> {
        self.look().await?;
        self.act().await
    }

    pub async fn screen(&mut self, query: ScreenQuery) -> ApiResult<ScreenText> {
        self.look().await?;
        let text =
            self.eyes.pane.text(-i64::from(query.history.min(i32::MAX as u32)), query.ansi).await;
        let text = text
            .map_err(|error| ApiError::unavailable(format!("The pane cannot be read: {error}.")))?;
        Ok(ScreenText {
            text,
            columns: self.eyes.screen.columns,
            rows: self.eyes.screen.rows.len(),
        })
    }
}
