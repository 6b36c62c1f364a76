//! `--print`: one headless turn, which goes wrong in the way that its prompt names.

use std::io::{Write, stdin, stdout};
use std::process::{Command, exit};

use serde_json::{Value, json};

use crate::{Arguments, Log};

fn emit(line: Value) {
    stdout().write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn say(text: &str) {
    emit(json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}));
}

pub fn run(arguments: &Arguments, log: &Log) {
    let prompt =
        arguments.prompt.clone().unwrap_or_else(|| std::io::read_to_string(stdin()).unwrap());
    log.row(
        "submit",
        json!({"text": prompt, "pid": std::process::id(), "resume": arguments.resume}),
    );
    let session = arguments.resume.clone().unwrap_or(format!("session-{}", std::process::id()));
    emit(json!({"type": "system", "subtype": "init", "session_id": session}));
    let answer = format!("ok: {prompt:.30}");
    let mut result = json!({"type": "result", "subtype": "success", "is_error": false, "num_turns": 1, "result": answer});
    match prompt.split_once('=').unwrap_or((&prompt, "")) {
        ("hold", _) => {
            say("so far");
            drop(std::fs::read(arguments.orders_pipe()));
        }
        ("stubborn", _) => {
            let start = |script| Command::new("sh").args(["-c", script]).spawn().unwrap().id();
            log.row("children", json!({"pids": [start("trap '' INT TERM; exec sleep 999"), start("exec setsid sleep 999")]}));
            std::thread::park();
        }
        ("megabytes", count) => {
            (0..count.parse::<usize>().unwrap() * 100).for_each(|_| say(&"0123456789".repeat(1000)))
        }
        ("is_error", _) => result["is_error"] = true.into(),
        ("denied", _) => result["permission_denials"] = json!([{"tool_name": "Bash"}]),
        ("idle", _) => result["num_turns"] = 0.into(),
        ("no result", _) => return,
        ("garbage", _) => {
            stdout().write_all(b"\xff\x1b[2Jnot JSON\r\n{\"type\":\"result\",\"is_err").unwrap();
            return eprint!("out of luck");
        }
        _ => {}
    }
    say(&answer);
    emit(result);
    log.text("done", &answer);
    match prompt.as_str() {
        "linger" => std::thread::park(),
        "exit 3" => exit(3),
        _ => {}
    }
}
