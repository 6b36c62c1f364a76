//! A cron line in its time zone. The clock is always passed in.

use anyhow::{Context, Result, ensure};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use houmao_api::Timestamp;
use jiff::tz::TimeZone;

/// Counting stops here, so that a long downtime costs no more than a short one.
const MOST_COUNTED: usize = 100_000;

pub struct Calendar {
    cron: Cron,
    zone: TimeZone,
}

/// What to do about the slots that have passed.
#[derive(Debug, PartialEq)]
pub struct Reckoning {
    /// The latest, which is the one to run.
    pub slot: i64,
    pub missed: usize,
    pub next: Option<i64>,
}

pub fn zone(name: Option<&str>) -> Result<TimeZone> {
    name.map_or(Ok(TimeZone::system()), |name| {
        TimeZone::get(name.trim())
            .ok()
            .with_context(|| format!("`{name}` is not a time zone such as Europe/Paris"))
    })
}

impl Calendar {
    pub fn new(line: &str, timezone: Option<&str>) -> Result<Self> {
        let fields: Vec<_> = line.split_whitespace().rev().collect();
        // In cron, a day must match both day fields if either begins with a star.
        let needs_both = matches!(fields[..], [weekday, _, day, ..] if weekday.starts_with('*') || day.starts_with('*'));
        let parser = CronParser::builder()
            .seconds(Seconds::Optional)
            .year(Year::Disallowed)
            .dom_and_dow(needs_both)
            .sloppy_ranges(true)
            .fixed_time_rule(FixedTimeRule::NoWildcard);
        let cron =
            parser.build().parse(line).with_context(|| format!("`{line}` is not a cron line"))?;
        let calendar = Self { cron, zone: zone(timezone)? };
        ensure!(calendar.after(0).is_some(), "the cron line `{line}` can never fire");
        Ok(calendar)
    }

    fn local(&self, time: i64) -> jiff::ZonedDateTime {
        Timestamp::from_millis(time - time.rem_euclid(1000)).0.to_zoned_datetime(self.zone.clone())
    }

    pub fn after(&self, time: i64) -> Option<i64> {
        let next = self.cron.find_next_occurrence(&self.local(time), false);
        Some(next.ok()?.timestamp().as_millisecond())
    }

    /// `due` is the first slot that has not been dealt with, and is not after `now`.
    pub fn reckon(&self, due: i64, now: i64) -> Reckoning {
        let passed = std::iter::successors(Some(due), |slot| self.after(*slot));
        let (missed, mut slot) = passed
            .take_while(|slot| *slot <= now)
            .take(MOST_COUNTED + 1)
            .enumerate()
            .last()
            .unwrap_or((0, due));
        if missed == MOST_COUNTED {
            let latest = self.cron.find_previous_occurrence(&self.local(now), true);
            slot = latest.map_or(slot, |latest| latest.timestamp().as_millisecond());
        }
        Reckoning { slot, missed, next: self.after(now) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn at(time: &str) -> i64 {
        time.parse::<Timestamp>().unwrap().millis()
    }

    fn slots(line: &str, from: &str, until: &str) -> Vec<String> {
        let calendar = Calendar::new(line, Some("America/New_York")).unwrap();
        std::iter::successors(calendar.after(at(from)), |slot| {
            calendar.reckon(*slot, slot + 3).next
        })
        .take_while(|slot| *slot <= at(until))
        .map(|slot| calendar.local(slot).strftime("%d %H:%M%z").to_string())
        .collect()
    }

    #[test]
    fn a_daily_job_runs_once_when_the_clocks_change() {
        assert_eq!(
            slots("30 2 * * *", "2027-03-14", "2027-03-16"),
            ["14 03:00-0400", "15 02:30-0400"]
        );
        assert_eq!(
            slots("30 1 * * *", "2027-11-07", "2027-11-09"),
            ["07 01:30-0400", "08 01:30-0500"]
        );
        assert_eq!(slots("*/15 * * * *", "2027-11-07T05:00Z", "2027-11-07T07:00Z").len(), 8);
    }

    #[test]
    fn the_day_fields_combine_as_in_cron() {
        let days = |line| slots(line, "2027-02-01", "2027-02-16").len();
        assert_eq!(days("0 9 3 * mon"), 4);
        assert_eq!(days("0 9 */2 * mon"), 2);
        assert_eq!(days("0 9 * * 7"), 2);
        assert_eq!(days("@daily"), 15);
    }

    #[test]
    fn a_line_that_cannot_work_says_why() {
        for (line, zone, cause) in [
            ("61 * * * *", "UTC", "not a cron line"),
            ("@reboot", "UTC", "not a cron line"),
            ("0 0 30 2 *", "UTC", "never fire"),
            ("0 0 * * *", "Mars/Olympus", "not a time zone"),
        ] {
            assert!(
                Calendar::new(line, Some(zone)).err().unwrap().to_string().contains(cause),
                "{line}"
            );
        }
    }

    #[test]
    fn downtime_leaves_one_run_and_a_count() {
        let calendar = Calendar::new("0 9 * * *", Some("Asia/Tokyo")).unwrap();
        let expected =
            Reckoning { slot: at("2027-01-04"), missed: 3, next: Some(at("2027-01-05")) };
        assert_eq!(calendar.reckon(at("2027-01-01"), at("2027-01-04T10:00Z")), expected);
        let years =
            Calendar::new("* * * * *", Some("UTC")).unwrap().reckon(0, at("2027-01-04T10:00:30Z"));
        assert_eq!((years.slot, years.missed), (at("2027-01-04T10:00Z"), MOST_COUNTED));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_slot_is_run_or_missed_once_however_the_clock_moves(
            line in prop::sample::select(vec!["30 1 * * *", "30 2 * * *", "*/20 * * * *", "0 1,2 * * *"]),
            start in prop::sample::select(vec!["2027-03-13T12:00Z", "2027-11-06T12:00Z"]),
            steps in prop::collection::vec(-4_000_000..20_000_000i64, 1..20),
        ) {
            let (calendar, mut now) = (Calendar::new(line, Some("America/New_York")).unwrap(), at(start));
            let (mut due, mut ran, mut missed) = (calendar.after(now).unwrap(), Vec::new(), 0);
            for step in steps {
                now += step;
                if due <= now {
                    let reckoning = calendar.reckon(due, now);
                    ran.push(reckoning.slot);
                    (missed, due) = (missed + reckoning.missed, reckoning.next.unwrap());
                }
            }
            let all = std::iter::successors(calendar.after(at(start)), |slot| calendar.after(*slot));
            prop_assert_eq!(all.take_while(|slot| *slot < due).count(), ran.len() + missed);
            prop_assert!(ran.is_sorted_by(|one, next| one < next));
        }
    }
}
