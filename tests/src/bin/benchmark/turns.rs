use houmao_tests::{Rig, programs};
use procfs::process::Process;
use serde_json::json;

use crate::measure::{millis_of, report};

pub fn turns() {
    let rig = Rig::start();
    let agent = rig.headless_stand_in("dev", json!({}));
    let peak = |pid: i64| {
        Process::new(pid as i32).unwrap().status().unwrap().vmhwm.unwrap() as f64 / 1024.0
    };
    let (before, id) = (peak(rig.daemon_pid()), agent.queue("megabytes=200"));
    report("A turn that prints 200 MB", format!("{:.0} ms", millis_of(|| agent.answer_to(&id))));
    for command in ["stdout", "events"] {
        let mut timed = rig.command("time");
        timed.args(["-f", "%M"]).arg(programs().join("houmao")).args([
            "agents",
            "turn",
            command,
            &id,
            "--agent-name",
            "dev",
        ]);
        let mut kibibytes = 0.0;
        let millis = millis_of(|| {
            let printed = timed.stdout(std::process::Stdio::null()).output().unwrap().stderr;
            kibibytes = str::from_utf8(&printed).unwrap().trim().parse().unwrap();
        });
        report(
            &format!("`turn {command}` of it"),
            format!("{millis:.0} ms, peak {:.1} MiB", kibibytes / 1024.0),
        );
    }
    let runner = peak(agent.activity()["pid"].as_i64().unwrap());
    report(
        "Peak memory over all that",
        format!("daemon {before:.1} to {:.1} MiB, runner {runner:.1} MiB", peak(rig.daemon_pid())),
    );
}
