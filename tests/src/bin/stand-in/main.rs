//! A stand-in for Claude Code, for faults, scale and timing: no model, and no CPU while idle.
//!
//! It draws Claude's input box and runs the hooks in `--settings`. A turn lasts as long as
//! `work=SECONDS` in its prompt says, or with `hold` until the order `finish`. What reaches it is
//! logged to `AT.jsonl`, and orders come from `--order` and from the pipe `AT.orders`.

mod hooks;
mod tui;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::Parser;
use serde_json::{Value, json};

#[derive(Parser)]
#[command(version = "9.9.999 (Claude Code)", ignore_errors = true)]
struct Arguments {
    #[arg(long, default_value = "stand-in")]
    at: PathBuf,
    #[arg(long)]
    order: Vec<String>,
    #[arg(long)]
    settings: Option<PathBuf>,
    #[arg(long)]
    append_system_prompt_file: Option<PathBuf>,
    #[arg(long)]
    model: Option<String>,
}

struct Log(File);

impl Log {
    fn row(&self, event: &str, mut row: Value) {
        row["event"] = event.into();
        row["ns"] = json!(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64);
        (&self.0).write_all(format!("{row}\n").as_bytes()).unwrap();
    }

    fn text(&self, event: &str, text: &str) {
        self.row(event, json!({"text": text}));
    }
}

fn main() {
    let arguments = Arguments::parse();
    let log = Log(File::options()
        .create(true)
        .append(true)
        .open(arguments.at.with_added_extension("jsonl"))
        .unwrap());
    tui::run(&arguments, log);
}
