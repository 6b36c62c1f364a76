use std::sync::Arc;

use axum::http::HeaderMap;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{Stream, StreamExt, stream};
use houmao_api::Timestamp;
use houmao_api::event::{Change, Event, EventQuery};
use tokio::sync::watch;
use utoipa_axum::routes;

use super::{Routes, State};
use crate::authority::Daemon;
use crate::authority::store::events;
use crate::http::{ApiError, ApiResult, Query};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(follow_events))
}

/// Follow changes to agents and requests
///
/// Server-sent events, named by their `kind`. Reconnect with `Last-Event-ID` to miss none. The
/// newest 100,000 are kept: an event named `gap` says that some are gone, and that the fleet should
/// be read again.
#[utoipa::path(get, path = "/houmao/events", tag = "events",
    params(EventQuery, ("Last-Event-ID" = Option<i64>, Header, description = "The last event received")),
    responses((status = OK, body = Event, content_type = "text/event-stream")))]
async fn follow_events(
    daemon: State,
    headers: HeaderMap,
    Query(query): Query<EventQuery>,
) -> ApiResult<Sse<impl Stream<Item = Result<sse::Event, axum::Error>>>> {
    let resumed =
        headers.get("last-event-id").map(|id| id.to_str().ok().and_then(|id| id.parse().ok()));
    let not_an_id =
        || ApiError::invalid("invalid_header", "Last-Event-ID is not the id of an event.");
    let after = resumed.map(|id| id.ok_or_else(not_an_id)).transpose()?.or(query.after);
    let agent_id = query
        .agent
        .map(|agent| daemon.fleet.resolve(&agent))
        .transpose()?
        .map(|agent| agent.id.clone());
    let commits = daemon.store.commits();
    let newest = events::newest_id(&daemon.store.readers).await?;

    // An id from the future is another database's.
    let is_foreign = after.is_some_and(|after| after > newest);
    let position = after.unwrap_or(newest - i64::from(query.last.unwrap_or(0))).clamp(0, newest);
    // An id at once lets a client resume even if it has had no event.
    let opening = if is_foreign {
        encode(&gap(position))
    } else {
        Ok(sse::Event::default().id(position.to_string()))
    };
    let follower = Follower {
        daemon: daemon.0,
        commits,
        position,
        agent_id,
        follows: query.follow.unwrap_or(true),
    };
    let pages = stream::unfold(follower, async |mut follower| {
        Some((follower.next_page().await?, follower))
    });
    Ok(Sse::new(stream::iter([opening]).chain(pages.flat_map(stream::iter)))
        .keep_alive(KeepAlive::default()))
}

fn gap(id: i64) -> Event {
    Event {
        id,
        at: Timestamp::now(),
        agent_id: String::new(),
        agent_name: String::new(),
        change: Change::Gap,
    }
}

fn encode(event: &Event) -> Result<sse::Event, axum::Error> {
    sse::Event::default()
        .id(event.id.to_string())
        .event(<&str>::from(&event.change))
        .json_data(event)
}

struct Follower {
    daemon: Arc<Daemon>,
    commits: watch::Receiver<()>,
    position: i64,
    agent_id: Option<String>,
    follows: bool,
}

impl Follower {
    async fn next_page(&mut self) -> Option<Vec<Result<sse::Event, axum::Error>>> {
        loop {
            self.commits.mark_unchanged();
            let page = events::after(&self.daemon.store.readers, self.position).await.ok()?;
            let (Some(first), Some(last)) = (page.first(), page.last()) else {
                self.follows.then_some(())?;
                self.daemon.shutdown.run_until_cancelled(self.commits.changed()).await?.ok()?;
                continue;
            };
            let gap = (first.id > self.position + 1).then(|| gap(first.id - 1));
            self.position = last.id;
            let wanted = page
                .iter()
                .filter(|event| self.agent_id.as_ref().is_none_or(|id| *id == event.agent_id));
            return Some(gap.iter().chain(wanted).map(encode).collect());
        }
    }
}
