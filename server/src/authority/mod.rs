//! The daemon, which decides and remembers. It is the only writer of the database, and runs one
//! dispatcher for each agent.

mod adoption;
mod agent;
mod brain;
mod care;
mod dispatcher;
mod doctor;
mod fleet;
mod launch;
mod legacy;
mod listening;
mod manner;
mod memory;
mod post_office;
mod pruning;
mod repository;
mod routes;
mod scheduler;
mod sources;
mod state_dir;
mod store;
mod webhook;
mod worker;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use houmao_api::Timestamp;
use houmao_api::contract::CurrentInstance;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::care::Policy;
use self::fleet::Fleet;
use self::listening::Addresses;
pub use self::routes::specification;
use self::scheduler::Scheduler;
use self::state_dir::StateDir;
use self::store::{Store, alerts, tokens};
use self::webhook::Webhook;
use self::worker::Tickets;
use crate::access::{Caller, Tokens, digest};
use crate::tmux::Tmux;

/// How long open calls get to finish at shutdown. Streams and waits never do.
const LAST_CALLS: Duration = Duration::from_millis(250);

const WORKERS_AT_ONCE: usize = 4;
const QUIET: Duration = Duration::from_secs(3);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(5);
/// Each agent takes a few, and the usual limit is 1,024.
const OPEN_FILES: u64 = 16_384;

#[derive(clap::Args)]
pub struct Options {
    /// Where to keep state [default: ~/.local/state/houmao-pair]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Run agents on the tmux server of this name (tmux -L), not on your own
    #[arg(long, value_name = "NAME")]
    tmux_socket: Option<String>,
    /// error, warn, info or debug; debug logs every call
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
    #[command(flatten)]
    addresses: Addresses,
    #[command(flatten)]
    policy: Policy,
}

/// What `/metrics` counts from the daemon's start.
#[derive(Default)]
struct Counters {
    endings: Family<[(&'static str, &'static str); 1], Counter>,
    relaunches: Counter,
    gateway_replacements: Counter,
}

/// What every part of the daemon can reach.
struct Daemon {
    store: Store,
    fleet: Fleet,
    scheduler: Scheduler,
    tokens: Tokens,
    tickets: Tickets,
    /// Hundreds of workers that started at once would all wait too long for tmux.
    worker_starts: Semaphore,
    policy: Policy,
    /// The last place in the line of agents to relaunch or resume.
    last_slot: Mutex<Timestamp>,
    counters: Counters,
    adopting: tokio::sync::Mutex<()>,
    state: StateDir,
    /// Where the user's provider profiles are.
    overrides: PathBuf,
    tmux: Tmux,
    houmaod: PathBuf,
    /// Where programs on this machine reach the daemon.
    address: SocketAddr,
    instance: CurrentInstance,
    shutdown: CancellationToken,
}

pub async fn serve(options: Options) -> Result<()> {
    let (state, webhook) = (StateDir::lock(options.state_dir)?, Webhook::from_environment()?);
    let listeners = options.addresses.bind().await?;
    let address = listeners.address()?;
    allow_more_files();
    let config = dirs::config_dir().context("HOME is not set")?;
    let daemon = Arc::new(Daemon {
        store: Store::open(&state.database()).await?,
        fleet: Fleet::default(),
        scheduler: Scheduler::default(),
        tokens: Tokens::default(),
        tickets: Tickets::default(),
        worker_starts: Semaphore::new(WORKERS_AT_ONCE),
        policy: options.policy,
        last_slot: Mutex::default(),
        counters: Counters::default(),
        adopting: Default::default(),
        overrides: config.join("houmao-pair/providers"),
        tmux: options.tmux_socket.map_or(Tmux::Default, Tmux::Named),
        houmaod: std::env::current_exe()?,
        address,
        instance: CurrentInstance {
            pid: std::process::id(),
            api_base_url: format!("http://{address}"),
            server_root: state.root().to_string_lossy().into(),
            started_at_utc: Timestamp::now(),
        },
        shutdown: CancellationToken::new(),
        state,
    });
    daemon.tokens.grant(digest(&daemon.state.owner_token()?), Caller::Owner);
    for token in tokens::all(&mut *daemon.store.reader().await?).await? {
        daemon.tokens.grant(token.digest, Caller::client(token.read_only));
    }
    let has_webhook = webhook.is_some();
    daemon
        .store
        .write(move |database| Box::pin(alerts::set_webhook(database, has_webhook)))
        .await?;
    if let Some(webhook) = webhook {
        tokio::spawn(daemon.clone().feed(webhook));
    }
    shut_down_on_signals(daemon.shutdown.clone())?;
    tokio::spawn(shrink_when_quiet(daemon.clone()));
    daemon.recover_fleet().await?;
    daemon.start_scheduler().await?;
    tracing::info!(
        url = daemon.instance.api_base_url,
        state_dir = daemon.instance.server_root,
        "listening"
    );

    let overdue = async {
        daemon.shutdown.cancelled().await;
        tokio::time::sleep(LAST_CALLS).await;
    };
    tokio::select! {
            // On the runtime's own threads, which saves each new connection a hand-over.
    served = tokio::spawn(listeners.serve(daemon.clone())) => served??,
            () = overdue => {}
        }
    daemon.store.close().await;
    tracing::info!("stopped; agents keep running");
    Ok(())
}

impl Daemon {
    fn next_slot(&self, now: Timestamp) -> Timestamp {
        let mut last = self.last_slot.lock();
        *last = now.max(*last + Duration::from_millis(self.policy.stagger.into()));
        *last
    }
}

async fn shrink_when_quiet(daemon: Arc<Daemon>) {
    let mut commits = daemon.store.commits();
    loop {
        commits.mark_unchanged();
        tokio::time::sleep(QUIET).await;
        if commits.has_changed().is_ok_and(|changed| !changed) {
            daemon.store.shrink().await;
            crate::heap::trim();
            let _ = commits.changed().await;
        }
    }
}

fn allow_more_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = current.map(|current| current.max(OPEN_FILES).min(maximum.unwrap_or(u64::MAX)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum });
}

fn shut_down_on_signals(shutdown: CancellationToken) -> Result<()> {
    // Closing the terminal of `houmaod serve &` must not end the night's work.
    drop(signal(SignalKind::hangup())?);
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        shutdown.cancel();
    });
    Ok(())
}

/// Looks at the wall clock at least once a minute, since it can be set and the machine can sleep.
async fn wait_until(time: Option<Timestamp>) {
    let Some(time) = time else { return std::future::pending().await };
    while let Ok(left @ 1..) = u64::try_from(time.millis() - Timestamp::now().millis()) {
        tokio::time::sleep(Duration::from_millis(left.min(60_000))).await;
    }
}
