//! An agent's memo and pages: plain files, which it can also edit itself. Everything is opened
//! through a handle on its folder, so that no path or link leads out.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};
use houmao_api::MAX_BODY_BYTES;
use houmao_api::memory::{EntryKind, MemoryPaths, PageEntry, PagePlace};

const MEMORY: &str = "memory";
pub const MEMO: &str = "houmao-memo.md";
const PAGES: &str = "pages";
const MOST_ENTRIES: usize = 100_000;

pub fn paths(agent_folder: &Path) -> MemoryPaths {
    let text = |path: PathBuf| path.display().to_string();
    let root = agent_folder.join(MEMORY);
    MemoryPaths {
        memo_file: text(root.join(MEMO)),
        pages_dir: text(root.join(PAGES)),
        memory_root: text(root),
    }
}

pub struct Folder {
    handle: Dir,
    pub path: PathBuf,
}

fn refusal(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, why.into())
}

/// A page's path without `.`, which is empty for the folder itself.
pub fn page_path(given: &str) -> io::Result<PathBuf> {
    let parts = Path::new(given.trim()).components().filter(|part| *part != Component::CurDir);
    parts
        .map(|part| {
            matches!(part, Component::Normal(_))
                .then_some(part)
                .ok_or_else(|| refusal("it leaves the folder `pages`"))
        })
        .collect()
}

impl Folder {
    pub fn memory(agent_folder: &Path) -> io::Result<Self> {
        Self {
            handle: Dir::open_ambient_dir(agent_folder, cap_std::ambient_authority())?,
            path: agent_folder.into(),
        }
        .inner(MEMORY)
    }

    pub fn pages(agent_folder: &Path) -> io::Result<Self> {
        Self::memory(agent_folder)?.inner(PAGES)
    }

    fn inner(self, name: &str) -> io::Result<Self> {
        if self.handle.symlink_metadata(name).is_ok_and(|entry| entry.is_symlink()) {
            return Err(refusal(format!("`{name}` is a link")));
        }
        self.handle.create_dir_all(name)?;
        Ok(Self { handle: self.handle.open_dir(name)?, path: self.path.join(name) })
    }

    /// The size of the file at `path`, or 0 if there is nothing. A pipe would block its reader.
    fn size(&self, path: &Path) -> io::Result<usize> {
        match self.handle.metadata(Path::new(".").join(path)) {
            Ok(file) if file.is_file() => Ok(file.len() as usize),
            Ok(_) => Err(refusal("it is not a file")),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
            Err(error) => Err(error),
        }
    }

    fn check_size(bytes: usize) -> io::Result<()> {
        (bytes <= MAX_BODY_BYTES)
            .then_some(())
            .ok_or_else(|| refusal(format!("a file here has a limit of {MAX_BODY_BYTES} bytes")))
    }

    pub fn read(&self, path: &Path) -> io::Result<String> {
        Self::check_size(self.size(path)?)?;
        let mut text = String::new();
        self.handle.open(path)?.read_to_string(&mut text).map(|_| text)
    }

    /// Returns when it is on disk. A file is replaced whole or not at all.
    pub fn write(&self, path: &Path, content: &str, append: bool) -> io::Result<()> {
        Self::check_size(self.size(path)? * usize::from(append) + content.len())?;
        self.handle.create_dir_all(Path::new(".").join(path.parent().unwrap_or(path)))?;
        let draft = if append {
            path.into()
        } else {
            path.with_file_name(format!(".{}", uuid::Uuid::new_v4()))
        };
        let mut file =
            self.handle.open_with(&draft, OpenOptions::new().create(true).append(true))?;
        file.write_all(content.as_bytes())?;
        file.sync_all()?;
        self.handle.rename(draft, &self.handle, path)
    }

    /// A link is deleted itself, and a folder only if it is empty.
    pub fn delete(&self, path: &Path) -> io::Result<()> {
        if self.handle.symlink_metadata(path)?.is_dir() {
            self.handle.remove_dir(path)
        } else {
            self.handle.remove_file(path)
        }
    }

    pub fn place(&self, path: &Path) -> PagePlace {
        let shown =
            if path.as_os_str().is_empty() { ".".into() } else { path.display().to_string() };
        PagePlace {
            relative_link: format!("{PAGES}/{shown}"),
            absolute_path: self.path.join(path).display().to_string(),
            path: shown,
        }
    }

    /// Its `kind` is `None` if there is nothing at `path`.
    pub fn entry(&self, path: &Path) -> io::Result<PageEntry> {
        let (kind, size_bytes) = match self.handle.symlink_metadata(Path::new(".").join(path)) {
            Ok(file) if file.is_file() => (Some(EntryKind::File), Some(file.len())),
            Ok(other) if other.is_dir() => (Some(EntryKind::Directory), None),
            Ok(other) => {
                (Some(if other.is_symlink() { EntryKind::Symlink } else { EntryKind::Other }), None)
            }
            Err(error) if error.kind() == ErrorKind::NotFound => (None, None),
            Err(error) => return Err(error),
        };
        Ok(PageEntry { place: self.place(path), kind, size_bytes })
    }

    /// Everything under `path`, in order. Links are listed and not followed.
    pub fn tree(&self, path: &Path) -> io::Result<Vec<PageEntry>> {
        let (mut entries, mut folders) = (Vec::new(), vec![path.to_owned()]);
        while let Some(folder) = folders.pop() {
            for child in self.handle.read_dir(Path::new(".").join(&folder))? {
                let path = folder.join(child?.file_name());
                let entry = self.entry(&path)?;
                folders.extend((entry.kind == Some(EntryKind::Directory)).then_some(path));
                entries.extend(entry.kind.is_some().then_some(entry));
                (entries.len() <= MOST_ENTRIES)
                    .then_some(())
                    .ok_or_else(|| refusal(format!("it has over {MOST_ENTRIES} entries")))?;
            }
        }
        entries.sort_by(|one, other| one.place.path.cmp(&other.place.path));
        Ok(entries)
    }
}
