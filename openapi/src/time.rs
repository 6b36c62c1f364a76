use std::fmt;
use std::time::Duration;

use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An instant in RFC 3339 form, in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Timestamp(pub jiff::Timestamp);

impl Timestamp {
    /// The present, at the millisecond precision that the database keeps.
    pub fn now() -> Self {
        Self::from_millis(jiff::Timestamp::now().as_millisecond())
    }

    pub fn from_millis(millis: i64) -> Self {
        Self(jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX))
    }

    pub fn millis(self) -> i64 {
        self.0.as_millisecond()
    }
}

impl std::ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.checked_add(duration).unwrap_or(jiff::Timestamp::MAX))
    }
}

impl std::ops::Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.checked_sub(duration).unwrap_or(jiff::Timestamp::MIN))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::str::FromStr for Timestamp {
    type Err = String;

    /// Any ISO 8601 spelling of a date or a time. One without an offset is in UTC.
    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(time) = text.parse() {
            return Ok(Self(time));
        }
        let iso =
            text.trim().to_uppercase().replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
        let bad = |_| format!("`{text}` is not an ISO 8601 time such as 2027-01-31T18:30:00Z.");
        let pieces = Pieces::parse(&iso).map_err(bad)?;
        if pieces.offset().is_none() && pieces.time_zone_annotation().is_some() {
            return Err(format!("`{text}` names a time zone but not its offset, such as +01:00."));
        }
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(civil).map(Self).map_err(bad)
    }
}

#[cfg(test)]
mod tests {
    use super::Timestamp;

    #[test]
    fn the_usual_spellings_mean_the_same_instant() {
        let spellings = [
            "2027-01-31T00:00:00Z",
            "2027-01-31t00:00:00.000000z",
            " 2027-01-31 00:00 ",
            "2027-01-31",
            "2027-01-31 00:00:00 UTC",
            "20270131T000000Z",
            "2027-01-31T05:30+05:30",
            "2027-01-30 19:00:00 -0500",
            "2027-01-31T01:00:00,0+01:00[Europe/Paris]",
        ];
        for spelling in spellings {
            assert_eq!(
                spelling.parse::<Timestamp>().unwrap().to_string(),
                spellings[0],
                "{spelling}"
            );
        }
        for unclear in ["01/02/2027", "18:30", "2027-02-30", "2027-01-31T01:00[Europe/Paris]", ""] {
            assert!(unclear.parse::<Timestamp>().is_err(), "{unclear}");
        }
    }
}
