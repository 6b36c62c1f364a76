//! How a turn went, from its events and its exit status together. Neither is believed alone.

use std::time::Duration;

use houmao_api::request::{Delivery, RequestState, TokenUse};
use houmao_api::turn::EventKind;
use serde::Deserialize;
use serde_json::Value;

use crate::link::Ending;
use crate::provider::Happening;

const LONGEST_ANSWER: usize = 4 << 20;

/// Why we ended the process.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    Interrupted,
    Silent(Duration),
    Lingered,
}

#[derive(Default)]
pub struct Tally {
    pub conversation_id: Option<String>,
    pub tokens: Option<TokenUse>,
    has_spoken: bool,
    /// What the assistant has said since its last action.
    said: String,
    result: Option<Value>,
    first_error: Option<String>,
    last_complaint: Option<String>,
}

impl Tally {
    pub fn count(&mut self, Happening { kind, data, .. }: &Happening, is_json: bool) {
        self.has_spoken |= is_json;
        let text = |name: &str| data[name].as_str().map(String::from);
        match kind {
            EventKind::Session => self.conversation_id = text("session_id"),
            EventKind::Assistant if self.said.len() < LONGEST_ANSWER => {
                self.said.extend(data["text"].as_str())
            }
            EventKind::ActionRequest => {
                self.said.clear();
                (self.result, self.first_error) = (None, None);
            }
            EventKind::Completion => self.result = Some(data.clone()),
            EventKind::Diagnostic if data["severity"] == "error" => {
                self.first_error = self.first_error.take().or(text("text"))
            }
            EventKind::Diagnostic => self.last_complaint = text("text"),
            _ => {}
        }
        self.tokens = self
            .tokens
            .into_iter()
            .chain(TokenUse::deserialize(&data["usage"]))
            .reduce(TokenUse::plus);
    }

    pub fn has_result(&self) -> bool {
        self.result.is_some()
    }

    pub fn delivery(&self) -> Delivery {
        if self.has_spoken { Delivery::Confirmed } else { Delivery::Unconfirmed }
    }

    pub fn ending(self, cause: Option<Cause>, exit_code: i32, is_command: bool) -> Ending {
        let result = self.result.unwrap_or_default();
        let exit = if exit_code < 0 {
            format!("was killed by signal {}", -exit_code)
        } else {
            format!("exited with status {exit_code}")
        };
        let last_words = self
            .first_error
            .or(self.last_complaint)
            .map_or(String::new(), |words| format!(" It said: {words}"));
        let fault = match (cause, result["error"].as_str()) {
            (Some(Cause::Silent(long)), _) => Some(format!(
                "Timed out: the CLI printed nothing for {} seconds.",
                long.as_secs_f64()
            )),
            (_, Some(error)) => Some(error.into()),
            _ if result.is_null() => {
                Some(format!("The CLI {exit} and gave no result.{last_words}"))
            }
            _ if result["did_nothing"] == true && !is_command => {
                Some("The CLI reported success but ran no turn.".into())
            }
            (None, _) if exit_code != 0 => {
                Some(format!("The CLI reported success but {exit}.{last_words}"))
            }
            _ => None,
        };
        let mut answer = result["result_text"].as_str().map_or(self.said, String::from);
        answer.truncate(answer.floor_char_boundary(LONGEST_ANSWER));
        let (state, detail) = match fault {
            None => (RequestState::Completed, None),
            Some(_) if cause == Some(Cause::Interrupted) => {
                (RequestState::Interrupted, Some("The turn was interrupted.".into()))
            }
            fault => (RequestState::Failed, fault),
        };
        Ending {
            state,
            detail,
            answer: Some(answer).filter(|answer| !answer.is_empty()),
            exit_code: Some(exit_code),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::provider::PROVIDERS;

    fn json() -> impl Strategy<Value = Value> {
        let words = "type|part|item|message|content|text|result|usage|error|assistant|user|tool_use|step_finish|completion|init|item.completed|turn.completed";
        let leaf = prop_oneof![
            any::<bool>().prop_map(Value::from),
            any::<i32>().prop_map(Value::from),
            words.prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 40, 6, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((words, inner), 0..8).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_output_is_a_success_without_a_result_and_a_clean_exit(lines in prop::collection::vec(json(), 0..12), exit_code in -1..2) {
            for provider in &PROVIDERS {
                let mut tally = Tally::default();
                let happenings: Vec<_> = lines.iter().flat_map(|line| provider.adapter.translate(line)).collect();
                happenings.iter().for_each(|happening| tally.count(happening, true));
                prop_assert!(happenings.iter().all(|happening| !happening.message.trim().is_empty()));
                let ending = tally.ending(None, exit_code, false);
                let has_result = happenings.iter().any(|happening| happening.kind == EventKind::Completion);
                prop_assert!(ending.state == RequestState::Failed || (has_result && exit_code == 0));
                prop_assert_eq!(ending.detail.is_some(), ending.state == RequestState::Failed);
            }
        }
    }
}
