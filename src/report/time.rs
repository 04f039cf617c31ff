//! A moment, as events and reports give it. It relies on jiff, and on the system's clock.

use std::fmt;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A moment, to the millisecond. In JSON it is RFC 3339 text in UTC.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Time(Timestamp);

impl Time {
    pub(crate) fn now() -> Self {
        // Linux keeps its clock between 1970 and 2262, which is well within jiff's range.
        let exact = Timestamp::now();
        Self(Timestamp::from_millisecond(exact.as_millisecond()).unwrap_or(exact))
    }

    /// The moment a millisecond later. At the end of the year 9999, time stands still.
    pub(crate) fn next(self) -> Self {
        Timestamp::from_millisecond(self.0.as_millisecond() + 1).map_or(self, Self)
    }

    /// The time that has passed from `earlier` to this, or zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        let milliseconds = self.0.as_millisecond() - earlier.0.as_millisecond();
        Duration::from_millis(milliseconds.max(0).unsigned_abs())
    }

    /// This moment in the user's time zone, in a `strftime` format.
    pub(crate) fn local(self, format: &str) -> String {
        let local = self.0.to_zoned_datetime(TimeZone::system());
        local.strftime(format).to_string()
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        let milliseconds = time.0.as_millisecond();
        let distance = Duration::from_millis(milliseconds.unsigned_abs());
        if milliseconds < 0 {
            Self::UNIX_EPOCH - distance
        } else {
            Self::UNIX_EPOCH + distance
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.3}", self.0)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map(Self).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_before_the_epoch_is_not_taken_for_the_epoch() {
        let before = Time("1969-12-31T23:59:59Z".parse().unwrap());
        let after = Time("1970-01-01T00:00:02Z".parse().unwrap());

        assert_eq!(after.since(before), Duration::from_secs(3));
        assert_eq!(before.since(after), Duration::ZERO);

        let expected = SystemTime::UNIX_EPOCH - Duration::from_secs(1);
        assert_eq!(SystemTime::from(before), expected);
    }
}
