//! `houmao agents ...`, which takes the flags that `houmao-mgr` takes.

use anyhow::Result;
use serde_json::Value;

use super::{fleet, gateway, mail, memory, requests, turn};
use crate::commands::Nested;
use crate::daemon::Address;
use crate::output::Output;
use crate::target::Selector;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the agents that are not stopped
    List,
    /// Show an agent's identity and turn
    State(Selector),
    /// Queue a prompt, which is typed when the agent is ready for it
    Prompt(requests::Submit),
    /// Interrupt the current turn; the queue carries on
    Interrupt(Selector),
    /// End an agent and cancel its queue; its history stays
    Stop(Selector),
    /// The turns of a headless agent
    Turn(Nested<turn::Command>),
    /// An agent's mailbox, or with `--agent-name operator` your own
    Mail(mail::Arguments),
    /// An agent's memo and pages
    Memory(memory::Arguments),
    /// The gateway: its life, direct prompts, raw keys, reminders and TUI tracking
    Gateway(Nested<gateway::Command>),
}

impl Command {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        match self {
            Self::List => fleet::list_identities(&address.connect()?, out),
            Self::State(selector) => {
                let target = selector.resolve(address)?;
                out.fields(&target.get::<Value>("/managed-state")?)
            }
            Self::Turn(Nested { command }) => command.run(address, out),
            Self::Mail(arguments) => arguments.run(address, out),
            Self::Memory(arguments) => arguments.run(address, out),
            Self::Gateway(Nested { command }) => command.run(address, out),
            Self::Prompt(arguments) => arguments.run(address, out),
            Self::Interrupt(selector) => {
                fleet::act(&selector.resolve(address)?, "/interrupt", (), out)
            }
            Self::Stop(selector) => fleet::act(&selector.resolve(address)?, "/stop", (), out),
        }
    }
}
