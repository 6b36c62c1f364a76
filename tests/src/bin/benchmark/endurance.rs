//! Hard use over time: crashes, a long soak, large idle fleets and constant redrawing.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use houmao_tests::{Rig, StandIn, Storm, kill, programs};
use procfs::process::Process;
use rustix::process::Signal;
use serde_json::json;

use crate::measure::{Usage, mebibytes, millis_of, report, sample};

const SOAK: Duration = Duration::from_secs(15 * 60);
const SOAK_ROUNDS: u32 = 25_000;

pub fn crashes() {
    let rig = Rig::start_with(|rig| rig.daemon_arguments.push("--turn-budget=0".into()));
    let agents = ["a", "b", "c", "d", "e"].map(|name| rig.stand_in(name, &[]).0);
    let storm = Storm { seed: 2027, kills: 200, items: 400, calm: 150 };
    let (unconfirmed, requests) =
        storm.run(&rig, &agents, |agent| StandIn(rig.agent(&agent.name)).texts("submit"));
    report(
        "200 kills during 2,000 prompts, reminders and mails",
        format!(
            "none lost, doubled, merged or reordered; {unconfirmed} of {requests} requests unconfirmed"
        ),
    );
    sample("A killed worker to its successor", 10, |_| {
        std::thread::sleep(Duration::from_millis(1200));
        let worker = agents[0].worker(0);
        millis_of(|| (kill(worker, Signal::KILL), agents[0].worker(worker)))
    });
}

/// The daemon, the workers and tmux.
fn ours(rig: &Rig) -> Vec<Process> {
    rig.processes()
        .into_iter()
        .filter(|process| process.stat().is_ok_and(|stat| stat.comm != "stand-in"))
        .collect()
}

pub fn fleets() {
    let rig = Rig::start();
    let mut agents = Vec::new();
    let cost = |when: &str, window| {
        let usage = Usage::over(Duration::from_secs(window), &ours(&rig));
        report(
            when,
            format!(
                "{:.3}% of a core, {} spawns",
                usage.percent,
                if usage.has_spawned { "some" } else { "no" }
            ),
        );
        sample("  Listing them meanwhile", 50, |_| {
            millis_of(|| rig.http.get("/houmao/agents").ok())
        });
    };
    for count in [50, 100] {
        agents.extend((agents.len()..count).map(|number| rig.stand_in(&format!("a{number}"), &[])));
        std::thread::sleep(Duration::from_secs(4));
        cost(&format!("{count} idle agents"), 10);
    }
    let everyone = |signal| ours(&rig).iter().for_each(|process| kill(process.pid.into(), signal));
    everyone(Signal::STOP);
    std::thread::sleep(Duration::from_secs(60));
    everyone(Signal::CONT);
    cost("The 10 seconds after a stall of 60", 10);

    for agent in &agents[..20] {
        agent.queue("hold");
        agent.order("spinning");
    }
    cost("20 of them redrawing 30 times a second", 10);
    sample("  A prompt's round trip to another meanwhile", 50, |_| {
        millis_of(|| agents[20].ask("quick"))
    });
}

pub fn soak() {
    let rig = Rig::start_with(|rig| {
        rig.script(
            "stand-ins/houmaod",
            &format!(r#"ulimit -n 256; exec {}/houmaod "$@""#, programs().display()),
        );
    });
    let (agents, began) =
        (["a", "b", "c", "d"].map(|name| rig.stand_in(name, &[])), Instant::now());
    let rounds = |agent: &StandIn| {
        let on_time = (0..SOAK_ROUNDS).take_while(|_| began.elapsed() < SOAK).inspect(|round| {
            std::thread::sleep((SOAK * *round / SOAK_ROUNDS).saturating_sub(began.elapsed()));
            agent.ask("one more turn");
            agent
                .http
                .post("/mail/post", json!({"subject": "s", "body_content": "one more mail"}))
                .ok();
            let mut stream =
                TcpStream::connect(rig.http.url.trim_start_matches("http://")).unwrap();
            stream
                .write_all(b"GET /houmao/events HTTP/1.1\r\nhost: localhost\r\n\r\n")
                .and_then(|()| stream.read_exact(&mut [0]))
                .unwrap();
        });
        on_time.count()
    };
    std::thread::scope(|scope| {
        let users = agents.each_ref().map(|agent| scope.spawn(|| rounds(agent)));
        for minute in [3, 9, 15] {
            std::thread::sleep(
                Duration::from_secs(60 * minute - 5).saturating_sub(began.elapsed()),
            );
            let pids = [rig.daemon_pid(), agents[0].worker(0), rig.tmux_pid()];
            let [daemon, worker, tmux] = pids.map(|pid| {
                let process = Process::new(pid as i32).unwrap();
                format!(
                    "{:.1} MiB and {} files",
                    mebibytes([&process]),
                    process.fd_count().unwrap()
                )
            });
            let list = crate::measure::median(21, |_| {
                millis_of(|| agents[0].http.get("/requests?limit=20").ok())
            });
            report(
                &format!("Soak, minute {minute}"),
                format!(
                    "daemon {daemon}; worker {worker}; tmux {tmux}; listing requests {list:.1} ms"
                ),
            );
        }
        report(
            "Turns in it, and as many mails and dropped streams",
            users.map(|user| user.join().unwrap()).iter().sum::<usize>(),
        );
    });
    report(
        "The daemon's log after it",
        format!("{} bytes", rig.path("daemon.log").metadata().unwrap().len()),
    );
}
