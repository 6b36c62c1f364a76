//! Measures the release build against the stand-in agent. Run it with `tests/run --benchmark`,
//! and name groups to run only those. `docs/speed.md` has the method.

mod cost;
mod dashboard;
mod files;
mod gateway;
mod jobs;
mod mail;
mod measure;
mod prompts;
mod routes;
mod turns;

const GROUPS: &[(&str, fn())] = &[
    ("latency", prompts::latency),
    ("queue", prompts::queue),
    ("cli", routes::cli),
    ("rates", routes::rates),
    ("start", routes::start),
    ("attach", gateway::attach),
    ("reminders", gateway::reminders),
    ("turns", turns::turns),
    ("mail", mail::mail),
    ("files", files::files),
    ("jobs", jobs::jobs),
    ("dashboard", dashboard::dashboard),
    ("idle", cost::idle),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    let names = Vec::from_iter(GROUPS.iter().map(|(name, _)| *name));
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the groups are {names:?}");
    println!("| Measure | Figure |\n|---|---|");
    for (name, run) in GROUPS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            run();
        }
    }
}
