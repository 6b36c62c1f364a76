//! The input box, and the conversation above it.

use serde::Deserialize;
use unicode_width::UnicodeWidthChar;

use super::menu::Menu;
use super::profile::Pattern;
use super::view::{Composer, Mark};
use crate::tmux::{Row, Screen};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ComposerRules {
    /// The box, across rows. The group `input`, `scrolled` or `shaded` is the rows for text, `edge`
    /// spans its width, and `below` is what has to follow it.
    frame: Pattern,
    /// What those rows begin and end with.
    margin: Pattern,
    right_margin: Option<Pattern>,
    /// What an empty box shows, if that is not dim.
    hint: Option<Pattern>,
    /// What stands in for a long paste.
    placeholder: Pattern,
    /// The row at which a dialog begins.
    border: Option<Pattern>,
    /// Rows above the box. The nearest that matches one of these tells how things stand.
    working: Option<Pattern>,
    done: Option<Pattern>,
    interrupted: Option<Pattern>,
    failed: Option<Pattern>,
    echo: Option<Pattern>,
    answer: Option<Pattern>,
    /// A prompt after a turn's end, for a CLI whose dialogs `echo` would match.
    next_prompt: Option<Pattern>,
    /// A row after an answer that is no part of it.
    aside: Option<Pattern>,
}

/// Where the box is, in rows.
pub(super) struct Frame {
    pub top: usize,
    input: std::ops::Range<usize>,
    pub below: usize,
    width: usize,
}

impl ComposerRules {
    pub(super) fn find_frame(&self, rows: &[Row]) -> Option<Frame> {
        let text = Row::join(rows) + "\n";
        let found = self.frame.captures_iter(&text).last()?;
        let whole = found.get(0)?;
        let input =
            ["input", "scrolled", "shaded"].into_iter().find_map(|name| found.name(name))?;
        let end = found.name("below").map_or(whole.end(), |below| below.start());
        let row_at = |offset: usize| text[..offset].matches('\n').count();
        Some(Frame {
            top: row_at(whole.start()),
            input: row_at(input.start())..row_at(input.end()),
            below: row_at(text[..end].trim_end_matches('\n').len()) + 1,
            width: found.name("edge").map_or(usize::MAX, |edge| edge.as_str().chars().count()),
        })
    }

    /// The columns of a row's margin, and its text inside the box.
    fn inside(&self, row: &Row, width: usize) -> (usize, String) {
        let left = self.margin.find(&row.text).map_or(0, |found| found.as_str().chars().count());
        let right = self.right_margin.as_ref().and_then(|margin| margin.find(&row.text));
        let length =
            row.text[..right.map_or(row.text.len(), |found| found.start())].chars().count();
        let mut column = 0;
        let within = row.solid.chars().take(length).take_while(|character| {
            column += character.width().unwrap_or_default();
            column <= width
        });
        // An empty row has lost the spaces that end its margin.
        let marker = row.text.chars().take(left).collect::<String>().trim_end().chars().count();
        (left.max(marker + 1), within.skip(left).collect::<String>().trim_end().into())
    }

    pub(super) fn read(&self, screen: &Screen, frame: &Frame) -> Composer {
        let (margins, lines): (Vec<_>, Vec<_>) = screen.rows[frame.input.clone()]
            .iter()
            .map(|row| self.inside(row, frame.width))
            .unzip();
        let (home, text) = (margins.first().copied().unwrap_or_default(), lines.join("\n"));
        let cursor = (screen.cursor_row == frame.input.start)
            .then(|| screen.cursor_column.saturating_sub(home));
        let text = match text.split_once("  ") {
            _ if Pattern::matches(&self.hint, text.trim_end()) => "",
            // Past the cursor, a slash command can be followed by a hint at its arguments.
            Some((command, _hint))
                if command.starts_with('/') && cursor == Some(command.len() + 1) =>
            {
                command
            }
            _ => text.trim_end(),
        };
        Composer {
            pieces: self.placeholder.split(text).map(String::from).collect(),
            rows: lines.iter().rposition(|line| !line.is_empty()).map_or(1, |last| last + 1),
            cursor_moved: cursor.is_some_and(|column| column > 0)
                && lines.first().is_some_and(|line| *line == text),
        }
    }

    /// The rows that a dialog has drawn in place of the input box.
    pub(super) fn after_conversation<'a>(&self, rows: &'a [Row]) -> &'a [Row] {
        // A pointed-at choice can look like an echoed prompt.
        let choice = Menu::find(rows).and_then(|menu| menu.pointer_row);
        let before = &rows[..choice.unwrap_or(rows.len())];
        let entry = before.iter().rposition(|row| self.begins_entry(&row.text));
        let start = entry.map_or(0, |entry| entry + 1);
        let border =
            before[start..].iter().position(|row| Pattern::matches(&self.border, &row.text));
        &rows[border.map_or(start, |border| start + border + 1)..]
    }

    fn begins_entry(&self, text: &str) -> bool {
        [&self.working, &self.done, &self.interrupted, &self.failed, &self.echo, &self.answer]
            .iter()
            .any(|rule| Pattern::matches(rule, text))
    }

    /// Whether the conversation ends in work, and how else it ends.
    pub(super) fn end_of(&self, conversation: &[Row]) -> (bool, Option<Mark>) {
        let start = conversation.iter().rposition(|row| self.begins_entry(&row.text));
        let entry = &conversation[start.unwrap_or(conversation.len())..];
        let is_stale = entry.iter().any(|row| Pattern::matches(&self.next_prompt, &row.text));
        let newest = entry.first().filter(|_| !is_stale).map_or("", |row| &row.text);
        let is = |rule| Pattern::matches(rule, newest);
        let mark = match () {
            () if is(&self.interrupted) => Some(Mark::Interrupted),
            () if is(&self.failed) => {
                // An error can be wrapped over several rows.
                let rows =
                    entry.iter().map(|row| row.text.trim()).take_while(|row| !row.is_empty());
                let error = Vec::from_iter(rows).join(" ");
                Some(Mark::Failed(error.trim_start_matches(|c: char| !c.is_ascii_graphic()).into()))
            }
            () => is(&self.done).then_some(Mark::Done),
        };
        (is(&self.working), mark)
    }

    /// The last answer on the screen, for a turn whose hook did not bring one.
    pub fn answer_in(&self, text: &str) -> Option<String> {
        let screen = Screen::parse(&format!("{text}\n"));
        let above = &screen.rows[..self.find_frame(&screen.rows)?.top];
        let start = above.iter().rposition(|row| {
            Pattern::matches(&self.answer, &row.text) || Pattern::matches(&self.echo, &row.text)
        })?;
        let marker = self.answer.as_ref()?.find(&above[start].text)?;
        let indent = " ".repeat(marker.as_str().chars().count());
        let rest = above[start + 1..].iter().map(|row| row.text.as_str());
        let rest = rest
            .take_while(|text| !self.begins_entry(text) && !Pattern::matches(&self.aside, text));
        let lines = rest.map(|text| text.strip_prefix(&indent).unwrap_or(text));
        let lines: Vec<_> = [&above[start].text[marker.end()..]].into_iter().chain(lines).collect();
        Some(lines.join("\n").trim_end().into())
    }
}
