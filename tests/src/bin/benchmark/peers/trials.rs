//! The rows of the comparison, each measured in the same way for every product.

use std::collections::BTreeMap;
use std::time::Duration;

use houmao_tests::eventually;
use serde_json::json;

use super::Row;
use super::contender::{Contender, Product, poll};
use crate::measure::{Usage, mebibytes, median, millis_of, now, requests_per_second, time_of};

pub type Figures = BTreeMap<Row, f64>;

const SAMPLES: usize = 7;
const IDLE_AGENTS: usize = 10;

/// When the stand-in logged this prompt's submission or its answer.
fn seen(contender: &Contender, event: &str, text: &str) -> f64 {
    let mut row = None;
    poll(|| {
        row = contender
            .stand_in()
            .log(event)
            .into_iter()
            .find(|row| row["text"].as_str().unwrap().contains(text));
        row.is_some()
    });
    time_of(&row.unwrap())
}

/// The better of the direct and the queued route counts.
fn latencies(contender: &Contender, figures: &mut Figures) {
    let mut finishes = Vec::new();
    let submissions = [false, true].map(|is_queued| {
        median(SAMPLES, |number| {
            contender.settle();
            let (text, called) = (format!("{is_queued}-{number}-"), now());
            contender.send(&format!("{text} work=2.{}", fastrand::u8(..10)), is_queued);
            std::thread::sleep(Duration::from_millis(100));
            let submitted = seen(contender, "submit", &text);
            std::thread::sleep(Duration::from_millis((submitted + 1700.0 - now()).max(0.0) as u64));
            assert!(!contender.is_ready(), "it never saw the turn");
            while contender.stand_in().log("done").len() < contender.stand_in().log("submit").len()
            {
                std::thread::sleep(Duration::from_millis(1));
            }
            poll(|| contender.is_ready());
            finishes.push(now() - seen(contender, "done", &text));
            submitted - called
        })
    });
    figures.insert(Row::Submit, submissions[0].min(submissions[1]));
    figures.insert(Row::Ready, median(finishes.len(), |number| finishes[number - 1]));
}

/// Prompts a minute, each of which has to arrive once and alone.
fn throughput(contender: &Contender, count: usize, arrived: impl Fn() -> Vec<String>) -> f64 {
    contender.settle();
    let (before, prompts) =
        (arrived().len(), Vec::from_iter((0..count).map(|number| format!("queued-{number}"))));
    let millis = millis_of(|| {
        prompts.iter().for_each(|text| contender.send(text, true));
        eventually("the last prompt", || arrived().last()?.contains(prompts.last()?).then_some(()));
    });
    if arrived()[before..] != prompts {
        assert!(matches!(contender.product, Product::Houmao | Product::Cao), "{:?}", arrived());
        eprintln!("A peer's prompts did not each arrive alone: {:?}", &arrived()[before..]);
    }
    count as f64 * 60e3 / millis
}

fn gateway_features(contender: &Contender, figures: &mut Figures) {
    let agent = &contender.agent;
    let lateness = median(SAMPLES, |number| {
        contender.settle();
        let (text, due) = (format!("reminder-{number}"), now() + 1000.0);
        let reminder = json!({"mode": "one_off", "title": "t", "prompt": text, "ranking": 0, "start_after_seconds": 1});
        agent.post("/gateway/reminders", json!({"reminders": [reminder]})).ok();
        std::thread::sleep(Duration::from_millis(1100));
        seen(contender, "submit", &text) - due
    });
    agent.put("/gateway/mail-notifier", json!({"interval_seconds": 1})).ok();
    let waking = median(SAMPLES, |_| {
        contender.settle();
        let (count, called) = (contender.stand_in().log("submit").len(), now());
        let posted =
            agent.post("/mail/post", json!({"subject": "s", "body_content": "hello"})).ok();
        let woken = time_of(&contender.stand_in().logs("submit", count + 1));
        agent
            .post("/mail/archive", json!({"message_refs": [posted["message"]["message_ref"]]}))
            .ok();
        woken - called
    });
    agent.delete("/gateway/mail-notifier").ok();
    let headless = contender.headless();
    let overhead = median(SAMPLES, |number| {
        std::thread::sleep(Duration::from_millis(500));
        let (text, called) = (format!("turn-{number}"), now());
        let turn = headless.post("/turns", json!({"prompt": text})).ok()["turn_id"].take();
        poll(|| {
            headless.get(&format!("/turns/{}", turn.as_str().unwrap())).ok()["status"] != "active"
        });
        let (ended, stand_in) = (now(), contender.stand_in());
        ended
            - called
            - (time_of(&stand_in.log("done").pop().unwrap())
                - time_of(&stand_in.log("start").pop().unwrap()))
    });
    headless.post("/stop", json!({})).ok();
    let attach = median(SAMPLES, |_| {
        assert!(contender.cli("detach").output().unwrap().status.success());
        let mut command = contender.cli("attach");
        millis_of(|| assert!(command.output().unwrap().status.success()))
    });
    figures.extend([
        (Row::Reminder, lateness),
        (Row::Mail, waking),
        (Row::Headless, overhead),
        (Row::Attach, attach),
    ]);
}

fn idle(product: Product, figures: &mut Figures) {
    let contender = Contender::start(product, IDLE_AGENTS, false);
    std::thread::sleep(Duration::from_secs(10));
    let (mut processes, server) = (contender.rig.processes(), contender.server_pid());
    let name = |process: &procfs::process::Process| {
        process.stat().map(|stat| stat.comm).unwrap_or_default()
    };
    processes.retain(|process| {
        !["claude", "bash", "tmux: client", "ps", ""].contains(&name(process).as_str())
    });
    let helpers = processes
        .iter()
        .filter(|process| process.pid != server && !name(process).starts_with("tmux"));
    figures.insert(Row::AgentMemory, mebibytes(helpers) / IDLE_AGENTS as f64);
    figures.insert(
        Row::DaemonMemory,
        mebibytes(processes.iter().filter(|process| process.pid == server)),
    );
    let usage = Usage::over(Duration::from_secs(20), &processes);
    assert!(product != Product::Pair || !usage.has_spawned, "an idle fleet spawned a process");
    figures.insert(Row::IdleCpu, usage.percent);
}

pub fn measure(product: Product) -> Figures {
    let (mut figures, mut contender) = (Figures::new(), Contender::start(product, 1, false));
    let count = if product == Product::Pair { 200 } else { 10 };
    latencies(&contender, &mut figures);
    figures
        .insert(Row::Queue, throughput(&contender, count, || contender.stand_in().texts("submit")));
    if product == Product::PairWithoutHooks {
        return figures;
    }
    contender.settle();
    let status = |_| {
        let mut command = contender.cli("status");
        millis_of(|| assert!(command.output().unwrap().status.success()))
    };
    figures.insert(Row::Cli, median(if product == Product::Pair { 201 } else { SAMPLES }, status));
    figures.insert(Row::List, requests_per_second(&contender.rig, &contender.list_url(), None));
    figures.insert(Row::Status, requests_per_second(&contender.rig, &contender.status_url(), None));
    if product != Product::Cao {
        gateway_features(&contender, &mut figures);
    }
    let start = median(SAMPLES, |_| {
        contender.kill_server();
        std::thread::sleep(Duration::from_millis(300));
        millis_of(|| contender.serve())
    });
    figures.insert(Row::Start, start);
    drop(contender);

    let contender = Contender::start(product, 1, false);
    contender.send("work=30", false);
    std::thread::sleep(Duration::from_secs(3));
    let (route, body) = contender.sending("load", true);
    figures.insert(
        Row::Enqueue,
        requests_per_second(
            &contender.rig,
            &contender.agent.under(&route).url,
            Some(&body.to_string()),
        ),
    );
    drop(contender);

    let contender = Contender::start(product, 1, true);
    contender.send("warm-up", true);
    contender.rig.model.hears("warm-up");
    figures.insert(
        Row::RealQueue,
        throughput(&contender, count.min(50), || contender.rig.model.prompts()),
    );
    drop(contender);
    idle(product, &mut figures);
    figures
}
