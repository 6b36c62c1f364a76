//! Selecting an agent, and adopting one.

use houmao_tests::{Finished, Rig, StandIn, eventually, kill};
use rustix::process::Signal;
use serde_json::json;

fn status(rig: &Rig, flags: &str, variables: &[(&str, &str)]) -> Finished {
    let words = format!("agents gateway status --print-json {flags}");
    Finished::of(
        rig.command("houmao").args(words.split_whitespace()).envs(variables.iter().copied()),
        b"",
    )
}

#[test]
fn each_forbidden_combination_has_its_own_error() {
    let rig = Rig::start();
    let flags = ["--current-session", "--target-tmux-session=s", "--agent-id=i", "--agent-name=n"];
    let name = |flag: &'static str| flag.split('=').next().unwrap();
    for (index, one) in flags.into_iter().enumerate() {
        for other in
            flags[index + 1..].iter().copied().chain((index < 2).then_some("--pair-port=1"))
        {
            status(&rig, &format!("{other} {one}"), &[])
                .failed(2, &format!("{} cannot be combined with {}", name(one), name(other)));
        }
    }
    status(&rig, "--pair-port 1", &[]).failed(2, "needs --agent-id or --agent-name");
    status(&rig, "", &[]).failed(2, "Outside tmux");
    status(&rig, "--current-session", &[]).failed(2, "only inside tmux");
}

#[test]
fn a_session_names_its_agent_and_the_registry_stands_in() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let id = agent.activity()["agent_id"].as_str().unwrap().to_owned();
    let finds = |flags: &str, variables: &[(&str, &str)]| {
        assert_eq!(status(&rig, flags, variables).json()["attach_identity"], id)
    };
    let socket = format!("{},0,0", agent.activity()["tmux_socket"].as_str().unwrap());
    let inside = [("TMUX", socket.as_str()), ("TMUX_PANE", "%0"), ("HOUMAO_PAIR_PORT", "1")];
    finds(&format!("--agent-id {id} --pair-port {}", rig.env["HOUMAO_PAIR_PORT"]), &inside);
    finds("", &inside);
    finds("--current-session", &inside);
    finds("--target-tmux-session agent-dev", &inside[2..]);
    status(&rig, "--target-tmux-session agent-d", &[]).failed(1, "has no agent");

    rig.tmux(&["set-environment", "-t", "agent-dev", "HOUMAO_MANIFEST_PATH", "/stale"]);
    finds("", &inside[..2]);
    finds("", &[("HOUMAO_AGENT_ID", &id)]);
    rig.tmux(&["set-environment", "-t", "agent-dev", "HOUMAO_AGENT_ID", "stale"]);
    finds("--target-tmux-session agent-dev", &[]);
}

#[test]
fn an_agent_sets_itself_a_reminder_from_its_shell_tool() {
    let rig = Rig::start();
    let path = format!(
        "{}:{}",
        houmao_tests::tools().join("node_modules/.bin").display(),
        std::env::var("PATH").unwrap()
    );
    let agent = rig.launch("dev", "claude", json!({"env": {"PATH": path}, "launcher_args": ["--permission-mode", "manual", "--allowedTools", "Bash(houmao:*)"]}));
    agent.ask("@@run houmao agents gateway reminders create --title t --mode one_off --prompt awake --before-all --start-after-seconds 0.2");

    eventually("the reminder's answer", || {
        agent.requests().get(1).filter(|request| request["answer"] == "echo: awake").map(drop)
    });
}

#[test]
fn an_adopted_pane_is_typed_into_only_while_its_cli_has_it() {
    let rig = Rig::start();
    let attach = |more: &[&str]| {
        rig.houmao(
            &[
                &["agents", "gateway", "attach", "--print-json", "--target-tmux-session", "dev"],
                more,
            ]
            .concat(),
        )
    };
    attach(&[]).failed(1, "no session named `dev`");
    rig.tmux(&["new-session", "-d", "-s", "dev", "-n", "agent", "bash --norc"]);
    eventually("the shell", || {
        (rig.tmux(&["display", "-p", "-t", "dev", "#{pane_current_command}"]) == "bash\n")
            .then_some(())
    });
    attach(&[]).failed(1, "--tool generic");
    assert_eq!(rig.http.get("/houmao/fleet").ok()["agents"], json!([]));

    let agent = StandIn(rig.agent("dev"));
    let run = |line: &str| rig.tmux(&["send-keys", "-t", "dev:agent", line, "Enter"]);
    let start = |count| {
        run(&format!("stand-in --at {}", rig.path("dev").display()));
        agent.logs("start", count);
        attach(&["--tool", "claude"]).json()
    };
    let id = start(1)["attach_identity"].clone();
    assert_eq!(attach(&[]).json()["attach_identity"], id);
    assert_eq!(agent.ask("adopted"), "ok: adopted");

    let pid = agent.activity()["pid"].as_i64().unwrap();
    kill(pid, Signal::STOP);
    assert!(agent.until("state", "unknown")["evidence"].as_str().unwrap().contains("suspended"));
    let held = agent.queue("touch typed-into-the-shell");
    kill(pid, Signal::KILL);
    agent.until("state", "exited");
    let again = start(2);
    assert_eq!(
        [&again["attach_identity"], &again["managed_agent_instance_epoch"]],
        [&id, &json!(2)]
    );
    agent.answer_to(&held);
    assert!(!rig.path("repo/typed-into-the-shell").exists());

    kill(agent.activity()["pid"].as_i64().unwrap(), Signal::KILL);
    agent.until("state", "exited");
    rig.houmao(&["stop", "dev"]).ok();
    assert_eq!(
        rig.tmux(&[
            "list-panes",
            "-a",
            "-F",
            "#{pane_current_command} #{@houmao-pane}#{HOUMAO_AGENT_ID}"
        ]),
        "bash \n"
    );
}

#[test]
fn attach_adopts_the_session_that_it_runs_in() {
    let rig = Rig::start();
    rig.tmux(&["new-session", "-d", "-s", "repl", "python3 -q"]);
    eventually("the REPL", || {
        rig.tmux(&["capture-pane", "-p", "-t", "repl"]).contains(">>>").then_some(())
    });
    rig.tmux(&["split-window", "-t", "repl", "bash --norc"]);
    rig.tmux(&[
        "send-keys",
        "-t",
        "repl",
        "houmao agents gateway attach --current-session",
        "Enter",
    ]);
    let agent = rig.agent("repl");
    eventually("the agent", || (agent.http.get("").status == 200).then_some(()));
    assert_eq!(agent.ask("6 * 7"), "42");
}
