//! The gateway worker: one process for each agent, which observes its pane and types into it. It
//! never opens the database, and can be killed at any moment.

mod driver;
mod headless;
mod receipts;
mod routes;
mod tui;

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use houmao_api::agent::AGENT_ID_VARIABLE;
use houmao_api::attach::GATEWAY_VARIABLES;
use houmao_api::gateway::{ExecutionMode, GatewayStatus};
use tokio::net::TcpListener;

use self::driver::{Driver, Handle, Outlets};
use self::routes::Shared;
use crate::access::{Admits, Guard, Sites};
use crate::http::{self, Client};
use crate::link::{self, Assignment, Hello};
use crate::mailbox::Mailbox;
use crate::process::Process;
use crate::run::{RunDir, read_json, write_json};
use houmao_api::contract::Backend;

pub async fn work(run: RunDir) -> Result<()> {
    let assignment: Assignment = read_json(&run.assignment())?;
    match assignment.status.backend {
        Backend::LocalInteractive => work_as::<tui::Tui>(run, assignment).await,
        _ => work_as::<headless::Headless>(run, assignment).await,
    }
}

async fn work_as<D: Driver>(run: RunDir, assignment: Assignment) -> Result<()> {
    let outlets = Outlets::default();
    let daemon = Client::new("daemon", assignment.daemon);
    let greet = async |listening| {
        let hello = Hello { ticket: assignment.ticket.clone(), listening };
        daemon.post::<()>(link::HELLO, &hello).await.map_err(|error| anyhow!(error.problem.detail))
    };
    let (_lock, process, listener, mut driver) =
        match prepare::<D>(&run, &assignment, outlets.clone()).await {
            Ok(prepared) => prepared,
            Err(error) => return greet(Err(format!("{error:#}"))).await.and(Err(error)),
        };
    let address = listener.local_addr()?;
    let mut status = GatewayStatus {
        gateway_host: Some(address.ip().to_string()),
        gateway_port: Some(address.port()),
        ..assignment.status.clone().attached()
    };
    if status.execution_mode == ExecutionMode::TmuxAuxiliaryWindow {
        let pane_id = std::env::var("TMUX_PANE")?;
        let [id, index] = driver.pane().window_of(&pane_id).await?;
        status.gateway_tmux_pane_id = Some(pane_id);
        (status.gateway_tmux_window_id, status.gateway_tmux_window_index) = (Some(id), Some(index));
        println!("The Houmao Pair gateway of this agent listens on http://{address}.");
    } else {
        // Out of reach of the daemon's terminal and its Ctrl+C.
        rustix::process::setsid()?;
    }
    if let Some(file) = &assignment.status_file {
        write_json(file, &status.clone().under(&outlets.reports.borrow().condition))?;
        let values = [
            address.ip().to_string(),
            address.port().to_string(),
            file.display().to_string(),
            "v1".into(),
        ];
        let variables: Vec<_> = GATEWAY_VARIABLES.into_iter().zip(values).collect();
        // It fails if the session is gone, and then nobody can look for them.
        let _ =
            driver.pane().publish((AGENT_ID_VARIABLE, &status.attach_identity), &variables).await;
    }
    greet(Ok((process, address))).await?;

    let (mailbox, inbox) = Mailbox::new();
    let routes = routes::router(
        &driver,
        Shared { driver: Handle { mailbox, outlets }, daemon: daemon.clone(), status },
    );
    let app = http::guarded(
        routes,
        axum::Router::new(),
        Guard { admits: Admits::OwnerOnly, sites: Sites::default() },
    );
    let trimming = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        crate::heap::trim();
    };
    tokio::spawn(trimming);
    tokio::select! {
        served = http::serve(listener, app, std::future::pending()) => Ok(served?),
        driven = driver.drive(inbox) => driven,
    }
}

async fn prepare<D: Driver>(
    run: &RunDir,
    assignment: &Assignment,
    outlets: Outlets,
) -> Result<(File, Process, TcpListener, D)> {
    let process = Process::find(std::process::id().cast_signed()).context("cannot read /proc")?;
    let lock = take_over(run, &process).await?;
    let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, assignment.port)).await {
        Err(_) if !assignment.insist_on_port => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
        bound => bound.with_context(|| format!("cannot listen on port {}", assignment.port))?,
    };
    Ok((lock, process, listener, D::start(run, assignment, outlets).await?))
}

/// Becomes the one worker of this launch, ending the one before it.
async fn take_over(run: &RunDir, process: &Process) -> Result<File> {
    let mut lock = File::options().read(true).append(true).create(true).open(run.worker_lock())?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        let mut holder = String::new();
        lock.read_to_string(&mut holder)?;
        let holder = serde_json::from_str(&holder).context("another worker is starting")?;
        Process::end_all(&[holder], Duration::from_secs(1)).await;
    }
    lock.try_lock().context("another worker holds this agent")?;
    lock.set_len(0)?;
    lock.write_all(&serde_json::to_vec(process)?)?;
    Ok(lock)
}
