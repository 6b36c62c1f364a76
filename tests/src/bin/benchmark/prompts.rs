use houmao_tests::{Agent, Rig};
use serde_json::json;

use crate::measure::{millis_of, now, report, sample, time_of};

pub fn latency() {
    let rig = Rig::start();
    for (name, route) in [("queued", "/requests"), ("direct", "/gateway/control/prompt")] {
        let agent = rig.stand_in(name, &[]);
        sample(&format!("Call to prompt submitted, {name}"), 100, |number| {
            let called = now();
            agent.http.post(route, json!({"prompt": format!("prompt {number} work=0.02")})).ok();
            agent.http.get("/activity?wait=60").ok();
            time_of(&agent.logs("submit", number)) - called
        });
    }
    let agent = rig.stand_in("large", &[]);
    sample("Call to prompt submitted, 200 KB", 20, |number| {
        let (prompt, called) = (format!("{number} {}", "word after word\n".repeat(12_500)), now());
        agent.ask(&prompt);
        time_of(&agent.logs("submit", number)) - called
    });
    for (name, orders, samples) in [("hooks", &[][..], 100), ("no-hooks", &["unhooked"], 10)] {
        let agent = rig.stand_in(name, orders);
        sample(
            &format!("Turn finished to API ready, {}", name.replace('-', " ")),
            samples,
            |number| {
                agent.ask(&format!("prompt {number} work=0.05"));
                now() - time_of(&agent.logs("done", number))
            },
        );
    }
}

pub fn queue() {
    let rig = Rig::start();
    let per_minute = |name: &str, agent: &Agent, count: usize| {
        let millis = millis_of(|| {
            let ids: Vec<_> =
                (0..count).map(|number| agent.queue(&format!("prompt {number}"))).collect();
            ids.iter().for_each(|id| drop(agent.answer_to(id)));
        });
        report(
            &format!("Queued prompts through {name}"),
            format!("{:.0} /min", count as f64 * 60e3 / millis),
        );
    };
    per_minute("the stand-in", &rig.stand_in("stand-in", &[]), 500);
    per_minute("Claude Code", &rig.launch("claude", "claude", json!({})).idle(), 50);
    per_minute("Codex", &rig.launch("codex", "codex", json!({})).idle(), 50);
}
