//! `${NAME}` and `~`, as the caller's shell has them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use houmao_api::files::CallerVariables;
use regex::{Captures, Regex};
use serde_json::Value;

static BRACED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}").expect("a valid pattern"));
/// A heartbeat's `when` names a variable without braces.
static IN_A_CONDITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"when: *["']?\$([A-Za-z_][A-Za-z0-9_]*)"#).expect("a valid pattern")
});

pub fn named_in(text: &str) -> BTreeSet<String> {
    BRACED
        .captures_iter(text)
        .chain(IN_A_CONDITION.captures_iter(text))
        .map(|found| found[1].into())
        .collect()
}

#[derive(Clone)]
pub struct Context {
    pub root: PathBuf,
    /// What the caller passed, and `REPO_ROOT`.
    pub passed: BTreeMap<String, String>,
    is_the_callers: bool,
}

impl Context {
    pub fn new(root: &Path, variables: CallerVariables) -> Self {
        let is_the_callers = variables.is_some();
        let mut passed = variables.unwrap_or_default();
        passed.insert("REPO_ROOT".into(), root.display().to_string());
        Self { root: root.into(), passed, is_the_callers }
    }

    pub fn get(&self, name: &str) -> Option<String> {
        let is_ours_too = !self.is_the_callers || name == "HOME" || name == "PATH";
        self.passed.get(name).cloned().or_else(|| std::env::var(name).ok().filter(|_| is_ours_too))
    }

    /// An unknown name stays as it is written.
    pub fn expand(&self, text: &str) -> String {
        BRACED
            .replace_all(text, |found: &Captures| {
                self.get(&found[1]).unwrap_or_else(|| found[0].into())
            })
            .into()
    }

    pub fn expand_all(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.expand(text).into(),
            Value::Array(items) => items.iter().map(|item| self.expand_all(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, field)| (key.clone(), self.expand_all(field))).collect()
            }
            other => other.clone(),
        }
    }

    /// A relative path hangs off `base`.
    pub fn path(&self, text: &str, base: &Path) -> PathBuf {
        let path = PathBuf::from(self.expand(text.trim()));
        let in_home = path
            .strip_prefix("~")
            .ok()
            .and_then(|rest| Some(Path::new(&self.get("HOME")?).join(rest)));
        in_home.unwrap_or_else(|| base.join(path)).components().collect()
    }
}
