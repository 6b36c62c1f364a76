//! The syntax of tmux's control mode.

use std::fmt::Write;

/// Text as one word of a tmux command, in which nothing is expanded.
pub fn quote(text: &str) -> String {
    let mut word = String::with_capacity(text.len() + 2);
    word.push('"');
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b" .,-_/()[]:=+".contains(&byte) {
            word.push(byte.into());
        } else {
            let _ = write!(word, "\\{byte:03o}");
        }
    }
    word + "\""
}

/// Undoes the escapes of `%output` and `show-buffer`. The result can end in the middle of a character.
pub fn unescape(mut escaped: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(escaped.len());
    loop {
        let (byte, rest) = match escaped {
            [] => return bytes,
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), rest)
            }
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        escaped = rest;
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Message {
    /// The text that one of our commands printed, or its error.
    Reply(Result<String, String>),
    Output {
        pane_id: String,
        bytes: Vec<u8>,
    },
    /// Windows, panes or the client's session changed.
    Rearranged,
    /// A window has left a session, which can be any session of the server.
    Unlinked {
        window_id: String,
    },
}

#[derive(Default)]
pub struct Parser {
    /// The words after `%begin`, and the text since.
    open: Option<(Vec<u8>, String)>,
}

impl Parser {
    /// Takes one line, without its newline.
    pub fn push(&mut self, line: &[u8]) -> Option<Message> {
        let (word, rest) = split_word(line);
        if let Some((stamp, text)) = &mut self.open {
            // Replies are not escaped, and a pane can show `%end`. Only the stamp tells them apart.
            if !matches!(word, b"%end" | b"%error") || rest != stamp {
                text.push_str(&String::from_utf8_lossy(line));
                text.push('\n');
                return None;
            }
            let (stamp, text) = self.open.take()?;
            // Flag 0 marks commands that we did not send, such as a user's hooks.
            let reply = if word == b"%end" { Ok(text) } else { Err(text) };
            return stamp.ends_with(b" 1").then_some(Message::Reply(reply));
        }
        match word {
            b"%begin" => {
                self.open = Some((rest.to_vec(), String::new()));
                None
            }
            b"%output" => {
                let (pane_id, escaped) = split_word(rest);
                let pane_id = String::from_utf8_lossy(pane_id).into_owned();
                Some(Message::Output { pane_id, bytes: unescape(escaped) })
            }
            b"%layout-change" | b"%window-close" | b"%session-changed" => Some(Message::Rearranged),
            b"%unlinked-window-close" => {
                Some(Message::Unlinked { window_id: String::from_utf8_lossy(rest).into_owned() })
            }
            _ => None,
        }
    }
}

fn split_word(line: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = line.splitn(2, |&byte| byte == b' ');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn quoting_keeps_every_byte_and_leaves_no_syntax(text in any::<String>()) {
            let word = quote(&text);
            let inside = &word[1..word.len() - 1];
            prop_assert_eq!(unescape(inside.as_bytes()), text.as_bytes());
            let syntax = ['"', '\'', '$', '~', '#', ';', '\n', '{', '%'];
            prop_assert!(!inside.contains(syntax));
        }

        #[test]
        fn a_pane_cannot_end_a_reply(
            rows in prop::collection::vec("(%end 7 [0-8] 1|%error 7 9|%exit|%begin 1 1 1|%output %1 x|\\PC*)", 0..20),
        ) {
            let mut parser = Parser::default();
            prop_assert_eq!(parser.push(b"%begin 7 9 1"), None);
            for row in &rows {
                prop_assert_eq!(parser.push(row.as_bytes()), None);
            }
            let text = rows.iter().map(|row| format!("{row}\n")).collect();
            prop_assert_eq!(parser.push(b"%end 7 9 1"), Some(Message::Reply(Ok(text))));
        }
    }
}
