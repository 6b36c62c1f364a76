//! The part of a profile that runs one turn as a process of its own.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::profile::Pattern;

/// Each list is arguments. In them `{}` is a value, and `{quoted}` that value as a TOML string.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HeadlessRules {
    pub first: Vec<String>,
    /// For `launch --trust`.
    #[serde(default)]
    pub trust: Vec<String>,
    pub model: Vec<String>,
    #[serde(default)]
    pub effort: Vec<String>,
    pub resume: Vec<String>,
    /// Continues the CLI's own latest conversation, or begins one.
    pub resume_latest: Option<Vec<String>>,
    #[serde(default)]
    pub last: Vec<String>,
    /// A resumed conversation keeps the model of its last turn.
    #[serde(default)]
    pub keeps_model: bool,
    /// A conversation can be resumed only once it has had an answer.
    #[serde(default)]
    pub saves_only_answers: bool,
    /// Token counts cover the whole conversation.
    #[serde(default)]
    pub counts_conversation: bool,
    /// The first that fits the model counts.
    #[serde(default)]
    pub ladders: Vec<Ladder>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ladder {
    models: Option<Pattern>,
    levels: Vec<String>,
    off: Option<String>,
}

pub fn fill(template: &[String], value: &str) -> Vec<String> {
    let quoted = toml::Value::from(value).to_string();
    let fill = |word: &String| {
        if word.contains("{quoted}") {
            word.replace("{quoted}", &quoted)
        } else {
            word.replace("{}", value)
        }
    };
    template.iter().map(fill).collect()
}

impl HeadlessRules {
    /// The CLI's word for a reasoning level. Levels past the top of the ladder are its top.
    pub fn effort(&self, model: Option<&str>, level: u32) -> Result<String> {
        ensure!(
            !self.ladders.is_empty(),
            "This tool has no way to set the reasoning level of a turn."
        );
        let fits = |ladder: &&Ladder| {
            ladder
                .models
                .as_ref()
                .is_none_or(|models| model.is_some_and(|model| models.is_match(model)))
        };
        let ladder = self.ladders.iter().find(fits).with_context(|| {
            format!(
                "No reasoning levels are known for {}.",
                model.map_or("the default model; name one".into(), |model| format!("`{model}`"))
            )
        })?;
        match level.checked_sub(1) {
            None => ladder
                .off
                .clone()
                .context("Reasoning cannot be turned off for this model. Its levels begin at 1."),
            Some(index) => ladder
                .levels
                .get(index as usize)
                .or(ladder.levels.last())
                .cloned()
                .context("The ladder has no levels."),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::provider::Profile;

    #[test]
    fn a_level_saturates_and_zero_exists_only_where_it_is_listed() {
        let effort = |tool, model, level| {
            Profile::built_in(tool).headless.unwrap().effort(model, level).ok()
        };
        let efforts = [
            ("claude", None, 1, Some("low")),
            ("claude", None, u32::MAX, Some("max")),
            ("claude", None, 0, None),
            ("codex", Some("gpt-5.5"), 9, Some("xhigh")),
            ("codex", Some("gpt-6-luna"), 9, Some("max")),
            ("codex", Some("gpt-6.2-sol"), 9, Some("ultra")),
            ("droid", None, 0, Some("off")),
            ("opencode", None, 1, None),
            ("gemini", None, 1, None),
        ];
        for (tool, model, level, expected) in efforts {
            assert_eq!(effort(tool, model, level).as_deref(), expected, "{tool} {model:?} {level}");
        }
    }
}
