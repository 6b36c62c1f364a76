//! Canonical events, into which each adapter translates the lines of its CLI's headless output.

use houmao_api::request::TokenUse;
use houmao_api::turn::EventKind;
use serde_json::{Value, json};

/// A canonical event before it has a time and a turn.
#[derive(Debug, PartialEq)]
pub struct Happening {
    pub kind: EventKind,
    pub message: String,
    pub data: Value,
}

/// How a CLI says that its turn ended.
#[derive(Default)]
pub struct Verdict {
    pub error: Option<String>,
    /// By default, what the assistant said last.
    pub answer: Option<String>,
    pub tokens: Option<TokenUse>,
    /// It called no model.
    pub did_nothing: bool,
}

/// A string's own text, the text of content blocks, or else JSON.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks
            .iter()
            .map(|block| text(block.get("text").unwrap_or(block)))
            .collect::<Vec<_>>()
            .join("\n"),
        other => other.to_string(),
    }
}

pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// The counts of Anthropic's API, whose `input_tokens` leaves the cache out.
pub fn anthropic_tokens(usage: &Value) -> TokenUse {
    let cached_input_tokens = count(&usage["cache_read_input_tokens"]);
    TokenUse {
        input_tokens: count(&usage["input_tokens"])
            + count(&usage["cache_creation_input_tokens"])
            + cached_input_tokens,
        cached_input_tokens,
        output_tokens: count(&usage["output_tokens"]),
        total_cost_usd: None,
    }
}

impl Happening {
    /// The message is never blank or long. `data` has the whole text.
    fn new(kind: EventKind, message: &str, data: Value) -> Self {
        let message = format!("{:.200}", message.trim());
        Self { kind, message: if message.is_empty() { kind.to_string() } else { message }, data }
    }

    pub fn said(kind: EventKind, words: &Value) -> Self {
        let words = text(words);
        Self::new(kind, &words, json!({"text": words}))
    }

    pub fn noted(kind: EventKind, summary: &Value) -> Self {
        Self::new(kind, &text(summary), json!({"summary": summary}))
    }

    pub fn session(id: &Value) -> Self {
        Self::new(EventKind::Session, &text(id), json!({"session_id": id}))
    }

    pub fn diagnostic(severity: &str, words: &str) -> Self {
        Self::new(EventKind::Diagnostic, words, json!({"severity": severity, "text": words}))
    }

    pub fn action(id: &Value, name: &Value, arguments: &Value) -> Self {
        let message =
            format!("{} {}", text(name), text(arguments.get("command").unwrap_or(arguments)));
        Self::new(
            EventKind::ActionRequest,
            &message,
            json!({"action_id": id, "name": name, "arguments": arguments}),
        )
    }

    pub fn result(id: &Value, failed: bool, output: &Value) -> Self {
        let (status, output) = (if failed { "failed" } else { "completed" }, text(output));
        Self::new(
            EventKind::ActionResult,
            &format!("{status} {output:.200}"),
            json!({"action_id": id, "status": status}),
        )
    }

    pub fn completion(Verdict { error, answer, tokens, did_nothing }: Verdict) -> Self {
        let status = if error.is_some() { "error" } else { "success" };
        let data = json!({"status": status, "usage": tokens, "result_text": answer, "error": error, "did_nothing": did_nothing});
        Self::new(EventKind::Completion, status, data)
    }
}
