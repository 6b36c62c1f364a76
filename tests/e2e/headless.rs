//! Headless turns that go wrong, and the routes' own rules. The agent is the stand-in.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use houmao_tests::{Agent, Rig, eventually, is_alive, kill};
use rustix::process::Signal;
use serde_json::{Value, json};

fn submit(agent: &Agent, prompt: &str) -> String {
    agent.cli("turn submit --print-json --prompt", &[prompt]).json()["turn_id"]
        .as_str()
        .unwrap()
        .into()
}

fn status(agent: &Agent, id: &str) -> Value {
    agent.cli("turn status --print-json", &[id]).json()
}

#[test]
fn each_false_success_has_its_own_reason() {
    let rig = Rig::start();
    let agent = rig.headless_stand_in("dev", json!({}));
    let faults = [
        ("is_error", "reported an error"),
        ("denied", "denied for Bash"),
        ("idle", "ran no turn"),
        ("no result", "status 0 and gave no result"),
        ("exit 3", "success but exited with status 3"),
        ("garbage", "gave no result"),
    ];
    let mut id = String::new();
    for ((prompt, reason), index) in faults.into_iter().zip(1..) {
        id = submit(&agent, prompt);
        rig.houmao(&["wait", "dev", &id]).failed(1, reason);
        let turn = status(&agent, &id);
        assert_eq!(
            [&turn["status"], &turn["turn_index"], &turn["returncode"]],
            [&json!("failed"), &json!(index), &json!(if index == 5 { 3 } else { 0 })]
        );
    }
    let raw = rig
        .command("houmao")
        .args(["agents", "turn", "stdout", &id, "--agent-name", "dev"])
        .output()
        .unwrap()
        .stdout;
    assert!(raw.ends_with(b"\n\xff\x1b[2Jnot JSON\r\n{\"type\":\"result\",\"is_err"));
    assert_eq!(agent.cli("turn stderr", &[&id]).ok(), "out of luck");
    let as_json = agent
        .http
        .with("Accept", "application/json")
        .get(&format!("/turns/{id}/artifacts/stdout"))
        .ok();
    assert_eq!(as_json, *String::from_utf8_lossy(&raw));
    assert!(
        agent
            .cli("turn events", &[&id])
            .ok()
            .contains("[diagnostic] [warning] {\"type\":\"result\",\"is_err")
    );
    assert_eq!(
        agent.cli("turn list --limit 4 --print-json", &[]).json()["turns"][3]["turn_index"],
        3
    );
    assert!(agent.screen().contains("> is_error"), "output cleared the pane");
}

#[test]
fn a_process_that_never_ends_is_ended() {
    let rig = Rig::start();
    let agent = rig.headless_stand_in("dev", json!({"silence_timeout_seconds": 3}));
    let [lingering, silent, next] = ["linger", "hold", "next"].map(|prompt| agent.queue(prompt));
    assert_eq!(agent.answer_to(&lingering), "ok: linger");
    let timed_out = agent.ends(&silent, "failed");
    assert!(
        timed_out["detail"].as_str().unwrap().contains("Timed out")
            && timed_out["answer"] == "so far"
    );
    agent.answer_to(&next);
    assert!(!agent.log("submit").iter().any(|row| is_alive(row["pid"].as_i64().unwrap())));
}

#[test]
fn an_interrupt_ends_the_whole_family() {
    let rig = Rig::start();
    let agent = rig.headless_stand_in("dev", json!({}));
    let id = submit(&agent, "stubborn");
    let children = agent.logs("children", 1)["pids"].take();
    agent.cli("turn submit --prompt refused", &[]).failed(1, "middle of a turn");
    agent.cli("gateway prompt --force --prompt refused", &[]).failed(1, "middle of a turn");
    let queued = agent.queue("queued");
    agent.cli("turn status", &[&queued]).failed(1, "has not begun");
    agent.cli("gateway reminders create --title t --mode one_off --prompt reminded --after-all --deliver-at-utc 2020-01-01", &[]).ok();
    agent.cli("interrupt", &[]).ok();
    agent.ends(&id, "interrupted");
    assert!(!children.as_array().unwrap().iter().any(|pid| is_alive(pid.as_i64().unwrap())));
    agent.logs("done", 2);
    assert_eq!(agent.texts("submit"), ["stubborn", "queued", "reminded"]);
}

#[test]
fn a_turn_outlives_daemon_and_worker_but_not_its_pane() {
    let rig = Rig::start();
    let agent = rig.headless_stand_in("dev", json!({}));
    let [held, next] = ["hold", "next"].map(|prompt| agent.queue(prompt));
    agent.shows("so far");
    let worker = agent.worker(0);
    rig.end_daemon(Signal::KILL);
    kill(worker, Signal::KILL);
    agent.release();
    agent.shows("completed");
    rig.start_daemon();
    assert_eq!([agent.answer_to(&held), agent.answer_to(&next)], ["ok: hold", "ok: next"]);
    assert_eq!(agent.texts("submit"), ["hold", "next"]);

    let id = submit(&agent, "hold");
    let pid = agent.logs("submit", 3)["pid"].as_i64().unwrap();
    rig.tmux(&["kill-server"]);
    agent.ends(&id, "failed");
    assert!(!is_alive(pid));
}

#[test]
fn events_can_be_followed_in_each_format() {
    let rig = Rig::start();
    let agent = rig.headless_stand_in("dev", json!({}));
    let id = submit(&agent, "hold");
    let mut follower = rig.command("houmao");
    let mut follower = follower
        .args(["agents", "turn", "events", "--follow", "--print-json", &id, "--agent-name", "dev"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut events = BufReader::new(follower.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let first = events.find(|event| event["kind"] == "assistant").unwrap();
    assert_eq!(
        [&first["message"], &first["turn_index"], &first["payload"]["raw"]],
        [&json!("so far"), &json!(1), &Value::Null]
    );
    agent.release();
    assert_eq!(events.last().unwrap()["kind"], "completion");
    assert!(follower.wait().unwrap().success());

    for format in ["--print-plain", "--print-fancy"] {
        assert_eq!(
            agent.cli("turn events", &[&id, format]).ok(),
            "so farok: hold\n[complete] success\n"
        );
        assert!(
            agent
                .cli("turn events --detail detail", &[&id, format])
                .ok()
                .contains("[session] session-")
        );
    }
    assert!(
        agent.cli("turn events --detail detail --print-json", &[&id]).ok().contains(r#""raw":{"#)
    );
    assert_eq!(
        agent.http.get(&format!("/turns/{id}/events")).ok()["entries"].as_array().unwrap().len(),
        4
    );
}

#[test]
fn each_selector_chooses_its_conversation() {
    let rig = Rig::start();
    let agent = rig.headless_stand_in("dev", json!({}));
    let resumed = |flags: &str| {
        agent.cli(&format!("turn submit --wait --prompt p {flags}"), &[]).ok();
        agent.log("submit").pop().unwrap()["resume"].take()
    };
    let state = || agent.gateway().get("/v1/control/headless/state").ok()["chat_session"].take();
    agent
        .cli("turn submit --prompt p --chat-session current", &[])
        .failed(1, "no current conversation");
    assert_eq!(resumed(""), Value::Null);
    let first = state()["current"]["id"].take();
    assert_eq!(
        [resumed(""), resumed("--chat-session current"), resumed("--chat-session new")],
        [first.clone(), first.clone(), Value::Null]
    );
    assert_eq!(resumed(&format!("--chat-session-id {}", first.as_str().unwrap())), first);

    agent.http.post("/gateway/control/headless/next-prompt-session", json!({"mode": "new"})).ok();
    kill(agent.worker(0), Signal::KILL);
    eventually("the override", || {
        agent.http.get("/gateway/control/headless/state").body["chat_session"]["next_prompt_override"].as_object().map(drop)
    });
    assert_eq!([resumed(""), state()["next_prompt_override"].take()], [Value::Null, Value::Null]);
    for bad in [
        json!({"mode": "exact"}),
        json!({"mode": "exact", "id": "--help"}),
        json!({"mode": "new", "id": "x"}),
    ] {
        agent.http.post("/turns", json!({"prompt": "p", "chat_session": bad})).refused(422, "id");
    }
}

#[test]
fn what_cannot_be_done_is_refused_with_its_cause() {
    let rig = Rig::start();
    let copy = rig.path("copy");
    std::os::unix::fs::symlink(houmao_tests::programs().join("stand-in"), &copy).unwrap();
    let agent = rig.headless_stand_in("dev", json!({"launcher": copy}));
    for route in ["", "/events", "/artifacts/stdout"] {
        agent.http.get(&format!("/turns/..%2Fnosuch{route}")).refused(404, "no turn");
    }
    agent.cli("turn submit --prompt p --reasoning-level 0", &[]).failed(1, "begin at 1");
    agent.cli("turn submit --prompt p --model=--help", &[]).failed(1, "name of a model");
    for keys in ["gateway send-keys --sequence x", "gateway tui state"] {
        agent.cli(keys, &[]).failed(1, "is headless");
    }
    agent.gateway().get("/v1/control/tui/state").refused(422, "is headless");
    rig.stand_in("tui", &[])
        .http
        .post("/turns", json!({"prompt": "p"}))
        .refused(400, "is a TUI agent");
    rig.houmao(&["launch", "sh", "--tool", "generic", "--launcher", "sh", "--headless"])
        .failed(1, "no headless mode");

    std::fs::remove_file(copy).unwrap();
    agent.cli("turn submit --prompt p", &[]).failed(1, "Cannot run");
    assert_eq!(agent.requests()[0]["delivery"], "none");
}

#[test]
fn a_brain_manifest_launches_an_agent() {
    let rig = Rig::start();
    let variables = rig.write("vars.env", "\u{feff}# keys\r\nWANTED='a b'\r\nUNWANTED=1\r\n");
    rig.write("defs/roles/writer/system-prompt.md", "Write well.");
    let manifest = format!(
        "schema_version: 3\ninputs:\n  tool: claude\nruntime:\n  launch_executable: stand-in\n  launch_home_selector: {{env_var: CLAUDE_CONFIG_DIR, value: /tool-home}}\n  \
         launch_contract:\n    adapter_defaults:\n      args: [-p, --at={}]\ncredentials:\n  env_contract:\n    source_file: {}\n    allowlisted_env_vars: [WANTED]\n",
        rig.path("writer").display(),
        variables.display()
    );
    let mut body = json!({
        "tool": "codex", "agent_name": "writer", "role_name": "writer", "working_directory": rig.path("repo"),
        "agent_def_dir": rig.path("defs"), "brain_manifest_path": rig.write("brain.yaml", manifest),
    });
    rig.http.post("/houmao/agents/headless/launches", body.clone()).refused(422, "inputs.tool");
    body["tool"] = "claude".into();
    rig.http.post("/houmao/agents/headless/launches", body).ok();
    let agent = houmao_tests::StandIn(rig.agent("writer"));
    agent.ask("hello");
    let start = agent.logs("start", 1);
    assert_eq!(
        [&start["system_prompt"], &start["env"]["WANTED"], &start["env"]["CLAUDE_CONFIG_DIR"]],
        ["Write well.", "a b", "/tool-home"]
    );
    assert!(start["env"]["UNWANTED"].is_null());
}
