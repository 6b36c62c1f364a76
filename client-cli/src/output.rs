//! Printing, as plain text, JSON or tables. Text from an agent never reaches a terminal raw.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use comfy_table::{Attribute, Cell, Color, ContentArrangement, Table, presets};
use houmao_api::{Timestamp, harmless};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde_json::Value;

use crate::daemon::Failure;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct FormatFlags {
    /// Plain text [default in a pipe]
    #[arg(long, global = true, conflicts_with_all = ["print_json", "print_fancy"])]
    print_plain: bool,
    /// The daemon's reply, as JSON
    #[arg(long, global = true, conflicts_with = "print_fancy")]
    print_json: bool,
    /// Tables and colour [default on a terminal]
    #[arg(long, global = true)]
    print_fancy: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Plain,
    Json,
    Fancy,
}

impl FormatFlags {
    pub fn output(&self) -> Output {
        match self {
            Self { print_json: true, .. } => Output::Json,
            Self { print_plain: false, .. } if self.print_fancy || stdout().is_terminal() => {
                Output::Fancy
            }
            _ => Output::Plain,
        }
    }
}

/// The start of `text`, on one line.
pub fn brief(text: &str) -> String {
    const LONGEST: usize = 60;
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.char_indices().nth(LONGEST).map_or(line.clone(), |(end, _)| format!("{}…", &line[..end]))
}

/// How far `time` is from now, in its largest unit.
pub fn distance(time: Timestamp) -> String {
    match Timestamp::now().millis().abs_diff(time.millis()) / 1000 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn local_time(time: Timestamp) -> String {
    time.0.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

/// A large number, in short.
pub fn count(number: u64) -> String {
    match number {
        ..10_000 => number.to_string(),
        10_000..1_000_000 => format!("{}k", number / 1000),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

impl Output {
    /// `reply` as JSON, or else `text`.
    pub fn say(self, reply: &impl Serialize, text: &str) -> Result<()> {
        let text = match self {
            Self::Json => serde_json::to_string_pretty(reply)?.into(),
            _ if text.is_empty() => return Ok(()),
            _ if stdout().is_terminal() => harmless(text),
            _ => text.into(),
        };
        Ok(writeln!(stdout(), "{text}")?)
    }

    /// Each field of `reply` that has a value.
    pub fn fields(self, reply: &impl Serialize) -> Result<()> {
        if self == Self::Json {
            return self.say(reply, "");
        }
        let mut fields = Vec::new();
        flatten("", &serde_json::to_value(reply)?, &mut fields);
        let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
        let (bold, mut text) = (Style::new().bold(), String::new());
        for (name, value) in fields {
            let value = harmless(&value);
            text += &match self {
                Self::Fancy => format!(
                    "{bold}{name:width$}{bold:#}  {}\n",
                    value.replace('\n', &format!("\n{:width$}  ", ""))
                ),
                _ => format!("{name}: {}\n", value.replace('\n', "\n  ")),
            };
        }
        Ok(anstream::stdout().write_all(text.as_bytes())?)
    }

    /// `reply` as JSON, or else `rows`, or `empty` if there are none.
    pub fn table<const N: usize>(
        self,
        reply: &impl Serialize,
        headings: [&str; N],
        rows: impl ExactSizeIterator<Item = [String; N]>,
        empty: &str,
    ) -> Result<()> {
        if self == Self::Json || rows.len() == 0 {
            return self.say(reply, empty);
        }
        Ok(writeln!(anstream::stdout(), "{}", grid(headings, rows, self).trim_fmt())?)
    }

    /// A spinner on stderr, which is drawn only on a terminal and leaves no trace.
    pub fn spinner(self) -> ProgressBar {
        if !stderr().is_terminal() {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {wide_msg}")
            .expect("a valid template");
        let spinner =
            ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(Duration::from_millis(100));
        spinner
    }

    pub fn warn(self, warning: &str) {
        let _ = writeln!(stderr(), "Warning: {}", harmless(warning));
    }

    pub fn error(self, error: &anyhow::Error) {
        let red = AnsiColor::Red.on_default().bold();
        let _ = match (self, error.downcast_ref()) {
            (Self::Json, Some(Failure::Refused(body))) if body.is_object() => {
                writeln!(stderr(), "{body}")
            }
            (Self::Json, _) => {
                writeln!(stderr(), "{}", serde_json::json!({"detail": format!("{error:#}")}))
            }
            _ => writeln!(
                anstream::stderr(),
                "{red}Error:{red:#} {}",
                harmless(&format!("{error:#}"))
            ),
        };
    }
}

pub fn grid<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    out: Output,
) -> Table {
    let mut table = Table::new();
    table.set_header(headings.map(|heading| Cell::new(heading).add_attribute(Attribute::Bold)));
    table.add_rows(rows.map(|row| row.map(|text| coloured(&harmless(&text)))));
    if out == Output::Fancy {
        table
            .load_style(presets::UTF8_BORDERS_ONLY)
            .set_content_arrangement(ContentArrangement::Dynamic);
    } else {
        table.load_style(presets::NOTHING).force_no_tty();
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    }
    table
}

fn coloured(text: &str) -> Cell {
    let cell = Cell::new(text);
    match text {
        "ready" | "completed" => cell.fg(Color::Green),
        "working" | "running" | "delivering" => cell.fg(Color::Cyan),
        "blocked" | "limited" | "unknown" | "unconfirmed" => cell.fg(Color::Yellow),
        "exited" | "failed" => cell.fg(Color::Red),
        _ => cell,
    }
}

fn flatten(name: &str, value: &Value, fields: &mut Vec<(String, String)>) {
    let inner = |key: &dyn std::fmt::Display| {
        if name.is_empty() { key.to_string() } else { format!("{name}.{key}") }
    };
    match value {
        Value::Null => {}
        Value::Object(object) => {
            object.iter().for_each(|(key, value)| flatten(&inner(key), value, fields))
        }
        Value::Array(items) => {
            (1..).zip(items).for_each(|(number, item)| flatten(&inner(&number), item, fields))
        }
        Value::String(text) => fields.push((name.into(), text.clone())),
        other => fields.push((name.into(), other.to_string())),
    }
}
