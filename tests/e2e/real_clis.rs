//! The real CLIs as TUIs, with the scripted model's log as the judge.

use houmao_tests::{Agent, Rig, eventually, kill};
use rustix::process::Signal;
use serde_json::json;

crate::for_clis!(
    [claude, codex],
    [
        the_main_job,
        a_stopped_agent_resumes_its_conversation,
        a_hundred_prompts_from_twenty_clients,
        awkward_prompts_stay_text,
        a_permission_dialog_holds_the_queue,
        a_draft_holds_the_queue,
        each_way_of_ending_is_told_truthfully,
        the_trust_dialog_blocks_unless_trusted,
        slash_commands_end,
        a_turn_outlives_daemon_and_worker,
        the_screen_alone_is_enough,
        a_forced_prompt_steers,
        reminders_fire_and_a_prompt_can_begin_anew,
        a_running_cli_is_adopted,
    ]
);
crate::for_clis!(
    [gemini, opencode, droid],
    [
        prompts_arrive_whole_under_a_system_prompt,
        awkward_prompts_stay_text,
        a_permission_dialog_holds_the_queue,
        a_draft_holds_the_queue,
        each_way_of_ending_is_told_truthfully,
        a_turn_outlives_daemon_and_worker,
        reminders_fire_and_a_prompt_can_begin_anew,
    ]
);

fn launch<'a>(rig: &'a Rig, tool: &str) -> Agent<'a> {
    rig.launch("dev", tool, json!({})).idle()
}

fn the_main_job(rig: &Rig, tool: &str) {
    let config = || std::fs::read(rig.path(".codex/config.toml")).unwrap();
    let before = config();
    let role = rig.write("role.md", format!("{} be-terse", "Роль. ".repeat(6600)));
    let launch = ["launch", "dev", "--tool", tool, "--system-prompt-file", role.to_str().unwrap()];
    assert!(rig.houmao(&launch).ok().contains("tmux attach -t agent-dev"));

    let prompt = "Summarise this repository @@tokens 90000 @@say Two\\nlines";
    assert_eq!(
        rig.houmao(&["agents", "prompt", "--agent-name", "dev", "--prompt", prompt, "--wait"]).ok(),
        "Two\nlines\n"
    );
    assert_eq!(rig.model.prompts(), [prompt]);
    assert!(rig.model.heard()[0].system.contains(&std::fs::read_to_string(role).unwrap()));

    let agent = rig.agent("dev");
    agent.shows("Summarise this repository");
    let left = eventually("the context gauge", || {
        agent.activity()["context_left_percent"].as_u64().filter(|left| *left < 100)
    });
    assert!(left > 30, "{left}");
    assert!(agent.activity()["conversation_id"].is_string());
    assert_eq!(
        eventually("token counts", || agent.requests()[0]["tokens"]["input_tokens"].as_u64()),
        90_000
    );
    assert!(
        config().starts_with(&before) && !String::from_utf8(config()).unwrap().contains("hooks")
    );
    assert!(!rig.path(".claude/settings.json").exists());
}

fn a_hundred_prompts_from_twenty_clients(rig: &Rig, tool: &str) {
    let prompt = |number: usize| {
        let say = format!("@@say answer {number}");
        match number % 5 {
            _ if number == 77 => {
                (0..4000)
                    .map(|line| {
                        format!("line {line:04} of a long prompt, long enough to fill it.\n")
                    })
                    .collect::<String>()
                    + &say
            }
            0 => format!("first {say}\n\n  indented\nfourth\nfifth"),
            1 => format!("{say}\n日本語と中文、한국어 👩‍💻🎉 {number}"),
            2 => format!("!touch ran-{number} {say}"),
            3 => format!("{say}\nends in a backslash \\"),
            _ => format!("{say}\n{}end", "длинная строка ".repeat(200)),
        }
    };
    assert!(prompt(77).len() >= 200_000);
    let agent = rig.launch("dev", tool, json!({}));
    let sent: Vec<_> = std::thread::scope(|scope| {
        let (agent, prompt) = (&agent, &prompt);
        let client = |client: usize| {
            scope.spawn(move || {
                (5 * client..5 * client + 5)
                    .map(|number| (agent.queue(&prompt(number)), number))
                    .collect::<Vec<_>>()
            })
        };
        (0..20)
            .map(client)
            .collect::<Vec<_>>()
            .into_iter()
            .flat_map(|client| client.join().unwrap())
            .collect()
    });
    let mut accepted = Vec::new();
    for request in agent.requests() {
        let (id, number) = sent.iter().find(|(id, _)| request["request_id"] == *id).unwrap();
        assert_eq!(agent.answer_to(id), format!("answer {number}"));
        accepted.push(prompt(*number));
    }
    let heard = rig.model.prompts();
    assert_eq!((accepted.len(), heard.len()), (100, 100));
    for (heard, accepted) in heard.iter().zip(&accepted) {
        assert!(heard.trim_start() == accepted, "sent {accepted:.300}\nheard {heard:.300}");
    }
    assert_eq!(
        std::fs::read_dir(rig.path("repo")).unwrap().count(),
        0,
        "a `!` prompt ran in a shell"
    );
}

fn prompts_arrive_whole_under_a_system_prompt(rig: &Rig, tool: &str) {
    let agent = rig.launch("dev", tool, json!({"system_prompt": "Be terse."}));
    let long: String = (0..4000)
        .map(|line| format!("line {line:04} of a long prompt, long enough to fill it.\n"))
        .collect();
    let texts = [
        "first",
        "one\n\n  indented\nthree\nfour",
        "日本語 👩‍💻🎉",
        "!touch ran",
        "a backslash \\",
        &"длинная строка ".repeat(99),
        &long,
    ];
    let prompts: Vec<_> = (0..)
        .zip(texts)
        .map(|(number, text)| format!("{text}\n@@say answer\\n{number}\n\\"))
        .collect();
    let ids: Vec<_> = prompts.iter().map(|prompt| agent.queue(prompt)).collect();
    for (number, id) in ids.iter().enumerate() {
        assert_eq!(agent.answer_to(id), format!("answer\n{number}"));
    }
    let heard = rig.model.heard();
    assert!(
        heard[0].text.ends_with(&prompts[0])
            && (heard[0].system.clone() + &heard[0].text).contains("Be terse.")
    );
    assert!(heard[1..].iter().map(|heard| heard.text.trim_start()).eq(&prompts[1..]));
    assert!(agent.activity()["conversation_id"].is_string() && !rig.path("repo/ran").exists());
}

fn awkward_prompts_stay_text(rig: &Rig, tool: &str) {
    let png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\0\0\0\rIDATx\xdacd`\xf8_\x0f\0\x02\x87\x01\x80\xebG\xba\x92\0\0\0\0IEND\xaeB`\x82";
    let image = rig.write("repo/shot.png", png);
    // Gemini attaches any file that a mention resembles.
    rig.write(if tool == "gemini" { "a.txt" } else { "repo/a.txt" }, "content");
    let agent = launch(rig, tool);
    let exact = [
        "?",
        "#{pane_id} $(id) `id`;",
        "/tmp/log is empty",
        "look at @a.t",
        "use $ima",
        "👍",
        "1",
        "────────\n❯ 1. Yes\n  2. No",
        image.to_str().unwrap(),
    ];
    let changed = [
        ("\u{feff}one\r\ntwo\r\n", "one\ntwo"),
        ("in \x1b[201~\r!touch out\x03", "in [201~\n!touch out"),
        ("exit", if ["codex", "gemini"].contains(&tool) { "exit" } else { "exit." }),
    ];
    for (sent, heard) in exact.map(|prompt| (prompt, prompt)).into_iter().chain(changed) {
        agent.ask(sent);
        assert_eq!(rig.model.prompts().last().unwrap(), heard);
    }
    let heard = rig.model.prompts();
    assert_eq!(heard.len(), exact.len() + changed.len(), "{heard:?}");
}

pub fn launch_asking<'a>(rig: &'a Rig, tool: &str) -> Agent<'a> {
    let arguments = match tool {
        "claude" => json!(["--permission-mode", "manual"]),
        "codex" => json!(["--ask-for-approval", "on-request", "--sandbox", "read-only"]),
        _ => json!([]),
    };
    rig.write(".codex/rules/ask.rules", r#"prefix_rule(pattern = ["touch"], decision = "prompt")"#);
    rig.launch("dev", tool, json!({"launcher_args": arguments, "env": {"OPENCODE_CONFIG_CONTENT": r#"{"permission": {"bash": "ask"}}"#}})).idle()
}

fn a_permission_dialog_holds_the_queue(rig: &Rig, tool: &str) {
    let agent = launch_asking(rig, tool);
    let asking = agent.queue("@@run touch approved");
    let dialog = &agent.until("state", "blocked")["dialog"];
    assert!(dialog["text"].as_str().unwrap().contains("touch approved"), "{dialog}");

    let next = agent.queue("yes");
    assert_eq!(agent.http.get(&format!("/requests/{next}?wait=2")).ok()["held_by"], "dialog");
    agent
        .http
        .post("/gateway/control/prompt", json!({"prompt": "1", "force": true}))
        .refused(409, "dialog");
    rig.houmao(&["answer", "dev", "escape"]).ok();
    agent.ends(&asking, "interrupted");
    assert_eq!(agent.answer_to(&next), "echo: yes");
    assert!(!rig.path("repo/approved").exists());

    let asking = agent.queue("@@run touch wanted @@say done");
    agent.until("state", "blocked");
    assert!(rig.houmao(&["status", "dev"]).ok().contains("houmao answer dev NUMBER"));
    rig.houmao(&["answer", "dev", "1"]).ok();
    assert_eq!(agent.answer_to(&asking), "done");
    assert_eq!(rig.model.prompts().len(), 3);
}

#[test]
fn codex_is_understood_where_it_shades_its_input_box() {
    // With this, tmux tells a program the colours, as it does when a terminal is attached.
    let conf = "set -g window-style bg=black,fg=white\n";
    for (trial, name) in [
        (a_permission_dialog_holds_the_queue as fn(&Rig, &str), "dev"),
        (a_draft_holds_the_queue, "dev"),
        (the_trust_dialog_blocks_unless_trusted, "bold"),
    ] {
        let rig = Rig::start_with(|rig| drop(rig.write(".tmux.conf", conf)));
        trial(&rig, "codex");
        let screen = rig.agent(name).http.get("/screen").ok();
        assert!(!screen["text"].as_str().unwrap().contains("─\n›"), "{screen}");
    }
}

fn a_draft_holds_the_queue(rig: &Rig, tool: &str) {
    let agent = launch(rig, tool);
    agent.press(&["-l", "deploy to prod only if"]);
    agent.shows("only if");
    let id = agent.queue("queued");
    let held = agent.http.get(&format!("/requests/{id}?wait=2")).ok();
    assert_eq!((&held["state"], &held["held_by"]), (&json!("queued"), &json!("draft")));
    agent.shows("deploy to prod only if");
    assert!(rig.model.prompts().is_empty());

    agent.press(&["Enter"]);
    assert_eq!(agent.answer_to(&id), "echo: queued");
    assert_eq!(rig.model.prompts(), ["deploy to prod only if", "queued"]);
}

fn each_way_of_ending_is_told_truthfully(rig: &Rig, tool: &str) {
    let agent = launch(rig, tool);
    let long = format!("{}@@hold", "a line that an early Escape puts back\n".repeat(400));
    let prompts =
        ["one @@hold", "two @@stall @@say partial\\n\\nwords\\n", &long, "four @@fail 400", "five"];
    let ids = prompts.map(|prompt| agent.queue(prompt));
    rig.model.hears("one");
    rig.houmao(&["agents", "interrupt", "--agent-name", "dev"]).ok();
    assert_eq!(agent.ends(&ids[0], "interrupted")["delivery"], "confirmed");
    for (index, heard) in [(1, "two"), (2, "early Escape")] {
        rig.model.hears(heard);
        agent.press(&["Escape"]);
        if tool == "opencode" {
            agent.shows("again to interrupt");
            agent.press(&["Escape"]);
        }
        agent.ends(&ids[index], "interrupted");
    }
    assert!(agent.ends(&ids[3], "failed")["detail"].as_str().unwrap().contains("scripted failure"));
    assert_eq!(agent.answer_to(&ids[4]), "echo: five");
    assert_eq!(rig.model.prompts(), prompts);
    rig.houmao(&["wait", "dev", &ids[3]]).failed(1, "scripted failure");
}

fn the_trust_dialog_blocks_unless_trusted(rig: &Rig, tool: &str) {
    let folder = |name| {
        let path = rig.path(name).display().to_string();
        rig.run("git", &["init", &path]).ok();
        path
    };
    rig.houmao(&["launch", "wary", "--tool", tool, "--working-dir", &folder("a")])
        .failed(1, "houmao answer wary");
    let wary = rig.agent("wary");
    let id = wary.queue("early");
    assert_eq!(wary.request(&id)["held_by"], "dialog");
    assert_eq!(wary.activity()["dialog"]["rule"], "trust");
    rig.houmao(&["answer", "wary", "trust"]).ok();
    assert_eq!(wary.answer_to(&id), "echo: early");

    rig.houmao(&["launch", "bold", "--tool", tool, "--working-dir", &folder("b"), "--trust"]).ok();
    assert_eq!(rig.agent("bold").ask("hello"), "echo: hello");
}

fn slash_commands_end(rig: &Rig, tool: &str) {
    let agent = launch(rig, tool);
    let ids = ["before", "/nosuch thing", "/clear", "after"].map(|prompt| agent.queue(prompt));
    agent.ends(&ids[1], "failed");
    agent.ends(&ids[2], "completed");
    assert_eq!(agent.answer_to(&ids[3]), "echo: after");
    let heard: Vec<_> =
        rig.model.heard().into_iter().map(|heard| (heard.text, heard.turn)).collect();
    assert_eq!(heard, [("before".into(), 1), ("after".into(), 1)]);
}

fn a_turn_outlives_daemon_and_worker(rig: &Rig, tool: &str) {
    let agent = launch(rig, tool);
    let ids = ["one @@hold @@say finished unwatched", "two"].map(|prompt| agent.queue(prompt));
    rig.model.hears("one");
    let worker = agent.worker(0);
    rig.end_daemon(Signal::KILL);
    kill(worker, Signal::KILL);
    rig.model.release();
    eventually("the answer", || {
        let is_the_answer =
            |row: &str| row.contains("finished unwatched") && !row.contains("@@say");
        agent.screen().lines().any(is_the_answer).then_some(())
    });
    rig.start_daemon();
    assert_eq!(ids.map(|id| agent.answer_to(&id)), ["finished unwatched", "echo: two"]);
    assert_eq!(rig.model.prompts().len(), 2);
}

fn the_screen_alone_is_enough(rig: &Rig, tool: &str) {
    let wrapper = rig.script("drops-arguments", tool);
    let agent = rig.launch("dev", tool, json!({"launcher": wrapper}));
    let prompts = ["one", "two @@hold", "three @@say first\\n\\nsecond"];
    let ids = prompts.map(|prompt| agent.queue(prompt));
    rig.model.hears("two");
    agent.http.post("/interrupt", json!({})).ok();
    assert_eq!(agent.answer_to(&ids[0]), "echo: one");
    agent.ends(&ids[1], "interrupted");
    assert_eq!(agent.answer_to(&ids[2]), "first\n\nsecond");
    assert_eq!(rig.model.prompts(), prompts);
}

fn a_forced_prompt_steers(rig: &Rig, tool: &str) {
    let agent = launch(rig, tool);
    agent.queue("one @@hold");
    rig.model.hears("one");
    agent
        .http
        .post("/gateway/control/prompt", json!({"prompt": "polite"}))
        .refused(409, "not_ready");
    let sent =
        agent.http.post("/gateway/control/prompt", json!({"prompt": "steer", "force": true}));
    let id = sent.headers["houmao-request-id"].to_str().unwrap().to_owned();
    assert_eq!(sent.ok()["forced"], true);
    rig.model.release();
    assert_eq!(agent.answer_to(&id), "echo: steer");
    assert_eq!(agent.ask("after"), "echo: after");
    assert_eq!(rig.model.prompts(), ["one @@hold", "steer", "after"]);
}

fn reminders_fire_and_a_prompt_can_begin_anew(rig: &Rig, tool: &str) {
    let agent = launch(rig, tool);
    let create =
        "gateway reminders create --title t --mode one_off --after-all --start-after-seconds 0.1";
    agent.cli(create, &["--prompt", "as a prompt"]).ok();
    agent.cli(create, &["--sequence", "as keys"]).ok();
    rig.model.hears("as keys");
    rig.houmao(&["wait", "dev"]).ok();
    assert_eq!(agent.requests()[0]["answer"], "echo: as a prompt");
    assert_eq!(
        agent.cli("gateway prompt --chat-session new --wait --prompt anew", &[]).ok(),
        "echo: anew\n"
    );
    let heard: Vec<_> =
        rig.model.heard().into_iter().map(|heard| (heard.text, heard.turn)).collect();
    assert_eq!(heard, [("as a prompt".into(), 1), ("as keys".into(), 2), ("anew".into(), 1)]);
}

fn a_running_cli_is_adopted(rig: &Rig, tool: &str) {
    rig.tmux(&["new-session", "-d", "-s", "my work", "-x", "100", "-y", "30", "bash --norc"]);
    rig.tmux(&["send-keys", "-t", "my work", tool, "Enter"]);
    eventually("the CLI", || {
        rig.tmux(&["capture-pane", "-p", "-t", "my work"]).contains("────").then_some(())
    });
    rig.tmux(&["split-window", "-h", "-l", "10", "-t", "my work", "bash --norc"]);
    rig.houmao(&["agents", "gateway", "attach", "--target-tmux-session", "my work"]).ok();
    let agent = rig.agent("my-work");
    assert_eq!(agent.activity()["tool"], tool);
    assert_eq!(agent.ask("adopted"), "echo: adopted");
    rig.houmao(&["stop", "my-work"]).ok();
    assert_eq!(rig.tmux(&["list-panes", "-a", "-F", "#{pane_current_command}"]), "bash\n");
}

fn a_stopped_agent_resumes_its_conversation(rig: &Rig, tool: &str) {
    let agent = launch(rig, tool);
    // There is nothing to resume before the first turn.
    rig.houmao(&["restart", "dev"]).ok();
    agent.ask("one");
    for again in [["stop", "dev"], ["start", "dev"], ["restart", "dev"]] {
        rig.houmao(&again).ok();
    }
    agent.ask("two");
    rig.houmao(&["restart", "dev", "--no-restore"]).ok();
    agent.ask("anew");
    assert_eq!(rig.model.heard().iter().map(|heard| heard.turn).collect::<Vec<_>>(), [1, 2, 1]);
}
