//! Schedules and heartbeats: listing, syncing and running them.

use std::collections::BTreeMap;

use axum::Json;
use houmao_api::Timestamp;
use houmao_api::job::{
    Job, JobKind, JobList, JobRun, JobRuns, RunFilter, RunJob, RunState, SyncJobs, Synced,
};
use houmao_api::request::WaitQuery;
use tokio::task::block_in_place;
use utoipa_axum::routes;

use super::{AgentPath, Repository, Routes, State, Target, deadline, page_size};
use crate::agent_files::jobs::{JobKey, Work, duration};
use crate::agent_files::{self, Context};
use crate::authority::repository::broken;
use crate::authority::store::jobs;
use crate::authority::store::runs::{self, Orders};
use crate::http::{ApiError, ApiResult, Body, Path, Query};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_jobs))
        .routes(routes!(sync_jobs))
        .routes(routes!(run_job))
        .routes(routes!(list_runs))
        .routes(routes!(get_run))
}

/// List a repository's schedules and heartbeats
///
/// A job whose file is broken is listed as it last was, if the daemon runs it.
#[utoipa::path(get, path = "/houmao/jobs", tag = "jobs", params(Repository), responses((status = OK, body = JobList)))]
async fn list_jobs(daemon: State, repository: Repository) -> ApiResult<Json<JobList>> {
    let root = repository.required()?;
    let (repository, mut reader) = (root.display().to_string(), daemon.store.reader().await?);
    let mut stored = jobs::of(&mut reader, &repository).await?;
    let approvals = jobs::approvals(&mut reader, &repository, None).await?;
    let (mut listed, mut problems) = (Vec::new(), Vec::new());
    block_in_place(|| {
        for (file_id, file) in agent_files::read_all(&root) {
            let Ok(file) = file.map_err(|fault| problems.push(fault)) else { continue };
            let jobs = file
                .jobs(&Context::new(&root, approvals.get(&file_id).map(|it| it.variables.clone())));
            problems.extend(file.job_faults(&jobs));
            listed.extend(jobs.into_iter().filter_map(|(key, job)| {
                Some((job.ok()?, stored.remove(&key).and_then(|it| it.next_at), key))
            }));
        }
    });
    listed.extend(stored.into_values().map(|it| (it.job, it.next_at, it.key)));
    let latest =
        runs::latest(&mut reader, &repository, &Vec::from_iter(listed.iter().map(|(.., key)| key)))
            .await?;
    let key_of = |run: &JobRun| JobKey {
        file_id: run.file_id.clone(),
        kind: run.kind,
        name: run.job.clone(),
    };
    let mut latest = BTreeMap::from_iter(latest.into_iter().map(|run| (key_of(&run), run)));
    let jobs = listed.into_iter().map(|(job, next_at, key)| Job {
        last_run: latest.remove(&key),
        next_at: next_at.map(Timestamp::from_millis),
        session_mode: job.beat().map(|beat| beat.session_mode),
        file_id: key.file_id,
        kind: key.kind,
        name: key.name,
        agent_name: job.agent_name,
        cron: job.cron,
        timezone: job.timezone,
        max_runtime: job.max_runtime,
        enabled: job.enabled,
    });
    Ok(Json(JobList { jobs: jobs.collect(), problems }))
}

/// Hand a repository's schedules and heartbeats to the daemon or to cron
#[utoipa::path(post, path = "/houmao/jobs/sync", tag = "jobs", params(Repository), request_body = SyncJobs,
    responses((status = OK, body = Synced)))]
async fn sync_jobs(
    daemon: State,
    repository: Repository,
    Body(mut order): Body<SyncJobs>,
) -> ApiResult<Json<Synced>> {
    let context = Context::new(&repository.required()?, order.env.take());
    tokio::spawn(daemon.0.sync(context, order)).await?.map(Json)
}

/// Run a schedule or the heartbeat now, as its file says
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/job-runs", tag = "jobs", params(AgentPath, Repository), request_body = RunJob,
    responses((status = OK, body = JobRun)))]
async fn run_job(
    daemon: State,
    Target(agent): Target,
    Body(order): Body<RunJob>,
) -> ApiResult<Json<JobRun>> {
    let record = agent.standing().record.clone();
    let none = |detail: String| ApiError::not_found("no_such_job", detail);
    let (root, file) = record
        .file()
        .ok_or_else(|| none(format!("`{}` has no agent file, so it has no jobs.", record.name)))?;
    let (file, context) = (file.map_err(broken)?, Context::new(root, order.env));
    let kind = if order.job.is_some() { JobKind::Schedule } else { JobKind::Heartbeat };
    let mut jobs = file.jobs(&context);
    jobs.retain(|(key, _)| key.kind == kind);
    let names = Vec::from_iter(jobs.iter().map(|(key, _)| key.name.as_str())).join(", ");
    let found =
        jobs.into_iter().find(|(key, _)| order.job.as_ref().is_none_or(|name| *name == key.name));
    let (key, job) = found.ok_or_else(|| match &order.job {
        Some(name) if !names.is_empty() => {
            none(format!("`{}` has no job `{name}`. Its jobs are: {names}.", file.name))
        }
        _ => none(format!("`{}` has no {kind} in {}.", file.name, file.fault("").path)),
    })?;
    let (mut job, invalid) =
        (job.map_err(broken)?, |why| ApiError::invalid("invalid_run", format!("{why:#}.")));
    order.timeout.as_deref().map(duration).transpose().map_err(invalid)?;
    job.max_runtime = order.timeout.or(job.max_runtime);
    if let Work::Beat(beat) = &mut job.work {
        beat.set_recovery(
            order.max_retries,
            order.retry_backoff_seconds,
            order.fallback_mode.as_deref(),
        )
        .map_err(invalid)?;
    }
    let orders = Orders {
        repository: root.display().to_string(),
        key,
        job,
        approval: daemon.approval_of(&file, &context),
    };
    Ok(Json(tokio::spawn(daemon.0.run_by_hand(orders)).await??))
}

/// List runs and misses, newest first
#[utoipa::path(get, path = "/houmao/job-runs", tag = "jobs", params(Repository, RunFilter), responses((status = OK, body = JobRuns)))]
async fn list_runs(
    daemon: State,
    repository: Repository,
    Query(filter): Query<RunFilter>,
) -> ApiResult<Json<JobRuns>> {
    let limit = page_size(filter.limit, 20, 1000)?;
    let (root, file_id) = match &filter.agent {
        Some(reference) => {
            let record =
                daemon.find(reference, repository.0.as_deref()).await?.standing().record.clone();
            (record.repository.clone().unwrap_or_default(), record.file_id.clone())
        }
        None => (repository.required()?.display().to_string(), None),
    };
    let runs =
        runs::list(&mut *daemon.store.reader().await?, &root, file_id.as_deref(), &filter, limit)
            .await?;
    Ok(Json(JobRuns { runs }))
}

/// Show a run, or wait for its outcome
#[utoipa::path(get, path = "/houmao/job-runs/{run_id}", tag = "jobs", params(("run_id" = i64, Path), WaitQuery),
    responses((status = OK, body = JobRun)))]
async fn get_run(
    daemon: State,
    Path(id): Path<i64>,
    Query(query): Query<WaitQuery>,
) -> ApiResult<Json<JobRun>> {
    let (deadline, mut commits) = (deadline(query.wait)?, daemon.store.commits());
    loop {
        let run = runs::get(&mut *daemon.store.reader().await?, id).await?;
        let run = run
            .ok_or_else(|| ApiError::not_found("no_such_run", format!("There is no run {id}.")))?;
        if run.state != RunState::Running
            || tokio::time::timeout_at(deadline, commits.changed()).await.is_err()
        {
            return Ok(Json(run));
        }
    }
}
