//! Which agent an `agents ...` command is for.

use anyhow::{Context, Result};
use houmao_api::activity::Fleet;
use houmao_api::agent::{AGENT_ID_VARIABLE, MANIFEST_VARIABLE, Manifest};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::Method;

use crate::daemon::{Address, Daemon, agent_path, variable};
use crate::input::bad_usage;
use crate::tmux::Session;

#[derive(clap::Args)]
#[command(next_help_heading = "Agent (inside an agent's session, that agent by default)")]
pub struct Selector {
    /// The agent's name
    #[arg(global = true, long, value_name = "NAME")]
    agent_name: Option<String>,
    /// The agent's id
    #[arg(global = true, long, value_name = "ID")]
    agent_id: Option<String>,
    /// The agent of the tmux session that this command runs in
    #[arg(global = true, long)]
    current_session: bool,
    /// The agent of the tmux session with exactly this name
    #[arg(global = true, long, value_name = "SESSION")]
    target_tmux_session: Option<String>,
}

/// An agent, and the daemon that has it.
pub struct Target {
    pub daemon: Daemon,
    /// The name or id that the user knows it by.
    pub reference: String,
}

impl Target {
    pub fn named(address: &Address, reference: String) -> Result<Self> {
        if reference.trim().is_empty() {
            return Err(bad_usage("The agent's name or id is empty."));
        }
        Ok(Self { daemon: address.connect()?, reference })
    }

    pub fn path(&self, route: &str) -> String {
        agent_path(&self.reference) + route
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.daemon.get(&self.path(route))
    }

    pub fn stream(&self, route: &str) -> Result<impl std::io::Read + use<>> {
        Ok(self
            .daemon
            .open(Method::GET, &self.path(route), &[], None::<()>)?
            .into_body()
            .into_reader())
    }

    pub fn post<T: DeserializeOwned>(&self, route: &str, body: impl Serialize) -> Result<T> {
        self.daemon.post(&self.path(route), body)
    }

    pub fn put<T: DeserializeOwned>(&self, route: &str, body: impl Serialize) -> Result<T> {
        Ok(self.daemon.call(Method::PUT, &self.path(route), &[], Some(body))?.into_body())
    }

    pub fn delete<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        Ok(self.daemon.call(Method::DELETE, &self.path(route), &[], None::<()>)?.into_body())
    }
}

fn read_manifest(path: Option<String>) -> Option<Manifest> {
    serde_json::from_slice(&std::fs::read(path?).ok()?).ok()
}

/// The manifest of the agent that is running this command, if one is.
pub fn own_manifest() -> Option<Manifest> {
    read_manifest(variable(MANIFEST_VARIABLE))
}

/// What the flags select, before the daemon has been asked.
pub enum Selected {
    Agent(Target),
    Session(Daemon, Session),
}

impl Selector {
    fn check(&self, address: &Address) -> Result<()> {
        let flags = [
            ("--current-session", self.current_session),
            ("--target-tmux-session", self.target_tmux_session.is_some()),
            ("--agent-id", self.agent_id.is_some()),
            ("--agent-name", self.agent_name.is_some()),
        ];
        let given: Vec<_> =
            flags.iter().filter(|(_, given)| *given).map(|(flag, _)| *flag).collect();
        let daemon_flag = address
            .pair_port
            .map(|_| "--pair-port")
            .or(address.pair_url.as_ref().map(|_| "--pair-url"));
        Err(bad_usage(match (&given[..], daemon_flag) {
            ([one, other, ..], _) => {
                format!("{one} cannot be combined with {other}: each selects an agent by itself.")
            }
            (["--agent-id" | "--agent-name"], _) | (_, None) => return Ok(()),
            ([one], Some(flag)) => {
                format!("{one} cannot be combined with {flag}: a session names its own daemon.")
            }
            ([], Some(flag)) => format!("{flag} needs --agent-id or --agent-name."),
        }))
    }

    pub fn select(self, address: &Address) -> Result<Selected> {
        self.check(address)?;
        if let Some(reference) = self.agent_id.or(self.agent_name) {
            return Target::named(address, reference).map(Selected::Agent);
        }
        let session = match self.target_tmux_session {
            Some(name) => Session::named(&name),
            None => {
                match (Session::current(), variable(AGENT_ID_VARIABLE), variable(MANIFEST_VARIABLE))
                {
                    (Some(session), None, None) => session,
                    (None, None, None) if self.current_session => {
                        return Err(bad_usage("--current-session works only inside tmux."));
                    }
                    (None, None, None) => {
                        return Err(bad_usage(
                            "Outside tmux, name the agent with --agent-name, --agent-id or --target-tmux-session.",
                        ));
                    }
                    // An agent's own variables stay true when its pane is moved to another session.
                    (session, agent_id, manifest_path) => {
                        Session { agent_id, manifest_path, ..session.unwrap_or_default() }
                    }
                }
            }
        };
        Ok(match read_manifest(session.manifest_path.clone()) {
            Some(manifest) => Selected::Session(
                Daemon::at(&manifest.api_base_url),
                Session { agent_id: Some(manifest.agent_id), manifest_path: None, ..session },
            ),
            None => Selected::Session(address.connect()?, session),
        })
    }

    pub fn resolve(self, address: &Address) -> Result<Target> {
        match self.select(address)? {
            Selected::Agent(target) => Ok(target),
            Selected::Session(daemon, session) => {
                let reference = registered(&daemon, &session)?.with_context(|| {
                    let name = &session.name;
                    format!("The tmux session `{name}` has no agent. `houmao agents gateway attach --target-tmux-session {name}` adopts a CLI that runs there.")
                })?;
                Ok(Target { daemon, reference })
            }
        }
    }
}

/// The id of a session's agent. The daemon's records settle what the session does not say.
fn registered(daemon: &Daemon, session: &Session) -> Result<Option<String>> {
    if session.agent_id.is_some() && session.manifest_path.is_none() {
        return Ok(session.agent_id.clone());
    }
    let Fleet { agents } = daemon.get("/houmao/fleet")?;
    let by_id = agents.iter().find(|agent| session.agent_id.as_ref() == Some(&agent.agent_id));
    let by_name = agents.iter().find(|agent| {
        agent.tmux_session_name.as_ref() == Some(&session.name)
            && (session.socket.is_none() || agent.tmux_socket == session.socket)
    });
    Ok(by_id.or(by_name).map(|agent| agent.agent_id.clone()))
}
