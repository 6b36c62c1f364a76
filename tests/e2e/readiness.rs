//! The agent's state is what it is really doing.

use houmao_tests::{Rig, kill};
use rustix::process::Signal;
use serde_json::json;

#[test]
fn a_quiet_turn_holds_the_queue() {
    let rig = Rig::start();
    let agents = [rig.stand_in("hooked", &[]), rig.stand_in("unhooked", &["unhooked"])];
    let ids = agents.each_ref().map(|agent| ["work=90", "next"].map(|prompt| agent.queue(prompt)));
    for (agent, [first, next]) in agents.iter().zip(ids) {
        // The turn outlasts one wait.
        agent.http.get(&format!("/requests/{first}?wait=60")).ok();
        assert_eq!([agent.answer_to(&first), agent.answer_to(&next)], ["ok: work=90", "ok: next"]);
        assert!(agent.log("paste")[1]["ns"].as_u64() > agent.log("done")[0]["ns"].as_u64());
    }
}

#[test]
fn a_missing_or_stray_hook_does_not_stall_the_queue() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &["endless"]);
    let ids = ["one", "two"].map(|prompt| agent.queue(prompt));
    assert_eq!(ids.map(|id| agent.answer_to(&id)), ["ok: one", "ok: two"]);
    agent.order("no-endless");
    agent.ask("three");
    agent.order("subagent-hook");
    agent.http.post("/gateway/control/prompt", json!({"prompt": "four"})).ok();
}

#[test]
fn an_unknown_screen_is_never_typed_into_and_a_rule_can_be_added() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    agent.order("menu novel");
    assert_eq!(
        agent.until("state", "blocked")["dialog"]["choices"],
        json!(["Go ahead", "Leave them"])
    );
    agent.press(&["Escape"]);
    agent.order("menu shapeless");
    assert!(
        agent.until("state", "unknown")["screen"].as_str().unwrap().contains("Shall we carry on")
    );
    let id = agent.queue("waits");
    assert_eq!(agent.http.get(&format!("/requests/{id}?wait=2")).ok()["held_by"], "unknown");
    assert_eq!(agent.texts("menu_key"), ["\x1b"]);

    let rules = ".config/houmao-pair/providers/claude.toml";
    rig.write(rules, "[dialogs]\ncarry_on = '('\n");
    rig.houmao(&["launch", "other", "--tool", "claude"]).failed(1, "unclosed group");
    rig.write(rules, "\u{feff}[dialogs]\r\ncarry_on = 'Shall we carry on'\r\n");
    kill(agent.worker(0), Signal::TERM);
    assert_eq!(agent.until("state", "blocked")["dialog"]["rule"], "carry_on");
}

#[test]
fn start_up_menus_get_no_key_but_the_stated_one() {
    let rig = Rig::start();
    let mut body = rig.stand_in_body("dev", &["banner"]);
    body["trust"] = true.into();
    let agent = houmao_tests::StandIn(rig.launch("dev", "claude", body));
    let id = agent.queue("1");
    assert_eq!(agent.http.get("/activity?until=started&wait=2").ok()["state"], "starting");
    agent.order("menu update");
    agent.order("menu trust");
    assert!(
        agent.until("state", "blocked")["dialog"]["text"].as_str().unwrap().contains("Update now")
    );
    rig.houmao(&["wait", "dev"]).failed(1, "Update now");
    rig.houmao(&["answer", "dev", "maybe"]).failed(1, "none of the choices");
    assert!(agent.log("menu_key").is_empty());
    rig.houmao(&["answer", "dev", "skip"]).ok();
    agent.answer_to(&id);
    assert_eq!(agent.texts("menu_answer"), ["2", "2"]);
    assert_eq!(agent.log("enter").len(), 1);
    rig.houmao(&["answer", "dev", "1"]).failed(1, "not showing a dialog");
}

#[test]
fn a_suggestion_is_not_a_draft() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &["suggest run the tests"]);
    agent.shows("run the tests");
    agent.ask("delivered");
    agent.press(&["-l", "run the tests"]);
    agent.until("held_by", "draft");
    assert_eq!(agent.texts("submit"), ["delivered"]);
}

#[test]
fn quoted_dialogs_and_spinners_are_only_text() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    for row in [
        "● It asked:",
        "  Do you want to proceed?",
        "  ❯ 1. Yes",
        "    2. No",
        "  esc to interrupt",
        "%end 1 2 1",
        "%exit",
    ] {
        agent.order(&format!("print {row}"));
    }
    agent.http.post("/gateway/control/prompt", json!({"prompt": "still ready"})).ok();
}

#[test]
fn a_wait_returns_its_own_result_or_a_typed_error() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let [_, second] = ["a work=0.3", "b work=0.05"].map(|prompt| agent.queue(prompt));
    assert_eq!(rig.houmao(&["wait", "dev", &second]).ok(), "ok: b work=0.05\n");

    let [running, queued] = ["hold", "later"].map(|prompt| agent.queue(prompt));
    agent.request_until(&running, "state", "running");
    rig.houmao(&["wait", "dev", &running, "--timeout", "0.1"]).failed(1, "Timed out");
    agent.press(&["C-c"]);
    assert!(agent.ends(&running, "failed")["detail"].as_str().unwrap().contains("exited"));
    assert_eq!(agent.http.get(&format!("/requests/{queued}?wait=60")).body["code"], "agent_exited");

    rig.launch_stand_in("dev", &[]);
    assert_eq!(agent.answer_to(&queued), "ok: later");
}

#[test]
fn interrupting_an_idle_agent_sends_no_key() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    agent.http.post("/interrupt", json!({})).ok();
    let id = agent.queue("hold");
    agent.request_until(&id, "state", "running");
    assert!(agent.log("escape").is_empty());
    agent.http.post("/interrupt", json!({})).ok();
    agent.ends(&id, "interrupted");
    assert_eq!(agent.log("escape").len(), 1);
}

#[test]
fn a_silent_tmux_means_unknown_and_not_dead() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let server = rig.tmux_pid();
    kill(server, Signal::STOP);
    let id = agent.queue("patient");
    let stalled =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| agent.until("state", "unknown")));
    kill(server, Signal::CONT);
    stalled.unwrap();
    agent.answer_to(&id);
    assert_eq!(agent.texts("submit"), ["patient"]);
}
