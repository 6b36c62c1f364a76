//! The agent's state as users see it, and the reason for it.

use std::time::Duration;

use houmao_api::activity::{AgentState, Condition, Dialog, Hold};

use super::{Sight, Tracker};
use crate::provider::{Signal, UNNAMED_MENU};

/// A screen caught in the middle of a redraw looks like anything, so a doubtful state is reported
/// only after this long.
const REDRAW: Duration = Duration::from_millis(300);

struct Verdict {
    state: AgentState,
    held_by: Option<Hold>,
    evidence: String,
    dialog: Option<Dialog>,
    /// How long it has to last before it is reported.
    doubt: Duration,
}

impl Verdict {
    fn new(state: AgentState, held_by: Option<Hold>, evidence: impl Into<String>) -> Self {
        Self { state, held_by, evidence: evidence.into(), dialog: None, doubt: Duration::ZERO }
    }

    fn doubtful(self) -> Self {
        Self { doubt: REDRAW, ..self }
    }
}

impl Tracker {
    /// Some CLIs draw their input box and then replace it with a start-up dialog, so the box alone
    /// does not show that one has started.
    pub(super) fn notice_start(&mut self) {
        let (ledger, senses) = (&mut self.ledger, &self.senses);
        let Some(composer) = senses.open_composer() else { return };
        let says_so = ledger.hooked || senses.signals_rest();
        ledger.started |=
            says_so || senses.has_rested() || senses.view().is_some_and(|view| view.busy);

        let at_a_new_prompt = composer.is_empty() && senses.has_rested();
        if let Some(line) = senses.plain_line().filter(|line| !line.is_empty())
            && at_a_new_prompt
            && ledger.typing.is_none()
            && ledger.turn.is_none()
        {
            ledger.known_prompt = Some(line.into());
        }
    }

    pub(super) fn learn_prompt_after_turn(&mut self) {
        let Some(line) = self.senses.plain_line() else { return };
        let known = self.ledger.known_prompt.as_deref().unwrap_or_default();
        if known.is_empty() || !line.starts_with(known) {
            self.ledger.known_prompt = Some(line.into());
        }
    }

    /// `strictly` reports even a doubtful state, as is needed to refuse a prompt.
    pub(super) fn update_condition(&mut self, strictly: bool) {
        let mut verdict = self.verdict();
        let doubt = verdict.doubt;
        self.ledger.condition.draft_is_ours = self.own_draft().is_some();
        let (condition, senses) = (&mut self.ledger.condition, &self.senses);
        self.doubted_since = (!doubt.is_zero()).then(|| self.doubted_since.unwrap_or(senses.now));
        let is_first = condition.evidence.is_empty();
        if !is_first && self.doubted_since.is_some_and(|since| senses.since(since) < doubt) {
            if !strictly {
                return;
            }
            // Reason enough to type nothing, but not to call for a person.
            verdict =
                Verdict::new(AgentState::Unknown, Some(Hold::Unknown), "the screen is changing");
        }
        let Verdict { state, held_by, evidence, dialog, .. } = verdict;
        let shown =
            matches!(state, AgentState::Unknown | AgentState::Exited) && !senses.screen.is_empty();
        let screen = shown.then(|| senses.screen.clone());
        let limit = self
            .ledger
            .limit
            .clone()
            .filter(|_| state == AgentState::Limited && held_by != Some(Hold::Working));
        let same = (state, held_by, &limit)
            == (condition.state, condition.held_by, &condition.limit)
            && dialog.as_ref().map(gist) == condition.dialog.as_ref().map(gist)
            && (state.is_running() || evidence == condition.evidence)
            && (screen == condition.screen || !senses.has_rested());
        if is_first || !same {
            let since =
                if is_first || state != condition.state { senses.wall } else { condition.since };
            let earlier = std::mem::take(condition);
            *condition =
                Condition { state, since, evidence, held_by, dialog, limit, screen, ..earlier };
        }
    }

    /// The dialog on the screen now, or the last one that only the CLI's signal vouches for.
    pub fn dialog(&self) -> Option<&Dialog> {
        let signalled =
            self.senses.signal == Some(Signal::Blocked) && self.senses.composer().is_none();
        self.senses.dialog().or(self.ledger.condition.dialog.as_ref().filter(|_| signalled))
    }

    pub fn shows(&self, dialog: &Dialog) -> bool {
        self.dialog().is_some_and(|shown| gist(shown) == gist(dialog))
    }

    fn verdict(&self) -> Verdict {
        use AgentState::{Blocked, Exited, Limited, Ready, Starting, Unknown, Working};
        let (ledger, senses) = (&self.ledger, &self.senses);
        let unknown = |evidence| Verdict::new(Unknown, Some(Hold::Unknown), evidence).doubtful();
        let starting = |evidence| Verdict::new(Starting, Some(Hold::Starting), evidence);
        match &senses.sight {
            Sight::Dead { how, .. } => return Verdict::new(Exited, Some(Hold::NotRunning), how),
            Sight::Lost(why) => return unknown(why.as_str()),
            Sight::Live(_) => {}
        }

        let blocked = |dialog, evidence| Verdict {
            dialog: Some(dialog),
            ..Verdict::new(Blocked, Some(Hold::Dialog), evidence)
        };
        if let Some(dialog) = senses.dialog() {
            if self.standing_answer().is_some() {
                return starting("answering a start-up dialog");
            }
            let verdict =
                blocked(dialog.clone(), format!("the screen matches the `{}` rule", dialog.rule));
            if self.limit_dialog().is_some() {
                return Verdict { state: Limited, held_by: Some(Hold::Limit), ..verdict };
            }
            // What a plain program prints can look like a question in passing, and an echoed prompt
            // like a menu while the input box is being redrawn.
            let is_sure = senses.plain_line().is_none()
                && (dialog.rule != UNNAMED_MENU || senses.signal == Some(Signal::Blocked));
            return if is_sure { verdict } else { verdict.doubtful() };
        }
        if senses.signal == Some(Signal::Blocked) {
            let text = senses.screen.clone();
            let dialog =
                Dialog { rule: "signal".into(), text, choices: Vec::new(), selected: None };
            // A CLI holds its dialog back for a moment after recent typing.
            let doubt = if senses.composer().is_some() {
                senses.timings.stale_active_recovery
            } else {
                REDRAW
            };
            return Verdict {
                doubt,
                ..blocked(dialog, "the CLI signals that it waits for an answer".into())
            };
        }

        if !ledger.started {
            let timings = &senses.timings;
            let patience = match senses.screen.is_empty() {
                true => timings.unknown_to_stalled_timeout,
                false => timings.stale_active_recovery,
            };
            if senses.still_for() < patience || senses.composer().is_some() {
                return starting("the CLI is not ready for input yet");
            }
        }
        let Some(composer) = senses.composer() else {
            return match senses.is_working() {
                true => Verdict::new(Working, Some(Hold::Working), "the CLI signals work"),
                false => unknown("no screen rule recognises the screen"),
            };
        };

        let is_ours = ledger.leftover.as_ref().is_some_and(|leftover| leftover.is_in(composer))
            || ledger.typing.as_ref().is_some_and(|typing| typing.owns(composer));
        let draft = !composer.is_empty() && !is_ours;
        match (&ledger.turn, &ledger.typing) {
            (Some(_), _) if senses.view().is_some_and(|view| view.retrying) => Verdict::new(
                Limited,
                Some(Hold::Working),
                "the provider refuses, and the CLI is trying again by itself",
            ),
            (None, None) if let Some(limit) = &ledger.limit => Verdict::new(
                Limited,
                Some(if draft { Hold::Draft } else { Hold::Limit }),
                limit.evidence(),
            ),
            (Some(turn), _) => Verdict::new(
                Working,
                Some(Hold::Working),
                match senses.signal {
                    _ if turn.heard => "a hook reported a prompt, and the turn has not ended",
                    Some(Signal::Working) => "the CLI signals work",
                    _ => "the screen shows a turn",
                },
            ),
            (None, Some(_)) if draft && senses.still_for() >= REDRAW => {
                Verdict::new(Ready, Some(Hold::Draft), "someone typed into the box during delivery")
            }
            (None, Some(_)) => {
                Verdict::new(Working, Some(Hold::Working), "a prompt is being typed")
            }
            (None, None) if draft => {
                Verdict::new(Ready, Some(Hold::Draft), "the input box holds a draft")
            }
            (None, None) => Verdict::new(
                Ready,
                None,
                match senses.signal {
                    _ if senses.plain_line().is_some() => {
                        "the screen is quiet and shows no question".into()
                    }
                    Some(signal) => format!("the input box is free and the CLI signals `{signal}`"),
                    None => "the input box is free and the screen shows no work".into(),
                },
            ),
        }
    }
}

/// A dialog without its spinners.
fn gist(dialog: &Dialog) -> (Option<usize>, String) {
    (dialog.selected, dialog.text.replace(|c: char| !c.is_alphanumeric(), ""))
}
