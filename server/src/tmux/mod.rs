//! Everything that talks to tmux. Panes are addressed by id and checked by a tag of ours, since a
//! person can rename or move anything, and a new tmux server reuses ids.

mod control;
mod dialect;
mod fate;
mod greeting;
mod layout;
mod pane;
mod screen;
mod session;
mod wire;

use std::path::PathBuf;

pub use fate::Fate;
pub use layout::check_panes;
pub use pane::{Glance, Pane, PaneNews, PaneReader};
pub use screen::{Row, Screen};
use serde::{Deserialize, Serialize};
pub use session::{FoundPane, Tmux};

/// The pane option that holds the tag.
const TAG_OPTION: &str = "@houmao-pane";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PaneAddress {
    pub socket: PathBuf,
    pub session_name: String,
    pub pane_id: String,
    pub tag: String,
}
