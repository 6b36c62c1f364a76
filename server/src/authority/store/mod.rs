//! SQLite. One connection writes: it takes whatever writes are waiting, commits them together, and
//! acknowledges each only when the commit is on disk.

pub mod agents;
pub mod events;
pub mod jobs;
pub mod mail;
pub mod reminders;
pub mod requests;
pub mod runs;
pub mod timers;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use futures_util::future::BoxFuture;
use sqlx::pool::PoolConnection;
use sqlx::sqlite::{
    SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteRow, SqliteSynchronous,
};
use sqlx::{Connection, Row, Sqlite, SqliteConnection, SqlitePool};
use tokio::sync::{mpsc, oneshot, watch};

const LARGEST_BATCH: usize = 256;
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
}

impl Store {
    pub async fn open(path: &Path) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .foreign_keys(true);
        let opened = async {
            let mut writer = SqliteConnection::connect_with(&options).await?;
            sqlx::migrate!("../migrations").run(&mut writer).await?;
            anyhow::Ok(writer)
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
        tokio::spawn(write_in_batches(writer, waiting, committed));
        Ok(Self { readers, writes, commits })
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
) {
    let mut batch = Vec::new();
    while waiting.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
        let mut acknowledgements = Vec::new();
        let committed =
            commit(&mut database, std::mem::take(&mut batch), &mut acknowledgements).await;
        if let Err(error) = &committed {
            tracing::error!(%error, "cannot write to the database");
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
