//! Driving the stand-in agent, and reading what reached it.

use std::io::Write;
use std::ops::Deref;

use serde_json::{Value, json};

use crate::{Agent, Rig, eventually};

pub struct StandIn<'a>(pub Agent<'a>);

impl<'a> Deref for StandIn<'a> {
    type Target = Agent<'a>;

    fn deref(&self) -> &Agent<'a> {
        &self.0
    }
}

impl Rig {
    /// The launcher and arguments of a stand-in that begins by obeying `orders`.
    pub fn stand_in_body(&self, name: &str, orders: &[&str]) -> Value {
        let at = format!("--at={}", self.path(name).display());
        let arguments: Vec<_> =
            orders.iter().map(|order| format!("--order={order}")).chain([at]).collect();
        json!({"launcher": "stand-in", "launcher_args": arguments})
    }

    /// Writes `repo/agents/EMP_<name>.md`, for a stand-in with `more` in its frontmatter.
    pub fn stand_in_file(&self, name: &str, more: &str) -> StandIn<'_> {
        let front = format!(
            "name: {name}\nprovider: claude\nlauncher: stand-in\nlauncher_args: [--at={}]\nworking_directory: .",
            self.path(name).display()
        );
        self.write(
            &format!("repo/agents/EMP_{name}.md"),
            format!("---\n{front}\n{more}\n---\nA role.\n"),
        );
        StandIn(self.agent(name))
    }

    /// Returns while it is still starting.
    pub fn launch_stand_in(&self, name: &str, orders: &[&str]) -> StandIn<'_> {
        StandIn(self.launch(name, "claude", self.stand_in_body(name, orders)))
    }

    #[track_caller]
    pub fn stand_in(&self, name: &str, orders: &[&str]) -> StandIn<'_> {
        StandIn(self.launch_stand_in(name, orders).0.idle())
    }

    pub fn headless_stand_in(&self, name: &str, more: Value) -> StandIn<'_> {
        let mut body = self.stand_in_body(name, &[]);
        body["transport"] = "headless".into();
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        StandIn(self.launch(name, "claude", body).idle())
    }
}

impl StandIn<'_> {
    /// Lets a headless turn whose prompt is `hold` go on.
    pub fn release(&self) {
        self.logs("start", 1);
        std::fs::write(self.rig.path(&format!("{}.orders", self.name)), "").unwrap();
    }

    /// The rows of its log that are this `event`.
    pub fn log(&self, event: &str) -> Vec<Value> {
        let log = std::fs::read_to_string(self.rig.path(&format!("{}.jsonl", self.name)))
            .unwrap_or_default();
        log.lines()
            .flat_map(serde_json::from_str::<Value>)
            .filter(|row| row["event"] == event)
            .collect()
    }

    pub fn texts(&self, event: &str) -> Vec<String> {
        self.log(event).iter().map(|row| row["text"].as_str().unwrap().into()).collect()
    }

    /// Waits for the `count`th row that is this `event`.
    #[track_caller]
    pub fn logs(&self, event: &str, count: usize) -> Value {
        eventually(&format!("{event} number {count}"), || {
            self.log(event).into_iter().nth(count - 1)
        })
    }

    /// Returns when it has obeyed.
    pub fn order(&self, order: &str) {
        self.logs("start", 1);
        let obeyed = self.log("obeyed").len();
        let pipe = std::fs::File::options()
            .write(true)
            .open(self.rig.path(&format!("{}.orders", self.name)));
        pipe.unwrap().write_all(format!("{order}\n").as_bytes()).unwrap();
        self.logs("obeyed", obeyed + 1);
    }
}
