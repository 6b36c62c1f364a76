//! The agents that the daemon knows, and how callers name them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::RwLock;

use super::Daemon;
use super::agent::{Agent, Standing};
use super::store::{agents, requests};
use crate::access::Caller;
use crate::http::{ApiError, ApiResult};

#[derive(Default)]
struct Index {
    by_id: BTreeMap<String, Arc<Agent>>,
    /// By lower-case name. A name is unique only within a repository.
    by_name: BTreeMap<String, Vec<Arc<Agent>>>,
}

impl Index {
    fn insert(&mut self, agent: Arc<Agent>) {
        let name = agent.standing().record.name.to_lowercase();
        self.by_name.entry(name).or_default().push(agent.clone());
        self.by_id.insert(agent.id.clone(), agent);
    }
}

#[derive(Default)]
pub struct Fleet(RwLock<Index>);

impl Fleet {
    /// Every agent, by name.
    pub fn all(&self) -> Vec<Arc<Agent>> {
        self.0.read().by_name.values().flatten().filter(|agent| agent.exists()).cloned().collect()
    }

    pub fn by_address(&self, address: &str) -> Option<Arc<Agent>> {
        let name = address.split(['.', '@']).next()?;
        let has_it =
            |agent: &&Arc<Agent>| agent.exists() && agent.standing().record.mail_address == address;
        self.0.read().by_name.get(name)?.iter().find(has_it).cloned()
    }

    pub fn resolve(&self, reference: &str) -> ApiResult<Arc<Agent>> {
        let (index, key) = (self.0.read(), reference.to_lowercase());
        let named = || index.by_name.get(&key).map(Vec::as_slice);
        match index.by_id.get(&key).map(std::slice::from_ref).or_else(named).unwrap_or_default() {
            [agent] if agent.exists() => Ok(agent.clone()),
            [] | [_] => Err(ApiError::not_found(
                "no_such_agent",
                format!("There is no agent `{reference}`. `houmao list` shows the agents."),
            )),
            several => {
                let detail = format!("Several agents are named `{reference}`. Use an id.");
                let mut error = ApiError::conflict("ambiguous_name", detail);
                error.problem.agent_ids = several.iter().map(|agent| agent.id.clone()).collect();
                Err(error)
            }
        }
    }

    /// The agent of this name, or else a new one that holds the name while it is launched.
    pub fn reserve(&self, name: &str, new: impl FnOnce() -> Arc<Agent>) -> Arc<Agent> {
        let mut index = self.0.write();
        let existing =
            index.by_name.get(&name.to_lowercase()).and_then(|named| named.first().cloned());
        existing.unwrap_or_else(|| {
            let agent = new();
            index.insert(agent.clone());
            agent
        })
    }

    pub fn forget(&self, id: &str) {
        let mut index = self.0.write();
        index.by_id.remove(id);
        index.by_name.retain(|_, named| {
            named.retain(|agent| agent.id != id);
            !named.is_empty()
        });
    }
}

impl Daemon {
    /// Takes up the stored agents. Each one's dispatcher then settles what was left half done.
    pub(super) async fn recover_fleet(self: &Arc<Self>) -> Result<()> {
        for stored in agents::all(&self.store.readers).await? {
            let agents::Stored { record, condition, last_turn, queued } = stored;
            if let Some(run) = &record.run {
                self.tokens.grant(run.token_digest.clone(), Caller::Agent(record.id.clone()));
            }
            let active = requests::active(&self.store.readers, &record.id).await?;
            let standing = Standing {
                record: record.into(),
                condition,
                last_turn,
                queued,
                active,
                worker: None,
            };
            self.fleet.0.write().insert(Agent::start(self, standing));
        }
        Ok(())
    }
}
