//! Recognising our own text after a CLI has wrapped, trimmed, scrolled or folded it.

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::Composer;
use crate::access::digest;

/// More characters than an input box shows.
const KEPT: usize = 4096;
/// Fewer characters than this could match by chance.
const TELLING: usize = 20;
/// No CLI folds a shorter paste of ours into a placeholder.
const SHORTEST_FOLDED: usize = 150;
const FEWEST_FOLDED_LINES: usize = 3;

/// The characters that every CLI and terminal leaves as they are.
fn skeleton(text: &str) -> String {
    let stable = |c: &char| {
        c.is_ascii_graphic() || (c.is_alphanumeric() && *c <= '\u{ffff}' && !is_combining_mark(*c))
    };
    text.nfc().filter(stable).collect()
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    digest: String,
    head: String,
    tail: String,
    bytes: usize,
    lines: usize,
}

/// How the text in an input box relates to a prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    /// The prompt and nothing else, as far as the box shows.
    Whole,
    /// Its beginning and nothing else.
    Beginning,
    /// The prompt and someone else's text.
    Mixed,
    Unrelated,
}

impl Fingerprint {
    pub fn of(text: &str) -> Self {
        let bones = skeleton(text);
        Self {
            digest: digest(&bones),
            head: first(&bones, KEPT).into(),
            tail: last(&bones, KEPT).into(),
            bytes: text.len(),
            lines: text.lines().count(),
        }
    }

    /// Whether the prompt that a hook reports is this one, perhaps with something added.
    pub fn is_within(&self, reported: &Self) -> bool {
        let (head, tail) = (first(&self.head, 64), last(&self.tail, 64));
        self.digest == reported.digest
            || (!head.is_empty() && reported.head.starts_with(&self.head))
            || (head.len() >= TELLING
                && (reported.head.contains(head) || reported.tail.contains(tail)))
    }

    /// Whether a plain program's line is the echo of this text's end.
    pub fn ends_on(&self, line: &str) -> bool {
        let line = skeleton(line);
        !line.is_empty() && (line.ends_with(last(&self.tail, 8)) || self.tail.ends_with(&line))
    }

    /// More rows and line ends than the text can have in an input box.
    pub fn most_rows(&self) -> usize {
        2 * self.lines + self.bytes / 20
    }

    /// Whether a placeholder beside `shown` can stand for the rest of this text.
    fn may_be_folded(&self, shown: &str) -> bool {
        let is_long = self.bytes >= SHORTEST_FOLDED || self.lines >= FEWEST_FOLDED_LINES;
        (is_long || !shown.is_empty()) && digest(shown) != self.digest
    }

    pub fn likeness(&self, composer: &Composer) -> Likeness {
        let pieces: Vec<_> = composer.pieces.iter().map(|piece| skeleton(piece)).collect();
        let begins = |bones: &str| self.head.starts_with(first(bones, KEPT));
        let ends = |bones: &str| self.tail.ends_with(last(bones, KEPT));
        match pieces.as_slice() {
            _ if composer.is_empty() => Likeness::Unrelated,
            [all] if digest(all) == self.digest => Likeness::Whole,
            [all] if composer.rows >= 3 && !all.is_empty() && ends(all) => Likeness::Whole,
            [all]
                if composer.pieces[0].chars().count() >= TELLING
                    && !all.is_empty()
                    && begins(all) =>
            {
                Likeness::Beginning
            }
            [before, .., after] if self.may_be_folded(&pieces.concat()) => {
                let ours =
                    (self.head.contains(before) || self.tail.contains(before)) && ends(after);
                if ours { Likeness::Whole } else { Likeness::Mixed }
            }
            _ => {
                let shown = pieces.concat();
                let found = |part: &str| !part.is_empty() && shown.contains(part);
                if found(first(&self.head, TELLING)) || found(last(&self.tail, TELLING)) {
                    Likeness::Mixed
                } else {
                    Likeness::Unrelated
                }
            }
        }
    }
}

fn first(text: &str, characters: usize) -> &str {
    &text[..text.char_indices().nth(characters).map_or(text.len(), |(index, _)| index)]
}

fn last(text: &str, characters: usize) -> &str {
    &text[text.char_indices().nth_back(characters - 1).map_or(0, |(index, _)| index)..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The last 12 rows of the text, wrapped.
    fn shown(text: &str, width: usize) -> Composer {
        let characters: Vec<_> = text.chars().collect();
        let rows: Vec<String> = characters.chunks(width).map(String::from_iter).collect();
        let rows = &rows[rows.len().saturating_sub(12)..];
        Composer { pieces: vec![rows.join("\n  ")], rows: rows.len(), cursor_moved: true }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn wrapped_and_scrolled_text_is_whole(text in "[a-z語я!👍][a-z 語я!👍\t]{0,900}[a-z]", width in 20..90usize) {
            prop_assert_eq!(Fingerprint::of(&text).likeness(&shown(&text, width)), Likeness::Whole);
        }

        #[test]
        fn a_persons_addition_is_never_ours(text in "[a-z ]{1,900}", typed in "[A-Z語]{1,9}", width in 20..90usize) {
            let likeness = Fingerprint::of(&text).likeness(&shown(&format!("{text}{typed}"), width));
            prop_assert!(matches!(likeness, Likeness::Mixed | Likeness::Unrelated));
        }

        #[test]
        fn a_hook_matches_through_the_clis_normalising(text in "\\PC{1,200}") {
            let reported = text.trim().replace('\t', "    ").nfd().collect::<String>();
            prop_assert!(Fingerprint::of(&text).is_within(&Fingerprint::of(&reported)));
        }
    }

    #[test]
    fn a_placeholder_stands_only_for_a_long_prompt() {
        let folded = Composer { pieces: vec![String::new(); 2], rows: 1, cursor_moved: true };
        assert_eq!(Fingerprint::of(&"word ".repeat(400)).likeness(&folded), Likeness::Whole);
        assert_eq!(Fingerprint::of("short").likeness(&folded), Likeness::Unrelated);
    }

    #[test]
    fn a_short_prompt_is_not_found_inside_another() {
        let notification = Fingerprint::of("<task-notification>done</task-notification>");
        assert!(!Fingerprint::of("done").is_within(&notification));
    }
}
