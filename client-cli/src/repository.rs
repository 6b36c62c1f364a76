//! The repository that a command is run in, and the variables that its files need.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::daemon::variable;

/// `$REPO_ROOT`, else the git top level (of the superproject, in a submodule), else the nearest
/// folder that has agents and their tools, else the current one.
pub fn root() -> Option<PathBuf> {
    if let Some(named) = variable("REPO_ROOT").map(PathBuf::from) {
        let in_home =
            named.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        return std::path::absolute(in_home.unwrap_or(named)).ok();
    }
    let here = std::env::current_dir().ok()?;
    let is_a_submodule = |git: &Path| {
        git.is_file() && std::fs::read_to_string(git).is_ok_and(|link| link.contains("/modules/"))
    };
    let has_git =
        |folder: &&Path| folder.join(".git").exists() && !is_a_submodule(&folder.join(".git"));
    let has_agents = |folder: &&Path| {
        folder.join("agents").is_dir()
            && [".agent", ".agents", ".claude"].iter().any(|tools| folder.join(tools).is_dir())
    };
    Some(
        here.ancestors()
            .find(has_git)
            .or_else(|| here.ancestors().find(has_agents))
            .unwrap_or(&here)
            .into(),
    )
}

/// Our values of `names`, and of PATH and HOME. Nothing else of our environment is sent.
pub fn variables(names: impl IntoIterator<Item = String>) -> BTreeMap<String, String> {
    names
        .into_iter()
        .chain(["PATH".into(), "HOME".into()])
        .filter_map(|name| std::env::var(&name).ok().map(|value| (name, value)))
        .collect()
}
