//! A moment, as events and reports give it.

use std::fmt;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A moment, to the millisecond. In JSON it is RFC 3339 text in UTC.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Time(Timestamp);

impl Time {
    pub(crate) fn now() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let milliseconds = i64::try_from(since_epoch.as_millis()).unwrap_or_default();
        Self(Timestamp::from_millisecond(milliseconds).unwrap_or_default())
    }

    /// A millisecond later.
    pub(crate) fn next(self) -> Self {
        Self(Timestamp::from_millisecond(self.0.as_millisecond() + 1).unwrap_or(self.0))
    }

    /// The time that has passed from `earlier` to this, or zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        SystemTime::from(self)
            .duration_since(earlier.into())
            .unwrap_or_default()
    }

    /// On the user's clock, in a `strftime` format.
    pub(crate) fn local(self, format: &str) -> String {
        self.0
            .to_zoned_datetime(TimeZone::system())
            .strftime(format)
            .to_string()
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        Self::UNIX_EPOCH
            + Duration::from_millis(time.0.as_millisecond().try_into().unwrap_or_default())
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
        String::deserialize(deserializer)?
            .parse()
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}
