//! Launching, stopping and removing agents, and the daemon's own start.

use houmao_tests::{Rig, eventually, is_alive, unused_port};
use rustix::process::Signal;
use serde_json::json;

#[test]
fn an_agent_gets_the_daemons_environment_and_its_own_alone() {
    let rig = Rig::start_with(|rig| {
        rig.command("tmux")
            .env("OF_TMUX", "1")
            .args(["new-session", "-d", "-s", "agent-a", "cat"])
            .status()
            .unwrap();
        rig.env.extend([("CLAUDECODE", "1".into()), ("OF_DAEMON", "1".into())]);
    });
    let launch = |name: &str, env| {
        let mut body = rig.stand_in_body(name, &[]);
        body["env"] = env;
        houmao_tests::StandIn(rig.launch(name, "claude", body)).logs("start", 1)["env"].take()
    };
    let a = launch("a", json!({"ACCOUNT": "secret-of-a"}));
    rig.end_daemon(Signal::KILL);
    rig.start_daemon();
    let b = launch("b", json!({}));
    assert_eq!((&a["ACCOUNT"], &b["ACCOUNT"]), (&json!("secret-of-a"), &json!(null)));
    for env in [&a, &b] {
        assert_eq!(
            [&env["OF_DAEMON"], &env["OF_TMUX"], &env["CLAUDECODE"]],
            [&json!("1"), &json!(null), &json!(null)]
        );
    }
    assert_eq!(rig.agent("a").activity()["tmux_session_name"], "agent-a-2");

    let arguments = procfs::process::all_processes()
        .unwrap()
        .flatten()
        .flat_map(|process| process.cmdline())
        .flatten()
        .collect::<String>();
    let seen = [
        arguments,
        rig.http.get("/houmao/fleet").ok().to_string(),
        std::fs::read_to_string(rig.path("daemon.log")).unwrap(),
    ];
    for secret in ["secret-of-a", a["HOUMAO_TOKEN"].as_str().unwrap()] {
        assert!(seen.iter().all(|text| !text.contains(secret)));
    }
}

#[test]
fn a_bad_launch_names_its_cause_and_leaves_nothing() {
    let rig = Rig::start();
    let bad = [
        (json!({"tool": "emacs"}), "Unknown tool `emacs`"),
        (json!({"working_directory": "/no/such"}), "/no/such"),
        (json!({"working_directory": "repo"}), "absolute"),
        (json!({"agent_name": "a b; c"}), "letters, digits"),
        (json!({"launcher": "no-such-program"}), "no-such-program"),
        (json!({"env": {"PATH": "/nowhere"}}), "npm install -g"),
        (json!({"env": {"A=B": "c"}}), "A=B"),
        (json!({"launcher_args": ["a\0b"]}), "NUL"),
        (json!({"tool": "codex", "system_prompt": "x".repeat(200_000)}), "131071"),
        (json!({"tool": "generic"}), "launcher"),
        (json!({"workdir": "/"}), "unknown field `workdir`"),
    ];
    for (more, cause) in bad {
        rig.http.post("/houmao/agents", rig.launch_body("dev", "claude", more)).refused(422, cause);
    }
    rig.http.call("POST", "/houmao/agents", "{\"agent_name\": ").refused(422, "EOF");
    assert_eq!(rig.http.get("/houmao/fleet").ok(), json!({"agents": []}));
    assert_eq!(rig.run("tmux", &["list-sessions"]).stdout, "");
    assert_eq!(std::fs::read_dir(rig.state("agents")).into_iter().flatten().count(), 0);

    rig.stand_in("dev", &[]);
    rig.http
        .post("/houmao/agents", rig.launch_body("DEV", "claude", json!({})))
        .refused(409, "in use");
    assert_eq!(rig.tmux(&["list-sessions", "-F", "#S"]), "agent-dev\n");
}

#[test]
fn without_tmux_the_error_says_what_to_install() {
    let mut rig = Rig::start_with(|rig| {
        drop(rig.env.insert("PATH", houmao_tests::programs().display().to_string()))
    });
    rig.houmao(&["launch", "dev", "--tool", "claude", "--launcher", "stand-in"])
        .failed(1, "apt install tmux");
    assert_eq!(rig.http.get("/houmao/fleet").ok(), json!({"agents": []}));
    rig.env.insert("PATH", std::env::var("PATH").unwrap());
}

#[test]
fn a_launcher_that_fails_shows_why() {
    let rig = Rig::start();
    let failing = rig.houmao(&[
        "launch",
        "dev",
        "--tool",
        "generic",
        "--launcher",
        "sh",
        "--",
        "-c",
        "echo no licence; exit 3",
    ]);
    failing.failed(1, "no licence");
    eventually("its status", || {
        rig.agent("dev").activity()["evidence"].as_str().unwrap().contains("status 3").then_some(())
    });
}

#[test]
fn stop_ends_the_family_and_keeps_the_history() {
    let rig = Rig::start();
    let folder = rig.write("odd #{x} '$(dir);/file", "").parent().unwrap().to_owned();
    let agent = rig.launch(
        "dev",
        "generic",
        json!({"launcher": "bash", "launcher_args": ["--norc"], "working_directory": folder}),
    );
    let answer =
        agent.ask("pwd; setsid sh -c 'echo $$ >child; exec sleep 999' & sleep 999 | cat &");
    assert!(answer.contains(folder.to_str().unwrap()), "{answer}");
    let activity = agent.activity();
    let running = agent.queue("sleep 999");
    agent.request_until(&running, "state", "running");
    let queued = agent.queue("echo never");
    let pid = activity["pid"].as_i64().unwrap();
    let children = procfs::process::Process::new(pid as i32)
        .unwrap()
        .task_main_thread()
        .unwrap()
        .children()
        .unwrap();

    rig.houmao(&["remove", "dev"]).failed(1, "houmao stop dev");
    rig.houmao(&["stop", "dev"]).ok();
    assert!(rig.houmao(&["agents", "stop", "--agent-name", "dev"]).ok().contains("already"));
    assert!(children.len() >= 3 && !children.into_iter().map(i64::from).chain([pid]).any(is_alive));
    agent.ends(&running, "interrupted");
    assert_eq!(agent.ends(&queued, "cancelled")["delivery"], "none");
    agent.http.post("/requests", json!({"prompt": "x"})).refused(503, "is stopped");
    assert_eq!(rig.http.get("/houmao/agents").ok()["agents"], json!([]));
    assert_eq!(rig.http.get("/houmao/fleet").ok()["agents"][0]["state"], "stopped");

    assert_eq!(rig.stand_in("dev", &[]).activity()["agent_id"], activity["agent_id"]);
    assert_eq!(agent.requests().len(), 3);
    rig.houmao(&["remove", "dev", "--force"]).ok();
    agent.http.get("/activity").refused(404, "no agent `dev`");
    assert_eq!(std::fs::read_dir(rig.state("agents")).unwrap().count(), 0);
}

#[test]
fn a_state_folder_has_one_daemon() {
    let rig = Rig::start();
    rig.run("houmaod", &["serve", "--port", &unused_port().to_string()])
        .failed(1, &format!("pid {}", rig.daemon_pid()));
    rig.run("houmaod", &["serve", "--state-dir", "other"]).failed(1, "--port");
    rig.run("houmaod", &["serve", "--host", "0.0.0.0", "--state-dir", "other"])
        .failed(1, "--allow-plain-http");
    assert_eq!(rig.http.get("/houmao/server/current-instance").ok()["pid"], rig.daemon_pid());
    rig.http.call("POST", "/houmao/server/shutdown", "").ok();
    eventually("the shutdown", || (!is_alive(rig.daemon_pid())).then_some(()));
    assert_eq!(rig.end_daemon(Signal::KILL), Some(0));
    rig.houmao(&["list"]).failed(1, "houmaod serve");
}
