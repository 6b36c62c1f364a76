//! `houmao why`: an agent's state, the evidence, and what each of its requests waits for.

use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::activity::{Activity, AgentState};
use houmao_api::request::{Request, RequestList, RequestState};

use super::fleet::{headline, what_it_shows};
use crate::output::{Output, brief, distance, local_time};
use crate::target::Target;

const LISTED: usize = 20;

/// What happens next with no help, and what needs some, a sentence each.
pub fn prospects(activity: &Activity) -> Vec<String> {
    let Activity { agent_name: name, outlook, condition, .. } = activity;
    let plans = [
        (outlook.relaunch_at, "It will be relaunched"),
        (outlook.resume_at, "It will be told to carry on"),
        (outlook.paused_until, "Its automatic work will go on"),
    ];
    let plans = plans.into_iter().filter_map(|(time, plan)| {
        Some(match time? {
            time if time <= Timestamp::now() => format!("{plan} when its turn comes."),
            time => format!(
                "{plan} in {}, at {}, or now with `houmao resume {name}`.",
                distance(time),
                local_time(time)
            ),
        })
    });
    let has_quit = condition.state == AgentState::Exited && outlook.relaunch_at.is_none();
    let quit = has_quit.then(|| format!("It stays so until `houmao start {name}`."));
    outlook
        .alerts
        .iter()
        .map(|cause| format!("It {}.", cause.headline()))
        .chain(plans)
        .chain(quit)
        .collect()
}

fn line(request: &Request) -> String {
    let Request { request_id, source, state, created_at, .. } = request;
    let detail = request.detail.as_deref().unwrap_or("The agent has it.");
    format!(
        "\n  {request_id}  {source}, {state}, {} old: {}\n    {detail}",
        distance(*created_at),
        brief(&request.prompt)
    )
}

pub fn run(target: &Target, out: Output) -> Result<()> {
    let activity: Activity = target.get("/activity")?;
    let list = |query: String| {
        target.get(&format!("/requests?{query}")).map(|list: RequestList| list.requests)
    };
    let mut waiting = Vec::new();
    for state in [RequestState::Running, RequestState::Delivering, RequestState::Queued] {
        waiting.extend(list(format!("state={state}&limit={LISTED}"))?.into_iter().rev());
    }
    let last_failure = list("state=failed&limit=1".into())?.pop();

    let mut text = format!("{} For {}.", headline(&activity), distance(activity.condition.since));
    text += &String::from_iter(prospects(&activity).iter().map(|sentence| format!("\n{sentence}")));
    text += &what_it_shows(&activity);
    text += &match activity.queue_depth as usize {
        _ if waiting.is_empty() => "\n\nNo request is waiting.".into(),
        ..=LISTED => "\n\nRequests:".into(),
        queued => format!("\n\nRequests, with the newest {LISTED} of {queued} queued:"),
    };
    text.extend(waiting.iter().map(line));
    text.extend(
        last_failure.iter().map(|request| format!("\n\nThe last to fail:{}", line(request))),
    );
    out.say(&serde_json::json!({"activity": activity, "waiting": waiting, "last_failure": last_failure}), &text)
}
