//! Alerts, the report, and looking after the daemon.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use houmao_tests::{Rig, eventually, programs};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::recovery::alerts;

/// Takes one call, answers it with `status`, and returns its body.
fn answer_a_call(listener: &TcpListener, status: u16) -> Value {
    let mut call = BufReader::new(listener.accept().unwrap().0);
    let head: Vec<_> =
        (&mut call).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let body = serde_json::from_reader((&mut call).take(length.parse().unwrap())).unwrap();
    write!(
        call.get_mut(),
        "HTTP/1.1 {status} Status\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
    )
    .unwrap();
    body
}

#[test]
fn the_webhook_gets_each_cause_once_however_long_it_takes() {
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let rig = Rig::start_with(|rig| {
        rig.env.insert(
            "HOUMAO_WEBHOOK_URL",
            format!("http://{}/hush", receiver.local_addr().unwrap()),
        );
        rig.daemon_arguments.push("--long-held=1s".into());
    });
    let agent = rig.stand_in("dev", &[]);
    assert!(agent.logs("start", 1)["env"]["HOUMAO_WEBHOOK_URL"].is_null());
    agent.order("menu permission");
    let first = answer_a_call(&receiver, 500);
    assert_eq!(first["text"], "Houmao Pair: dev waits for an answer to a dialog.");
    assert!(first["detail"].as_str().unwrap().contains("Do you want to proceed?"));
    let second = receiver.accept().unwrap();
    rig.end_daemon(Signal::KILL);
    drop(second);
    rig.start_daemon();
    assert_eq!(answer_a_call(&receiver, 204), first);

    agent.press(&["Escape"]);
    agent.until("state", "ready");
    agent.press(&["-l", "half a thought"]);
    agent.until("held_by", "draft");
    let id = agent.queue("held");
    assert_eq!(answer_a_call(&receiver, 200)["cause"], "long_held");
    assert!(rig.houmao(&["why", "dev"]).ok().contains("Waiting: someone's draft"));
    agent.press(&["C-u"]);
    agent.answer_to(&id);

    agent.order("every-enter");
    let id = agent.queue("lost");
    let doubt = answer_a_call(&receiver, 200);
    assert!(
        doubt["cause"] == "unconfirmed" && doubt["detail"].as_str().unwrap().contains(&id),
        "{doubt}"
    );
    assert_eq!(alerts(&rig), ["blocked", "long_held", "unconfirmed"]);
    let report = rig.houmao(&["report"]).ok();
    assert!(
        ["1 completed, 1 failed", "Needs you", &id].iter().all(|part| report.contains(part)),
        "{report}"
    );
    agent.order("no-every-enter");
    agent.ask("through");
    eventually("no alert to hold", || {
        rig.houmao(&["report"]).ok().contains("Nothing needs you.").then_some(())
    });
    assert!(!std::fs::read_to_string(rig.path("daemon.log")).unwrap().contains("hush"));
    rig.houmao(&["report", "--since", "03/02/2026"]).failed(1, "neither a duration");
}

#[test]
fn events_are_printed_once_across_a_restart() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let mut following = rig
        .command("houmao")
        .args(["events", "--follow", "-n", "999"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(following.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut printed = vec![lines.next().unwrap()];
    rig.end_daemon(Signal::KILL);
    rig.start_daemon();
    agent.ask("one");
    rig.houmao(&["remove", "dev", "--force"]).ok();
    printed.extend(lines.take_while(|line| !line.ends_with("dev  removed")));
    following.kill().and_then(|()| following.wait()).unwrap();
    let all = rig.houmao(&["events", "-n", "999"]).ok();
    assert!(all.contains("completed, delivery confirmed"));
    assert_eq!(Vec::from_iter(all.lines()).split_last().unwrap().1, printed);
}

#[test]
fn a_backup_opens_and_a_newer_database_does_not() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let id = agent.queue("kept");
    agent.answer_to(&id);
    rig.houmao(&["backup", "it's a copy"]).ok();
    rig.houmao(&["backup", "it's a copy"]).failed(1, "File exists");
    assert_eq!(rig.run("stat", &["-c%a", "it's a copy"]).ok(), "600\n");
    agent.ask("too late");
    rig.end_daemon(Signal::TERM);
    rig.run(
        "sh",
        &[
            "-c",
            r#"rm "$0"* && cp "it's a copy" "$0""#,
            rig.state("houmao.sqlite").to_str().unwrap(),
        ],
    )
    .ok();
    rig.start_daemon();
    assert_eq!((agent.requests().len(), agent.answer_to(&id).as_str()), (1, "ok: kept"));

    rig.end_daemon(Signal::TERM);
    rig.sql("INSERT INTO _sqlx_migrations VALUES (999, 'of a later release', 0, 1, x'00', 0)");
    rig.run("houmaod", &["serve"]).failed(1, "a newer houmaod wrote it");
}

/// Each release adds a dump of a database that it wrote.
#[test]
fn what_the_first_release_stored_opens_whole() {
    let rig = Rig::start_with(|rig| {
        std::fs::create_dir_all(rig.state("")).unwrap();
        rig.sql(include_str!("../samples/store-0.1.0.sql"));
    });
    let agent = rig.agent("old");
    assert_eq!(agent.requests()[0]["answer"], "kept");
    assert_eq!(
        agent.http.post("/mail/list", json!({})).ok()["messages"][0]["subject"],
        "A subject"
    );
    assert!(rig.houmao(&["token", "list"]).ok().contains("laptop"));
    rig.houmao(&["start", "old"]).ok();
    assert_eq!(agent.http.get("/gateway/reminders").ok()["reminders"][0]["title"], "A title");
    assert_eq!(agent.ask("echo again"), "again");
}

#[test]
fn pruning_takes_only_what_is_over() {
    let rig = Rig::start();
    let agent = rig.headless_stand_in("dev", json!({}));
    let [old, last] = ["old", "last"].map(|prompt| agent.queue(prompt));
    agent.answer_to(&last);
    let attached = json!([{"path": rig.write("notes", "some notes")}]);
    let post = |subject| {
        agent
            .http
            .post(
                "/mail/post",
                json!({"subject": subject, "body_content": "b", "attachments": attached}),
            )
            .ok()
    };
    let [archived, unread] = ["archived", "unread"].map(|subject| post(subject)["message"].take());
    agent.http.post("/mail/archive", json!({"message_refs": [archived["message_ref"]]})).ok();
    let [running, queued] = ["hold", "queued"].map(|prompt| agent.queue(prompt));
    let now = agent.request_until(&running, "state", "running")["submitted_at"].take();
    let prune = |more: &[&str]| rig.houmao(&[&["prune", "--older-than"], more].concat()).ok();
    assert!(prune(&["1d"]).contains("requests 0, mail 0"));
    assert!(prune(&[now.as_str().unwrap(), "--dry-run"]).contains("requests 2, mail 1"));
    let folder = rig
        .state("agents")
        .join(agent.activity()["agent_id"].as_str().unwrap())
        .join("turns")
        .join(&old);
    let kept = |mail: &Value| {
        std::fs::exists(mail["attachments"][0]["locator"].as_str().unwrap()).unwrap()
    };
    assert!(folder.exists() && kept(&archived));
    assert!(prune(&[now.as_str().unwrap()]).contains("requests 2, mail 1"));
    assert!(!folder.exists() && !kept(&archived) && kept(&unread));
    agent.release();
    assert_eq!(agent.ends(&queued, "completed")["turn_index"], 4);
    assert_eq!(agent.requests().len(), 2);
}

#[test]
fn a_full_disk_turns_health_red_and_loses_nothing() {
    let rig = Rig::start_with(|rig| {
        std::fs::create_dir_all(rig.state("")).unwrap();
        rig.run(
            "mount",
            &["-t", "tmpfs", "-o", "size=16m", "small", rig.state("").to_str().unwrap()],
        )
        .ok();
    });
    let agent = rig.stand_in("dev", &[]);
    let mut accepted = vec![agent.queue("hold")];
    agent.request_until(&accepted[0], "state", "running");
    assert!(std::fs::write(rig.state("ballast"), vec![0; 16 << 20]).is_err());
    loop {
        let reply =
            agent.http.post("/requests", json!({"prompt": format!("number {}", accepted.len())}));
        if reply.status != 200 {
            break reply.refused(500, "disk is full");
        }
        accepted.push(reply.body["request_id"].as_str().unwrap().into());
    }
    rig.http.get("/health").refused(503, "disk is full");
    assert!(rig.http.get("/metrics").ok().as_str().unwrap().contains("houmao_writes_failing 1"));
    agent.order("finish");
    std::fs::remove_file(rig.state("ballast")).unwrap();
    rig.http.get("/health").ok();
    accepted.push(agent.queue("afterwards"));
    accepted.iter().for_each(|id| drop(agent.answer_to(id)));
    assert_eq!(agent.log("submit").len(), accepted.len());
    let metrics = rig.http.get("/metrics").ok();
    let ended = format!("houmao_requests_ended_total{{state=\"completed\"}} {}\n", accepted.len());
    assert!(
        [&ended, "houmao_agents{state=\"ready\"} 1"]
            .iter()
            .all(|line| metrics.as_str().unwrap().contains(line)),
        "{metrics}"
    );
    rig.run("umount", &["--lazy", rig.state("").to_str().unwrap()]).ok();
}

#[test]
fn stalled_and_dropped_streams_cost_nothing_lasting() {
    let rig = Rig::start_with(|rig| {
        rig.script(
            "stand-ins/houmaod",
            &format!(r#"ulimit -n 256; exec {}/houmaod "$@""#, programs().display()),
        );
    });
    let agent = rig.stand_in("dev", &[]);
    let open = |path: &str| {
        let mut stream = TcpStream::connect(rig.http.url.trim_start_matches("http://")).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
        stream.read_exact(&mut [0; 12]).map(|()| stream).unwrap()
    };
    rig.end_daemon(Signal::TERM);
    // Far more than a socket's buffers hold.
    rig.sql("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)
             INSERT INTO events (at, agent_id, agent_name, change) SELECT 0, '', hex(zeroblob(200)), '{\"kind\":\"removed\"}' FROM n");
    rig.start_daemon();
    let _stalled = open("/houmao/events?after=0");
    for number in 0..600 {
        drop(open(["/houmao/events", "/houmao/agents/dev/screen?follow=true"][number % 2]));
    }
    let mut events = rig.http.events("/houmao/events");
    let id = agent.queue("still served");
    assert!(events.any(|event| event["request_id"] == id && event["state"] == "completed"));
    for pid in [rig.daemon_pid(), agent.worker(0)] {
        let process = procfs::process::Process::new(pid as i32).unwrap();
        eventually("its files to close", || (process.fd_count().unwrap() < 50).then_some(()));
    }
}
