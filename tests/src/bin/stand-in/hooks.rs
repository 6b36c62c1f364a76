use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

#[derive(Default)]
pub struct Hooks(Value);

impl Hooks {
    pub fn read(settings: &Path) -> Self {
        Self(serde_json::from_slice(&std::fs::read(settings).unwrap()).unwrap())
    }

    /// Returns when the event's hooks have, as Claude Code does.
    pub fn run(&self, event: &str, payload: Value) {
        for group in self.0["hooks"][event].as_array().into_iter().flatten() {
            let command = group["hooks"][0]["command"].as_str().unwrap();
            let mut shell = Command::new("/bin/sh");
            let mut hook = shell
                .args(["-c", command])
                .stdin(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            let _ = hook.stdin.take().unwrap().write_all(payload.to_string().as_bytes());
            hook.wait().unwrap();
        }
    }
}
