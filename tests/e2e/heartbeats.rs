//! Heartbeats: honest acks, recovery, rollover and the audit log.

use houmao_tests::{Rig, eventually};
use serde_json::{Value, json};

use crate::agent_files::WAYS_TO_SAVE;
use crate::schedules::{EVERY_SECOND, a_run, runs};

/// Oldest first.
fn audited(rig: &Rig, field: &str) -> Vec<Value> {
    let rows = rig.houmao(&["heartbeat", "trace", "--json"]).json();
    rows.as_array().unwrap().iter().rev().map(|row| row[field].clone()).collect()
}

fn define(rig: &Rig, tool: &str, more: &str) {
    let unasked = match tool {
        "claude" => "--permission-mode, manual, --allowedTools, Bash",
        _ => "--sandbox, danger-full-access, --ask-for-approval, never",
    };
    rig.write(
        "repo/agents/EMP_0001.md",
        format!("---\nname: dev\nworking_directory: .\nlauncher: {tool}\nlauncher_args: [{unasked}]\n{more}\n---\n"),
    );
}

fn a_job_starts_it_and_a_heartbeat_follows(rig: &Rig, tool: &str) {
    let job =
        "schedules:\n  - name: job\n    cron: \"*/2 * * * * *\"\n    task: \"@@say job done\"";
    define(rig, tool, job);
    rig.houmao(&["schedule", "sync"]).ok();
    a_run(rig, "answer", "job done");
    define(rig, tool, &format!("heartbeat:\n  cron: {EVERY_SECOND}"));
    let beat = a_run(rig, "answer", "Read HEARTBEAT.md");
    rig.model.hears(&format!("reply HEARTBEAT_OK. [HB_ID:{}]", beat["hb_id"].as_str().unwrap()));
    assert!(rig.houmao(&["status", "dev"]).ok().contains("heartbeat"));
    let trace = rig
        .houmao(&[
            "heartbeat",
            "trace",
            "--agent",
            "dev",
            "--hb-id",
            beat["hb_id"].as_str().unwrap(),
            "--json",
        ])
        .json();
    assert_eq!(
        (&trace[0]["result"], &trace[0]["agent_id"]),
        (&json!("success"), &json!("emp-0001"))
    );
}

fn low_context_rolls_over_with_the_handoff(rig: &Rig, tool: &str) {
    define(
        rig,
        tool,
        "heartbeat:\n  session_mode: auto\nschedules:\n  - {name: anew, task: \"@@say anew\", clear_context: true}",
    );
    rig.houmao(&["start", "dev"]).ok();
    let agent = rig.agent("dev").idle();
    rig.houmao(&["heartbeat", "run", "dev"]).ok();
    assert_eq!(rig.model.prompts().len(), 1);
    let use_up_context = || {
        let id = agent.queue(if tool == "claude" { "@@tokens 310000" } else { "@@tokens 205000" });
        agent.answer_to(&id);
        eventually("its tokens", || agent.request(&id)["tokens"].is_object().then_some(()));
        eventually("a low gauge", || {
            Some(agent.activity())
                .filter(|it| it["context_left_percent"].as_u64().is_some_and(|left| left < 25))
        })
    };
    let low = use_up_context();

    // Nothing saves the handoff yet, so the conversation must be kept.
    rig.houmao(&["heartbeat", "run", "dev"]).ok();
    rig.model.hears("HEARTBEAT_HANDOFF_SAVED");
    assert_eq!(agent.activity()["conversation_id"], low["conversation_id"]);

    use_up_context();
    rig.model.on_hearing(
        "HEARTBEAT_HANDOFF_SAVED",
        "@@run perl -pi -e 's/: pending/: saved, next is the parser/' .claude/state/*/*/*/*.md",
    );
    rig.houmao(&["heartbeat", "run", "dev"]).ok();
    assert!(rig.model.hears("This is a new conversation").text.contains("next is the parser"));
    let rolled = agent.activity()["conversation_id"].take();
    assert_ne!(rolled, low["conversation_id"]);
    assert_eq!(rig.houmao(&["schedule", "run", "dev", "--job", "anew"]).ok(), "anew\n");
    assert_ne!(agent.activity()["conversation_id"], rolled);
}

crate::for_clis!(
    [claude, codex],
    [a_job_starts_it_and_a_heartbeat_follows, low_context_rolls_over_with_the_handoff]
);

#[test]
fn each_failure_is_logged_as_what_it_was() {
    let rig = Rig::start();
    let agent = rig.stand_in_file("dev", "heartbeat:\n  retry_backoff_seconds: 0");
    rig.houmao(&["start", "dev"]).ok();
    let beat = |more: &[&str]| rig.houmao(&[&["heartbeat", "run", "dev"], more].concat());
    beat(&[]).ok();
    agent.order("menu permission");
    agent.until("state", "blocked");
    beat(&[]).failed(1, "A dialog is open");
    rig.houmao(&["answer", "dev", "escape"]).ok();
    agent.order("frozen");
    beat(&["--timeout", "1s", "--retry", "0", "--fallback-mode", "none"]).failed(1, "timed_out");
    assert_eq!(audited(&rig, "failure_type"), ["", "blocked", "timeout"]);
    assert_eq!(agent.log("start").len(), 1);
}

#[test]
fn an_agent_that_ignores_it_is_retried_and_then_replaced_on_request() {
    let rig = Rig::start();
    let agent = rig.stand_in_file(
        "dev",
        "heartbeat:\n  recovery: {max_retries: 1, retry_backoff_seconds: 0, fallback_mode: fresh}",
    );
    rig.houmao(&["start", "dev"]).ok();
    agent.order("every-enter");
    rig.houmao(&["heartbeat", "run", "dev"]).ok();
    assert_eq!(audited(&rig, "result"), ["failure", "failure", "success"]);
    assert_eq!(audited(&rig, "recovery_action"), ["", "", "fallback_fresh"]);
}

#[test]
fn an_echo_is_no_ack_and_repeated_failure_pauses_it() {
    let rig = Rig::start();
    let front = format!(
        "name: dev\nworking_directory: .\nlauncher: cat\nheartbeat:\n  cron: {EVERY_SECOND}\n  max_retries: 0"
    );
    rig.write("repo/agents/EMP_0001.md", format!("---\n{front}\n---\n"));
    rig.houmao(&["schedule", "sync"]).ok();
    a_run(&rig, "detail", "The agent is not running");
    let mut events = rig.http.events("/houmao/events");
    rig.houmao(&["start", "dev"]).ok();
    a_run(&rig, "detail", "The last 3 heartbeats failed");
    assert_eq!(events.find(|event| event["kind"] == "alert").unwrap()["cause"], "heartbeat_paused");
    assert!(audited(&rig, "failure_type").contains(&json!("no_ack")));
    assert!(runs(&rig).iter().all(|run| run["state"] != "completed"));
}

#[test]
fn a_heartbeat_with_nothing_to_do_slows_down() {
    let rig = Rig::start();
    let agent = rig.stand_in_file("dev", &format!("heartbeat:\n  cron: {EVERY_SECOND}"));
    rig.houmao(&["start", "dev"]).ok();
    agent.order("say HEARTBEAT_OK");
    rig.houmao(&["heartbeat", "sync"]).ok();
    a_run(&rig, "detail", "heartbeats found nothing to do");
    assert!((12..=13).contains(&agent.log("submit").len()));
}

#[test]
fn a_changed_condition_runs_only_after_sync() {
    let rig = Rig::start();
    let beat = |when: &str| {
        format!(
            "heartbeat:\n  cron: {EVERY_SECOND}\n  start_if_missing: true\n  schedule:\n    when: {when}\n    work_days: [1, 2, 3, 4, 5, 6, 7]"
        )
    };
    rig.stand_in_file("dev", &beat("$UNSET"));
    rig.houmao(&["heartbeat", "sync"]).ok();
    let mut events = rig.http.events("/houmao/events");
    let agent = rig.stand_in_file("dev", &beat("$(touch ran; echo yes)"));
    events.find(|event| event["kind"] == "alert");
    events.filter(|event| event["state"] == "skipped").nth(1);
    a_run(&rig, "detail", "active hours");
    assert!(!rig.path("repo/ran").exists());
    rig.houmao(&["heartbeat", "sync"]).ok();
    agent.logs("submit", 1);
}

#[test]
fn the_sample_log_gives_its_figures_however_it_is_saved() {
    let rig = Rig::start();
    for save in WAYS_TO_SAVE {
        rig.write(
            "repo/.claude/state/agent-manager/heartbeat-audit/emp-0003.jsonl",
            save(include_str!("../samples/audit/emp-0003.jsonl")),
        );
        let figures = |until: &str| {
            let slo = rig
                .houmao(&[
                    "heartbeat",
                    "slo",
                    "--agent",
                    "EMP_0003",
                    "--since",
                    "2026-03-02",
                    "--until",
                    until,
                    "--json",
                ])
                .json();
            json!(
                [
                    "events",
                    "runs",
                    "success_rate",
                    "timeout_rate",
                    "recovery_samples",
                    "recovery_avg_ms",
                    "recovery_p95_ms",
                    "failure_buckets"
                ]
                .map(|key| &slo[key])
            )
        };
        assert_eq!(
            figures("2026-03-03T00:00:00Z"),
            json!([13, 8, 0.625, 0.125, 4, 210_000, 568_000, {"busy_skip": 1, "timeout": 1}])
        );
        assert_eq!(
            figures("2026-03-02 03:05:07"),
            json!([2, 2, 0.5, 0.5, 0, 0, 0, {"timeout": 1}])
        );
        assert_eq!(figures("2026-03-02"), json!([0, 0, 1.0, 0.0, 0, 0, 0, {}]));
        let trace =
            rig.houmao(&["heartbeat", "trace", "--hb-id", "20260302-060001", "--json"]).json();
        assert_eq!([0, 1, 2].map(|index| &trace[index]["attempt"]), [3, 2, 1]);
    }
    assert_eq!(
        rig.houmao(&["heartbeat", "slo", "--since", "2026-03-02"]).ok().matches("ALERT").count(),
        3
    );
    rig.houmao(&["heartbeat", "trace", "--since", "03/02/2026"]).failed(1, "ISO 8601");
}
