//! A heartbeat's active hours.

use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use jiff::civil::{Date, Time};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calendar::zone;
use crate::agent_files::Context;

const COMMAND_PATIENCE: Duration = Duration::from_secs(5);

static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"^\$(?:\((?<command>.*)\)|\{?(?<variable>\w+)\}?)(?:\s*(?<sign>[=!]=)\s*(?<value>.*))?$",
    )
    .expect("a valid pattern")
});

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rule {
    pub when: Option<String>,
    timezone: Option<String>,
    work_hours: Option<Hours>,
    work_days: Option<Vec<i8>>,
    holidays: Vec<Date>,
    extra_workdays: Vec<Date>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Hours {
    start: String,
    end: String,
}

/// `None` for 24:00.
fn time_of_day(text: &str) -> Result<Option<Time>> {
    let parse = |text| {
        Time::strptime("%H:%M", text)
            .ok()
            .with_context(|| format!("`{text}` is not a time such as 09:30"))
    };
    Some(text.trim()).filter(|text| *text != "24:00").map(parse).transpose()
}

/// One rule or a list of them.
pub fn rules(value: &Value) -> Result<Vec<Rule>> {
    let listed = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let rules: Vec<Rule> =
        listed.iter().map(Rule::deserialize).collect::<Result<_, _>>().context("`schedule`")?;
    for rule in &rules {
        rule.includes(jiff::Timestamp::UNIX_EPOCH)?;
        let is_understood = rule.when.as_ref().is_none_or(|when| CONDITION.is_match(when.trim()));
        ensure!(
            is_understood,
            "a `when` is `$NAME` or `$(command)`, alone or with `==` or `!=` and a value"
        );
        ensure!(
            rule.work_days.iter().flatten().all(|day| (1..=7).contains(day)),
            "`work_days` go from 1 (Monday) to 7"
        );
    }
    Ok(rules)
}

/// The first rule that applies decides. With rules and none that applies, it is not active.
pub async fn is_active(rules: &[Rule], context: &Context, now: jiff::Timestamp) -> Result<bool> {
    for rule in rules {
        if rule.applies(context).await? {
            return rule.includes(now);
        }
    }
    Ok(rules.is_empty())
}

impl Rule {
    fn includes(&self, now: jiff::Timestamp) -> Result<bool> {
        let local = zone(self.timezone.as_deref())?.to_datetime(now);
        let is_in_hours = match &self.work_hours {
            None => true,
            Some(Hours { start, end }) => {
                let (start, end) = (time_of_day(start)?.unwrap_or_default(), time_of_day(end)?);
                let (has_begun, has_ended) =
                    (start <= local.time(), end.is_some_and(|end| end <= local.time()));
                let is_overnight = end.is_some_and(|end| end < start);
                if is_overnight { has_begun || !has_ended } else { has_begun && !has_ended }
            }
        };
        let weekday = local.weekday().to_monday_one_offset();
        let is_a_work_day =
            self.work_days.as_ref().map_or(weekday <= 5, |days| days.contains(&weekday));
        let date = local.date();
        Ok(is_in_hours
            && (self.extra_workdays.contains(&date)
                || (is_a_work_day && !self.holidays.contains(&date))))
    }

    async fn applies(&self, context: &Context) -> Result<bool> {
        let Some(parts) = self.when.as_ref().and_then(|when| CONDITION.captures(when.trim()))
        else {
            return Ok(true);
        };
        let found = match parts.name("command") {
            None => context.get(&parts["variable"]).unwrap_or_default(),
            Some(command) => {
                let mut shell = tokio::process::Command::new("/bin/sh");
                shell
                    .args(["-c", command.as_str()])
                    .envs(&context.passed)
                    .current_dir(&context.root);
                let output = tokio::time::timeout(
                    COMMAND_PATIENCE,
                    shell.stdin(Stdio::null()).kill_on_drop(true).output(),
                );
                String::from_utf8_lossy(
                    &output.await.context("The command in `when` took over 5 seconds")??.stdout,
                )
                .into()
            }
        };
        Ok(match parts.name("sign") {
            Some(sign) => {
                (found.trim() == parts["value"].trim_matches(['"', '\'']))
                    == (sign.as_str() == "==")
            }
            None => !found.trim().is_empty(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    async fn active(schedule: &Value, time: &str) -> bool {
        let context = Context::new("/".as_ref(), Some([("SHIFT".into(), "night".into())].into()));
        is_active(&rules(schedule).unwrap(), &context, time.parse().unwrap()).await.unwrap()
    }

    #[tokio::test]
    async fn hours_days_and_holidays() {
        let office = json!({"timezone": "Asia/Shanghai", "work_hours": {"start": "9:00", "end": "18:00"},
            "holidays": ["2027-01-01"], "extra_workdays": ["2027-01-03"]});
        for (time, expected) in [
            ("04T01:00", true),
            ("04T00:59", false),
            ("04T10:00", false),
            ("01T02:00", false),
            ("02T02:00", false),
            ("03T02:00", true),
        ] {
            assert_eq!(active(&office, &format!("2027-01-{time}Z")).await, expected, "{time}");
        }
        let night = json!({"timezone": "UTC", "work_hours": {"start": "22:00", "end": "06:00"}});
        assert!(
            active(&night, "2027-01-05T01:00Z").await && !active(&night, "2027-01-05T12:00Z").await
        );
        assert!(rules(&json!({"work_hours": {"start": "nine", "end": "18:00"}})).is_err());
    }

    #[tokio::test]
    async fn the_first_rule_that_applies_decides() {
        for (when, applies) in [
            ("$SHIFT", true),
            ("$UNSET", false),
            ("$SHIFT == 'night'", true),
            ("$SHIFT != night", false),
            ("$(echo $SHIFT) == night", true),
            ("$(true)", false),
        ] {
            let schedule = json!([{"when": when, "work_days": []}, {"timezone": "UTC"}]);
            assert_eq!(active(&schedule, "2027-01-05T12:00Z").await, !applies, "{when}");
        }
        assert!(!active(&json!({"when": "$UNSET"}), "2027-01-05T12:00Z").await);
    }
}
