//! `agents gateway ...`, apart from reminders and targeting.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use houmao_tests::{Rig, eventually, is_alive, kill, unused_port};
use rustix::process::Signal;
use serde_json::{Value, json};

const TIMINGS: [&str; 6] = [
    "watch-poll-interval",
    "stability-threshold",
    "completion-stability",
    "unknown-to-stalled-timeout",
    "stale-active-recovery",
    "final-stable-active-recovery",
];

#[test]
fn attach_and_detach_can_be_repeated_and_settings_are_kept() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let json = |words: &str| agent.cli(words, &["--print-json"]).json();
    let published = || rig.tmux(&["show-environment", "-t", "agent-dev"]);
    let (worker, status) = (agent.worker(0), json("gateway status"));
    assert_eq!((json("gateway attach"), agent.worker(0)), (status.clone(), worker));
    assert_eq!(status["gateway_tmux_window_index"], "1");
    assert!(published().contains(&format!("HOUMAO_AGENT_GATEWAY_PORT={}", status["gateway_port"])));

    for _ in 0..2 {
        assert_eq!(json("gateway detach")["gateway_health"], "not_attached");
    }
    assert!(
        !is_alive(worker)
            && !published().contains("GATEWAY")
            && published().contains("HOUMAO_MANIFEST_PATH")
    );
    for refused in [
        "gateway prompt --prompt x",
        "gateway interrupt",
        "gateway send-keys --sequence x",
        "gateway tui state",
        "gateway reminders list",
    ] {
        agent.cli(refused, &[]).failed(1, "gateway attach --agent-name dev");
    }
    agent.http.get("/gateway/reminders").refused(503, "No gateway");

    let port = unused_port();
    let timings: String = (2..)
        .zip(TIMINGS)
        .map(|(seconds, name)| format!(" --gateway-tui-{name}-seconds {seconds}"))
        .collect();
    let status = json(&format!("gateway attach --background --gateway-port {port}{timings}"));
    assert_eq!(
        [&status["execution_mode"], &status["gateway_port"], &status["gateway_tmux_window_id"]],
        [&json!("detached_process"), &json!(port), &Value::Null]
    );
    assert_eq!(rig.tmux(&["list-windows", "-a", "-F", "#W"]), "agent\n");
    rig.end_daemon(Signal::KILL);
    rig.start_daemon();
    agent.worker(0);
    assert_eq!(json("gateway status"), status);

    json("gateway detach");
    assert_eq!(
        json("gateway attach --gateway-tui-stability-threshold-seconds 0.25")["execution_mode"],
        "tmux_auxiliary_window"
    );
    let kept = |agent: &houmao_tests::Agent| {
        let timings = &agent.http.get("/gateway/settings").ok()["tui_tracking_timings"];
        TIMINGS.map(|name| timings[format!("{}_seconds", name.replace('-', "_"))].as_f64().unwrap())
    };
    assert_eq!(kept(&agent), [2.0, 0.25, 4.0, 5.0, 6.0, 7.0]);

    let taken = &rig.env["HOUMAO_PAIR_PORT"];
    agent
        .cli("gateway attach --gateway-tui-stability-threshold-seconds 9 --gateway-port", &[taken])
        .failed(1, taken);
    for bad in ["0", "-1", "NaN", "inf", "soon"] {
        agent
            .cli("gateway attach --gateway-tui-completion-stability-seconds", &[bad])
            .failed(2, "above 0");
    }
    agent
        .http
        .post(
            "/gateway/attach",
            json!({"tui_tracking_timings": {"stability_threshold_seconds": 0}}),
        )
        .refused(422, "stability_threshold");
    assert_eq!(
        (kept(&agent)[1], &json("gateway status")["gateway_health"]),
        (0.25, &json!("healthy"))
    );
}

#[test]
fn detaching_strands_no_request_and_a_new_one_attaches() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let ids = ["hold", "next"].map(|prompt| agent.queue(prompt));
    agent.logs("submit", 1);
    agent.cli("gateway detach", &[]).ok();
    agent.order("finish");
    assert_eq!(ids.map(|id| agent.answer_to(&id)), ["ok: hold", "ok: next"]);
    assert_eq!(agent.until("evidence", "the gateway is detached")["state"], "unknown");
    assert_eq!(agent.http.get("/gateway").ok()["gateway_health"], "not_attached");
    agent.ask("again");
    assert_eq!(agent.http.get("/gateway").ok()["gateway_health"], "healthy");
}

#[test]
fn timings_reach_the_tracker() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &["unhooked"]);
    let timings = "--gateway-tui-completion-stability-seconds 3 --gateway-tui-watch-poll-interval-seconds 0.005 --gateway-tui-unknown-to-stalled-timeout-seconds 0.1";
    agent.cli(&format!("gateway attach {timings}"), &[]).ok();
    let id = agent.queue("hold");
    agent.request_until(&id, "state", "running");
    // At the default interval a minute has fewer than 200 looks.
    rig.tmux(&["set-hook", "-g", "after-capture-pane", "set -ga @looks x"]);
    eventually("many looks", || (rig.tmux(&["show", "-gqv", "@looks"]).len() > 400).then_some(()));

    let finished = Instant::now();
    agent.order("finish");
    agent.answer_to(&id);
    assert!(finished.elapsed() >= Duration::from_secs(3));
    agent.order("menu shapeless");
    eventually("a stall", || {
        (agent.http.get("/gateway/tui/state").ok()["operator_state"]["readiness_state"]
            == "stalled")
            .then_some(())
    });
}

#[test]
fn each_admission_policy_steers_or_refuses() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let prompt = |flags: &str, text: &str| {
        agent.cli(&format!("gateway prompt {flags}"), &["--prompt", text])
    };
    for overriding in ["--model m", "--reasoning-level 2"] {
        prompt(overriding, "x").failed(1, "only on a headless agent");
        agent
            .cli(&format!("prompt --prompt x {overriding}"), &[])
            .failed(1, "only on a headless agent");
    }
    prompt("--chat-session exact", "x").failed(1, "chat_session");
    assert!(agent.requests().is_empty());

    prompt("", "hold").ok();
    prompt("--print-json", "x").failed(1, r#""error_code":"not_ready""#);
    prompt("--force --chat-session new", "x").failed(1, "middle of a turn");
    prompt("--admission-policy if-no-pending", "first steer").ok();
    assert_eq!(agent.http.get("/gateway/tui/state").ok()["surface"]["pending_input"], "yes");
    prompt("--admission-policy if_no_pending --print-json", "x").failed(1, "pending_input");
    prompt("--force", "second steer").ok();
    assert_eq!(agent.texts("submit"), ["hold", "first steer", "second steer"]);
}

#[test]
fn control_requests_are_coalesced_and_outlive_an_epoch() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &["stubborn"]);
    let gateway = agent.gateway();
    let request = |body: Value| {
        gateway.post("/v1/requests", body).ok()["request_id"].as_str().unwrap().to_owned()
    };
    let prompt =
        |prompt: &str| request(json!({"kind": "submit_prompt", "payload": {"prompt": prompt}}));
    let interrupt = || request(json!({"schema_version": 1, "kind": "interrupt", "payload": {}}));
    assert_eq!(agent.ends(&interrupt(), "completed")["delivery"], "none");
    agent.request_until(&prompt("hold"), "state", "running");
    let ids = ["/compact", "/clear", " /clear\n", "/compact", "between", "/compact"].map(prompt);
    agent.ends(&interrupt(), "completed");
    eventually("two interrupts in one second", || {
        (agent.request(&interrupt())["state"] == "coalesced").then_some(())
    });
    agent.cli("gateway interrupt", &[]).ok();

    kill(agent.activity()["pid"].as_i64().unwrap(), Signal::KILL);
    agent.until("state", "exited");
    assert_eq!(agent.http.get("/gateway").ok()["managed_agent_recovery"], "awaiting_rebind");
    rig.launch_stand_in("dev", &[]);
    for (id, state) in ids.iter().zip([
        "coalesced",
        "coalesced",
        "completed",
        "coalesced",
        "completed",
        "completed",
    ]) {
        agent.ends(id, state);
    }
    assert_eq!(agent.texts("submit"), ["hold", "/clear", "between", "/compact"]);
    let status = agent.http.get("/gateway").ok();
    assert_eq!(
        [
            &status["managed_agent_instance_epoch"],
            &status["request_admission"],
            &status["queue_depth"]
        ],
        [&json!(2), &json!("open"), &json!(0)]
    );
}

#[test]
fn raw_keys_arrive_as_written() {
    let rig = Rig::start();
    let agent = rig.launch("raw", "generic", json!({"launcher": "sh", "launcher_args": ["-c", "stty raw -echo; printf on; exec cat >keys"]}));
    agent.shows("on");
    let send = |flags: &str, sequence: &str| {
        agent.cli(&format!("gateway send-keys {flags}"), &["--sequence", sequence])
    };
    send("", "never<[enter]>").failed(1, "Unknown key name `enter`");
    send("", "").failed(1, "1 to");
    send("", "-a;<[a b]>語<[BSpace]><[C-c]><[C-d]><[C-u]><[C-z]><[Tab]><[Up]><[Down]><[Right]><[Left]><[Escape]><[Enter]>").ok();
    send("--escape-special-keys", "<[Enter]><[nosuch]>").ok();
    for _ in 0..2 {
        agent
            .http
            .with("Idempotency-Key", "k")
            .post("/gateway/control/send-keys", json!({"sequence": "once"}))
            .ok();
    }
    agent.gateway().post("/v1/control/send-keys", json!({"sequence": "."})).ok();
    let typed = eventually("the last key", || {
        std::fs::read_to_string(rig.path("repo/keys")).ok().filter(|keys| keys.ends_with('.'))
    });
    assert_eq!(
        typed,
        "-a;<[a b]>語\x7f\x03\x04\x15\x1a\t\x1b[A\x1b[B\x1b[C\x1b[D\x1b\r<[Enter]><[nosuch]>once."
    );
}

#[test]
fn the_tui_commands_show_real_tracking() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let state = || agent.cli("gateway tui state --print-json", &[]).json();
    let type_a_turn = |text: &str, count| {
        agent.press(&["-l", text]);
        agent.until("held_by", "draft");
        assert_eq!(state()["surface"]["editing_input"], "yes");
        agent.press(&["Enter"]);
        agent.until("state", "working");
        assert_eq!(state()["turn"]["phase"], "active");
        agent.order("finish");
        agent.logs("done", count);
        agent.until("state", "ready");
        state()["last_turn"]["source"].clone()
    };
    assert_eq!(type_a_turn("hold on", 1), "surface_inference");
    assert!(
        agent
            .cli("gateway tui note-prompt --print-json --prompt", &["hold again"])
            .ok()
            .contains("prompt noted: hold again")
    );
    assert_eq!(type_a_turn("hold again", 2), "explicit_input");
    assert!(agent.requests().is_empty());

    let history = agent.cli("gateway tui history --print-json", &[]).json();
    let mut phases: Vec<_> = history["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["turn"]["phase"].as_str().unwrap())
        .collect();
    phases.dedup();
    assert!(phases.ends_with(&["ready", "active", "ready", "active", "ready"]), "{phases:?}");
    assert_eq!(
        agent.gateway().get("/v1/control/tui/history?limit=2").ok()["entries"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert!(agent.cli("gateway tui history", &[]).ok().contains("success"));

    agent.cli("gateway tui watch --interval-seconds 0", &[]).failed(2, "above 0");
    let watch = format!(
        "agents gateway tui watch --interval-seconds 0.05 --agent-name dev --pair-port {}",
        rig.env["HOUMAO_PAIR_PORT"]
    );
    let mut piped =
        rig.command("houmao").args(watch.split(' ')).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(piped.stdout.take().unwrap()).lines();
    assert!(
        lines
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap())
            .any(|state| state["stability"]["stable"] == true)
    );
    assert!(piped.wait().unwrap().success());

    rig.tmux(&["new-session", "-d", "-s", "person", &format!("houmao {watch}")]);
    let shows = |text: &str| {
        eventually(text, || {
            Some(rig.tmux(&["capture-pane", "-p", "-t", "person"]))
                .filter(|screen| screen.contains(text))
        })
    };
    shows("turn       ready");
    agent.order("menu permission");
    assert!(!shows("turn       blocked").contains("turn       ready"));
}
