//! The routes' own rules.

use houmao_tests::Rig;
use rustix::process::Signal;
use serde_json::{Value, json};

#[test]
fn the_specification_file_is_the_one_that_is_served() {
    let rig = Rig::start();
    let file: Value = serde_json::from_str(include_str!("../../openapi/houmaod.json")).unwrap();
    assert!(
        rig.http.get("/openapi.json").ok() == file,
        "run `cargo run -p houmaod -- openapi > openapi/houmaod.json`"
    );
    assert!(rig.http.get("/docs").ok().as_str().unwrap().contains("swagger-ui"));
}

#[test]
fn a_bad_request_names_its_cause_and_stores_nothing() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    for route in ["/requests", "/gateway/control/prompt"] {
        agent.http.call("POST", route, "{prompt}").refused(422, "line 1 column 2");
        agent.http.post(route, json!({})).refused(422, "missing field `prompt`");
        agent.http.post(route, json!({"prompt": " \n\x1b"})).refused(422, "empty");
        agent
            .http
            .post(route, json!({"prompt": "x".repeat((1 << 20) + 1)}))
            .refused(413, "1048576");
        agent.http.post(route, json!({"prompt": "x".repeat(4 << 20)})).refused(413, "4194304");
    }
    for query in ["wait=-1", "wait=NaN", "wait=soon"] {
        agent.http.get(&format!("/activity?{query}")).refused(422, "wait");
    }
    agent.http.get("/requests?limit=0").refused(422, "limit");
    agent.http.get("/requests/nosuch").refused(404, "nosuch");
    agent.http.get("/nosuch").refused(404, "no route");
    agent.http.get("/stop").refused(405, "GET");
    rig.agent("nobody").http.get("").refused(404, "nobody");
    assert!(agent.requests().is_empty());
}

#[test]
fn a_key_makes_repeating_harmless() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let (queued, direct) =
        (agent.http.with("Idempotency-Key", "a"), agent.http.with("Idempotency-Key", "b"));
    let queue = || queued.post("/requests", json!({"prompt": "hold"})).ok()["request_id"].take();
    let ids = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(queue)).map(|sender| sender.join().unwrap())
    });
    assert!(ids.iter().all(|id| *id == ids[0]));
    queued.post("/requests", json!({"prompt": "another"})).refused(422, "another request");

    agent.logs("submit", 1);
    let send = || direct.post("/gateway/control/prompt", json!({"prompt": "direct"}));
    send().refused(409, "not_ready");
    agent.order("finish");
    agent.answer_to(ids[0].as_str().unwrap());
    send().ok();
    rig.end_daemon(Signal::KILL);
    rig.start_daemon();
    send().ok();
    assert_eq!(queue(), ids[0]);
    agent.ask("last");
    assert_eq!(agent.texts("submit"), ["hold", "direct", "last"]);
}

#[test]
fn only_what_is_not_submitted_can_be_cancelled() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let [running, queued, kept] = ["hold", "unwanted", "kept"].map(|prompt| agent.queue(prompt));
    agent.request_until(&running, "state", "running");
    agent.http.delete(&format!("/requests/{running}")).refused(409, "Interrupt");
    for _ in 0..2 {
        assert_eq!(agent.http.delete(&format!("/requests/{queued}")).ok()["state"], "cancelled");
    }
    assert_eq!(agent.activity()["queue_depth"], 1);
    agent.order("finish");
    agent.answer_to(&kept);

    agent.order("menu-on-paste");
    let pasted = agent.queue("in the box");
    agent.until("state", "blocked");
    assert_eq!(agent.http.delete(&format!("/requests/{pasted}")).ok()["delivery"], "none");
    agent.press(&["Escape"]);
    agent.ask("alone");
    assert_eq!(agent.texts("submit"), ["hold", "kept", "alone"]);

    let page = agent.http.get("/requests?state=completed&limit=2").ok();
    let rest = agent
        .http
        .get(&format!("/requests?state=completed&before={}", page["next_before"].as_str().unwrap()))
        .ok();
    assert_eq!(
        [
            &page["requests"][0]["prompt"],
            &page["requests"][1]["prompt"],
            &rest["requests"][0]["prompt"]
        ],
        ["alone", "kept", "hold"]
    );
}

#[test]
fn events_resume_across_a_restart() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let mut live = rig.http.events("/houmao/events");
    let id = agent.queue("hold");
    let queued = live.find(|event| event["request_id"] == id).unwrap();
    assert_eq!([&queued["state"], &queued["agent_name"]], ["queued", "dev"]);
    agent.request_until(&id, "state", "running");
    rig.end_daemon(Signal::KILL);
    agent.order("finish");
    rig.start_daemon();

    let resumed =
        rig.http.with("Last-Event-ID", &queued["id"].to_string()).events("/houmao/events");
    let mut states = Vec::new();
    for (event, expected_id) in resumed.zip(queued["id"].as_u64().unwrap() + 1..) {
        assert_eq!(event["id"], expected_id);
        states.extend((event["kind"] == "request").then(|| event["state"].clone()));
        if event["state"] == "completed" {
            break;
        }
    }
    states.dedup();
    assert_eq!(states, ["delivering", "running", "completed"]);
    assert_eq!(rig.http.events("/houmao/events?after=999999").next().unwrap()["kind"], "gap");
}

#[test]
fn the_screen_is_read_once_or_followed() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &["suggest dim words"]);
    let mut screens = agent.http.events("/screen?follow=true");
    for number in 0..50 {
        agent.order(&format!("print row {number}."));
    }
    assert!(screens.any(|screen| screen["text"].as_str().unwrap().contains("row 49.")));
    let has = |query: &str, text: &str| {
        agent.http.get(&format!("/screen{query}")).ok()["text"].as_str().unwrap().contains(text)
    };
    assert!(!has("", "row 0.") && has("?history=100", "row 0."));
    assert!(!has("", "\x1b[") && has("?ansi=true", "\x1b["));
}

#[test]
fn the_worker_serves_the_same_gateway_as_the_proxy() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let status = agent.http.get("/gateway").ok();
    let windows = rig.tmux(&["list-windows", "-a", "-F", "#W #{window_id}"]);
    assert!(
        windows
            .contains(&format!("gateway {}", status["gateway_tmux_window_id"].as_str().unwrap()))
    );
    let worker = agent.gateway();
    assert_eq!(worker.get("/health").ok(), json!({"protocol_version": "v1", "status": "ok"}));
    assert_eq!(worker.get("/v1/status").ok(), status);
    assert_eq!(
        worker.post("/v1/control/prompt", json!({"prompt": "up and down"})).ok()["admission_policy"],
        "ready_only"
    );
    assert_eq!(agent.texts("submit"), ["up and down"]);
}
