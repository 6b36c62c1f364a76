//! `agents gateway reminders ...`

use houmao_tests::{Agent, Rig, eventually, kill};
use rustix::process::Signal;
use serde_json::{Value, json};

fn run(agent: &Agent, words: &str) -> Value {
    agent.cli(&format!("gateway reminders {words} --print-json"), &[]).json()
}

fn create(agent: &Agent, flags: &str) -> String {
    run(agent, &format!("create --title t {flags}"))["reminders"][0]["reminder_id"]
        .as_str()
        .unwrap()
        .into()
}

fn listed(agent: &Agent, field: &str) -> Value {
    run(agent, "list")["reminders"]
        .as_array()
        .unwrap()
        .iter()
        .map(|reminder| reminder[field].clone())
        .collect()
}

/// Gives a reminder that is wrongly due the time to fire.
fn stays_quiet(agent: &Agent) {
    let before = agent.requests().len();
    agent.http.get("/activity?wait=60").ok();
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(agent.requests().len(), before);
}

const DUE: &str = "--mode one_off --deliver-at-utc 2020-01-01";

#[test]
fn only_the_first_by_rank_fires() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let paused = create(&agent, &format!("{DUE} --prompt paused --paused --before-all"));
    create(&agent, &format!("{DUE} --prompt tied --ranking 0 --no-paused"));
    let last = create(&agent, &format!("{DUE} --prompt last --after-all"));
    let later =
        create(&agent, "--mode one_off --start-after-seconds 3600 --prompt later --ranking -5");
    assert_eq!(listed(&agent, "ranking"), json!([-5, 0, 0, 1]));
    assert_eq!(listed(&agent, "blocked_by_reminder_id"), json!([null, later, later, later]));
    assert_eq!(
        listed(&agent, "delivery_state"),
        json!(["scheduled", "overdue", "overdue", "overdue"])
    );
    assert_eq!(run(&agent, &format!("get --reminder-id {last}"))["effective_reminder_id"], later);
    assert!(
        agent
            .cli("gateway reminders list", &[])
            .ok()
            .contains(&format!("effective_reminder_id: {later}"))
    );

    assert_eq!(
        run(&agent, &format!("set --reminder-id {later} --after-all"))["reminder"]["ranking"],
        2
    );
    assert_eq!(
        run(&agent, &format!("set --reminder-id {later} --after-all"))["reminder"]["ranking"],
        2
    );
    stays_quiet(&agent);
    run(&agent, &format!("set --reminder-id {paused} --no-paused"));
    agent.logs("done", 3);
    assert_eq!(agent.texts("submit"), ["paused", "tied", "last"]);
    let request = &agent.requests()[0];
    assert_eq!(
        [&request["source"], &request["origin"], &request["answer"]],
        ["reminder", &paused, "ok: paused"]
    );
    run(&agent, &format!("remove --reminder-id {later}"));
    agent.cli("gateway reminders get --reminder-id", &[&later]).failed(1, "no reminder");
}

#[test]
fn set_changes_only_what_it_is_given() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let id = create(
        &agent,
        "--mode one_off --prompt p --ranking 3 --deliver-at-utc 2090-01-01t05:30+05:30",
    );
    let mut expected = run(&agent, &format!("get --reminder-id {id}"))["reminder"].take();
    assert_eq!(expected["next_due_at_utc"], "2090-01-01T00:00:00Z");
    let changes = [
        ("--title new --paused", json!({"title": "new", "paused": true})),
        (
            "--mode repeat --interval-seconds 1.5",
            json!({"mode": "repeat", "interval_seconds": 1.5}),
        ),
        (
            "--sequence <[Up]>",
            json!({"delivery_kind": "send_keys", "prompt": null, "send_keys": {"sequence": "<[Up]>", "ensure_enter": true}}),
        ),
        (
            "--no-ensure-enter --ranking -2",
            json!({"ranking": -2, "send_keys": {"sequence": "<[Up]>", "ensure_enter": false}}),
        ),
        (
            "--ensure-enter --before-all",
            json!({"ranking": 0, "send_keys": {"sequence": "<[Up]>", "ensure_enter": true}}),
        ),
        (
            "--prompt q --mode one-off",
            json!({"delivery_kind": "prompt", "prompt": "q", "send_keys": null, "mode": "one_off", "interval_seconds": null}),
        ),
        ("--deliver-at-utc 20910101T000000Z", json!({"next_due_at_utc": "2091-01-01T00:00:00Z"})),
    ];
    for (flags, change) in changes {
        expected.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        assert_eq!(
            run(&agent, &format!("set --reminder-id {id} {flags}"))["reminder"],
            expected,
            "{flags}"
        );
    }
    run(&agent, &format!("set --reminder-id {id} --no-paused --start-after-seconds 0.01"));
    assert_eq!(agent.logs("submit", 1)["text"], "q");
}

#[test]
fn bad_input_is_refused_and_nothing_is_stored() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    create(&agent, &format!("{DUE} --paused --prompt p --ranking {}", i64::MAX));
    let bad = [
        ("--mode one_off --prompt p --ranking 0 --start-after-seconds NaN", 2, "above 0"),
        ("--mode one_off --prompt p --ranking 0 --start-after-seconds -1", 2, "above 0"),
        (
            "--mode repeat --prompt p --ranking 0 --start-after-seconds 1 --interval-seconds 0",
            2,
            "above 0",
        ),
        ("--mode repeat --prompt p --ranking 0 --start-after-seconds 1", 2, "--interval-seconds"),
        ("--mode one_off --prompt p --ranking 0", 2, "--start-after-seconds"),
        ("--mode one_off --prompt p --ranking 0 --deliver-at-utc 01/02/2030", 1, "ISO 8601"),
        ("DUE --prompt p --ranking 0 --start-after-seconds 1", 2, "cannot be used with"),
        ("DUE --prompt p --ranking 0 --after-all", 2, "cannot be used with"),
        ("DUE --prompt p --sequence s --ranking 0", 2, "cannot be used with"),
        ("DUE --prompt p --no-ensure-enter --ranking 0", 2, "--sequence"),
        ("DUE --prompt p", 2, "--before-all"),
        ("DUE --prompt p --ranking 9223372036854775808", 2, "too large"),
        ("DUE --prompt p --after-all", 1, "overflow"),
        ("DUE --sequence <[F1]> --ranking 0", 1, "`F1`"),
    ];
    for (flags, code, cause) in bad {
        agent
            .cli(&format!("gateway reminders create --title t {}", flags.replace("DUE", DUE)), &[])
            .failed(code, cause);
    }
    let good = json!({"mode": "one_off", "title": "t", "prompt": "p", "ranking": 0, "paused": true, "start_after_seconds": 1});
    for (field, value, cause) in [
        ("start_after_seconds", json!(1e300), "start_after_seconds"),
        ("ranking", json!("after_all"), "overflow"),
        ("title", json!(" "), "title"),
    ] {
        let mut second = good.clone();
        second[field] = value;
        agent
            .gateway()
            .post("/v1/reminders", json!({"reminders": [second, good]}))
            .refused(422, cause);
    }
    let keyed = agent.gateway().with("Idempotency-Key", "k");
    let replies = [(); 2].map(|()| keyed.post("/v1/reminders", json!({"reminders": [good]})).ok());
    assert_eq!((&replies[0], listed(&agent, "ranking")), (&replies[1], json!([0, i64::MAX])));
}

#[test]
fn a_repeat_waits_for_the_agent_and_skips_what_it_missed() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let ids = ["hold", "queued"].map(|prompt| agent.queue(prompt));
    agent.logs("submit", 1);
    create(
        &agent,
        "--mode repeat --interval-seconds 31557600 --prompt tick --ranking 0 --deliver-at-utc 2000-01-01T00:00:07Z",
    );
    agent.order("finish");
    agent.answer_to(&ids[1]);
    agent.logs("done", 3);
    stays_quiet(&agent);
    assert_eq!(agent.texts("submit"), ["hold", "queued", "tick"]);
    assert!(listed(&agent, "next_due_at_utc")[0].as_str().unwrap().ends_with(":00:07Z"));

    create(
        &agent,
        "--mode repeat --interval-seconds 0.05 --prompt often --before-all --start-after-seconds 0.01",
    );
    assert_eq!(agent.logs("submit", 8)["text"], "often");
    assert!(agent.log("submit").iter().all(|row| row["busy"] == false));
}

#[test]
fn a_dialog_or_a_draft_holds_all_but_escape() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    agent.order("menu permission");
    agent.until("state", "blocked");
    for held in ["--prompt 1", "--sequence <[Escape]>", "--sequence <[Escape]>1 --no-ensure-enter"]
    {
        let id = create(&agent, &format!("{DUE} --ranking 0 {held}"));
        stays_quiet(&agent);
        run(&agent, &format!("remove --reminder-id {id}"));
    }
    create(&agent, &format!("{DUE} --ranking 0 --sequence <[Escape]> --no-ensure-enter"));
    agent.until("state", "ready");
    assert_eq!(agent.texts("menu_key"), ["\x1b"]);

    agent.press(&["-l", "deploy only if"]);
    agent.until("held_by", "draft");
    create(&agent, &format!("{DUE} --ranking 0 --sequence typed<[Enter]><[Enter]>"));
    stays_quiet(&agent);
    agent.press(&["C-u"]);
    assert_eq!(agent.logs("submit", 1)["text"], "typed");
    let request = agent.ends(agent.requests()[1]["request_id"].as_str().unwrap(), "completed");
    assert_eq!([&request["kind"], &request["prompt"]], ["keys", "typed<[Enter]>"]);
}

#[test]
fn a_reminder_survives_crashes_and_a_detach_and_fires_once() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &["menu-on-paste"]);
    let crash = || {
        let worker = agent.worker(0);
        rig.end_daemon(Signal::KILL);
        kill(worker, Signal::KILL);
        rig.start_daemon();
    };
    let id = create(&agent, "--mode one_off --start-after-seconds 1 --prompt survivor --ranking 0");
    crash();
    agent.logs("paste", 1);
    assert_eq!(listed(&agent, "delivery_state"), json!(["executing"]));
    agent.cli("gateway reminders set --paused --reminder-id", &[&id]).failed(1, "being delivered");
    crash();
    create(&agent, &format!("{DUE} --prompt second --after-all"));
    agent.cli("gateway detach", &[]).ok();
    agent.press(&["Escape"]);
    agent.until("evidence", "the gateway is detached");
    assert_eq!(agent.texts("submit"), ["survivor"]);
    agent.cli("gateway attach", &[]).ok();
    eventually("no reminders", || (listed(&agent, "title") == json!([])).then_some(()));
    agent.logs("done", 2);
    assert_eq!(agent.texts("submit"), ["survivor", "second"]);
}

#[test]
fn a_reminder_stays_due_until_it_is_submitted() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &["menu-on-paste"]);
    create(&agent, &format!("{DUE} --prompt persistent --ranking 0"));
    agent.until("state", "blocked");
    kill(agent.activity()["pid"].as_i64().unwrap(), Signal::KILL);
    agent.until("state", "exited");
    rig.launch_stand_in("dev", &[]);
    agent.logs("done", 1);
    assert_eq!(
        [&agent.requests()[0]["state"], &agent.requests()[0]["delivery"]],
        ["failed", "none"]
    );
    assert_eq!(agent.texts("submit"), ["persistent"]);
}
