//! `init` and `doctor`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use houmao_api::activity::{Activity, AgentState, Milestone};
use houmao_api::agent::Launch;
use houmao_api::contract::Done;
use houmao_api::files::{Diagnosis, Examination, Finding, Severity};
use serde_json::json;

use super::fleet::{headline, variables_of_all_files};
use super::requests::reach;
use crate::daemon::Address;
use crate::output::Output;
use crate::repository;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Init {
    /// The agent's name
    #[arg(default_value = "dev")]
    name: String,
    /// Its launcher: claude, codex, gemini, opencode, droid or a path
    #[arg(long, visible_alias = "tool", default_value = "claude")]
    launcher: String,
}

impl Init {
    pub fn run(self, out: Output) -> Result<()> {
        let folder = repository::root().context("The current directory is gone.")?.join("agents");
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("Cannot create {}", folder.display()))?;
        let is_free =
            |place: &std::path::PathBuf| !place.exists() && !place.with_extension("md").exists();
        let path = (1..)
            .map(|number| folder.join(format!("EMP_{number:04}")))
            .find(is_free)
            .unwrap_or_default()
            .with_extension("md");
        let (name, launcher) = (json!(self.name), json!(self.launcher));
        let text = format!(
            "---\nname: {name}\ndescription: Builds and fixes things in this repository\nworking_directory: ${{REPO_ROOT}}\n\
             launcher: {launcher}\nlauncher_args: []\nskills: []\n---\n\n\
             You work on this repository. Make one small change at a time, test it, and say what you did.\n"
        );
        std::fs::File::create_new(&path)?.write_all(text.as_bytes())?;
        out.say(
            &json!({"path": path}),
            &format!(
                "Wrote {}. Edit its role, then run `houmao start {}`.",
                path.display(),
                self.name
            ),
        )
    }
}

pub fn doctor(deep: bool, address: &Address, out: Output) -> Result<()> {
    let daemon = address.connect()?;
    let env = variables_of_all_files(&daemon)?;
    let mut diagnosis: Diagnosis = daemon.post("/houmao/doctor", Examination { env })?;
    for tool in diagnosis.installed.iter().filter(|_| deep) {
        let (severity, detail) = try_out(tool, address, out)
            .unwrap_or_else(|error| (Severity::Problem, format!("{error:#}")));
        diagnosis.findings.push(Finding { severity, subject: format!("{tool} screen"), detail });
    }
    let lines: Vec<_> = diagnosis
        .findings
        .iter()
        .map(|it| format!("{:8} {}: {}", it.severity, it.subject, it.detail))
        .collect();
    out.say(&diagnosis, &lines.join("\n"))?;
    let problems =
        diagnosis.findings.iter().filter(|finding| finding.severity == Severity::Problem).count();
    ensure!(problems == 0, "Problems found: {problems}.");
    Ok(())
}

/// Launches a CLI, sees what it starts with, and removes it. Nothing is typed.
fn try_out(tool: &str, address: &Address, out: Output) -> Result<(Severity, String)> {
    let target = Target::named(address, format!("doctor-{tool}-{}", std::process::id()))?;
    let working_directory = repository::root().unwrap_or_default().display().to_string();
    let launch = Launch {
        agent_name: target.reference.clone(),
        tool: tool.into(),
        working_directory,
        env: repository::variables([]),
        ..Launch::default()
    };
    target.daemon.post::<Activity>("/houmao/agents", launch)?;
    let started = reach(&target, Milestone::Started, Some(90.0), out);
    target.delete::<Done>("?force=true")?;
    let activity = started?;
    Ok(match (&activity.condition.dialog, activity.condition.state) {
        (_, AgentState::Ready) => (Severity::Ok, "Its ready screen is recognised.".into()),
        (Some(dialog), _) => (
            Severity::Warning,
            format!(
                "It starts with the `{}` dialog. Run `{tool}` here once and answer it.",
                dialog.rule
            ),
        ),
        _ => {
            let screen = activity.condition.screen.as_deref().unwrap_or_default();
            (
                Severity::Problem,
                format!(
                    "{} Run `{tool}` here to see why, or add a screen rule (docs/providers.md).\n{screen}",
                    headline(&activity)
                ),
            )
        }
    })
}
