//! What differs between agent CLIs. Nothing outside this module asks which CLI it is.
//!
//! A provider is a [`Profile`], which is data that a user can override, and an [`Adapter`] for the
//! little that takes code.

mod claude;
mod codex;
mod composer;
mod droid;
mod events;
mod fingerprint;
mod gemini;
mod headless;
mod limits;
mod menu;
mod opencode;
mod paste;
mod profile;
mod settings;
mod view;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
pub use events::Happening;
pub use fingerprint::{Fingerprint, Likeness};
pub use headless::{HeadlessRules, fill};
use houmao_api::Timestamp;
use houmao_api::agent::Launch;
use houmao_api::request::TokenUse;
pub use limits::{LimitRules, limit_of_dialog, reset_time};
pub use menu::{Reply, choose};
pub use paste::{Paste, check_prompt, is_command, with_primer};
pub use profile::Profile;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use settings::take_option;
pub use view::{Composer, Mark, Surface, UNNAMED_MENU, View};

use crate::link::Ending;
use crate::run::{HookKind, RunDir, Transcript, write_private};

type Variables = BTreeMap<String, String>;

pub struct Provider {
    pub name: &'static str,
    pub adapter: &'static dyn Adapter,
    built_in_profile: &'static str,
}

macro_rules! providers {
    ($($name:literal => $adapter:expr),* $(,)?) => {
        [$(Provider { name: $name, adapter: &$adapter, built_in_profile: include_str!(concat!("profiles/", $name, ".toml")) }),*]
    };
}

pub static PROVIDERS: [Provider; 6] = providers![
    "claude" => claude::Claude,
    "codex" => codex::Codex,
    "gemini" => gemini::Gemini,
    "opencode" => opencode::OpenCode,
    "droid" => droid::Droid,
    "generic" => Generic,
];

impl Provider {
    /// The provider whose CLI is a program of this name.
    pub fn of_program(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.name == name)
    }

    /// The provider that the name of a wrapper, or of its folder, hints at.
    pub fn suggested_by(name: &str) -> Option<&'static Self> {
        let name = name.to_lowercase().replace("ccc", "claude");
        ["codex", "droid", "opencode", "gemini", "claude"]
            .into_iter()
            .find(|tool| name.contains(tool))
            .and_then(Self::of_program)
    }

    /// Whether it is any program that reads lines, and not a CLI that we know.
    pub fn is_plain(tool: &str) -> bool {
        tool == "generic"
    }

    pub fn named(tool: &str) -> Result<&'static Self> {
        match PROVIDERS.iter().find(|provider| provider.name.eq_ignore_ascii_case(tool)) {
            Some(provider) => Ok(provider),
            None => {
                let names: Vec<_> = PROVIDERS.iter().map(|provider| provider.name).collect();
                bail!("Unknown tool `{tool}`. Use one of: {}.", names.join(", "))
            }
        }
    }
}

/// The CLI's own word on its state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Signal {
    Idle,
    Working,
    Blocked,
    Error,
}

impl Signal {
    /// Reads an OSC 7501 status report, such as `7501;state=working:app=codex`.
    pub fn from_osc(body: &str) -> Option<Self> {
        let fields = body.strip_prefix("7501;")?.split(':');
        match fields.filter_map(|field| field.strip_prefix("state=")).next()? {
            "idle" | "done" => Some(Self::Idle),
            "working" => Some(Self::Working),
            "blocked" => Some(Self::Blocked),
            "error" => Some(Self::Error),
            _ => None,
        }
    }
}

/// What a transcript says that a turn used.
#[derive(Debug, Default, PartialEq)]
pub struct Usage {
    pub tokens: Option<TokenUse>,
    pub context_left_percent: Option<u8>,
}

/// What is known of a turn whose answer no hook brought.
pub struct Clues<'a> {
    pub pid: i32,
    pub prompt: &'a Fingerprint,
    pub submitted_at: Timestamp,
    pub transcript: Option<&'a Transcript>,
    pub conversation_id: Option<&'a str>,
}

pub struct Recollection {
    pub ending: Ending,
    pub tokens: Option<TokenUse>,
    pub conversation_id: Option<String>,
}

impl From<Ending> for Recollection {
    fn from(ending: Ending) -> Self {
        Self { ending, tokens: None, conversation_id: None }
    }
}

/// What the launcher is given. A headless turn adds the arguments in its profile.
pub struct Invocation {
    pub arguments: Vec<String>,
    pub env: Variables,
}

impl From<Vec<String>> for Invocation {
    fn from(arguments: Vec<String>) -> Self {
        Self { arguments, env: Variables::new() }
    }
}

pub struct LaunchContext<'a> {
    pub launch: &'a Launch,
    pub env: &'a Variables,
    pub profile: &'a Profile,
    pub run: &'a RunDir,
    pub houmaod: &'a Path,
}

impl LaunchContext<'_> {
    /// For a TUI. A headless turn names its own model.
    fn model_arguments(&self) -> Vec<String> {
        self.launch
            .model
            .iter()
            .filter(|_| !self.launch.is_headless())
            .map(|model| format!("--model={model}"))
            .collect()
    }

    /// A file, because arguments are limited in size and anyone can read them.
    fn system_prompt_file(&self) -> Result<Option<PathBuf>> {
        let path = self.run.0.join("system-prompt.md");
        self.launch
            .system_prompt
            .as_ref()
            .map(|prompt| write_private(&path, prompt.as_bytes()).map(|()| path))
            .transpose()
    }

    fn system_prompt_arguments(&self) -> Result<Vec<String>> {
        Ok(self
            .system_prompt_file()?
            .iter()
            .flat_map(|path| ["--append-system-prompt-file".into(), path.display().to_string()])
            .collect())
    }

    /// The shell command that records a hook.
    fn hook_command(&self, kind: HookKind) -> Result<String> {
        let (houmaod, run) = (self.houmaod.to_string_lossy(), self.run.0.to_string_lossy());
        Ok(shlex::try_join([&houmaod, "hook", &run, &kind.to_string()])?)
    }
}

pub trait Adapter: Sync {
    /// The caller's arguments, and what makes the CLI report to us.
    fn invocation(&self, context: &LaunchContext) -> Result<Invocation>;

    fn takes_mcps(&self) -> bool {
        false
    }

    fn takes_config(&self) -> bool {
        false
    }

    /// The setting that names a file of instructions to use in place of the CLI's own.
    fn instructions_key(&self) -> Option<&'static str> {
        None
    }

    /// The canonical events in one line of headless output.
    fn translate(&self, _line: &Value) -> Vec<Happening> {
        Vec::new()
    }

    /// The model that the CLI would use if it were told none.
    fn usual_model(&self, _env: &Variables, _directory: &Path) -> Option<String> {
        None
    }

    /// Whether [`Self::recall`] is worth waiting for.
    fn keeps_records(&self) -> bool {
        false
    }

    /// How a turn of the TUI ended, by the CLI's own records.
    fn recall(&self, _clues: &Clues) -> Option<Recollection> {
        None
    }

    /// Where the process that runs under `pid` keeps its status, if it does so in a file.
    fn status_file(&self, _pid: i32) -> Option<PathBuf> {
        None
    }

    fn read_status(&self, _content: &[u8]) -> Option<Signal> {
        None
    }

    /// Reads a turn's usage from where the transcript ended when that turn began.
    fn usage(&self, _transcript: &Transcript, _turn_id: &str) -> Usage {
        Usage::default()
    }
}

struct Generic;

impl Adapter for Generic {
    fn invocation(&self, LaunchContext { launch, .. }: &LaunchContext) -> Result<Invocation> {
        ensure!(
            launch.model.is_none() && launch.system_prompt.is_none(),
            "The generic tool has no `model` or `system_prompt`. Pass the program's own arguments."
        );
        Ok(launch.launcher_args.clone().into())
    }
}

/// The rows of a JSON-lines transcript from its recorded length on.
fn transcript_rows<T: DeserializeOwned>(transcript: &Transcript) -> impl Iterator<Item = T> {
    use std::io::{BufRead, BufReader, Seek, SeekFrom};
    let file = std::fs::File::open(&transcript.path)
        .and_then(|mut file| file.seek(SeekFrom::Start(transcript.length)).map(|_| file));
    let lines = file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
    lines.map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok())
}
