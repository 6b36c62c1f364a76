//! The Houmao Pair daemon.
//!
//! [`authority`] decides and remembers. [`gateway`] is the worker that observes and types, one
//! process for each agent. The two meet only over HTTP, in the terms of [`link`].

pub mod access;
mod agent_files;
mod audit;
pub mod authority;
pub mod gateway;
pub mod heap;
pub mod http;
pub mod keys;
pub mod link;
mod mailbox;
pub mod process;
pub mod provider;
pub mod run;
pub mod runner;
pub mod tmux;
mod yaml;

/// Property tests give the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(9891);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
