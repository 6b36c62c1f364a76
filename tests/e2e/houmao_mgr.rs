//! The real `houmao-mgr`, which rejects any reply that it does not expect.

use houmao_tests::{Rig, tools};

#[test]
fn version_2_4_drives_an_agent() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let (client, port) =
        (tools().join("houmao-2.4.0/bin/houmao-mgr"), &rig.env["HOUMAO_PAIR_PORT"]);
    let single = |command: &[&str]| {
        let flag = if command[0] == "gateway" { "--pair-port" } else { "--port" };
        rig.run(
            &client,
            &[&["--print-json", "agents", "single", "--agent-name", "dev"], command, &[flag, port]]
                .concat(),
        )
    };
    assert!(
        rig.run(&client, &["--print-json", "agents", "global", "list", "--port", port])
            .ok()
            .contains("agent-dev")
    );
    assert_eq!(single(&["state"]).json()["turn"]["phase"], "ready");
    assert_eq!(single(&["gateway", "status"]).json()["gateway_health"], "healthy");
    assert_eq!(single(&["gateway", "prompt", "--prompt", "hold"]).json()["sent"], true);
    single(&["gateway", "prompt", "--prompt", "refused"]).failed(1, "not_ready");
    let queued = single(&["prompt", "--prompt", "queued"]).json();
    single(&["interrupt"]).ok();
    assert_eq!(agent.answer_to(queued["request_id"].as_str().unwrap()), "ok: queued");
    let reminder = [
        "--title",
        "t",
        "--mode",
        "repeat",
        "--interval-seconds",
        "60",
        "--prompt",
        "p",
        "--after-all",
        "--start-after-seconds",
        "600",
    ];
    let created = single(&[&["gateway", "reminders", "create"], &reminder[..]].concat()).json();
    single(&[
        "gateway",
        "reminders",
        "set",
        "--paused",
        "--reminder-id",
        created["effective_reminder_id"].as_str().unwrap(),
    ])
    .ok();
    assert_eq!(
        single(&["gateway", "tui", "state"]).json()["last_turn"]["source"],
        "explicit_input"
    );
    single(&["gateway", "tui", "history"]).ok();
    single(&["gateway", "interrupt"]).ok();
    single(&["gateway", "send-keys", "--sequence", "<[Up]>"]).ok();
    single(&["stop"]).ok();
    assert_eq!(agent.activity()["state"], "stopped");
}
