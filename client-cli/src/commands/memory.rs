//! `houmao agents memory ...`

use std::path::PathBuf;

use anyhow::Result;
use houmao_api::memory::{
    Memo, MemoText, MemoryPaths, Page, PageChanged, PageChoice, PageTree, ResolvedPage,
};

use crate::daemon::Address;
use crate::input::text_from;
use crate::output::Output;
use crate::target::Selector;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    selector: Selector,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show where the memo and the pages are
    #[command(visible_alias = "status")]
    Path,
    /// The memo
    #[command(subcommand)]
    Memo(MemoCommand),
    /// List the pages
    Tree {
        #[arg(long, default_value = ".")]
        path: String,
    },
    /// Show where a page is, and whether it exists
    Resolve(Place),
    /// Print a page
    Read(Place),
    /// Replace a page
    Write(Writing),
    /// Append to a page
    Append(Writing),
    /// Delete a page, or an empty folder
    Delete(Place),
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum MemoCommand {
    /// Print it
    Show,
    /// Replace it
    Set(Content),
    /// Append to it, with no separator
    Append(Content),
}

#[derive(clap::Args)]
struct Place {
    /// Relative to the folder of pages
    #[arg(long)]
    path: String,
}

#[derive(clap::Args)]
struct Writing {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    content: Content,
}

#[derive(clap::Args)]
struct Content {
    /// The text; without this or --content-file it is read from a pipe
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    content: Option<String>,
    #[arg(long, value_name = "FILE", conflicts_with = "content")]
    content_file: Option<PathBuf>,
}

impl Content {
    fn read(self) -> Result<String> {
        text_from(self.content, self.content_file, "--content")
    }
}

impl Arguments {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let target = self.selector.resolve(address)?;
        let choice = |path, content| PageChoice { schema_version: None, path, content };
        let change = |verb: &str, page: PageChoice| {
            let changed: PageChanged =
                target.post(&format!("/gateway/memory/pages/{verb}"), page)?;
            out.say(&changed, &changed.detail)
        };
        let text = |content: Content| {
            content.read().map(|content| MemoText { schema_version: None, content })
        };
        match self.command {
            Command::Path => out.fields(&target.get::<MemoryPaths>("/gateway/memory")?),
            Command::Memo(MemoCommand::Show) => {
                let memo: Memo = target.get("/gateway/memory/memo")?;
                out.say(&memo, memo.content.strip_suffix('\n').unwrap_or(&memo.content))
            }
            Command::Memo(MemoCommand::Set(content)) => {
                out.say(&target.put::<Memo>("/gateway/memory/memo", text(content)?)?, "Written.")
            }
            Command::Memo(MemoCommand::Append(content)) => out.say(
                &target.post::<Memo>("/gateway/memory/memo/append", text(content)?)?,
                "Written.",
            ),
            Command::Tree { path } => {
                let tree: PageTree =
                    target.post("/gateway/memory/pages/tree", choice(path, None))?;
                let rows = tree.entries.iter().map(|entry| {
                    [
                        Some(entry.place.path.clone()),
                        entry.kind.map(|kind| kind.to_string()),
                        entry.size_bytes.map(|size| size.to_string()),
                    ]
                    .map(Option::unwrap_or_default)
                });
                out.table(&tree, ["PATH", "KIND", "BYTES"], rows, "No pages.")
            }
            Command::Resolve(Place { path }) => out.fields(
                &target
                    .post::<ResolvedPage>("/gateway/memory/pages/resolve", choice(path, None))?,
            ),
            Command::Read(Place { path }) => {
                let page: Page = target.post("/gateway/memory/pages/read", choice(path, None))?;
                out.say(&page, page.content.strip_suffix('\n').unwrap_or(&page.content))
            }
            Command::Write(Writing { place, content }) => {
                change("write", choice(place.path, Some(content.read()?)))
            }
            Command::Append(Writing { place, content }) => {
                change("append", choice(place.path, Some(content.read()?)))
            }
            Command::Delete(Place { path }) => change("delete", choice(path, None)),
        }
    }
}
