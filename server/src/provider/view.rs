//! Reading a screen by a profile's rules. Only the live part counts, so that text quoted in the
//! conversation cannot pass for a dialog or a spinner.

use std::hash::{DefaultHasher, Hash, Hasher};

use houmao_api::activity::Dialog;

use super::Profile;
use super::menu::Menu;
use super::profile::{ComposerRules, Pattern};
use crate::tmux::{Row, Screen};

const DIALOG_ROWS: usize = 30;
/// How near the end of a plain program's output a dialog or a sign of work has to be.
const LIVE_ROWS: usize = 12;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Composer {
    /// The typed text, cut wherever a placeholder stands for a paste.
    pub pieces: Vec<String>,
    pub rows: usize,
    /// The cursor is past the first cell, which is all that shows of a typed space.
    pub cursor_moved: bool,
}

impl Composer {
    pub fn is_empty(&self) -> bool {
        self.pieces.len() <= 1 && self.pieces.iter().all(|piece| piece.trim().is_empty())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Surface {
    Composer(Composer),
    Dialog(Dialog),
    #[default]
    Unrecognised,
}

/// How the conversation on the screen ends.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Mark {
    Done,
    Interrupted,
    Failed(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct View {
    pub surface: Surface,
    pub busy: bool,
    pub mark: Option<Mark>,
    /// A hash of the conversation, without the input box and the status rows below it.
    pub conversation: u64,
    /// The row that the cursor is on, for a program with no input box.
    pub line: Option<String>,
}

impl Profile {
    /// `known_prompt` is the line at which a program with no input box last waited.
    pub fn view(&self, screen: &Screen, known_prompt: Option<&str>) -> View {
        let Some(rules) = &self.composer else { return self.view_plain(screen, known_prompt) };
        let Some((top, bottom)) = rules.find_box(&screen.rows) else {
            let surface = self.dialog(rules.after_conversation(screen.last_rows(DIALOG_ROWS)));
            let surface = surface.map_or(Surface::Unrecognised, Surface::Dialog);
            return View { surface, conversation: hash(&screen.rows), ..View::default() };
        };
        let (above, below) = (&screen.rows[..top], &screen.rows[bottom + 1..]);
        let newest =
            above.iter().rev().map(|row| row.text.as_str()).find(|text| rules.begins_entry(text));
        let newest = newest.unwrap_or_default();
        let surface = match self.dialog(below) {
            Some(dialog) => Surface::Dialog(dialog),
            None => Surface::Composer(rules.read_box(screen, top + 1, bottom)),
        };
        View {
            surface,
            busy: rules.working.is_match(newest) || self.shows_work(below),
            mark: rules.mark(newest),
            conversation: hash(&(above, screen.history_size)),
            line: None,
        }
    }

    fn view_plain(&self, screen: &Screen, known_prompt: Option<&str>) -> View {
        let line = screen.cursor_line();
        let typed = known_prompt.and_then(|prompt| line.strip_prefix(prompt));
        let shows_a_prompt = known_prompt.is_some_and(|prompt| !prompt.is_empty());
        // What lies above the program's usual prompt is over and done with.
        let live = match typed {
            Some(_) if shows_a_prompt => {
                screen.rows.get(screen.cursor_row + 1..).unwrap_or_default()
            }
            _ => screen.last_rows(LIVE_ROWS),
        };
        let surface = match self.dialog(live) {
            Some(dialog) => Surface::Dialog(dialog),
            None => {
                let pieces = vec![typed.unwrap_or_default().into()];
                Surface::Composer(Composer { pieces, rows: 1, cursor_moved: false })
            }
        };
        View {
            surface,
            // A program that shows a prompt when it waits is at work while it shows none.
            busy: self.shows_work(live) || (line.is_empty() && shows_a_prompt),
            mark: None,
            conversation: hash(&(&screen.rows, screen.history_size, screen.cursor_row)),
            line: Some(line.into()),
        }
    }

    fn shows_work(&self, rows: &[Row]) -> bool {
        self.busy.values().any(|rule| rows.iter().any(|row| rule.is_match(&row.text)))
    }

    fn dialog(&self, rows: &[Row]) -> Option<Dialog> {
        let text = Row::join(rows);
        let text = text.trim_matches('\n');
        let rule = self
            .dialogs
            .iter()
            .find(|(_, rule)| rule.is_match(text))
            .map(|(name, _)| name.as_str());
        // Numbered rows with no pointer are a mere list, unless a rule says that they are a menu.
        let menu = Menu::find(rows).filter(|menu| {
            menu.selected.is_some() || rule.is_some_and(|rule| rule.ends_with("menu"))
        });
        let rule = rule.or(menu.as_ref().map(|_| "menu"))?.into();
        let Menu { choices, selected, .. } = menu.unwrap_or_default();
        Some(Dialog { rule, text: text.into(), choices, selected })
    }

    /// The last answer on the screen, for a turn whose hook did not bring one.
    pub fn answer_in(&self, text: &str) -> Option<String> {
        let rules = self.composer.as_ref()?;
        let screen = Screen::parse(&format!("{text}\n"));
        let above = &screen.rows[..rules.find_box(&screen.rows)?.0];
        let is = |pattern: &regex::Regex, row: &Row| pattern.is_match(&row.text);
        let start = above.iter().rposition(|row| is(&rules.answer, row) || is(&rules.echo, row))?;
        let first = rules.answer.find(&above[start].text)?;
        let rest = above[start + 1..].iter().map(|row| row.text.as_str());
        let rest = rest
            .take_while(|text| !rules.begins_entry(text) && !Pattern::matches(&rules.aside, text));
        let lines = rest.map(|text| text.strip_prefix("  ").unwrap_or(text));
        let lines: Vec<_> = [&above[start].text[first.end()..]].into_iter().chain(lines).collect();
        Some(lines.join("\n").trim_end().into())
    }
}

impl ComposerRules {
    /// The rows of the borders above and below the input box.
    fn find_box(&self, rows: &[Row]) -> Option<(usize, usize)> {
        let borders =
            (0..rows.len()).rev().filter(|&index| self.border.is_match(&rows[index].text));
        let borders: Vec<_> = borders.take(3).collect();
        // The second pair is for a status line that draws a border of its own.
        let (top, bottom) =
            (borders.windows(2).map(|pair| (pair[1], pair[0]))).find(|(top, _)| {
                self.prompt.is_match(&rows[top + 1].text)
                    || Pattern::matches(&self.scrolled, &rows[*top].text)
            })?;
        Some((top, bottom))
    }

    /// The rows that a dialog has drawn in place of the input box.
    fn after_conversation<'a>(&self, rows: &'a [Row]) -> &'a [Row] {
        // A pointed-at choice can look like an echoed prompt.
        let choice = Menu::find(rows).and_then(|menu| menu.pointer_row);
        let before = &rows[..choice.unwrap_or(rows.len())];
        let entry = before.iter().rposition(|row| self.begins_entry(&row.text));
        let start = entry.map_or(0, |entry| entry + 1);
        let border = before[start..].iter().position(|row| self.border.is_match(&row.text));
        &rows[border.map_or(start, |border| start + border + 1)..]
    }

    fn read_box(&self, screen: &Screen, first: usize, end: usize) -> Composer {
        let row = &screen.rows[first];
        let prompt = self.prompt.find(&row.text).map_or(0, |found| found.as_str().chars().count());
        let mut text: String = row.solid.chars().skip(prompt).collect();
        let home = row.text.chars().take(prompt).filter(|c| *c != ' ').count() + 1;
        // Past the cursor, a slash command can be followed by a hint at its arguments.
        if let Some((command, _hint)) = text.split_once("  ")
            && command.starts_with('/')
            && (screen.cursor_row, screen.cursor_column) == (first, home + command.len() + 1)
        {
            return Composer { pieces: vec![command.into()], rows: 1, cursor_moved: true };
        }
        for row in &screen.rows[first + 1..end] {
            text.push('\n');
            text.push_str(&row.solid);
        }
        Composer {
            pieces: self.placeholder.split(&text).map(String::from).collect(),
            rows: end - first,
            cursor_moved: screen.cursor_row == first && screen.cursor_column > home,
        }
    }

    fn begins_entry(&self, text: &str) -> bool {
        [&self.working, &self.done, &self.interrupted, &self.failed, &self.echo, &self.answer]
            .iter()
            .any(|rule| rule.is_match(text))
    }

    fn mark(&self, text: &str) -> Option<Mark> {
        if self.interrupted.is_match(text) {
            Some(Mark::Interrupted)
        } else if self.failed.is_match(text) {
            Some(Mark::Failed(text.trim_start_matches(|c: char| !c.is_ascii_graphic()).into()))
        } else {
            self.done.is_match(text).then_some(Mark::Done)
        }
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests;
