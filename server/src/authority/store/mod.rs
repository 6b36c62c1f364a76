//! SQLite. One connection writes: it takes whatever writes are waiting, commits them together, and
//! acknowledges each only when the commit is on disk.

pub mod agents;
pub mod alerts;
pub mod events;
pub mod history;
pub mod jobs;
pub mod mail;
pub mod reminders;
pub mod requests;
pub mod runs;
pub mod timers;
pub mod tokens;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow};
use futures_util::future::BoxFuture;
use sqlx::migrate::MigrateError;
use sqlx::pool::PoolConnection;
use sqlx::sqlite::{
    SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteRow, SqliteSynchronous,
};
use sqlx::{Connection, Row, Sqlite, SqliteConnection, SqlitePool};
use tokio::sync::{mpsc, oneshot, watch};

const LARGEST_BATCH: usize = 256;
/// For each connection. The kernel caches the rest.
const CACHE_PAGES: &str = "128";
const READERS: u32 = 4;

/// Tells a write's caller how the commit went.
type Acknowledge = Box<dyn FnOnce(Result<(), Arc<sqlx::Error>>) + Send>;
/// Makes a change, and says whether it succeeded.
type Write =
    Box<dyn for<'a> FnOnce(&'a mut SqliteConnection) -> BoxFuture<'a, (bool, Acknowledge)> + Send>;

pub struct Store {
    pub readers: SqlitePool,
    writes: mpsc::UnboundedSender<Write>,
    commits: watch::Receiver<()>,
    /// A commit has failed since writing was last shown to work.
    has_failed: Arc<AtomicBool>,
}

impl Store {
    pub async fn open(path: &Path) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("cache_size", CACHE_PAGES)
            .foreign_keys(true);
        let opened = async {
            let mut writer = SqliteConnection::connect_with(&options).await?;
            match sqlx::migrate!("../migrations").run(&mut writer).await {
                Err(MigrateError::VersionMissing(version)) => Err(anyhow!(
                    "a newer houmaod wrote it (format {version}), and it was left as it is. Upgrade houmaod, or pass another --state-dir"
                )),
                migrated => Ok(migrated.map(|()| writer)?),
            }
        };
        let writer =
            opened.await.with_context(|| format!("Cannot open the database {}", path.display()))?;
        // No timeouts, so that an idle daemon has no timer to wake it.
        let readers = SqlitePoolOptions::new()
            .max_connections(READERS)
            .test_before_acquire(false)
            .idle_timeout(None)
            .max_lifetime(None)
            .connect_lazy_with(options.read_only(true));
        let (writes, waiting) = mpsc::unbounded_channel();
        let (committed, commits) = watch::channel(());
        let has_failed = Arc::<AtomicBool>::default();
        tokio::spawn(write_in_batches(writer, waiting, committed, has_failed.clone()));
        Ok(Self { readers, writes, commits, has_failed })
    }

    /// Makes a change all or not at all, and returns when it is durable.
    pub async fn write<T: Send + 'static, E: From<anyhow::Error> + Send + 'static>(
        &self,
        change: impl for<'a> FnOnce(&'a mut SqliteConnection) -> BoxFuture<'a, Result<T, E>>
        + Send
        + 'static,
    ) -> Result<T, E> {
        let (reply, replied) = oneshot::channel();
        let write: Write = Box::new(|database| {
            Box::pin(async {
                let changed = change(database).await;
                let succeeded = changed.is_ok();
                let acknowledge: Acknowledge = Box::new(|committed| {
                    let _ = reply.send(changed.and_then(|value| {
                        Ok(committed.map(|()| value).map_err(anyhow::Error::new)?)
                    }));
                });
                (succeeded, acknowledge)
            })
        });
        let _ = self.writes.send(write);
        replied.await.map_err(|_| anyhow!("the database did not take the write"))?
    }

    pub async fn reader(&self) -> Result<PoolConnection<Sqlite>> {
        Ok(self.readers.acquire().await?)
    }

    /// Why writes fail, if they do. After a failure it tries one, since an idle daemon makes none.
    pub async fn failure(&self) -> Option<anyhow::Error> {
        if !self.has_failed.load(Ordering::Relaxed) {
            return None;
        }
        let probe = "CREATE TABLE probe AS SELECT randomblob(256 * 1024); DROP TABLE probe";
        let write = self.write(move |database| {
            Box::pin(async move { Ok(sqlx::query(probe).execute(database).await?) })
        });
        write.await.inspect(|_| self.has_failed.store(false, Ordering::Relaxed)).err()
    }

    /// Copies the database as of one moment into an empty file, while writes go on.
    pub async fn back_up(&self, path: &str) -> Result<()> {
        Ok(sqlx::query("VACUUM INTO ?").bind(path).execute(&self.readers).await.map(drop)?)
    }

    /// Closes all idle readers but one. Each has a thread, a schema and a cache of its own.
    pub async fn shrink(&self) {
        while let Some(reader) =
            (self.readers.num_idle() > 1).then(|| self.readers.try_acquire()).flatten()
        {
            let _ = reader.close().await;
        }
    }

    /// Changes after each commit.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.commits.clone()
    }

    /// Waits for the writes that were already asked for.
    pub async fn close(&self) {
        let _ = self.write(|_| Box::pin(async { anyhow::Ok(()) })).await;
        self.readers.close().await;
    }
}

fn word(value: impl Into<&'static str>) -> &'static str {
    value.into()
}

fn parse<T: std::str::FromStr<Err = strum::ParseError>>(
    row: &SqliteRow,
    column: &str,
) -> Result<T> {
    Ok(row.try_get::<&str, _>(column)?.parse()?)
}

async fn write_in_batches(
    mut database: SqliteConnection,
    mut waiting: mpsc::UnboundedReceiver<Write>,
    commits: watch::Sender<()>,
    has_failed: Arc<AtomicBool>,
) {
    let mut batch = Vec::new();
    while waiting.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
        let mut acknowledgements = Vec::new();
        let committed =
            commit(&mut database, std::mem::take(&mut batch), &mut acknowledgements).await;
        if let Err(error) = &committed {
            tracing::error!(%error, "cannot write to the database");
            has_failed.store(true, Ordering::Relaxed);
            // SQLite has already rolled back after some errors.
            let _ = sqlx::query("ROLLBACK").execute(&mut database).await;
        }
        let committed = committed.map_err(Arc::new);
        acknowledgements.into_iter().for_each(|acknowledge| acknowledge(committed.clone()));
        commits.send_replace(());
    }
}

async fn commit(
    database: &mut SqliteConnection,
    batch: Vec<Write>,
    acknowledgements: &mut Vec<Acknowledge>,
) -> sqlx::Result<()> {
    let mut boundary = "BEGIN IMMEDIATE; SAVEPOINT write";
    for write in batch {
        sqlx::query(boundary).execute(&mut *database).await?;
        let (succeeded, acknowledge) = write(database).await;
        acknowledgements.push(acknowledge);
        if !succeeded {
            sqlx::query("ROLLBACK TO write").execute(&mut *database).await?;
        }
        boundary = "RELEASE write; SAVEPOINT write";
    }
    sqlx::query("COMMIT").execute(database).await.map(drop)
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_failed_write_undoes_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        std::fs::write(&path, "").unwrap();
        let store = Store::open(&path).await.unwrap();
        let writes = (1..=20).map(|id| {
            store.write(move |database| {
                Box::pin(async move {
                    let insert = "INSERT INTO events VALUES (?, 0, '', '', '')";
                    sqlx::query(insert).bind(id).execute(database).await?;
                    anyhow::ensure!(id % 5 == 0, "refused");
                    anyhow::Ok(())
                })
            })
        });
        assert_eq!(join_all(writes).await.iter().filter(|write| write.is_ok()).count(), 4);
        let kept: Vec<i64> =
            sqlx::query_scalar("SELECT id FROM events").fetch_all(&store.readers).await.unwrap();
        assert_eq!(kept, [5, 10, 15, 20]);
    }
}
