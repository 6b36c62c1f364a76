//! The real `houmao-mgr`, which rejects any reply that it does not expect, over real agent CLIs.

use houmao_tests::{Rig, tools, unused_port};
use serde_json::json;

fn check_client(version: &str, on_the_legacy_port: bool, skipped: &[&str]) {
    let legacy_port = unused_port().to_string();
    let rig = Rig::start_with(|rig| {
        rig.daemon_arguments = vec!["--legacy-port".into(), legacy_port.clone()]
    });
    rig.launch("tui", "claude", json!({})).idle();
    rig.launch("headless", "codex", json!({"transport": "headless", "trust": true}));
    let (script, client) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/check-client"),
        tools().join(format!("houmao-{version}/bin/houmao-mgr")),
    );
    let port = if on_the_legacy_port { &legacy_port } else { &rig.env["HOUMAO_PAIR_PORT"] };
    let agents = ["--tui-agent", "tui", "--headless-agent", "headless", "--stop", "--wait", "60"];
    let checked = rig.run(
        "python3",
        &[&[script, "--mgr", client.to_str().unwrap(), "--port", port], &agents[..]].concat(),
    );
    assert!(
        checked.code == 0 && checked.stdout.contains("passed, 0 failed"),
        "{}{}",
        checked.stdout,
        checked.stderr
    );
    let skips: Vec<_> = checked
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("skip ")?.split(':').next())
        .collect();
    assert_eq!(skips, skipped);
}

#[test]
fn version_2_4_on_the_main_port() {
    // It never sends an attach or a detach over HTTP.
    check_client("2.4.0", false, &["server.status", "gateway.detach-attach"]);
}

#[test]
fn version_0_7_on_the_legacy_port() {
    // It has neither command.
    check_client("0.7.0", true, &["notifier.appendix", "external.register-use-remove"]);
}
