//! `schedule` and `heartbeat`, which differ only in the kind of job that they are about.

mod audit;
pub mod timer;

use anyhow::{Result, bail, ensure};
use houmao_api::files::Definition;
use houmao_api::job::{
    Job, JobKind, JobList, JobRun, JobRuns, RunFilter, RunJob, RunState, Runner, SyncJobs, Synced,
};

use super::fleet::variables_of_all_files;
use crate::daemon::{Address, Daemon, persist};
use crate::output::{Output, brief, distance};
use crate::target::Target;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Schedule {
    #[command(flatten)]
    Common(Common),
    /// Run a job now, starting its agent if need be, and print the answer
    Run {
        name: String,
        /// The job's name
        #[arg(long)]
        job: String,
        /// In place of its max_runtime, such as 30m
        #[arg(long, value_name = "DURATION")]
        timeout: Option<String>,
    },
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Heartbeat {
    #[command(flatten)]
    Common(Common),
    /// Send a heartbeat now, if the agent is running
    Run {
        name: String,
        /// In place of its max_runtime, such as 5m
        #[arg(long, value_name = "DURATION")]
        timeout: Option<String>,
        /// How often to try again
        #[arg(long, value_name = "COUNT")]
        retry: Option<u32>,
        /// The pause between tries
        #[arg(long, value_name = "SECONDS")]
        backoff_seconds: Option<f64>,
        /// `fresh` restarts an agent that has failed every try; `none` does not
        #[arg(long, value_name = "MODE")]
        fallback_mode: Option<String>,
    },
    /// Show the audit log, newest first
    Trace(audit::Trace),
    /// Sum up the audit log against its targets
    Slo(audit::Summary),
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Common {
    /// List them, each with its next and last run
    List,
    /// Have the daemon run this repository's schedules and heartbeats
    Sync {
        /// Show what would change
        #[arg(long)]
        dry_run: bool,
        /// Write them to your crontab, for cron to run
        #[arg(long, conflicts_with_all = ["remove_crontab", "off"])]
        crontab: bool,
        /// Take this repository's block out of your crontab
        #[arg(long)]
        remove_crontab: bool,
        /// Have neither the daemon nor cron run them
        #[arg(long)]
        off: bool,
    },
    /// Show each run with its answer, and each miss
    History {
        /// Only this agent's
        name: Option<String>,
        /// Only this job's
        #[arg(long)]
        job: Option<String>,
        /// How many to show
        #[arg(long, default_value_t = 20)]
        limit: u32,
        /// Only runs older than this one
        #[arg(long, value_name = "RUN")]
        before: Option<i64>,
    },
}

impl Schedule {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        match self {
            Self::Common(command) => command.run(JobKind::Schedule, address, out),
            Self::Run { name, job, timeout } => {
                run(name, RunJob { job: Some(job), timeout, ..RunJob::default() }, address, out)
            }
        }
    }
}

impl Heartbeat {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        match self {
            Self::Common(command) => command.run(JobKind::Heartbeat, address, out),
            Self::Run { name, timeout, retry, backoff_seconds, fallback_mode } => {
                let order = RunJob {
                    timeout,
                    max_retries: retry,
                    retry_backoff_seconds: backoff_seconds,
                    fallback_mode,
                    ..RunJob::default()
                };
                run(name, order, address, out)
            }
            Self::Trace(arguments) => arguments.run(&address.connect()?, out),
            Self::Slo(arguments) => arguments.run(&address.connect()?, out),
        }
    }
}

impl Common {
    fn run(self, kind: JobKind, address: &Address, out: Output) -> Result<()> {
        let daemon = address.connect()?;
        match self {
            Self::List => list(&daemon, kind, out),
            Self::Sync { dry_run, crontab, remove_crontab, off } => {
                let runner = match (crontab, off) {
                    (true, _) => Runner::Crontab,
                    (_, true) => Runner::Nobody,
                    _ => Runner::Daemon,
                };
                let env = variables_of_all_files(&daemon)?;
                sync(&daemon, &SyncJobs { env, runner, remove_crontab, dry_run }, out)
            }
            Self::History { name, job, limit, before } => {
                let found = history(
                    &daemon,
                    &RunFilter { agent: name, job, kind: Some(kind), limit: Some(limit), before },
                )?;
                let rows = found.runs.iter().map(|run| {
                    let said =
                        run.detail.clone().or(run.answer.as_deref().map(brief)).unwrap_or_default();
                    let time = format!("{:.0}", run.slot.unwrap_or(run.started_at).0);
                    [
                        run.run_id.to_string(),
                        time,
                        run.agent_name.clone(),
                        run.job.clone(),
                        run.state.to_string(),
                        said,
                    ]
                });
                out.table(
                    &found,
                    ["RUN", "TIME", "AGENT", "JOB", "STATE", "ANSWER"],
                    rows,
                    "No runs yet.",
                )
            }
        }
    }
}

pub fn history(daemon: &Daemon, filter: &RunFilter) -> Result<JobRuns> {
    daemon.get(&format!("/houmao/job-runs?{}", serde_urlencoded::to_string(filter)?))
}

pub fn summary(run: &JobRun) -> String {
    format!("{} {} ago", run.state, distance(run.started_at))
}

fn line(job: &Job) -> String {
    let settings = [
        job.max_runtime.clone(),
        job.session_mode.map(|mode| format!("mode:{mode}")),
        job.timezone.clone(),
    ];
    let settings = Some(Vec::from_iter(settings.into_iter().flatten()).join(" "))
        .filter(|text| !text.is_empty());
    let next = match job.next_at {
        Some(at) => format!("next in {}", distance(at)),
        None if !job.enabled => "disabled".into(),
        None if job.cron.is_none() => "only by hand".into(),
        None => "not synced".into(),
    };
    format!(
        "\n  {} {:21} {:20} {}{next}{}",
        if job.enabled { '✓' } else { '✗' },
        job.name,
        job.cron.as_deref().unwrap_or("-"),
        settings.map_or(String::new(), |text| format!("({text})  ")),
        job.last_run.as_ref().map_or(String::new(), |run| format!(", last {}", summary(run))),
    )
}

fn list(daemon: &Daemon, kind: JobKind, out: Output) -> Result<()> {
    let mut listed: JobList = daemon.get("/houmao/jobs")?;
    listed.jobs.retain(|job| job.kind == kind);
    let mut text = match kind {
        _ if listed.jobs.is_empty() => format!("No agent file has a {kind}."),
        JobKind::Schedule => "📅 Scheduled Jobs:".into(),
        JobKind::Heartbeat => "💓 Heartbeats:".into(),
    };
    for jobs in listed.jobs.chunk_by(|one, next| one.file_id == next.file_id) {
        text += &format!("\n\n{} ({}):", jobs[0].agent_name, jobs[0].file_id);
        text.extend(jobs.iter().map(line));
    }
    listed.problems.iter().for_each(|fault| out.warn(&format!("{fault}.")));
    out.say(&listed, &text)
}

fn sync(daemon: &Daemon, order: &SyncJobs, out: Output) -> Result<()> {
    let synced: Synced = daemon.post("/houmao/jobs/sync", order)?;
    let ending = match (order.dry_run, order.runner) {
        (true, _) => format!(
            "A dry run: nothing has changed. Jobs that would be scheduled: {}.",
            synced.scheduled
        ),
        (_, Runner::Daemon) => format!("Jobs that the daemon runs: {}.", synced.scheduled),
        (_, Runner::Crontab) => format!("Jobs in the crontab: {}.", synced.scheduled),
        (_, Runner::Nobody) => "No job of this repository is scheduled.".into(),
    };
    let changes: String = synced.changes.iter().map(|change| format!("{change}\n")).collect();
    out.say(
        &synced,
        &format!("{changes}{}{ending}", synced.crontab_block.as_deref().unwrap_or_default()),
    )?;
    let problems: String = synced.problems.iter().map(|fault| format!("\n  {fault}.")).collect();
    ensure!(problems.is_empty(), "These need mending, and have held up nothing else:{problems}");
    Ok(())
}

fn run(name: String, order: RunJob, address: &Address, out: Output) -> Result<()> {
    let target = Target::named(address, name)?;
    let definition: Option<Definition> = target.get("/definition")?;
    let env = definition.and_then(|file| target.daemon.variables(file.variables));
    let mut run: JobRun = target.post("/job-runs", RunJob { env, ..order })?;
    let spinner = out.spinner().with_message(format!("{} is running {}", run.agent_name, run.job));
    while run.state == RunState::Running {
        run = persist(true, || {
            target.daemon.get(&format!("/houmao/job-runs/{}?wait=20", run.run_id))
        })?;
    }
    spinner.finish_and_clear();
    let detail = run.detail.as_deref().unwrap_or_default();
    match run.state {
        RunState::Completed => out.say(&run, run.answer.as_deref().unwrap_or("Completed.")),
        RunState::Skipped => out.say(&run, &format!("Skipped. {detail}")),
        state => {
            out.say(&run, "")?;
            bail!("Run {} ended as {state}. {detail}", run.run_id)
        }
    }
}
