//! Deleting old history. Nothing that waits or is under way is touched, nor any mail in an inbox.

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::admin::Pruned;
use sqlx::AssertSqlSafe;

use super::Daemon;

/// Few enough that other writes are not kept waiting.
const ROWS_PER_COMMIT: usize = 1000;

struct Kind {
    table: &'static str,
    /// Which rows are old. `?1` is the time.
    old: &'static str,
    /// A JSON array of the row's folders, under the state folder.
    folders: &'static str,
}

const NO_FOLDERS: &str = "'[]'";
const KINDS: [Kind; 5] = [
    Kind {
        table: "requests",
        // An agent's last turn carries its count of turns. A run finds its steps by their requests.
        old: "ended_at < ?1 AND ended_at < (SELECT coalesce(min(started_at), ?1) FROM runs WHERE ended_at IS NULL)
              AND coalesce(turn_index < (SELECT max(turn_index) FROM requests AS turns
                                         WHERE turns.agent_id = requests.agent_id AND turns.turn_index IS NOT NULL), 1)",
        folders: "json_array('agents/' || agent_id || '/turns/' || id)",
    },
    Kind {
        table: "messages",
        old: "created_at < ?1 AND NOT EXISTS (SELECT 1 FROM copies WHERE message = seq AND box NOT IN ('archive', 'sent'))",
        folders: "(SELECT json_group_array('attachments/' || (value->>'attachment_id')) FROM json_each(envelope, '$.attachments'))",
    },
    Kind { table: "runs", old: "ended_at < ?1", folders: NO_FOLDERS },
    Kind { table: "timers", old: "run_at < ?1 AND state NOT IN ('pending', 'running')", folders: NO_FOLDERS },
    Kind { table: "alerts", old: "at < ?1 AND id <= coalesce((SELECT sent FROM webhook), id)", folders: NO_FOLDERS },
];

impl Daemon {
    pub(super) async fn prune(&self, before: Timestamp, dry_run: bool) -> Result<Pruned> {
        let mut counts = [0; KINDS.len()];
        for (kind, count) in KINDS.iter().zip(&mut counts) {
            *count = match dry_run {
                true => {
                    let select = AssertSqlSafe(format!(
                        "SELECT count(*) FROM {} WHERE {}",
                        kind.table, kind.old
                    ));
                    sqlx::query_scalar(select)
                        .bind(before.millis())
                        .fetch_one(&self.store.readers)
                        .await?
                }
                false => self.delete_old(kind, before).await?,
            };
        }
        let [requests, messages, runs, timers, alerts] = counts;
        Ok(Pruned { before, requests, messages, runs, timers, alerts })
    }

    async fn delete_old(
        &self,
        Kind { table, old, folders }: &Kind,
        before: Timestamp,
    ) -> Result<u64> {
        let (mut count, mut after) = (0, 0);
        loop {
            let delete = AssertSqlSafe(format!(
                "DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE rowid > ?2 AND {old} ORDER BY rowid LIMIT {ROWS_PER_COMMIT})
                 RETURNING rowid, {folders}"
            ));
            let delete = self.store.write(move |database| {
                Box::pin(async move {
                    let delete = sqlx::query_as::<_, (i64, sqlx::types::Json<Vec<String>>)>(delete);
                    anyhow::Ok(delete.bind(before.millis()).bind(after).fetch_all(database).await?)
                })
            });
            let deleted = delete.await?;
            let Some(last) = deleted.iter().map(|(id, _)| *id).max() else { return Ok(count) };
            (count, after) = (count + deleted.len() as u64, last);
            tokio::task::block_in_place(|| {
                // Most rows have none.
                for folder in deleted.iter().flat_map(|(_, folders)| &folders.0) {
                    let _ = std::fs::remove_dir_all(self.state.root().join(folder));
                }
            });
        }
    }
}
