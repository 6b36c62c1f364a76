//! A turn's events and raw output, streamed from its files.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use houmao_api::turn::{Artifact, FollowQuery, TurnEvent, TurnEvents};
use serde::Deserialize;
use serde_json::json;
use tokio::fs::File;
use tokio::io::AsyncReadExt;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::turns::{TurnPath, find_turn};
use super::{AgentPath, Routes, State, Target};
use crate::authority::agent::Agent;
use crate::http::{ApiResult, Path, Query};

const CHUNK: usize = 256 << 10;
/// The runner tells nobody of each line, so a follower looks this often while the turn lasts.
const FOLLOW_PAUSE: Duration = Duration::from_millis(50);
/// `houmao-mgr` crashes on any other.
const PROVIDERS_OF_HOUMAO_MGR: [&str; 2] = ["claude", "codex"];

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(turn_events))
        .routes(routes!(turn_event_lines))
        .routes(routes!(turn_artifact))
}

/// A file that may not exist yet, in pieces that end where `whole` says that something does.
struct Reader {
    path: PathBuf,
    file: Option<File>,
    unsent: Vec<u8>,
    whole: fn(&[u8]) -> usize,
    /// The turn to wait for at the end of the file.
    following: Option<(Arc<Agent>, String)>,
}

impl Reader {
    fn new(path: PathBuf, whole: fn(&[u8]) -> usize) -> Self {
        Self { path, file: None, unsent: Vec::new(), whole, following: None }
    }

    async fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            let may_grow = self
                .following
                .as_ref()
                .is_some_and(|(agent, id)| agent.standing().active.iter().any(|it| it.id == *id));
            if self.file.is_none() && self.path.exists() {
                self.file = Some(File::open(&self.path).await?);
            }
            self.unsent.reserve(CHUNK);
            let count = if let Some(file) = &mut self.file {
                file.read_buf(&mut self.unsent).await?
            } else {
                0
            };
            match (self.whole)(&self.unsent) {
                0 if count > 0 => {}
                0 if may_grow => tokio::time::sleep(FOLLOW_PAUSE).await,
                0 => return Ok(None),
                end => {
                    let rest = self.unsent.split_off(end);
                    return Ok(Some(std::mem::replace(&mut self.unsent, rest)));
                }
            }
        }
    }

    fn pieces(self) -> impl Stream<Item = io::Result<Vec<u8>>> {
        stream::try_unfold(self, async |mut reader| {
            Ok(reader.next().await?.map(|piece| (piece, reader)))
        })
    }
}

fn whole_lines(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)
}

/// Up to a character that is cut short.
fn whole_characters(bytes: &[u8]) -> usize {
    let cut_short = |tail: &[u8]| {
        str::from_utf8(tail)
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len())
        .find(|start| cut_short(&bytes[*start..]))
        .unwrap_or(bytes.len())
}

/// The stored events with their turn's number, each written out by `write`.
fn events(
    reader: Reader,
    turn_index: u32,
    mut write: impl FnMut(TurnEvent, &mut Vec<u8>) -> serde_json::Result<()>,
) -> impl Stream<Item = io::Result<Vec<u8>>> {
    reader.pieces().map(move |lines| {
        let mut written = Vec::new();
        for event in serde_json::Deserializer::from_slice(&lines?).into_iter::<TurnEvent>() {
            write(TurnEvent { turn_index, ..event? }, &mut written)?;
        }
        Ok(written)
    })
}

fn respond(
    kind: &'static str,
    [opening, closing]: [String; 2],
    middle: impl Stream<Item = io::Result<Vec<u8>>> + Send + 'static,
) -> Response {
    let once = |text: String| stream::iter([Ok(Bytes::from(text))]);
    let body =
        Body::from_stream(once(opening).chain(middle.map_ok(Bytes::from)).chain(once(closing)));
    ([(header::CONTENT_TYPE, kind), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], body)
        .into_response()
}

/// Get a turn's canonical events so far
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/turns/{turn_id}/events", tag = "turns", params(AgentPath, TurnPath),
    responses((status = OK, body = TurnEvents)))]
async fn turn_events(
    daemon: State,
    Target(agent): Target,
    Path(path): Path<TurnPath>,
) -> ApiResult<Response> {
    let turn = find_turn(&daemon, &agent, &path.turn_id).await?;
    let reader = Reader::new(daemon.state.turn(&agent.id, &turn.turn_id).events(), whole_lines);
    let mut separator = None;
    let entries = events(reader, turn.turn_index, move |mut event, written| {
        event
            .payload
            .provider
            .take_if(|provider| !PROVIDERS_OF_HOUMAO_MGR.contains(&provider.as_str()));
        written.extend(separator.replace(b','));
        serde_json::to_writer(written, &event)
    });
    let opening = format!(
        r#"{{"tracked_agent_id":{},"turn_id":{},"entries":["#,
        json!(agent.id),
        json!(turn.turn_id)
    );
    Ok(respond("application/json", [opening, "]}".into()], entries))
}

/// Get or follow a turn's canonical events, one on each line
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/turns/{turn_id}/event-lines", tag = "turns",
    params(AgentPath, TurnPath, FollowQuery), responses((status = OK, body = TurnEvent, content_type = "application/x-ndjson")))]
async fn turn_event_lines(
    daemon: State,
    Target(agent): Target,
    Path(path): Path<TurnPath>,
    Query(query): Query<FollowQuery>,
) -> ApiResult<Response> {
    let turn = find_turn(&daemon, &agent, &path.turn_id).await?;
    let reader = Reader::new(daemon.state.turn(&agent.id, &turn.turn_id).events(), whole_lines);
    let reader = Reader { following: query.follow.then_some((agent, turn.turn_id)), ..reader };
    let lines = events(reader, turn.turn_index, |event, written| {
        serde_json::to_writer(&mut *written, &event).map(|()| written.push(b'\n'))
    });
    Ok(respond("application/x-ndjson", Default::default(), lines))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct ArtifactPath {
    turn_id: String,
    #[param(inline)]
    artifact: Artifact,
}

/// Get a turn's raw stdout or stderr
///
/// Byte for byte, or as one JSON string for a caller that accepts only `application/json`.
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/turns/{turn_id}/artifacts/{artifact}", tag = "turns",
    params(AgentPath, ArtifactPath), responses((status = OK, content((String = "text/plain"), (String = "application/json")))))]
async fn turn_artifact(
    daemon: State,
    Target(agent): Target,
    Path(path): Path<ArtifactPath>,
    headers: HeaderMap,
) -> ApiResult<Response> {
    let turn = find_turn(&daemon, &agent, &path.turn_id).await?;
    let file = daemon.state.turn(&agent.id, &turn.turn_id).artifact(path.artifact);
    if headers.get(header::ACCEPT).is_none_or(|accepted| accepted != "application/json") {
        return Ok(respond(
            "text/plain; charset=utf-8",
            Default::default(),
            Reader::new(file, <[u8]>::len).pieces(),
        ));
    }
    let escaped = Reader::new(file, whole_characters).pieces().map_ok(|piece| {
        let quoted = json!(String::from_utf8_lossy(&piece)).to_string();
        quoted[1..quoted.len() - 1].into()
    });
    Ok(respond("application/json", ["\"".into(), "\"".into()], escaped))
}
