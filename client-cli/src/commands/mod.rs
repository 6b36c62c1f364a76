//! The commands, a module for each thing that they act on.

mod admin;
mod agents;
mod events;
mod fleet;
mod gateway;
mod jobs;
mod launch;
mod mail;
mod memory;
mod monitor;
mod report;
mod requests;
mod setup;
mod top;
mod turn;
mod why;
mod work;

use std::path::PathBuf;

use anyhow::Result;
use clap::CommandFactory;
use houmao_api::activity::DialogAnswer;
use houmao_api::admin::Prune;

use crate::daemon::Address;
use crate::output::Output;
use crate::target::Target;

// clap builds these only when they are chosen, and building them all would take much of a call's time.
#[derive(clap::Args)]
pub struct Nested<T: clap::Subcommand> {
    #[command(subcommand)]
    command: T,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start an agent in a tmux session of its own
    Launch(launch::Arguments),
    /// Write a first agent file in this repository
    Init(setup::Init),
    /// List this repository's agent files, and every other agent
    List {
        /// Only those that are running
        #[arg(long)]
        running: bool,
    },
    /// Start an agent as its file says, or as it was launched; it resumes its conversation
    Start(work::Starting),
    /// End an agent's CLI and start it again; its queue is kept
    Restart(work::Starting),
    /// Queue a message for a running agent
    Send(work::Sending),
    /// Queue a task, starting the agent if need be
    Assign(work::Assigning),
    /// Show an agent's screen
    Monitor(monitor::Arguments),
    /// Jobs that run on a cron line
    Schedule(Nested<jobs::Schedule>),
    /// Regular check-ins with running agents
    Heartbeat(Nested<jobs::Heartbeat>),
    /// Commands that run once, later
    Timer(Nested<jobs::timer::Command>),
    /// Check the daemon, tmux, the CLIs and this repository's agent files
    Doctor {
        /// Also launch each installed CLI and see that its screen is recognised; no prompt is sent
        #[arg(long)]
        deep: bool,
    },
    /// Show what an agent is doing, and why that is believed
    Status { name: String },
    /// Explain an agent's state, and what each of its requests waits for
    Why { name: String },
    /// Sum up what ran, failed, was missed or needs you, with tokens and cost
    Report {
        /// A duration such as 8h, or an ISO 8601 time, which is UTC if it has no offset
        #[arg(long, default_value = "24h", value_name = "WHEN")]
        since: String,
    },
    /// Print what changes in the fleet, alerts included
    Events(events::Arguments),
    /// Watch the whole fleet, live
    Top,
    /// Stop waiting for a usage limit, a sign-in, the budget or a relaunch
    Resume { name: String },
    /// Answer the dialog that blocks an agent
    Answer {
        name: String,
        /// A choice's number or words, `escape`, or the text for a dialog without choices
        choice: String,
    },
    /// List an agent's requests, or show or cancel one
    Requests(requests::Inspect),
    /// Wait for a request and print its answer, or for an agent to have nothing left to do
    Wait(requests::Wait),
    /// End an agent and cancel its queue; its history stays
    Stop { name: String },
    /// Delete a stopped agent with its history
    Remove {
        name: String,
        /// Stop it first if it is running
        #[arg(long)]
        force: bool,
    },
    /// Tokens for remote clients
    Token(Nested<admin::Tokens>),
    /// Copy the database to a new file, while the daemon runs
    Backup { file: PathBuf },
    /// Delete ended requests, runs and timers, alerts and archived mail
    Prune {
        /// A duration such as 30d, or an ISO 8601 time, which is UTC if it has no offset
        #[arg(long, value_name = "WHEN")]
        older_than: String,
        /// Only count them
        #[arg(long)]
        dry_run: bool,
    },
    /// Write man pages and shell completions under a folder such as ~/.local/share
    Manual { share: PathBuf },
    /// Prompt and control one agent
    Agents(Nested<Box<agents::Command>>),
}

impl Command {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let target = |name| Target::named(address, name);
        match self {
            Self::Launch(arguments) => arguments.run(address, out),
            Self::Init(arguments) => arguments.run(out),
            Self::List { running } => fleet::list(&address.connect()?, running, out),
            Self::Start(arguments) => arguments.run("/start", address, out),
            Self::Restart(arguments) => arguments.run("/restart", address, out),
            Self::Send(arguments) => arguments.run(address, out),
            Self::Assign(arguments) => arguments.run(address, out),
            Self::Monitor(arguments) => arguments.run(address, out),
            Self::Schedule(Nested { command }) => command.run(address, out),
            Self::Heartbeat(Nested { command }) => command.run(address, out),
            Self::Timer(Nested { command }) => command.run(address, out),
            Self::Doctor { deep } => setup::doctor(deep, address, out),
            Self::Status { name } => fleet::status(&target(name)?, out),
            Self::Why { name } => why::run(&target(name)?, out),
            Self::Report { since } => report::run(&address.connect()?, &since, out),
            Self::Events(arguments) => arguments.run(&address.connect()?, out),
            Self::Top => top::run(address, out),
            Self::Resume { name } => fleet::act(&target(name)?, "/resume", (), out),
            Self::Token(Nested { command }) => command.run(&address.connect()?, out),
            Self::Backup { file } => admin::back_up(&address.connect()?, &file, out),
            Self::Prune { older_than, dry_run } => {
                admin::prune(&address.connect()?, Prune { older_than, dry_run }, out)
            }
            Self::Answer { name, choice } => fleet::act(
                &target(name)?,
                "/answer",
                DialogAnswer { choice, dialog_text: None },
                out,
            ),
            Self::Requests(arguments) => arguments.run(address, out),
            Self::Wait(arguments) => arguments.run(address, out),
            Self::Stop { name } => fleet::act(&target(name)?, "/stop", (), out),
            Self::Remove { name, force } => fleet::remove(&target(name)?, force, out),
            Self::Manual { share } => {
                Ok(houmao_manual::write(crate::Arguments::command(), &share)?)
            }
            Self::Agents(Nested { command }) => command.run(address, out),
        }
    }
}
