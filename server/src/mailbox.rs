//! Work sent to a task that owns its state, so that one thing happens to that state at a time.

use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

pub type Job<Owner> = Box<dyn for<'a> FnOnce(&'a mut Owner) -> BoxFuture<'a, ()> + Send>;
pub type Inbox<Owner> = mpsc::UnboundedReceiver<Job<Owner>>;

pub struct Mailbox<Owner>(mpsc::UnboundedSender<Job<Owner>>);

impl<Owner> Clone for Mailbox<Owner> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Owner: Send + 'static> Mailbox<Owner> {
    pub fn new() -> (Self, Inbox<Owner>) {
        let (sender, inbox) = mpsc::unbounded_channel();
        (Self(sender), inbox)
    }

    /// Runs `job` to its end, even if the caller goes away. `None` means that the owner has ended.
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl for<'a> FnOnce(&'a mut Owner) -> BoxFuture<'a, T> + Send + 'static,
    ) -> Option<T> {
        let (reply, replied) = oneshot::channel();
        self.0
            .send(Box::new(|owner| Box::pin(async { drop(reply.send(job(owner).await)) })))
            .ok()?;
        replied.await.ok()
    }
}
