use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use houmao_api::activity::{Activity, AgentState, Milestone};
use houmao_api::agent::{Launch, Transport};

use super::fleet::{attach_command, headline, what_it_shows};
use super::requests::reach;
use crate::daemon::{Address, Daemon};
use crate::input::positive_seconds;
use crate::output::Output;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Arguments {
    /// Letters, digits, `_` and `-`. A stopped agent's name launches it again, with its history
    name: String,
    /// claude, codex, gemini, opencode, droid, or generic for any other interactive program
    #[arg(long)]
    tool: String,
    /// Run each turn as a process of its own, with no TUI
    #[arg(long)]
    headless: bool,
    /// The reasoning preset of a headless agent's turns, from 1 up
    #[arg(long, value_name = "LEVEL", requires = "headless")]
    reasoning_level: Option<u32>,
    /// End a headless turn that prints nothing for this long [default: 1800]
    #[arg(long, value_name = "SECONDS", requires = "headless", value_parser = positive_seconds)]
    silence_timeout: Option<f64>,
    /// Where it works [default: here]
    #[arg(long, value_name = "DIR")]
    working_dir: Option<PathBuf>,
    /// The program to run, by path or by name on your PATH [default: the tool's own]
    #[arg(long, value_name = "PROGRAM")]
    launcher: Option<String>,
    /// A variable for this agent alone. A bare NAME passes your value, and keeps it out of `ps`
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// The model, by the CLI's own name for it
    #[arg(long)]
    model: Option<String>,
    /// Text to append to the CLI's system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system_prompt: Option<String>,
    /// The same, from a file
    #[arg(long, value_name = "FILE", conflicts_with = "system_prompt")]
    system_prompt_file: Option<PathBuf>,
    /// Accept the folder-trust dialog at start-up, and no other
    #[arg(long)]
    trust: bool,
    /// Return at once, and not when the agent has started
    #[arg(long)]
    no_wait: bool,
    /// Arguments for the launcher
    #[arg(last = true, value_name = "ARGS")]
    launcher_args: Vec<String>,
}

impl Arguments {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let (target, no_wait) = (Target::named(address, self.name.clone())?, self.no_wait);
        let activity: Activity =
            target.daemon.post("/houmao/agents", self.launch(&target.daemon)?)?;
        report_start(
            &Target { reference: activity.agent_id.clone(), ..target },
            activity,
            !no_wait,
            out,
        )
    }

    fn launch(self, daemon: &Daemon) -> Result<Launch> {
        let mut env = daemon.variables([]).unwrap_or_default();
        env.retain(|name, _| name == "PATH");
        for setting in self.env {
            let (name, value) = match setting.split_once('=') {
                Some((name, value)) => (name, value.into()),
                None => (
                    &*setting,
                    std::env::var(&setting).with_context(|| format!("--env {setting}"))?,
                ),
            };
            env.insert(name.into(), value);
        }
        let read = |path: PathBuf| {
            std::fs::read_to_string(&path)
                .with_context(|| format!("Cannot read {}", path.display()))
        };
        let from_file = self.system_prompt_file.map(read).transpose()?;
        let launcher = self
            .launcher
            .map(|it| if it.contains('/') { daemon.path_of(it.as_ref()) } else { Ok(it) });
        Ok(Launch {
            agent_name: self.name,
            tool: self.tool,
            working_directory: daemon.path_of(&self.working_dir.unwrap_or(".".into()))?,
            transport: self.headless.then_some(Transport::Headless),
            reasoning_level: self.reasoning_level,
            silence_timeout_seconds: self.silence_timeout,
            launcher: launcher.transpose()?,
            launcher_args: self.launcher_args,
            env,
            model: self.model,
            system_prompt: self.system_prompt.or(from_file),
            trust: self.trust,
            ..Launch::default()
        })
    }
}

pub fn report_start(
    target: &Target,
    mut activity: Activity,
    wait: bool,
    out: Output,
) -> Result<()> {
    if wait {
        activity = reach(target, Milestone::Started, None, out)?;
    }
    let Activity { agent_name: name, condition, .. } = &activity;
    if !matches!(condition.state, AgentState::Starting | AgentState::Ready | AgentState::Working) {
        out.say(&activity, "")?;
        let relaunch = activity.outlook.relaunch_at.map(|_| format!("\n\nIt is relaunched, ever more slowly, until it works or you run `houmao stop {name}`."));
        bail!(
            "{}{}{}",
            headline(&activity),
            what_it_shows(&activity),
            relaunch.unwrap_or_default()
        );
    }
    let text = format!(
        "{name} is {}.\n  Prompt it:  houmao send {name:?} \"...\" --wait\n  Watch it:   {}",
        condition.state,
        attach_command(&activity).unwrap_or_default()
    );
    out.say(&activity, &text)
}
