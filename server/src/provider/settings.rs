//! The `--settings` file, through which Claude Code and droid take hooks for one launch.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::LaunchContext;
use crate::run::{read_json, write_json};

/// The caller's own settings, of which a CLI reads only one, with our hooks added.
pub struct Settings {
    pub content: Map<String, Value>,
    other_arguments: Vec<String>,
}

impl Settings {
    pub fn with_hooks(context: &LaunchContext) -> Result<Self> {
        let mut other_arguments = context.launch.launcher_args.clone();
        let mut content: Map<_, _> = match take_option(&mut other_arguments, &["--settings"]) {
            Some(json) if json.trim_start().starts_with('{') => {
                serde_json::from_str(&json).context("--settings is not valid JSON")?
            }
            Some(file) => read_json(&Path::new(&context.launch.working_directory).join(file))?,
            None => Map::new(),
        };
        let hooks = content.entry("hooks").or_insert(json!({}));
        let hooks = hooks.as_object_mut().context("`hooks` in --settings is not an object")?;
        for (event, kind) in &context.profile.hooks {
            let ours =
                json!({"hooks": [{"type": "command", "command": context.hook_command(*kind)?}]});
            let groups = hooks.entry(event).or_insert(json!([])).as_array_mut();
            groups.with_context(|| format!("`{event}` in --settings is not a list"))?.push(ours);
        }
        Ok(Self { content, other_arguments })
    }

    /// A file, because arguments are limited in size and anyone can read them.
    pub fn into_arguments(self, context: &LaunchContext) -> Result<Vec<String>> {
        let path = context.run.0.join("settings.json");
        write_json(&path, &self.content)?;
        Ok([vec!["--settings".into(), path.display().to_string()], self.other_arguments].concat())
    }
}

/// Removes an option from a command line, and returns its last value.
pub fn take_option(arguments: &mut Vec<String>, names: &[&str]) -> Option<String> {
    let (mut value, mut rest) = (None, std::mem::take(arguments).into_iter().peekable());
    while let Some(argument) = rest.next() {
        match argument.split_once('=') {
            Some((name, given)) if names.contains(&name) => value = Some(given.into()),
            _ if names.contains(&argument.as_str()) && rest.peek().is_some() => value = rest.next(),
            _ => arguments.push(argument),
        }
    }
    value
}
