//! Agents come back after a crash, a lost tmux server or a reboot, and stay away when told to.

use houmao_tests::{Rig, StandIn, eventually, is_alive, kill};
use rustix::process::Signal;
use serde_json::{Value, json};

pub fn alerts(rig: &Rig) -> Vec<String> {
    let alerts = rig.http.get("/houmao/report").ok()["alerts"].take();
    alerts
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .map(|alert| alert["cause"].as_str().unwrap().into())
        .collect()
}

pub fn fleet_of<'a>(rig: &'a Rig, count: usize) -> Vec<StandIn<'a>> {
    let starting: Vec<_> =
        (0..count).map(|number| rig.launch_stand_in(&format!("a{number}"), &[])).collect();
    starting.into_iter().map(|agent| StandIn(agent.0.idle())).collect()
}

/// Asserts that `count` rows of stand-ins' logs took at least `span` milliseconds from first to last.
#[track_caller]
pub fn assert_spread(rows: impl Iterator<Item = Value>, span: u64) {
    let times: Vec<_> = rows.map(|row| row["ns"].as_u64().unwrap() / 1_000_000).collect();
    assert!(times.iter().max().unwrap() - times.iter().min().unwrap() >= span, "{times:?}");
}

fn pid(agent: &houmao_tests::Agent) -> i64 {
    agent.activity()["pid"].as_i64().unwrap()
}

#[test]
fn twenty_busy_agents_outlive_each_kind_of_restart() {
    let rig = Rig::start();
    let agents = fleet_of(&rig, 20);
    let before: Vec<_> = agents.iter().map(|agent| (agent.queue("hold"), pid(agent))).collect();
    for signal in [Signal::TERM, Signal::KILL] {
        let workers: Vec<_> = agents.iter().map(|agent| agent.worker(0)).collect();
        rig.end_daemon(signal);
        rig.start_daemon();
        for (agent, old) in agents.iter().zip(workers) {
            agent.worker(old);
            assert!(!is_alive(old));
        }
    }
    for (agent, (id, first_pid)) in agents.iter().zip(before) {
        agent.logs("submit", 1);
        agent.order("finish");
        assert_eq!((agent.answer_to(&id).as_str(), pid(agent)), ("ok: hold", first_pid));
    }
    assert_eq!(alerts(&rig), [""; 0]);
}

#[test]
fn each_crashed_agent_returns_to_its_own_conversation_and_flags() {
    let rig = Rig::start();
    let launch = |name, model| {
        let mut body = rig.stand_in_body(name, &[]);
        (body["model"], body["env"]) = (json!(model), json!({"WHOSE": name}));
        StandIn(rig.launch(name, "claude", body).idle())
    };
    let (one, other) = (launch("one", "small"), launch("other", "large"));
    one.order("conversation second-thoughts");
    for (agent, model) in [(&one, "small"), (&other, "large")] {
        agent.ask("first");
        let conversation = agent.activity()["conversation_id"].take();
        let [running, queued] = ["hold", "kept"].map(|prompt| agent.queue(prompt));
        agent.request_until(&running, "state", "running");
        kill(pid(agent), Signal::KILL);
        agent.ends(&running, "failed");
        assert_eq!(
            [agent.ask("accepted meanwhile"), agent.answer_to(&queued)],
            ["ok: accepted meanwhile", "ok: kept"]
        );
        let start = agent.logs("start", 2);
        assert_eq!(
            [&start["resume"], &start["model"], &start["env"]["WHOSE"]],
            [&conversation, &json!(model), &json!(agent.name)]
        );
    }
    assert_eq!(one.logs("start", 2)["resume"], "second-thoughts");
    assert_eq!(alerts(&rig), ["crashed", "crashed"]);
}

#[test]
fn a_crash_loop_backs_off_across_a_restart_and_recovers() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let conversation = agent.activity()["conversation_id"].take();
    let broken = rig.write("dev.broken", "");
    kill(pid(&agent), Signal::ABORT);
    agent.until("state", "exited");
    let id = agent.queue("patient");
    agent.logs("start", 2);
    rig.end_daemon(Signal::KILL);
    rig.start_daemon();
    agent.logs("start", 3);
    agent.logs("broken", 2);
    std::fs::remove_file(broken).unwrap();
    agent.answer_to(&id);
    assert_spread([agent.logs("start", 3), agent.logs("start", 4)].into_iter(), 4000);
    assert_eq!(agent.logs("start", 4)["resume"], conversation);
    assert_eq!(alerts(&rig), ["crashed"]);
    assert!(rig.houmao(&["why", "dev"]).ok().contains("It has crashed."));
}

#[test]
fn what_a_person_ended_stays_ended() {
    let rig = Rig::start();
    let [quit, closed, stopped, crashed] =
        ["quit", "closed", "stopped", "crashed"].map(|name| rig.stand_in(name, &[]));
    quit.press(&["C-c"]);
    rig.tmux(&["kill-session", "-t", "=agent-closed"]);
    rig.write("stopped.broken", "");
    kill(pid(&stopped), Signal::KILL);
    stopped.until("state", "exited");
    rig.houmao(&["stop", "stopped"]).ok();
    let starts = stopped.log("start").len();
    for agent in [&quit, &closed] {
        agent.until("state", "exited");
        agent.http.post("/requests", json!({"prompt": "anyone?"})).refused(503, "houmao start");
    }
    rig.end_daemon(Signal::KILL);
    kill(crashed.logs("start", 1)["pid"].as_i64().unwrap(), Signal::KILL);
    rig.start_daemon();
    crashed.logs("start", 2);
    assert_eq!([&quit, &closed, &stopped].map(|agent| agent.log("start").len()), [1, 1, starts]);
    assert!(rig.houmao(&["why", "quit"]).ok().contains("until `houmao start quit`"));
}

#[test]
fn after_a_reboot_the_fleet_comes_back_in_turn() {
    let rig = Rig::start_with(|rig| rig.daemon_arguments.push("--stagger=500".into()));
    let mut agents = fleet_of(&rig, 4);
    let headless = rig.headless_stand_in("headless", json!({}));
    let queued: Vec<_> =
        agents.iter().map(|agent| ["hold", "later"].map(|prompt| agent.queue(prompt))).collect();
    agents
        .iter()
        .zip(&queued)
        .for_each(|(agent, [id, _])| drop(agent.request_until(id, "state", "running")));
    let (run, pids) = (agents[0].activity(), Vec::from_iter(agents.iter().map(|agent| pid(agent))));
    rig.end_daemon(Signal::KILL);
    rig.tmux(&["kill-server"]);
    eventually("their end", || (!pids.iter().copied().any(is_alive)).then_some(()));
    // A power cut can empty a file that was not synced.
    let folder = rig.state("agents").join(run["agent_id"].as_str().unwrap());
    rig.run("sh", &["-c", r#"truncate -s 0 "$0"/*/ledger.json"#, folder.to_str().unwrap()]).ok();
    rig.start_daemon();
    for (agent, [cut_short, later]) in agents.iter_mut().zip(queued) {
        agent.answer_to(&later);
        agent.ends(&cut_short, "failed");
        assert_eq!(agent.texts("submit"), ["hold", "later"]);
        assert!(agent.logs("start", 2)["resume"].is_string());
    }
    assert_spread(agents.iter().map(|agent| agent.logs("start", 2)), 1000);
    headless.ask("still here");
}

fn a_crash_resumes_the_conversation_or_begins_one(rig: &Rig, tool: &str) {
    let agent = rig.launch("dev", tool, json!({"resume": "0198aaaa-1111-4222-8333-444455556666"}));
    agent.ask("before");
    let conversation = agent.activity()["conversation_id"].take();
    // Some CLIs save a turn a moment after it ends.
    agent.ask("one more");
    rig.run("pkill", &["-KILL", "--session", &pid(&agent).to_string()]).ok();
    agent.until("state", "exited");
    agent.ask("after");
    assert!(rig.model.hears("after").turn > 1);
    assert_eq!(agent.activity()["conversation_id"], conversation);
}

crate::for_clis!([claude, codex], [a_crash_resumes_the_conversation_or_begins_one]);
