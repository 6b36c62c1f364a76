//! The daemon, which decides and remembers. It is the only writer of the database, and runs one
//! dispatcher for each agent.

mod adoption;
mod agent;
mod brain;
mod dispatcher;
mod doctor;
mod fleet;
mod launch;
mod legacy;
mod manner;
mod memory;
mod post_office;
mod repository;
mod routes;
mod scheduler;
mod sources;
mod state_dir;
mod store;
mod worker;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use houmao_api::contract::CurrentInstance;
use houmao_api::{DEFAULT_PORT, Timestamp};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::fleet::Fleet;
pub use self::routes::specification;
use self::scheduler::Scheduler;
use self::state_dir::StateDir;
use self::store::Store;
use self::worker::Tickets;
use crate::access::{Caller, Guard, Tokens, digest};
use crate::http;
use crate::tmux::Tmux;

/// How long open calls get to finish at shutdown. Streams and waits never do.
const LAST_CALLS: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Options {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1", value_parser = parse_host)]
    host: IpAddr,
    /// The port to listen on; 0 picks a free one
    #[arg(long, env = "HOUMAO_PAIR_PORT", default_value_t = DEFAULT_PORT)]
    port: u16,
    /// A second port, which speaks as houmao 0.7.0 does (its client looks on 9889)
    #[arg(long, value_name = "PORT")]
    legacy_port: Option<u16>,
    /// Where to keep state [default: ~/.local/state/houmao-pair]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Run agents on the tmux server of this name (tmux -L), not on your own
    #[arg(long, value_name = "NAME")]
    tmux_socket: Option<String>,
    /// Allow a --host beyond loopback, although tokens and prompts then travel unencrypted
    #[arg(long)]
    allow_plain_http: bool,
    /// error, warn, info or debug; debug logs every call
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
}

fn parse_host(host: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if host.eq_ignore_ascii_case("localhost") {
        Ok(Ipv4Addr::LOCALHOST.into())
    } else {
        host.parse()
    }
}

/// What every part of the daemon can reach.
struct Daemon {
    store: Store,
    fleet: Fleet,
    scheduler: Scheduler,
    tokens: Tokens,
    tickets: Tickets,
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
    let Options { host, port, .. } = options;
    ensure!(
        host.is_loopback() || options.allow_plain_http,
        "{host} is not a loopback address, and the API is not encrypted. Reach the daemon through \
         an SSH tunnel, or pass --allow-plain-http."
    );
    let state = StateDir::lock(options.state_dir)?;
    let listener = TcpListener::bind((host, port))
        .await
        .with_context(|| format!("Cannot listen on {host}:{port}. Choose another with --port"))?;
    let legacy_listener = match options.legacy_port {
        Some(port) => Some(TcpListener::bind((host, port)).await.with_context(|| {
            format!("Cannot listen on {host}:{port}. Choose another with --legacy-port")
        })?),
        None => None,
    };
    let mut address = listener.local_addr()?;
    if host.is_unspecified() {
        address.set_ip(if host.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let config = dirs::config_dir().context("HOME is not set")?;
    let daemon = Arc::new(Daemon {
        store: Store::open(&state.database()).await?,
        fleet: Fleet::default(),
        scheduler: Scheduler::default(),
        tokens: Tokens::default(),
        tickets: Tickets::default(),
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
    shut_down_on_signals(daemon.shutdown.clone())?;
    daemon.recover_fleet().await?;
    daemon.start_scheduler().await?;
    tracing::info!(
        url = daemon.instance.api_base_url,
        state_dir = daemon.instance.server_root,
        "listening"
    );

    let guard = Guard::OwnerOrToken(daemon.tokens.clone());
    let routes = routes::router(daemon.clone());
    let legacy = legacy_listener.map(|listener| (listener, legacy::router(routes.clone())));
    let servers = legacy.into_iter().chain([(listener, routes)]).map(|(listener, routes)| {
        http::serve(listener, routes, guard.clone(), daemon.shutdown.clone().cancelled_owned())
    });
    let overdue = async {
        daemon.shutdown.cancelled().await;
        tokio::time::sleep(LAST_CALLS).await;
    };
    tokio::select! {
        served = futures_util::future::try_join_all(servers) => drop(served?),
        () = overdue => {}
    }
    daemon.store.close().await;
    tracing::info!("stopped; agents keep running");
    Ok(())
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
