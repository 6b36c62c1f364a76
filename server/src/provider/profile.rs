//! A provider's rules as data. `docs/providers.md` describes each key.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use regex::Regex;
use serde::Deserialize;
use toml::{Table, Value};

use super::composer::ComposerRules;
use super::{HeadlessRules, LimitRules, PROVIDERS, Provider, Signal};
use crate::keys::Keys;
use crate::run::HookKind;

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Pattern(#[serde(with = "serde_regex")] pub Regex);

impl std::ops::Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.0
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub launcher: Option<String>,
    /// The command that installs the CLI.
    pub install: Option<String>,
    /// The keys that interrupt a turn.
    #[serde(deserialize_with = "keys")]
    pub interrupt: Keys,
    /// The command that begins a new conversation.
    pub new_conversation: Option<String>,
    /// The command that compacts it.
    pub compact: Option<String>,
    /// The arguments that resume a conversation in the TUI. `{}` is its id.
    #[serde(default)]
    pub resume: Vec<String>,
    /// A pattern for the CLI's last words when that conversation does not exist.
    lost_conversation: Option<String>,
    pub limits: LimitRules,
    /// Words of the choice that declines the `model_upgrade` dialog.
    pub keep_model_choice: Option<String>,
    /// Words of the choice that accepts the `trust` dialog.
    pub trust_choice: Option<String>,
    /// The CLI's hook names, and what each means.
    #[serde(default)]
    pub hooks: BTreeMap<String, HookKind>,
    /// What the terminal's title says of the CLI's state.
    #[serde(default)]
    pub titles: BTreeMap<Signal, Pattern>,
    #[serde(default)]
    pub system_prompt_in_first_message: bool,
    pub paste: PasteRecipe,
    /// Absent for a program that reads plain lines.
    pub composer: Option<ComposerRules>,
    /// Signs of work below the input box.
    #[serde(default)]
    pub busy: BTreeMap<String, Pattern>,
    #[serde(default)]
    pub dialogs: BTreeMap<String, Pattern>,
    pub menu: Option<MenuRules>,
    pub headless: Option<HeadlessRules>,
}

fn keys<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Keys, D::Error> {
    Keys::parse(&String::deserialize(deserializer)?, false).map_err(serde::de::Error::custom)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PasteRecipe {
    pub tab: Option<String>,
    /// Each line, and each run of this many characters, is a paste of its own.
    pub longest: Option<usize>,
    /// Text that the CLI would act on if it came in one paste.
    pub split: Option<Pattern>,
    /// Whole prompts that the CLI would act on.
    pub reserved: Option<Pattern>,
    /// A slash command with a space after it is taken for text.
    #[serde(default)]
    pub bare_commands: bool,
}

/// Choices that have no pointer. The selected one is the one whose colour stands out.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MenuRules {
    /// Its first group is a choice.
    pub choices: Pattern,
    /// Left and Right move among them.
    #[serde(default)]
    pub sideways: bool,
}

impl Pattern {
    pub fn matches(pattern: &Option<Self>, text: &str) -> bool {
        pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
    }
}

impl Profile {
    pub fn parse(source: &str) -> Result<Self> {
        Ok(toml::from_str(source)?)
    }

    pub fn has_lost_the_conversation(&self, last_words: &str) -> bool {
        let pattern =
            self.lost_conversation.as_deref().and_then(|pattern| Regex::new(pattern).ok());
        pattern.is_some_and(|pattern| pattern.is_match(last_words))
    }

    /// What an operating-system command that the CLI printed says of its state.
    pub fn signal(&self, osc: &str) -> Option<Signal> {
        let Some(("0" | "2", title)) = osc.split_once(';') else { return Signal::from_osc(osc) };
        self.titles.iter().find(|(_, pattern)| pattern.is_match(title)).map(|(signal, _)| *signal)
    }
}

impl Provider {
    /// The profile, with the user's `<name>.toml` in `overrides` laid over the built-in one, and
    /// its source.
    pub fn profile(&self, overrides: &Path) -> Result<(Profile, String)> {
        let mut table = self.table(overrides)?;
        if !table.contains_key("composer") {
            // An unknown program may be any of the known ones, so their warnings apply to it.
            for other in PROVIDERS.iter().filter(|other| other.name != self.name) {
                for (section, rules) in other.table(overrides)? {
                    if let ("busy" | "dialogs", Value::Table(rules)) = (section.as_str(), rules) {
                        let named = |(rule, pattern)| (format!("{}_{rule}", other.name), pattern);
                        let rules = Value::Table(rules.into_iter().map(named).collect());
                        overlay(&mut table, Table::from_iter([(section, rules)]));
                    }
                }
            }
        }
        let source = table.to_string();
        let profile = Profile::parse(&source)
            .with_context(|| format!("The rules in {} are not valid", overrides.display()))?;
        Ok((profile, source))
    }

    fn table(&self, overrides: &Path) -> Result<Table> {
        let mut table: Table = include_str!("profiles/common.toml").parse()?;
        overlay(&mut table, self.built_in_profile.parse()?);
        let path = overrides.join(self.name).with_extension("toml");
        if path.exists() {
            let read = || anyhow::Ok(std::fs::read_to_string(&path)?.parse()?);
            overlay(&mut table, read().with_context(|| format!("Cannot read {}", path.display()))?);
        }
        Ok(table)
    }
}

fn overlay(base: &mut Table, changes: Table) {
    for (key, change) in changes {
        match (base.get_mut(&key), change) {
            (Some(Value::Table(inner)), Value::Table(change)) => overlay(inner, change),
            (_, change) => drop(base.insert(key, change)),
        }
    }
}

#[cfg(test)]
impl Profile {
    pub fn built_in(tool: &str) -> Self {
        Provider::named(tool).unwrap().profile(Path::new("/nonexistent")).unwrap().0
    }
}
