use std::io::{self, ErrorKind};
use std::path::Path;

use axum::Json;
use axum::http::StatusCode;
use houmao_api::memory::{
    Memo, MemoText, MemoryPaths, Page, PageAction, PageChanged, PageChoice, PageTree, ResolvedPage,
};
use tokio::task::block_in_place;
use utoipa_axum::routes;

use super::{AgentPath, Routes, State, Target};
use crate::authority::memory::{self, Folder, MEMO, page_path};
use crate::http::{ApiError, ApiResult, Body};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(memory_paths))
        .routes(routes!(read_memo, write_memo))
        .routes(routes!(append_memo))
        .routes(routes!(page_tree))
        .routes(routes!(resolve_page))
        .routes(routes!(read_page))
        .routes(routes!(write_page))
        .routes(routes!(append_page))
        .routes(routes!(delete_page))
}

fn on_disk<T>(name: &str, work: impl FnOnce() -> io::Result<T>) -> ApiResult<Json<T>> {
    block_in_place(work).map(Json).map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            ApiError::not_found("no_such_page", format!("There is no page `{name}`."))
        }
        ErrorKind::StorageFull => error.into(),
        _ => ApiError::new(
            StatusCode::BAD_REQUEST,
            "invalid_page",
            format!("`{name}` is refused: {error}."),
        ),
    })
}

/// Get where an agent's memory is
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/gateway/memory", tag = "memory", params(AgentPath),
    responses((status = OK, body = MemoryPaths)))]
async fn memory_paths(daemon: State, Target(agent): Target) -> Json<MemoryPaths> {
    Json(memory::paths(&daemon.state.agent(&agent.id)))
}

/// `change` is text, and whether to append it.
fn memo(
    daemon: State,
    Target(agent): Target,
    change: Option<(String, bool)>,
) -> ApiResult<Json<Memo>> {
    on_disk(MEMO, || {
        let (folder, file) = (Folder::memory(&daemon.state.agent(&agent.id))?, Path::new(MEMO));
        let (text, append) = change.unwrap_or((String::new(), true));
        if !(append && text.is_empty()) || folder.entry(file)?.kind.is_none() {
            folder.write(file, &text, append)?;
        }
        Ok(Memo { memo_file: folder.place(file).absolute_path, content: folder.read(file)? })
    })
}

/// Read the memo
#[utoipa::path(get, path = "/houmao/agents/{agent_ref}/gateway/memory/memo", tag = "memory", params(AgentPath),
    responses((status = OK, body = Memo)))]
async fn read_memo(daemon: State, agent: Target) -> ApiResult<Json<Memo>> {
    memo(daemon, agent, None)
}

/// Replace the memo
#[utoipa::path(put, path = "/houmao/agents/{agent_ref}/gateway/memory/memo", tag = "memory", params(AgentPath),
    request_body = MemoText, responses((status = OK, body = Memo)))]
async fn write_memo(
    daemon: State,
    agent: Target,
    Body(text): Body<MemoText>,
) -> ApiResult<Json<Memo>> {
    memo(daemon, agent, Some((text.content, false)))
}

/// Append to the memo, with no separator
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/memory/memo/append", tag = "memory", params(AgentPath),
    request_body = MemoText, responses((status = OK, body = Memo)))]
async fn append_memo(
    daemon: State,
    agent: Target,
    Body(text): Body<MemoText>,
) -> ApiResult<Json<Memo>> {
    memo(daemon, agent, Some((text.content, true)))
}

fn with_page<T>(
    daemon: State,
    Target(agent): Target,
    page: &PageChoice,
    work: impl FnOnce(&Folder, &Path) -> io::Result<T>,
) -> ApiResult<Json<T>> {
    on_disk(&page.path, || {
        work(&Folder::pages(&daemon.state.agent(&agent.id))?, &page_path(&page.path)?)
    })
}

/// List the pages under a path
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/memory/pages/tree", tag = "memory", params(AgentPath),
    request_body = PageChoice, responses((status = OK, body = PageTree)))]
async fn page_tree(
    daemon: State,
    agent: Target,
    Body(page): Body<PageChoice>,
) -> ApiResult<Json<PageTree>> {
    with_page(daemon, agent, &page, |pages, path| {
        Ok(PageTree {
            root: pages.path.display().to_string(),
            path: pages.place(path).path,
            entries: pages.tree(path)?,
        })
    })
}

/// Say where a page is, and whether it exists
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/memory/pages/resolve", tag = "memory", params(AgentPath),
    request_body = PageChoice, responses((status = OK, body = ResolvedPage)))]
async fn resolve_page(
    daemon: State,
    agent: Target,
    Body(page): Body<PageChoice>,
) -> ApiResult<Json<ResolvedPage>> {
    with_page(daemon, agent, &page, |pages, path| {
        pages.entry(path).map(|entry| ResolvedPage { exists: entry.kind.is_some(), entry })
    })
}

/// Read a page
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/memory/pages/read", tag = "memory", params(AgentPath),
    request_body = PageChoice, responses((status = OK, body = Page)))]
async fn read_page(
    daemon: State,
    agent: Target,
    Body(page): Body<PageChoice>,
) -> ApiResult<Json<Page>> {
    with_page(daemon, agent, &page, |pages, path| {
        Ok(Page { place: pages.place(path), content: pages.read(path)? })
    })
}

fn change_page(
    daemon: State,
    agent: Target,
    page: PageChoice,
    action: PageAction,
) -> ApiResult<Json<PageChanged>> {
    if page.content.is_none() != (action == PageAction::DeletePage) {
        return Err(ApiError::invalid(
            "invalid_body",
            "`write` and `append` need a `content`, and `delete` takes none.",
        ));
    }
    with_page(daemon, agent, &page, |pages, path| {
        let detail = match &page.content {
            Some(content) => {
                pages.write(path, content, action == PageAction::AppendPage).map(|()| "Written.")?
            }
            None => pages.delete(path).map(|()| "Deleted.")?,
        };
        Ok(PageChanged { action, place: pages.place(path), detail: detail.into() })
    })
}

/// Replace a page, creating its folders
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/memory/pages/write", tag = "memory", params(AgentPath),
    request_body = PageChoice, responses((status = OK, body = PageChanged)))]
async fn write_page(
    daemon: State,
    agent: Target,
    Body(page): Body<PageChoice>,
) -> ApiResult<Json<PageChanged>> {
    change_page(daemon, agent, page, PageAction::WritePage)
}

/// Append to a page, with no separator
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/memory/pages/append", tag = "memory", params(AgentPath),
    request_body = PageChoice, responses((status = OK, body = PageChanged)))]
async fn append_page(
    daemon: State,
    agent: Target,
    Body(page): Body<PageChoice>,
) -> ApiResult<Json<PageChanged>> {
    change_page(daemon, agent, page, PageAction::AppendPage)
}

/// Delete a page, or an empty folder
#[utoipa::path(post, path = "/houmao/agents/{agent_ref}/gateway/memory/pages/delete", tag = "memory", params(AgentPath),
    request_body = PageChoice, responses((status = OK, body = PageChanged)))]
async fn delete_page(
    daemon: State,
    agent: Target,
    Body(page): Body<PageChoice>,
) -> ApiResult<Json<PageChanged>> {
    change_page(daemon, agent, page, PageAction::DeletePage)
}
