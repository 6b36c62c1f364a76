use anyhow::Result;
use houmao_api::event::{Change, Event, EventQuery};

use crate::daemon::{Daemon, persist};
use crate::output::{Output, local_time};

#[derive(clap::Args)]
pub struct Arguments {
    /// Keep printing events as they come, across restarts of the daemon
    #[arg(short, long)]
    follow: bool,
    /// How many of the fleet's past events to begin with
    #[arg(short = 'n', long, default_value_t = 50, value_name = "COUNT")]
    last: u32,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

fn line(Event { at, agent_name, change, .. }: &Event) -> String {
    let what = match change {
        Change::Activity(condition) => format!("{}: {}", condition.state, condition.evidence),
        Change::Request { request_id, source, state, delivery } => {
            format!("{request_id} ({source}) {state}, delivery {delivery}")
        }
        Change::Run { run_id, job, state } => format!("run {run_id} of {job} {state}"),
        Change::Alert { cause, detail } => {
            format!("ALERT {}. {}", cause.headline(), detail.lines().next().unwrap_or_default())
        }
        Change::Mail => "its mail changed".into(),
        Change::Reminder { reminder_id } => format!("{reminder_id} changed"),
        Change::Removed => "removed".into(),
        Change::Gap => "earlier events are no longer kept".into(),
    };
    format!("{}  {agent_name}  {what}", local_time(*at))
}

impl Arguments {
    pub fn run(self, daemon: &Daemon, out: Output) -> Result<()> {
        let mut query = EventQuery {
            after: None,
            last: Some(self.last),
            follow: Some(self.follow),
            agent: self.agent,
        };
        loop {
            let path = format!("/houmao/events?{}", serde_urlencoded::to_string(&query)?);
            for message in persist(query.after.is_some(), || daemon.messages(&path))? {
                query.after = message.id.or(query.after);
                // One of a kind that this version does not know is shown as it came.
                let event =
                    serde_json::from_str(&message.data).ok().filter(|_| out != Output::Json);
                Output::Plain.say(&(), &event.as_ref().map_or(message.data, line))?;
            }
            if !self.follow {
                return Ok(());
            }
        }
    }
}
