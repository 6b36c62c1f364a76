//! Usage limits, expired logins and the budget for automatic work.

use houmao_tests::{Rig, StandIn, eventually};
use rustix::process::Signal;
use serde_json::json;

use crate::recovery::{alerts, assert_spread, fleet_of};

fn date(rig: &Rig, zone: &str, time: &str, format: &str) -> String {
    rig.run("env", &[&format!("TZ={zone}"), "date", "-d", time, format]).ok().trim().into()
}

#[test]
fn twenty_limited_agents_resume_once_each_and_in_turn() {
    let rig = Rig::start_with(|rig| rig.daemon_arguments.push("--stagger=200".into()));
    let agents = fleet_of(&rig, 20);
    let mut queued = Vec::new();
    for agent in &agents {
        queued.push(["hold", "next"].map(|prompt| agent.queue(prompt)));
    }
    agents.iter().for_each(|agent| drop(agent.logs("submit", 1)));
    let in_tokyo = |time| {
        date(
            &rig,
            "Asia/Tokyo",
            time,
            "+You've hit your session limit · resets %-I:%M:%S%P (Asia/Tokyo)",
        )
    };
    let (soon, tomorrow) = (in_tokyo("10 seconds"), in_tokyo("20 hours"));
    let (eager, others) = agents.split_first().unwrap();
    eager.order(&format!("fail {tomorrow}"));
    eager.until("state", "limited");
    assert_eq!(eager.request(&queued[0][1])["held_by"], "limit");
    eager
        .http
        .post("/gateway/control/prompt", json!({"prompt": "now", "force": true}))
        .refused(409, "usage limit");
    assert!(rig.houmao(&["why", "a0"]).ok().contains("carry on in 19h"));
    for (number, agent) in others.iter().enumerate() {
        agent.order(&format!("fail {soon}"));
        if number % 2 == 0 {
            agent.order("menu limit");
        }
    }
    queued.iter().zip(&agents).for_each(|([first, _], agent)| drop(agent.ends(first, "failed")));
    rig.end_daemon(Signal::KILL);
    rig.start_daemon();

    for ((agent, [_, next]), number) in others.iter().zip(&queued[1..]).zip(0..) {
        agent.answer_to(next);
        let submitted = agent.texts("submit");
        assert!(submitted.len() == 3 && submitted[1].contains("Carry on"), "{submitted:?}");
        assert_eq!(agent.texts("menu_key"), ["\x1b"][..1 - number % 2]);
    }
    assert_spread(others.iter().map(|agent| agent.logs("submit", 2)), 2500);
    eager.order("turn continuing by itself");
    eager.answer_to(&queued[0][1]);
    assert_eq!(eager.texts("submit"), ["hold", "next"]);
    assert_eq!(alerts(&rig), ["limited"]);
}

#[test]
fn a_logged_out_fleet_raises_one_alert_and_keeps_its_queues() {
    let rig = Rig::start();
    let agents = fleet_of(&rig, 5);
    let mut queued = Vec::new();
    for agent in &agents {
        agent.order("menu login");
        agent.until("state", "limited");
        queued.push(agent.queue("later"));
    }
    rig.houmao(&["wait", "a0"]).failed(1, "Select login method");
    assert!(rig.houmao(&["report"]).ok().contains("needs you to sign in again"));
    for (agent, id) in agents.iter().zip(queued) {
        agent.press(&["Escape"]);
        agent.answer_to(&id);
        assert_eq!((agent.log("start").len(), agent.texts("submit")), (1, vec!["later".into()]));
    }
    assert_eq!(alerts(&rig), ["logged_out"]);
}

fn a_429_or_a_401_holds_the_queue(rig: &Rig, tool: &str) {
    for transport in ["tui", "headless"] {
        let more =
            json!({"transport": transport, "trust": true, "env": {"CLAUDE_CODE_MAX_RETRIES": "0"}});
        let agent = rig.launch(transport, tool, more);
        for (status, kind) in [(429, "usage"), (401, "login")] {
            let [refused, next] =
                [format!("@@fail {status}"), format!("after {status}")].map(|it| agent.queue(&it));
            agent.ends(&refused, "failed");
            assert_eq!(agent.until("held_by", "limit")["limit"]["kind"], kind);
            eventually("a plan", || agent.activity()["resume_at"].as_str().map(drop));
            rig.houmao(&["resume", transport]).ok();
            agent.answer_to(&next);
            assert!(rig.model.prompts().iter().nth_back(1).unwrap().contains("Carry on"));
        }
    }
    assert_eq!(alerts(rig), ["limited", "logged_out"].repeat(2));
}

crate::for_clis!([claude, codex], [a_429_or_a_401_holds_the_queue]);

#[test]
fn codex_resumes_at_the_time_that_it_prints() {
    let rig = Rig::start();
    let agent = rig.launch("dev", "codex", json!({"env": {"TZ": "America/Denver"}}));
    let seconds: u64 = date(&rig, "UTC", "30 hours", "+%s").parse().unwrap();
    agent.ends(&agent.queue(&format!("@@fail 429 @@resets {seconds}")), "failed");
    let planned = eventually("a plan", || agent.activity()["resume_at"].as_str().map(String::from));
    assert_eq!(planned, date(&rig, "UTC", &format!("@{}", seconds + 60), "+%FT%R:00Z"));
}

fn a_cli_that_retries_by_itself_is_limited_meanwhile(rig: &Rig, tool: &str) {
    let agent = rig.launch("dev", tool, json!({}));
    agent.queue("@@fail 429");
    assert_eq!(agent.until("state", "limited")["held_by"], "working");
    rig.model.on_hearing("@@fail", "@@say through");
    agent.idle();
    assert_eq!(alerts(rig), [""; 0]);
}

mod retrying {
    use super::a_cli_that_retries_by_itself_is_limited_meanwhile;

    crate::for_clis!(
        [claude, gemini, opencode],
        [a_cli_that_retries_by_itself_is_limited_meanwhile]
    );
}

#[test]
fn a_ring_of_mail_trips_the_budget_and_nothing_is_dropped() {
    let rig = Rig::start_with(|rig| rig.daemon_arguments.push("--turn-budget=3".into()));
    let forwarding = |name, to| -> StandIn {
        let agent = rig.stand_in(
            name,
            &[&format!(
                "shell houmao agents mail send --to {to} --subject again --body-content thanks"
            )],
        );
        agent.http.put("/gateway/mail-notifier", json!({"interval_seconds": 1})).ok();
        agent
    };
    let [a, b, c, vain] = [("a", "b"), ("b", "c"), ("c", "a"), ("vain", "vain")]
        .map(|(name, to)| forwarding(name, to));
    let bystander = rig.stand_in("bystander", &[]);
    for agent in [&a, &vain] {
        agent.http.post("/mail/post", json!({"subject": "start", "body_content": "go"})).ok();
    }
    let inbox =
        |agent: &StandIn| agent.http.post("/mail/list", json!({})).ok()["message_count"].take();
    for agent in [&a, &vain] {
        eventually("a fourth mail", || (inbox(agent) == 4).then_some(()));
        assert!(agent.activity()["paused_until"].is_string());
    }
    rig.end_daemon(Signal::KILL);
    rig.start_daemon();
    bystander.ask("unaffected");
    vain.order("shell true");
    vain.ask("a person is not held");
    assert_eq!([&a, &b, &c, &vain].map(|agent| agent.log("submit").len()), [3, 3, 3, 4]);
    assert_eq!(alerts(&rig), ["over_budget"; 4]);
    rig.houmao(&["resume", "a"]).ok();
    eventually("the ring to move on", || (inbox(&b) == 4).then_some(()));
}

#[test]
fn past_the_token_budget_a_job_waits_and_says_why() {
    let rig = Rig::start_with(|rig| rig.daemon_arguments.push("--token-budget=5000".into()));
    let jobs = "schedules:\n  - {name: dear, task: '@@tokens 6000'}\n  - {name: cheap, task: '@@say done'}";
    rig.write(
        "repo/agents/EMP_0001.md",
        format!("---\nname: dev\nworking_directory: .\nlauncher: claude\n{jobs}\n---\n"),
    );
    rig.houmao(&["schedule", "run", "dev", "--job", "dear"]).ok();
    let agent = rig.agent("dev");
    eventually("a pause", || agent.activity()["paused_until"].as_str().map(drop));
    agent.http.post("/job-runs", json!({"job": "cheap"})).ok();
    let waiting = eventually("its request", || agent.requests().into_iter().nth(1));
    assert_eq!(waiting["held_by"], "budget");
    agent.ask("a person goes first");
    assert!(
        rig.houmao(&["why", "dev"])
            .ok()
            .contains("Waiting: the agent has used up this hour's budget")
    );
    rig.houmao(&["resume", "dev"]).ok();
    assert_eq!(agent.answer_to(waiting["request_id"].as_str().unwrap()), "done");
    eventually("the sum of its tokens", || {
        (agent.activity()["tokens"]["input_tokens"] == 6200).then_some(())
    });
    let report = rig.houmao(&["report", "--since", "1h", "--print-json"]).json();
    assert_eq!(report["agents"][0]["tally"]["tokens"], agent.activity()["tokens"]);
}
