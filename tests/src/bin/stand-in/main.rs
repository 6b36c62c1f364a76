//! A stand-in for Claude Code, for faults, scale and timing: no model, and no CPU while idle.
//!
//! It draws Claude's input box and runs the hooks in `--settings`. A turn lasts as long as
//! `work=SECONDS` in its prompt says, or with `hold` until the order `finish`. What reaches it is
//! logged to `AT.jsonl`, and orders come from `--order` and from the pipe `AT.orders`. While
//! `AT.broken` exists it exits at once.

mod hooks;
mod print;
mod tui;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::Parser;
use serde_json::{Value, json};

#[derive(Parser)]
#[command(version = "2.1.296 (Claude Code)", args_override_self = true)]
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
    #[arg(long, short)]
    print: bool,
    #[arg(long)]
    resume: Option<String>,
    #[arg(long)]
    output_format: Option<String>,
    #[arg(long)]
    verbose: bool,
    #[arg(long)]
    mcp_config: Option<PathBuf>,
    #[arg(long)]
    system_prompt_snapshot: Option<String>,
    prompt: Option<String>,
}

impl Arguments {
    /// Under the name `claude` it lets other products' flags pass, and logs to `~/claude.jsonl`.
    fn read() -> Self {
        let mut words: Vec<_> = std::env::args().collect();
        if words[0].ends_with("claude") {
            let is_headless = words.iter().any(|word| word == "-p" || word == "--print");
            let prompt =
                words.last().filter(|word| is_headless && word.starts_with("turn-")).cloned();
            let settings = words
                .iter()
                .skip_while(|word| *word != "--settings")
                .take(2)
                .cloned()
                .collect::<Vec<_>>();
            let known = ["-p", "--print", "--version", "--order", "--settings="];
            let kept = words
                .drain(1..)
                .filter(|word| known.iter().any(|flag| word.starts_with(flag)))
                .collect::<Vec<_>>();
            words.extend(
                [
                    kept,
                    settings,
                    Vec::from_iter(prompt),
                    vec![format!("--at={}/claude", std::env::var("HOME").unwrap())],
                ]
                .concat(),
            );
        }
        Self::parse_from(words)
    }

    fn orders_pipe(&self) -> PathBuf {
        self.at.with_added_extension("orders")
    }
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
    let arguments = Arguments::read();
    let log = Log(File::options()
        .create(true)
        .append(true)
        .open(arguments.at.with_added_extension("jsonl"))
        .unwrap());
    let _ = rustix::fs::mkfifoat(rustix::fs::CWD, arguments.orders_pipe(), rustix::fs::Mode::RWXU);
    let system_prompt = arguments
        .append_system_prompt_file
        .as_ref()
        .map(|path| std::fs::read_to_string(path).unwrap());
    let env: std::collections::BTreeMap<_, _> = std::env::vars().collect();
    let start = json!({"env": env, "system_prompt": system_prompt, "model": arguments.model, "resume": arguments.resume, "pid": std::process::id(), "arguments": std::env::args().collect::<Vec<_>>()});
    if arguments.at.with_added_extension("broken").exists() {
        log.row("start", start);
        log.text("broken", "");
        std::process::exit(1);
    } else if arguments.print {
        log.row("start", start);
        print::run(&arguments, &log);
    } else {
        tui::run(&arguments, log, start);
    }
}
