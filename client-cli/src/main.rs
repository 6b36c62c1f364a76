//! `houmao` parses, calls the daemon and prints. Every decision is the daemon's.

mod commands;
mod daemon;
mod input;
mod output;
mod repository;
mod target;
mod tmux;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

/// Run coding-agent CLIs in tmux, unattended. Start the daemon first: `houmaod serve &`.
#[derive(Parser)]
#[command(name = "houmao", version)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    address: daemon::Address,
    #[command(flatten)]
    format: output::FormatFlags,
}

fn main() -> ExitCode {
    let Arguments { command, address, format } = Arguments::parse();
    let out = format.output();
    let Err(error) = command.run(&address, out) else { return ExitCode::SUCCESS };
    if error.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    out.error(&error);
    ExitCode::from(if error.is::<input::BadUsage>() { 2 } else { 1 })
}
