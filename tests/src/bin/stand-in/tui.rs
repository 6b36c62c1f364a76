use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{Read, Write, stdin, stdout};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use serde_json::json;

use crate::hooks::Hooks;
use crate::{Arguments, Log};

const WIDTH: usize = 70;
const BOX_ROWS: usize = 8;
const FRAME: Duration = Duration::from_millis(33);
const ENTER_GUARD: Duration = Duration::from_millis(120);

/// The orders that switch a fault on. With `no-` in front they switch it off.
const FAULTS: [&str; 10] = [
    "unhooked",
    "endless",     // sends no end hook
    "enter-guard", // Enter soon after a paste is a newline
    "first-enter", // ignores the first Enter of each prompt
    "every-enter", // ignores Enter
    "deaf",        // discards input
    "frozen",      // takes input, and shows and reports nothing
    "menu-on-paste",
    "spinning", // redraws all the time during a turn
    "stubborn", // ignores Escape
];

struct Turn {
    prompt: String,
    ends: Option<Instant>,
}

#[derive(Default)]
struct Tui {
    faults: HashSet<String>,
    hooks: Hooks,
    conversation: String,
    /// A command that each turn runs.
    shell: Option<String>,
    draft: String,
    suggestion: String,
    /// In place of `ok: ` and the prompt.
    answer: Option<String>,
    pasting: bool,
    pasted_at: Option<Instant>,
    ignored_an_enter: bool,
    waiting: VecDeque<String>,
    turn: Option<Turn>,
    turns: usize,
    menus: VecDeque<&'static str>,
    /// Rows to add to the conversation at the next redraw.
    unprinted: Vec<String>,
    live_rows: usize,
    frames: usize,
}

pub fn run(arguments: &Arguments, log: Log, start: serde_json::Value) {
    let mut raw = tcgetattr(stdin()).unwrap();
    raw.make_raw();
    tcsetattr(stdin(), OptionalActions::Now, &raw).unwrap();
    let mut orders = File::options().read(true).write(true).open(arguments.orders_pipe()).unwrap();

    let hooks = arguments.settings.as_deref().map(Hooks::read).unwrap_or_default();
    let mut tui = Tui {
        hooks,
        conversation: arguments
            .resume
            .clone()
            .unwrap_or(format!("stand-in-{}", std::process::id())),
        unprinted: vec!["\x1b[?2004hClaude Code v2.1.296 (stand-in)".into(), String::new()],
        ..Tui::default()
    };
    arguments.order.iter().for_each(|order| tui.obey(order, &log));
    tui.draw();
    log.row("start", start);
    if tui.menus.is_empty() && !tui.has("banner") {
        tui.hook("SessionStart", json!({}));
    }

    let (mut unread, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
    loop {
        tui.advance(&log);
        let left = tui
            .turn
            .as_ref()
            .and_then(|turn| turn.ends)
            .map(|ends| ends.saturating_duration_since(Instant::now()));
        let left = left.or(tui.has("spinning").then_some(FRAME));
        let terminal = stdin();
        let mut sources =
            [PollFd::new(&terminal, PollFlags::IN), PollFd::new(&orders, PollFlags::IN)];
        let _ = poll(&mut sources, left.map(|left| left.try_into().unwrap()).as_ref());
        let [typed, ordered] = sources.map(|source| !source.revents().is_empty());
        if typed {
            let Ok(count @ 1..) = rustix::io::read(stdin(), &mut buffer) else { return };
            unread.extend(&buffer[..count]);
            // An Escape that ends a long read can be the start of the next paste.
            let (mut input, patience) = (
                [PollFd::new(&terminal, PollFlags::IN)],
                Duration::from_millis(300).try_into().unwrap(),
            );
            let goes_on = count > 1
                && unread.ends_with(b"\x1b")
                && poll(&mut input, Some(&patience)) == Ok(1);
            while let Some(key) = next_key(&mut unread, tui.pasting || goes_on) {
                tui.press(&key, &log);
            }
        } else if ordered {
            let count = orders.read(&mut buffer).unwrap();
            for order in str::from_utf8(&buffer[..count]).unwrap().lines() {
                tui.obey(order, &log);
                tui.draw();
                log.text("obeyed", order);
            }
        }
    }
}

/// One control sequence or run of text, unless only a part of it has come.
fn next_key(unread: &mut Vec<u8>, goes_on: bool) -> Option<String> {
    let is_control = |byte: &u8| *byte < b' ' || *byte == 0x7f;
    let length = match unread.as_slice() {
        [] => return None,
        [0x1b] if goes_on => return None,
        [0x1b, b'[', rest @ ..] => 3 + rest.iter().position(|byte| *byte >= b'@')?,
        [byte, ..] if is_control(byte) => 1,
        text => text.split(is_control).next()?.utf8_chunks().next()?.valid().len(),
    };
    (length > 0).then(|| String::from_utf8(unread.drain(..length).collect()).unwrap())
}

fn brief(text: &str) -> String {
    format!("{:.30}", format!("{text:.200}").split_whitespace().collect::<Vec<_>>().join(" "))
}

impl Tui {
    fn has(&self, fault: &str) -> bool {
        self.faults.contains(fault)
    }

    fn hook(&self, event: &str, mut payload: serde_json::Value) {
        payload["session_id"] = self.conversation.clone().into();
        payload["prompt_id"] = format!("turn-{}", self.turns).into();
        if !self.has("unhooked") {
            self.hooks.run(event, payload);
        }
    }

    fn obey(&mut self, order: &str, log: &Log) {
        match order.split_once(' ').unwrap_or((order, "")) {
            ("finish", _) => self.finish(log),
            ("fail", error) => {
                self.turn.take().expect("a turn");
                self.hook("StopFailure", json!({"last_assistant_message": error}));
                self.unprinted.extend([format!("∷ {error}"), String::new()]);
            }
            ("turn", prompt) => self.waiting.push_back(prompt.into()),
            ("conversation", id) => self.conversation = id.into(),
            ("shell", command) => self.shell = Some(command.into()),
            ("suggest", text) => self.suggestion = text.into(),
            ("say", text) => self.answer = Some(text.into()),
            ("print", text) => self.unprinted.push(text.into()),
            ("subagent-hook", _) => self
                .hook("UserPromptSubmit", json!({"agent_id": "helper", "prompt": "look around"})),
            ("banner", _) => drop(self.faults.insert(order.into())),
            ("menu", kind) => {
                self.faults.remove("banner");
                self.menus.push_back(match kind {
                    "permission" => "Do you want to proceed?\n❯ 1. Yes\n  2. No",
                    "limit" => "What do you want to do?\n❯ 1. Switch to extra usage\n  2. Stop and wait for limit to reset",
                    "login" => "Select login method:\n❯ 1. A subscription\n  2. A console account",
                    "update" => "A new version is out.\n❯ 1. Update now\n  2. Skip",
                    "trust" => "Is this a project you trust?\n❯ 1. No, exit\n  2. Yes, I trust this folder",
                    "novel" => "╔════════════════════╗\n║ Rotate the keys?   ║\n║ ▸ Go ahead         ║\n║   Leave them       ║\n╚════════════════════╝",
                    _ => "┏━━━━━━━━━━━━━━━━━━━━━━━┓\n┃ Shall we carry on     ┃\n┃ <Sure>  <Rather not>  ┃\n┗━━━━━━━━━━━━━━━━━━━━━━━┛",
                });
            }
            _ if FAULTS.contains(&order) => drop(self.faults.insert(order.into())),
            _ => assert!(self.faults.remove(order.strip_prefix("no-").expect("a known order"))),
        }
    }

    fn press(&mut self, key: &str, log: &Log) {
        if self.has("deaf") {
            return log.text("discarded", key);
        }
        match key {
            "\x1b[200~" => self.pasting = true,
            "\x1b[201~" => {
                (self.pasting, self.pasted_at) = (false, Some(Instant::now()));
                log.text("paste", "");
                if self.faults.remove("menu-on-paste") {
                    self.obey("menu permission", log);
                }
            }
            _ if !self.menus.is_empty() => self.press_in_menu(key, log),
            "\r" if !self.pasting => self.enter(log),
            "\x7f" => drop(self.draft.pop()),
            "\x15" => self.draft.truncate(self.draft.rfind('\n').unwrap_or(0)),
            "\x0b" => {}
            "\x03" => std::process::exit(0),
            "\x1b" => {
                log.text("escape", "");
                if !self.has("stubborn") && self.turn.take().is_some() {
                    self.unprinted.extend(["  ⎿  Interrupted".into(), String::new()]);
                }
            }
            _ if key.starts_with('\x1b') => log.text("key", key),
            _ => self.draft += &key.replace('\r', "\n"),
        }
    }

    /// A menu acts on Enter and on a bare digit, and arrows do not move it.
    fn press_in_menu(&mut self, key: &str, log: &Log) {
        log.text("menu_key", key);
        if ["\r", "1", "2", "\x1b"].contains(&key) {
            log.text("menu_answer", key);
            self.menus.pop_front();
        }
    }

    fn enter(&mut self, log: &Log) {
        log.text("enter", "");
        if self.has("enter-guard") && self.pasted_at.is_some_and(|at| at.elapsed() < ENTER_GUARD) {
            return self.draft.push('\n');
        }
        let is_first = !std::mem::replace(&mut self.ignored_an_enter, true);
        if self.has("every-enter")
            || (self.has("first-enter") && is_first)
            || self.draft.trim().is_empty()
        {
            return;
        }
        let prompt = std::mem::take(&mut self.draft).trim_end().to_owned();
        log.row("submit", json!({"text": prompt, "busy": self.turn.is_some()}));
        self.ignored_an_enter = false;
        self.waiting.push_back(prompt);
    }

    fn advance(&mut self, log: &Log) {
        while !self.has("frozen") {
            if self
                .turn
                .as_ref()
                .and_then(|turn| turn.ends)
                .is_some_and(|ends| ends <= Instant::now())
            {
                self.finish(log);
            }
            let Some(prompt) = self.waiting.pop_front_if(|_| self.turn.is_none()) else {
                return self.draw();
            };
            self.turns += 1;
            self.hook("UserPromptSubmit", json!({"prompt": prompt}));
            if let Some(command) = &self.shell {
                std::process::Command::new("sh").args(["-c", command]).output().unwrap();
            }
            let words = || prompt.split_whitespace();
            if words().any(|word| word == "ask-permission") {
                self.obey("menu permission", log);
            }
            let seconds =
                words().find_map(|word| word.strip_prefix("work=")?.parse().ok()).unwrap_or(0.0);
            let ends = words()
                .all(|word| word != "hold")
                .then(|| Instant::now() + Duration::from_secs_f64(seconds));
            self.unprinted.extend([format!("❯ {}", brief(&prompt)), String::new()]);
            self.turn = Some(Turn { prompt, ends });
            self.draw();
        }
    }

    fn finish(&mut self, log: &Log) {
        let echo = format!("ok: {}", brief(&self.turn.take().expect("a turn").prompt));
        let answer = self.answer.clone().unwrap_or(echo);
        log.text("done", &answer);
        if !self.has("endless") {
            self.hook("Stop", json!({"last_assistant_message": answer}));
        }
        self.unprinted.extend([
            format!("● {answer}"),
            String::new(),
            "✻ Worked for 0s".into(),
            String::new(),
        ]);
    }

    /// The rows below the conversation, and the cursor's row and column among them.
    fn live(&self) -> (Vec<String>, usize, usize) {
        let rule = "─".repeat(WIDTH);
        if let Some(menu) = self.menus.front() {
            return ([rule].into_iter().chain(menu.lines().map(String::from)).collect(), 0, 0);
        }
        if self.has("banner") {
            return (vec![String::new()], 0, 0);
        }
        let end =
            &self.draft[self.draft.floor_char_boundary(self.draft.len().saturating_sub(4096))..];
        let mut rows = Vec::new();
        for line in end.split('\n') {
            let characters: Vec<_> = line.replace('\t', " ").chars().collect();
            rows.extend(
                characters
                    .chunks(WIDTH / 2)
                    .map(String::from_iter)
                    .chain(line.is_empty().then(String::new)),
            );
        }
        let mut rows = rows.split_off(rows.len().saturating_sub(BOX_ROWS));
        let column = 2 + rows.last().map_or(0, |row| row.chars().count());
        if self.draft.is_empty() && !self.suggestion.is_empty() {
            rows[0] = format!(
                "\x1b[7m{}\x1b[0;2m{}\x1b[0m",
                &self.suggestion[..1],
                &self.suggestion[1..]
            );
        }
        let mut live = if self.turn.is_some() {
            vec![
                format!(
                    "✶ Working…{}",
                    ".".repeat(if self.has("spinning") { self.frames % 9 } else { 0 })
                ),
                String::new(),
            ]
        } else {
            Vec::new()
        };
        live.push(rule.clone());
        live.extend(
            rows.iter()
                .enumerate()
                .map(|(index, row)| format!("{}{row}", if index == 0 { "❯\u{a0}" } else { "  " })),
        );
        let row = live.len() - 1;
        live.extend([
            rule,
            format!(
                "  ⏵⏵ bypass permissions on{}",
                if self.turn.is_some() { " · esc to interrupt" } else { "" }
            ),
        ]);
        (live, row, column)
    }

    fn draw(&mut self) {
        if self.has("frozen") && self.live_rows > 0 {
            return;
        }
        self.frames += 1;
        let (live, row, column) = self.live();
        let up = |rows: usize| if rows > 0 { format!("\x1b[{rows}A") } else { String::new() };
        let (top, back) =
            (up(std::mem::replace(&mut self.live_rows, row)), up(live.len() - 1 - row));
        let rows = [std::mem::take(&mut self.unprinted), live].concat().join("\r\n");
        let frame = format!("\r{top}\x1b[J{rows}{back}\x1b[{}G", column + 1);
        // Past the line buffer, so that a frame is one write.
        let _ = File::from(rustix::io::dup(stdout()).unwrap()).write_all(frame.as_bytes());
    }
}
