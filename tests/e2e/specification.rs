//! schemathesis makes up calls from the served specification, and checks the replies against it.

use houmao_tests::{Rig, programs, tools};
use rustix::process::Signal;
use serde_json::json;

/// After these, other routes rightly answer 503.
const LAST: [&str; 5] =
    ["detach_gateway", "stop_agent", "restart_agent", "remove_agent", "shut_down"];

#[test]
fn no_made_up_call_gets_a_5xx_or_an_undocumented_reply() {
    let rig = Rig::start();
    rig.stand_in_file(
        "dev",
        "heartbeat: {}\nschedules:\n  - {name: job, cron: '0 0 1 1 *', task: look}",
    );
    rig.houmao(&["start", "dev"]).ok();
    rig.houmao(&["schedule", "sync"]).ok();
    let request = rig.agent("dev").queue("something to list");
    let batch = rig.headless_stand_in("batch", json!({}));
    let turn = batch.queue("something to read");
    batch.answer_to(&turn);

    // From here on the daemon finds no CLI, can open no session, and can write only in this HOME.
    let (tmux, programs) = (rig.run("which", &["tmux"]).ok(), programs().display().to_string());
    rig.script(
        "confined/tmux",
        &format!(r#"case "$*" in *new-session*) exit 1 ;; esac; exec {} "$@""#, tmux.trim()),
    );
    rig.script("confined/crontab", "exit 0");
    let inside = format!(
        r#"mount --bind ~ ~ && mount -o remount,bind,ro / && cd ~/repo && PATH=~/confined exec {programs}/houmaod serve"#
    );
    rig.script("stand-ins/houmaod", &format!("exec unshare --mount bash -c '{inside}'"));
    rig.end_daemon(Signal::TERM);
    rig.start_daemon();

    let repository = rig.path("repo").display().to_string();
    let settings = format!(
        "[parameters]\nagent_ref = 'dev'\nHoumao-Repository = '{repository}'\nwait = 0\nfollow = 'false'\n\
         [[operations]]\ninclude-path-regex = 'turns|headless'\nparameters = {{ agent_ref = 'batch', turn_id = '{turn}' }}\n\
         [[operations]]\ninclude-operation-id = 'get_request'\nparameters = {{ request_id = '{request}' }}\n"
    );
    rig.write("repo/schemathesis.toml", settings);
    let checks = "--checks=not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    let run = |selection: &[String]| {
        let mut command = rig.command(tools().join("python/bin/schemathesis"));
        command.args([
            "run",
            &format!("{}/openapi.json", rig.http.url),
            checks,
            "--phases=fuzzing",
            "--max-examples=30",
            "--seed=9891",
        ]);
        let printed = houmao_tests::Finished::of(command.args(selection), b"");
        assert!(
            printed.code == 0 && printed.stdout.contains(" passed"),
            "{}{}",
            printed.stdout,
            printed.stderr
        );
    };
    run(&LAST.map(|id| format!("--exclude-operation-id={id}")));
    run(&["detach_gateway", "stop_agent", "remove_agent"]
        .map(|id| format!("--include-operation-id={id}")));
}
