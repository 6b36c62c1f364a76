//! An agent's memo and pages, in the shapes that `houmao-mgr` knows.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct MemoryPaths {
    pub memory_root: String,
    pub memo_file: String,
    pub pages_dir: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Memo {
    pub memo_file: String,
    pub content: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MemoText {
    pub schema_version: Option<u32>,
    pub content: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PageChoice {
    pub schema_version: Option<u32>,
    /// Relative to `pages/`.
    #[serde(default)]
    pub path: String,
    /// For `write` and `append`.
    pub content: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PagePlace {
    pub path: String,
    /// As the memo would link to it.
    pub relative_link: String,
    pub absolute_path: String,
}

words! {
    pub enum EntryKind {
        File,
        Directory,
        Symlink,
        Other,
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PageEntry {
    #[serde(flatten)]
    pub place: PagePlace,
    pub kind: Option<EntryKind>,
    pub size_bytes: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ResolvedPage {
    #[serde(flatten)]
    pub entry: PageEntry,
    pub exists: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PageTree {
    pub root: String,
    pub path: String,
    pub entries: Vec<PageEntry>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Page {
    #[serde(flatten)]
    pub place: PagePlace,
    pub content: String,
}

words! {
    pub enum PageAction {
        WritePage,
        AppendPage,
        DeletePage,
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PageChanged {
    pub action: PageAction,
    #[serde(flatten)]
    pub place: PagePlace,
    pub detail: String,
}
