//! End-to-end tests: the real programs, tmux and SQLite. Run them with `tests/run`.

mod access;
mod api;
mod cli;
mod crashes;
mod delivery;
mod gateway;
mod houmao_mgr;
mod lifecycle;
mod plain_programs;
mod readiness;
mod real_clis;
mod reminders;
mod targeting;
