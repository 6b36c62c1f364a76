use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::{Rig, tools};

impl Rig {
    /// Runs a scenario of `tests/browser` in Chromium. `obey` carries out its orders, and replies.
    #[track_caller]
    pub fn browse(&self, module: &str, scenario: &str, mut obey: impl FnMut(&str) -> String) {
        let mut command = self.command("node");
        command
            .args([concat!(env!("CARGO_MANIFEST_DIR"), "/browser/page.mjs"), module, scenario])
            .env("TOOLS", tools());
        let mut node = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        for order in BufReader::new(node.stdout.take().unwrap()).lines() {
            writeln!(node.stdin.as_mut().unwrap(), "{}", obey(&order.unwrap())).unwrap();
        }
        let output = node.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
