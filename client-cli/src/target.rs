//! Which agent an `agents ...` command is for.

use anyhow::Result;
use houmao_api::agent::{MANIFEST_VARIABLE, Manifest};

use crate::daemon::{Address, Daemon, agent_path, variable};
use crate::input::bad_usage;

#[derive(clap::Args)]
#[command(next_help_heading = "Agent")]
pub struct Selector {
    /// The agent's name
    #[arg(long, value_name = "NAME")]
    agent_name: Option<String>,
    /// The agent's id
    #[arg(long, value_name = "ID", conflicts_with = "agent_name")]
    agent_id: Option<String>,
}

/// An agent, and the daemon that has it.
pub struct Target {
    pub daemon: Daemon,
    /// The name or id that the user knows it by.
    pub reference: String,
}

impl Target {
    pub fn named(address: &Address, reference: String) -> Result<Self> {
        Ok(Self { daemon: address.connect()?, reference })
    }

    pub fn path(&self, route: &str) -> String {
        agent_path(&self.reference) + route
    }
}

/// The manifest of the agent that is running this command, if one is.
pub fn own_manifest() -> Option<Manifest> {
    serde_json::from_slice(&std::fs::read(variable(MANIFEST_VARIABLE)?).ok()?).ok()
}

impl Selector {
    pub fn resolve(self, address: &Address) -> Result<Target> {
        let reference =
            self.agent_id.or(self.agent_name).or_else(|| Some(own_manifest()?.agent_id));
        Target::named(
            address,
            reference
                .ok_or_else(|| bad_usage("Name the agent with --agent-name or --agent-id."))?,
        )
    }
}
