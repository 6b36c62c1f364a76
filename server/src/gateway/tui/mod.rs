//! The driver of a TUI. It looks, lets the tracker decide, saves the ledger and types, in that order.

mod answering;
mod chronicle;
mod eyes;
mod keying;
mod routes;
mod tracker;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use houmao_api::activity::AgentState;
use houmao_api::care::LimitKind;
use houmao_api::request::RequestKind;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use self::chronicle::Chronicle;
use self::eyes::{Eyes, Stimulus};
use self::tracker::{Action, EndedTurn, Ledger, Pace, Tracker};
use self::transcript::{Bookmark, read_answer};
use super::driver::{Driver, Outlets};
use super::routes::Worker;
use crate::keys::Keys;
use crate::link::{Assignment, Content, Ending, Interruption, Refusal, Submission};
use crate::mailbox::Inbox;
use crate::provider::{Paste, Recollection, with_primer};
use crate::run::{RunDir, write_json};
use crate::tmux::Pane;

/// The shortest gap between looks at a pane that keeps printing.
const GAP_WHILE_PRINTING: Duration = Duration::from_millis(100);
const GAP_WHILE_FOLLOWED: Duration = Duration::from_millis(10);
/// A status file or an exit status can follow the last output by this much.
const AFTERGLOW: Duration = Duration::from_secs(1);
/// A CLI writes its transcript a little after the turn.
const TRANSCRIPT_DELAYS: [Duration; 3] =
    [Duration::ZERO, Duration::from_millis(250), Duration::from_secs(2)];
const RECORDS_PATIENCE: Duration = Duration::from_secs(5);
/// The longest line that the kernel's own line editor keeps whole.
const LONGEST_BUFFERED_LINE: usize = 4095;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Saved {
    ledger: Ledger,
    hook_offset: u64,
    bookmark: Option<Bookmark>,
}

pub struct Tui {
    eyes: Eyes,
    tracker: Tracker,
    run: RunDir,
    saved: Saved,
    bookmark: Option<Bookmark>,
    longest_gap: Duration,
    stimulated_at: Instant,
    looked_at: Instant,
    transcripts_to_read: Vec<(Instant, EndedTurn)>,
    primer: Option<String>,
    outlets: Outlets,
    chronicle: Arc<Mutex<Chronicle>>,
}

impl Driver for Tui {
    async fn start(run: &RunDir, assignment: &Assignment, outlets: Outlets) -> Result<Self> {
        let saved: Saved = run.read_ledger(assignment.process.as_ref())?;
        let mut tracker = Tracker::new(saved.ledger.clone(), assignment.timings);
        let eyes = Eyes::open(run, assignment, saved.hook_offset)?;
        let policy = [
            ("trust", assignment.trust, &eyes.profile.trust_choice),
            ("model_upgrade", assignment.keep_model, &eyes.profile.keep_model_choice),
        ];
        tracker.standing_answers.extend(policy.into_iter().filter_map(|(rule, wanted, choice)| {
            Some((rule.into(), choice.clone().filter(|_| wanted)?))
        }));
        tracker.limits = eyes.profile.limits.clone();
        tracker.resume(assignment.conversation_id.clone());
        let mut driver = Self {
            eyes,
            chronicle: Arc::new(Chronicle::new(assignment, tracker.portrait()).into()),
            tracker,
            run: run.clone(),
            bookmark: saved.bookmark.clone(),
            saved,
            longest_gap: assignment.timings.watch_poll_interval,
            stimulated_at: Instant::now(),
            looked_at: Instant::now(),
            transcripts_to_read: Vec::new(),
            primer: assignment.primer.clone(),
            outlets,
        };
        driver.look().await?;
        driver.act().await?;
        Ok(driver)
    }

    async fn drive(mut self, mut inbox: Inbox<Self>) -> Result<()> {
        loop {
            let next_look = self.next_look();
            tokio::select! {
                Some(command) = inbox.recv() => {
                    command(&mut self).await;
                    continue;
                }
                stimulus = self.eyes.stimulus() => {
                    self.stimulated_at = Instant::now();
                    let can_wait = stimulus == Stimulus::Output && self.tracker.pace() != Pace::Eager;
                    if can_wait && self.looked_at.elapsed() < self.gap_while_printing() {
                        continue;
                    }
                }
                () = sleep_until(next_look.unwrap_or(self.looked_at)), if next_look.is_some() => {}
            }
            self.look().await?;
            self.give_standing_answer().await;
            self.act().await?;
        }
    }

    fn routes(&self) -> Router<Worker<Self>> {
        routes::router(self.chronicle.clone())
    }

    fn pane(&mut self) -> &mut Pane {
        &mut self.eyes.pane
    }

    async fn submit(&mut self, submission: Submission) -> Result<Result<(), Refusal>> {
        self.tracker.note_stored(&submission.stored);
        self.refresh().await?;
        let (id, Content { kind, text, manner }) = (&submission.request_id, &submission.content);
        if *kind == RequestKind::Keys {
            return match Keys::parse(text, false) {
                Ok(keys) => self.submit_keys(id, keys).await,
                Err(why) => Ok(Err(Refusal::Impossible(why))),
            };
        }
        // Its other choices cost money.
        if manner.resumes && self.tracker.limit_dialog() == Some(LimitKind::Usage) {
            let _ = self.answer("escape", None).await;
            self.act().await?;
        }
        let profile = &self.eyes.profile;
        let command =
            profile.new_conversation.as_ref().filter(|_| manner.wants_a_new_conversation());
        let command = command.or(profile.compact.as_ref().filter(|_| manner.compact_first));
        let is_first = command.is_some() || !self.tracker.ledger().is_primed();
        let draft = self.tracker.own_draft().filter(|_| manner.completes_draft).map(String::from);
        let text = draft.clone().unwrap_or_default() + text;
        if *kind == RequestKind::Draft
            && profile.composer.is_none()
            && text.trim_end().contains('\n')
        {
            return Ok(Err(Refusal::Impossible(
                "This program would run each line of a draft. Nothing was typed.".into(),
            )));
        }
        let stays = (*kind == RequestKind::Draft).then(|| text.clone());
        let text =
            with_primer(self.primer.as_deref().filter(|_| is_first && stays.is_none()), &text);
        let (command, paste) = (
            command.map(|command| profile.paste(command)),
            Paste { stays, ..profile.paste(&text) },
        );
        if draft.is_some() {
            self.tracker.take_back_draft();
        }
        let too_long = |line: &str| line.len() > LONGEST_BUFFERED_LINE;
        let ready = self.tracker.ledger().condition().held_by.is_none();
        if ready && paste.input.lines().any(too_long) && self.eyes.pane.is_line_buffered() {
            return Ok(Err(Refusal::Impossible(format!(
                "This program reads through the terminal's line editor, which has a limit of \
                 {LONGEST_BUFFERED_LINE} bytes a line. Nothing was typed."
            ))));
        }
        Ok(self.tracker.submit(id, command, paste, submission.admission, manner.resumes))
    }

    async fn withdraw(&mut self, id: &str, ending: Ending) -> Result<bool> {
        self.look().await.map(|()| self.tracker.withdraw(id, ending))
    }

    async fn interrupt(&mut self) -> Result<Interruption> {
        self.refresh().await.map(|()| self.tracker.interrupt())
    }

    async fn act(&mut self) -> Result<()> {
        while let Some(action) = self.tracker.step() {
            self.perform(action).await?;
        }
        self.read_transcripts();
        self.save()?;
        let ledger = self.tracker.ledger();
        self.chronicle.lock().record(self.tracker.portrait(), ledger.condition());
        self.outlets.publish(ledger.condition(), ledger.last_turn(), ledger.receipts());
        Ok(())
    }
}

impl Tui {
    fn gap_while_printing(&self) -> Duration {
        if self.outlets.redraws.receiver_count() > 0 {
            GAP_WHILE_FOLLOWED
        } else {
            GAP_WHILE_PRINTING
        }
    }

    /// When to look although nothing has happened. The gaps grow with the silence, and end when
    /// nothing is pending: an idle agent costs no wake-ups.
    fn next_look(&self) -> Option<Instant> {
        let silence = self.looked_at.saturating_duration_since(self.stimulated_at);
        let gap = match self.tracker.pace() {
            _ if self.stimulated_at > self.looked_at && self.tracker.pace() != Pace::Eager => {
                Some(self.gap_while_printing())
            }
            Pace::Eager => Some((silence / 4).max(Duration::from_millis(1))),
            Pace::Watchful => Some((silence / 8).max(GAP_WHILE_PRINTING)),
            Pace::Resting => (silence < AFTERGLOW).then_some(silence.max(GAP_WHILE_PRINTING)),
        };
        let look = gap.map(|gap| self.looked_at + gap.min(self.longest_gap));
        look.into_iter().chain(self.transcripts_to_read.iter().map(|(due, _)| *due)).min()
    }

    async fn look(&mut self) -> Result<()> {
        let ledger = self.tracker.ledger();
        let searching = self.outlets.reports.borrow().revision == 0
            || ledger.condition().state == AgentState::Starting;
        self.looked_at = Instant::now();
        let observation = self.eyes.observe(ledger.known_prompt(), searching).await?;
        self.tracker.observe(observation);
        if self.eyes.redrawn {
            self.outlets.redraws.send_replace(());
        }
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
            Action::EraseRows(count) => "\x15\x7f".repeat(count) + &"\x0b".repeat(count),
            Action::Interrupt => {
                let _ = self.strike(&self.eyes.profile.interrupt.clone(), false).await;
                return self.look().await;
            }
            Action::ReadAnswer => {
                let recollection = self.find_answer().await;
                self.tracker.take_answer(recollection);
                return Ok(());
            }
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
        self.look().await
    }

    fn save(&mut self) -> Result<()> {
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

    async fn find_answer(&mut self) -> Recollection {
        let (adapter, began) = (self.eyes.adapter, Instant::now());
        while let Some(clues) = self.eyes.pid().and_then(|pid| self.tracker.clues(pid))
            && adapter.keeps_records()
            && began.elapsed() < RECORDS_PATIENCE
        {
            if let Some(recollection) = adapter.recall(&clues) {
                return recollection;
            }
            tokio::time::sleep(GAP_WHILE_PRINTING).await;
        }
        Ending::completed(
            read_answer(&mut self.eyes, self.bookmark.as_ref()).await.unwrap_or_default(),
        )
        .into()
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

    async fn give_standing_answer(&mut self) {
        if let Some((rule, choice)) = self.tracker.standing_answer()
            && self.answer(&choice, None).await.is_err()
        {
            // The dialog is then reported like any other.
            self.tracker.standing_answers.remove(&rule);
        }
    }

    /// Brings the tracker up to date, as a command needs before it decides.
    async fn refresh(&mut self) -> Result<()> {
        self.look().await?;
        self.act().await
    }
}
