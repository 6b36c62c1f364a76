//! One agent as the routes see it: its standing, kept in memory, and the way into its queue.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use houmao_api::MAX_QUEUED_REQUESTS;
use houmao_api::activity::{Activity, AgentState, Condition, Hold};
use houmao_api::attach::Attach;
use houmao_api::contract::LastTurn;
use houmao_api::gateway::{ChatSession, ExecutionOverride};
use houmao_api::request::{Request, RequestKind, RequestState, Source, TokenUse};
use sqlx::SqliteConnection;
use tokio::sync::{Notify, broadcast, watch};
use tokio::time::{Instant, timeout_at};

use super::Daemon;
use super::care::Care;
use super::dispatcher::Dispatcher;
use super::store::agents::Record;
use super::store::requests::{self, Active, Inserted, NewRequest};
use super::worker::Worker;
use crate::http::{ApiError, ApiResult};
use crate::link::Content;
use crate::mailbox::Mailbox;
use crate::provider::check_prompt;

/// Changed only after the database has been, so nothing is shown that a crash could take back.
#[derive(Clone)]
pub struct Standing {
    pub record: Arc<Record>,
    pub condition: Condition,
    pub last_turn: LastTurn,
    pub care: Care,
    pub tokens: TokenUse,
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
    /// Tells it that something else may be due at another time.
    pub sources_changed: Notify,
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
            sources_changed: Notify::new(),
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
        let standing = self.standing();
        standing.record.epoch > 0 || standing.record.file_id.is_some()
    }

    /// Has the dispatcher do something, in turn with everything else that it does.
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl for<'a> FnOnce(&'a mut Dispatcher) -> BoxFuture<'a, ApiResult<T>> + Send + 'static,
    ) -> ApiResult<T> {
        let removed = || ApiError::not_found("no_such_agent", "The agent has just been removed.");
        self.dispatcher.ask(job).await.ok_or_else(removed)?
    }

    /// The agent's worker, which is started first if need be.
    pub async fn worker(&self) -> ApiResult<Worker> {
        let attached = self.standing().worker.clone();
        match attached {
            Some(worker) => Ok(worker),
            None => self.ask(|dispatcher| Box::pin(dispatcher.worker())).await,
        }
    }

    pub async fn attach_if_detached(&self) -> ApiResult<()> {
        if !self.standing().record.gateway.detached {
            return Ok(());
        }
        self.ask(|dispatcher| Box::pin(dispatcher.attach(Attach::default()))).await
    }

    /// Makes a write that can change what is due, even if the caller hangs up.
    pub async fn change_sources<T: Send + 'static>(
        self: Arc<Self>,
        change: impl for<'a> FnOnce(&'a mut SqliteConnection) -> BoxFuture<'a, ApiResult<T>>
        + Send
        + 'static,
    ) -> ApiResult<T> {
        tokio::spawn(async move {
            self.daemon.store.write(change).await.inspect(|_| self.sources_changed.notify_one())
        })
        .await?
    }

    /// A caller's prompt, if this agent can run it as it asks.
    pub fn check_request(
        &self,
        source: Source,
        prompt: String,
        chat_session: Option<ChatSession>,
        execution: Option<ExecutionOverride>,
        idempotency_key: Option<String>,
    ) -> ApiResult<NewRequest> {
        check_prompt(&prompt)?;
        let record = self.standing().record.clone();
        let manner = self.daemon.check_manner(&record.launch, chat_session, execution)?;
        let content = Content { kind: RequestKind::Prompt, text: prompt, manner };
        Ok(NewRequest { source, content, origin: None, idempotency_key })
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
                // If this fails, the dispatcher keeps trying for the sake of the queue.
                let _ = self.attach_if_detached().await;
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
            let exited = self.standing().has_exited_for_good();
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
            "The agent `{name}` {state}. Start it with `houmao start {name}`."
        ))
    }

    /// Whether a prompt could be typed now.
    pub fn is_free(&self) -> bool {
        self.active.is_empty() && self.condition.held_by.is_none()
    }

    pub fn is_paused(&self) -> bool {
        self.care.outlook.paused_until.is_some()
    }

    /// It runs, or is to be relaunched.
    pub fn is_expected_to_run(&self) -> bool {
        self.condition.state.is_running() || self.care.outlook.relaunch_at.is_some()
    }

    pub fn has_exited_for_good(&self) -> bool {
        self.condition.state == AgentState::Exited && !self.is_expected_to_run()
    }

    pub fn require_running(&self) -> ApiResult<()> {
        if self.condition.state.is_running() { Ok(()) } else { Err(self.not_running()) }
    }

    pub fn require_tui(&self) -> ApiResult<()> {
        match self.record.launch.is_headless() {
            true => Err(ApiError::invalid(
                "not_a_tui",
                format!("`{}` is headless, so it has no TUI and takes no keys.", self.record.name),
            )),
            false => Ok(()),
        }
    }

    pub fn require_attached(&self) -> ApiResult<()> {
        let Record { name, gateway, .. } = &*self.record;
        match self.condition.state {
            AgentState::Stopped => Err(self.not_running()),
            _ if gateway.detached => Err(ApiError::unavailable(format!(
                "No gateway is attached. Run `houmao agents gateway attach --agent-name {name}`."
            ))),
            _ => Ok(()),
        }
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
        if self.is_expected_to_run() { Ok(()) } else { Err(self.not_running()) }
    }

    /// Adds what a request is waiting for. That changes too often to be stored with each one.
    pub fn explain(&self, request: Request) -> Request {
        let held_by = match (request.state, self.condition.held_by) {
            (RequestState::Queued, _) if request.source.is_automatic() && self.is_paused() => {
                Some(Hold::Budget)
            }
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
            repository: record.repository.clone(),
            file_id: record.file_id.clone(),
            mail_address: record.mail_address.clone(),
            tool: record.launch.tool.clone(),
            transport: record.launch.transport.unwrap_or_default(),
            working_directory: record.launch.working_directory.clone(),
            condition: self.condition.clone(),
            tmux_session_name: record.pane().map(|pane| pane.session_name.clone()),
            tmux_socket: record.pane().map(|pane| pane.socket.to_string_lossy().into()),
            pid: (record.run.as_ref().filter(|_| self.condition.state.is_running()))
                .and_then(|run| Some(run.process.as_ref()?.pid)),
            gateway_pid: self.worker.as_ref().map(|worker| worker.process.pid),
            queue_depth: self.queued,
            active_request_id: self.active.first().map(|active| active.id.clone()),
            task: self.active.first().map(|active| active.task.to_string()),
            tokens: self.tokens,
            outlook: self.care.outlook.clone(),
        }
    }
}
