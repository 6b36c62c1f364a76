//! Hearing of edits to a synced repository's agent files.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use inotify::{EventMask, EventStream, Inotify, WatchDescriptor, WatchMask, Watches};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::authority::Daemon;

/// An editor or a checkout changes files in several steps.
const SETTLING: Duration = Duration::from_millis(100);

/// The repository of each watched folder, and whether the folder is its root.
type Folders = Arc<Mutex<HashMap<WatchDescriptor, (PathBuf, bool)>>>;

pub struct Watcher {
    watches: Watches,
    folders: Folders,
}

impl Watcher {
    /// Watching a folder twice is harmless.
    pub fn watch(watcher: &mut Option<Self>, daemon: &Arc<Daemon>, root: &Path) -> Result<()> {
        let watcher = match watcher {
            Some(watcher) => watcher,
            None => {
                let (inotify, folders) =
                    (Inotify::init().context("Cannot watch files")?, Folders::default());
                let watches = inotify.watches();
                tokio::spawn(listen(
                    daemon.clone(),
                    inotify.into_event_stream(vec![0; 4096])?,
                    folders.clone(),
                ));
                watcher.insert(Self { watches, folders })
            }
        };
        let below = std::fs::read_dir(root.join("agents"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let changes =
            WatchMask::CLOSE_WRITE | WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE;
        for folder in
            [root.into(), root.join("agents")].into_iter().chain(below).filter(|path| path.is_dir())
        {
            let watch = watcher
                .watches
                .add(&folder, changes)
                .with_context(|| format!("Cannot watch {}", folder.display()))?;
            watcher.folders.lock().insert(watch, (root.into(), folder == root));
        }
        Ok(())
    }
}

async fn listen(daemon: Arc<Daemon>, mut events: EventStream<Vec<u8>>, folders: Folders) {
    let (mut edited, mut settled_at) = (BTreeSet::<PathBuf>::new(), Instant::now());
    loop {
        let next = if edited.is_empty() {
            Ok(events.next().await)
        } else {
            timeout_at(settled_at, events.next()).await
        };
        let event = match next {
            Ok(Some(Ok(event))) => event,
            Ok(_) => return tracing::error!("agent files are no longer watched"),
            Err(_) => {
                for root in std::mem::take(&mut edited) {
                    daemon.follow_files(&root).await;
                }
                continue;
            }
        };
        if edited.is_empty() {
            settled_at = Instant::now() + SETTLING;
        }
        let (name, folders) =
            (event.name.unwrap_or_default().to_string_lossy().to_lowercase(), folders.lock());
        let matters = |(_, is_root): &&(PathBuf, bool)| match is_root {
            true => name == "agents" || name == "agents.md",
            false => {
                name.starts_with("emp") || ["main", "main.md", "agents.md"].contains(&name.as_str())
            }
        };
        edited.extend(folders.get(&event.wd).filter(matters).map(|(root, _)| root.clone()));
        if event.mask.contains(EventMask::Q_OVERFLOW) {
            edited.extend(folders.values().map(|(root, _)| root.clone()));
        }
    }
}
