//! The built-in rules against screens recorded from the real CLIs.

use super::*;

fn view(tool: &str, file: &str) -> View {
    let path = format!("{}/../tests/screens/{tool}/{file}", env!("CARGO_MANIFEST_DIR"));
    Profile::built_in(tool).view(&Screen::parse(&std::fs::read_to_string(path).unwrap()), None)
}

fn typed(view: &View) -> String {
    let Surface::Composer(composer) = &view.surface else { panic!("no input box: {view:?}") };
    composer.pieces.concat().trim().into()
}

#[test]
fn a_placeholder_is_told_from_a_draft() {
    for tool in ["claude", "codex"] {
        assert_eq!(typed(&view(tool, "ready.ansi")), "", "{tool}");
        assert_ne!(typed(&view(tool, "draft.ansi")), "", "{tool}");
    }
}

#[test]
fn the_end_of_the_conversation_tells_how_a_turn_stands() {
    let summary = |tool, file: &str| {
        let view = view(tool, &format!("{file}.txt"));
        typed(&view);
        match view.mark {
            _ if view.busy => "busy",
            Some(Mark::Done) => "done",
            Some(Mark::Interrupted) => "interrupted",
            Some(Mark::Failed(_)) => "error",
            None => "ready",
        }
    };
    for tool in ["claude", "codex"] {
        for file in ["ready", "done", "interrupted", "error"] {
            assert_eq!(summary(tool, file), file, "{tool}");
        }
        assert_eq!([summary(tool, "working"), summary(tool, "queued")], ["busy"; 2], "{tool}");
    }
    assert_eq!(summary("claude", "retrying"), "busy");
}

#[test]
fn an_end_that_a_prompt_follows_is_the_last_turns() {
    let mark = |conversation: &str| {
        let screen = format!(
            "{conversation}\n\n  ┃\n  ┃\n  ┃\n  ┃  Build · scripted-1\n  ╹▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀\n"
        );
        Profile::built_in("opencode").view(&Screen::parse(&screen), None).mark
    };
    let answered = "  ┃  first\n     echo: first\n     ▣  Build · scripted-1 · 2.9s";
    assert_eq!(
        [mark(answered), mark(&format!("{answered}\n\n  ┃\n  ┃  second\n  ┃"))],
        [Some(Mark::Done), None]
    );
}

#[test]
fn a_refusal_by_the_provider_is_a_limit() {
    use houmao_api::care::LimitKind::{Login, Usage};
    for tool in ["claude", "codex"] {
        for (file, kind) in
            [("error-429.ansi", Some(Usage)), ("error-401.ansi", Some(Login)), ("error.txt", None)]
        {
            let Some(Mark::Failed(error)) = view(tool, file).mark else { panic!("{tool} {file}") };
            let ending = crate::link::Ending::new(houmao_api::request::RequestState::Failed, error);
            let limit = Profile::built_in(tool).limits.behind(&ending, Default::default());
            assert_eq!(limit.map(|limit| limit.kind), kind, "{tool} {file}");
        }
    }
}

#[test]
fn each_dialog_has_its_rule_and_its_choices() {
    let dialogs = [
        ("claude", "dialog-trust", "trust", 2),
        ("claude", "dialog-api-key", "api_key", 2),
        ("claude", "permission", "permission", 4),
        ("claude", "question", "menu", 3),
        ("codex", "dialog-trust", "trust", 2),
        ("codex", "dialog-hooks", "hooks", 3),
        ("codex", "dialog-model", "model_upgrade", 2),
        ("codex", "dialog-login", "login", 3),
        ("codex", "permission", "permission", 3),
    ];
    for (tool, file, rule, choices) in dialogs {
        let Surface::Dialog(dialog) = view(tool, &format!("{file}.txt")).surface else {
            panic!("{tool} {file}")
        };
        assert_eq!(
            (dialog.rule.as_str(), dialog.choices.len()),
            (rule, choices),
            "{tool} {file}: {dialog:?}"
        );
        assert!(dialog.selected.is_some(), "{tool} {file}");
    }
}

#[test]
fn a_plain_program_is_held_by_the_shape_of_a_question() {
    let generic = Profile::built_in("generic");
    let is_dialog = |text: &str| {
        matches!(
            generic.view(&Screen::parse(&format!("{text}\n")), None).surface,
            Surface::Dialog(_)
        )
    };
    for question in [
        "Overwrite? [Y/n]",
        "Sure (yes/no)?",
        "Password:",
        "Pick:\n1) red\n2) blue\n#?",
        "❯ one\n  two",
    ] {
        assert!(is_dialog(question), "{question}");
    }
    for output in ["Overwrite? [Y/n] y\ndone\n$", "1. red\n2. blue\n$", "> 1 + 1\n2\n>"] {
        assert!(!is_dialog(output), "{output}");
    }
}
