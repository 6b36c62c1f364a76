use houmao_tests::{Rig, programs};
use rustix::process::Signal;

use crate::measure::{millis_of, rate, sample};

pub fn cli() {
    let rig = Rig::start();
    rig.stand_in("dev", &[]);
    for arguments in [&["status", "dev"][..], &["list"]] {
        sample(&format!("`houmao {}`", arguments.join(" ")), 200, |_| {
            millis_of(|| rig.run(programs().join("houmao"), arguments).ok())
        });
    }
}

pub fn rates() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    rate(&rig, "Agent list", &format!("{}/houmao/agents", rig.http.url), None);
    rate(&rig, "Gateway status through the proxy", &format!("{}/gateway", agent.http.url), None);
    agent.queue("hold");
    rate(
        &rig,
        "Durable enqueue",
        &format!("{}/requests", agent.http.url),
        Some(r#"{"prompt": "one more"}"#),
    );
}

pub fn start() {
    let rig = Rig::start();
    sample("Daemon start to `/health`", 20, |_| {
        rig.end_daemon(Signal::TERM);
        millis_of(|| {
            rig.start_daemon();
            rig.http.get("/health").ok()
        })
    });
    sample("Launch to ready", 20, |number| millis_of(|| rig.stand_in(&format!("a{number}"), &[])));
}
