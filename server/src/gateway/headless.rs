//! The driver of a headless agent. It orders turns from the runner in the pane, and reads how they
//! go from the runner's files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use houmao_api::Timestamp;
use houmao_api::activity::{AgentState, Condition, Hold};
use houmao_api::contract::LastTurn;
use houmao_api::gateway::ChatMode;
use houmao_api::request::{Delivery, RequestKind, RequestState, TokenUse};
use serde::{Deserialize, Serialize};

use super::driver::{Driver, Outlets};
use super::receipts::Receipts;
use super::routes::{Replied, Worker};
use crate::http::Body;
use crate::link::{
    self, Assignment, Content, Ending, Interruption, Manner, Refusal, Stage, Submission,
};
use crate::mailbox::Inbox;
use crate::process::{Handle, Process};
use crate::provider::{HeadlessRules, LimitRules, Profile, fill, is_command, with_primer};
use crate::run::{Ear, Program, RunDir, create_private_dir, read_json, write_json, write_private};
use crate::runner::{Order, Progress, TurnDir};
use crate::tmux::{Pane, PaneReader};

const GRACE: Duration = Duration::from_secs(2);

/// Saved before the runner hears of an order, which the next worker passes on again.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Ledger {
    receipts: Receipts,
    condition: Condition,
    last_turn: LastTurn,
    order: Option<Order>,
    next_is_new: bool,
    /// The model to name, because the conversation has kept one that was meant for a single turn.
    usual_model: Option<String>,
    /// What the conversation had used before this turn, if that is known.
    used_before: Option<TokenUse>,
}

pub struct Headless {
    run: RunDir,
    assignment: Assignment,
    rules: HeadlessRules,
    limits: LimitRules,
    launch_arguments: Vec<String>,
    ledger: Ledger,
    saved: Ledger,
    /// `None` once the runner has ended.
    runner: Option<Handle>,
    news: Ear,
    pane: Pane,
    printing: Arc<PaneReader>,
    outlets: Outlets,
}

impl Driver for Headless {
    async fn start(run: &RunDir, assignment: &Assignment, outlets: Outlets) -> Result<Self> {
        let mut ledger: Ledger = run.read_ledger(assignment.process.as_ref())?;
        let profile = Profile::parse(&assignment.profile)?;
        if ledger.condition.evidence.is_empty() {
            ledger.condition.conversation_id.clone_from(&assignment.conversation_id);
        }
        let printing = Arc::<PaneReader>::default();
        let mut headless = Self {
            run: run.clone(),
            limits: profile.limits,
            rules: profile.headless.context("the profile has no `headless` table")?,
            launch_arguments: read_json::<Program>(&run.program())?.args,
            saved: ledger.clone(),
            ledger,
            runner: assignment.process.as_ref().and_then(Process::handle),
            news: run.worker_bell().listen()?,
            pane: Pane::new(assignment.pane.clone(), printing.clone()),
            printing,
            assignment: assignment.clone(),
            outlets,
        };
        // A turn needs nothing of tmux, so this only connects.
        let _ = headless.pane.glance().await;
        headless.pass_on_order()?;
        headless.act().await?;
        Ok(headless)
    }

    fn routes(&self) -> Router<Worker<Self>> {
        Router::new().route(link::NEXT_SESSION, post(next_session))
    }

    async fn drive(mut self, mut inbox: Inbox<Self>) -> Result<()> {
        loop {
            tokio::select! {
                Some(command) = inbox.recv() => command(&mut self).await,
                () = self.printing.arrived() => {
                    self.printing.take();
                    self.outlets.redraws.send_replace(());
                }
                () = self.news.rung() => self.act().await?,
                () = Handle::end_of(self.runner.as_ref()) => {
                    self.runner = None;
                    self.act().await?;
                }
            }
        }
    }

    fn pane(&mut self) -> &mut Pane {
        &mut self.pane
    }

    async fn submit(
        &mut self,
        Submission { request_id, content, stored, .. }: Submission,
    ) -> Result<Result<(), Refusal>> {
        self.ledger.receipts.note_stored(&stored);
        if self.ledger.receipts.holds(&request_id) {
            return Ok(Ok(()));
        }
        self.act().await?;
        if let Some(hold) = self
            .ledger
            .condition
            .held_by
            .filter(|hold| !(*hold == Hold::Limit && content.manner.resumes))
        {
            return Ok(Err(Refusal::Held(hold)));
        }
        let Content { kind: RequestKind::Prompt, text, manner } = content else {
            return Ok(Err(Refusal::Impossible("A headless agent takes no keys.".into())));
        };
        let Some(resume) = self.resumption(&manner) else {
            return Ok(Err(Refusal::Impossible(
                "The agent has no current conversation yet.".into(),
            )));
        };
        let turn =
            TurnDir(PathBuf::from_iter([&self.assignment.turns, &PathBuf::from(&request_id)]));
        let primer = self.assignment.primer.as_deref().filter(|_| resume.is_empty());
        if resume.is_empty() {
            (self.ledger.condition.conversation_id, self.ledger.used_before) =
                (None, Some(TokenUse::default()));
        } else if Some(&resume)
            != self
                .ledger
                .condition
                .conversation_id
                .as_ref()
                .map(|id| fill(&self.rules.resume, id))
                .as_ref()
        {
            self.ledger.used_before = None;
        }
        create_private_dir(&turn.0)?;
        write_private(
            &turn.prompt(),
            with_primer(primer, text.trim_start_matches('\u{feff}')).as_bytes(),
        )?;
        self.ledger.order = Some(Order {
            request_id: request_id.clone(),
            turn,
            tool: self.assignment.tool.clone(),
            arguments: self.arguments(&manner, resume),
            is_command: is_command(&text),
            longest_silence: self.assignment.longest_silence,
        });
        self.ledger.usual_model = manner.usual_model.or(self.ledger.usual_model.take());
        self.ledger.next_is_new &= manner.chat_session.is_some();
        self.ledger.receipts.open(&request_id);
        self.ledger.condition.limit = None;
        self.save()?;
        self.pass_on_order().map(Ok)
    }

    async fn withdraw(&mut self, _id: &str, _ending: Ending) -> Result<bool> {
        Ok(false)
    }

    async fn interrupt(&mut self) -> Result<Interruption> {
        self.act().await?;
        let Some(order) = &self.ledger.order else { return Ok(Interruption::Needless) };
        if order.turn.interrupt().exists() {
            return Ok(Interruption::Repeated);
        }
        write_private(&order.turn.interrupt(), b"")?;
        self.run.runner_bell().ring();
        Ok(Interruption::Made)
    }

    async fn act(&mut self) -> Result<()> {
        if let Some(order) = self.ledger.order.clone() {
            self.follow(order).await;
        }
        let (state, held_by, evidence) = match (&self.runner, &self.ledger.order) {
            (None, _) => (AgentState::Exited, Some(Hold::NotRunning), "its runner has ended"),
            (_, Some(_)) => {
                (AgentState::Working, Some(Hold::Working), "a turn's process is running")
            }
            (_, None) if let Some(limit) = &self.ledger.condition.limit => {
                (AgentState::Limited, Some(Hold::Limit), limit.evidence())
            }
            (_, None) => (AgentState::Ready, None, "no turn is running"),
        };
        let condition = &mut self.ledger.condition;
        if state != condition.state {
            (condition.state, condition.since, condition.held_by, condition.evidence) =
                (state, Timestamp::now(), held_by, evidence.into());
        }
        self.save()?;
        self.outlets.publish(
            &self.ledger.condition,
            &self.ledger.last_turn,
            self.ledger.receipts.iter(),
        );
        Ok(())
    }
}

impl Headless {
    /// The arguments that choose the conversation. `None` if there is no such conversation.
    fn resumption(&self, manner: &Manner) -> Option<Vec<String>> {
        let resume = |id: Option<&String>| id.map(|id| fill(&self.rules.resume, id));
        let (current, session) =
            (self.ledger.condition.conversation_id.as_ref(), manner.chat_session.as_ref());
        match session.map_or(ChatMode::Auto, |session| session.mode) {
            ChatMode::Auto => {
                Some(resume(current.filter(|_| !self.ledger.next_is_new)).unwrap_or_default())
            }
            ChatMode::New => Some(Vec::new()),
            ChatMode::Current => resume(current),
            ChatMode::ToolLastOrNew => self.rules.resume_latest.clone(),
            ChatMode::Exact => resume(session?.id.as_ref()),
        }
    }

    fn arguments(&self, manner: &Manner, resume: Vec<String>) -> Vec<String> {
        let rules = &self.rules;
        let with = |template, value: Option<&String>| {
            value.map(|value| fill(template, value)).unwrap_or_default()
        };
        let parts = [
            rules.first.clone(),
            if self.assignment.trust { rules.trust.clone() } else { Vec::new() },
            with(&rules.model, manner.model.as_ref().or(self.ledger.usual_model.as_ref())),
            with(&rules.effort, manner.effort.as_ref()),
            self.launch_arguments.clone(),
            resume,
            rules.last.clone(),
        ];
        parts.concat()
    }

    fn pass_on_order(&self) -> Result<()> {
        if let Some(order) = &self.ledger.order {
            write_json(&self.run.order(), order)?;
            self.run.runner_bell().ring();
        }
        Ok(())
    }

    async fn follow(&mut self, Order { request_id: id, turn, .. }: Order) {
        let (ledger, progress) = (&mut self.ledger, read_json::<Progress>(&turn.progress()).ok());
        if let Some(progress) =
            progress.as_ref().filter(|progress| progress.delivery != Delivery::None)
        {
            ledger.receipts.deliver(&id, progress.delivery, progress.started_at);
            let mut tokens = progress.tokens;
            if let Some(total) = tokens.filter(|_| self.rules.counts_conversation) {
                tokens = ledger.used_before.replace(total).map(|before| total.less(before));
            }
            ledger
                .receipts
                .update(&id, |receipt| (receipt.stage, receipt.tokens) = (Stage::Running, tokens));
            let is_answered = progress
                .ended
                .as_ref()
                .is_some_and(|(ending, _)| ending.state == RequestState::Completed);
            if progress.conversation_id.is_some() && (is_answered || !self.rules.saves_only_answers)
            {
                ledger.condition.conversation_id.clone_from(&progress.conversation_id);
            }
        }
        let (ending, at) = match progress {
            Some(Progress { ended: Some(ended), .. }) => ended,
            _ if self.runner.is_some() => return,
            progress => {
                let orphans: Vec<_> = progress
                    .iter()
                    .flat_map(|progress| &progress.process)
                    .flat_map(Process::family)
                    .collect();
                Process::end_all(&orphans, GRACE).await;
                // The files are not synced, so after a power cut they can be behind.
                ledger.receipts.deliver(&id, Delivery::Unconfirmed, Timestamp::now());
                (
                    Ending::new(RequestState::Failed, "The agent's runner ended during the turn."),
                    Timestamp::now(),
                )
            }
        };
        ledger.last_turn = LastTurn {
            result: ending.state.into(),
            turn_id: Some(id.clone()),
            updated_at_utc: Some(at),
        };
        ledger.condition.limit = self.limits.behind(&ending, at);
        ledger.receipts.end(&id, ending, at);
        ledger.order = None;
    }

    fn save(&mut self) -> Result<()> {
        if self.ledger != self.saved {
            write_json(&self.run.ledger(), &self.ledger)?;
            self.saved = self.ledger.clone();
        }
        Ok(())
    }
}

/// Returns whether the next prompt begins a new conversation, after making it so if asked.
async fn next_session(worker: State<Worker<Headless>>, Body(anew): Body<bool>) -> Replied<bool> {
    let reply = worker.driver.run(move |headless| {
        headless.ledger.next_is_new |= anew;
        Box::pin(std::future::ready(Ok(headless.ledger.next_is_new)))
    });
    reply.await.map(Json)
}
