//! A repository's agent files. They are read afresh at each use, and nothing here has state.

mod frontmatter;
pub mod jobs;
mod launch;
mod prompt;
mod schema;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use frontmatter::{fault, read_text};
use houmao_api::files::Fault;
pub use schema::Frontmatter;
pub use variables::Context;

pub const MAIN: &str = "main";

#[derive(Clone)]
pub struct AgentFile {
    /// Such as `EMP_0001`.
    pub file_id: String,
    pub name: String,
    /// `None` for a `main` that has no file.
    pub path: Option<PathBuf>,
    pub front: Frontmatter,
    body: String,
    pub variables: BTreeSet<String>,
}

/// `emp-0001` for `EMP_0001`: the key of all that is stored about it.
pub fn key(file_id: &str) -> String {
    file_id.to_lowercase().replace('_', "-")
}

impl AgentFile {
    fn read(file_id: &str, path: &Path) -> Result<Self, Fault> {
        let text = read_text(path)?;
        let (front, body) = frontmatter::split(&text)
            .ok_or_else(|| fault(path, Some(1), "it has no frontmatter between two `---` lines"))?;
        let front: Frontmatter = frontmatter::parse::<Option<_>>(path, front)?.unwrap_or_default();
        let name = if file_id == MAIN { Some(MAIN) } else { front.name.as_deref().map(str::trim) };
        let name = name.filter(|name| {
            !name.is_empty() && name.len() <= 200 && !name.contains(char::is_control)
        });
        let name = name
            .ok_or_else(|| {
                fault(path, Some(1), "it needs a `name`, on one line of up to 200 bytes")
            })?
            .into();
        Ok(Self {
            file_id: file_id.into(),
            name,
            path: Some(path.into()),
            variables: variables::named_in(&text),
            front,
            body: body.trim().into(),
        })
    }

    /// The first of its three places that has frontmatter, over the defaults.
    fn main(root: &Path) -> Result<Self, Fault> {
        let places =
            ["AGENTS.md", "agents/main.md", "agents/main/AGENTS.md"].map(|place| root.join(place));
        let place = places
            .iter()
            .find(|path| read_text(path).is_ok_and(|text| frontmatter::split(&text).is_some()));
        let bare = Self {
            file_id: MAIN.into(),
            name: MAIN.into(),
            path: None,
            front: Frontmatter::default(),
            body: String::new(),
            variables: BTreeSet::new(),
        };
        let mut main = place.map_or(Ok(bare), |path| Self::read(MAIN, path))?;
        (main.front.enabled, main.front.tmux) = (None, None);
        main.variables.extend(launch::MAIN_VARIABLES.map(String::from));
        Ok(main)
    }

    pub fn is_enabled(&self) -> bool {
        self.front.enabled != Some(false)
    }

    pub fn fault(&self, cause: impl Into<String>) -> Fault {
        fault(self.path.as_deref().unwrap_or(Path::new(MAIN)), None, cause)
    }
}

/// Each file id with its file, in order. The folder form wins over the flat one.
fn listed(root: &Path) -> BTreeMap<String, PathBuf> {
    let mut found = BTreeMap::new();
    for path in std::fs::read_dir(root.join("agents"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
    {
        let Some(name) = path
            .file_name()
            .and_then(|name| name.to_str())
            .filter(|name| key(name).starts_with("emp-"))
        else {
            continue;
        };
        match name.rsplit_once('.').filter(|(_, extension)| extension.eq_ignore_ascii_case("md")) {
            Some((file_id, _)) => drop(found.entry(file_id.to_owned()).or_insert(path.clone())),
            None => found.extend(
                Some((name.into(), path.join("AGENTS.md"))).filter(|(_, file)| file.is_file()),
            ),
        }
    }
    found
}

/// Every agent of a repository with its file id, `main` last.
pub fn read_all(root: &Path) -> Vec<(String, Result<AgentFile, Fault>)> {
    let files = listed(root)
        .into_iter()
        .map(|(file_id, path)| (file_id.clone(), AgentFile::read(&file_id, &path)));
    files.chain([(MAIN.into(), AgentFile::main(root))]).collect()
}

/// By its file id, in any spelling, or as a file in `agents/` that is not listed.
pub fn read_one(root: &Path, file_id: &str) -> Option<Result<AgentFile, Fault>> {
    if key(file_id) == MAIN {
        return Some(AgentFile::main(root));
    }
    let is_a_file_name = !file_id.contains('/') && !file_id.starts_with('.');
    let unlisted = [format!("{file_id}/AGENTS.md"), format!("{file_id}.md")]
        .map(|path| (file_id.to_owned(), root.join("agents").join(path)));
    let found = listed(root).into_iter().find(|(listed, _)| key(listed) == key(file_id));
    let (file_id, path) =
        found.or(unlisted.into_iter().find(|(_, path)| is_a_file_name && path.is_file()))?;
    Some(AgentFile::read(&file_id, &path))
}

/// By name, which beats a file id, or by the path of its file.
pub fn find(root: &Path, reference: &str) -> Option<Result<AgentFile, Fault>> {
    let named = || {
        read_all(root)
            .into_iter()
            .flat_map(|(_, file)| file)
            .find(|file| file.name.to_lowercase() == reference.to_lowercase())
    };
    let path = Path::new(reference.trim_end_matches("/AGENTS.md"));
    let file_id =
        path.file_name().and_then(|name| name.to_str()).map(|name| name.trim_end_matches(".md"));
    (key(reference) != MAIN).then(named).flatten().map(Ok).or_else(|| read_one(root, file_id?))
}
