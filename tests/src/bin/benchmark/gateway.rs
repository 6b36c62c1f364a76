use houmao_tests::Rig;
use serde_json::json;

use crate::measure::{millis_of, now, rate, report, sample, time_of};

pub fn gateway() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    rate(
        &rig,
        "TUI state through the proxy",
        &format!("{}/gateway/tui/state", agent.http.url),
        None,
    );
    rate(&rig, "Gateway status on `/v1`", &format!("{}/v1/status", agent.gateway().url), None);
}

pub fn reminders() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let reminder = |ranking: &str, seconds: f64| json!({"mode": "one_off", "title": "a title", "prompt": "check the build", "ranking": ranking, "start_after_seconds": seconds});
    let create = |reminders: Vec<_>| {
        agent.http.post("/gateway/reminders", json!({"reminders": reminders})).ok()
    };
    let many = millis_of(|| create(vec![reminder("after_all", 9999.0); 10_000]));
    report("Creating 10,000 reminders in one call", format!("{many:.0} ms"));
    // Counted from before the call, so that it also includes the way into the daemon.
    sample("Reminder lateness, among 10,000", 50, |number| {
        let due = now() + 100.0;
        create(vec![reminder("before_all", 0.1)]);
        let lateness = time_of(&agent.logs("submit", number)) - due;
        agent.http.get("/activity?wait=60").ok();
        lateness
    });
    let one = "gateway reminders create --title t --mode one_off --prompt p --after-all --start-after-seconds 9999";
    sample("`reminders create` among 10,000", 50, |_| millis_of(|| agent.cli(one, &[]).ok()));
    sample("`reminders list` of 10,000", 10, |_| {
        millis_of(|| agent.cli("gateway reminders list", &[]).ok())
    });
}
