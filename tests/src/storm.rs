//! Killing the daemon and its workers at random moments while work flows, and checking what arrived.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{Agent, Rig, eventually};

pub struct Storm {
    pub seed: u64,
    pub kills: usize,
    /// Prompts, reminders and mails, for each agent.
    pub items: usize,
    /// The longest pause between kills, in milliseconds.
    pub calm: u64,
}

/// What the daemon acknowledged for one agent, in order.
#[derive(Default)]
struct Sent {
    prompts: Vec<String>,
    reminders: Vec<String>,
    mails: Vec<String>,
}

impl Storm {
    /// `arrived` is the judge of what reached an agent. Returns how many requests stayed
    /// unconfirmed, and of how many.
    pub fn run(
        &self,
        rig: &Rig,
        agents: &[Agent],
        arrived: impl Fn(&Agent) -> Vec<String>,
    ) -> (usize, usize) {
        let kills = &AtomicUsize::new(0);
        for agent in agents {
            agent.http.put("/gateway/mail-notifier", json!({"interval_seconds": 1})).ok();
        }
        let sent: Vec<_> = std::thread::scope(|scope| {
            let senders: Vec<_> = (1..)
                .zip(agents)
                .map(|(n, agent)| scope.spawn(move || self.send(agent, self.seed + n, kills)))
                .collect();
            self.kill(rig, agents, kills);
            senders.into_iter().map(|sender| sender.join().unwrap()).collect()
        });
        let requests: Vec<_> = agents
            .iter()
            .zip(sent)
            .flat_map(|(agent, sent)| check(agent, sent, &arrived))
            .collect();
        let unconfirmed =
            requests.iter().filter(|request| request["delivery"] == "unconfirmed").count();
        assert!(
            unconfirmed * 100 <= requests.len(),
            "{unconfirmed} of {} are unconfirmed",
            requests.len()
        );
        (unconfirmed, requests.len())
    }

    fn kill(&self, rig: &Rig, agents: &[Agent], kills: &AtomicUsize) {
        let mut dice = fastrand::Rng::with_seed(self.seed);
        for _ in 0..self.kills {
            let worker = agents[dice.usize(..agents.len())].worker(0);
            std::thread::sleep(Duration::from_micros(dice.u64(..self.calm * 1000)));
            let (hits_daemon, hits_worker) =
                dice.choice([(true, false), (false, true), (true, true)]).unwrap();
            if hits_worker {
                // It may be the last one, which is already dead.
                let _ = kill_process(Pid::from_raw(worker as i32).unwrap(), Signal::KILL);
            }
            if hits_daemon {
                rig.end_daemon(Signal::KILL);
                rig.start_daemon();
            }
            kills.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn send(&self, agent: &Agent, seed: u64, kills: &AtomicUsize) -> Sent {
        let (mut dice, mut sent) = (fastrand::Rng::with_seed(seed), Sent::default());
        for number in 0..self.items {
            eventually("the next kill", || {
                (kills.load(Ordering::Relaxed) >= number * self.kills / self.items).then_some(())
            });
            let text = |kind| format!("{kind} {number} for {}", agent.name);
            let (route, list, text, body): (_, _, _, fn(&str) -> Value) = match dice.u8(..5) {
                0 => (
                    "/gateway/reminders",
                    &mut sent.reminders,
                    text("reminder"),
                    |text| json!({"reminders": [{"mode": "one_off", "title": "t", "prompt": text, "ranking": 0, "start_after_seconds": 0.01}]}),
                ),
                1 => (
                    "/mail/post",
                    &mut sent.mails,
                    text("mail"),
                    |text| json!({"subject": text, "body_content": "b"}),
                ),
                _ => {
                    ("/requests", &mut sent.prompts, text("prompt"), |text| json!({"prompt": text}))
                }
            };
            let (once, body) = (agent.http.with("Idempotency-Key", &text), body(&text).to_string());
            eventually("an acknowledgement", || once.try_call("POST", route, &body).ok()).ok();
            list.push(text);
        }
        sent
    }
}

fn check(agent: &Agent, sent: Sent, arrived: impl Fn(&Agent) -> Vec<String>) -> Vec<Value> {
    let is_idle = || agent.http.get("/activity?wait=60").ok()["state"] == "ready";
    eventually("every reminder", || {
        (is_idle() && agent.http.get("/gateway/reminders").ok()["reminders"] == json!([]))
            .then_some(())
    });
    agent.http.delete("/gateway/mail-notifier").ok();
    eventually("the last turn", || is_idle().then_some(()));

    let (arrived, requests) = (arrived(agent), agent.requests());
    let failed = Vec::from_iter(
        requests
            .iter()
            .filter(|request| request["state"] != "completed" && request["source"] == "prompt"),
    );
    assert!(failed.is_empty(), "{failed:?}");
    let of_kind = |start: &str| {
        Vec::from_iter(arrived.iter().filter(|text| text.starts_with(start)).cloned())
    };
    assert_eq!(of_kind("prompt "), sent.prompts);
    assert_eq!(of_kind("reminder "), sent.reminders);
    let notices = of_kind("You have mail");
    assert!(notices.iter().all(|notice| notice.ends_with("done with it.")), "{notices:?}");
    let submitted = requests.iter().filter(|request| request["delivery"] != "none").count();
    assert_eq!(
        [sent.prompts.len() + sent.reminders.len() + notices.len(), submitted],
        [arrived.len(); 2]
    );
    let inbox = agent.http.post("/mail/list", json!({})).ok();
    let subjects = inbox["messages"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .map(|message| message["subject"].as_str().unwrap());
    assert_eq!(Vec::from_iter(subjects), sent.mails);
    requests
}
