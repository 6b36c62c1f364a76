//! What the user gives a command besides its flags.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use houmao_api::MAX_PROMPT_BYTES;

/// A mistake in the command line, which exits with status 2.
#[derive(Debug)]
pub struct BadUsage(pub String);

impl std::fmt::Display for BadUsage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for BadUsage {}

pub fn bad_usage(message: impl Into<String>) -> anyhow::Error {
    BadUsage(message.into()).into()
}

#[derive(clap::Args)]
pub struct PromptText {
    /// The prompt; without this flag it is read from a pipe
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
}

impl PromptText {
    pub fn read(self) -> Result<String> {
        text_from(self.prompt, None, "--prompt")
    }
}

/// The text of `flag`, or else of a file, or else of a pipe.
pub fn text_from(given: Option<String>, file: Option<PathBuf>, flag: &str) -> Result<String> {
    let source: Box<dyn Read> = match (given, file) {
        (Some(text), _) => return Ok(text),
        (_, Some(path)) => {
            Box::new(File::open(&path).with_context(|| format!("Cannot read {}", path.display()))?)
        }
        _ if std::io::stdin().is_terminal() => {
            return Err(bad_usage(format!("Give the text with {flag}, or pipe it in.")));
        }
        _ => Box::new(std::io::stdin()),
    };
    let mut bytes = Vec::new();
    source.take(MAX_PROMPT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= MAX_PROMPT_BYTES,
        "The text is over the limit of {MAX_PROMPT_BYTES} bytes."
    );
    Ok(str::from_utf8(&bytes)
        .context("The input is not UTF-8 text")?
        .trim_start_matches('\u{feff}')
        .into())
}

/// A pair of flags such as `--read` and `--unread`.
pub fn either(yes: bool, no: bool) -> Option<bool> {
    (yes || no).then_some(yes)
}

pub fn positive_seconds(text: &str) -> Result<f64, String> {
    let seconds =
        text.trim().parse().ok().filter(|seconds: &f64| *seconds > 0.0 && *seconds <= 1e10);
    seconds.ok_or_else(|| "expected a number of seconds above 0 and up to 10000000000".into())
}

/// A word of the API, in any letter case and with `-` for `_`.
pub fn word<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.trim().to_lowercase().replace('-', "_").into())
}
