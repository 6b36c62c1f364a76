//! Summing up heartbeats, by Agent Manager's formulas.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::audit::{Check, Checks, Slo, Window};

use super::{Row, Selection, text};

/// A run's rows stand close together, so one is closed when this many later ones have begun.
const OPEN_RUNS: usize = 4096;

struct Run {
    first: jiff::Timestamp,
    last: jiff::Timestamp,
    needed_recovery: bool,
    /// These two are by its last row.
    succeeded: bool,
    bucket: String,
}

#[derive(Default)]
struct Tally {
    runs: u64,
    successes: u64,
    buckets: BTreeMap<String, u64>,
    recoveries: Vec<i64>,
}

impl Row<'_> {
    fn succeeded(&self) -> bool {
        match text(&self.result) {
            "" => (text(&self.send_status), text(&self.ack_status)) == ("ok", "ack"),
            result => result == "success",
        }
    }

    fn bucket(&self) -> &str {
        match (text(&self.failure_type), text(&self.send_status), text(&self.ack_status)) {
            ("", "ok", ack @ ("timeout" | "blocked" | "no_ack")) => ack,
            ("", "ok", _) => "",
            ("", _, _) => "send_fail",
            (named, _, _) => named,
        }
    }
}

impl Tally {
    fn close(&mut self, runs: &mut HashMap<String, Run>) {
        for (_, run) in runs.drain() {
            self.runs += 1;
            self.successes += u64::from(run.succeeded);
            if !run.succeeded && !run.bucket.is_empty() {
                *self.buckets.entry(run.bucket).or_default() += 1;
            }
            self.recoveries.extend(
                run.needed_recovery.then(|| run.last.duration_since(run.first).as_millis() as i64),
            );
        }
    }
}

fn p95(sorted: &[i64]) -> i64 {
    let position = 0.95 * sorted.len().saturating_sub(1) as f64;
    let sample = |index: f64| sorted.get(index as usize).copied().unwrap_or_default() as f64;
    let (below, above) = (sample(position.floor()), sample(position.ceil()));
    (below + position.fract() * (above - below)).round() as i64
}

pub fn summarise(selection: &Selection, window: Window) -> Result<Slo> {
    let (mut tally, mut events) = (Tally::default(), 0);
    let (mut older, mut newer) = (HashMap::<String, Run>::new(), HashMap::new());
    selection.scan(|time, row, _| {
        events += 1;
        let (agent, id) = (text(&row.agent_id), text(&row.hb_id));
        if agent.is_empty() || id.is_empty() {
            return;
        }
        let key = [agent, id].join("\n");
        let (succeeded, bucket) = (row.succeeded(), row.bucket().into());
        let needed_recovery = !text(&row.recovery_action).is_empty();
        let this = Run { first: time, last: time, needed_recovery, succeeded, bucket };
        let run = match newer.remove(&key).or_else(|| older.remove(&key)) {
            None => this,
            Some(before) => Run {
                first: time.min(before.first),
                needed_recovery: true,
                ..if time >= before.last { this } else { before }
            },
        };
        newer.insert(key, run);
        if newer.len() == OPEN_RUNS {
            tally.close(&mut older);
            std::mem::swap(&mut older, &mut newer);
        }
    })?;
    tally.close(&mut older);
    tally.close(&mut newer);

    let Tally { runs, successes, buckets, mut recoveries } = tally;
    recoveries.sort_unstable();
    let timeout_runs = buckets.get("timeout").copied().unwrap_or_default();
    let rate = |count: u64, with_no_runs| {
        if runs == 0 { with_no_runs } else { count as f64 / runs as f64 }
    };
    let (success_rate, timeout_rate, recovery_p95_ms) =
        (rate(successes, 1.0), rate(timeout_runs, 0.0), p95(&recoveries));
    let check = |value: f64, is_met: fn(&f64, &f64) -> bool, threshold| Check {
        status: if is_met(&value, &threshold) { "OK" } else { "ALERT" }.into(),
        threshold,
        value,
    };
    Ok(Slo {
        window,
        since: Timestamp(*selection.times.start()),
        until: Timestamp(*selection.times.end()),
        agent_id: selection.agent_key.clone(),
        events,
        runs,
        success_runs: successes,
        timeout_runs,
        success_rate,
        timeout_rate,
        recovery_samples: recoveries.len(),
        recovery_avg_ms: recoveries.iter().sum::<i64>() / recoveries.len().max(1) as i64,
        recovery_p95_ms,
        failure_buckets: buckets,
        alerts: Checks {
            success_rate: check(success_rate, f64::ge, 0.99),
            timeout_rate: check(timeout_rate, f64::le, 0.02),
            recovery_p95_ms: check(recovery_p95_ms as f64, f64::le, 120_000.0),
        },
    })
}
