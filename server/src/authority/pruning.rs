//! Deleting old history. Nothing that waits or is under way is touched, nor any mail in an inbox.

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::admin::Pruned;
use sqlx::AssertSqlSafe;
use sqlx::types::Json;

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
        old: "agent_id IN (SELECT id FROM agents) AND ended_at < ?1 AND ended_at < (SELECT coalesce(min(started_at), ?1) FROM runs WHERE ended_at IS NULL)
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
            let select =
                AssertSqlSafe(format!("SELECT rowid FROM {} WHERE {}", kind.table, kind.old));
            let old: Vec<i64> = sqlx::query_scalar(select)
                .bind(before.millis())
                .fetch_all(&self.store.readers)
                .await?;
            for ids in old.chunks(ROWS_PER_COMMIT) {
                *count +=
                    if dry_run { ids.len() } else { self.delete(kind, before, ids.into()).await? }
                        as u64;
            }
        }
        let [requests, messages, runs, timers, alerts] = counts;
        Ok(Pruned { before, requests, messages, runs, timers, alerts })
    }

    /// Returns how many of `ids` were still old.
    async fn delete(
        &self,
        Kind { table, old, folders }: &Kind,
        before: Timestamp,
        ids: Vec<i64>,
    ) -> Result<usize> {
        // By rowid alone: an index on the time would go through every old row again.
        let delete = format!(
            "DELETE FROM {table} NOT INDEXED WHERE rowid IN (SELECT value FROM json_each(?2)) AND {old} RETURNING {folders}"
        );
        let delete = self.store.write(move |database| {
            Box::pin(async move {
                let delete = sqlx::query_scalar::<_, Json<Vec<String>>>(AssertSqlSafe(delete));
                anyhow::Ok(delete.bind(before.millis()).bind(Json(ids)).fetch_all(database).await?)
            })
        });
        let deleted = delete.await?;
        tokio::task::block_in_place(|| {
            // Most rows have none.
            for folder in deleted.iter().flat_map(|Json(folders)| folders) {
                let _ = std::fs::remove_dir_all(self.state.root().join(folder));
            }
        });
        Ok(deleted.len())
    }
}
