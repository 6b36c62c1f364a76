//! From an agent file to a launch.

use std::path::{Path, PathBuf};

use houmao_api::agent::{Launch, Panes};
use houmao_api::files::Fault;
use serde_json::{Map, Value};

use super::{AgentFile, Context, MAIN};
use crate::provider::Provider;

/// The defaults of `main`: its directory, its launcher and that launcher's arguments.
pub const MAIN_VARIABLES: [&str; 3] = [
    "AGENT_MANAGER_MAIN_WORKSPACE",
    "AGENT_MANAGER_MAIN_LAUNCHER",
    "AGENT_MANAGER_MAIN_LAUNCHER_ARGS",
];

impl AgentFile {
    fn main_default(&self, variable: usize, context: &Context) -> Option<String> {
        context
            .get(MAIN_VARIABLES[variable])
            .filter(|value| self.file_id == MAIN && !value.trim().is_empty())
    }

    pub fn working_directory(&self, context: &Context) -> Option<PathBuf> {
        let workspace = || {
            context
                .root
                .ancestors()
                .find(|folder| folder.ends_with("projects"))
                .and_then(Path::parent)
                .unwrap_or(&context.root)
                .into()
        };
        let named = self.front.working_directory.clone().or_else(|| self.main_default(0, context));
        named
            .map(|named| context.path(&named, &context.root))
            .or_else(|| (self.file_id == MAIN).then(workspace))
    }

    /// A path, or a name to find on the PATH.
    pub fn launcher(&self, context: &Context) -> String {
        let named = self.front.launcher.clone().or_else(|| self.main_default(1, context));
        let named = context.expand(
            named.as_deref().unwrap_or(if self.file_id == MAIN { "codex" } else { "" }).trim(),
        );
        match named.as_str() {
            path if path.contains('/') => context.path(path, &context.root).display().to_string(),
            "claude-code" | "claude_code" => "claude".into(),
            _ => named,
        }
    }

    pub fn launcher_args(&self, context: &Context) -> Vec<String> {
        let default =
            || shlex::split(&self.main_default(2, context).filter(|_| self.path.is_none())?);
        let arguments = self.front.launcher_args.clone().or_else(default).unwrap_or_default();
        arguments
            .iter()
            .map(|argument| context.expand(argument))
            .filter(|argument| !argument.is_empty())
            .collect()
    }

    /// By the `provider` key, the launcher's file name, then its folders below the root.
    pub fn tool(&self, context: &Context) -> String {
        let launcher = PathBuf::from(self.launcher(context));
        let below_root =
            launcher.strip_prefix(&context.root).ok().or(launcher.file_name().map(Path::new));
        let mut names = below_root
            .into_iter()
            .flat_map(|path| path.iter().rev())
            .filter_map(|name| name.to_str());
        match &self.front.provider {
            Some(named) => Provider::suggested_by(named)
                .map_or(named.trim().into(), |provider| provider.name.into()),
            None => names
                .find_map(Provider::suggested_by)
                .map_or("generic", |provider| provider.name)
                .into(),
        }
    }

    fn panes(&self) -> Result<Option<Panes>, Fault> {
        let Some(tmux) = self
            .front
            .tmux
            .as_ref()
            .filter(|tmux| tmux.layout.is_some() || tmux.target_pane.is_some())
        else {
            return Ok(None);
        };
        let (layout, target) =
            tmux.layout.clone().zip(tmux.target_pane.as_ref()).ok_or_else(|| {
                self.fault("`tmux.layout` and `tmux.target_pane` need each other")
            })?;
        let steps = target.to_string();
        let steps = steps
            .split(['.', '/', ','])
            .map(|step| step.trim_matches(['"', '[', ']', ' ']).parse());
        let target_pane = steps.collect::<Result<_, _>>().map_err(|_| {
            self.fault(format!("`target_pane` is {target}, and not a path such as \"1.0\""))
        })?;
        Ok(Some(Panes { layout, target_pane }))
    }

    /// `directory` replaces the file's own.
    pub fn launch(
        &self,
        context: &Context,
        directory: Option<PathBuf>,
        warnings: &mut Vec<String>,
    ) -> Result<Launch, Fault> {
        let directory = directory
            .or_else(|| self.working_directory(context))
            .ok_or_else(|| self.fault("it needs a `working_directory`"))?;
        let (tool, launcher) = (
            self.tool(context),
            Some(self.launcher(context)).filter(|launcher| !launcher.is_empty()),
        );
        let mut takes = |what: &str,
                         given: &Option<Map<String, Value>>,
                         is_taken: fn(&Provider) -> bool| {
            let given = given.clone().unwrap_or_default();
            if given.is_empty() || Provider::named(&tool).is_ok_and(is_taken) {
                return given
                    .into_iter()
                    .map(|(key, value)| (key, context.expand_all(&value)))
                    .collect();
            }
            warnings.push(format!("`{what}` is ignored, because {tool} has no way to take it."));
            Map::new()
        };
        let mcps = takes("mcps", &self.front.mcps, |provider| provider.adapter.takes_mcps());
        let mut launcher_config =
            takes("launcher_config", &self.front.launcher_config, |provider| {
                provider.adapter.takes_config()
            });
        for (_, value) in launcher_config
            .iter_mut()
            .filter(|(key, _)| key.ends_with("_file") || key.ends_with("_path"))
        {
            if let Value::String(path) = value {
                *path = context.path(path, &directory).display().to_string();
            }
        }
        let mut env = context.passed.clone();
        env.retain(|name, _| {
            self.variables.contains(name) || name == "PATH" || name == "REPO_ROOT"
        });
        if let Some((path, home)) = context.get("PATH").zip(context.get("HOME")) {
            env.insert(
                "PATH".into(),
                format!("{home}/.local/bin:{home}/bin:{path}:{home}/.opencode/bin"),
            );
        }
        Ok(Launch {
            agent_name: self.name.clone(),
            working_directory: directory.display().to_string(),
            launcher: Some(launcher.unwrap_or(tool.clone())).filter(|launcher| *launcher != tool),
            launcher_args: self.launcher_args(context),
            system_prompt: self.system_prompt(context, warnings),
            tmux: self.panes()?,
            tool,
            env,
            mcps,
            launcher_config,
            ..Launch::default()
        })
    }
}
