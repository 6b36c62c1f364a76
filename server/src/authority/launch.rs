//! Checking a launch and turning it into the program that a pane runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use houmao_api::activity::{Activity, AgentState};
use houmao_api::agent::Launch;
use houmao_api::contract::LastTurn;
use houmao_api::mail::{DOMAIN, OPERATOR};
use uuid::Uuid;

use super::Daemon;
use super::agent::{Agent, Standing};
use super::dispatcher::condition;
use super::manner::is_a_word;
use super::repository::session_names;
use super::store::agents::Record;
use crate::http::{ApiError, ApiResult};
use crate::provider::{
    Invocation, LaunchContext, Profile, Provider, check_prompt, fill, take_option,
};
use crate::run::{Program, RunDir, inherited_environment, write_json};
use crate::tmux::check_panes;

const LONGEST_NAME: usize = 64;
/// Linux's limit on one argument or variable, and a safe one on all of them together.
const LONGEST_ARGUMENT: usize = 128 * 1024 - 1;
const LONGEST_COMMAND: usize = 1 << 20;

/// A launch that has passed the checks that need no agent.
pub struct Plan {
    pub launch: Launch,
    provider: &'static Provider,
    profile: Profile,
    launcher: PathBuf,
    env: BTreeMap<String, String>,
}

pub fn refused(error: anyhow::Error) -> ApiError {
    ApiError::invalid("invalid_launch", format!("{error:#}"))
}

pub fn is_a_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(allowed)
}

pub fn check_name(name: &str) -> Result<()> {
    ensure!(
        is_a_name(name),
        "An agent's name is 1 to {LONGEST_NAME} letters, digits, `_` and `-`, and begins with a letter or digit."
    );
    let name = name.to_lowercase();
    ensure!(
        name != OPERATOR && !name.starts_with("houmao-") && !name.starts_with("houmao_"),
        "The name `operator`, and names that begin with `houmao-` or `houmao_`, are reserved."
    );
    Ok(())
}

pub fn environment(launch: &Launch) -> BTreeMap<String, String> {
    let inherited = inherited_environment()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    inherited.chain(launch.env.clone()).collect()
}

impl Plan {
    pub fn check(mut launch: Launch, overrides: &Path) -> Result<Self> {
        let provider = Provider::named(&launch.tool)?;
        launch.tool = provider.name.into();
        let (profile, _) = provider.profile(overrides)?;

        let directory = &launch.working_directory;
        ensure!(
            directory.starts_with('/'),
            "The working directory `{directory}` is not an absolute path."
        );
        ensure!(
            Path::new(directory).is_dir(),
            "The working directory `{directory}` is not an existing directory."
        );
        if let Some(name) =
            launch.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0']))
        {
            anyhow::bail!("`{name}` is not a valid name for an environment variable.");
        }
        launch.tmux.as_ref().map(check_panes).transpose()?;
        ensure!(
            launch.mcps.is_empty() || provider.adapter.takes_mcps(),
            "This tool has no way to take `mcps`."
        );
        ensure!(
            launch.launcher_config.is_empty() || provider.adapter.takes_config(),
            "This tool has no way to take a `launcher_config`."
        );
        ensure!(
            launch.resume.as_deref().is_none_or(is_a_word),
            "`resume` is not the id of a conversation."
        );
        if let Some(Err(why)) = launch.first_prompt.as_deref().map(check_prompt) {
            anyhow::bail!("`first_prompt`: {}", why.problem.detail);
        }
        let env = environment(&launch);
        if launch.is_headless() {
            let rules = profile.headless.as_ref().context("This tool has no headless mode.")?;
            // Each turn names its own model, and some CLIs refuse to be told twice.
            launch.model =
                take_option(&mut launch.launcher_args, &["--model", "-m"]).or(launch.model);
            launch
                .reasoning_level
                .map(|level| rules.effort(launch.model.as_deref(), level))
                .transpose()?;
            let silence = launch.silence_timeout_seconds;
            ensure!(
                silence.is_none_or(|seconds| seconds > 0.0 && seconds <= 1e7),
                "`silence_timeout_seconds` is above 0 and at most 10000000."
            );
        } else {
            let has_neither =
                launch.reasoning_level.is_none() && launch.silence_timeout_seconds.is_none();
            ensure!(
                has_neither,
                "A reasoning level and a silence timeout are for a headless agent."
            );
        }

        let name = launch.launcher.as_ref().or(profile.launcher.as_ref());
        let name = name.context("The generic tool needs a `launcher`: the program to run.")?;
        let launcher = which::which_in(name, env.get("PATH"), directory).ok().with_context(|| {
            let install = profile.install.as_ref().filter(|_| launch.launcher.is_none());
            let install = install.map_or("Install it".into(), |command| format!("Install it with `{command}`"));
            format!("The launcher `{name}` is not an executable on the PATH. {install}, or give its path with `--launcher`.")
        })?;
        Ok(Self { launch, provider, profile, launcher, env })
    }

    /// Fills a new run's folder.
    pub fn prepare(
        mut self,
        daemon: &Daemon,
        agent_id: &str,
        run: &RunDir,
        token: &str,
    ) -> Result<()> {
        let ours =
            daemon.identity_variables(agent_id).into_iter().chain([("HOUMAO_TOKEN", token.into())]);
        self.env.extend(ours.map(|(name, value)| (name.into(), value)));
        // So that the agent can run `houmao`, which is installed beside the daemon.
        let programs =
            daemon.houmaod.with_file_name("").components().as_path().display().to_string();
        if let Some(path) = self
            .env
            .get_mut("PATH")
            .filter(|path| !path.split(':').any(|folder| folder == programs))
        {
            *path = format!("{path}:{programs}");
        }
        let Self { mut launch, provider, profile, launcher, mut env } = self;
        // A wrapper's own words, as in `ccc work`, come before any option.
        let words = launch.launcher_args.iter().take_while(|word| !word.starts_with('-')).count();
        let leading: Vec<_> = launch.launcher_args.drain(..words).collect();
        let context = LaunchContext {
            launch: &launch,
            env: &env,
            profile: &profile,
            run,
            houmaod: &daemon.houmaod,
        };
        let Invocation { arguments, env: more } = provider.adapter.invocation(&context)?;
        env.extend(more);
        let resume = launch
            .resume
            .as_ref()
            .filter(|_| !launch.is_headless())
            .map(|id| fill(&profile.resume, id));
        let args = [resume.unwrap_or_default(), arguments].concat();

        let variables: Vec<_> = env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let words = || leading.iter().chain(&args).chain(&variables);
        ensure!(
            !words().any(|word| word.contains('\0')),
            "An argument or a variable contains a NUL character."
        );
        ensure!(
            words().all(|word| word.len() <= LONGEST_ARGUMENT)
                && words().map(|word| word.len() + 9).sum::<usize>() <= LONGEST_COMMAND,
            "The launcher's arguments and variables have a limit of {LONGEST_ARGUMENT} bytes each and \
             {LONGEST_COMMAND} in all. Some tools take their system prompt as an argument."
        );
        write_json(
            &run.program(),
            &Program {
                path: launcher,
                leading,
                args,
                env,
                directory: launch.working_directory.into(),
            },
        )
    }
}

impl Daemon {
    /// Launches a new agent, or a stopped one again under the same id.
    pub(super) async fn launch(self: &Arc<Self>, launch: Launch) -> ApiResult<Activity> {
        let plan = check_name(&launch.agent_name)
            .and_then(|()| Plan::check(launch, &self.overrides))
            .map_err(refused)?;
        let agent = self.reserve(&plan.launch, None);
        agent.ask(|dispatcher| Box::pin(dispatcher.launch(plan))).await?;
        Ok(agent.standing().activity())
    }

    pub(super) fn reserve(
        self: &Arc<Self>,
        launch: &Launch,
        file: Option<(&Path, &str)>,
    ) -> Arc<Agent> {
        let (id, name) = (Uuid::new_v4().simple().to_string(), launch.agent_name.clone());
        // Another repository may have an agent of the same name.
        let mailbox = match file {
            Some((_, file_id)) => format!(
                "{}.{id:.6}",
                session_names(&name, Some(file_id))[0].trim_start_matches("agent-")
            ),
            None => name.clone(),
        };
        let record = Record {
            id,
            name,
            repository: file.map(|(root, _)| root.display().to_string()),
            file_id: file.map(|(_, file_id)| file_id.into()),
            mail_address: format!("{}@{DOMAIN}", mailbox.to_lowercase()),
            epoch: 0,
            launch: launch.clone(),
            run: None,
            adopted: false,
            gateway: Default::default(),
        };
        self.fleet.reserve(record, |record| {
            let standing = Standing {
                record: record.into(),
                condition: condition(AgentState::Stopped, "it has not been launched"),
                last_turn: LastTurn::default(),
                care: Default::default(),
                tokens: Default::default(),
                queued: 0,
                active: Vec::new(),
                worker: None,
            };
            Agent::start(self, standing)
        })
    }
}
