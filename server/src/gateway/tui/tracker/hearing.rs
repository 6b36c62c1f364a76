//! What each hook means for the prompt being typed and for the turn.

use houmao_api::request::{Delivery, RequestState};

use super::Tracker;
use super::turn::Turn;
use crate::link::Ending;
use crate::provider::Fingerprint;
use crate::run::{Hook, HookEvent, Transcript};

impl Tracker {
    pub(super) fn hear(&mut self, hook: Hook) {
        let Hook { event, conversation_id, turn_id, transcript, tokens } = hook;
        self.note_tokens(tokens);
        let condition = &mut self.ledger.condition;
        if conversation_id.is_some() && conversation_id != condition.conversation_id {
            (condition.conversation_id, condition.context_left_percent) = (conversation_id, None);
        }
        // The status line runs even where hooks are turned off.
        self.ledger.hooked |= !matches!(event, HookEvent::Status { .. });
        let ending = match event {
            HookEvent::Started => return self.hear_started(),
            HookEvent::Status { context_left_percent: left } => {
                return condition.context_left_percent = left.or(condition.context_left_percent);
            }
            HookEvent::Accepted(prompt) => return self.hear_accepted(&prompt, turn_id, transcript),
            HookEvent::Finished { answer } => Ending::completed(answer),
            HookEvent::Failed { error } => {
                Ending::new(RequestState::Failed, error.unwrap_or("The turn failed.".into()))
            }
            HookEvent::Interrupted => {
                Ending::new(RequestState::Interrupted, "The turn was interrupted.")
            }
        };
        self.hear_ending(ending, turn_id);
    }

    /// A conversation begins at the end of a command such as `/clear`, which runs no turn.
    fn hear_started(&mut self) {
        if let Some(typing) =
            self.ledger.typing.take_if(|typing| typing.is_command && typing.is_entered())
        {
            self.join_turn(typing, Delivery::Confirmed);
        }
        if let Some(turn) = self.ledger.turn.as_mut().filter(|turn| turn.is_command && !turn.heard)
        {
            turn.ending = Some(Ending::completed(None));
        }
    }

    fn hear_accepted(
        &mut self,
        prompt: &Fingerprint,
        id: Option<String>,
        transcript: Option<Transcript>,
    ) {
        if let Some(turn) = self.ledger.turn.take_if(|turn| turn.is_followed_by(&id)) {
            let unheard =
                || Ending::new(RequestState::Interrupted, "Another turn began before it ended.");
            let ending = turn.ending.clone().unwrap_or_else(unheard);
            self.close(turn, ending);
        }
        let (ledger, wall) = (&mut self.ledger, self.senses.wall);
        ledger.noted.take_if(|noted| !noted.is_within(prompt));
        let unconfirmed = ledger.turn.as_ref().and_then(|turn| turn.prompt.clone());
        if let Some(typing) =
            ledger.typing.take_if(|it| it.is_pasted() && it.text.is_within(prompt))
        {
            self.join_turn(typing, Delivery::Confirmed);
        } else if let Some((request_id, _)) = [unconfirmed, ledger.doubtful.clone()]
            .into_iter()
            .flatten()
            .find(|(_, text)| text.is_within(prompt))
        {
            ledger.receipts.deliver(&request_id, Delivery::Confirmed, wall);
        }
        let turn = self.open_turn();
        if !turn.heard {
            (turn.heard, turn.id, turn.transcript) = (true, id, transcript);
        }
        self.senses.work_is_stale = false;
    }

    fn hear_ending(&mut self, ending: Ending, id: Option<String>) {
        let is_late = id.is_some() && id == self.ledger.last_turn_id;
        let Some(turn) = self.ledger.turn.as_mut().filter(|_| !is_late) else { return };
        if turn.id.is_none() || id.is_none() || turn.id == id {
            turn.ending = Some(ending);
            return;
        }
        // A CLI may hold a steering prompt back and give it a turn of its own, with no hook.
        if turn.steering.is_empty() && turn.ending.is_none() {
            return;
        }
        let steering = std::mem::take(&mut turn.steering);
        let next = Turn::following(id, steering, ending);
        if let Some(mut turn) = self.ledger.turn.replace(next) {
            let unheard = || Ending::new(RequestState::Interrupted, "The turn was interrupted.");
            let ending = turn.ending.take().unwrap_or_else(unheard);
            self.close(turn, ending);
        }
    }
}
