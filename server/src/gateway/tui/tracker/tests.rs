//! The tracker against a small model of a CLI, under random mischief and crashes.

use houmao_api::Timestamp;
use houmao_api::activity::Dialog;
use houmao_api::attach::TrackingTimings;
use proptest::prelude::*;

use super::*;
use crate::link::Stage;
use crate::provider::{Composer, Mark, Surface, View};
use crate::run::{Hook, HookEvent};

const DRAFT: &str = "THEIRS";

#[derive(Debug, Clone)]
enum Happening {
    Pause(u64),
    OpenDialog,
    CloseDialog,
    /// A person begins a draft in an empty box.
    Type,
    Erase,
    SwallowEnter,
    Finish,
    Crash,
    /// The worker dies between saving its ledger and typing.
    CrashBeforeKey,
}

#[derive(Default)]
struct World {
    hooked: bool,
    now: Duration,
    text: String,
    dialog: bool,
    swallows_enter: bool,
    working: bool,
    submitted: Vec<String>,
    hooks: Vec<Hook>,
    crashes_before_key: bool,
}

impl World {
    fn hook(&mut self, event: HookEvent) {
        let turn_id = Some(self.submitted.len().to_string());
        self.hooks.extend(self.hooked.then_some(Hook {
            event,
            conversation_id: None,
            turn_id,
            transcript: None,
            tokens: None,
        }));
    }

    fn observation(&mut self) -> Observation {
        let surface = match self.dialog {
            true => Surface::Dialog(Dialog {
                rule: "menu".into(),
                text: "Go?".into(),
                choices: Vec::new(),
                selected: None,
            }),
            false => Surface::Composer(Composer {
                pieces: vec![self.text.clone()],
                rows: 1,
                cursor_moved: !self.text.is_empty(),
            }),
        };
        let mark = (!self.working && !self.submitted.is_empty()).then_some(Mark::Done);
        let view = View {
            retrying: false,
            surface,
            busy: self.working,
            mark,
            conversation: self.submitted.len() as u64,
            line: None,
        };
        Observation {
            now: self.now,
            wall: Timestamp::default(),
            sight: Sight::Live(view),
            screen: "a screen".into(),
            signals: Vec::new(),
            hooks: std::mem::take(&mut self.hooks),
            has_unread_input: false,
        }
    }

    fn take(&mut self, action: Action) {
        assert!(!self.dialog, "{action:?} reached a dialog");
        assert!(!self.text.contains(DRAFT), "{action:?} reached a draft");
        match action {
            Action::Paste(text) => {
                assert!(!self.working, "a queued prompt steered a turn");
                self.text += &text;
            }
            Action::Probe => self.text.push(' '),
            Action::Backspace(count) => self.text.truncate(self.text.len().saturating_sub(count)),
            Action::EraseRows(_) => self.text.clear(),
            Action::Enter
                if std::mem::take(&mut self.swallows_enter) || self.text.trim().is_empty() => {}
            Action::Enter => {
                let prompt = std::mem::take(&mut self.text).trim().to_owned();
                self.submitted.push(prompt.clone());
                self.working = true;
                self.hook(HookEvent::Accepted(Fingerprint::of(&prompt)));
            }
            other => panic!("{other:?} was not asked for"),
        }
    }

    fn restart(&mut self, tracker: &mut Tracker) {
        let saved = serde_json::to_string(tracker.ledger()).unwrap();
        *tracker =
            Tracker::new(serde_json::from_str(&saved).unwrap(), TrackingTimings::default().into());
        self.now = Duration::ZERO;
    }

    fn happen(&mut self, happening: &Happening, tracker: &mut Tracker) {
        match happening {
            Happening::Pause(millis) => self.now += Duration::from_millis(*millis),
            Happening::OpenDialog => self.dialog = true,
            Happening::CloseDialog => self.dialog = false,
            Happening::Type if self.text.is_empty() && !self.dialog => self.text = DRAFT.into(),
            Happening::Erase => self.text = self.text.replace(DRAFT, ""),
            Happening::SwallowEnter => self.swallows_enter = true,
            Happening::Finish if self.working && !self.dialog => {
                self.working = false;
                self.hook(HookEvent::Finished { answer: self.submitted.last().cloned() });
            }
            Happening::Crash => self.restart(tracker),
            Happening::CrashBeforeKey => self.crashes_before_key = true,
            Happening::Type | Happening::Finish => {}
        }
    }

    /// One look, and at most one keystroke, so that anything can happen between two.
    fn drive(&mut self, tracker: &mut Tracker) {
        tracker.observe(self.observation());
        match tracker.step() {
            Some(Action::ReadAnswer) => {
                tracker.take_answer(Ending::completed(self.submitted.last().cloned()).into())
            }
            Some(_) if std::mem::take(&mut self.crashes_before_key) => self.restart(tracker),
            Some(action) => self.take(action),
            None => {}
        }
    }
}

fn happenings() -> impl Strategy<Value = Vec<Happening>> {
    use Happening::*;
    let plain = vec![
        OpenDialog,
        CloseDialog,
        CloseDialog,
        Type,
        Erase,
        Erase,
        SwallowEnter,
        Finish,
        Finish,
        Crash,
        CrashBeforeKey,
    ];
    prop::collection::vec(
        prop_oneof![2 => prop::sample::select(plain), 1 => (0..2000u64).prop_map(Pause)],
        0..120,
    )
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn each_prompt_arrives_at_most_once_and_its_receipt_is_true(hooked in any::<bool>(), mischief in happenings()) {
        let mut world = World { hooked, ..World::default() };
        world.hook(HookEvent::Started);
        let mut tracker = Tracker::new(Ledger::default(), TrackingTimings::default().into());
        let prompts = ["first prompt", "second prompt", "third prompt", "fourth prompt"];
        let ending = |tracker: &Tracker, id: &str| {
            let receipt = tracker.ledger().receipts().find(|receipt| receipt.request_id == id)?;
            let Stage::Ended(ending, _) = &receipt.stage else { return None };
            Some((ending.clone(), receipt.delivery))
        };
        let calm = [Happening::CloseDialog, Happening::Erase, Happening::Finish, Happening::Pause(500)];
        for happening in mischief.iter().chain(calm.iter().cycle().take(600)) {
            world.happen(happening, &mut tracker);
            tracker.observe(world.observation());
            if let Some(next) = prompts.iter().find(|id| ending(&tracker, id).is_none()) {
                let paste = Paste { input: format!("{next} "), fingerprint: Fingerprint::of(next), is_command: false, stays: None, renews: false };
                let _ = tracker.submit(next, None, paste, AdmissionPolicy::ReadyOnly, false);
            }
            world.drive(&mut tracker);
        }

        let mut arrived = Vec::new();
        for prompt in prompts {
            let (ending, delivery) = ending(&tracker, prompt).expect("the queue stalled");
            if ending.state == RequestState::Completed {
                prop_assert_eq!((ending.answer.as_deref(), delivery), (Some(prompt), Delivery::Confirmed));
                arrived.push(prompt);
            } else {
                prop_assert_ne!(delivery, Delivery::Confirmed);
            }
        }
        prop_assert_eq!(world.submitted, arrived);
    }
}

/// How many seconds a tracker takes to stop being in the first state that `scene` puts it in.
fn seconds_in_first_state(timings: TrackingTimings, scene: impl Fn(&mut Observation)) -> u64 {
    let mut tracker = Tracker::new(Ledger::default(), timings.into());
    let mut first = None;
    let changed = (0..100).find(|&second| {
        let mut observation =
            World { now: Duration::from_secs(second), ..World::default() }.observation();
        scene(&mut observation);
        tracker.observe(observation);
        assert_eq!(tracker.step(), None);
        *first.get_or_insert(tracker.ledger.condition.state) != tracker.ledger.condition.state
    });
    changed.expect("the state never changed")
}

#[test]
fn each_timing_decides_how_long_its_state_lasts() {
    type Scene = fn(&mut Observation);
    fn view(observation: &mut Observation) -> &mut View {
        let Sight::Live(view) = &mut observation.sight else { unreachable!() };
        view
    }
    fn hear_a_prompt(observation: &mut Observation) {
        let event = HookEvent::Accepted(Fingerprint::of("typed by a person"));
        observation.hooks.extend(observation.now.is_zero().then_some(Hook {
            event,
            conversation_id: None,
            turn_id: None,
            transcript: None,
            tokens: None,
        }));
    }
    let scenes: [(&str, Scene); 5] = [
        ("stability_threshold_seconds", |_| {}),
        ("completion_stability_seconds", |seen| view(seen).busy = seen.now.is_zero()),
        ("unknown_to_stalled_timeout_seconds", |seen| {
            (view(seen).surface, seen.screen) = Default::default()
        }),
        ("stale_active_recovery_seconds", |seen| {
            view(seen).busy = true;
            seen.signals.extend(seen.now.is_zero().then_some(crate::provider::Signal::Idle));
        }),
        ("final_stable_active_recovery_seconds", hear_a_prompt),
    ];
    for (name, scene) in scenes {
        let [short, long] = [3.0, 47.0].map(|seconds| {
            let mut timings = TrackingTimings::default();
            *timings.each_mut().into_iter().find(|(other, _)| *other == name).unwrap().1 =
                Some(seconds);
            seconds_in_first_state(timings, scene)
        });
        assert!((3..=5).contains(&short) && long == short + 44, "{name}: {short} and {long}");
    }
}
