//! Scheduled jobs, the crontab block and timers. A sixth cron field, for seconds, keeps them quick.

use houmao_tests::{Http, Rig, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::agent_files::{WAYS_TO_SAVE, install_samples};

pub const EVERY_SECOND: &str = "\"* * * * * *\"";

pub fn repository(rig: &Rig) -> Http {
    rig.http.with("Houmao-Repository", rig.path("repo").to_str().unwrap())
}

/// Oldest first.
pub fn runs(rig: &Rig) -> Vec<Value> {
    let listed = repository(rig).get("/houmao/job-runs?limit=1000").ok();
    listed["runs"].as_array().unwrap().iter().rev().cloned().collect()
}

#[track_caller]
pub fn a_run(rig: &Rig, field: &str, part: &str) -> Value {
    let has = |run: &Value| run[field].as_str().is_some_and(|text| text.contains(part));
    eventually(&format!("a run whose {field} has `{part}`"), || runs(rig).into_iter().find(has))
}

fn job(cron: &str, more: &str) -> String {
    format!("schedules:\n  - name: job\n    cron: {cron}\n    {more}")
}

#[test]
fn the_samples_schedule_as_they_should_however_they_are_saved() {
    for save in WAYS_TO_SAVE {
        let rig = Rig::start();
        install_samples(&rig, save);
        assert!(
            rig.houmao(&["schedule", "sync", "--dry-run"]).stdout.contains("would be scheduled: 9")
        );
        assert!(rig.houmao(&["heartbeat", "list"]).ok().contains("(5m mode:auto)  not synced"));
        let synced = rig.houmao(&["schedule", "sync", "--crontab"]);
        let table = std::fs::read_to_string(rig.path("crontab")).unwrap();
        let commands =
            table.lines().filter_map(|line| line.split_once(" run ")?.1.split(" >>").next());
        let expected = "EMP_0001 --job=backlog-pass,EMP_0003 --job=todo-check,EMP_0009 --job=lost,EMP_0009 --job=poke,\
                        EMP_0009 --job=tidy,EMP_0003,EMP_0006,EMP_0007,main";
        assert_eq!(Vec::from_iter(commands).join(","), expected);
        synced.failed(1, "EMP_0009.md: job `lost`: its `task_file` cannot be read");
        assert!(
            rig.houmao(&["schedule", "run", "old-editor", "--job", "digest"])
                .ok()
                .starts_with("Skipped")
        );
        assert!(
            rig.houmao(&["schedule", "run", "watchdog", "--job", "paused"])
                .ok()
                .starts_with("Skipped")
        );
        rig.houmao(&["schedule", "run", "watchdog", "--job", "lost"]).failed(1, "no such file");
        rig.houmao(&["schedule", "run", "watchdog", "--job", "nap"])
            .failed(1, "Its jobs are: poke");
        assert!(rig.houmao(&["heartbeat", "run", "EMP_0006"]).ok().contains("not running"));
        rig.houmao(&["heartbeat", "run", "dev"]).failed(1, "has no heartbeat");
    }
}

#[test]
fn sync_names_each_bad_job_and_schedules_the_rest() {
    let rig = Rig::start();
    rig.stand_in_file("a", &job("61 * * * *", "task: x"));
    rig.stand_in_file("b", &job("0 0 31 2 *", "task: x"));
    rig.stand_in_file("c", &job("0 0 1 1 *", "task: x\n    max_runtime: soon"));
    rig.stand_in_file(
        "d",
        &job("0 0 1 1 *", "task: x\n    max_runtime: 300\n    timezone: asia/tokyo"),
    );
    let synced = rig.houmao(&["schedule", "sync"]);
    for cause in [
        "EMP_a.md: job `job`: `61 * * * *` is not a cron",
        "can never fire",
        "EMP_c.md: job `job`: `soon` is not",
    ] {
        assert!(
            synced.stderr.contains(cause) && rig.houmao(&["doctor"]).stdout.contains(cause),
            "{cause}: {synced:?}"
        );
    }
    let listed = rig.houmao(&["schedule", "list", "--print-json"]).json();
    assert!(listed["jobs"][0]["next_at"].as_str().unwrap().ends_with("-12-31T15:00:00Z"));
}

#[test]
fn tasks_follow_the_file_and_launches_wait_for_sync() {
    let rig = Rig::start();
    let agent = rig.stand_in_file("dev", &job(EVERY_SECOND, "task: first"));
    assert!(rig.houmao(&["schedule", "sync"]).ok().contains("Added dev (EMP_dev) job"));
    a_run(&rig, "answer", "first");

    let path = rig.path("repo/agents/EMP_dev.md");
    let edited = std::fs::read_to_string(&path)
        .unwrap()
        .replace("first", "second")
        .replace("launcher_args: [", "launcher_args: [--model=new, ");
    std::fs::write(&path, &edited).unwrap();
    a_run(&rig, "answer", "second");
    rig.houmao(&["stop", "dev"]).ok();
    assert_eq!(agent.logs("start", 2)["model"], Value::Null);
    assert!(rig.houmao(&["schedule", "sync"]).ok().contains("Changed how EMP_dev is started"));
    rig.houmao(&["stop", "dev"]).ok();
    assert_eq!(agent.logs("start", 3)["model"], "new");

    let mut events = rig.http.events("/houmao/events");
    std::fs::write(&path, edited.replace("schedules:", "schedules: [")).unwrap();
    assert!(
        events.find(|event| event["kind"] == "alert").unwrap()["detail"]
            .as_str()
            .unwrap()
            .contains("EMP_dev.md:")
    );
    agent.logs("submit", agent.log("submit").len() + 2);
    rig.stand_in_file("new", &job(EVERY_SECOND, "task: pulled"));
    assert!(
        events.find(|event| event["kind"] == "alert").unwrap()["detail"]
            .as_str()
            .unwrap()
            .contains("it is new")
    );
    assert!(rig.houmao(&["schedule", "sync", "--off"]).ok().starts_with("Removed dev"));
    assert!(runs(&rig).iter().all(|run| run["agent_name"] == "dev"));
}

#[test]
fn a_restart_repeats_no_run_and_records_what_was_missed() {
    let rig = Rig::start();
    let agent = rig.stand_in_file("dev", &job(EVERY_SECOND, "task: hold"));
    rig.houmao(&["schedule", "sync"]).ok();
    agent.logs("submit", 1);
    rig.end_daemon(Signal::KILL);
    // The downtime itself.
    std::thread::sleep(std::time::Duration::from_millis(2500));
    rig.start_daemon();
    a_run(&rig, "detail", "while the daemon was not running");
    a_run(&rig, "detail", "was still going");
    assert_eq!(agent.log("submit").len(), 1);
    agent.order("finish");
    assert_eq!(a_run(&rig, "state", "completed")["answer"], "ok: hold");
    assert_eq!(agent.logs("submit", 2)["busy"], false);
    assert!(runs(&rig).is_sorted_by(|one, next| one["slot"].as_str() < next["slot"].as_str()));
}

#[test]
fn a_timed_out_run_is_interrupted_and_never_overlapped() {
    let rig = Rig::start();
    let agent = rig.stand_in_file("dev", &job(EVERY_SECOND, "task: hold\n    max_runtime: 1s"));
    rig.houmao(&["start", "dev"]).ok();
    agent.order("stubborn");
    rig.houmao(&["schedule", "sync"]).ok();
    assert_eq!(a_run(&rig, "state", "timed_out")["ended_at"], Value::Null);
    assert_eq!((agent.log("submit").len(), agent.log("escape").len()), (1, 1));
    agent.order("no-stubborn");
    agent.order("finish");
    agent.logs("submit", 3);
    assert!(agent.log("submit").iter().all(|row| row["busy"] == false));
}

#[test]
fn a_busy_agent_has_one_run_waiting_and_the_rest_expire() {
    let rig = Rig::start();
    let agent = rig.stand_in_file("dev", &job(EVERY_SECOND, "task: routine"));
    rig.houmao(&["start", "dev"]).ok();
    agent.queue("hold");
    rig.houmao(&["schedule", "sync"]).ok();
    eventually("three expiries", || {
        runs(&rig).into_iter().filter(|run| run["state"] == "expired").nth(2)
    });
    assert!(agent.activity()["queue_depth"].as_u64().unwrap() <= 1);
    agent.order("finish");
    a_run(&rig, "answer", "routine");
    assert!(rig.houmao(&["schedule", "history", "dev"]).ok().contains("ok: routine"));
}

#[test]
fn a_job_fires_from_cron_or_from_the_daemon() {
    let rig = Rig::start();
    let theirs = "MAILTO=me\n# === agent-manager schedules (auto-generated) === for /other\n1 1 * * * x\n# === end agent-manager schedules ===\n";
    let table = rig.write("crontab", theirs);
    rig.stand_in_file(
        "dev",
        "schedules:\n  - name: it's 100% $(id)\n    cron: 0 0 1 1 *\n    task: yearly",
    );
    rig.houmao(&["schedule", "sync"]).ok();
    for _ in 0..2 {
        rig.houmao(&["heartbeat", "sync", "--crontab"]).ok();
    }
    assert!(rig.houmao(&["schedule", "list"]).ok().contains("not synced"));
    rig.houmao(&["schedule", "sync"]).failed(1, "--remove-crontab");
    assert!(rig.houmao(&["doctor"]).stdout.contains("--remove-crontab"));

    let written = std::fs::read_to_string(&table).unwrap();
    let entries =
        Vec::from_iter(written.lines().filter_map(|line| line.strip_prefix("0 0 1 1 * ")));
    assert!(entries.len() == 1 && !entries[0].replace("\\%", "").contains('%'));
    rig.run("env", &["-i", "/bin/sh", "-c", &entries[0].replace("\\%", "%")]).ok();
    a_run(&rig, "answer", "yearly");
    rig.houmao(&["schedule", "sync", "--remove-crontab"]).ok();
    assert_eq!(std::fs::read_to_string(&table).unwrap(), theirs);
}

#[test]
fn timers_survive_a_restart_and_run_no_shell() {
    let rig = Rig::start();
    let agent = rig.stand_in_file("dev", "heartbeat: {}");
    rig.houmao(&["start", "dev"]).ok();
    rig.houmao(&["timer", "command", "--delay", "2s", "--", "send", "dev", "a; $(b)"]).ok();
    rig.houmao(&["timer", "heartbeat", "dev", "--delay", "2"]).ok();
    rig.houmao(&["timer", "command", "--delay", "1h", "--", "stop", "dev"]).ok();
    rig.houmao(&["timer", "command", "--delay", "1s", "--", "rm", "x"]).failed(2, "not one");
    rig.houmao(&["timer", "heartbeat", "dev", "--delay", "0"]).failed(1, "not a duration");
    rig.houmao(&["timer", "cancel", "3"]).ok();
    rig.houmao(&["timer", "cancel", "3"]).failed(1, "No timer 3 is pending");
    rig.end_daemon(Signal::KILL);
    rig.start_daemon();
    agent.logs("submit", 2);
    assert!(agent.texts("submit").contains(&"a; $(b)".into()));
    eventually("the timers to end", || {
        let timers = rig.houmao(&["timer", "list", "--print-json"]).json()["timers"].take();
        let ended = |index: usize| {
            !["pending", "running"].contains(&timers[index]["status"].as_str().unwrap())
        };
        (timers[0]["status"] == json!("cancelled") && ended(1) && ended(2)).then_some(())
    });
}
