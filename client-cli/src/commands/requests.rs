//! Submitting requests, waiting for them and looking at them.

use std::time::{Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use houmao_api::activity::{Activity, AgentState, Hold, Milestone};
use houmao_api::contract::{Accepted, Prompt};
use houmao_api::gateway::{ChatMode, ChatSession, ExecutionOverride, ModelChoice, Reasoning};
use houmao_api::request::{IDEMPOTENCY_KEY, Request, RequestList, RequestState};
use indicatif::ProgressBar;
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{Method, Response};

use super::fleet::{headline, what_it_shows};
use crate::daemon::{Address, encoded, persist};
use crate::input::{PromptText, positive_seconds, word};
use crate::output::{Output, brief, distance};
use crate::target::{Selector, Target};

/// The seconds of one call that waits, with a spinner to keep true and without.
const WATCHED_WAIT: f64 = 0.5;
const UNWATCHED_WAIT: f64 = 30.0;

#[derive(clap::Args)]
pub struct Submit {
    #[command(flatten)]
    prompt: PromptText,
    #[command(flatten)]
    manner: MannerFlags,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    selector: Selector,
}

#[derive(clap::Args)]
pub struct MannerFlags {
    /// The model for this turn only (headless agents)
    #[arg(long)]
    model: Option<String>,
    /// The reasoning preset for this turn only, from 1 up (headless agents)
    #[arg(long, value_name = "LEVEL", allow_negative_numbers = true)]
    reasoning_level: Option<u32>,
    /// `new` begins a new conversation. Headless agents also take `current` and `tool-last-or-new`
    #[arg(long, value_name = "MODE", value_parser = word::<ChatMode>)]
    chat_session: Option<ChatMode>,
    /// Continue the conversation with this id (headless agents)
    #[arg(long, value_name = "ID")]
    chat_session_id: Option<String>,
}

impl MannerFlags {
    pub fn chat_session(&self) -> Option<ChatSession> {
        let id = self.chat_session_id.clone();
        self.chat_session
            .or(id.as_ref().map(|_| ChatMode::Exact))
            .map(|mode| ChatSession { mode, id })
    }

    pub fn execution(&self) -> Option<ExecutionOverride> {
        let model = ModelChoice {
            name: self.model.clone(),
            reasoning: self.reasoning_level.map(|level| Reasoning { level }),
        };
        (model.name.is_some() || model.reasoning.is_some())
            .then_some(ExecutionOverride { model: Some(model) })
    }
}

// The flags of every command that submits a prompt.
#[derive(clap::Args)]
pub struct Following {
    /// Wait for the turn to end, and print its answer
    #[arg(long)]
    pub wait: bool,
    /// Stop waiting after this long; the request carries on
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds, requires = "wait")]
    pub timeout: Option<f64>,
    /// Running the command again with the same key submits nothing new
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

impl Following {
    pub fn follow(&self, target: &Target, accepted: &Accepted, out: Output) -> Result<()> {
        let Accepted { request_id, detail } = accepted;
        if self.wait {
            return print_answer(target, request_id, self.timeout, out);
        }
        out.say(
            accepted,
            &format!("{detail}\nFor the answer: houmao wait {} {request_id}", target.reference),
        )
    }

    pub fn submit<T: DeserializeOwned>(
        &self,
        target: &Target,
        route: &str,
        body: &impl Serialize,
    ) -> Result<Response<T>> {
        submit_once(target, route, body, self.idempotency_key.clone())
    }
}

/// Always sends a key, so that a call whose reply was lost can be repeated.
pub fn submit_once<T: DeserializeOwned>(
    target: &Target,
    route: &str,
    body: &impl Serialize,
    key: Option<String>,
) -> Result<Response<T>> {
    let unique = || {
        format!(
            "{}-{:x}",
            std::process::id(),
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()
        )
    };
    let (key, path) = (key.unwrap_or_else(unique), target.path(route));
    persist(false, || {
        target.daemon.call(Method::POST, &path, &[(IDEMPOTENCY_KEY, &key)], Some(body))
    })
}

impl Submit {
    pub fn send<T: DeserializeOwned>(
        self,
        address: &Address,
        route: &str,
    ) -> Result<(Target, T, Following)> {
        let (target, prompt) = (self.selector.resolve(address)?, self.prompt.read()?);
        let prompt = Prompt {
            prompt,
            chat_session: self.manner.chat_session(),
            execution: self.manner.execution(),
        };
        let reply = self.following.submit(&target, route, &prompt)?.into_body();
        Ok((target, reply, self.following))
    }

    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let (target, accepted, following) = self.send(address, "/requests")?;
        following.follow(&target, &accepted, out)
    }
}

#[derive(clap::Args)]
pub struct Wait {
    name: String,
    request_id: Option<String>,
    /// Stop waiting after this long; the agent carries on
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds)]
    timeout: Option<f64>,
}

impl Wait {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let target = Target::named(address, self.name)?;
        // With no daemon at all, fail at once instead of waiting for one to come back.
        target.get::<Activity>("/activity")?;
        if let Some(id) = &self.request_id {
            return print_answer(&target, id, self.timeout, out);
        }
        let activity = reach(&target, Milestone::Idle, self.timeout, out)?;
        let is_ready = activity.condition.state == AgentState::Ready;
        out.say(&activity, &if is_ready { headline(&activity) } else { String::new() })?;
        ensure!(is_ready, "{}{}", headline(&activity), what_it_shows(&activity));
        Ok(())
    }
}

/// Asks `path`, which ends in `?` or `&`, until `waiting_for` has no reason left to give.
fn wait<T: DeserializeOwned>(
    target: &Target,
    path: &str,
    timeout: Option<f64>,
    spinner: ProgressBar,
    waiting_for: impl Fn(&T) -> Option<String>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        let left =
            timeout.map_or(f64::MAX, |timeout| (timeout - began.elapsed().as_secs_f64()).max(0.0));
        let seconds = left.min(if spinner.is_hidden() { UNWATCHED_WAIT } else { WATCHED_WAIT });
        let reply = persist(true, || target.get(&format!("{path}wait={seconds}")))?;
        let Some(reason) = waiting_for(&reply) else { return Ok(reply) };
        ensure!(seconds < left, "Timed out. {reason}");
        spinner.set_message(reason);
    }
}

pub fn reach(
    target: &Target,
    milestone: Milestone,
    timeout: Option<f64>,
    out: Output,
) -> Result<Activity> {
    let path = format!("/activity?until={milestone}&");
    wait(target, &path, timeout, out.spinner(), |it: &Activity| {
        (!it.has_reached(milestone)).then(|| headline(it))
    })
}

pub fn print_answer(target: &Target, id: &str, timeout: Option<f64>, out: Output) -> Result<()> {
    let path = format!("/requests/{}?", encoded(id));
    let request = wait(target, &path, timeout, out.spinner(), |request: &Request| {
        let reason = match (request.held_by, &request.detail) {
            (Some(Hold::Dialog), Some(detail)) => {
                format!("{detail} See `houmao status {}`.", target.reference)
            }
            (_, Some(detail)) => detail.clone(),
            (_, None) => "Waiting for the answer.".into(),
        };
        (!request.state.has_ended()).then(|| format!("{reason} ({id} is {})", request.state))
    })?;
    out.say(&request, request.answer.as_deref().unwrap_or_default())?;
    match request {
        Request { state: RequestState::Completed, .. } => Ok(()),
        Request { state, delivery, detail, .. } => {
            bail!("{} ({id}: {state}, delivery {delivery})", detail.unwrap_or_default())
        }
    }
}

#[derive(clap::Args)]
pub struct Inspect {
    name: String,
    /// Show this request in full
    request_id: Option<String>,
    /// Cancel it, if it has not been submitted
    #[arg(long, requires = "request_id")]
    cancel: bool,
    /// List only requests in this state, such as queued or failed
    #[arg(long, conflicts_with = "request_id")]
    state: Option<String>,
    /// How many to list, newest first
    #[arg(long, default_value_t = 20, conflicts_with = "request_id")]
    limit: u32,
    /// List only requests older than this one
    #[arg(long, value_name = "REQUEST_ID", conflicts_with = "request_id")]
    before: Option<String>,
}

impl Inspect {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let target = Target::named(address, self.name)?;
        if let Some(id) = &self.request_id {
            let path = format!("/requests/{}", encoded(id));
            let request: Request =
                if self.cancel { target.delete(&path)? } else { target.get(&path)? };
            return out.fields(&request);
        }
        let filters =
            [("state", self.state.map(|state| state.to_lowercase())), ("before", self.before)];
        let filters: String = filters
            .iter()
            .filter_map(|(name, value)| Some(format!("&{name}={}", encoded(value.as_ref()?))))
            .collect();
        let list: RequestList = target.get(&format!("/requests?limit={}{filters}", self.limit))?;
        let rows = list.requests.iter().map(|request| {
            [
                request.request_id.clone(),
                distance(request.created_at),
                request.source.to_string(),
                request.state.to_string(),
                request.delivery.to_string(),
                brief(&request.prompt),
                brief(
                    request.answer.as_ref().or(request.detail.as_ref()).map_or("", String::as_str),
                ),
            ]
        });
        out.table(
            &list,
            ["ID", "AGE", "SOURCE", "STATE", "DELIVERY", "PROMPT", "OUTCOME"],
            rows,
            "No requests.",
        )
    }
}
