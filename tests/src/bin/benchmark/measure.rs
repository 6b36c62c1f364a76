use std::time::{Duration, Instant, SystemTime};

use houmao_tests::Rig;
use procfs::process::Process;
use serde_json::Value;

pub fn report(measure: &str, figure: impl std::fmt::Display) {
    println!("| {measure} | {figure} |");
}

/// Reports the median and 95th percentile of `samples` runs, each of which returns milliseconds.
pub fn sample(measure: &str, samples: usize, run: impl FnMut(usize) -> f64) {
    let times = sorted(samples, run);
    report(measure, format!("{:.1} ms (p95 {:.1})", times[samples / 2], times[samples * 95 / 100]));
}

pub fn median(samples: usize, run: impl FnMut(usize) -> f64) -> f64 {
    sorted(samples, run)[samples / 2]
}

fn sorted(samples: usize, run: impl FnMut(usize) -> f64) -> Vec<f64> {
    let mut times: Vec<_> = (1..=samples).map(run).collect();
    times.sort_by(f64::total_cmp);
    times
}

pub fn millis_of<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e3
}

/// The wall clock in milliseconds, as the stand-in's log has it.
pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1e3
}

pub fn time_of(row: &Value) -> f64 {
    row["ns"].as_f64().unwrap() / 1e6
}

pub fn rate(rig: &Rig, measure: &str, url: &str, body: Option<&str>) {
    report(measure, format!("{:.0} /s", requests_per_second(rig, url, body)));
}

/// What `wrk` reaches with 8 connections. A `body` makes the calls POSTs.
pub fn requests_per_second(rig: &Rig, url: &str, body: Option<&str>) -> f64 {
    let post = |body| {
        format!(
            "wrk.method = 'POST'\nwrk.body = [[{body}]]\nwrk.headers['Content-Type'] = 'application/json'"
        )
    };
    let script = rig.write("wrk.lua", body.map(post).unwrap_or_default());
    let printed = rig.run("wrk", &["-t1", "-c8", "-d4s", "-s", script.to_str().unwrap(), url]).ok();
    assert!(!printed.contains("Non-2xx"), "{printed}");
    printed
        .lines()
        .find_map(|line| line.strip_prefix("Requests/sec:"))
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}

/// Proportional set size, in all.
pub fn mebibytes<'a>(processes: impl IntoIterator<Item = &'a Process>) -> f64 {
    let pss = |process: &Process| {
        Some(process.smaps_rollup().ok()?.memory_map_rollup.0[0].extension.map["Pss"])
    };
    processes.into_iter().filter_map(pss).sum::<u64>() as f64 / f64::from(1 << 20)
}

pub struct Usage {
    /// Of one core.
    pub percent: f64,
    pub has_spawned: bool,
}

impl Usage {
    /// Of these processes, and of their children that come and go.
    pub fn over(window: Duration, processes: &[Process]) -> Self {
        let read = || {
            let threads = processes.iter().flat_map(Process::tasks).flatten().flatten();
            let own: u64 = threads
                .flat_map(|thread| thread.schedstat())
                .map(|stat| stat.sum_exec_runtime)
                .sum();
            let stats = || processes.iter().flat_map(Process::stat);
            let ticks: i64 = stats().map(|stat| stat.cutime + stat.cstime).sum();
            // A child leaves its page faults in its parent's count, however brief it was.
            (
                own as f64 / 1e9 + ticks as f64 / procfs::ticks_per_second() as f64,
                stats().map(|stat| stat.cminflt).sum::<u64>(),
            )
        };
        let before = read();
        std::thread::sleep(window);
        let after = read();
        Self {
            percent: 100.0 * (after.0 - before.0).max(0.0) / window.as_secs_f64(),
            has_spawned: after.1 != before.1,
        }
    }
}
