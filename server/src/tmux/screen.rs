//! A pane's visible rows.

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Row {
    pub text: String,
    /// The text with dim characters blanked: suggestions are dim, and what was typed is not.
    pub solid: String,
    /// The offsets in `text` at which the colour changes, each with a number for the new one.
    inks: Vec<(usize, u64)>,
}

/// A change of colour alone, as in a shimmer, is no change of content.
impl std::hash::Hash for Row {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (&self.text, &self.solid).hash(state);
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Screen {
    pub rows: Vec<Row>,
    pub columns: usize,
    pub cursor_column: usize,
    pub cursor_row: usize,
    pub history_size: usize,
    pub history_limit: usize,
    pub application_cursor_keys: bool,
    pub title: String,
}

impl Screen {
    /// Reads the output of `capture-pane -e`.
    pub fn parse(capture: &str) -> Self {
        let mut painter = Painter::default();
        vte::Parser::new().advance(&mut painter, capture.as_bytes());
        Self { rows: painter.rows, ..Self::default() }
    }

    /// Up to `count` rows, ending with the last one that is not blank.
    pub fn last_rows(&self, count: usize) -> &[Row] {
        let end = self.rows.iter().rposition(|row| !row.text.is_empty()).map_or(0, |last| last + 1);
        &self.rows[end.saturating_sub(count)..end]
    }

    pub fn cursor_line(&self) -> &str {
        self.rows.get(self.cursor_row).map_or("", |row| &row.solid)
    }
}

impl Row {
    pub fn ink_at(&self, offset: usize) -> u64 {
        self.inks.iter().rfind(|(start, _)| *start <= offset).map_or(0, |(_, ink)| *ink)
    }

    pub fn join(rows: &[Row]) -> String {
        rows.iter().map(|row| row.text.as_str()).collect::<Vec<_>>().join("\n")
    }
}

#[derive(Default)]
struct Painter {
    rows: Vec<Row>,
    row: Row,
    ink: u64,
    dim: bool,
    inverse: bool,
    after_inverse: bool,
}

impl vte::Perform for Painter {
    fn print(&mut self, character: char) {
        let character = if character == '\u{a0}' { ' ' } else { character };
        // A drawn cursor on the first letter of a suggestion is inverse and not dim.
        if self.dim && self.after_inverse {
            self.row.solid.pop();
            self.row.solid.push(' ');
        }
        self.after_inverse = self.inverse && !self.dim;
        if self.row.ink_at(usize::MAX) != self.ink {
            self.row.inks.push((self.row.text.len(), self.ink));
        }
        self.row.text.push(character);
        self.row.solid.push(if self.dim { ' ' } else { character });
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\t' => self.print(' '),
            b'\n' => {
                let Row { text, solid, inks } = std::mem::take(&mut self.row);
                self.rows.push(Row {
                    text: text.trim_end().into(),
                    solid: solid.trim_end().into(),
                    inks,
                });
                self.after_inverse = false;
            }
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &vte::Params, _: &[u8], _: bool, action: char) {
        let mut codes = parameters.iter().filter(|_| action == 'm');
        while let Some(code) = codes.next() {
            match code {
                [0] => (self.ink, self.dim, self.inverse) = (0, false, false),
                [39] => self.ink = 0,
                [colour @ (30..=37 | 90..=97)] => self.ink = u64::from(*colour),
                [2] => self.dim = true,
                [22] => self.dim = false,
                [7] => self.inverse = true,
                [27] => self.inverse = false,
                // A colour's arguments are not attributes.
                [layer @ (38 | 48 | 58)] => {
                    let arguments = if codes.next() == Some(&[2]) { 3 } else { 1 };
                    let colour = codes
                        .by_ref()
                        .take(arguments)
                        .flatten()
                        .fold(1, |ink, part| ink << 16 | u64::from(*part));
                    self.ink = if *layer == 38 { colour } else { self.ink };
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Screen;

    #[test]
    fn a_suggestion_under_a_drawn_cursor_is_not_solid() {
        let screen = Screen::parse("> \x1b[7mr\x1b[0;2mun the tests\x1b[0m\n> \x1b[7mr\x1b[0mun\n");
        assert_eq!(screen.rows[0].text, "> run the tests");
        assert_eq!(screen.rows[0].solid, ">");
        assert_eq!(screen.rows[1].solid, "> run");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn colours_never_dim_text(red in 0..9u8, green in 0..9u8, index in 0..9u8, word in "[a-z語]{1,9}") {
            let row = format!("\x1b[38;2;{red};{green};2m\x1b[48;5;{index}m{word}\n");
            prop_assert_eq!(&Screen::parse(&row).rows[0].solid, &word);
        }
    }
}
