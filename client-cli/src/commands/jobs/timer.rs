//! `timer`: one of our own commands, run later by the daemon.

use anyhow::Result;
use clap::Parser;
use houmao_api::files::Definition;
use houmao_api::job::{NewTimer, Timer, Timers};

use crate::commands::fleet::variables_of_all_files;
use crate::daemon::{Address, agent_path};
use crate::input::bad_usage;
use crate::output::{Output, brief};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Send one heartbeat later, if the agent is running then
    Heartbeat {
        name: String,
        /// Such as 90s or 1h30m
        #[arg(long, value_name = "DURATION")]
        delay: String,
        /// In place of the heartbeat's max_runtime
        #[arg(long, value_name = "DURATION")]
        timeout: Option<String>,
    },
    /// Run a houmao command later; no shell reads it
    #[command(name = "command")]
    Any {
        /// Such as 90s or 1h30m
        #[arg(long, value_name = "DURATION")]
        delay: String,
        /// What would follow `houmao`
        #[arg(last = true, required = true)]
        arguments: Vec<String>,
    },
    /// List this repository's timers, newest first
    List,
    /// Cancel a timer that has not fired
    Cancel { id: i64 },
}

impl Command {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let daemon = address.connect()?;
        let (delay, command_args) = match self {
            Self::Any { delay, arguments } => (delay, arguments),
            Self::Heartbeat { name, delay, timeout } => {
                let file: Option<Definition> =
                    daemon.get(&format!("{}/definition", agent_path(&name)))?;
                // By id, so that a change of name cannot send it to another agent.
                let words = [
                    "heartbeat".into(),
                    "run".into(),
                    file.and_then(|file| file.agent_id).unwrap_or(name),
                ];
                (
                    delay,
                    words
                        .into_iter()
                        .chain(timeout.map(|limit| format!("--timeout={limit}")))
                        .collect(),
                )
            }
            Self::Cancel { id } => {
                let timer = daemon.call::<Timer>(
                    ureq::http::Method::DELETE,
                    &format!("/houmao/timers/{id}"),
                    &[],
                    None::<()>,
                )?;
                return out.say(timer.body(), &format!("Cancelled timer {id}."));
            }
            Self::List => {
                let listed: Timers = daemon.get("/houmao/timers")?;
                let rows = listed.timers.iter().map(|it| {
                    let (command, output) = (
                        brief(&it.command_args.join(" ")),
                        brief(it.output.as_deref().unwrap_or_default()),
                    );
                    [
                        it.timer_id.to_string(),
                        it.status.to_string(),
                        format!("{:.0}", it.run_at.0),
                        command,
                        output,
                    ]
                });
                return out.table(
                    &listed,
                    ["ID", "STATUS", "AT", "COMMAND", "OUTPUT"],
                    rows,
                    "No timers.",
                );
            }
        };
        crate::Arguments::try_parse_from(
            ["houmao"].into_iter().chain(command_args.iter().map(String::as_str)),
        )
        .map_err(|why| {
            bad_usage(format!("A timer runs a houmao command, and this is not one.\n{why}"))
        })?;
        let env = variables_of_all_files(&daemon)?;
        let new = NewTimer {
            delay,
            command_args,
            working_directory: std::env::current_dir()
                .ok()
                .filter(|_| env.is_some())
                .map(|path| path.display().to_string()),
            env,
        };
        let timer: Timer = daemon.post("/houmao/timers", new)?;
        out.say(&timer, &format!("Timer {} fires at {:.0}.", timer.timer_id, timer.run_at.0))
    }
}
