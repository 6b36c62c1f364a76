//! Reading a screen by a profile's rules. Only the live part counts, so that text quoted in the
//! conversation cannot pass for a dialog or a spinner.

use std::hash::{DefaultHasher, Hash, Hasher};

use houmao_api::activity::Dialog;

use super::Profile;
use super::menu::Menu;
use crate::tmux::{Row, Screen};

/// The `rule` of a dialog that is known only by its shape.
pub const UNNAMED_MENU: &str = "menu";
const DIALOG_ROWS: usize = 30;
/// How near the end of a plain program's output a dialog or a sign of work has to be.
const LIVE_ROWS: usize = 12;
/// How far above the input box a CLI says what it is doing.
const STATUS_ROWS: usize = 2;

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
    /// The CLI is waiting out a limit by itself.
    pub retrying: bool,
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
        let Some(frame) = rules.find_frame(&screen.rows) else {
            let surface = self.dialog(rules.after_conversation(screen.last_rows(DIALOG_ROWS)));
            let surface = surface.map_or(Surface::Unrecognised, Surface::Dialog);
            return View { surface, conversation: hash(&screen.rows), ..View::default() };
        };
        let (above, below) = (&screen.rows[..frame.top], &screen.rows[frame.below..]);
        let (is_working, mark) = rules.end_of(above);
        let busy = is_working || self.shows_work(below);
        let status_rows = above.iter().rev().filter(|row| !row.text.is_empty()).take(STATUS_ROWS);
        View {
            surface: self
                .dialog(below)
                .map_or_else(|| Surface::Composer(rules.read(screen, &frame)), Surface::Dialog),
            busy,
            retrying: busy && status_rows.chain(below).any(|row| self.limits.is_retry(&row.text)),
            mark,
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
            retrying: false,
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
        let menu = menu.or_else(|| {
            Menu::by_colour(rows, &self.menu.as_ref().filter(|_| rule.is_some())?.choices)
        });
        let rule = rule.or(menu.as_ref().map(|_| UNNAMED_MENU))?.into();
        let Menu { choices, selected, .. } = menu.unwrap_or_default();
        Some(Dialog { rule, text: text.into(), choices, selected })
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests;
