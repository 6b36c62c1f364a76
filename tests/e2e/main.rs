//! End-to-end tests: the real programs, tmux and SQLite. Run them with `tests/run`.

mod access;
mod agent_files;
mod api;
mod cli;
mod crashes;
mod dashboard;
mod delivery;
mod gateway;
mod headless;
mod heartbeats;
mod houmao_mgr;
mod lifecycle;
mod limits;
mod mail;
mod memory;
mod operations;
mod plain_programs;
mod readiness;
mod real_clis;
mod real_turns;
mod recovery;
mod reminders;
mod schedules;
mod specification;
mod targeting;

/// Makes a test of each function for each CLI.
#[macro_export]
macro_rules! for_clis {
    ([$($tool:ident),*], $tests:tt) => { $($crate::for_clis!($tool, $tests);)* };
    ($tool:ident, [$($test:ident),* $(,)?]) => {
        mod $tool {
            $(#[test]
            fn $test() {
                super::$test(&houmao_tests::Rig::start(), stringify!($tool))
            })*
        }
    };
}
