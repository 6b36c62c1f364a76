//! Telling a usage limit or an expired login from other errors, and reading when it ends.

use std::sync::LazyLock;

use houmao_api::Timestamp;
use houmao_api::care::{Limit, LimitKind};
use houmao_api::request::RequestState;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, ToSpan};
use regex::{Captures, Regex};
use serde::Deserialize;

use crate::link::Ending;

/// A time of day that has just passed is today's: the provider's clock may be behind ours.
const JUST_PASSED: SignedDuration = SignedDuration::from_mins(15);
const LONGEST_TEXT: usize = 2000;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LimitRules {
    usage: Vec<String>,
    login: Vec<String>,
}

fn words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.fold(" ".into(), |line: String, word| line + &word.to_lowercase() + " ")
}

impl LimitRules {
    fn kind_of(&self, error: &str) -> Option<LimitKind> {
        let error = words(error);
        let has = |phrases: &[String]| phrases.iter().any(|phrase| error.contains(&words(phrase)));
        let usage = has(&self.usage).then_some(LimitKind::Usage);
        usage.or(has(&self.login).then_some(LimitKind::Login))
    }

    /// The limit that a turn ended in, if it did.
    pub fn behind(&self, ending: &Ending, at: Timestamp) -> Option<Limit> {
        let detail = ending.detail.as_ref().filter(|_| ending.state == RequestState::Failed)?;
        let text = format!("{detail:.LONGEST_TEXT$}");
        Some(Limit { kind: self.kind_of(&text)?, text, at })
    }

    /// Whether a row says that the CLI is waiting out a limit by itself.
    pub(super) fn is_retry(&self, row: &str) -> bool {
        // Such a row can begin with a bare status.
        row.contains("etrying in ") && self.kind_of(&format!("error {row}")).is_some()
    }
}

/// The limit that a dialog of this rule is about.
pub fn limit_of_dialog(rule: &str) -> Option<LimitKind> {
    match rule {
        "usage_limit" => Some(LimitKind::Usage),
        "login" => Some(LimitKind::Login),
        _ => None,
    }
}

static RESET: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix-u) (?:resets?|again|automatically) \s+ (?:
          (?:in|after) \s+ (?<span> (?: \d+(?:\.\d+)? \s* [dhms][a-z]* [\s,]* )+ )
        | (?:(?:at|on)\s+)?
          (?: (?<month>[a-z]{3})[a-z]* \s+ (?<day>\d{1,2})(?:st|nd|rd|th)? ,? \s+ (?:(?<year>\d{4}),?\s+)? (?:at\s+)? )?
          (?<hour>\d{1,2}) (?: :(?<minute>\d\d) (?: :(?<second>\d\d) )? )? \s* (?<half>[ap]m)?
          (?: \s* \( (?<zone>[\w/+\s-]+) \) )? )";
    Regex::new(pattern).expect("a valid pattern")
});

/// When a limit is over by its own words. A time that names no zone is in `local`.
pub fn reset_time(limit: &Limit, local: &TimeZone) -> Option<Timestamp> {
    let found = RESET.captures_iter(&limit.text).last()?;
    let time = match found.name("span") {
        Some(span) => {
            let span: jiff::Span = span.as_str().trim_end_matches([' ', ',', '\n']).parse().ok()?;
            limit.at.0.to_zoned_datetime(TimeZone::UTC).checked_add(span).ok()?.timestamp()
        }
        None => on_the_clock(&found, limit.at.0, local)?,
    };
    Some(Timestamp(time))
}

fn on_the_clock(
    found: &Captures,
    now: jiff::Timestamp,
    local: &TimeZone,
) -> Option<jiff::Timestamp> {
    let text = |name| found.name(name).map(|part| part.as_str());
    let number = |name| text(name).and_then(|digits| digits.parse::<i8>().ok());
    let zone = match text("zone") {
        // It may be wrapped over two rows.
        Some(name) => TimeZone::get(&String::from_iter(name.split_whitespace())).ok()?,
        None => local.clone(),
    };
    let hour = match text("half") {
        Some(half) => number("hour")? % 12 + 12 * i8::from(half.eq_ignore_ascii_case("pm")),
        None => number("minute").and(number("hour"))?,
    };
    let time =
        Time::new(hour, number("minute").unwrap_or(0), number("second").unwrap_or(0), 0).ok()?;
    let today = now.to_zoned_datetime(zone.clone()).date();
    let dates: Vec<Date> = match text("month").zip(text("day")) {
        Some((month, day)) => {
            let years = text("year").map_or(
                [today.year(), today.year() + 1].map(|year| year.to_string()).into(),
                |year| vec![year.into()],
            );
            years
                .iter()
                .flat_map(|year| Date::strptime("%Y %b %d", format!("{year} {month} {day}")))
                .collect()
        }
        None => today.yesterday().ok()?.series(1.day()).take(3).collect(),
    };
    let times = dates.into_iter().flat_map(|date| zone.to_timestamp(date.to_datetime(time)));
    let reset = times.into_iter().find(|time| now.duration_since(*time) < JUST_PASSED)?;
    // The seconds were cut off, not rounded up.
    reset.checked_add(SignedDuration::from_mins(text("second").is_none().into())).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::provider::Profile;

    fn reset(text: &str, at: Timestamp) -> Option<Timestamp> {
        let limit = Limit { kind: LimitKind::Usage, text: text.into(), at };
        reset_time(&limit, &TimeZone::get("America/New_York").unwrap())
    }

    #[test]
    fn each_wording_gives_its_time() {
        let at = "2027-12-30T22:00:00Z".parse().unwrap();
        let cases = [
            ("You've hit your session limit · resets 3pm (Europe/Berlin)", "2027-12-31T14:01:00Z"),
            ("resets 12:30am (Europe/\n  Berlin)", "2027-12-30T23:31:00Z"),
            ("weekly limit · resets Jan 2, 9am (UTC)", "2028-01-02T09:01:00Z"),
            ("resets Dec 31 at 12pm (Asia/Tokyo)", "2027-12-31T03:01:00Z"),
            ("or try again at 6:45 PM.", "2027-12-30T23:46:00Z"),
            ("Try again at Jan 3rd, 2028 1:05 AM.", "2028-01-03T06:06:00Z"),
            ("resets 4:55pm", "2027-12-30T21:56:00Z"),
            ("Try again in 2 days 3 hours 1 minute.", "2028-01-02T01:01:00Z"),
            ("Your quota will reset after 1h2m3s.", "2027-12-30T23:02:03Z"),
        ];
        for (text, expected) in cases {
            assert_eq!(
                reset(text, at).map(|time| time.to_string()).as_deref(),
                Some(expected),
                "{text}"
            );
        }
        for unclear in
            ["Try again later.", "resets 3 times", "resets 3pm (Mars/Olympus)", "resets 25:00"]
        {
            assert_eq!(reset(unclear, at), None, "{unclear}");
        }
    }

    #[test]
    fn only_a_limit_is_a_limit() {
        let rules = Profile::built_in("claude").limits;
        let cases = [
            ("API Error: Request rejected (429) · scripted failure", Some(LimitKind::Usage)),
            ("You’ve hit your usage limit.", Some(LimitKind::Usage)),
            ("Please run /login · API Error: 401 scripted failure", Some(LimitKind::Login)),
            ("unexpected status 401 Unauthorized", Some(LimitKind::Login)),
            ("API Error: 400 at line 401, column 429", None),
            ("API Error: 4290 tokens over the context limit", None),
        ];
        cases
            .into_iter()
            .for_each(|(error, kind)| assert_eq!(rules.kind_of(error), kind, "{error}"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_printed_time_is_read_back(now in 1_800_000_000..1_900_000_000i64, ahead in 0..84_000i64, zone in "Asia/(Tokyo|Kolkata)|Pacific/Honolulu|UTC") {
            let time = Timestamp::from_millis((now + ahead) * 1000);
            let printed = time.0.in_tz(&zone).unwrap().strftime("resets %-I:%M:%S%P (%Q)").to_string();
            prop_assert_eq!(reset(&printed, Timestamp::from_millis(now * 1000)), Some(time));
        }

        #[test]
        fn no_text_panics(text in "(resets?|again) (in |at )?(Feb |[0-9]{1,12}|[:, ]|[ap]m|[dhms]|\\(|\\)|é){0,9}") {
            reset(&text, Timestamp::now());
        }
    }
}
