//! `heartbeat trace` and `heartbeat slo`.

use anyhow::Result;
use houmao_api::audit::{AuditQuery, Slo, Window};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::daemon::Daemon;
use crate::input::word;
use crate::output::Output;

#[derive(clap::Args)]
struct Filter {
    /// Only this agent's, by name or file id
    #[arg(long)]
    agent: Option<String>,
    /// From this time on; UTC unless it has an offset
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to and including this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// The same as --print-json
    #[arg(long)]
    json: bool,
}

impl Filter {
    fn ask<T: DeserializeOwned>(
        self,
        daemon: &Daemon,
        route: &str,
        query: AuditQuery,
        out: Output,
    ) -> Result<(T, Output)> {
        let query = serde_urlencoded::to_string(AuditQuery {
            agent: self.agent,
            since: self.since,
            until: self.until,
            ..query
        })?;
        Ok((
            daemon.get(&format!("/houmao/heartbeats/{route}?{query}"))?,
            if self.json { Output::Json } else { out },
        ))
    }
}

#[derive(clap::Args)]
pub struct Trace {
    #[command(flatten)]
    filter: Filter,
    /// Only this heartbeat's attempts
    #[arg(long, value_name = "ID")]
    hb_id: Option<String>,
    /// How many rows to show, up to 5000
    #[arg(long, default_value_t = 20)]
    limit: u32,
}

impl Trace {
    pub fn run(self, daemon: &Daemon, out: Output) -> Result<()> {
        let query =
            AuditQuery { hb_id: self.hb_id, limit: Some(self.limit), ..AuditQuery::default() };
        let (found, out) = self.filter.ask::<Vec<Value>>(daemon, "trace", query, out)?;
        let keys = [
            "timestamp",
            "agent_id",
            "hb_id",
            "attempt",
            "send_status",
            "ack_status",
            "failure_type",
            "duration_ms",
        ];
        let rows = found.iter().map(|row| {
            keys.map(|key| match &row[key] {
                Value::String(text) => text.clone(),
                Value::Null => "-".into(),
                other => other.to_string(),
            })
        });
        out.table(
            &found,
            ["TIME", "AGENT", "HB_ID", "TRY", "SEND", "ACK", "FAILURE", "MS"],
            rows,
            "No heartbeat matches.",
        )
    }
}

#[derive(clap::Args)]
pub struct Summary {
    #[command(flatten)]
    filter: Filter,
    /// daily (the last 24 hours) or weekly (the last 7 days)
    #[arg(long, default_value = "daily", value_parser = word::<Window>)]
    window: Window,
}

impl Summary {
    pub fn run(self, daemon: &Daemon, out: Output) -> Result<()> {
        let query = AuditQuery { window: Some(self.window), ..AuditQuery::default() };
        let (slo, out) = self.filter.ask::<Slo>(daemon, "slo", query, out)?;
        let (success, timeouts, recovery) =
            (&slo.alerts.success_rate, &slo.alerts.timeout_rate, &slo.alerts.recovery_p95_ms);
        let buckets: String = slo
            .failure_buckets
            .iter()
            .map(|(bucket, count)| format!("\n  {bucket}: {count}"))
            .collect();
        let lines = [
            format!(
                "Heartbeats from {:.0} to {:.0}: {} runs, {} events",
                slo.since.0, slo.until.0, slo.runs, slo.events
            ),
            format!(
                "{:6} Success rate {:.1}% (target {}% or more)",
                success.status,
                100.0 * success.value,
                100.0 * success.threshold
            ),
            format!(
                "{:6} Timeout rate {:.1}% (target {}% or less)",
                timeouts.status,
                100.0 * timeouts.value,
                100.0 * timeouts.threshold
            ),
            format!(
                "{:6} Recovery p95 {} ms (target {} ms or less; mean {} ms of {} samples)",
                recovery.status,
                recovery.value,
                recovery.threshold,
                slo.recovery_avg_ms,
                slo.recovery_samples
            ),
            format!("Failures:{}", if buckets.is_empty() { " none" } else { &buckets }),
        ];
        out.say(&slo, &lines.join("\n"))
    }
}
