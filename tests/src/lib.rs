//! The rig that the end-to-end tests and the benchmark share.

mod agent;
mod browser;
mod home;
mod http;
pub mod model;
mod rig;
mod stand_in;
mod storm;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use agent::Agent;
pub use http::{Http, Reply};
pub use rig::{Finished, Rig, unused_port};
pub use stand_in::StandIn;
pub use storm::Storm;

/// How long anything may take before a test fails. No passing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits for something that announces itself by no event, such as a line in a file.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(
            (began.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        );
    }
}

/// The folder of the workspace's programs, in the profile that this one was built with.
pub fn programs() -> PathBuf {
    let own = std::env::current_exe().unwrap();
    own.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().into()
}

/// Where `tests/run` installs the agent CLIs and `houmao-mgr`.
pub fn tools() -> PathBuf {
    programs().with_file_name("tools")
}

pub fn kill(pid: i64, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal)
        .unwrap();
}

pub fn is_alive(pid: i64) -> bool {
    procfs::process::Process::new(pid as i32)
        .and_then(|process| process.stat())
        .is_ok_and(|stat| stat.state != 'Z')
}
