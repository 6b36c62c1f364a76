//! What agents cost while they do nothing.

use std::time::Duration;

use houmao_tests::Rig;
use procfs::process::Process;

use crate::measure::report;

const AGENTS: usize = 10;
const SETTLING: Duration = Duration::from_secs(4);
const WINDOW: Duration = Duration::from_secs(20);

fn process(pid: i64) -> Process {
    Process::new(pid as i32).unwrap()
}

fn children(parent: &Process) -> Vec<Process> {
    parent
        .task_main_thread()
        .unwrap()
        .children()
        .unwrap()
        .into_iter()
        .map(|pid| process(pid.into()))
        .collect()
}

fn mebibytes<'a>(processes: impl IntoIterator<Item = &'a Process>) -> f64 {
    let pss = |process: &Process| {
        process.smaps_rollup().unwrap().memory_map_rollup.0[0].extension.map["Pss"]
    };
    processes.into_iter().map(pss).sum::<u64>() as f64 / f64::from(1 << 20)
}

pub fn idle() {
    let rig = Rig::start();
    let agents: Vec<_> =
        (0..AGENTS).map(|number| rig.stand_in(&format!("a{number}"), &[])).collect();
    agents.iter().for_each(|agent| drop(agent.ask("warm up")));
    std::thread::sleep(SETTLING);

    let (daemon, tmux) = (
        process(rig.daemon_pid()),
        process(rig.tmux(&["display", "-p", "#{pid}"]).trim().parse().unwrap()),
    );
    let workers: Vec<_> = agents.iter().map(|agent| process(agent.worker(0))).collect();
    let clients: Vec<_> = workers.iter().flat_map(children).collect();
    report("Daemon memory (PSS)", format!("{:.1} MiB", mebibytes([&daemon])));
    let each = |processes| mebibytes(processes) / AGENTS as f64;
    report(
        "Memory per agent (PSS)",
        format!("{:.1} MiB worker, {:.1} MiB tmux client", each(&workers), each(&clients)),
    );

    let everyone = || workers.iter().chain(&clients).chain([&daemon, &tmux]);
    let threads = || everyone().flat_map(|process| process.tasks().unwrap().flatten());
    let nanoseconds = || {
        threads()
            .flat_map(|thread| thread.schedstat())
            .map(|stat| stat.sum_exec_runtime)
            .sum::<u64>()
    };
    // A child that has come and gone leaves its page faults in its parent's count.
    let traces_of_children = || {
        everyone()
            .map(|process| process.stat().unwrap().cminflt + children(process).len() as u64)
            .sum::<u64>()
    };
    let before = (nanoseconds(), traces_of_children());
    std::thread::sleep(WINDOW);
    let share = nanoseconds().saturating_sub(before.0) as f64 / WINDOW.as_nanos() as f64;
    report(
        &format!("Idle CPU, {AGENTS} agents, tmux included"),
        format!("{:.4}% of a core", 100.0 * share),
    );
    report(
        "Process spawns while idle",
        if traces_of_children() == before.1 { "none" } else { "some" },
    );
}
