//! `houmao top`: the fleet view, redrawn whenever something changes.

use std::io::{IsTerminal, Write, stdout};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use houmao_api::activity::{Activity, AgentState, Fleet};
use houmao_api::harmless;
use unicode_truncate::UnicodeTruncateStr;

use crate::daemon::{Address, Failure};
use crate::output::{Output, brief, count, grid};

/// The times on the screen move on by themselves.
const TICK: Duration = Duration::from_secs(1);
const BETWEEN_FRAMES: Duration = Duration::from_millis(100);
const HEADINGS: [&str; 8] = ["NAME", "TOOL", "STATE", "FOR", "QUEUED", "CONTEXT", "TOKENS", "NOW"];

fn row(agent: &Activity) -> [String; 8] {
    let now = agent
        .outlook
        .alerts
        .first()
        .map(|cause| cause.headline().into())
        .or(agent.task.as_deref().map(brief));
    super::fleet::row(
        agent,
        count(agent.tokens.input_tokens + agent.tokens.output_tokens),
        now.unwrap_or_default(),
    )
}

fn in_order(mut fleet: Fleet) -> Fleet {
    fleet.agents.sort_by_key(|it| {
        (it.outlook.alerts.is_empty(), it.condition.state == AgentState::Stopped)
    });
    fleet
}

fn draw(fleet: &Fleet, trouble: Option<&str>) -> Result<()> {
    let (columns, rows) = terminal_size::terminal_size()
        .map_or((80, 24), |(width, height)| (width.0.into(), height.0.into()));
    let count = |fits: fn(&&Activity) -> bool| fleet.agents.iter().filter(fits).count();
    let summary = format!(
        "{} running, {} working, {} for you. Ctrl+C quits.",
        count(|it| it.condition.state.is_running()),
        count(|it| it.condition.state == AgentState::Working),
        count(|it| !it.outlook.alerts.is_empty())
    );
    let mut table = grid(HEADINGS, fleet.agents.iter().take(rows).map(row), Output::Plain);
    table
        .enforce_styling()
        .set_content_arrangement(comfy_table::ContentArrangement::Dynamic)
        .set_width(columns as u16);
    table.row_iter_mut().for_each(|row| _ = row.max_height(1));
    let summary = harmless(trouble.unwrap_or(&summary)).unicode_truncate(columns).0.to_owned();
    let lines =
        Vec::from_iter([summary, String::new()].into_iter().chain(table.lines()).take(rows - 1));
    write!(stdout(), "\x1b[H{}\x1b[K\n\x1b[J", lines.join("\x1b[K\n"))?;
    Ok(stdout().flush()?)
}

pub fn run(address: &Address, out: Output) -> Result<()> {
    let (daemon, listener) = (address.connect()?, address.connect()?);
    let mut fleet = in_order(daemon.get("/houmao/fleet")?);
    if out == Output::Json || !stdout().is_terminal() {
        return out.table(&fleet, HEADINGS, fleet.agents.iter().map(row), "No agents.");
    }
    let (changed, changes) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        loop {
            listener
                .messages("/houmao/events")
                .into_iter()
                .flatten()
                .for_each(|_| _ = changed.try_send(()));
            let _ = changed.try_send(());
            std::thread::sleep(TICK);
        }
    });
    let mut trouble = None;
    loop {
        draw(&fleet, trouble.as_deref())?;
        std::thread::sleep(BETWEEN_FRAMES);
        if changes.recv_timeout(TICK - BETWEEN_FRAMES) != Err(RecvTimeoutError::Timeout) {
            match daemon.get("/houmao/fleet") {
                Ok(now) => (fleet, trouble) = (in_order(now), None),
                Err(error) if matches!(error.downcast_ref(), Some(Failure::Refused(_))) => {
                    return Err(error);
                }
                Err(error) => trouble = Some(error.to_string()),
            }
        }
    }
}
