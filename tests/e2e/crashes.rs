//! `kill -9` loses nothing and repeats nothing.

use houmao_tests::{Rig, StandIn, Storm, eventually, kill};
use rustix::process::Signal;

fn crash_both(rig: &Rig, agent: &StandIn, meanwhile: impl FnOnce()) {
    let worker = agent.worker(0);
    rig.end_daemon(Signal::KILL);
    kill(worker, Signal::KILL);
    meanwhile();
    rig.start_daemon();
}

#[test]
fn at_each_step_of_a_delivery() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let pid = agent.activity()["pid"].clone();

    agent.order("menu permission");
    let id = agent.queue("after accept");
    crash_both(&rig, &agent, || agent.press(&["Escape"]));
    agent.answer_to(&id);

    agent.order("menu-on-paste");
    let id = agent.queue("after paste");
    agent.logs("paste", 2);
    crash_both(&rig, &agent, || agent.press(&["Escape"]));
    agent.answer_to(&id);

    agent.order("every-enter");
    let id = agent.queue("after a lost Enter");
    agent.logs("enter", 3);
    crash_both(&rig, &agent, || agent.order("no-every-enter"));
    agent.answer_to(&id);

    let id = agent.queue("hold mid-turn");
    agent.request_until(&id, "state", "running");
    crash_both(&rig, &agent, || {});
    agent.worker(0);
    assert_eq!(agent.request(&id)["state"], "running");
    crash_both(&rig, &agent, || agent.order("finish"));
    assert_eq!(agent.answer_to(&id), "ok: hold mid-turn");

    assert_eq!(
        agent.texts("submit"),
        ["after accept", "after paste", "after a lost Enter", "hold mid-turn"]
    );
    assert_eq!(agent.activity()["pid"], pid);
}

#[test]
fn at_random_moments_under_load() {
    let rig = Rig::start();
    let agents = ["a", "b", "c"].map(|name| rig.stand_in(name, &[]).0);
    let storm = Storm { seed: 9891, kills: 40, items: 100, calm: 150 };
    storm.run(&rig, &agents, |agent| StandIn(rig.agent(&agent.name)).texts("submit"));
    eventually("one gateway window each", || {
        (rig.tmux(&["list-windows", "-a", "-F", "#W"]) == "agent\ngateway\n".repeat(3))
            .then_some(())
    });
}

#[test]
fn at_random_moments_with_claude_code() {
    let rig = Rig::start();
    let agent = rig.launch("dev", "claude", serde_json::json!({})).idle();
    let storm = Storm { seed: 9891, kills: 20, items: 40, calm: 400 };
    storm.run(&rig, &[agent], |_| rig.model.prompts());
}

#[test]
fn a_waiting_client_outlasts_a_restart() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| {
            rig.houmao(&["agents", "prompt", "--agent-name", "dev", "--prompt", "hold", "--wait"])
        });
        agent.logs("submit", 1);
        assert_eq!(rig.end_daemon(Signal::TERM), Some(0));
        agent.order("finish");
        rig.start_daemon();
        assert_eq!(waiting.join().unwrap().ok(), "ok: hold\n");
    });
}

#[test]
fn the_loss_of_tmux_ends_the_turn_and_keeps_the_queue() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let [running, queued] = ["hold", "later"].map(|prompt| agent.queue(prompt));
    agent.request_until(&running, "state", "running");
    rig.tmux(&["kill-server"]);
    assert_eq!(agent.ends(&running, "failed")["delivery"], "confirmed");
    agent.answer_to(&queued);
    assert_eq!(agent.texts("submit"), ["hold", "later"]);
}
