//! Programs with no profile.

use houmao_tests::{Agent, Rig};
use serde_json::json;

fn launch<'a>(rig: &'a Rig, command: &[&str]) -> Agent<'a> {
    rig.launch("repl", "generic", json!({"launcher": command[0], "launcher_args": command[1..]}))
}

#[test]
fn a_repl_answers_each_prompt() {
    let rig = Rig::start();
    let agent = launch(&rig, &["python3", "-q"]);
    let prompts = [
        "6 * 7",
        "import time; time.sleep(3); print('late')",
        "for n in range(100): print('行', n)\n\n0",
        "x = 1",
    ];
    let answers = prompts.map(|prompt| agent.queue(prompt)).map(|id| agent.answer_to(&id));
    assert_eq!([&answers[0], &answers[1], &answers[3]], ["42", "late", ""]);
    assert!(
        answers[2].contains(&(0..100).map(|n| format!("行 {n}\n")).collect::<String>()),
        "{}",
        answers[2]
    );
}

#[test]
fn a_question_or_a_draft_holds_the_queue() {
    let rig = Rig::start();
    let agent = launch(&rig, &["bash", "--norc"]);
    let asking = agent.queue(r#"read -p "Delete it all? [y/N] " reply; echo "got $reply""#);
    let next = agent.queue("echo y");
    agent.until("state", "blocked");
    assert_eq!(agent.http.get(&format!("/requests/{next}?wait=2")).ok()["held_by"], "dialog");
    rig.houmao(&["answer", "repl", "n"]).ok();
    assert!(agent.answer_to(&asking).ends_with("got n"));
    assert_eq!(agent.answer_to(&next), "y");

    agent.press(&["-l", "echo draft"]);
    agent.shows("echo draft");
    let held = agent.queue("echo ours");
    assert_eq!(agent.http.get(&format!("/requests/{held}?wait=2")).ok()["held_by"], "draft");
    agent.press(&["C-u"]);
    assert_eq!(agent.answer_to(&held), "ours");
}

#[test]
fn a_line_that_the_terminal_would_cut_is_refused() {
    let rig = Rig::start();
    let agent =
        launch(&rig, &["sh", "-c", "while printf '> '; read -r line; do echo ${#line}; done"]);
    let refused = agent.ends(&agent.queue(&"x".repeat(5000)), "failed");
    assert!(refused["delivery"] == "none" && refused["detail"].as_str().unwrap().contains("4095"));
    assert_eq!(agent.ask(&"x".repeat(4000)), "4000");
}

#[test]
fn a_screen_is_read_as_shown_and_leaves_nothing_in_tmux() {
    let rig = Rig::start();
    let row = r#"a\b \033 \t \\ $HOME ${x} "語é" %end "#.repeat(3) + ".";
    rig.write("repo/rows", format!("{row}\n").repeat(35));
    let agent = launch(&rig, &["sh", "-c", "cat rows -"]).idle();
    let tmux = procfs::process::Process::new(rig.tmux_pid() as i32).unwrap();
    let kibibytes_after = |looks| {
        for _ in 0..looks {
            assert_eq!(agent.http.get("/screen").ok()["text"], [row.as_str(); 35].join("\n"));
        }
        tmux.status().unwrap().rssanon.unwrap()
    };
    // The first looks fill tmux's log of messages. A leak of each screen would be 4 MiB.
    let (before, after) = (kibibytes_after(400), kibibytes_after(1000));
    assert!(after < before + 1024, "tmux grew from {before} to {after} KiB");
    assert_eq!(rig.tmux(&["list-buffers"]), "");
}
