//! What differs between versions of tmux when a control client reads or writes a pane.

use super::wire::unescape;

#[derive(Default)]
pub struct Dialect {
    /// Before 3.6, the server never frees what `capture-pane -p` prints to a control client: a whole
    /// screen for each look. Going through a buffer leaks nothing.
    leaks_captures: bool,
    escapes_buffers: bool,
    /// Newer versions rewrite control characters in a paste unless they are told not to.
    pub paste_flags: &'static str,
}

impl Dialect {
    pub const QUESTION: &str = "display-message -p '#{version}' ; list-commands paste-buffer";

    pub fn from_answer(answer: &str) -> Self {
        let is_among = |versions: &[&str]| versions.iter().any(|it| answer.starts_with(it));
        let flags = answer.split_once("[-").and_then(|(_, rest)| rest.split(']').next());
        Self {
            leaks_captures: is_among(&["3.3", "3.4", "3.5"]),
            escapes_buffers: is_among(&["3.3"]),
            paste_flags: if flags.is_some_and(|flags| flags.contains('S')) { "-S" } else { "" },
        }
    }

    /// The commands that print a pane, for [`Self::captured`] to read.
    pub fn capture(&self, arguments: &str, buffer: &str) -> String {
        if self.leaks_captures {
            format!(
                "capture-pane -b {buffer} {arguments} ; show-buffer -b {buffer} ; delete-buffer -b {buffer}"
            )
        } else {
            format!("capture-pane -p {arguments}")
        }
    }

    pub fn captured(&self, printed: &str) -> String {
        // A buffer is printed with a newline after its own last one.
        let rows = printed.strip_suffix('\n').filter(|_| self.leaks_captures).unwrap_or(printed);
        if self.escapes_buffers {
            String::from_utf8_lossy(&unescape(rows.as_bytes())).into_owned()
        } else {
            rows.into()
        }
    }
}
