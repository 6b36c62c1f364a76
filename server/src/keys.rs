//! The `<[key-name]>` grammar of raw key sequences.

use serde::{Deserialize, Serialize};
use strum::VariantNames;

const MOST_BYTES: usize = 64 << 10;
const MOST_STROKES: usize = 256;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::Display,
    VariantNames
)]
pub enum Key {
    BSpace,
    #[strum(serialize = "C-c")]
    ControlC,
    #[strum(serialize = "C-d")]
    ControlD,
    #[strum(serialize = "C-u")]
    ControlU,
    #[strum(serialize = "C-z")]
    ControlZ,
    Down,
    Enter,
    Escape,
    Left,
    Right,
    Tab,
    Up,
}

impl Key {
    /// What a terminal sends for it. A program can ask for arrows in their `application` form.
    pub fn bytes(self, application: bool) -> String {
        let arrow = |letter| format!("\x1b{}{letter}", if application { 'O' } else { '[' });
        match self {
            Self::BSpace => "\x7f".into(),
            Self::ControlC => "\x03".into(),
            Self::ControlD => "\x04".into(),
            Self::ControlU => "\x15".into(),
            Self::ControlZ => "\x1a".into(),
            Self::Enter => "\r".into(),
            Self::Escape => "\x1b".into(),
            Self::Tab => "\t".into(),
            Self::Up => arrow('A'),
            Self::Down => arrow('B'),
            Self::Right => arrow('C'),
            Self::Left => arrow('D'),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Stroke {
    Text(String),
    Key(Key),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Keys(pub Vec<Stroke>);

impl Keys {
    pub fn parse(sequence: &str, literally: bool) -> Result<Self, String> {
        if sequence.is_empty() || sequence.len() > MOST_BYTES || sequence.contains('\0') {
            return Err(format!("A sequence is 1 to {MOST_BYTES} bytes, with no NUL character."));
        }
        let (mut strokes, mut typed) = (Vec::new(), 0);
        for (start, _) in sequence.match_indices("<[").filter(|_| !literally) {
            let rest = &sequence[start + 2..];
            let name = rest
                .split(|c: char| c.is_whitespace() || "<>[]".contains(c))
                .next()
                .unwrap_or_default();
            if name.is_empty() || !rest[name.len()..].starts_with("]>") {
                continue;
            }
            let key = name.parse().map_err(|_| {
                format!("Unknown key name `{name}`. The names are {}.", Key::VARIANTS.join(", "))
            })?;
            strokes.extend([Stroke::Text(sequence[typed..start].into()), Stroke::Key(key)]);
            typed = start + name.len() + 4;
        }
        strokes.push(Stroke::Text(sequence[typed..].into()));
        strokes.retain(|stroke| *stroke != Stroke::Text(String::new()));
        if strokes.len() > MOST_STROKES {
            return Err(format!("A sequence has at most {MOST_STROKES} keys and runs of text."));
        }
        Ok(Self(strokes))
    }

    /// Escape can dismiss a dialog but never accept one.
    pub fn is_only_escape(&self) -> bool {
        self.0.iter().all(|stroke| *stroke == Stroke::Key(Key::Escape))
    }
}

pub fn with_one_enter(sequence: &str) -> String {
    format!("{}<[Enter]>", sequence.trim_end_matches("<[Enter]>"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn parsing_agrees_with_the_grammar_and_loses_nothing() {
        let token = regex::Regex::new(r"<\[([^\s<>\[\]]+)\]>").unwrap();
        proptest!(crate::seeded(), |(sequence in r"(<\[|\]>|<\[Enter\]>|<\[C-c\]>|Up|[<>\[\] 語]){1,12}")| {
            let names: Vec<_> = token.captures_iter(&sequence).map(|found| found[1].to_owned()).collect();
            let parsed = Keys::parse(&sequence, false);
            prop_assert_eq!(parsed.is_ok(), names.iter().all(|name| Key::VARIANTS.contains(&name.as_str())));
            if let Ok(Keys(strokes)) = parsed {
                let written = |stroke: &Stroke| match stroke {
                    Stroke::Text(text) => text.clone(),
                    Stroke::Key(key) => format!("<[{key}]>"),
                };
                prop_assert_eq!(strokes.iter().filter(|stroke| matches!(stroke, Stroke::Key(_))).count(), names.len());
                prop_assert_eq!(&strokes.iter().map(written).collect::<String>(), &sequence);
            }
            prop_assert_eq!(Keys::parse(&sequence, true), Ok(Keys(vec![Stroke::Text(sequence)])));
        });
    }
}
