//! `houmao agents turn ...`

use std::io::{BufRead, BufReader, BufWriter, IsTerminal, Write, stdout};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use houmao_api::harmless;
use houmao_api::turn::{Artifact, EventKind, Narrator, Turn, TurnAccepted, TurnEvent, TurnList};

use super::requests::{Submit, print_answer};
use crate::daemon::{Address, encoded};
use crate::output::{Output, brief, distance};
use crate::target::{Selector, Target};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Begin a turn, unless one is active; `agents prompt` queues instead
    Submit(Submit),
    /// List the turns, newest first
    List {
        #[arg(long, default_value_t = 20)]
        limit: u32,
        #[command(flatten)]
        selector: Selector,
    },
    /// Show how a turn stands
    Status(One),
    /// Replay a turn, in the same terms for every provider
    Events {
        /// `detail` adds reasoning, progress and where each event came from
        #[arg(long, value_enum, ignore_case = true, default_value = "concise")]
        detail: Detail,
        /// Keep printing until the turn has ended
        #[arg(long)]
        follow: bool,
        #[command(flatten)]
        one: One,
    },
    /// Print the CLI's stdout, byte for byte
    Stdout(One),
    /// Print the CLI's stderr, byte for byte
    Stderr(One),
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Detail {
    Concise,
    Detail,
}

#[derive(clap::Args)]
pub struct One {
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    turn_id: String,
    #[command(flatten)]
    selector: Selector,
}

impl One {
    fn resolve(self, address: &Address) -> Result<(Target, String)> {
        Ok((self.selector.resolve(address)?, format!("/turns/{}", encoded(&self.turn_id))))
    }

    fn copy(self, artifact: Artifact, address: &Address) -> Result<()> {
        let (target, route) = self.resolve(address)?;
        let mut raw = BufReader::with_capacity(
            256 << 10,
            target.stream(&format!("{route}/artifacts/{artifact}"))?,
        );
        if !stdout().is_terminal() {
            std::io::copy(&mut raw, &mut stdout().lock())?;
            return Ok(stdout().flush()?);
        }
        raw.split(b'\n').try_for_each(|line| {
            Ok(writeln!(stdout(), "{}", harmless(&String::from_utf8_lossy(&line?)))?)
        })
    }
}

impl Command {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        match self {
            Self::Submit(arguments) => {
                let (target, accepted, following) =
                    arguments.send::<TurnAccepted>(address, "/turns")?;
                if following.wait {
                    return print_answer(&target, &accepted.turn_id, following.timeout, out);
                }
                out.fields(&accepted)
            }
            Self::List { limit, selector } => {
                let list: TurnList =
                    selector.resolve(address)?.get(&format!("/turns?limit={limit}"))?;
                let rows = list.turns.iter().map(|turn| {
                    let error = brief(turn.error.as_deref().unwrap_or_default());
                    [
                        turn.turn_index.to_string(),
                        turn.turn_id.clone(),
                        distance(turn.started_at_utc),
                        turn.status.to_string(),
                        error,
                    ]
                });
                out.table(&list, ["#", "ID", "AGE", "STATUS", "ERROR"], rows, "No turns.")
            }
            Self::Status(one) => {
                let (target, route) = one.resolve(address)?;
                out.fields(&target.get::<Turn>(&route)?)
            }
            Self::Events { detail, follow, one } => {
                let (target, route) = one.resolve(address)?;
                replay(target.stream(&format!("{route}/event-lines?follow={follow}"))?, detail, out)
            }
            Self::Stdout(one) => one.copy(Artifact::Stdout, address),
            Self::Stderr(one) => one.copy(Artifact::Stderr, address),
        }
    }
}

fn replay(lines: impl std::io::Read, detail: Detail, out: Output) -> Result<()> {
    let (mut lines, mut line) = (BufReader::with_capacity(256 << 10, lines), String::new());
    let (mut narrator, mut printed) =
        (Narrator::new(detail == Detail::Detail), BufWriter::new(stdout().lock()));
    let on_a_terminal = stdout().is_terminal();
    while lines.read_line(&mut line).context("The daemon stopped sending the turn's events")? > 0 {
        let mut event: TurnEvent = serde_json::from_str(&std::mem::take(&mut line))?;
        if out == Output::Json {
            if detail == Detail::Concise {
                (event.payload.provider_event_type, event.payload.raw) = (None, None);
            }
            writeln!(printed, "{}", serde_json::to_string(&event)?)?;
        } else if let Some(text) = narrator.tell(&event) {
            let style = match event.kind {
                _ if out == Output::Plain || !on_a_terminal => Style::new(),
                EventKind::Assistant => Style::new(),
                EventKind::ActionRequest => AnsiColor::Cyan.on_default(),
                EventKind::Diagnostic => AnsiColor::Yellow.on_default(),
                EventKind::Completion => Style::new().bold(),
                _ => Style::new().dimmed(),
            };
            write!(
                printed,
                "{style}{}{style:#}",
                if on_a_terminal { harmless(&text) } else { text.as_str().into() }
            )?;
        }
        if lines.buffer().is_empty() {
            printed.flush()?;
        }
    }
    write!(printed, "{}", narrator.end())?;
    Ok(printed.flush()?)
}
