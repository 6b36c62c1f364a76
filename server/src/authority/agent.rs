//! One agent as the routes see it: its standing, kept in memory, and the way into its queue.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use houmao_api::MAX_QUEUED_REQUESTS;
use houmao_api::activity::{Activity, AgentState, Condition, Hold};
use houmao_api::contract::LastTurn;
use houmao_api::request::{Request, RequestState};
use tokio::sync::{Notify, broadcast, watch};
use tokio::time::{Instant, timeout_at};

use super::Daemon;
use super::dispatcher::Dispatcher;
use super::store::agents::Record;
use super::store::requests::{self, Active, Inserted, NewRequest};
use super::worker::Worker;
use crate::http::{ApiError, ApiResult};
use crate::mailbox::Mailbox;

/// Changed only after the database has been, so nothing is shown that a crash could take back.
#[derive(Clone)]
pub struct Standing {
    pub record: Arc<Record>,
    pub condition: Condition,
    pub last_turn: LastTurn,
    /// Counts a request from just before it is stored, so that the limit holds.
    pub queued: u32,
    pub active: Vec<Active>,
    pub worker: Option<Worker>,
}

pub struct Agent {
    pub id: String,
    pub standing: watch::Sender<Standing>,
    /// The id of each request that has changed, or `None` when any may have.
    pub changes: broadcast::Sender<Option<Arc<str>>>,
    /// Tells the dispatcher that the queue has grown.
    pub enqueued: Notify,
    daemon: Arc<Daemon>,
    dispatcher: Mailbox<Dispatcher>,
}

impl Agent {
    pub fn start(daemon: &Arc<Daemon>, standing: Standing) -> Arc<Self> {
        let (dispatcher, inbox) = Mailbox::new();
        let agent = Arc::new(Self {
            id: standing.record.id.clone(),
            standing: watch::Sender::new(standing),
            changes: broadcast::Sender::new(32),
            enqueued: Notify::new(),
            daemon: daemon.clone(),
            dispatcher,
        });
        tokio::spawn(Dispatcher::new(daemon.clone(), agent.clone()).run(inbox));
        agent
    }

    pub fn standing(&self) -> watch::Ref<'_, Standing> {
        self.standing.borrow()
    }

    /// False while its first launch can still fail.
    pub fn exists(&self) -> bool {
        self.standing().record.epoch > 0
    }

    /// Has the dispatcher do something, in turn with everything else that it does.
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl for<'a> FnOnce(&'a mut Dispatcher) -> BoxFuture<'a, ApiResult<T>> + Send + 'static,
    ) -> ApiResult<T> {
        let removed = || ApiError::not_found("no_such_agent", "The agent has just been removed.");
        self.dispatcher.ask(job).await.ok_or_else(removed)?
    }

    /// The agent's worker, which is attached first if need be.
    pub async fn worker(&self) -> ApiResult<Worker> {
        let attached = self.standing().worker.clone();
        match attached {
            Some(worker) => Ok(worker),
            None => self.ask(|dispatcher| Box::pin(dispatcher.attached_worker())).await,
        }
    }

    /// Stores a request at the end of the queue.
    pub async fn enqueue(self: Arc<Self>, new: NewRequest) -> ApiResult<Inserted> {
        // A task of its own, so that a caller who hangs up cannot leave the count wrong.
        tokio::spawn(async move {
            let mut refusal = None;
            self.standing.send_if_modified(|standing| {
                refusal = standing.refuse_more().err();
                standing.queued += u32::from(refusal.is_none());
                false
            });
            let (agent, reserved) = (self.clone(), refusal.is_none());
            let stored = self.daemon.store.write(move |database| {
                Box::pin(async move {
                    // Checked again among the writes, where a stop cannot slip in between.
                    if reserved && agent.standing().condition.state != AgentState::Stopped {
                        requests::insert(database, &agent.id, &new, RequestState::Queued)
                            .await
                            .map(Some)
                    } else {
                        requests::earlier(database, &agent.id, &new).await
                    }
                })
            });
            let stored = stored.await;
            if matches!(stored, Ok(Some(Inserted::New(_)))) {
                self.enqueued.notify_one();
            } else if reserved {
                self.standing.send_modify(|standing| standing.queued -= 1);
            }
            stored?.ok_or_else(|| refusal.unwrap_or_else(|| self.standing().not_running()))
        })
        .await?
    }

    pub async fn request(&self, id: &str) -> ApiResult<Request> {
        let request = requests::get(&self.daemon.store.readers, &self.id, id).await?;
        let missing =
            || ApiError::not_found("no_such_request", format!("The agent has no request `{id}`."));
        Ok(self.standing().explain(request.ok_or_else(missing)?))
    }

    /// The request when it is `settled`, when the agent has exited, or at the deadline.
    pub async fn request_when(
        &self,
        id: &str,
        deadline: Instant,
        settled: impl Fn(&Request) -> bool,
    ) -> ApiResult<Request> {
        let mut changes = self.changes.subscribe();
        loop {
            let exited = self.standing().condition.state == AgentState::Exited;
            let request = self.request(id).await?;
            if settled(&request) || exited || Instant::now() >= deadline {
                return Ok(request);
            }
            while let Ok(Ok(Some(other))) = timeout_at(deadline, changes.recv()).await
                && *other != *id
            {}
        }
    }
}

impl Standing {
    pub fn not_running(&self) -> ApiError {
        let Record { name, .. } = &*self.record;
        let state =
            if self.condition.state == AgentState::Exited { "has exited" } else { "is stopped" };
        ApiError::unavailable(format!(
            "The agent `{name}` {state}. Start it with `houmao launch {name} ...`."
        ))
    }

    pub fn require_running(&self) -> ApiResult<()> {
        if self.condition.state.is_running() { Ok(()) } else { Err(self.not_running()) }
    }

    fn refuse_more(&self) -> ApiResult<()> {
        if self.queued >= MAX_QUEUED_REQUESTS {
            let detail = format!("The queue is at its limit of {MAX_QUEUED_REQUESTS} requests.");
            return Err(ApiError::new(
                axum::http::StatusCode::TOO_MANY_REQUESTS,
                "queue_full",
                detail,
            ));
        }
        self.require_running()
    }

    /// Adds what a request is waiting for. That changes too often to be stored with each one.
    pub fn explain(&self, request: Request) -> Request {
        let held_by = match (request.state, self.condition.held_by) {
            (RequestState::Queued, None) => Some(Hold::Queue),
            (RequestState::Queued, hold) => hold,
            (state, Some(hold @ (Hold::Dialog | Hold::Draft | Hold::Unknown)))
                if !state.has_ended() =>
            {
                Some(hold)
            }
            _ => None,
        };
        let detail =
            request.detail.or(held_by.map(|hold| format!("Waiting: {}.", hold.explanation())));
        Request { held_by, detail, ..request }
    }

    pub fn activity(&self) -> Activity {
        let record = &self.record;
        Activity {
            agent_id: record.id.clone(),
            agent_name: record.name.clone(),
            tool: record.launch.tool.clone(),
            working_directory: record.launch.working_directory.clone(),
            condition: self.condition.clone(),
            tmux_session_name: record.pane().map(|pane| pane.session_name.clone()),
            tmux_socket: record.pane().map(|pane| pane.socket.to_string_lossy().into()),
            pid: (record.run.as_ref().filter(|_| self.condition.state.is_running()))
                .and_then(|run| Some(run.process.as_ref()?.pid)),
            gateway_pid: self.worker.as_ref().map(|worker| worker.process.pid),
            queue_depth: self.queued,
            active_request_id: self.active.first().map(|active| active.id.clone()),
        }
    }
}
