use houmao_tests::Rig;
use serde_json::json;

use crate::measure::{millis_of, now, report, sample, time_of};

pub fn prompts() {
    let rig = Rig::start();
    sample("Launch to ready", 20, |number| millis_of(|| rig.stand_in(&format!("a{number}"), &[])));
    let agent = rig.stand_in("large", &[]);
    sample("Call to prompt submitted, 200 KB", 20, |number| {
        let (prompt, called) = (format!("{number} {}", "word after word\n".repeat(12_500)), now());
        agent.ask(&prompt);
        time_of(&agent.logs("submit", number)) - called
    });
    let codex = rig.launch("codex", "codex", json!({})).idle();
    let millis = millis_of(|| {
        let ids: Vec<_> = (0..50).map(|number| codex.queue(&format!("prompt {number}"))).collect();
        ids.iter().for_each(|id| drop(codex.answer_to(id)));
    });
    report("Queued prompts through Codex", format!("{:.0} /min", 50.0 * 60e3 / millis));
}
