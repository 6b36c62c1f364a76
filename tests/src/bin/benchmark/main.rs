//! Measures the release build against the stand-in agent. Run it with `tests/run --benchmark`,
//! and name groups to run only those. `docs/speed.md` has the method.

mod dashboard;
mod endurance;
mod files;
mod gateway;
mod jobs;
mod mail;
mod measure;
mod peers;
mod prompts;
mod scale;
mod turns;

use self::peers::{Product, alone};

const GROUPS: &[(&str, fn())] = &[
    ("prompts", prompts::prompts),
    ("gateway", gateway::gateway),
    ("reminders", gateway::reminders),
    ("turns", turns::turns),
    ("mail", mail::mail),
    ("files", files::files),
    ("jobs", jobs::jobs),
    ("dashboard", dashboard::dashboard),
    ("crashes", endurance::crashes),
    ("fleets", endurance::fleets),
    ("soak", endurance::soak),
    ("peers", peers::compare),
    ("scale", scale::scale),
];

/// Parts of `peers`, which run only when named.
const PARTS: &[(&str, fn())] = &[
    ("ours", || alone(Product::Pair)),
    ("houmao", || alone(Product::Houmao)),
    ("cao", || alone(Product::Cao)),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    let names = Vec::from_iter(GROUPS.iter().chain(PARTS).map(|(name, _)| *name));
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the groups are {names:?}");
    println!("| Measure | Figure |\n|---|---|");
    let parts = if wanted.is_empty() { &[] } else { PARTS };
    for (name, run) in GROUPS.iter().chain(parts) {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            run();
        }
    }
}
