//! Telling a crash from a person's quitting, and bringing the agent back.

use std::time::Duration;

use anyhow::{Result, anyhow};
use houmao_api::Timestamp;
use houmao_api::activity::{AgentState, Condition};
use houmao_api::agent::Launch;
use houmao_api::contract::LastTurn;

use super::{Dispatcher, condition};
use crate::authority::launch::{Plan, refused};
use crate::http::ApiResult;
use crate::process::Process;
use crate::provider::Provider;
use crate::tmux::Fate;

/// tmux closes its panes a moment before it ends.
const SERVER_EXIT: Duration = Duration::from_millis(500);
/// As a shell gives them: a clean exit, and Ctrl+C.
const STATUSES_OF_QUITTING: [i32; 2] = [0, 130];

impl Dispatcher {
    /// Plans what follows an exit before the exit is stored, so that nobody sees one without the other.
    pub(super) async fn examine_exit(
        &mut self,
        exited: &mut Condition,
        last_turn: &LastTurn,
    ) -> Result<()> {
        let record = self.record();
        let Some((run, pane)) = record.run.as_ref().zip(record.pane()).filter(|_| !record.adopted)
        else {
            return Ok(());
        };
        let has_crashed = match pane.fate(run.process.as_ref()).await {
            Fate::Ended { status: Some(status), .. } if STATUSES_OF_QUITTING.contains(&status) => {
                return Ok(());
            }
            Fate::Ended { last_words, .. } => {
                let (profile, _) =
                    Provider::named(&record.launch.tool)?.profile(&self.daemon.overrides)?;
                let was_resuming =
                    record.launch.resume.is_some() && last_turn.updated_at_utc.is_none();
                // A conversation that never had a turn, or has been deleted, cannot be resumed.
                let is_lost = was_resuming && profile.has_lost_the_conversation(&last_words);
                exited.conversation_id.take_if(|_| is_lost);
                !is_lost
            }
            Fate::Gone => match run.tmux_server.as_ref().and_then(Process::handle) {
                // Someone closed the pane.
                Some(server)
                    if tokio::time::timeout(SERVER_EXIT, server.ended()).await.is_err() =>
                {
                    return Ok(());
                }
                _ => false,
            },
        };
        let mut care = self.agent.standing().care.clone();
        care.plan_relaunch(Timestamp::now(), has_crashed);
        self.save_care(care).await
    }

    /// For a caller who waits for the agent, and so goes ahead of the fleet's line.
    pub async fn relaunch_now(&mut self) -> ApiResult<()> {
        if self.state() == AgentState::Exited {
            self.relaunch().await?;
        }
        Ok(())
    }

    pub(super) async fn relaunch(&mut self) -> Result<()> {
        let standing = self.agent.standing().clone();
        let resume = standing.condition.conversation_id.clone();
        let launch =
            Launch { resume: resume.clone(), keep_model: true, ..standing.record.launch.clone() };
        let started = match Plan::check(launch, &self.daemon.overrides) {
            Ok(plan) => self.start(plan, self.record()).await,
            Err(why) => Err(refused(why)),
        };
        self.daemon.counters.relaunches.inc();
        let Err(error) = started else { return Ok(()) };
        if self.state().is_running() && self.record().pane().is_some() {
            return Err(anyhow!(error.problem.detail));
        }
        let mut care = standing.care;
        care.plan_relaunch(Timestamp::now(), true);
        self.save_care(care).await?;
        let evidence =
            format!("it could not be relaunched: {}", error.problem.detail.trim_end_matches('.'));
        let failed =
            Condition { conversation_id: resume, ..condition(AgentState::Exited, evidence) };
        self.store(Vec::new(), Vec::new(), Some((failed, standing.last_turn))).await
    }
}
