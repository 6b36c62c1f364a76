//! Looking after the daemon: tokens, backups and pruning.

use std::path::Path;

use anyhow::Result;
use houmao_api::admin::{BackedUp, Backup, NewToken, Prune, Pruned, Token, TokenList};
use ureq::http::Method;

use crate::daemon::{Daemon, encoded};
use crate::output::{Output, local_time};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Tokens {
    /// Make a token and print it, which happens only once
    Create {
        name: String,
        /// It may look, but change nothing
        #[arg(long)]
        read_only: bool,
    },
    /// List the tokens, without their secrets
    List,
    /// Make a token stop working, at once
    Revoke { name: String },
}

impl Tokens {
    pub fn run(self, daemon: &Daemon, out: Output) -> Result<()> {
        match self {
            Self::Create { name, read_only } => {
                let token: Token = daemon.post("/houmao/tokens", NewToken { name, read_only })?;
                out.say(&token, token.secret.as_deref().unwrap_or_default())
            }
            Self::List => {
                let list: TokenList = daemon.get("/houmao/tokens")?;
                let rows = list.tokens.iter().map(|token| {
                    [
                        token.name.clone(),
                        if token.read_only { "read-only" } else { "full" }.into(),
                        local_time(token.created_at),
                    ]
                });
                out.table(
                    &list,
                    ["NAME", "ACCESS", "CREATED"],
                    rows,
                    "No tokens. Make one with `houmao token create NAME`.",
                )
            }
            Self::Revoke { name } => {
                let path = format!("/houmao/tokens/{}", encoded(&name));
                let token: Token = daemon.call(Method::DELETE, &path, &[], None::<()>)?.into_body();
                out.say(&token, "Revoked.")
            }
        }
    }
}

pub fn back_up(daemon: &Daemon, file: &Path, out: Output) -> Result<()> {
    let done: BackedUp =
        daemon.post("/houmao/server/backup", Backup { path: daemon.path_of(file)? })?;
    out.say(&done, &format!("Wrote {} bytes to {}.", done.bytes, done.path))
}

pub fn prune(daemon: &Daemon, order: Prune, out: Output) -> Result<()> {
    let verb = if order.dry_run { "Would delete" } else { "Deleted" };
    let pruned: Pruned = daemon.post("/houmao/server/prune", order)?;
    let Pruned { before, requests, messages, runs, timers, alerts } = &pruned;
    let counts = format!(
        "requests {requests}, mail {messages}, runs {runs}, timers {timers}, alerts {alerts}"
    );
    out.say(&pruned, &format!("{verb} from before {}: {counts}.", local_time(*before)))
}
