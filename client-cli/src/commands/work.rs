//! Starting an agent as it is defined, and handing it work.

use std::path::PathBuf;

use anyhow::Result;
use houmao_api::contract::Accepted;
use houmao_api::files::{Definition, Message, Start, Started, Task};

use super::launch::report_start;
use super::requests::Following;
use crate::daemon::Address;
use crate::input::text_from;
use crate::output::Output;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Starting {
    /// The agent's name, id or file id
    name: String,
    /// Work here, and not in its usual directory
    #[arg(long, value_name = "DIR")]
    working_dir: Option<PathBuf>,
    /// Begin a new conversation
    #[arg(long, overrides_with = "restore")]
    no_restore: bool,
    /// Resume its last conversation [default]
    #[arg(long)]
    restore: bool,
    /// Accept the folder-trust dialog at start-up, and no other
    #[arg(long)]
    trust: bool,
}

impl Starting {
    fn resolve(self, address: &Address) -> Result<(Target, Start)> {
        let target = Target::named(address, self.name)?;
        let definition: Option<Definition> = target.get("/definition")?;
        let start = Start {
            env: definition.and_then(|file| target.daemon.variables(file.variables)),
            working_directory: self
                .working_dir
                .map(std::path::absolute)
                .transpose()?
                .map(|path| path.display().to_string()),
            no_restore: self.no_restore,
            trust: self.trust,
        };
        Ok((target, start))
    }

    pub fn run(self, route: &str, address: &Address, out: Output) -> Result<()> {
        let (target, start) = self.resolve(address)?;
        let started: Started = target.post(route, start)?;
        started.warnings.iter().for_each(|warning| out.warn(warning));
        report_start(
            &Target { reference: started.activity.agent_id.clone(), ..target },
            started.activity,
            true,
            out,
        )
    }
}

#[derive(clap::Args)]
pub struct Sending {
    name: String,
    /// Without it, the message is read from a pipe
    message: Option<String>,
    /// Type it and do not submit it; the next `send` completes it
    #[arg(long, conflicts_with = "wait")]
    no_enter: bool,
    #[command(flatten)]
    following: Following,
}

impl Sending {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let message = Message {
            text: text_from(self.message, None, "an argument")?,
            no_enter: self.no_enter,
        };
        let target = Target::named(address, self.name)?;
        let accepted: Accepted = self.following.submit(&target, "/send", &message)?.into_body();
        self.following.follow(&target, &accepted, out)
    }
}

#[derive(clap::Args)]
pub struct Assigning {
    #[command(flatten)]
    starting: Starting,
    /// Without it, the task is read from a pipe
    #[arg(long, value_name = "FILE")]
    task_file: Option<PathBuf>,
    #[command(flatten)]
    following: Following,
}

impl Assigning {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let (task, (target, start)) =
            (text_from(None, self.task_file, "--task-file")?, self.starting.resolve(address)?);
        let accepted: Accepted =
            self.following.submit(&target, "/assign", &Task { task, start })?.into_body();
        self.following.follow(&target, &accepted, out)
    }
}
