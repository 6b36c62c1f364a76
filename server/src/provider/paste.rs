//! Turning a prompt into input that a CLI takes as text and nothing else.

use axum::http::StatusCode;
use houmao_api::MAX_PROMPT_BYTES;

use super::{Fingerprint, Profile};
use crate::http::{ApiError, ApiResult};
use crate::run::HookKind;

const OPEN: &str = "\x1b[200~";
const CLOSE: &str = "\x1b[201~";

/// The prompt with plain newlines, and without the control characters that a terminal obeys.
fn clean(prompt: &str) -> String {
    let text = prompt.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "").trim_end().into()
}

pub fn is_command(prompt: &str) -> bool {
    prompt.starts_with('/')
        && prompt.split_whitespace().next().is_some_and(|word| word.matches('/').count() == 1)
}

/// A conversation's first prompt, for a CLI that has no other way to take a system prompt.
pub fn with_primer(primer: Option<&str>, prompt: &str) -> String {
    match primer.filter(|_| !is_command(prompt)) {
        Some(primer) => format!("<instructions>\n{primer}\n</instructions>\n\n{prompt}"),
        None => prompt.into(),
    }
}

pub fn check_prompt(prompt: &str) -> ApiResult<()> {
    if prompt.len() > MAX_PROMPT_BYTES {
        let detail =
            format!("The prompt has {} bytes, and the limit is {MAX_PROMPT_BYTES}.", prompt.len());
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "prompt_too_large", detail));
    }
    if prompt.trim_start_matches('\u{feff}').chars().all(|c| c.is_control() || c.is_whitespace()) {
        return Err(ApiError::invalid("empty_prompt", "The prompt is empty."));
    }
    Ok(())
}

#[derive(Debug, Clone, PartialEq)]
pub struct Paste {
    /// What to write to the pane, Enter aside.
    pub input: String,
    pub fingerprint: Fingerprint,
    /// It is a slash command, for which a CLI may run no turn.
    pub is_command: bool,
    /// Its text, if it is to stay in the input box unsubmitted.
    pub stays: Option<String>,
    /// It begins a new conversation, which a hook will announce.
    pub renews: bool,
}

impl Profile {
    pub fn paste(&self, prompt: &str) -> Paste {
        let recipe = &self.paste;
        let mut text = clean(prompt);
        if let Some(spaces) = &recipe.tab {
            text = text.replace('\t', spaces);
        }
        if self.composer.is_none() {
            return Paste {
                fingerprint: Fingerprint::of(&text),
                input: text,
                is_command: false,
                stays: None,
                renews: false,
            };
        }

        let is_command = is_command(&text);
        if recipe.reserved.as_ref().is_some_and(|reserved| reserved.is_match(text.trim())) {
            text.push('.');
        }
        // A leading `!` would run the prompt in a shell.
        if text.starts_with('!') {
            text.insert(0, ' ');
        }
        // A final space closes completion popups and disarms a final backslash. The CLI trims it.
        if !(recipe.bare_commands && is_command && !text.contains(' ')) {
            text.push(' ');
        }

        let mut cuts = vec![0, text.len()];
        cuts.extend(
            recipe
                .split
                .iter()
                .flat_map(|split| split.find_iter(&text))
                .map(|found| text.ceil_char_boundary(found.start() + 1)),
        );
        if let Some(longest) = recipe.longest {
            let mut length = 0;
            for (index, character) in text.char_indices() {
                // Counted as JavaScript counts, where an emoji is two.
                length += character.len_utf16();
                if character == '\n' || length >= longest {
                    cuts.push(index + character.len_utf8());
                    length = 0;
                }
            }
        }
        cuts.sort_unstable();
        cuts.dedup();
        let input = cuts.windows(2).flat_map(|cut| [OPEN, &text[cut[0]..cut[1]], CLOSE]).collect();
        let renews = self.new_conversation.as_deref() == Some(prompt)
            && self.hooks.values().any(|kind| matches!(kind, HookKind::Started));
        Paste { input, fingerprint: Fingerprint::of(&text), is_command, stays: None, renews }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pastes(input: &str) -> Vec<&str> {
        input.split_terminator(CLOSE).map(|paste| paste.strip_prefix(OPEN).unwrap()).collect()
    }

    #[test]
    fn every_prompt_is_pasted_whole_and_as_text() {
        let profile = Profile::built_in("claude");
        let prompts = "(\\PC{0,900}|\r\n|\n|\r|\x1b\\[201~|\x03|a\\.png|!|👍{400}){1,8}";
        proptest!(crate::seeded(), |(prompt in prompts)| {
            let input = profile.paste(&prompt).input;
            let pastes = pastes(&input);
            let text = pastes.concat();
            let cleaned = clean(&prompt);
            prop_assert_eq!(text.trim(), cleaned.trim());
            prop_assert!(!text.starts_with('!'));
            prop_assert!(!text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
            for paste in pastes {
                prop_assert!(paste.encode_utf16().count() <= 800 && paste.matches('\n').count() <= 1);
                prop_assert!(!paste.contains(".png"));
            }
        });
    }

    #[test]
    fn only_a_leading_command_word_is_a_command() {
        let profile = Profile::built_in("codex");
        assert!(profile.paste("/compact keep it short").is_command);
        assert!(!profile.paste("/tmp/log is empty").is_command);
        assert!(!profile.paste(" /compact").is_command);
    }
}
