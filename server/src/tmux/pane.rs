//! Looking at and typing into one pane.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::termios::{LocalModes, tcgetattr};
use tokio::sync::Notify;

use super::control::Control;
use super::dialect::Dialect;
use super::session::fields;
use super::wire::{Message, quote};
use super::{PaneAddress, Screen, TAG_OPTION};

/// What the pane has done since it was last asked.
#[derive(Default)]
pub struct PaneNews {
    /// The bodies of the operating-system commands that it printed, such as `7501;state=idle`.
    pub osc: Vec<String>,
}

impl vte::Perform for PaneNews {
    fn osc_dispatch(&mut self, parameters: &[&[u8]], _bell: bool) {
        self.osc.push(String::from_utf8_lossy(&parameters.join(&b';')).into_owned());
    }
}

/// Collects a pane's news, so that a busy pane costs the reader one look and not one per write.
#[derive(Default)]
pub struct PaneReader {
    news: Mutex<PaneNews>,
    arrived: Notify,
    /// Where the pane was at the last look.
    window_id: Mutex<String>,
}

impl PaneReader {
    pub async fn arrived(&self) {
        self.arrived.notified().await;
    }

    pub fn take(&self) -> PaneNews {
        std::mem::take(&mut self.news.lock())
    }
}

pub enum Glance {
    Live(Screen),
    /// The program has ended. tmux can learn its status a moment later.
    Dead {
        screen: Screen,
        status: Option<String>,
    },
    Gone,
}

pub struct Pane {
    address: PaneAddress,
    reader: Arc<PaneReader>,
    /// The client, and the session that it is attached to.
    connection: Option<(Control, String)>,
    dialect: Dialect,
    tty: String,
}

impl Pane {
    pub fn new(address: PaneAddress, reader: Arc<PaneReader>) -> Self {
        Self { address, reader, connection: None, dialect: Dialect::default(), tty: String::new() }
    }

    /// Returns whether the pane still exists.
    async fn connect(&mut self) -> Result<bool> {
        let Some(session_id) = self.address.session_id().await? else { return Ok(false) };
        let (reader, ours) = (self.reader.clone(), self.address.pane_id.clone());
        let mut terminal = vte::Parser::new();
        let mut control = Control::attach(&self.address.socket, &session_id, move |message| {
            match message {
                Some(Message::Output { pane_id, .. }) if pane_id != ours => return,
                Some(Message::Output { bytes, .. }) => {
                    terminal.advance(&mut *reader.news.lock(), &bytes);
                }
                Some(Message::Unlinked { window_id }) if window_id != *reader.window_id.lock() => {
                    return;
                }
                _ => {}
            }
            reader.arrived.notify_one();
        })
        .await?;
        self.dialect = Dialect::from_answer(&control.run(Dialect::QUESTION).await?);
        self.connection = Some((control, session_id));
        Ok(true)
    }

    async fn run(&mut self, line: &str) -> Result<String> {
        let (control, _) = self.connection.as_mut().context("not connected to tmux")?;
        let printed = control.run(line).await;
        if printed.is_err() {
            self.connection = None;
        }
        printed
    }

    /// An error means that tmux did not say, not that the pane is gone.
    pub async fn glance(&mut self) -> Result<Glance> {
        // A person may have detached our client or moved the pane. Connecting again mends both.
        if self.connection.is_some()
            && let Ok(glance) = self.capture().await
        {
            return Ok(glance);
        }
        if self.connect().await? { self.capture().await } else { Ok(Glance::Gone) }
    }

    async fn capture(&mut self) -> Result<Glance> {
        let (pane, capture) = (self.address.pane_id.clone(), self.capture_command("-e"));
        let printed = self
            .run(&format!(
                "display-message -p -t {pane} '#{{{TAG_OPTION}}} #{{session_id}} #{{window_id}} #{{pane_tty}} \
                 #{{pane_dead}} #{{pane_dead_status}} #{{pane_width}} #{{cursor_x}} #{{cursor_y}} \
                 #{{history_size}} #{{history_limit}} #{{keypad_cursor_flag}} #{{pane_title}}' ; \
                 {capture}"
            ))
            .await?;
        let [tag, session, window, tty, dead, status, width, x, y, history, limit, keypad, title] =
            fields(&printed)?;
        if tag != self.address.tag
            || self.connection.as_ref().is_none_or(|(_, ours)| ours != session)
        {
            self.connection = None;
            bail!("the pane has left the session");
        }
        (self.tty, *self.reader.window_id.lock()) = (tty.into(), window.into());
        let screen = Screen {
            columns: width.parse()?,
            cursor_column: x.parse()?,
            cursor_row: y.parse()?,
            history_size: history.parse()?,
            history_limit: limit.parse()?,
            application_cursor_keys: keypad == "1",
            title: title.into(),
            ..Screen::parse(&self.dialect.captured(printed.split_once('\n').unwrap_or_default().1))
        };
        if dead != "1" {
            return Ok(Glance::Live(screen));
        }
        // tmux scrolls a dead pane to say so, which can hide the program's last words.
        let rows = Screen::parse(&self.rows("-S -1").await?).rows;
        let status = Some(status.to_owned()).filter(|status| !status.is_empty());
        Ok(Glance::Dead { screen: Screen { rows, ..screen }, status })
    }

    /// The paste buffer that is ours, for the length of one line of commands.
    fn buffer(&self) -> String {
        format!("houmao-{}", self.address.tag)
    }

    fn capture_command(&self, flags: &str) -> String {
        self.dialect.capture(&format!("{flags} -t {}", self.address.pane_id), &self.buffer())
    }

    async fn rows(&mut self, flags: &str) -> Result<String> {
        let printed = self.run(&self.capture_command(flags)).await?;
        Ok(self.dialect.captured(&printed))
    }

    /// The pane's lines from row `first` on, with wrapped lines joined. History has negative rows.
    pub async fn text(&mut self, first: i64, ansi: bool) -> Result<String> {
        let colours = if ansi { "-e" } else { "" };
        let printed = self.rows(&format!("-J {colours} -S {first}")).await?;
        Ok(printed.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n"))
    }

    /// Writes to the program's input. `bracket` adds paste brackets if the program asked for them.
    ///
    /// Keys go this way too: `send-keys` would go to copy mode, or to every synchronised pane.
    pub async fn write(&mut self, input: &str, bracket: bool) -> Result<()> {
        let (pane_id, buffer) = (&self.address.pane_id, self.buffer());
        let verbatim = self.dialect.paste_flags;
        let bracket = if bracket { "-p" } else { "" };
        // Pasting into a dead pane crashes tmux 3.3a. The paste is no branch of the `if-shell`,
        // because tmux never frees a branch that it takes.
        let line = format!(
            "set-buffer -b {buffer} -- {} ; if-shell -F -t {pane_id} '#{{pane_dead}}' \
             'delete-buffer -b {buffer}' ; \
             paste-buffer -d -r {bracket} {verbatim} -b {buffer} -t {pane_id}",
            quote(input)
        );
        match self.run(&line).await {
            // What is typed at a dead pane is lost, as the next look will tell.
            Err(_) if self.is_dead().await => Ok(()),
            pasted => pasted.map(drop),
        }
    }

    async fn is_dead(&mut self) -> bool {
        matches!(self.glance().await, Ok(Glance::Dead { .. }))
    }

    /// The id and index of the window that holds another pane of this server.
    pub async fn window_of(&mut self, pane_id: &str) -> Result<[String; 2]> {
        let line =
            format!("display-message -p -t {} '#{{window_id}} #{{window_index}}'", quote(pane_id));
        Ok(fields(&self.run(&line).await?)?.map(String::from))
    }

    /// Sets variables of the session, unless it has another `owner`: the pane can be moved.
    pub async fn publish(
        &mut self,
        (owner, ours): (&str, &str),
        variables: &[(&str, String)],
    ) -> Result<()> {
        if self.run(&format!("display-message -p '#{{{owner}}}'")).await?.trim() == ours {
            let commands: Vec<_> = variables
                .iter()
                .map(|(name, value)| format!("set-environment {name} {}", quote(value)))
                .collect();
            self.run(&commands.join(" ; ")).await?;
        }
        Ok(())
    }

    fn open_tty(&self) -> rustix::io::Result<std::os::fd::OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        rustix::fs::open(&self.tty, flags, Mode::empty())
    }

    /// The program has yet to read something that was typed, so its screen is behind.
    pub fn has_unread_input(&self) -> bool {
        self.open_tty().and_then(rustix::io::ioctl_fionread).is_ok_and(|bytes| bytes > 0)
    }

    /// The kernel is editing lines for the program, and cuts long ones short.
    pub fn is_line_buffered(&self) -> bool {
        let modes = self.open_tty().and_then(tcgetattr).map(|tty| tty.local_modes);
        modes.is_ok_and(|modes| modes.contains(LocalModes::ICANON))
    }
}
