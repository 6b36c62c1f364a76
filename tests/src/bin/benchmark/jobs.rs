use std::io::Write;
use std::time::Duration;

use houmao_tests::Rig;
use procfs::process::Process;

use crate::measure::{Usage, millis_of, report, sample, time_of};

pub fn jobs() {
    let rig = Rig::start();
    let job = |number: usize| {
        format!(
            "\n  - {{name: j{number}, cron: {} {} 29 2 *, task: Look around.}}",
            number % 60,
            number % 24
        )
    };
    for file in 0..50 {
        rig.stand_in_file(
            &format!("a{file}"),
            &format!("schedules:{}", String::from_iter((0..100).map(job))),
        );
    }
    report(
        "`schedule sync` of 5,000 jobs",
        format!("{:.0} ms", millis_of(|| rig.houmao(&["schedule", "sync"]).ok())),
    );
    sample("`schedule list` of 5,000 jobs", 10, |_| {
        millis_of(|| rig.houmao(&["schedule", "list"]).ok())
    });
    let daemon = Process::new(rig.daemon_pid() as i32).unwrap();
    let usage = Usage::over(Duration::from_secs(4), std::slice::from_ref(&daemon));
    report("Idle CPU with 5,000 jobs", format!("{:.4}% of a core", usage.percent));

    let agent =
        rig.stand_in_file("dev", "schedules:\n  - {name: tick, cron: \"* * * * * *\", task: tick}");
    rig.houmao(&["start", "dev"]).ok();
    rig.houmao(&["schedule", "sync"]).ok();
    sample("Slot to submitted, among 5,000 jobs", 12, |number| {
        time_of(&agent.logs("submit", number + 2)) % 1000.0
    });
    rig.houmao(&["schedule", "sync", "--off"]).ok();

    let path = rig.write("repo/.claude/state/agent-manager/heartbeat-audit/emp-0003.jsonl", "");
    let row = include_str!("../../../samples/audit/emp-0003.jsonl").lines().next().unwrap();
    let mut log = std::io::BufWriter::new(std::fs::File::create(path).unwrap());
    (0..1_000_000).for_each(|number| {
        writeln!(log, "{}", row.replace("210001", &(number * 4 / 5).to_string())).unwrap()
    });
    drop(log);
    let peak = || daemon.status().unwrap().vmhwm.unwrap();
    let before = peak();
    sample("`heartbeat slo` over a million rows", 3, |_| {
        millis_of(|| rig.houmao(&["heartbeat", "slo", "--since", "2026-01-01"]).ok())
    });
    report(
        "Growth of the daemon's peak memory for it",
        format!("{:.1} MiB", (peak() - before) as f64 / 1024.0),
    );
}
