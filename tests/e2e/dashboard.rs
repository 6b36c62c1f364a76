//! The dashboard in Chromium, `houmao top`, and a client generated from the specification.

use houmao_tests::{Rig, eventually, tools, unused_port};
use rustix::process::Signal;
use serde_json::json;

fn browse(rig: &Rig, scenario: &str) {
    rig.browse("dashboard", scenario, |order| panic!("{order}"));
}

#[test]
fn the_main_job_with_claude_code() {
    let rig = Rig::start();
    rig.browse("dashboard", "theMainJob", |order| {
        if order == "stop the daemon" {
            rig.end_daemon(Signal::KILL);
        } else {
            rig.start_daemon();
            rig.agent("dev").ask("while away");
        }
        String::new()
    });
    assert!(rig.path("repo/approved").exists());
    assert_eq!(rig.model.prompts().len(), 4);
}

#[test]
fn keys_go_only_when_asked() {
    let rig = Rig::start();
    let [agent, _] = ["dev", "other"].map(|name| rig.stand_in(name, &[]));
    browse(&rig, "keysGoOnlyWhenAsked");
    assert_eq!(agent.texts("submit"), ["typed <[Enter]> by hand", "again"]);
}

#[test]
fn markup_stays_text_at_phone_width() {
    let rig = Rig::start();
    let front = r#"name: <img src=x onerror="document.title='owned'"><b>bold</b>"#;
    rig.write(
        "repo/agents/EMP_0001.md",
        format!("---\n{front}\nlauncher: cat\nworking_directory: .\n---\n"),
    );
    rig.houmao(&["start", "EMP_0001"]).ok();
    rig.launch("batch", "claude", json!({"transport": "headless"}));
    browse(&rig, "markupStaysText");
}

#[test]
fn another_site_can_neither_frame_it_nor_open_a_terminal() {
    let rig = Rig::start();
    rig.stand_in("dev", &[]);
    browse(&rig, "anotherSiteGetsNothing");
}

#[test]
fn a_remote_browser_signs_in() {
    let rig = Rig::start_with(|rig| {
        let address = format!("127.0.0.1:{}", unused_port());
        rig.env.insert("REMOTE_URL", format!("http://{address}"));
        rig.daemon_arguments.push(format!("--remote={address}"));
    });
    rig.stand_in("dev", &[]);
    browse(&rig, "aRemoteBrowserSignsIn");
}

#[test]
fn an_answer_for_a_dialog_that_has_gone_is_refused() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    agent.order("menu update");
    let stale =
        json!({"choice": "1", "dialog_text": agent.until("state", "blocked")["dialog"]["text"]});
    agent.order("menu permission");
    agent.http.post("/answer", stale.clone()).ok();
    agent.http.post("/answer", stale).refused(409, "another dialog");
    assert_eq!(agent.log("menu_answer").len(), 1);
}

#[test]
fn top_follows_the_fleet_and_puts_the_needy_first() {
    let rig = Rig::start();
    let [busy, needy] = ["busy", "needy"].map(|name| rig.stand_in(name, &[]));
    let top = format!("houmao top --pair-url {}", rig.http.url);
    rig.tmux(&["new-session", "-d", "-s", "top", "-x", "120", &top]);
    let shows = |pattern: &str| {
        let pattern = regex::Regex::new(pattern).unwrap();
        eventually(pattern.as_str(), || {
            pattern.is_match(&rig.tmux(&["capture-pane", "-p", "-t", "=top:"])).then_some(())
        });
    };
    shows("2 running, 0 working");
    busy.queue("hold the line");
    needy.order("menu permission");
    shows("needy .*blocked.*waits for an answer.*\nbusy .*working.*hold the line");
    rig.end_daemon(Signal::KILL);
    shows("No daemon is listening");
    busy.order("finish");
    rig.start_daemon();
    shows("0 working, 1 for you");
}

#[test]
fn a_generated_typescript_client_lists_agents() {
    let rig = Rig::start();
    rig.stand_in("dev", &[]);
    std::os::unix::fs::symlink(tools().join("node_modules"), rig.path("repo/node_modules"))
        .unwrap();
    rig.write("repo/list-agents.mts", include_str!("../browser/list-agents.mts"));
    rig.write("repo/package.json", r#"{"type": "module"}"#);
    rig.run("openapi-typescript", &[&format!("{}/openapi.json", rig.http.url), "-o", "api.ts"])
        .ok();
    rig.run(
        "tsc",
        &[
            "--strict",
            "--skipLibCheck",
            "--module",
            "nodenext",
            "--target",
            "es2022",
            "--types",
            "node",
            "list-agents.mts",
        ],
    )
    .ok();
    assert_eq!(rig.run("node", &["list-agents.mjs"]).ok(), "dev ready\n");
}
