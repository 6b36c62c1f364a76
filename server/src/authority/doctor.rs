//! Checking the machine and a repository. Each problem comes with its remedy.

use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use houmao_api::files::{Diagnosis, Finding, Severity};
use houmao_api::job::SessionMode;
use tokio::process::Command;

use super::Daemon;
use super::launch::Plan;
use super::scheduler::Crontab;
use crate::agent_files::{self, AgentFile, Context};
use crate::provider::PROVIDERS;

const OLDEST_TMUX: f64 = 3.3;

fn finding(severity: Severity, subject: &str, detail: impl Into<String>) -> Finding {
    Finding { severity, subject: subject.into(), detail: detail.into() }
}

async fn version(program: &str, flag: &str, path: Option<String>) -> Option<String> {
    let mut command = Command::new(program);
    command
        .arg(flag)
        .envs(path.map(|path| ("PATH", path)))
        .stdin(std::process::Stdio::null())
        .kill_on_drop(true);
    let output =
        tokio::time::timeout(Duration::from_secs(30), command.output()).await.ok()?.ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().into())
}

async fn tmux() -> Finding {
    let Some(version) = version("tmux", "-V", None).await else {
        return finding(
            Severity::Problem,
            "tmux",
            "It is not on the daemon's PATH. Install it, for example with `sudo apt install tmux`.",
        );
    };
    match version.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>() {
        Ok(number) if number < OLDEST_TMUX => finding(
            Severity::Problem,
            "tmux",
            format!("{version} is too old. Install {OLDEST_TMUX} or later."),
        ),
        _ => finding(Severity::Ok, "tmux", version),
    }
}

impl Daemon {
    pub(super) async fn examine(&self, context: &Context) -> Diagnosis {
        let daemon = format!(
            "{} at {}, with its state in {}",
            env!("CARGO_PKG_VERSION"),
            self.instance.api_base_url,
            self.instance.server_root
        );
        let mut diagnosis = Diagnosis {
            findings: vec![finding(Severity::Ok, "daemon", daemon), tmux().await],
            installed: Vec::new(),
        };
        let clis = PROVIDERS.iter().map(async |provider| {
            let profile = match provider.profile(&self.overrides) {
                Ok((profile, _)) => profile,
                Err(error) => {
                    return Some(finding(
                        Severity::Problem,
                        provider.name,
                        format!("{error:#}. Mend or delete that file."),
                    ));
                }
            };
            Some(match version(&profile.launcher?, "--version", context.get("PATH")).await {
                Some(version) => finding(Severity::Ok, provider.name, version),
                None => finding(
                    Severity::Warning,
                    provider.name,
                    format!("Not installed. If you want it: `{}`.", profile.install?),
                ),
            })
        });
        for cli in join_all(clis).await.into_iter().flatten() {
            diagnosis.installed.extend((cli.severity == Severity::Ok).then(|| cli.subject.clone()));
            diagnosis.findings.push(cli);
        }
        diagnosis.findings.extend(tokio::task::block_in_place(|| self.examine_files(context)));
        diagnosis.findings.extend(match Crontab::read(context).await {
            Ok(crontab) => crontab.has_block().then(|| finding(Severity::Warning, "crontab",
                "It has a block for this repository, so cron runs its jobs. `houmao schedule sync --remove-crontab` hands them to the daemon.")),
            Err(why) => Some(finding(Severity::Warning, "crontab", format!("{why:#}"))),
        });
        diagnosis
    }

    fn examine_files(&self, context: &Context) -> Vec<Finding> {
        let mut findings = Vec::new();
        if !context.root.join("agents").is_dir() {
            findings.push(finding(
                Severity::Warning,
                "agents",
                format!(
                    "{} has no agents/ folder. `houmao init` writes a first agent file.",
                    context.root.display()
                ),
            ));
        }
        for (file_id, file) in agent_files::read_all(&context.root) {
            match file {
                Ok(file) if file.path.is_none() => {}
                Ok(file) if !file.is_enabled() => {
                    findings.push(finding(Severity::Ok, &file_id, "It is disabled."))
                }
                Ok(file) => findings.extend(self.examine_file(&file, context)),
                Err(fault) => findings.push(finding(
                    Severity::Problem,
                    &file_id,
                    format!("{fault}. Mend that file."),
                )),
            }
        }
        findings
    }

    fn examine_file(&self, file: &AgentFile, context: &Context) -> Vec<Finding> {
        let (mut warnings, mut problems) = (Vec::new(), Vec::new());
        // The directory is checked apart, so that a missing one hides no other problem.
        match file.working_directory(context) {
            Some(directory) if directory.is_dir() => {}
            Some(directory) => problems.push(format!(
                "{} is not a directory. Create it, or change `working_directory`.",
                directory.display()
            )),
            None => problems
                .push("It has no `working_directory`. Add one, such as ${REPO_ROOT}.".into()),
        }
        match file.launch(context, Some(Path::new("/").into()), &mut warnings) {
            Ok(launch) => problems
                .extend(Plan::check(launch, &self.overrides).err().map(|why| format!("{why:#}"))),
            Err(fault) => problems.push(format!("{fault}.")),
        }
        problems.extend(
            file.job_faults(&file.jobs(context))
                .iter()
                .map(|fault| format!("{fault}. Mend that job.")),
        );
        let mode = file.front.heartbeat.as_ref().and_then(|it| it.session_mode.as_ref());
        let unknown =
            mode.filter(|mode| mode.trim().to_lowercase().parse::<SessionMode>().is_err());
        warnings.extend(unknown.map(|mode| {
            format!("`session_mode: {mode}` acts as `restore`. The others are `auto` and `fresh`.")
        }));
        let unset = file
            .variables
            .iter()
            .filter(|name| context.get(name).is_none() && !name.starts_with("AGENT_MANAGER_"));
        warnings.extend(unset.map(|name| {
            format!(
                "${{{name}}} is not set, so it stays as written. Export it if that is not meant."
            )
        }));
        let fine = (problems.is_empty() && warnings.is_empty())
            .then(|| (Severity::Ok, format!("{} ({})", file.name, file.tool(context))));
        let found = problems
            .into_iter()
            .map(|it| (Severity::Problem, it))
            .chain(warnings.into_iter().map(|it| (Severity::Warning, it)));
        found
            .chain(fine)
            .map(|(severity, detail)| finding(severity, &file.file_id, detail))
            .collect()
    }
}
