//! One agent, as a client and as a person at its pane see it.

use serde_json::{Value, json};

use crate::{Finished, Http, PATIENCE, Rig, eventually};

pub struct Agent<'a> {
    pub rig: &'a Rig,
    pub name: String,
    /// Its routes.
    pub http: Http,
}

impl Agent<'_> {
    #[track_caller]
    pub fn activity(&self) -> Value {
        self.http.get("/activity").ok()
    }

    /// Waits until a field of the activity has this value.
    #[track_caller]
    pub fn until(&self, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let mut changes = self.rig.http.events(&format!("/houmao/events?agent={}", self.name));
        let mut activity = self.activity();
        while activity[field] != value {
            activity = changes.next().unwrap_or_else(|| panic!("{field} never became {value}"));
        }
        activity
    }

    #[track_caller]
    pub fn idle(self) -> Self {
        let activity =
            self.http.get(&format!("/activity?until=idle&wait={}", PATIENCE.as_secs())).ok();
        assert_eq!(activity["state"], "ready", "{activity}");
        self
    }

    /// Returns the request's id.
    #[track_caller]
    pub fn queue(&self, prompt: &str) -> String {
        self.http.post("/requests", json!({"prompt": prompt})).ok()["request_id"]
            .as_str()
            .unwrap()
            .into()
    }

    #[track_caller]
    pub fn request(&self, id: &str) -> Value {
        self.http.get(&format!("/requests/{id}")).ok()
    }

    /// Oldest first.
    pub fn requests(&self) -> Vec<Value> {
        let page = self.http.get("/requests?limit=1000").ok();
        page["requests"].as_array().unwrap().iter().rev().cloned().collect()
    }

    #[track_caller]
    pub fn request_until(&self, id: &str, field: &str, value: &str) -> Value {
        eventually(&format!("{field} {value}"), || {
            Some(self.request(id)).filter(|request| request[field] == value)
        })
    }

    /// Waits for the request to end, which it has to do in `state`.
    #[track_caller]
    pub fn ends(&self, id: &str, state: &str) -> Value {
        let request = self.http.get(&format!("/requests/{id}?wait={}", PATIENCE.as_secs())).ok();
        assert_eq!(request["state"], state, "{:.2000}", request.to_string());
        request
    }

    #[track_caller]
    pub fn answer_to(&self, id: &str) -> String {
        let request = self.ends(id, "completed");
        assert_eq!(request["delivery"], "confirmed");
        request["answer"].as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn ask(&self, prompt: &str) -> String {
        self.answer_to(&self.queue(prompt))
    }

    /// Runs `houmao agents WORDS`, then `more`, for this agent.
    pub fn cli(&self, words: &str, more: &[&str]) -> Finished {
        let words: Vec<_> = words.split_whitespace().collect();
        self.rig.houmao(&[&["agents"], &words[..], more, &["--agent-name", &self.name]].concat())
    }

    /// A client of its worker.
    pub fn gateway(&self) -> Http {
        Http::new(&format!("http://127.0.0.1:{}", self.http.get("/gateway").ok()["gateway_port"]))
    }

    pub fn pane(&self) -> String {
        format!("=agent-{}:agent", self.name)
    }

    /// Presses keys in the pane, by their tmux names.
    pub fn press(&self, keys: &[&str]) {
        self.rig.tmux(&[&["send-keys", "-t", &self.pane()], keys].concat());
    }

    pub fn screen(&self) -> String {
        self.rig.tmux(&["capture-pane", "-p", "-t", &self.pane()])
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        eventually(&format!("`{text}` on the screen"), || {
            self.screen().contains(text).then_some(())
        });
    }

    /// The worker's pid, once there is one that is not `other_than`.
    pub fn worker(&self, other_than: i64) -> i64 {
        eventually("a worker", || {
            self.activity()["gateway_pid"].as_i64().filter(|pid| *pid != other_than)
        })
    }
}
