//! Making an agent of a CLI that someone else started.

use std::path::Path;
use std::sync::Arc;

use houmao_api::agent::Launch;
use houmao_api::attach::Adoption;

use super::Daemon;
use super::agent::Agent;
use super::launch::{check_name, refused};
use crate::http::{ApiError, ApiResult};
use crate::process::Process;
use crate::provider::Provider;
use crate::tmux::{FoundPane, Tmux};

/// A prompt would be a command to these, so one is adopted only by name.
const SHELLS: [&str; 12] =
    ["sh", "bash", "dash", "zsh", "fish", "ksh", "csh", "tcsh", "nu", "ssh", "houmao", "houmaod"];

pub struct Foundling {
    pub launch: Launch,
    pub pane: FoundPane,
    pub process: Process,
}

fn is_a_shell(process: &Process) -> bool {
    process.names().first().is_some_and(|name| SHELLS.contains(&name.as_str()))
}

/// The program that has a pane's keyboard: the process that is a known CLI, else the first.
fn occupant(pane: &FoundPane) -> Option<(Process, Option<&'static Provider>)> {
    let foreground: Vec<_> =
        Process::find(pane.pid)?.family().into_iter().filter(Process::has_the_keyboard).collect();
    let known = foreground.iter().find_map(|process| {
        let provider = process.names().iter().find_map(|name| Provider::of_program(name))?;
        Some((process.clone(), Some(provider)))
    });
    known.or(Some((foreground.into_iter().next()?, None)))
}

fn choose(panes: Vec<FoundPane>, adoption: &Adoption) -> ApiResult<Foundling> {
    let session = &adoption.tmux_session_name;
    let asked = adoption.tool.as_deref().map(Provider::named).transpose().map_err(refused)?;
    let mut found: Vec<_> =
        panes.into_iter().filter_map(|pane| Some((occupant(&pane)?, pane))).collect();
    // A known CLI comes before another program, and that before a shell or a gateway.
    let rank = |((process, provider), _): &((Process, Option<&Provider>), _)| {
        (provider.is_some(), !is_a_shell(process))
    };
    let best = found.iter().map(rank).max();
    found.retain(|candidate| Some(rank(candidate)) == best);
    if found.len() > 1 {
        found.retain(|(_, pane)| pane.is_active);
    }
    let Some(((process, provider), pane)) = found.pop() else {
        let detail = format!(
            "It is not clear which pane of `{session}` to adopt. Make the CLI's pane the active one."
        );
        return Err(ApiError::conflict("no_cli", detail));
    };
    let program = process.names().into_iter().next().unwrap_or_default();
    let tool = match asked.or(provider) {
        Some(provider) => provider.name,
        None if is_a_shell(&process) => {
            let detail = format!(
                "The session `{session}` runs `{program}` and no agent CLI. Start one there, or pass `--tool generic` to send it commands."
            );
            return Err(ApiError::conflict("no_cli", detail));
        }
        None => "generic",
    };
    let working_directory = process.directory().unwrap_or("/".into());
    Ok(Foundling {
        launch: Launch {
            tool: tool.into(),
            working_directory,
            launcher: Some(program),
            ..Launch::default()
        },
        pane,
        process,
    })
}

impl Daemon {
    pub(super) async fn adopt(self: &Arc<Self>, adoption: Adoption) -> ApiResult<Arc<Agent>> {
        // One at a time, so that two calls for a session make one agent.
        let _alone = self.adopting.lock().await;
        let session = &adoption.tmux_session_name;
        let tmux = adoption
            .tmux_socket
            .as_ref()
            .map_or(self.tmux.clone(), |socket| Tmux::At(Path::new(socket).into()));
        let panes = tmux
            .panes_of(session)
            .await
            .map_err(|error| ApiError::unavailable(format!("{error:#}.")))?;
        if panes.is_empty() {
            return Err(ApiError::not_found(
                "no_such_session",
                format!("tmux has no session named `{session}`."),
            ));
        }
        let ours = self.fleet.all().into_iter().find(|agent| {
            let standing = agent.standing();
            standing
                .record
                .pane()
                .is_some_and(|ours| panes.iter().any(|pane| pane.address.tag == ours.tag))
        });
        let has_come_to_an_end = |agent: &Arc<Agent>| {
            agent.standing().record.adopted && !agent.standing().condition.state.is_running()
        };
        let agent = match ours {
            Some(agent) if !has_come_to_an_end(&agent) => agent,
            earlier => {
                let mut foundling = choose(panes, &adoption)?;
                if earlier.is_none() && !foundling.pane.address.tag.is_empty() {
                    return Err(ApiError::conflict(
                        "not_ours",
                        format!("The CLI in `{session}` is an agent of another daemon."),
                    ));
                }
                foundling.launch.agent_name = earlier.map_or_else(
                    || self.name_after(session),
                    |it| it.standing().record.name.clone(),
                );
                let agent = self.reserve(&foundling.launch, None);
                agent.ask(|dispatcher| Box::pin(dispatcher.adopt(foundling))).await?;
                agent
            }
        };
        agent.ask(|dispatcher| Box::pin(dispatcher.attach(adoption.attach))).await?;
        Ok(agent)
    }

    /// A valid name that no agent has, other than one that was adopted and has ended.
    fn name_after(&self, session: &str) -> String {
        let name = format!(
            "{:.56}",
            session
                .replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
                .trim_matches(['-', '_'])
        );
        let name = if check_name(&name).is_ok() { name } else { "adopted".into() };
        let is_free = |name: &String| match self.fleet.resolve(name) {
            Ok(agent) => {
                agent.standing().record.adopted && !agent.standing().condition.state.is_running()
            }
            Err(error) => error.problem.agent_ids.is_empty(),
        };
        [name.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{name}-{number}")))
            .find(is_free)
            .unwrap_or(name)
    }
}
