//! The latest that was seen of the agent, and for how long it has been so.

use std::time::Duration;

use houmao_api::Timestamp;
use houmao_api::activity::Dialog;

use crate::link::Timings;
use crate::provider::{Composer, Signal, Surface, View};
use crate::run::Hook;

#[derive(Debug, Clone, PartialEq, Hash)]
pub enum Sight {
    Live(View),
    /// tmux did not answer.
    Lost(String),
    Dead {
        how: String,
        has_pane: bool,
    },
}

pub struct Observation {
    /// Time since the worker started. Timers begin again with each worker.
    pub now: Duration,
    pub wall: Timestamp,
    pub sight: Sight,
    /// The end of the screen, to show to a person.
    pub screen: String,
    /// Changes of signal since the last observation, in order.
    pub signals: Vec<Signal>,
    pub hooks: Vec<Hook>,
    pub has_unread_input: bool,
}

pub(super) struct Senses {
    pub timings: Timings,
    pub now: Duration,
    pub wall: Timestamp,
    pub sight: Sight,
    pub screen: String,
    pub signal: Option<Signal>,
    /// The signal said `working` since the last observation, however briefly.
    pub signalled_work: bool,
    pub has_unread_input: bool,
    /// The CLI has hooks or signals, by which it would announce a turn.
    pub announces_turns: bool,
    /// This worker has seen the agent running.
    pub seen_alive: bool,
    /// The signs of work outlasted a turn that is known to be over.
    pub work_is_stale: bool,
    changed_at: Duration,
    pub still_since: Timestamp,
}

impl Senses {
    pub fn new(timings: Timings) -> Self {
        Self {
            timings,
            now: Duration::ZERO,
            wall: Timestamp::default(),
            sight: Sight::Lost("the worker has not looked yet".into()),
            screen: String::new(),
            signal: None,
            signalled_work: false,
            has_unread_input: false,
            announces_turns: false,
            seen_alive: false,
            work_is_stale: false,
            changed_at: Duration::ZERO,
            still_since: Timestamp::default(),
        }
    }

    pub fn update(&mut self, observation: Observation) {
        let Observation { now, wall, sight, screen, signals, has_unread_input, .. } = observation;
        if sight != self.sight || !signals.is_empty() {
            (self.changed_at, self.still_since) = (now, wall);
        }
        (self.now, self.wall, self.sight, self.screen) = (now, wall, sight, screen);
        self.has_unread_input = has_unread_input;
        self.signalled_work = signals.contains(&Signal::Working);
        self.signal = signals.last().copied().or(self.signal);
        self.seen_alive |= self.is_live();
        self.work_is_stale &= self.signs_of_work() && !self.signalled_work;
    }

    pub fn view(&self) -> Option<&View> {
        match &self.sight {
            Sight::Live(view) => Some(view),
            _ => None,
        }
    }

    pub fn composer(&self) -> Option<&Composer> {
        match &self.view()?.surface {
            Surface::Composer(composer) => Some(composer),
            _ => None,
        }
    }

    pub fn dialog(&self) -> Option<&Dialog> {
        match &self.view()?.surface {
            Surface::Dialog(dialog) => Some(dialog),
            _ => None,
        }
    }

    /// The input box, when nothing says that a dialog would get the keys instead.
    pub fn open_composer(&self) -> Option<&Composer> {
        self.composer().filter(|_| self.signal != Some(Signal::Blocked))
    }

    pub fn is_live(&self) -> bool {
        self.view().is_some()
    }

    pub fn is_dead(&self) -> bool {
        matches!(self.sight, Sight::Dead { .. })
    }

    /// The cursor's row, if the program has no input box.
    pub fn plain_line(&self) -> Option<&str> {
        self.view()?.line.as_deref()
    }

    pub fn conversation(&self) -> u64 {
        self.view().map_or(0, |view| view.conversation)
    }

    pub fn since(&self, then: Duration) -> Duration {
        self.now.saturating_sub(then)
    }

    /// How long the screen and the signal have been as they are.
    pub fn still_for(&self) -> Duration {
        self.since(self.changed_at)
    }

    pub fn has_rested(&self) -> bool {
        self.still_for() >= self.timings.stability_threshold
    }

    pub fn signals_rest(&self) -> bool {
        matches!(self.signal, Some(Signal::Idle | Signal::Error))
    }

    pub fn is_working(&self) -> bool {
        self.signs_of_work() && !self.work_is_stale
    }

    /// The signal and the screen check each other: either one is believed, until it has stood
    /// still for long against the other.
    fn signs_of_work(&self) -> bool {
        let Some(view) = self.view() else { return self.signal == Some(Signal::Working) };
        let Timings { stale_active_recovery, final_stable_active_recovery, .. } = self.timings;
        let still_for = self.still_for();
        let signal_is_stale = view.mark.is_some() && still_for >= final_stable_active_recovery;
        let screen_is_stale = self.signals_rest() && still_for >= stale_active_recovery;
        (self.signal == Some(Signal::Working) && !signal_is_stale)
            || (view.busy && !screen_is_stale)
    }
}
