//! Agents that files define: finding them, and starting an agent again as it is defined.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use houmao_api::activity::AgentState;
use houmao_api::agent::Launch;
use houmao_api::files::{Definition, Fault, Start};
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::Daemon;
use super::agent::Agent;
use super::launch::{Plan, check_name, refused};
use super::store::agents::Record;
use crate::agent_files::{self, AgentFile, Context, MAIN};
use crate::http::{ApiError, ApiResult};
use crate::provider::Provider;
use crate::run::write_private;

/// How long a CLI gets to show that it cannot resume a conversation.
const RESUME_PATIENCE: Duration = Duration::from_secs(30);
const NAMES_LISTED: usize = 30;

pub fn broken(fault: Fault) -> ApiError {
    ApiError::invalid("invalid_agent_file", format!("{fault}."))
}

/// Whether to start an agent that is running, and in which conversation.
#[derive(Clone, Copy)]
pub struct Occasion {
    pub even_if_running: bool,
    pub resume: bool,
}

impl Record {
    /// `None` for an agent from `launch`.
    pub fn file(&self) -> Option<(&Path, Result<AgentFile, Fault>)> {
        let (root, file_id) = (Path::new(self.repository.as_ref()?), self.file_id.as_ref()?);
        let gone = || {
            Err(agent_files::fault(
                &root.join("agents"),
                None,
                format!("it no longer has {file_id}"),
            ))
        };
        Some((root, agent_files::read_one(root, file_id).unwrap_or_else(gone)))
    }
}

/// The names for an agent's session, best first.
pub fn session_names(name: &str, file_id: Option<&str>) -> Vec<String> {
    let key =
        file_id.map(|id| agent_files::key(id).replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
    check_name(name)
        .is_ok()
        .then(|| name.to_owned())
        .into_iter()
        .chain(key)
        .map(|name| format!("agent-{name}"))
        .collect()
}

impl Daemon {
    /// The caller's repository comes first, and an agent there need not have been used before.
    pub(super) async fn find(
        self: &Arc<Self>,
        reference: &str,
        repository: Option<&Path>,
    ) -> ApiResult<Arc<Agent>> {
        let known = self.fleet.resolve(reference);
        let mut defined = Vec::new();
        if let Some(root) = repository.filter(|_| self.fleet.by_id(reference).is_none()) {
            if let Some(agent) = self.fleet.within(root, reference) {
                return Ok(agent);
            }
            let was_launched =
                known.as_ref().is_ok_and(|agent| agent.standing().record.file_id.is_none());
            match agent_files::find(root, reference).transpose().map_err(broken)? {
                Some(file) if file.path.is_some() || !was_launched => {
                    return self.register(root, &file).await;
                }
                _ if known.is_err() && root.join("agents").is_dir() => {
                    defined = agent_files::read_all(root)
                }
                _ => {}
            }
        }
        known.map_err(|mut error| {
            if error.problem.agent_ids.is_empty() {
                let launched =
                    self.fleet.all().into_iter().map(|agent| agent.standing().record.name.clone());
                let defined = defined
                    .into_iter()
                    .map(|(id, file)| file.map_or(format!("{id} (broken)"), |file| file.name));
                let names =
                    Vec::from_iter(std::collections::BTreeSet::from_iter(defined.chain(launched)));
                error.problem.detail += &match names.len() {
                    0 => " There are none yet: see `houmao launch` and `houmao init`.".into(),
                    1..=NAMES_LISTED => format!(" The agents are: {}.", names.join(", ")),
                    _ => format!(
                        " The agents are: {}, and more in `houmao list`.",
                        names[..NAMES_LISTED].join(", ")
                    ),
                };
            }
            error
        })
    }

    /// Gives a file's agent its id and mailbox, if it has none yet.
    pub(super) async fn register(
        self: &Arc<Self>,
        root: &Path,
        file: &AgentFile,
    ) -> ApiResult<Arc<Agent>> {
        let context = Context::new(root, None);
        let working_directory =
            file.working_directory(&context).unwrap_or(root.into()).display().to_string();
        let launch = Launch {
            agent_name: file.name.clone(),
            tool: file.tool(&context),
            working_directory,
            ..Launch::default()
        };
        let (agent, name) = (self.reserve(&launch, Some((root, &file.file_id))), file.name.clone());
        agent.ask(|dispatcher| Box::pin(dispatcher.register(name))).await.map(|()| agent)
    }

    pub(super) fn describe(&self, file: AgentFile, context: &Context) -> Definition {
        let agent = self.fleet.by_file(&context.root, &file.file_id);
        let standing = agent.as_ref().map(|agent| agent.standing());
        let session = standing
            .as_ref()
            .and_then(|standing| standing.record.pane().map(|pane| pane.session_name.clone()));
        Definition {
            description: context
                .expand(file.front.description.as_deref().unwrap_or_default().trim()),
            enabled: file.is_enabled(),
            tool: file.tool(context),
            working_directory: file
                .working_directory(context)
                .map(|path| path.display().to_string()),
            launcher: file.launcher(context),
            launcher_args: file.launcher_args(context),
            skills: file.skills(context),
            agent_id: agent.as_ref().map(|agent| agent.id.clone()),
            state: standing.map_or(AgentState::Stopped, |standing| standing.condition.state),
            tmux_session_name: session
                .unwrap_or_else(|| session_names(&file.name, Some(&file.file_id)).swap_remove(0)),
            path: file.path.map(|path| path.display().to_string()),
            variables: file.variables.into_iter().collect(),
            file_id: file.file_id,
            name: file.name,
        }
    }

    pub(super) fn launch_of(
        &self,
        file: &AgentFile,
        context: &Context,
        directory: Option<PathBuf>,
        warnings: &mut Vec<String>,
    ) -> ApiResult<Launch> {
        let mut launch = file.launch(context, directory, warnings).map_err(broken)?;
        let key = Provider::named(&launch.tool).map_err(refused)?.adapter.instructions_key();
        if let Some(key) =
            key.filter(|key| file.file_id == MAIN && !launch.launcher_config.contains_key(*key))
        {
            let path = self.state.root().join("main-instructions.md");
            write_private(&path, include_bytes!("../agent_files/main-instructions.md"))?;
            launch.launcher_config.insert(key.into(), path.display().to_string().into());
        }
        Ok(launch)
    }

    /// Starts an agent as its file says now, or else as it was launched. Returns any warnings.
    pub(super) async fn start(
        self: &Arc<Self>,
        agent: &Arc<Agent>,
        start: Start,
        even_if_running: bool,
    ) -> ApiResult<Vec<String>> {
        let (record, mut warnings) = (agent.standing().record.clone(), Vec::new());
        let name = &record.name;
        let mut launch = match block_in_place(|| record.file()) {
            Some((root, file)) => {
                let (file, context) = (file.map_err(broken)?, Context::new(root, start.env));
                if !file.is_enabled() {
                    let detail = format!(
                        "The agent `{name}` is disabled. Set `enabled: true` in {}.",
                        file.fault("").path
                    );
                    return Err(ApiError::conflict("disabled", detail));
                }
                if even_if_running || !agent.standing().condition.state.is_running() {
                    self.approve(&file, &context).await?;
                }
                self.launch_of(
                    &file,
                    &context,
                    start.working_directory.map(PathBuf::from),
                    &mut warnings,
                )?
            }
            None if record.adopted => {
                return Err(ApiError::conflict(
                    "adopted",
                    format!("`{name}` was adopted. Start its CLI yourself, and attach again."),
                ));
            }
            None => Launch {
                working_directory: start
                    .working_directory
                    .unwrap_or(record.launch.working_directory.clone()),
                ..record.launch.clone()
            },
        };
        launch.trust |= start.trust;
        self.run(agent, launch, Occasion { even_if_running, resume: !start.no_restore })
            .await
            .map(|()| warnings)
    }

    pub(super) async fn run(
        self: &Arc<Self>,
        agent: &Arc<Agent>,
        mut launch: Launch,
        occasion: Occasion,
    ) -> ApiResult<()> {
        let before = agent.standing().clone();
        let is_the_same = (&launch.tool, &launch.working_directory)
            == (&before.record.launch.tool, &before.record.launch.working_directory);
        launch.resume = before.condition.conversation_id.filter(|_| occasion.resume && is_the_same);
        // A program with no profile can take its role only as its first input.
        if before.record.file_id.is_some() && Provider::is_plain(&launch.tool) {
            launch.first_prompt = launch.system_prompt.take();
        }
        let plan = Plan::check(launch.clone(), &self.overrides).map_err(refused)?;
        agent
            .ask(move |dispatcher| Box::pin(dispatcher.start_again(plan, occasion.even_if_running)))
            .await?;

        let mut standing = agent.standing.subscribe();
        if launch.resume.is_some() {
            let started = timeout(
                RESUME_PATIENCE,
                standing.wait_for(|standing| standing.condition.state != AgentState::Starting),
            )
            .await;
            let is_lost = started.is_ok_and(|standing| {
                standing.is_ok_and(|it| {
                    it.condition.state == AgentState::Exited
                        && it.condition.conversation_id.is_none()
                })
            });
            if is_lost {
                agent.ask(|dispatcher| Box::pin(dispatcher.relaunch_now())).await?;
            }
        }
        Ok(())
    }
}
