//! `houmao report`: the morning's summary, with what needs a person first.

use anyhow::Result;
use houmao_api::activity::AgentState;
use houmao_api::report::{AgentReport, Report};
use houmao_api::request::TokenUse;

use super::fleet::headline;
use super::why::prospects;
use crate::daemon::{Daemon, encoded};
use crate::output::{Output, brief, count, local_time};

fn cost(tokens: TokenUse) -> String {
    tokens.total_cost_usd.map_or("-".into(), |cost| format!("${cost:.2}"))
}

fn section(heading: &str, lines: impl Iterator<Item = String>) -> String {
    let lines: String = lines.map(|line| format!("\n  {line}")).collect();
    if lines.is_empty() { lines } else { format!("\n{heading}{lines}\n") }
}

pub fn run(daemon: &Daemon, since: &str, out: Output) -> Result<()> {
    let report: Report = daemon.get(&format!("/houmao/report?since={}", encoded(since)))?;
    if out == Output::Json {
        return out.say(&report, "");
    }
    let Report { since, agents, failures, troubled_runs, alerts } = &report;
    let total =
        agents.iter().map(|agent| agent.tally.tokens).fold(TokenUse::default(), TokenUse::plus);
    let sum = |part: fn(&AgentReport) -> u32| agents.iter().map(part).sum::<u32>();
    let troubled = agents.iter().map(|agent| &agent.activity).filter(|it| {
        !it.outlook.alerts.is_empty()
            || (it.condition.state == AgentState::Exited && it.queue_depth > 0)
    });
    let needs = section(
        "Needs you",
        troubled.map(|it| format!("{} {}", headline(it), prospects(it).join(" "))),
    );
    let summary = format!(
        "Since {}: {} completed, {} failed, {} missed, {} still queued; {} tokens{}.\n{}",
        local_time(*since),
        sum(|it| it.tally.completed),
        sum(|it| it.tally.failed),
        sum(|it| it.tally.missed),
        sum(|it| it.activity.queue_depth),
        count(total.input_tokens + total.output_tokens),
        total.total_cost_usd.map_or(String::new(), |_| format!(", {}", cost(total))),
        if needs.is_empty() { "Nothing needs you.\n" } else { &needs },
    );
    out.say(&(), &summary)?;
    let rows = agents.iter().map(|AgentReport { activity, tally }| {
        let [completed, failed, interrupted, not_run, missed, queued] = [
            tally.completed,
            tally.failed,
            tally.interrupted,
            tally.not_run,
            tally.missed,
            activity.queue_depth,
        ]
        .map(|it| it.to_string());
        let (name, state) = (activity.agent_name.clone(), activity.condition.state.to_string());
        [
            name,
            state,
            completed,
            failed,
            interrupted,
            not_run,
            missed,
            queued,
            count(tally.tokens.input_tokens),
            count(tally.tokens.output_tokens),
            cost(tally.tokens),
        ]
    });
    let headings = [
        "AGENT",
        "STATE",
        "DONE",
        "FAILED",
        "CUT SHORT",
        "NOT RUN",
        "MISSED",
        "QUEUED",
        "IN",
        "OUT",
        "COST",
    ];
    out.table(&(), headings, rows, "")?;

    let first_line = |text: &Option<String>| {
        text.iter().flat_map(|text| text.lines()).next().unwrap_or_default().to_owned()
    };
    let failures = failures.iter().map(|request| {
        let agent = agents.iter().find(|agent| agent.activity.agent_id == request.agent_id);
        let (name, at) = (
            agent.map_or("", |it| &it.activity.agent_name),
            local_time(request.ended_at.unwrap_or_default()),
        );
        format!(
            "{at}  {name}  {}  {}\n    {}",
            request.request_id,
            brief(&request.prompt),
            first_line(&request.detail)
        )
    });
    let runs = troubled_runs.iter().map(|run| {
        format!(
            "{}  {}  {} {}: {}",
            local_time(run.slot.unwrap_or(run.started_at)),
            run.agent_name,
            run.job,
            run.state,
            first_line(&run.detail)
        )
    });
    let alerts = alerts.iter().map(|alert| {
        format!("{}  {} {}", local_time(alert.at), alert.agent_name, alert.cause.headline())
    });
    let lists =
        [section("Failed", failures), section("Jobs in trouble", runs), section("Alerts", alerts)];
    out.say(&(), lists.concat().trim_end())
}
