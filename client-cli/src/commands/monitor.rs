use std::collections::HashMap;
use std::io::{IsTerminal, Write, stdout};

use anyhow::Result;
use houmao_api::activity::ScreenText;

use crate::daemon::{Address, Message, persist};
use crate::output::Output;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Arguments {
    name: String,
    /// How many of the last lines to show
    #[arg(short = 'n', long, default_value_t = 100)]
    lines: usize,
    /// Keep showing it: redrawn on a terminal, and each new line in a pipe
    #[arg(short, long)]
    follow: bool,
}

fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// The lines of `now` that `before` did not have, or had fewer times.
fn new_lines<'a>(before: &str, now: &'a str) -> Vec<&'a str> {
    let mut seen = HashMap::<&str, i64>::new();
    before.lines().for_each(|line| *seen.entry(line).or_default() += 1);
    let is_new = |line: &&str| {
        let left = seen.get_mut(*line).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_none() && !line.is_empty()
    };
    now.lines().filter(is_new).collect()
}

impl Arguments {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let (target, history) =
            (Target::named(address, self.name)?, self.lines.min(u32::MAX as usize));
        if !self.follow {
            let screen: ScreenText = target.get(&format!("/screen?history={history}"))?;
            let text = last_lines(&screen.text, self.lines);
            return out.say(&ScreenText { text: text.clone(), ..screen }, &text);
        }
        let redraws = stdout().is_terminal() && out != Output::Json;
        // In a pipe, history keeps lines that scroll away between two screens.
        let route = format!(
            "/screen?follow=true&ansi={redraws}&history={}",
            if redraws { 0 } else { history.max(200) }
        );
        let (mut before, mut reached) = (None::<String>, false);
        // The stream ends with its gateway, and the next one takes it up.
        loop {
            let stream = persist(std::mem::replace(&mut reached, true), || {
                target.daemon.messages(&target.path(&route))
            })?;
            for Message { data: json, .. } in stream {
                let ScreenText { text, .. } = serde_json::from_str(&json)?;
                let printed = match &before {
                    _ if out == Output::Json => format!("{}\n", json.trim()),
                    _ if redraws => format!("\x1b[H\x1b[J{}\x1b[0m", last_lines(&text, self.lines)),
                    Some(before) => {
                        new_lines(before, &text).iter().map(|line| format!("{line}\n")).collect()
                    }
                    None => last_lines(&text, self.lines) + "\n",
                };
                write!(stdout(), "{printed}").and_then(|()| stdout().flush())?;
                before = Some(text);
            }
        }
    }
}
