//! Checking the conversation and the model that a prompt asks for.

use anyhow::{Context, Result, ensure};
use houmao_api::agent::Launch;
use houmao_api::gateway::{ChatMode, ChatSession, ExecutionOverride, ModelChoice};

use super::Daemon;
use super::launch::environment;
use crate::http::{ApiError, ApiResult};
use crate::link::Manner;
use crate::provider::Provider;

/// A value that a CLI cannot take for an option.
pub fn is_a_word(text: &str) -> bool {
    (1..=256).contains(&text.len())
        && !text.starts_with('-')
        && !text.contains(|c: char| c.is_control() || c.is_whitespace())
}

impl Daemon {
    /// What is not asked for is as the agent was launched.
    pub(super) fn check_manner(
        &self,
        launch: &Launch,
        chat_session: Option<ChatSession>,
        execution: Option<ExecutionOverride>,
    ) -> ApiResult<Manner> {
        let chat_session =
            chat_session.filter(|session| session.mode != ChatMode::Auto || session.id.is_some());
        if let Some(session) = &chat_session {
            self.check_chat_session(launch, session)
                .map_err(|why| ApiError::invalid("invalid_chat_session", format!("{why:#}")))?;
        }
        let manner = self.check_model(launch, execution.and_then(|execution| execution.model));
        Ok(Manner {
            chat_session,
            ..manner.map_err(|why| ApiError::invalid("invalid_execution", format!("{why:#}")))?
        })
    }

    fn check_chat_session(
        &self,
        launch: &Launch,
        ChatSession { mode, id }: &ChatSession,
    ) -> Result<()> {
        let profile = || anyhow::Ok(Provider::named(&launch.tool)?.profile(&self.overrides)?.0);
        if !launch.is_headless() {
            ensure!(
                *mode == ChatMode::New && id.is_none(),
                "The only `chat_session` that a TUI agent takes is `new`, with no `id`."
            );
            ensure!(
                profile()?.new_conversation.is_some(),
                "This tool has no command that begins a new conversation."
            );
        }
        ensure!(
            id.is_some() == (*mode == ChatMode::Exact),
            "A `chat_session` has an `id` if its mode is `exact`, and otherwise none."
        );
        ensure!(id.as_deref().is_none_or(is_a_word), "That is not the id of a conversation.");
        if *mode == ChatMode::ToolLastOrNew {
            profile()?
                .headless
                .and_then(|rules| rules.resume_latest)
                .context("This tool cannot continue its latest conversation without an id.")?;
        }
        Ok(())
    }

    fn check_model(&self, launch: &Launch, choice: Option<ModelChoice>) -> Result<Manner> {
        if !launch.is_headless() {
            ensure!(
                choice.is_none(),
                "A model or reasoning level can be chosen for a turn only on a headless agent, and this is a TUI agent."
            );
            return Ok(Manner::default());
        }
        let is_overridden = choice.is_some();
        let (name, level) = choice
            .map_or((None, None), |choice| (choice.name, choice.reasoning.map(|it| it.level)));
        ensure!(name.as_deref().is_none_or(is_a_word), "That is not the name of a model.");
        let (mut manner, level) = (
            Manner { model: name.or(launch.model.clone()), ..Manner::default() },
            level.or(launch.reasoning_level),
        );
        if !is_overridden && level.is_none() {
            return Ok(manner);
        }
        let provider = Provider::named(&launch.tool)?;
        let rules = provider
            .profile(&self.overrides)?
            .0
            .headless
            .context("This tool has no headless mode.")?;
        let usual = launch.model.clone().or_else(|| {
            provider.adapter.usual_model(&environment(launch), launch.working_directory.as_ref())
        });
        manner.effort = level
            .map(|level| rules.effort(manner.model.as_deref().or(usual.as_deref()), level))
            .transpose()?;
        if rules.keeps_model && is_overridden {
            let stuck = "This tool would keep the choice for later turns, and its configuration names no model to go back to. Launch the agent with `--model`.";
            ensure!(usual.is_some(), stuck);
            manner.usual_model = usual;
        }
        Ok(manner)
    }
}
