//! Showing agents, and the one-word things done to them.

use std::collections::HashSet;

use anyhow::Result;
use houmao_api::activity::{Activity, AgentState, Fleet, Hold};
use houmao_api::contract::{AgentList, Done};
use houmao_api::files::{AgentFiles, CallerVariables, Definition};
use houmao_api::job::{JobKind, RunFilter};
use serde::Serialize;

use super::jobs;
use crate::daemon::Daemon;
use crate::output::{Output, distance};
use crate::target::Target;

const NO_AGENTS: &str = "No agents. Start one with `houmao launch NAME --tool claude`.";

fn agent_files(daemon: &Daemon) -> Result<AgentFiles> {
    if daemon.has_a_repository() {
        daemon.get("/houmao/agent-files")
    } else {
        Ok(AgentFiles::default())
    }
}

pub fn variables_of_all_files(daemon: &Daemon) -> Result<CallerVariables> {
    Ok(daemon.variables(agent_files(daemon)?.files.into_iter().flat_map(|file| file.variables)))
}

fn entry(file: &Definition) -> String {
    let heading = match file.state {
        state if state.is_running() => {
            format!("✅ Running {} (session: {}, {state})", file.name, file.tmux_session_name)
        }
        _ if file.enabled => format!("⭕ Stopped {}", file.name),
        _ => format!("⛔ Disabled {}", file.name),
    };
    let details = [
        ("Description", &file.description),
        ("Working Dir", &file.working_directory.clone().unwrap_or_default()),
        ("Skills", &file.skills.join(", ")),
    ];
    details
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .fold(heading, |text, (name, value)| format!("{text}\n   {name}: {value}"))
}

/// An agent's row in a table, which ends in two cells of the table's own.
pub fn row(agent: &Activity, one: String, other: String) -> [String; 8] {
    let condition = &agent.condition;
    let context = condition.context_left_percent.map_or("-".into(), |left| format!("{left}%"));
    [
        agent.agent_name.clone(),
        agent.tool.clone(),
        condition.state.to_string(),
        distance(condition.since),
        agent.queue_depth.to_string(),
        context,
        one,
        other,
    ]
}

/// The repository's agent files, and then every other agent.
pub fn list(daemon: &Daemon, only_running: bool, out: Output) -> Result<()> {
    let (mut fleet, AgentFiles { mut files, broken }) =
        (daemon.get::<Fleet>("/houmao/fleet")?, agent_files(daemon)?);
    fleet.agents.retain(|agent| !only_running || agent.condition.state.is_running());
    files.retain(|file| !only_running || file.state.is_running());
    if out == Output::Json {
        return out.say(
            &serde_json::json!({"agents": fleet.agents, "files": files, "broken": broken}),
            "",
        );
    }
    let entries: Vec<_> = files
        .iter()
        .map(entry)
        .chain(broken.iter().map(|fault| format!("❌ Broken {fault}")))
        .collect();
    let listed: HashSet<_> = files.iter().filter_map(|file| file.agent_id.as_ref()).collect();
    fleet.agents.retain(|agent| !listed.contains(&agent.agent_id));
    if !entries.is_empty() {
        out.say(
            &(),
            &format!(
                "📋 Agents:\n\n{}{}",
                entries.join("\n\n"),
                if fleet.agents.is_empty() { "" } else { "\n" }
            ),
        )?;
    }
    let rows = fleet.agents.iter().map(|agent| {
        let note = agent
            .condition
            .held_by
            .filter(|hold| matches!(hold, Hold::Dialog | Hold::Draft | Hold::Limit));
        row(
            agent,
            agent.tmux_session_name.clone().unwrap_or("-".into()),
            note.map_or("", Hold::explanation).into(),
        )
    });
    out.table(
        &fleet,
        ["NAME", "TOOL", "STATE", "FOR", "QUEUED", "CONTEXT", "SESSION", "NOTE"],
        rows,
        if entries.is_empty() { NO_AGENTS } else { "" },
    )
}

pub fn list_identities(daemon: &Daemon, out: Output) -> Result<()> {
    let list: AgentList = daemon.get("/houmao/agents")?;
    let rows = (list.agents.iter()).map(|it| {
        [&it.agent_name, &it.agent_id, &it.tool, &it.tmux_session_name].map(String::clone)
    });
    out.table(&list, ["NAME", "ID", "TOOL", "SESSION"], rows, NO_AGENTS)
}

pub fn status(target: &Target, out: Output) -> Result<()> {
    let activity: Activity = target.get("/activity")?;
    let Activity { agent_id, tool, working_directory, condition, queue_depth, .. } = &activity;
    let last_beat = RunFilter {
        agent: Some(agent_id.clone()),
        kind: Some(JobKind::Heartbeat),
        limit: Some(1),
        ..RunFilter::default()
    };
    let beats = activity
        .file_id
        .as_ref()
        .filter(|_| out != Output::Json)
        .map(|_| jobs::history(&target.daemon, &last_beat));
    let beat = beats.transpose()?.and_then(|mut found| found.runs.pop());
    let details = [
        ("for", Some(distance(condition.since))),
        ("queued", Some(queue_depth.to_string())),
        ("running", activity.active_request_id.clone()),
        ("context left", condition.context_left_percent.map(|left| format!("{left}%"))),
        (
            "heartbeat",
            beat.map(|run| format!("{}, {}", jobs::summary(&run), run.hb_id.unwrap_or_default())),
        ),
        ("file", activity.file_id.clone()),
        ("tool", Some(tool.clone())),
        ("directory", Some(working_directory.clone())),
        ("id", Some(agent_id.clone())),
        ("conversation", condition.conversation_id.clone()),
        ("watch", attach_command(&activity)),
    ];
    let details: String = details
        .iter()
        .filter_map(|(name, value)| Some(format!("\n  {name:14}{}", value.as_ref()?)))
        .collect();
    let prospects: String =
        super::why::prospects(&activity).iter().map(|it| format!("\n{it}")).collect();
    out.say(
        &activity,
        &format!("{}{prospects}{details}{}", headline(&activity), what_it_shows(&activity)),
    )
}

pub fn headline(Activity { agent_name, condition, .. }: &Activity) -> String {
    let verb = if condition.state == AgentState::Exited { "has" } else { "is" };
    format!("{agent_name} {verb} {}: {}.", condition.state, condition.evidence)
}

/// The dialog or screen that a person has to see, as a paragraph of its own.
pub fn what_it_shows(Activity { agent_name, condition, .. }: &Activity) -> String {
    let quoted = |text: &str| text.lines().map(|line| format!("\n  │ {line}")).collect::<String>();
    let Some(dialog) = &condition.dialog else {
        return (condition.limit.as_ref().map(|limit| &limit.text).or(condition.screen.as_ref()))
            .map_or(String::new(), |screen| format!("\n{}", quoted(screen)));
    };
    let choices: String = (1..)
        .zip(&dialog.choices)
        .map(|(number, words)| format!("\n  {number}  {words}"))
        .collect();
    let choice = if choices.is_empty() { "TEXT" } else { "NUMBER" };
    format!(
        "\n{}\n\nAnswer with `houmao answer {agent_name} {choice}`, or `escape` to dismiss it.{choices}",
        quoted(&dialog.text)
    )
}

pub fn attach_command(activity: &Activity) -> Option<String> {
    let (session, socket) = (activity.tmux_session_name.as_ref()?, activity.tmux_socket.as_ref()?);
    Some(match socket.rsplit('/').next()? {
        "default" => format!("tmux attach -t {session}"),
        name => format!("tmux -L {name} attach -t {session}"),
    })
}

pub fn act(target: &Target, route: &str, body: impl Serialize, out: Output) -> Result<()> {
    let done: Done = target.post(route, body)?;
    out.say(&done, &done.detail)
}

pub fn remove(target: &Target, force: bool, out: Output) -> Result<()> {
    let done: Done = target.delete(&format!("?force={force}"))?;
    out.say(&done, &done.detail)
}
