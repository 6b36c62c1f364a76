//! What differs between agent CLIs. Nothing outside this module asks which CLI it is.
//!
//! A provider is a [`Profile`], which is data that a user can override, and an [`Adapter`] for the
//! little that takes code.

mod claude;
mod codex;
mod fingerprint;
mod menu;
mod paste;
mod profile;
mod view;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
pub use fingerprint::{Fingerprint, Likeness};
use houmao_api::agent::Launch;
use houmao_api::request::TokenUse;
pub use menu::{Reply, choose};
pub use paste::{Paste, check_prompt};
pub use profile::Profile;
use serde::de::DeserializeOwned;
pub use view::{Composer, Mark, Surface, View};

use crate::run::{HookKind, RunDir, Transcript};

pub struct Provider {
    pub name: &'static str,
    pub adapter: &'static dyn Adapter,
    built_in_profile: &'static str,
}

pub static PROVIDERS: [Provider; 3] = [
    Provider {
        name: "claude",
        adapter: &claude::Claude,
        built_in_profile: include_str!("profiles/claude.toml"),
    },
    Provider {
        name: "codex",
        adapter: &codex::Codex,
        built_in_profile: include_str!("profiles/codex.toml"),
    },
    Provider {
        name: "generic",
        adapter: &Generic,
        built_in_profile: include_str!("profiles/generic.toml"),
    },
];

impl Provider {
    /// The provider whose CLI is a program of this name.
    pub fn of_program(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.name == name)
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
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

pub struct LaunchContext<'a> {
    pub launch: &'a Launch,
    pub env: &'a BTreeMap<String, String>,
    pub profile: &'a Profile,
    pub run: &'a RunDir,
    pub houmaod: &'a Path,
}

impl LaunchContext<'_> {
    /// The shell command that records a hook.
    fn hook_command(&self, kind: HookKind) -> Result<String> {
        let (houmaod, run) = (self.houmaod.to_string_lossy(), self.run.0.to_string_lossy());
        Ok(shlex::try_join([&houmaod, "hook", &run, &kind.to_string()])?)
    }
}

pub trait Adapter: Sync {
    /// The launcher's arguments: the caller's, and those that report to us.
    fn arguments(&self, context: &LaunchContext) -> Result<Vec<String>>;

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
    fn arguments(&self, LaunchContext { launch, .. }: &LaunchContext) -> Result<Vec<String>> {
        ensure!(
            launch.model.is_none() && launch.system_prompt.is_none(),
            "The generic tool has no `model` or `system_prompt`. Pass the program's own arguments."
        );
        Ok(launch.launcher_args.clone())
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
