//! A scripted model on loopback, so that the real agent CLIs run offline. Its log is the judge of
//! what reached a model. The newest prompt says how to answer:
//!
//! | Directive | Answer |
//! |---|---|
//! | none | `echo: ` and the first 200 characters of the prompt |
//! | `@@say TEXT` | the text, with `\n` for a newline |
//! | `@@hold` | nothing until [`Model::release`] |
//! | `@@stall` | the text, and the end of the stream only after [`Model::release`] |
//! | `@@run SHELL` | one shell tool call, then `ran: ` and its output |
//! | `@@fail CODE` | that HTTP status |
//! | `@@resets TIME` | makes that a usage limit, as Codex knows one, until a Unix time |
//! | `@@tokens N` | reports that many input tokens |

mod anthropic;
mod gemini;
mod responses;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use crate::eventually;

/// Text that the CLIs put into user messages by themselves.
static INJECTED: LazyLock<Regex> = LazyLock::new(|| {
    let tags = r"system-reminder|environment_context|user_instructions|turn_aborted|session_context|hook_context|local-command-\w+|command-name|bash-\w+";
    Regex::new(&format!(
        r"^\s*(<({tags})\b|\[?Request (interrupted|cancelled) by user|# AGENTS\.md instructions)"
    ))
    .unwrap()
});
const SUMMARIES: [&str; 2] =
    ["CRITICAL: Respond with TEXT ONLY", "You are performing a CONTEXT CHECKPOINT"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    System,
    User,
    Assistant,
    Tool,
}

/// A request, whatever its API.
#[derive(Default)]
struct Asked {
    items: Vec<(Role, String)>,
    /// Empty for a request of the CLI's own, such as for a title.
    tools: Vec<String>,
    model: String,
    effort: Option<String>,
}

#[derive(Default)]
struct Answer {
    serial: usize,
    model: String,
    text: String,
    call: Option<(&'static str, Value)>,
    input_tokens: u64,
}

trait Api: Sync {
    fn read(&self, body: &Value, path: &str) -> Asked;
    /// The events that open a stream, that carry the answer and that close it.
    fn stream(&self, answer: &Answer) -> [Vec<Value>; 3];
    fn whole(&self, answer: &Answer) -> Value;
}

/// A prompt that reached the model. Retries and the CLIs' own requests are not prompts.
#[derive(Debug, Clone)]
pub struct Heard {
    pub text: String,
    /// How many prompts the conversation has had, with this one.
    pub turn: usize,
    pub system: String,
    pub model: String,
    pub effort: Option<String>,
}

#[derive(Default)]
struct Log {
    prompts: Vec<Heard>,
    /// Conversations that failed. The same one again is a retry.
    failed: HashSet<Vec<(Role, String)>>,
    requests: usize,
    /// Directives for a prompt that has none of its own, by a part of that prompt.
    standing: Vec<(String, String)>,
}

struct Shared {
    log: Mutex<Log>,
    releases: Semaphore,
}

pub struct Model {
    pub url: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

impl Model {
    pub fn start() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Shared { log: Mutex::default(), releases: Semaphore::new(0) });
        let app = Router::new()
            .fallback(respond)
            .layer(DefaultBodyLimit::disable())
            .with_state(shared.clone());
        let listener =
            axum::serve::ListenerExt::tap_io(listener, |stream| stream.set_nodelay(true).unwrap());
        runtime.spawn(axum::serve(listener, app).into_future());
        Self { url, shared, _runtime: runtime }
    }

    pub fn heard(&self) -> Vec<Heard> {
        self.shared.log.lock().prompts.clone()
    }

    pub fn prompts(&self) -> Vec<String> {
        self.heard().into_iter().map(|heard| heard.text).collect()
    }

    /// Waits for a prompt that contains `text`.
    #[track_caller]
    pub fn hears(&self, text: &str) -> Heard {
        eventually(&format!("the prompt `{text}`"), || {
            self.heard().into_iter().find(|heard| heard.text.contains(text))
        })
    }

    pub fn on_hearing(&self, part: &str, directives: &str) {
        self.shared.log.lock().standing.push((part.into(), directives.into()));
    }

    /// Lets one held answer go on.
    pub fn release(&self) {
        self.shared.releases.add_permits(1);
    }
}

async fn respond(State(shared): State<Arc<Shared>>, uri: Uri, body: Bytes) -> Response {
    let api: &dyn Api = match uri.path().rsplit(['/', ':']).next() {
        Some("count_tokens" | "countTokens") => {
            return Json(json!({"input_tokens": 100, "totalTokens": 100})).into_response();
        }
        Some("messages") => &anthropic::Anthropic,
        Some("generateContent" | "streamGenerateContent") => &gemini::Gemini,
        Some("responses") => &responses::Responses,
        _ => {
            return (StatusCode::NOT_FOUND, Json(json!({"error": {"message": "not scripted"}})))
                .into_response();
        }
    };
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let (answer, script) = shared.log.lock().answer(api.read(&body, uri.path()));
    if let Some(status) = script.get("fail").map(|code| code.parse().unwrap()) {
        let kind = match status {
            400 => "invalid_request_error",
            401 => "authentication_error",
            429 => "rate_limit_error",
            _ => "api_error",
        };
        let mut error =
            json!({"error": {"type": kind, "code": status, "message": "scripted failure"}});
        if let Some(time) = script.get("resets") {
            error["error"] = json!({"type": "usage_limit_reached", "plan_type": "plus", "resets_at": time.parse::<u64>().unwrap()});
        }
        return (StatusCode::from_u16(status).unwrap(), Json(error)).into_response();
    }
    if body["stream"] != true && !uri.path().contains(":stream") {
        return Json(api.whole(&answer)).into_response();
    }
    let gates = [false, script.contains_key("hold"), script.contains_key("stall")];
    let parts =
        stream::iter(api.stream(&answer).into_iter().zip(gates)).then(move |(events, gated)| {
            let shared = shared.clone();
            async move {
                if gated {
                    shared.releases.acquire().await.unwrap().forget();
                }
                stream::iter(events)
            }
        });
    let events = parts.flatten().map(|data| {
        let event = data["type"].as_str().into_iter().fold(Event::default(), Event::event);
        Ok::<_, Infallible>(event.data(data.to_string()))
    });
    Sse::new(events).into_response()
}

impl Log {
    fn answer(
        &mut self,
        Asked { items, tools, model, effort }: Asked,
    ) -> (Answer, HashMap<String, String>) {
        let (system, mut talk): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|(role, _)| *role == Role::System);
        talk.retain(|(role, text)| *role != Role::User || !INJECTED.is_match(text));
        let prompts: Vec<_> =
            talk.iter().filter(|(role, _)| *role == Role::User).map(|(_, text)| text).collect();
        let prompt = prompts.last().map_or("", |prompt| prompt.as_str());
        self.requests += 1;
        let mut answer = Answer {
            serial: self.requests,
            model: model.clone(),
            input_tokens: 100,
            ..Answer::default()
        };

        let last = talk.last().filter(|(role, _)| *role != Role::Assistant && !tools.is_empty());
        let Some((role, result)) =
            last.filter(|_| !SUMMARIES.iter().any(|summary| prompt.starts_with(summary)))
        else {
            // One object that suits the CLIs' own title, routing and next-speaker requests.
            let own = json!({"title": "Scripted", "reasoning": "-", "next_speaker": "user", "model_choice": "flash", "complexity_reasoning": "-", "complexity_score": 1});
            return (Answer { text: own.to_string(), ..answer }, HashMap::new());
        };
        let standing = self.standing.iter().find(|(part, _)| prompt.contains(part));
        let script = directives(standing.map_or(prompt, |(_, directives)| directives));
        let said = script.get("say").map(|text| text.replace("\\n", "\n"));
        if *role == Role::Tool {
            return (
                Answer { text: said.unwrap_or(format!("ran: {}", result.trim())), ..answer },
                HashMap::new(),
            );
        }
        if !script.contains_key("fail") || self.failed.insert(talk.clone()) {
            let system = system.into_iter().map(|(_, text)| text + "\n").collect();
            self.prompts.push(Heard {
                text: prompt.into(),
                turn: prompts.len(),
                system,
                model,
                effort,
            });
        }
        answer.text = said.unwrap_or_else(|| format!("echo: {prompt:.200}"));
        answer.call = script.get("run").map(|command| shell_call(&tools, command));
        answer.input_tokens = script.get("tokens").map_or(100, |tokens| tokens.parse().unwrap());
        (answer, script)
    }
}

/// A directive's argument runs to the next directive or the end of its line.
fn directives(prompt: &str) -> HashMap<String, String> {
    let directives = prompt.lines().flat_map(|line| line.split("@@").skip(1));
    let split = directives.map(|directive| directive.split_once(' ').unwrap_or((directive, "")));
    split.map(|(name, argument)| (name.into(), argument.trim().into())).collect()
}

fn shell_call(tools: &[String], command: &str) -> (&'static str, Value) {
    let calls = [
        ("Bash", json!({"command": command})),
        ("run_shell_command", json!({"command": command})),
        ("bash", json!({"command": command, "description": "scripted"})),
        (
            "Execute",
            json!({"command": command, "summary": "-", "riskLevelReason": "-", "riskLevel": "medium"}),
        ),
        ("exec_command", json!({"cmd": command})),
        (
            "exec",
            format!("text((await tools.exec_command({})).output)", json!({"cmd": command})).into(),
        ),
    ];
    calls.into_iter().find(|(name, _)| tools.iter().any(|tool| tool == name)).expect("a shell tool")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text blocks of a message, in any of the APIs.
fn texts(content: &Value) -> Vec<String> {
    let blocks = list(content).iter().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).map(String::from).collect()
}
