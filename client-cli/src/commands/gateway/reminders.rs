use anyhow::Result;
use clap::ArgGroup;
use houmao_api::reminder::{
    NewReminders, Placement, Ranking, Reminder, ReminderDefinition, ReminderKeys, ReminderList,
    ReminderMode, ReminderRemoved,
};
use serde_json::json;

use crate::daemon::{Address, encoded};
use crate::input::{bad_usage, either, positive_seconds, word};
use crate::output::{Output, brief};
use crate::target::{Selector, Target};

const REMINDERS: &str = "/gateway/reminders";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the reminders by rank; only the first can fire
    List(Selector),
    /// Show one
    Get(One),
    /// Create one
    #[command(
        mut_arg("title", |title| title.required(true)),
        mut_arg("mode", |mode| mode.required(true)),
        mut_group("content", |group| group.required(true)),
        mut_group("rank", |group| group.required(true)),
        mut_group("time", |group| group.required(true))
    )]
    Create {
        #[command(flatten)]
        fields: Fields,
        #[command(flatten)]
        selector: Selector,
    },
    /// Change one; what is not given stays
    Set {
        #[command(flatten)]
        fields: Fields,
        #[command(flatten)]
        one: One,
    },
    /// Delete one
    Remove(One),
}

#[derive(clap::Args)]
pub struct One {
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reminder_id: String,
    #[command(flatten)]
    selector: Selector,
}

impl One {
    fn resolve(self, address: &Address) -> Result<(Target, String)> {
        Ok((self.selector.resolve(address)?, format!("{REMINDERS}/{}", encoded(&self.reminder_id))))
    }
}

#[derive(clap::Args)]
#[command(groups = ["content", "rank", "time"].map(ArgGroup::new))]
pub struct Fields {
    /// A name for people to know it by
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// one_off or repeat
    #[arg(long, value_parser = word::<ReminderMode>)]
    mode: Option<ReminderMode>,
    /// The prompt to send
    #[arg(long, group = "content", value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Keys to type instead, as for send-keys
    #[arg(long, group = "content", allow_hyphen_values = true)]
    sequence: Option<String>,
    /// End the keys with exactly one Enter [default]
    #[arg(long, overrides_with = "no_ensure_enter")]
    ensure_enter: bool,
    /// Type the keys as they are
    #[arg(long)]
    no_ensure_enter: bool,
    /// Lower ranks win
    #[arg(long, group = "rank", value_name = "INTEGER", allow_negative_numbers = true)]
    ranking: Option<i64>,
    /// Rank it one below the lowest of the others
    #[arg(long, group = "rank")]
    before_all: bool,
    /// Rank it one above the highest of the others
    #[arg(long, group = "rank")]
    after_all: bool,
    /// It does not fire, and still blocks those after it
    #[arg(long, overrides_with = "no_paused")]
    paused: bool,
    /// It fires when it is due [default]
    #[arg(long)]
    no_paused: bool,
    /// Due this long from now
    #[arg(long, group = "time", value_name = "SECONDS", value_parser = positive_seconds, allow_negative_numbers = true)]
    start_after_seconds: Option<f64>,
    /// Due at this ISO 8601 time, which without an offset is UTC
    #[arg(long, group = "time", value_name = "TIME")]
    deliver_at_utc: Option<String>,
    /// The cadence of a repeat
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds, allow_negative_numbers = true)]
    interval_seconds: Option<f64>,
}

impl Fields {
    /// A whole definition: these fields, and for the rest those of `old`.
    fn over(self, old: Option<&Reminder>) -> Result<ReminderDefinition> {
        let mode = self.mode.or(old.map(|old| old.mode)).unwrap_or(ReminderMode::OneOff);
        let old_interval =
            old.and_then(|old| old.interval_seconds).filter(|_| mode == ReminderMode::Repeat);
        let interval_seconds = self.interval_seconds.or(old_interval);
        if interval_seconds.is_some() != (mode == ReminderMode::Repeat) {
            return Err(bad_usage(
                "--mode repeat needs --interval-seconds, and --mode one_off takes none.",
            ));
        }
        let old_keys = old.and_then(|old| old.send_keys.as_ref()).filter(|_| self.prompt.is_none());
        let sequence = self.sequence.or(old_keys.map(|keys| keys.sequence.clone()));
        let ensure_enter = either(self.ensure_enter, self.no_ensure_enter);
        if sequence.is_none() && ensure_enter.is_some() {
            return Err(bad_usage(
                "--ensure-enter and --no-ensure-enter are for a reminder with a --sequence.",
            ));
        }
        let ensure_enter = ensure_enter.or(old_keys.map(|keys| keys.ensure_enter)).unwrap_or(true);
        let old_time = old
            .filter(|_| self.start_after_seconds.is_none())
            .map(|old| old.next_due_at_utc.to_string());
        Ok(ReminderDefinition {
            schema_version: None,
            mode,
            title: self.title.or(old.map(|old| old.title.clone())).unwrap_or_default(),
            prompt: self
                .prompt
                .or(old.and_then(|old| old.prompt.clone()))
                .filter(|_| sequence.is_none()),
            send_keys: sequence.map(|sequence| ReminderKeys { sequence, ensure_enter }),
            ranking: match either(self.before_all, self.after_all) {
                Some(before) => Ranking::Relative(if before {
                    Placement::BeforeAll
                } else {
                    Placement::AfterAll
                }),
                None => Ranking::Exactly(
                    self.ranking.or(old.map(|old| old.ranking)).unwrap_or_default(),
                ),
            },
            paused: either(self.paused, self.no_paused)
                .or(old.map(|old| old.paused))
                .unwrap_or(false),
            start_after_seconds: self.start_after_seconds,
            deliver_at_utc: self.deliver_at_utc.or(old_time),
            interval_seconds,
        })
    }
}

impl Command {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        match self {
            Self::List(selector) => list(&selector.resolve(address)?.get(REMINDERS)?, out),
            Self::Get(one) => {
                let (target, route) = one.resolve(address)?;
                show(&target.get(&route)?, out)
            }
            Self::Create { fields, selector } => {
                let new =
                    NewReminders { schema_version: None, reminders: vec![fields.over(None)?] };
                list(&selector.resolve(address)?.post(REMINDERS, new)?, out)
            }
            Self::Set { fields, one } => {
                let (target, route) = one.resolve(address)?;
                show(&target.put(&route, fields.over(Some(&target.get(&route)?))?)?, out)
            }
            Self::Remove(one) => {
                let (target, route) = one.resolve(address)?;
                let removed: ReminderRemoved = target.delete(&route)?;
                out.say(&removed, &removed.detail)
            }
        }
    }
}

fn show(reminder: &Reminder, out: Output) -> Result<()> {
    let effective = reminder.blocked_by_reminder_id.as_ref().unwrap_or(&reminder.reminder_id);
    out.fields(&json!({"effective_reminder_id": effective, "reminder": reminder}))
}

fn list(list: &ReminderList, out: Output) -> Result<()> {
    let rows = list.reminders.iter().map(|reminder| {
        [
            reminder.reminder_id.clone(),
            reminder.ranking.to_string(),
            reminder.selection_state.to_string(),
            if reminder.paused { "paused".into() } else { reminder.delivery_state.to_string() },
            format!("{:.0}", reminder.next_due_at_utc),
            reminder.interval_seconds.map_or("once".into(), |seconds| format!("{seconds}s")),
            brief(&reminder.title),
        ]
    });
    out.table(
        list,
        ["ID", "RANK", "SELECTION", "STATE", "DUE", "EVERY", "TITLE"],
        rows,
        "No reminders.",
    )?;
    match list.effective_reminder_id.as_ref().filter(|_| out != Output::Json) {
        Some(id) => out.say(&(), &format!("effective_reminder_id: {id} (only it can fire)")),
        None => Ok(()),
    }
}
