//! Houmao 2.4.0 and CAO 2.5.4 beside us, one after the other, with the same agent.

mod chart;
mod contender;
mod trials;

pub use self::contender::Product;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Row {
    Cli,
    Start,
    Attach,
    List,
    Status,
    Enqueue,
    Submit,
    Ready,
    Queue,
    RealQueue,
    Reminder,
    Mail,
    Headless,
    DaemonMemory,
    AgentMemory,
    IdleCpu,
}

/// The peer that a target is set against.
#[derive(Clone, Copy)]
enum Against {
    Better,
    Houmao,
    Cao,
}

/// A unit that begins with `/` is a rate, of which more is better.
const ROWS: [(Row, &str, &str, Against, f64); 17] = [
    (Row::Cli, "CLI status call", "ms", Against::Better, 300.0),
    (Row::Start, "Daemon start to /health", "ms", Against::Better, 30.0),
    (Row::Attach, "Gateway attach", "ms", Against::Better, 50.0),
    (Row::List, "Agent list", "/s", Against::Better, 25.0),
    (Row::Status, "Status through the proxy, against Houmao", "/s", Against::Houmao, 50.0),
    (Row::Status, "The same against CAO, which has no proxy", "/s", Against::Cao, 18.0),
    (Row::Enqueue, "Durable enqueue, 8 connections", "/s", Against::Better, 10.0),
    (Row::Submit, "Call to prompt submitted", "ms", Against::Better, 60.0),
    (Row::Ready, "Turn finished to API ready", "ms", Against::Better, 10.0),
    (Row::Queue, "Queued prompts, instant agent", "/min", Against::Better, 20.0),
    (Row::RealQueue, "Queued prompts, Claude Code", "/min", Against::Better, 3.0),
    (Row::Reminder, "Reminder lateness", "ms", Against::Better, 20.0),
    (Row::Mail, "Mail to wake-up", "ms", Against::Better, 40.0),
    (Row::Headless, "Overhead of a headless turn", "ms", Against::Better, 10.0),
    (Row::DaemonMemory, "Daemon memory (PSS)", "MiB", Against::Better, 10.0),
    (Row::AgentMemory, "Memory per agent, against Houmao", "MiB", Against::Houmao, 45.0),
    (Row::IdleCpu, "Idle CPU, 10 agents", "%", Against::Better, 30.0),
];

/// To three significant digits, or whole.
fn spell(figure: f64) -> String {
    format!("{figure:.*}", (2.0 - figure.log10().floor()).clamp(0.0, 4.0) as usize)
}

fn spell_ratio(ratio: f64) -> String {
    if ratio.is_finite() { format!("{}x", spell(ratio)) } else { "∞".into() }
}

pub fn compare() {
    let [ours, unhooked, houmao, cao] =
        [Product::Pair, Product::PairWithoutHooks, Product::Houmao, Product::Cao]
            .map(trials::measure);
    println!(
        "\n| Work | Houmao 2.4.0 | CAO 2.5.4 | Houmao Pair | Ratio | Target | Without hooks |\n|---|---|---|---|---|---|---|"
    );
    let mut bars = Vec::new();
    for (row, name, unit, against, target) in ROWS {
        let peers = match against {
            Against::Better => &[&houmao, &cao][..],
            Against::Houmao => &[&houmao],
            Against::Cao => &[&cao],
        };
        let ratio_of = |figure: f64| {
            let ratios = peers.iter().filter_map(|peer| peer.get(&row));
            ratios
                .map(|theirs| if unit.starts_with('/') { figure / theirs } else { theirs / figure })
                .fold(f64::INFINITY, f64::min)
        };
        let [houmao, cao, pair] = [&houmao, &cao, &ours].map(|it| {
            it.get(&row).map_or("none".into(), |figure| format!("{} {unit}", spell(*figure)))
        });
        let without = unhooked
            .get(&row)
            .map(|figure| format!("{} {unit}, {}", spell(*figure), spell_ratio(ratio_of(*figure))));
        let ratio = ratio_of(ours[&row]);
        let verdict = if ratio < target { ", missed" } else { "" };
        println!(
            "| {name} | {houmao} | {cao} | {pair} | **{}** | {target}x{verdict} | {} |",
            spell_ratio(ratio),
            without.unwrap_or_default()
        );
        bars.push((name, ratio, target));
    }
    let path = houmao_tests::programs().with_file_name("speed.svg");
    std::fs::write(&path, chart::draw(&bars)).unwrap();
    eprintln!("The chart is in {}", path.display());
}

pub fn alone(product: Product) {
    for (row, figure) in trials::measure(product) {
        crate::measure::report(&format!("{row:?}"), spell(figure));
    }
}
