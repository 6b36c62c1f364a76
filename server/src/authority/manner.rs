//! Checking the conversation and the model that a prompt asks for.

use houmao_api::agent::Launch;
use houmao_api::gateway::{ChatMode, ChatSession, ExecutionOverride};

use super::Daemon;
use crate::http::{ApiError, ApiResult};
use crate::link::Manner;
use crate::provider::Provider;

impl Daemon {
    pub(super) fn check_manner(
        &self,
        launch: &Launch,
        chat_session: Option<ChatSession>,
        execution: Option<ExecutionOverride>,
    ) -> ApiResult<Manner> {
        if execution.is_some_and(|execution| execution.model.is_some()) {
            let detail = "A model or reasoning level can be chosen for a turn only on a headless agent, and this is a TUI agent.";
            return Err(ApiError::invalid("invalid_execution", detail));
        }
        let unsuitable = |detail: &str| Err(ApiError::invalid("invalid_chat_session", detail));
        match &chat_session {
            None | Some(ChatSession { mode: ChatMode::Auto, id: None }) => Ok(Manner::default()),
            Some(ChatSession { mode: ChatMode::New, id: None }) => {
                match Provider::named(&launch.tool)?.profile(&self.overrides)?.0.new_conversation {
                    Some(_) => Ok(Manner { chat_session }),
                    None => unsuitable("This tool has no command that begins a new conversation."),
                }
            }
            Some(_) => {
                unsuitable("The only `chat_session` that a TUI agent takes is `new`, with no `id`.")
            }
        }
    }
}
