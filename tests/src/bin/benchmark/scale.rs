//! Every route and command, at 1, 20 and 200 agents, on an empty store and on a full one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use houmao_tests::Rig;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::measure::{median, millis_of, report};

const SAMPLES: usize = 7;

/// A million ended requests and read mails over the last 100 days, all of the one agent that is
/// measured. Their events fill the event log, which rotates.
const FILL: &str = "PRAGMA cache_size = -500000; BEGIN;
CREATE TEMP TABLE n AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
    SELECT i, unixepoch() * 1000 - (1000000 - i) * 8640 AS at, (SELECT id FROM agents WHERE name = 'dev') AS agent FROM n;
INSERT INTO requests (id, agent_id, kind, source, manner, state, delivery, created_at, submitted_at, ended_at, turn_index, input_tokens, cached_input_tokens, output_tokens, answer)
    SELECT printf('old-%07d', i), agent, 'prompt', iif(i % 2, 'prompt', 'schedule'), '{}', iif(i % 100, 'completed', 'failed'), 'confirmed', at, at, at, 9999 + i, 900, 0, 90, 'an answer' FROM n;
INSERT INTO prompts SELECT seq, 'a prompt' FROM requests WHERE id LIKE 'old-%';
INSERT INTO messages SELECT NULL, printf('old-%07d', i), thread_ref, at, envelope, preview, body FROM n, (SELECT * FROM messages LIMIT 1);
INSERT INTO copies SELECT (SELECT agent FROM n), seq, 0, 'inbox', 1, 0 FROM messages WHERE ref LIKE 'old-%';
COMMIT";

/// One call a line, in an order in which each leaves what the next needs. `~` is a TUI agent and
/// `^` a headless one, and `$name` is the last such field of any reply.
const CALLS: &str = include_str!("calls.txt");

struct Trial<'a> {
    rig: &'a Rig,
    fields: BTreeMap<String, String>,
}

impl Trial<'_> {
    fn remember(&mut self, reply: &Value) {
        match reply {
            Value::Array(items) => items.iter().take(1).for_each(|item| self.remember(item)),
            Value::Object(fields) => {
                for (name, value) in fields {
                    if (name.ends_with("_id") || name.ends_with("_ref")) && !value.is_null() {
                        self.fields.insert(name.clone(), value.to_string().replace('"', ""));
                    }
                    self.remember(value);
                }
            }
            _ => {}
        }
    }

    /// Returns how long it took. A line that begins with `.` only prepares for the next.
    fn call(&mut self, line: &str) -> f64 {
        let line = self
            .fields
            .iter()
            .fold(line.trim_start_matches('.').to_owned(), |line, (name, value)| {
                line.replace(&format!("${name}"), value)
            });
        let (verb, rest) = line.split_once(' ').unwrap();
        let mut reply = Value::Null;
        let millis = if verb == "houmao" {
            let mut command = self.rig.command(houmao_tests::programs().join("houmao"));
            command.args(rest.split(' '));
            millis_of(|| {
                reply = serde_json::from_str(&houmao_tests::Finished::of(&mut command, b"").ok())
                    .unwrap_or_default()
            })
        } else {
            let (path, body) = rest.split_once(' ').unwrap_or((rest, ""));
            let http = self.rig.http.with("Houmao-Repository", &self.fields["repository"]);
            let path = path.replace('~', "/houmao/agents/dev").replace('^', "/houmao/agents/batch");
            let (mut answer, call) = (None, || http.call(verb, &path, body));
            let millis = millis_of(|| answer = Some(call()));
            reply = answer
                .inspect(|it| assert_eq!(it.status, 200, "{line}: {}", it.body))
                .unwrap()
                .body;
            millis
        };
        self.remember(&reply);
        millis
    }
}

fn lines() -> impl Iterator<Item = &'static str> {
    CALLS.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn assert_every_route_is_called(rig: &Rig) {
    let (specification, parameter) =
        (rig.http.get("/openapi.json").ok(), regex::Regex::new(r"\{\w+\}").unwrap());
    let called: Vec<_> =
        lines().map(|line| line.replace(['~', '^'], "/houmao/agents/dev")).collect();
    let mut missing = BTreeSet::new();
    for (path, operations) in specification["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let pattern = regex::Regex::new(&format!(
                r"(?i)^{method} {}([ ?]|$)",
                parameter.replace_all(path, "[^/ ]+")
            ))
            .unwrap();
            missing.extend(
                (!called.iter().any(|line| pattern.is_match(line)))
                    .then(|| format!("{method} {path}")),
            );
        }
    }
    // These two are timed apart, as they copy everything and end everything.
    assert_eq!(
        Vec::from_iter(missing),
        ["post /houmao/server/backup", "post /houmao/server/shutdown"]
    );
}

fn column(rig: &Rig) -> Vec<f64> {
    let fields = BTreeMap::from([("repository".into(), rig.path("repo").display().to_string())]);
    let mut trial = Trial { rig, fields };
    let rounds: Vec<Vec<_>> =
        (0..SAMPLES).map(|_| lines().map(|line| trial.call(line)).collect()).collect();
    let mut medians: Vec<_> = (0..rounds[0].len())
        .map(|index| median(SAMPLES, |round| rounds[round - 1][index]))
        .collect();
    medians.push(millis_of(|| rig.houmao(&["backup", "copy.sqlite"]).ok()));
    std::fs::remove_file(rig.path("repo/copy.sqlite")).unwrap();
    medians
}

pub fn scale() {
    let mut columns = Vec::new();
    for is_full in [false, true] {
        let rig = Rig::start_with(|rig| {
            rig.daemon_arguments.push("--turn-budget=0".into());
            // The real CLIs take a second to tell `doctor` their versions.
            for tool in ["claude", "codex", "gemini", "opencode", "droid"] {
                std::os::unix::fs::symlink(
                    houmao_tests::programs().join("stand-in"),
                    rig.path("stand-ins").join(tool),
                )
                .unwrap();
            }
        });
        assert_every_route_is_called(&rig);
        let dev = rig.stand_in_file("dev", "heartbeat: {cron: '0 0 1 1 *', idle_backoff: false}\nschedules:\n  - {name: job, cron: '0 0 1 1 *', task: look}");
        rig.houmao(&["start", "dev"]).ok();
        rig.write(
            "repo/brain.yaml",
            "inputs: {tool: claude}\nruntime: {launch_executable: stand-in}\n",
        );
        rig.headless_stand_in("batch", json!({}));
        // So that lists are a page long on either store.
        (0..20).for_each(|_| {
            drop((
                dev.ask("p"),
                dev.http.post("/mail/post", json!({"subject": "s", "body_content": "b"})).ok(),
            ))
        });
        if is_full {
            rig.end_daemon(Signal::TERM);
            rig.sql(FILL);
            rig.start_daemon();
        }
        let mut launched = 1;
        for count in [1, 20, 200] {
            (std::mem::replace(&mut launched, count)..count)
                .for_each(|number| drop(rig.stand_in(&format!("a{number}"), &[])));
            std::thread::sleep(Duration::from_secs(3));
            columns.push(column(&rig));
        }
        let workers: Vec<_> = (1..launched)
            .map(|number| rig.agent(&format!("a{number}")))
            .map(|agent| (agent.worker(0), agent))
            .collect();
        rig.end_daemon(Signal::KILL);
        let millis = millis_of(|| {
            rig.start_daemon();
            workers.iter().for_each(|(old, agent)| _ = agent.worker(*old));
        });
        report(
            &format!(
                "A restarted daemon has 200 new workers, {} store",
                if is_full { "full" } else { "empty" }
            ),
            format!("{millis:.0} ms"),
        );
    }
    println!(
        "\n| Call, in ms | 1 agent | 20 | 200 | 1, full store | 20 | 200 | Worst ÷ first |\n|---|---|---|---|---|---|---|---|"
    );
    for (index, line) in
        lines().chain(["houmao backup"]).enumerate().filter(|(_, line)| !line.starts_with('.'))
    {
        let times: Vec<_> = columns.iter().map(|column| column[index]).collect();
        let cells: String = times.iter().map(|time| format!(" {time:.2} |")).collect();
        println!(
            "| `{:.70}` |{cells} {:.1} |",
            line.split(" {").next().unwrap(),
            times.iter().copied().fold(0.0, f64::max) / times[0]
        );
    }
}
