//! The agents that the daemon knows, and how callers name them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::RwLock;

use super::Daemon;
use super::agent::{Agent, Standing};
use super::store::agents::{self, Record};
use super::store::requests;
use crate::access::Caller;
use crate::agent_files::key;
use crate::http::{ApiError, ApiResult};

#[derive(Default)]
struct Index {
    by_id: HashMap<String, Arc<Agent>>,
    by_address: HashMap<String, Arc<Agent>>,
    /// By lower-case name, and by file id. Each is unique only within a repository.
    by_name: BTreeMap<String, Vec<Arc<Agent>>>,
    by_file: HashMap<String, Vec<Arc<Agent>>>,
}

impl Index {
    fn insert(&mut self, agent: Arc<Agent>) {
        let record = agent.standing().record.clone();
        self.by_name.entry(record.name.to_lowercase()).or_default().push(agent.clone());
        if let Some(file_id) = &record.file_id {
            self.by_file.entry(key(file_id)).or_default().push(agent.clone());
        }
        self.by_address.insert(record.mail_address.clone(), agent.clone());
        self.by_id.insert(agent.id.clone(), agent);
    }

    fn remove(&mut self, id: &str) -> Option<Arc<Agent>> {
        self.by_name
            .values_mut()
            .chain(self.by_file.values_mut())
            .for_each(|named| named.retain(|agent| agent.id != id));
        self.by_name.retain(|_, named| !named.is_empty());
        self.by_address.retain(|_, agent| agent.id != id);
        self.by_id.remove(id)
    }
}

#[derive(Default)]
pub struct Fleet(RwLock<Index>);

fn is_in(agent: &Agent, repository: Option<&Path>) -> bool {
    agent.standing().record.repository.as_deref().map(Path::new) == repository
}

impl Fleet {
    /// Every agent, by name.
    pub fn all(&self) -> Vec<Arc<Agent>> {
        self.0.read().by_name.values().flatten().filter(|agent| agent.exists()).cloned().collect()
    }

    pub fn by_id(&self, id: &str) -> Option<Arc<Agent>> {
        self.0.read().by_id.get(id).filter(|agent| agent.exists()).cloned()
    }

    pub fn by_address(&self, address: &str) -> Option<Arc<Agent>> {
        self.0.read().by_address.get(address).filter(|agent| agent.exists()).cloned()
    }

    pub fn by_file(&self, repository: &Path, file_id: &str) -> Option<Arc<Agent>> {
        self.0
            .read()
            .by_file
            .get(&key(file_id))?
            .iter()
            .find(|agent| is_in(agent, Some(repository)))
            .cloned()
    }

    /// The agents of this name, and then those of this file id.
    fn candidates(&self, reference: &str) -> Vec<Arc<Agent>> {
        let index = self.0.read();
        let mut found: Vec<_> = index
            .by_name
            .get(&reference.to_lowercase())
            .into_iter()
            .flatten()
            .filter(|agent| agent.exists())
            .cloned()
            .collect();
        let by_file = index.by_file.get(&key(reference)).into_iter().flatten();
        found.extend(
            by_file
                .filter(|agent| {
                    agent.standing().record.name.to_lowercase() != reference.to_lowercase()
                })
                .cloned(),
        );
        found
    }

    pub fn within(&self, repository: &Path, reference: &str) -> Option<Arc<Agent>> {
        self.candidates(reference).into_iter().find(|agent| is_in(agent, Some(repository)))
    }

    pub fn resolve(&self, reference: &str) -> ApiResult<Arc<Agent>> {
        match self
            .by_id(&reference.to_lowercase())
            .map_or_else(|| self.candidates(reference), |agent| vec![agent])
            .as_slice()
        {
            [agent] => Ok(agent.clone()),
            [] => Err(ApiError::not_found(
                "no_such_agent",
                format!("There is no agent `{reference}`."),
            )),
            several => {
                let place = |agent: &Arc<Agent>| {
                    format!(
                        "{} ({})",
                        agent.id,
                        agent.standing().record.repository.as_deref().unwrap_or("from `launch`")
                    )
                };
                let places: Vec<_> = several.iter().map(place).collect();
                let mut error = ApiError::conflict(
                    "ambiguous_name",
                    format!(
                        "Several agents are named `{reference}`. Use an id: {}.",
                        places.join(", ")
                    ),
                );
                error.problem.agent_ids = several.iter().map(|agent| agent.id.clone()).collect();
                Err(error)
            }
        }
    }

    /// The agent that `record` describes, or else a new one that holds its place.
    pub fn reserve(&self, record: Record, start: impl FnOnce(Record) -> Arc<Agent>) -> Arc<Agent> {
        let mut index = self.0.write();
        let namesakes =
            record.file_id.as_ref().map_or(index.by_name.get(&record.name.to_lowercase()), |id| {
                index.by_file.get(&key(id))
            });
        let repository = record.repository.as_deref().map(Path::new);
        let existing =
            namesakes.into_iter().flatten().find(|agent| is_in(agent, repository)).cloned();
        existing.unwrap_or_else(|| {
            let agent = start(record);
            index.insert(agent.clone());
            agent
        })
    }

    /// After its name has changed.
    pub fn reindex(&self, id: &str) {
        let mut index = self.0.write();
        index.remove(id).into_iter().for_each(|agent| index.insert(agent));
    }

    pub fn forget(&self, id: &str) {
        self.0.write().remove(id);
    }
}

impl Daemon {
    /// Takes up the stored agents. Each one's dispatcher then settles what was left half done.
    pub(super) async fn recover_fleet(self: &Arc<Self>) -> Result<()> {
        for stored in agents::all(&self.store.readers).await? {
            let agents::Stored { record, condition, last_turn, care, tokens, queued } = stored;
            let mut active = Vec::new();
            if let Some(run) = &record.run {
                self.tokens.grant(run.token_digest.clone(), Caller::Agent(record.id.clone()));
                active = requests::active(&self.store.readers, &record.id).await?;
            }
            let standing = Standing {
                record: record.into(),
                condition,
                last_turn,
                care,
                tokens,
                queued,
                active,
                worker: None,
            };
            self.fleet.0.write().insert(Agent::start(self, standing));
        }
        Ok(())
    }
}
