//! Keeping the stored jobs in step with a repository's files. Times and tasks follow the files by
//! themselves. What gets executed changes only with a person's `sync` or `start`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::care::Cause;
use houmao_api::files::Fault;
use houmao_api::job::{Runner, SyncJobs, Synced};
use sqlx::SqliteConnection;
use tokio::task::block_in_place;

use super::{Crontab, Watcher};
use crate::agent_files::jobs::{Job, JobKey, Work, hours::Rule};
use crate::agent_files::{self, AgentFile, Context};
use crate::authority::Daemon;
use crate::authority::store::alerts;
use crate::authority::store::jobs::{self, Approval, Scheduled};
use crate::http::{ApiError, ApiResult};

type Approvals = BTreeMap<String, Approval>;

/// What a repository's files ask for.
#[derive(Default)]
struct Reading {
    jobs: BTreeMap<JobKey, Job>,
    /// These keep their last good definitions.
    broken_files: BTreeSet<String>,
    broken_jobs: BTreeSet<JobKey>,
    /// Each with its file's id.
    faults: Vec<(String, Fault)>,
}

impl Reading {
    fn of(
        root: &Path,
        files: &[(String, Result<AgentFile, Fault>)],
        approvals: &Approvals,
    ) -> Self {
        let mut reading = Self::default();
        for (file_id, file) in files {
            let faults = match file {
                Ok(file) => reading.add(root, file, approvals.get(file_id)),
                Err(fault) => {
                    reading.broken_files.insert(file_id.clone());
                    vec![fault.clone()]
                }
            };
            reading.faults.extend(faults.into_iter().map(|fault| (file_id.clone(), fault)));
        }
        reading
    }

    fn add(&mut self, root: &Path, file: &AgentFile, approval: Option<&Approval>) -> Vec<Fault> {
        let jobs = file.jobs(&Context::new(root, approval.map(|it| it.variables.clone())));
        let mut faults = file.job_faults(&jobs);
        let has_work = jobs.iter().any(|(_, job)| job.as_ref().is_ok_and(Job::is_scheduled));
        let Some(approval) = approval else {
            return Vec::from_iter(
                has_work
                    .then(|| file.fault("it is new, so its jobs wait for `houmao schedule sync`")),
            );
        };
        faults.extend(
            approval.launch.as_ref().err().filter(|_| has_work).map(|why| {
                file.fault(format!("no job can start it: {}", why.trim_end_matches('.')))
            }),
        );
        for (key, job) in jobs {
            match job {
                Ok(mut job) if job.is_scheduled() => {
                    let conditions = |rules: &[Rule]| {
                        Vec::from_iter(rules.iter().flat_map(|rule| rule.when.clone()))
                    };
                    if let Work::Beat(beat) = &mut job.work
                        && conditions(&beat.hours) != conditions(&approval.hours)
                    {
                        beat.hours = approval.hours.clone();
                        faults.push(file.fault("its heartbeat's `when` has changed, which waits for `houmao schedule sync`"));
                    }
                    self.jobs.insert(key, job);
                }
                Err(_) if file.is_enabled() => drop(self.broken_jobs.insert(key)),
                _ => {}
            }
        }
        faults
    }

    fn problems(&self) -> Vec<Fault> {
        self.faults.iter().map(|(_, fault)| fault.clone()).collect()
    }

    /// Says what differs from the stored jobs and how many there will be. `stores` makes it so.
    async fn reconcile(
        &self,
        database: &mut SqliteConnection,
        repository: &str,
        stores: bool,
    ) -> Result<(Vec<String>, usize)> {
        let (mut stored, mut changes, now) =
            (jobs::of(database, repository).await?, Vec::new(), Timestamp::now().millis());
        let mut tell = |verb: &str, key: &JobKey, job: &Job| {
            changes.push(format!(
                "{verb} {} ({}) {}: {}",
                job.agent_name,
                key.file_id,
                key.name,
                job.cron.as_deref().unwrap_or_default()
            ));
        };
        for (key, job) in &self.jobs {
            let before = stored.remove(key);
            if before.as_ref().is_some_and(|it| it.job == *job && it.next_at.is_some()) {
                continue;
            }
            tell(if before.is_some() { "Changed" } else { "Added" }, key, job);
            let last_slot = before.as_ref().map_or(0, |it| it.last_slot);
            let kept = before
                .filter(|it| (&it.job.cron, &it.job.timezone) == (&job.cron, &job.timezone))
                .and_then(|it| it.next_at);
            if stores {
                let next_at = kept
                    .or(job.calendar()?.and_then(|calendar| calendar.after(now.max(last_slot))));
                let (repository, key, job) = (repository.into(), key.clone(), job.clone());
                jobs::save(
                    database,
                    &Scheduled {
                        repository,
                        key,
                        job,
                        next_at,
                        last_slot,
                        streak: 0,
                        rest_until: 0,
                    },
                )
                .await?;
            }
        }
        let (kept, gone): (Vec<_>, Vec<_>) = stored.values().partition(|it| {
            self.broken_files.contains(&it.key.file_id) || self.broken_jobs.contains(&it.key)
        });
        for Scheduled { key, job, .. } in gone {
            tell("Removed", key, job);
            if stores {
                jobs::delete(database, repository, key).await?;
            }
        }
        Ok((changes, self.jobs.len() + kept.len()))
    }
}

impl Daemon {
    pub(in crate::authority) fn approval_of(
        &self,
        file: &AgentFile,
        context: &Context,
    ) -> Approval {
        let launch = self.launch_of(file, context, None, &mut Vec::new());
        let mut variables = context.passed.clone();
        variables.extend(
            file.variables.iter().filter_map(|name| Some((name.clone(), context.get(name)?))),
        );
        variables.retain(|name, _| {
            file.variables.contains(name) || ["PATH", "HOME", "REPO_ROOT"].contains(&name.as_str())
        });
        let hours = file
            .front
            .heartbeat
            .as_ref()
            .and_then(|it| agent_files::jobs::hours::rules(it.schedule.as_ref()?).ok());
        Approval {
            launch: launch.map_err(|error| error.problem.detail),
            variables,
            hours: hours.unwrap_or_default(),
        }
    }

    /// Lets a synced repository's jobs execute what this file says now.
    pub(in crate::authority) async fn approve(
        self: &Arc<Self>,
        file: &AgentFile,
        context: &Context,
    ) -> Result<()> {
        let (repository, file_id) = (context.root.display().to_string(), file.file_id.clone());
        if jobs::faults(&mut *self.store.reader().await?, &repository).await?.is_some() {
            let approval = self.approval_of(file, context);
            self.store
                .write(|database| {
                    Box::pin(async move {
                        jobs::approve(database, &repository, &file_id, &approval).await
                    })
                })
                .await?;
            self.follow_files(&context.root).await;
        }
        Ok(())
    }

    pub(in crate::authority) async fn sync(
        self: Arc<Self>,
        context: Context,
        order: SyncJobs,
    ) -> ApiResult<Synced> {
        let (mut watcher, root) = (self.scheduler.watcher.lock().await, &context.root);
        let (repository, crontab) = (root.display().to_string(), Crontab::read(&context).await?);
        if crontab.has_block() && order.runner == Runner::Daemon && !order.remove_crontab {
            let detail = "The crontab has a block for this repository, so its jobs would fire twice. Pass --remove-crontab to take it out, or --crontab to keep to it.";
            return Err(ApiError::conflict("in_crontab", detail));
        }
        let before = jobs::approvals(&mut *self.store.reader().await?, &repository, None).await?;
        let (approvals, reading) = block_in_place(|| {
            let files = if order.runner == Runner::Nobody {
                Vec::new()
            } else {
                agent_files::read_all(root)
            };
            let approval = |(file_id, file): &(String, Result<AgentFile, Fault>)| match file {
                Ok(file) => {
                    file.is_enabled().then(|| (file_id.clone(), self.approval_of(file, &context)))
                }
                Err(_) => before.get(file_id).map(|approval| (file_id.clone(), approval.clone())),
            };
            let approvals: Approvals = files.iter().filter_map(approval).collect();
            let reading = Reading::of(root, &files, &approvals);
            (approvals, reading)
        });
        let (mut problems, stores, is_ours) =
            (reading.problems(), !order.dry_run, order.runner == Runner::Daemon);
        let block = (order.runner == Runner::Crontab)
            .then(|| crontab.block(&self, &reading.jobs, &mut problems))
            .transpose()?;
        let relaunched = approvals.iter().filter(|(file_id, approval)| {
            is_ours
                && before
                    .get(*file_id)
                    .is_some_and(|before| serde_json::json!(before) != serde_json::json!(approval))
        });
        let mut notes = Vec::from_iter(
            relaunched.map(|(file_id, _)| format!("Changed how {file_id} is started")),
        );

        // The old runner lets go before the new one takes over.
        if block.is_none() && crontab.has_block() {
            notes.push("Removed the crontab block".into());
            if stores {
                crontab.write("").await?;
            }
        }
        let (reading, faults) =
            (if is_ours { reading } else { Reading::default() }, problems.clone());
        let write = self.store.write(move |database| {
            Box::pin(async move {
                if stores && is_ours {
                    jobs::register(database, &repository, &faults).await?;
                    for file_id in before.keys().filter(|file_id| !approvals.contains_key(*file_id))
                    {
                        jobs::disapprove(database, &repository, file_id).await?;
                    }
                    for (file_id, approval) in &approvals {
                        jobs::approve(database, &repository, file_id, approval).await?;
                    }
                }
                let reconciled = reading.reconcile(database, &repository, stores).await?;
                if stores && !is_ours {
                    jobs::unregister(database, &repository).await?;
                }
                anyhow::Ok(reconciled)
            })
        });
        let (changes, scheduled) = write.await?;
        self.scheduler.changed.notify_one();
        match &block {
            Some((text, _)) if stores => crontab.write(text).await?,
            None if stores && is_ours => Watcher::watch(&mut watcher, &self, root)?,
            _ => {}
        }
        let (scheduled, crontab_block) =
            block.map_or((scheduled, None), |(text, entries)| (entries, Some(text)));
        Ok(Synced { changes: [changes, notes].concat(), scheduled, crontab_block, problems })
    }

    /// Reads a synced repository again, and raises an event for each new fault.
    pub(super) async fn follow_files(self: &Arc<Self>, root: &Path) {
        let followed = async {
            let (mut watcher, repository) =
                (self.scheduler.watcher.lock().await, root.display().to_string());
            let known = jobs::faults(&mut *self.store.reader().await?, &repository).await?;
            // A disk that is not mounted has not deleted its jobs.
            let Some(known) = known.filter(|_| root.is_dir()) else { return Ok(()) };
            let watched = Watcher::watch(&mut watcher, self, root);
            let approvals =
                jobs::approvals(&mut *self.store.reader().await?, &repository, None).await?;
            let reading =
                block_in_place(|| Reading::of(root, &agent_files::read_all(root), &approvals));
            let write = self.store.write(|database| {
                Box::pin(async move {
                    for (file_id, fault) in
                        reading.faults.iter().filter(|(_, fault)| !known.contains(fault))
                    {
                        alerts::raise_for_file(
                            database,
                            &repository,
                            file_id,
                            Cause::AgentFile,
                            &format!("{fault}."),
                        )
                        .await?;
                    }
                    jobs::register(database, &repository, &reading.problems()).await?;
                    reading.reconcile(database, &repository, true).await
                })
            });
            write.await.and(watched)
        };
        if let Err(error) = followed.await {
            tracing::error!(repository = %root.display(), error = format!("{error:#}"), "cannot follow the agent files");
        }
        self.scheduler.changed.notify_one();
    }
}
