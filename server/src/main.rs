use std::io::{IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use houmaod::run::{HookKind, Program, RunDir, read_json, record_hook};
use houmaod::{authority, gateway, runner};
use tokio::runtime::Builder;

/// The Houmao Pair daemon: runs coding-agent CLIs in tmux behind one REST API.
#[derive(Parser)]
#[command(name = "houmaod", version, defer = true)]
enum Command {
    /// Run the daemon
    Serve(Box<authority::Options>),
    /// Print the OpenAPI specification
    Openapi,
    /// Write man pages and shell completions under a folder such as ~/.local/share
    Manual { share: PathBuf },
    #[command(hide = true)]
    Gateway { run: PathBuf },
    #[command(hide = true)]
    Exec { run: PathBuf },
    #[command(hide = true)]
    Runner { run: PathBuf },
    #[command(hide = true)]
    Hook {
        run: PathBuf,
        kind: HookKind,
        /// Print the payload too, for the next program in a pipe.
        #[arg(long)]
        pass_on: bool,
    },
}

fn main() -> ExitCode {
    match execute(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<()> {
    match command {
        Command::Serve(options) => {
            let log = tracing_subscriber::fmt()
                .with_writer(std::io::stderr)
                .with_max_level(options.log_level)
                .with_target(false)
                .log_internal_errors(false);
            if std::io::stderr().is_terminal() {
                log.init()
            } else {
                log.json().flatten_event(true).init()
            }
            houmaod::heap::share_one_arena();
            Builder::new_multi_thread().enable_all().build()?.block_on(authority::serve(*options))
        }
        Command::Openapi => {
            Ok(writeln!(std::io::stdout(), "{}", authority::specification().to_pretty_json()?)?)
        }
        Command::Manual { share } => Ok(houmao_manual::write(Command::command(), &share)?),
        Command::Gateway { run } => {
            Builder::new_current_thread().enable_all().build()?.block_on(gateway::work(RunDir(run)))
        }
        Command::Runner { run } => {
            Builder::new_current_thread().enable_all().build()?.block_on(runner::serve(RunDir(run)))
        }
        Command::Exec { run } => Err(read_json::<Program>(&RunDir(run).program())?.exec()),
        Command::Hook { run, kind, pass_on } => {
            let mut payload = Vec::new();
            std::io::stdin().read_to_end(&mut payload)?;
            let recorded = record_hook(&RunDir(run), kind, &payload);
            if pass_on {
                std::io::stdout().write_all(&payload)?;
            }
            recorded
        }
    }
}
