//! The choices of a dialog: reading them off the screen, and finding the one that was asked for.

use houmao_api::activity::Dialog;

use crate::tmux::Row;

const POINTERS: [char; 7] = ['❯', '›', '>', '▸', '▶', '→', '●'];
const FRAME: [char; 4] = ['│', '┃', '║', '|'];

/// One row, read as if it were a choice.
struct Item<'a> {
    pointed_at: bool,
    /// Where it begins, after any pointer.
    column: usize,
    number: Option<usize>,
    label: &'a str,
}

impl<'a> Item<'a> {
    fn read(row: &'a Row) -> Self {
        let is_margin = |c: char| c == ' ' || FRAME.contains(&c);
        let text = row.text.trim_end_matches(is_margin);
        let unframed = text.trim_start_matches(is_margin);
        let pointed = unframed.strip_prefix(POINTERS).filter(|rest| rest.starts_with(' '));
        let entry = pointed.unwrap_or(unframed).trim_start();
        let numbered = (entry.trim_start_matches(['(', '[']).split_once(['.', ')', ']']))
            .filter(|(_, label)| label.starts_with(' '))
            .and_then(|(number, label)| Some((number.parse().ok()?, label.trim_start())));
        Self {
            pointed_at: pointed.is_some(),
            column: text[..text.len() - entry.len()].chars().count(),
            number: numbered.map(|(number, _)| number),
            label: numbered.map_or(entry, |(_, label)| label),
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Menu {
    pub choices: Vec<String>,
    pub selected: Option<usize>,
    pub pointer_row: Option<usize>,
}

impl Menu {
    /// Choices with no pointer. Of three or more, the one in a colour of its own is selected.
    pub fn by_colour(rows: &[Row], choice: &regex::Regex) -> Option<Self> {
        let labels = rows.iter().flat_map(|row| {
            choice
                .captures_iter(&row.text)
                .filter_map(|found| found.get(1))
                .map(|label| (label.as_str().to_owned(), row.ink_at(label.start())))
        });
        let (choices, inks): (Vec<_>, Vec<_>) = labels.unzip();
        let others_agree = |ink| {
            inks.iter()
                .filter(|other| *other != ink)
                .collect::<std::collections::HashSet<_>>()
                .len()
                == 1
        };
        let is_unique = |ink| inks.iter().filter(|other| *other == ink).count() == 1;
        let selected = inks
            .iter()
            .position(|ink| inks.len() > 2 && is_unique(ink) && others_agree(ink))
            .map(|index| index + 1);
        (choices.len() >= 2).then_some(Self { choices, selected, pointer_row: None })
    }

    /// The lowest menu in `rows`: entries numbered from 1, or else a pointer and the rows in line
    /// with it.
    pub fn find(rows: &[Row]) -> Option<Self> {
        let items: Vec<_> = rows.iter().map(Item::read).collect();
        let pointer = items.iter().rposition(|item| item.pointed_at);
        let entries = match pointer {
            Some(at) if items[at].number.is_none() => {
                let in_line =
                    |item: &&Item| item.column == items[at].column && !item.label.is_empty();
                let above = items[..at].iter().rev().take_while(in_line).count();
                items[at - above..].iter().take_while(in_line).collect()
            }
            _ => {
                let first = items.iter().rposition(|item| item.number == Some(1))?;
                let mut entries = Vec::new();
                for item in &items[first..] {
                    if item.number == Some(entries.len() + 1) {
                        entries.push(item);
                    }
                }
                entries
            }
        };
        let selected = entries.iter().position(|item| item.pointed_at).map(|index| index + 1);
        (entries.len() >= 2).then(|| Self {
            choices: entries.iter().map(|item| item.label.into()).collect(),
            selected,
            pointer_row: selected.and(pointer),
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    Escape,
    /// Counted from 1.
    Choice(usize),
    Text(String),
}

/// Understands a caller's answer, or says why it cannot.
pub fn choose(dialog: &Dialog, answer: &str) -> Result<Reply, String> {
    let wanted = answer.trim().to_lowercase();
    if wanted == "escape" || wanted == "esc" {
        return Ok(Reply::Escape);
    }
    if dialog.choices.is_empty() {
        return match answer.contains(char::is_control) {
            true => Err("An answer is one line of plain text.".into()),
            false => Ok(Reply::Text(if wanted == "enter" { String::new() } else { answer.into() })),
        };
    }
    let numbered = || (1..).zip(&dialog.choices);
    type Test<'a> = &'a dyn Fn(usize, &str) -> bool;
    let tests: [Test; 4] = [
        &|number, _| wanted.parse() == Ok(number),
        &|_, label| label == wanted,
        &|_, label| label.starts_with(&wanted),
        &|_, label| label.contains(&wanted),
    ];
    // A number is never searched for in the words.
    let tests = &tests[..if wanted.parse::<usize>().is_ok() { 1 } else { 4 }];
    let matching = tests.iter().map(|test| {
        numbered()
            .filter(|(number, label)| test(*number, &label.to_lowercase()))
            .collect::<Vec<_>>()
    });
    let found = matching.into_iter().find(|found| !found.is_empty()).unwrap_or_default();
    if let [(number, _)] = found[..] {
        return Ok(Reply::Choice(number));
    }
    let list: Vec<_> = numbered().map(|(number, label)| format!("{number}. {label}")).collect();
    let fault = if found.is_empty() { "none" } else { "several" };
    Err(format!("`{answer}` matches {fault} of the choices: {}.", list.join("; ")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tmux::Screen;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_menu_is_read_whatever_its_frame_and_pointer(
            labels in prop::collection::vec("[A-Z][a-z語 ]{0,20}[a-z]", 2..7),
            selected in any::<prop::sample::Index>(),
            pointer in prop::sample::select(&POINTERS[..]),
            frame in "[│║]? {0,3}",
            numbered in any::<bool>(),
        ) {
            let selected = selected.index(labels.len()) + 1;
            let mut text = format!("{frame}A question?\n");
            for (number, label) in (1..).zip(&labels) {
                let pointer = if number == selected { pointer } else { ' ' };
                let number = if numbered { format!("{number}. ") } else { String::new() };
                text += &format!("{frame}{pointer} {number}{label}\n");
            }
            let menu = Menu::find(&Screen::parse(&(text + "\nenter to confirm\n")).rows);
            prop_assert_eq!(menu, Some(Menu { choices: labels, selected: Some(selected), pointer_row: Some(selected) }));
        }
    }

    #[test]
    fn an_answer_must_name_one_choice() {
        let choices = ["Yes", "Yes, and allow 7 more", "No, stop"].map(String::from).to_vec();
        let dialog =
            Dialog { rule: String::new(), text: String::new(), choices, selected: Some(1) };
        assert_eq!(choose(&dialog, "YES"), Ok(Reply::Choice(1)));
        assert_eq!(choose(&dialog, "no"), Ok(Reply::Choice(3)));
        assert_eq!(choose(&dialog, "allow"), Ok(Reply::Choice(2)));
        assert_eq!(choose(&dialog, " 2 "), Ok(Reply::Choice(2)));
        assert!(choose(&dialog, "y").unwrap_err().contains("several"));
        assert!(choose(&dialog, "").unwrap_err().contains("several"));
        assert!(choose(&dialog, "7").unwrap_err().contains("none"));
    }
}
