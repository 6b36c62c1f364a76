//! A provider's rules as data. `docs/providers.md` describes each key.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use regex::Regex;
use serde::Deserialize;
use toml::{Table, Value};

use super::{PROVIDERS, Provider};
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
    /// The bytes that interrupt a turn.
    pub interrupt: String,
    /// The command that begins a new conversation.
    pub new_conversation: Option<String>,
    /// Words of the choice that accepts the `trust` dialog.
    pub trust_choice: Option<String>,
    /// The CLI's hook names, and what each means.
    #[serde(default)]
    pub hooks: BTreeMap<String, HookKind>,
    pub paste: PasteRecipe,
    /// Absent for a program that reads plain lines.
    pub composer: Option<ComposerRules>,
    /// Signs of work below the input box.
    #[serde(default)]
    pub busy: BTreeMap<String, Pattern>,
    #[serde(default)]
    pub dialogs: BTreeMap<String, Pattern>,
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
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ComposerRules {
    pub border: Pattern,
    pub prompt: Pattern,
    /// The top border of a box that has scrolled its prompt out of sight.
    pub scrolled: Option<Pattern>,
    /// What stands in for a long paste.
    pub placeholder: Pattern,
    /// Rows above the box. The nearest that matches one of these tells how things stand.
    pub working: Pattern,
    pub done: Pattern,
    pub interrupted: Pattern,
    pub failed: Pattern,
    pub echo: Pattern,
    pub answer: Pattern,
    /// A row after an answer that is no part of it.
    pub aside: Option<Pattern>,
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
        let mut table: Table = self.built_in_profile.parse()?;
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
