use std::time::{Instant, SystemTime};

use houmao_tests::Rig;
use serde_json::Value;

pub fn report(measure: &str, figure: impl std::fmt::Display) {
    println!("| {measure} | {figure} |");
}

/// Reports the median and 95th percentile of `samples` runs, each of which returns milliseconds.
pub fn sample(measure: &str, samples: usize, run: impl FnMut(usize) -> f64) {
    let mut times: Vec<_> = (1..=samples).map(run).collect();
    times.sort_by(f64::total_cmp);
    report(measure, format!("{:.1} ms (p95 {:.1})", times[samples / 2], times[samples * 95 / 100]));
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

/// Reports what `wrk` reaches with 8 connections. A `body` makes the calls POSTs.
pub fn rate(rig: &Rig, measure: &str, url: &str, body: Option<&str>) {
    let script = rig.write(
        "wrk.lua",
        body.map_or(String::new(), |body| format!("wrk.method = 'POST'\nwrk.body = [[{body}]]")),
    );
    let printed = rig.run("wrk", &["-t1", "-c8", "-d3s", "-s", script.to_str().unwrap(), url]).ok();
    assert!(!printed.contains("Non-2xx"), "{printed}");
    let rate = printed.lines().find_map(|line| line.strip_prefix("Requests/sec:")).unwrap();
    report(measure, format!("{:.0} /s", rate.trim().parse::<f64>().unwrap()));
}
