//! The one clock behind schedules, heartbeats and timers. It sleeps until the next is due. A slot
//! is used up in the commit that stores its run, so none runs twice.

mod crontab;
mod heartbeat;
mod run;
mod sync;
mod timer;
mod watch;

use std::sync::Arc;

use anyhow::{Context, Result};
use houmao_api::Timestamp;
use houmao_api::job::{JobRun, RunState, TimerState};
use sqlx::SqliteConnection;
use tokio::sync::{Mutex, Notify};

pub use self::crontab::Crontab;
use self::run::Run;
use self::watch::Watcher;
use super::store::jobs::{self, Scheduled};
use super::store::runs::{self, Orders, Verdict};
use super::store::timers;
use super::{Daemon, PAUSE_AFTER_ERROR, wait_until};

/// Few enough that other writes are not kept waiting.
const JOBS_PER_COMMIT: u32 = 200;

#[derive(Default)]
pub struct Scheduler {
    /// Something may be due at another time.
    pub changed: Notify,
    /// Made at the first `sync`, and held while a repository is read.
    watcher: Mutex<Option<Watcher>>,
}

impl Daemon {
    /// Goes on with what the last daemon left, and then keeps time.
    pub(super) async fn start_scheduler(self: &Arc<Self>) -> Result<()> {
        let left = self.store.write(|database| {
            Box::pin(async {
                let why = "The daemon stopped while this ran. It was not run again.";
                timers::end(database, None, TimerState::Running, TimerState::Failed, Some(why))
                    .await?;
                anyhow::Ok((runs::under_way(database).await?, jobs::repositories(database).await?))
            })
        });
        let ((under_way, repositories), daemon) = (left.await?, self.clone());
        under_way.into_iter().for_each(|(run, orders)| Run::spawn(self, run, orders));
        tokio::spawn(async move {
            for root in repositories {
                daemon.follow_files(root.as_ref()).await;
            }
            loop {
                if let Err(error) = daemon.tick().await {
                    tracing::error!(error = format!("{error:#}"), "the scheduler will try again");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        });
        Ok(())
    }

    async fn tick(self: &Arc<Self>) -> Result<()> {
        let next = jobs::next_time(&mut *self.store.reader().await?).await?;
        tokio::select! {
            () = self.scheduler.changed.notified() => return Ok(()),
            () = wait_until(next.map(Timestamp::from_millis)) => {}
        }
        let due = self.store.write(|database| {
            Box::pin(async {
                let (now, mut begun) = (Timestamp::now().millis(), Vec::new());
                for scheduled in jobs::due(database, now, JOBS_PER_COMMIT).await? {
                    begun.extend(use_slot(database, scheduled, now).await?);
                }
                anyhow::Ok((begun, timers::claim(database, now).await?))
            })
        });
        let (begun, timers) = due.await?;
        begun.into_iter().for_each(|(run, orders)| Run::spawn(self, run, orders));
        for (id, command) in timers {
            tokio::spawn(self.clone().run_timer(id, command.0));
        }
        Ok(())
    }

    /// Begins a run that has no slot.
    pub(super) async fn run_by_hand(self: Arc<Self>, orders: Orders) -> Result<JobRun> {
        let insert = self.store.write(|database| {
            Box::pin(async {
                runs::insert(database, &orders, None, None).await.map(|run| (run, orders))
            })
        });
        let (run, orders) = insert.await?;
        Run::spawn(&self, run.clone(), orders);
        Ok(run)
    }
}

/// Moves a job on to its next slot, and stores a run for the latest that has passed.
async fn use_slot(
    database: &mut SqliteConnection,
    scheduled: Scheduled,
    now: i64,
) -> Result<Option<(JobRun, Orders)>> {
    let Scheduled { repository, key, job, next_at, .. } = &scheduled;
    let approval = jobs::approvals(database, repository, Some(&key.file_id)).await?.pop_first();
    let (Some((_, approval)), due) = (approval, next_at.unwrap_or(now)) else {
        return jobs::delete(database, repository, key).await.map(|()| None);
    };
    let orders =
        Orders { repository: repository.clone(), key: key.clone(), job: job.clone(), approval };
    let reckoning = match job.calendar().and_then(|it| it.context("it has no cron line")) {
        Ok(calendar) => calendar.reckon(due, now),
        Err(why) => {
            runs::insert(
                database,
                &orders,
                Some(due),
                Some(Verdict::new(RunState::Failed, format!("{why:#}."))),
            )
            .await?;
            return jobs::save(database, &Scheduled { next_at: None, ..scheduled })
                .await
                .map(|()| None);
        }
    };
    if reckoning.missed > 0 {
        let detail = format!(
            "Slots missed from this one on, while the daemon was not running: {}. The last slot is run late.",
            reckoning.missed
        );
        runs::insert(database, &orders, Some(due), Some(Verdict::new(RunState::Missed, detail)))
            .await?;
    }
    let resting = (reckoning.slot < scheduled.rest_until).then(|| heartbeat::resting(&scheduled));
    let run = runs::insert(database, &orders, Some(reckoning.slot), resting).await?;
    jobs::save(
        database,
        &Scheduled { next_at: reckoning.next, last_slot: reckoning.slot, ..scheduled },
    )
    .await?;
    Ok(run.ended_at.is_none().then_some((run, orders)))
}
