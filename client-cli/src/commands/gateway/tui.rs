use std::io::{IsTerminal, Write, stdout};
use std::time::Duration;

use anyhow::Result;
use houmao_api::control::PromptPayload;
use houmao_api::tui::{Tracked, TuiHistory, TuiState};

use crate::daemon::{Address, persist};
use crate::input::{PromptText, positive_seconds};
use crate::output::{Output, distance};
use crate::target::Selector;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show the tracked state
    State(Selector),
    /// List its recent changes
    History {
        /// How many of the newest to list
        #[arg(long, default_value_t = 100)]
        limit: usize,
        #[command(flatten)]
        selector: Selector,
    },
    /// Keep showing it: redrawn on a terminal, and a line of JSON each time in a pipe
    Watch {
        #[arg(long, value_name = "SECONDS", default_value_t = 1.0, value_parser = positive_seconds, allow_negative_numbers = true)]
        interval_seconds: f64,
        #[command(flatten)]
        selector: Selector,
    },
    /// Note a prompt that someone else types; nothing is sent
    NotePrompt {
        #[command(flatten)]
        prompt: PromptText,
        #[command(flatten)]
        selector: Selector,
    },
}

impl Command {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        match self {
            Self::State(selector) => {
                show(&selector.resolve(address)?.get("/gateway/tui/state")?, out)
            }
            Self::History { limit, selector } => {
                let history: TuiHistory = selector
                    .resolve(address)?
                    .get(&format!("/gateway/tui/history?limit={limit}"))?;
                let rows = history.entries.iter().map(|entry| {
                    let Tracked { diagnostics, surface, turn, last_turn } = entry.tracked;
                    let facts: [&dyn ToString; 7] = [
                        &entry.recorded_at_utc,
                        &turn.phase,
                        &diagnostics.availability,
                        &surface.accepting_input,
                        &surface.editing_input,
                        &surface.pending_input,
                        &last_turn.result,
                    ];
                    facts.map(ToString::to_string)
                });
                out.table(
                    &history,
                    ["TIME", "TURN", "TUI", "ACCEPTING", "EDITING", "PENDING", "LAST TURN"],
                    rows,
                    "No changes.",
                )
            }
            Self::Watch { interval_seconds, selector } => {
                let (target, mut reached) = (selector.resolve(address)?, false);
                loop {
                    let state: TuiState = persist(std::mem::replace(&mut reached, true), || {
                        target.get("/gateway/tui/state")
                    })?;
                    if stdout().is_terminal() {
                        write!(stdout(), "\x1b[H\x1b[2J")?;
                        show(&state, out)?;
                    } else {
                        writeln!(stdout(), "{}", serde_json::to_string(&state)?)?;
                    }
                    std::thread::sleep(Duration::from_secs_f64(interval_seconds));
                }
            }
            Self::NotePrompt { prompt, selector } => {
                let target = selector.resolve(address)?;
                let note =
                    PromptPayload { prompt: Some(prompt.read()?), ..PromptPayload::default() };
                show(&target.post("/gateway/tui/note-prompt", note)?, out)
            }
        }
    }
}

fn show(state: &TuiState, out: Output) -> Result<()> {
    let TuiState {
        tracked: Tracked { diagnostics, surface, turn, last_turn },
        operator_state,
        stability,
        ..
    } = state;
    let screen: Vec<_> = state.probe_snapshot.captured_text_excerpt.lines().collect();
    let screen: String = screen[screen.len().saturating_sub(10)..]
        .iter()
        .map(|line| format!("\n  │ {line}"))
        .collect();
    let text = format!(
        "session    {}\ntui        {}\nturn       {} ({})\nreadiness  {}\ninput      accepting {}, editing {}, pending {}\n\
         last turn  {} ({})\nscreen     {} for {}\n{screen}",
        state.tracked_session.tmux_session_name,
        diagnostics.availability,
        turn.phase,
        operator_state.detail,
        operator_state.readiness_state,
        surface.accepting_input,
        surface.editing_input,
        surface.pending_input,
        last_turn.result,
        last_turn.source,
        if stability.stable { "stable" } else { "unchanged" },
        distance(stability.stable_since_utc),
    );
    out.say(state, &text)
}
