//! The five real CLIs, headless, with the scripted model's log as the judge.

use houmao_tests::{Agent, Rig};
use serde_json::json;

crate::for_clis!(
    [claude, codex, gemini, opencode, droid],
    [one_conversation_of_whole_prompts, endings_are_truthful, an_override_lasts_one_turn]
);

fn launch<'a>(rig: &'a Rig, tool: &str, more: &[&str]) -> Agent<'a> {
    rig.houmao(&[&["launch", "dev", "--headless", "--trust", "--tool", tool], more].concat()).ok();
    rig.agent("dev")
}

fn one_conversation_of_whole_prompts(rig: &Rig, tool: &str) {
    let agent = launch(rig, tool, &["--system-prompt", "Be terse."]);
    let large = (0..).map(|line| format!("line {line} 語\n")).take(60_000).collect::<String>()
        + &"x".repeat(1 << 20);
    let large = format!("@@say large\n{}", &large[..(1 << 20) - 12]);
    let prompts = ["first @@say Two\\nlines", "--help $(id) 日本語 🎉\n\n!ls \\", &large];
    let ids = prompts.map(|prompt| agent.queue(prompt));
    assert_eq!(
        ids.each_ref().map(|id| agent.answer_to(id)),
        ["Two\nlines", &format!("echo: {}", prompts[1]), "large"]
    );
    let heard = rig.model.heard();
    assert_eq!([heard[0].turn, heard[1].turn, heard.len()], [1, 2, 3]);
    assert!(
        heard[0].text.ends_with(prompts[0])
            && heard[1].text == prompts[1]
            && heard[2].text == large
    );
    assert!(heard[1].system.contains("Be terse.") || heard[0].text.contains("Be terse."));

    // Gemini asks a second model which one to use.
    assert_eq!(
        agent.request(&ids[1])["tokens"]["input_tokens"],
        if tool == "gemini" { 200 } else { 100 }
    );
    assert!(agent.cli("turn events", &[&ids[0]]).ok().contains("Two\nlines\n[complete] success"));
    assert!(
        agent
            .cli("turn events --print-json", &[&ids[0]])
            .ok()
            .contains(&format!(r#""provider":"{tool}""#))
    );
    assert!(
        agent.http.get("/screen?history=99").ok()["text"].as_str().unwrap().contains("Two\nlines")
    );
}

fn endings_are_truthful(rig: &Rig, tool: &str) {
    let allowing: &[&str] = match tool {
        "claude" => &["--", "--allowedTools=Bash"],
        "codex" => &["--", "--sandbox", "danger-full-access"],
        "gemini" => &["--", "--yolo"],
        "droid" => &["--", "--auto", "medium"],
        _ => &[],
    };
    let agent = launch(rig, tool, allowing);
    let prompts = ["one @@hold", "two @@fail 400", "three @@run echo $((6 * 7)) @@say done"];
    let ids = prompts.map(|prompt| agent.queue(prompt));
    rig.model.hears("one");
    agent.cli("interrupt", &[]).ok();
    agent.ends(&ids[0], "interrupted");
    assert!(agent.ends(&ids[1], "failed")["detail"].as_str().unwrap().contains("scripted failure"));
    assert_eq!(agent.answer_to(&ids[2]), "done");
    let events = agent.cli("turn events", &[&ids[2]]).ok();
    assert!(events.contains("[action] ") && events.contains("[result] completed 42"), "{events}");
    assert_eq!(rig.model.prompts(), prompts);
}

fn an_override_lasts_one_turn(rig: &Rig, tool: &str) {
    let (name, model, effort) = match tool {
        "claude" => ("claude-sonnet-4-6", "claude-sonnet-4-6", Some("max")),
        "codex" => ("gpt-5.5", "gpt-5.5", Some("xhigh")),
        "gemini" => ("gemini-2.5-pro", "gemini-2.5-pro", None),
        "opencode" => ("scripted/claude-sonnet-4-5", "claude-sonnet-4-5", Some("31999")),
        _ => ("custom:other-1", "claude-opus-4-6", Some("high")),
    };
    let agent = launch(rig, tool, &[]);
    let level = effort.map_or("", |_| "--reasoning-level 99");
    agent.cli("turn submit --wait --prompt before", &[]).ok();
    agent.cli(&format!("gateway prompt --wait --prompt during {level} --model"), &[name]).ok();
    agent.cli("prompt --wait --prompt after", &[]).ok();
    let used: Vec<_> =
        rig.model.heard().into_iter().map(|heard| (heard.model, heard.effort)).collect();
    assert_eq!(used, [used[0].clone(), (model.into(), effort.map(String::from)), used[0].clone()]);
    assert_ne!(used[0].0, model);
    if effort.is_none() {
        agent
            .http
            .post(
                "/turns",
                json!({"prompt": "p", "execution": {"model": {"reasoning": {"level": 1}}}}),
            )
            .refused(422, "no way");
    }
}
