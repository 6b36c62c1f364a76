//! Agent files, and the verbs of Agent Manager.

use std::io::{BufRead, BufReader};

use houmao_tests::{Finished, Rig, eventually};
use serde_json::{Value, json};

/// Copies the sample repository into `repo`, each file saved as `save` has it.
pub fn install_samples(rig: &Rig, save: fn(&str) -> String) {
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/repo");
    for file in rig.run("find", &[samples, "-type", "f", "-printf", "%P\n"]).ok().lines() {
        rig.write(
            &format!("repo/{file}"),
            save(&std::fs::read_to_string(format!("{samples}/{file}")).unwrap()),
        );
    }
    rig.write("repo/workspace/.keep", "");
}

pub const WAYS_TO_SAVE: [fn(&str) -> String; 3] = [
    |text| text.into(),
    |text| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")),
    |text| {
        text.replace("---\n", "---  \n")
            .replace("\"1.1\"", "1.1")
            .replace("\"*/5 * * * *\"", "*/5 * * * * ")
            .replace("launcher: codex", "launcher: 'codex' ")
            .replace("  session_mode: ", "\u{a0}\u{a0}session_mode:\u{a0}")
            .replace("enabled: false", "enabled: No")
    },
];

#[test]
fn the_samples_list_as_they_should_however_they_are_saved() {
    for save in WAYS_TO_SAVE {
        let rig = Rig::start();
        install_samples(&rig, save);
        let listed = rig.houmao(&["list", "--print-json"]).json();
        let row = |file: &Value| {
            ["file_id", "name", "tmux_session_name", "tool", "working_directory"]
                .map(|key| file[key].as_str().unwrap())
                .join(" | ")
        };
        let rows: Vec<_> = listed["files"]
            .as_array()
            .unwrap()
            .iter()
            .map(|file| row(file).replace(rig.path("repo").to_str().unwrap(), "ROOT"))
            .collect();
        let expected = [
            "EMP_0001 | planner | agent-planner | codex | ROOT/workspace",
            "EMP_0002 | dev | agent-dev | claude | ROOT",
            "EMP_0003 | shop-pm | agent-shop-pm | claude | /srv/example/shop",
            "EMP_0004 | Log Watcher (EMP_0004) | agent-emp-0004 | claude | ROOT",
            "EMP_0005 | old-editor | agent-old-editor | claude | ROOT",
            "EMP_0006 | reviewer | agent-reviewer | codex | ROOT/workspace",
            "EMP_0007 | tester | agent-tester | droid | ROOT",
            "EMP_0008 | EMP_0008 | agent-EMP_0008 | generic | ROOT",
            "EMP_0009 | watchdog | agent-watchdog | opencode | ROOT",
            "main | main | agent-main | codex | ROOT",
        ];
        assert_eq!(rows, expected);
        assert!(
            listed["files"][7]["launcher_args"][1]
                .as_str()
                .unwrap()
                .ends_with("): what's missing, and what costs over $5?")
        );
        let printed = rig.houmao(&["list"]).ok();
        for line in [
            "⛔ Disabled old-editor",
            "⭕ Stopped shop-pm\n   Description: 商店项目经理 — 整理待办事项",
            "EMP_0010.md:1: it has no frontmatter",
        ] {
            assert!(printed.contains(line), "{line}");
        }
        rig.houmao(&["start", "old-editor"]).failed(1, "enabled: true");
        rig.houmao(&["send", "planner", "hi"]).failed(1, "houmao start planner");
        for unknown in ["log watcher", "reviewer-old"] {
            rig.houmao(&["status", unknown])
                .failed(1, "The agents are: EMP_0008, EMP_0010 (broken), Log Watcher");
        }
        for known in ["EMP_0004", "emp-0004", "Log Watcher (EMP_0004)", "agents/EMP_0004.md"] {
            assert!(
                rig.houmao(&["status", known])
                    .ok()
                    .starts_with("Log Watcher (EMP_0004) is stopped")
            );
        }
    }
}

#[test]
fn the_samples_launch_as_they_should_however_they_are_saved() {
    for save in WAYS_TO_SAVE {
        let rig = Rig::start();
        install_samples(&rig, save);
        // Records its arguments, and the files among them, and ends.
        let record = r#"for word; do printf '%s\n' "$word"; file=${word#*=}; [ -f "$file" ] && cat "$file"; done >"$HOME/seen" 2>/dev/null; read -r _"#;
        for launcher in [
            "bin/claude",
            "bin/codex",
            "bin/droid",
            "bin/opencode",
            "repo/tools/switch/ccc",
            "repo/scripts/run-codex.sh",
        ] {
            rig.script(
                launcher,
                &format!(r#"{record} <&-; mv "$HOME/seen" "$HOME/recorded"; exec cat"#),
            );
        }
        let started = |name: &str, expected: &[&str]| {
            let agent =
                rig.agent(name).http.with("Houmao-Repository", rig.path("repo").to_str().unwrap());
            let reply = agent.post("/start", json!({})).ok();
            let seen =
                eventually("the launcher", || std::fs::read_to_string(rig.path("recorded")).ok())
                    .replace(rig.path("repo").to_str().unwrap(), "ROOT");
            std::fs::remove_file(rig.path("recorded")).unwrap();
            assert!(expected.iter().all(|part| seen.contains(part)), "{name}: {seen}");
            (seen, reply)
        };
        started(
            "planner",
            &["developer_instructions=", "# PLANNER ROLE", "ROOT", "${UNSET_SAMPLE_VAR}"],
        );
        let mcp = r#"{"mcpServers":{"docs":{"#;
        let (seen, reply) = started(
            "dev",
            &[
                "--verbose",
                mcp,
                r#"["--root","ROOT/docs"]"#,
                "### diff-review\nSample skill for reading a diff.\n\nThis body",
                "### bare-notes\nNo description",
                "ROOT/.agent/skills/bare-notes/SKILL.md",
            ],
        );
        assert!(
            seen.starts_with("work\n")
                && reply["warnings"][0].as_str().unwrap().contains("not-installed")
        );
        assert!(
            !started("EMP_0004", &["--model\nsmall", "# LOG WATCHER (EMP_0004) ROLE"])
                .0
                .contains("Available Skills")
        );
        started(
            "EMP_0006",
            &[
                "--no-alt-screen",
                "model_instructions_file=\"ROOT/workspace/prompts/review.md\"",
                "hide_agent_reasoning=true",
                "# REVIEWER ROLE",
            ],
        );
        started(
            "main",
            &[
                "--model=example-large",
                "model_reasoning_effort=\"high\"",
                "model_instructions_file=\"ROOT/SYSTEM.md\"",
                "# MAIN ROLE",
            ],
        );
        assert_eq!(started("watchdog", &[]).0, "");

        let pid =
            started("tester", &["--append-system-prompt-file", "# TESTER ROLE"]).1["pid"].take();
        let panes = rig.tmux(&[
            "list-panes",
            "-t",
            "=agent-tester:agent",
            "-F",
            &format!("#{{pane_at_left}}#{{pane_at_top}}#{{==:#{{pane_pid}},{pid}}}"),
        ]);
        assert_eq!(panes, "110\n010\n001\n");
        rig.houmao(&["stop", "tester"]).ok();
        assert!(!rig.tmux(&["list-sessions"]).contains("agent-tester"));
    }
}

#[test]
fn the_quick_start_and_the_workflow_run_on_real_agents() {
    let rig = Rig::start();
    assert!(rig.houmao(&["init"]).ok().contains("houmao start dev"));
    let role = format!("{}The end of the role.", "Be thorough. ".repeat(5100));
    let file = std::fs::read_to_string(rig.path("repo/agents/EMP_0001.md"))
        .unwrap()
        .replace("skills: []", "skills: [review-pr]");
    rig.write("repo/agents/EMP_0001.md", file.clone() + &role);
    rig.write(
        "repo/agents/EMP_0002/AGENTS.md",
        file.replace("\"dev\"", "qa").replace("\"claude\"", "codex") + &role,
    );
    rig.write(
        "repo/.agent/skills/review-pr/SKILL.md",
        "---\ndescription: Reviews\n---\nRead the diff twice.",
    );
    let script = "set -e; CLI=houmao; $CLI doctor; $CLI list; $CLI start dev; $CLI start qa; $CLI status EMP_0001
$CLI assign dev <<EOF
Implement the user profile feature:
1. Profile update API
EOF
$CLI status dev; $CLI send dev 'Please add validation for email format'; $CLI wait dev; $CLI monitor dev -n 500
$CLI assign qa --wait <<EOF
Review the user profile feature:
- Security check
EOF
$CLI list --running; $CLI stop dev; $CLI stop qa; echo 'Coordinate' | $CLI assign main --wait";
    let printed = rig.run("bash", &["-c", script]).ok();
    assert!(
        printed.contains("echo: Please add validation")
            && printed.contains("✅ Running qa (session: agent-qa"),
        "{printed}"
    );
    let heard = rig.model.heard();
    assert_eq!(
        (heard.len(), heard[0].text.as_str()),
        (4, "# Task Assignment\n\nImplement the user profile feature:\n1. Profile update API")
    );
    assert!(
        heard[..3]
            .iter()
            .all(|heard| heard.system.contains(&role)
                && heard.system.contains("Read the diff twice."))
    );
    assert!(heard[3].system.contains("You are the main agent of this workspace"));
}

#[test]
fn two_repositories_run_the_same_agent_side_by_side() {
    let rig = Rig::start();
    let inside = |folder: &str, arguments: &[&str]| {
        Finished::of(
            rig.command("houmao")
                .current_dir(rig.path(folder))
                .env("WHERE", rig.path(folder))
                .args(arguments),
            b"",
        )
    };
    for folder in ["one", "two"] {
        rig.write(&format!("{folder}/.git/HEAD"), "");
        rig.write(&format!("{folder}/module/.git"), "gitdir: ../.git/modules/module");
        rig.write(&format!("{folder}/agents/EMP_0001.md"), "---\nname: dev\nlauncher: bash\nlauncher_args: [--norc]\nworking_directory: ${WHERE}\n---\nX=role\n");
    }
    inside("one", &["start", "dev"]).ok();
    assert!(inside("two", &["stop", "dev"]).ok().contains("already stopped"));
    inside("two", &["start", "dev"]).ok();
    inside("two", &["start", "dev"]).failed(1, "houmao stop dev");
    assert_eq!(rig.tmux(&["list-sessions", "-F", "#S"]), "agent-dev\nagent-emp-0001\n");
    for folder in ["one", "two"] {
        assert_eq!(
            inside(&format!("{folder}/module"), &["send", "dev", "echo $X $PWD", "--wait"]).ok(),
            format!("role {}\n", rig.path(folder).display())
        );
    }
    rig.houmao(&["status", "dev"]).failed(1, "Use an id");
    rig.agent("operator")
        .cli("mail send --to dev@houmao.localhost --subject s --body-content b", &[])
        .failed(1, "Several agents");
}

#[test]
fn a_broken_file_names_its_line_and_hides_no_other() {
    let rig = Rig::start();
    rig.stand_in_file("good", "");
    let bomb: String = (1..30)
        .map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)))
        .collect();
    let broken = [
        ("type", "name: x\nskills: {a: b}".into(), "EMP_type.md:3: "),
        ("tabs", "name: x\nmcps:\n\ta: [".into(), "EMP_tabs.md:4: "),
        ("nameless", "description: d".into(), "EMP_nameless.md:1: it needs a `name`"),
        ("deep", format!("name: x\nmcps: {}", "[".repeat(100_000)), "EMP_deep.md:3: "),
        ("bomb", format!("name: x\na0: &a0 [x]\n{bomb}mcps: {{a: *a29}}"), "EMP_bomb.md:"),
        ("huge", "#".repeat(2 << 20), "EMP_huge.md: it is over the limit"),
    ];
    for (name, front, _) in &broken {
        rig.write(&format!("repo/agents/EMP_{name}.md"), format!("---\n{front}\n---\n"));
    }
    rig.write(
        "repo/agents/EMP_lost.md",
        "---\nname: lost\nlauncher: ./nowhere\nworking_directory: ~/gone\nskills: [absent]\n---\n",
    );
    let (listed, examined) = (rig.houmao(&["list"]).ok(), rig.houmao(&["doctor"]));
    for (name, _, cause) in broken {
        assert!(listed.contains(cause) && examined.stdout.contains(cause), "{cause}: {listed}");
        rig.houmao(&["start", &format!("EMP_{name}")]).failed(1, cause);
    }
    for finding in [
        "ok       tmux: tmux ",
        "ok       claude: 2.1",
        "gone is not a directory",
        "nowhere` is not an executable",
        "skill `absent` is missing",
    ] {
        assert!(examined.stdout.contains(finding), "{finding}: {}", examined.stdout);
    }
    examined.failed(1, "Problems found: 8");
    rig.houmao(&["start", "good"]).ok();
}

#[test]
fn a_deep_examination_recognises_each_cli_and_sends_nothing() {
    let rig = Rig::start();
    assert_eq!(
        rig.houmao(&["doctor", "--deep"]).ok().matches("ready screen is recognised").count(),
        5
    );
    assert!(
        rig.model.prompts().is_empty() && rig.http.get("/houmao/fleet").ok()["agents"] == json!([])
    );
}

#[test]
fn a_send_completes_our_draft_ahead_of_the_queue_but_not_a_persons() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let draft = |text| {
        rig.houmao(&["send", "dev", "--no-enter", text]).ok();
        agent.until("draft_is_ours", true);
    };
    draft("Draft, ");
    let queued = agent.queue("queued");
    assert_eq!(agent.request(&queued)["held_by"], "draft");
    assert_eq!(rig.houmao(&["send", "dev", "completed", "--wait"]).ok(), "ok: Draft, completed\n");
    agent.answer_to(&queued);

    draft("ours");
    agent.press(&["-l", "and theirs"]);
    agent.until("draft_is_ours", false);
    assert!(rig.houmao(&["send", "dev", "hold"]).ok().contains("Queued: someone's draft"));
    agent.press(&["Enter"]);
    agent.logs("submit", 4);
    assert!(rig.houmao(&["send", "dev", "kept"]).ok().starts_with("Queued"));
    rig.houmao(&["restart", "dev"]).ok();
    agent.logs("submit", 5);
    assert_eq!(
        agent.texts("submit"),
        ["Draft, completed", "queued", "ours and theirs", "hold", "kept"]
    );
}

#[test]
fn monitor_shows_the_last_lines_and_then_new_ones() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    (0..60).for_each(|number| agent.order(&format!("print row {number}")));
    agent.shows("row 59");
    assert!(rig.houmao(&["monitor", "dev"]).ok().contains("row 0\n"));
    assert_eq!(rig.houmao(&["monitor", "dev", "-n", "5"]).ok().lines().next(), Some("row 59"));
    let mut monitor = rig
        .command("houmao")
        .args(["monitor", "dev", "-n", "1", "--follow"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(monitor.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next();
    agent.order("print news");
    assert_eq!(lines.next().unwrap(), "news");
    rig.houmao(&["stop", "dev"]).ok();
    assert_eq!(monitor.wait().unwrap().code(), Some(1));
}
