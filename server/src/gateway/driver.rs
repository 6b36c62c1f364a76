//! The one task that owns an agent's pane, whatever its transport, and how others reach it.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use futures_util::future::BoxFuture;
use houmao_api::activity::Condition;
use houmao_api::contract::LastTurn;
use tokio::sync::watch;

use super::routes::Worker;
use crate::http::{ApiError, ApiResult};
use crate::link::{Assignment, Ending, Interruption, Receipt, Refusal, Reply, Report, Submission};
use crate::mailbox::{Inbox, Mailbox};
use crate::run::RunDir;
use crate::tmux::Pane;

pub trait Driver: Sized + Send + 'static {
    /// Returns when its first report is out.
    async fn start(run: &RunDir, assignment: &Assignment, outlets: Outlets) -> Result<Self>;
    /// The routes that only this transport has.
    fn routes(&self) -> Router<Worker<Self>>;
    /// Follows the agent, and runs commands in between.
    async fn drive(self, inbox: Inbox<Self>) -> Result<()>;
    fn pane(&mut self) -> &mut Pane;

    fn submit(
        &mut self,
        submission: Submission,
    ) -> impl Future<Output = Result<Result<(), Refusal>>> + Send;
    /// Ends a request that has not been submitted. Returns whether it did.
    fn withdraw(&mut self, id: &str, ending: Ending) -> impl Future<Output = Result<bool>> + Send;
    fn interrupt(&mut self) -> impl Future<Output = Result<Interruption>> + Send;
    /// Does what a command has made necessary, and reports.
    fn act(&mut self) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Clone, Default)]
pub struct Outlets {
    pub reports: watch::Sender<Arc<Report>>,
    /// Changes whenever the screen does.
    pub redraws: watch::Sender<()>,
}

impl Outlets {
    pub fn publish<'a>(
        &self,
        condition: &Condition,
        last_turn: &LastTurn,
        receipts: impl Iterator<Item = &'a Receipt> + Clone,
    ) {
        self.reports.send_if_modified(|report| {
            let changed = (&report.condition, &report.last_turn) != (condition, last_turn)
                || !report.receipts.iter().eq(receipts.clone());
            if changed {
                let (condition, last_turn, receipts) =
                    (condition.clone(), last_turn.clone(), receipts.cloned().collect());
                *report = Arc::new(Report {
                    revision: report.revision + 1,
                    condition,
                    last_turn,
                    receipts,
                });
            }
            changed
        });
    }
}

pub struct Handle<D> {
    pub mailbox: Mailbox<D>,
    pub outlets: Outlets,
}

impl<D: Driver> Handle<D> {
    pub fn report(&self) -> Arc<Report> {
        self.outlets.reports.borrow().clone()
    }

    /// Runs `command` to its end, even if the caller hangs up.
    pub async fn run<T: Send + 'static>(
        &self,
        command: impl for<'a> FnOnce(&'a mut D) -> BoxFuture<'a, ApiResult<T>> + Send + 'static,
    ) -> ApiResult<Reply<T>> {
        let value = self.mailbox.ask(|driver| {
            Box::pin(async move {
                let value = command(driver).await;
                driver.act().await?;
                value
            })
        });
        let value =
            value.await.ok_or_else(|| ApiError::unavailable("The gateway is shutting down."))??;
        Ok(Reply { value, revision: self.report().revision })
    }
}
