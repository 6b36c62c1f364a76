//! What `houmao` reads, prints and exits with.

use houmao_tests::{Finished, Rig, eventually};

#[test]
fn prompts_come_from_a_flag_or_a_pipe() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let id = agent.activity()["agent_id"].as_str().unwrap().to_owned();
    let piped = |input: &[u8]| {
        Finished::of(
            rig.command("houmao").args(["agents", "prompt", "--agent-id", &id, "--wait"]),
            input,
        )
    };
    assert_eq!(piped("\u{feff}from\r\nWindows\r\n".as_bytes()).ok(), "ok: from Windows\n");
    piped(b"caf\xe9").failed(1, "not UTF-8");
    piped(&vec![b'x'; 2 << 20]).failed(1, "1048576");
    piped(b"").failed(1, "empty");

    let queued = rig
        .houmao(&["--print-json", "agents", "prompt", "--agent-name", "DEV", "--prompt", "--help"])
        .json();
    agent.answer_to(queued["request_id"].as_str().unwrap());
    assert_eq!(agent.texts("submit"), ["from\nWindows", "--help"]);
    rig.houmao(&["agents", "prompt", "--prompt", "x"]).failed(2, "--agent-name");
    rig.houmao(&["agents", "state", "--agent-name", "a", "--agent-id", "b"])
        .failed(2, "cannot be combined");
}

#[test]
fn each_view_prints_in_each_format() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let id = agent.queue("title \x1b]0;set\x07");
    agent.answer_to(&id);
    let views: [(&[&str], &str); 7] = [
        (&["list"], "agent-dev"),
        (&["status", "dev"], "ready"),
        (&["wait", "dev"], "ready"),
        (&["requests", "dev"], "confirmed"),
        (&["requests", "dev", &id], "ok: title"),
        (&["agents", "list"], "agent-dev"),
        (&["agents", "state", "--agent-name", "dev"], "success"),
    ];
    for (view, text) in views {
        for format in ["--print-plain", "--print-fancy", "--print-json"] {
            let printed = rig.houmao(&[view, &[format]].concat()).ok();
            assert!(
                printed.contains(text) && !printed.contains('\x1b'),
                "{view:?} {format}: {printed}"
            );
            assert_eq!(
                serde_json::from_str::<serde_json::Value>(&printed).is_ok(),
                format == "--print-json"
            );
        }
    }
}

#[test]
fn the_daemon_is_found_by_flag_and_never_through_a_proxy() {
    let rig = Rig::start();
    let run = |arguments: &[&str]| {
        Finished::of(
            rig.command("houmao")
                .envs([("HOUMAO_PAIR_PORT", "1"), ("http_proxy", "http://127.0.0.1:1")])
                .args(arguments),
            b"",
        )
    };
    run(&["list"]).failed(1, "houmaod serve");
    run(&["list", "--port", &rig.env["HOUMAO_PAIR_PORT"]]).ok();
    run(&["list", "--pair-url", &format!("{}/", rig.http.url)]).ok();
}

#[test]
fn a_terminal_shows_what_the_wait_is_for() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    agent.order("menu permission");
    rig.tmux(&[
        "new-session",
        "-d",
        "-s",
        "person",
        "-x",
        "150",
        &format!(
            "houmao agents prompt --agent-name dev --prompt hi --wait --pair-url {}; cat",
            rig.http.url
        ),
    ]);
    let shows = |text: &str| {
        eventually(text, || {
            Some(rig.tmux(&["capture-pane", "-p", "-t", "person"]))
                .filter(|screen| screen.contains(text))
        })
    };
    shows("a dialog is open");
    agent.press(&["Escape"]);
    assert_eq!(shows("ok: hi").trim(), "ok: hi");
}
