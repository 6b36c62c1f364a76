//! Reading a turn's answer off the pane, for when no hook brings it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::eyes::Eyes;
use crate::tmux::Screen;

const HISTORY_TO_SEARCH: i64 = 2000;
const ECHO_LINES_KEPT: usize = 200;
const ECHO_END_KEPT: usize = 40;

/// Where a prompt was typed into a plain program. Its answer is what follows, less the echo.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    /// Counted from the top of the history.
    row: usize,
    /// What that row began with.
    prompt: String,
    /// The end of each line that was typed.
    echo: Vec<String>,
}

impl Bookmark {
    pub fn new(screen: &Screen, input: &str) -> Self {
        let end = |line: &str| {
            line[line.floor_char_boundary(line.len().saturating_sub(ECHO_END_KEPT))..].into()
        };
        Self {
            row: screen.history_size + screen.cursor_row,
            prompt: screen.cursor_line().into(),
            echo: input.lines().take(ECHO_LINES_KEPT).map(str::trim).map(end).collect(),
        }
    }

    fn is_at(&self, text: &str) -> bool {
        let line = text.lines().next().unwrap_or_default();
        line.starts_with(&self.prompt) && self.echo.first().is_none_or(|echo| line.ends_with(echo))
    }

    /// A short line of ours could be the end of any output, so only a prompt may come before it.
    fn is_echo(&self, line: &str, typed: &str) -> bool {
        let is_prompt =
            |text: &str| text.trim_end() == self.prompt || !text.contains(char::is_alphanumeric);
        line.strip_suffix(typed)
            .is_some_and(|before| typed.len() > ECHO_END_KEPT / 2 || is_prompt(before))
    }

    /// `text` without our own lines and without the program's next prompt.
    fn answer(&self, text: &str, next_prompt: &str) -> String {
        let mut echo = self.echo.iter().peekable();
        let mut lines: Vec<_> = (text.lines())
            .filter(|line| echo.next_if(|echo| self.is_echo(line, echo)).is_none())
            .collect();
        // Output with no final newline shares its row with the prompt.
        if let Some(last) = lines.last_mut() {
            *last = last
                .strip_suffix(self.prompt.as_str())
                .or(last.strip_suffix(next_prompt))
                .unwrap_or(last);
        }
        lines.join("\n").trim_matches('\n').into()
    }
}

pub async fn read_answer(eyes: &mut Eyes, bookmark: Option<&Bookmark>) -> Result<Option<String>> {
    let Some(bookmark) = bookmark else {
        let text = eyes.pane.text(-HISTORY_TO_SEARCH, false).await?;
        return Ok(eyes.profile.composer.as_ref().and_then(|rules| rules.answer_in(&text)));
    };
    let Screen { history_size, history_limit, .. } = eyes.screen;
    // tmux drops a tenth of a full history at a time, which moves the row up by as much.
    for row in (0..=bookmark.row).rev().step_by((history_limit / 10).max(1)) {
        let text = eyes.pane.text(row as i64 - history_size as i64, false).await?;
        if bookmark.is_at(&text) {
            return Ok(Some(bookmark.answer(&text, eyes.screen.cursor_line())));
        }
    }
    // The program does not echo, has cleared the screen, or has outrun the history.
    let overran = history_size >= history_limit - history_limit / 10;
    let first = if overran { 0 } else { bookmark.row.min(history_size + eyes.screen.cursor_row) };
    let text = eyes.pane.text(first as i64 - history_size as i64, false).await?;
    Ok(Some(bookmark.answer(&text, eyes.screen.cursor_line())))
}
