//! Of neighbouring commands that shrink or drop the conversation, only the strongest need run.

use anyhow::Result;
use houmao_api::request::{Delivery, RequestKind, RequestState};
use sqlx::SqliteConnection;

use crate::authority::store::requests::{self, Claimed, Progress, Queue};
use crate::link::Ending;

/// Weakest first.
const CONTEXT_COMMANDS: [&str; 3] = ["/compact", "/clear", "/new"];

fn strength(text: &str) -> Option<usize> {
    CONTEXT_COMMANDS.iter().position(|command| *command == text.trim())
}

/// Claims the head of the queue, or the survivor of the run of commands there. Also returns the
/// ids of the requests that were coalesced into it.
pub async fn claim(
    database: &mut SqliteConnection,
    queue: &Queue,
) -> Result<Option<(Claimed, Vec<String>)>> {
    let Some(mut survivor) = requests::claim(database, queue).await? else { return Ok(None) };
    let mut coalesced = Vec::new();
    while let Some(strongest) =
        strength(&survivor.content.text).filter(|_| survivor.content.kind == RequestKind::Prompt)
        && let Some(next) =
            requests::next_text(database, queue).await?.as_deref().and_then(strength)
        && let Some(mut other) = requests::claim(database, queue).await?
    {
        if next >= strongest {
            std::mem::swap(&mut survivor, &mut other);
        }
        coalesced.push(other.active.id);
    }
    if strength(&survivor.content.text).is_some() {
        survivor.content.text = survivor.content.text.trim().into();
    }
    for id in &coalesced {
        let ending =
            Ending::new(RequestState::Coalesced, format!("{} stands for it.", survivor.active.id));
        requests::advance(database, &Progress::ended(id, ending, Delivery::None)).await?;
    }
    Ok(Some((survivor, coalesced)))
}
