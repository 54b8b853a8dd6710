//! The small value types that fields are made of.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

macro_rules! schema {
    ($type:ident, $schema:tt) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

/// Writes a type as its `Display` text, and reads it from any scalar through `FromStr`.
macro_rules! as_text {
    ($type:ident) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Text::deserialize(deserializer)?.parse().map_err(D::Error::custom)
            }
        }
    };
}

/// Any JSON value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(pub Arc<Value>);

schema!(Json, { "x-kubernetes-preserve-unknown-fields": true, "nullable": true });

impl Deref for Json {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(Arc::new(value))
    }
}

/// Text that may be written as any scalar, because kubectl turns an unquoted `true`, `no` or `12` into another type.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Text(pub String);

// The title tells Weir's own checks and reference what a schema with no `type` cannot.
schema!(Text, { "title": "text", "x-kubernetes-preserve-unknown-fields": true });

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Bool(_) | Value::Number(_)) => Ok(Self(scalar.to_string())),
            Value::Null => Err(D::Error::custom("expected text, found nothing")),
            Value::Array(_) => Err(D::Error::custom("expected text, found a list")),
            Value::Object(_) => {
                Err(D::Error::custom("expected text, found a map (a template that starts with `{{` needs quotes)"))
            }
        }
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A length of time, written like `500ms`, `30s`, `1h30m` or `7d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(pub std::time::Duration);

schema!(Duration, { "title": "duration", "type": "string", "pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$" });
as_text!(Duration);

impl Duration {
    const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];
    /// Keeps every sum of a time and a duration far inside the range of a timestamp.
    const MOST_MILLIS: f64 = 100.0 * 365.0 * 86_400_000.0;

    /// That many seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self(std::time::Duration::from_secs(seconds))
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a duration such as 500ms, 30s, 5m, 2h or 7d");
        let (mut rest, mut millis) = (text, 0.0);
        loop {
            let (number, tail) =
                rest.split_at(rest.find(|c: char| c != '.' && !c.is_ascii_digit()).ok_or_else(invalid)?);
            let (unit, tail) = tail.split_at(tail.find(|c: char| c.is_ascii_digit()).unwrap_or(tail.len()));
            let (_, scale) = Self::UNITS.iter().find(|(name, _)| *name == unit).ok_or_else(invalid)?;
            millis += number.parse::<f64>().map_err(|_| invalid())? * *scale as f64;
            rest = tail;
            if millis > Self::MOST_MILLIS {
                return Err(format!("`{text}` is longer than the limit of 100 years"));
            } else if rest.is_empty() {
                return Ok(Self(std::time::Duration::from_millis(millis.round() as u64)));
            }
        }
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut millis = self.0.as_millis() as u64;
        if millis == 0 {
            return f.write_str("0s");
        }
        for (unit, scale) in Self::UNITS {
            if millis >= scale {
                write!(f, "{}{unit}", millis / scale)?;
                millis %= scale;
            }
        }
        Ok(())
    }
}

/// An exact, non-negative amount of money, to twelve decimal places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(u128);

schema!(Money, { "title": "amount", "x-kubernetes-preserve-unknown-fields": true });
as_text!(Money);

impl Money {
    const PLACES: usize = 12;
    const ONE: u128 = 10u128.pow(Self::PLACES as u32);

    /// What `tokens` cost when a million of them cost `self`.
    pub fn for_tokens(self, tokens: u64) -> Self {
        Self(self.0.saturating_mul(tokens.into()).div_ceil(1_000_000))
    }

    /// What is left after `other`, which is nothing if that is more.
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// The nearest floating-point number, for metrics.
    pub fn to_f64(self) -> f64 {
        self.0 as f64 / Self::ONE as f64
    }
}

impl std::ops::Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl FromStr for Money {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Through f64 for `1e-7`, which is how a small number comes back from the API server. Its shortest
        // decimal form gives back the digits that were written.
        let amount = text.parse::<f64>().ok().filter(|amount| amount.is_sign_positive() && *amount < 1e15);
        let plain = amount.ok_or_else(|| format!("`{text}` is not an amount such as 0.15"))?.to_string();
        let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        format!("{whole}{fraction:0<places$.places$}", places = Self::PLACES)
            .parse()
            .map(Self)
            .map_err(|e| e.to_string())
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:0places$}", self.0 / Self::ONE, self.0 % Self::ONE, places = Self::PLACES);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

/// An instant, to the millisecond, written in RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(pub jiff::Timestamp);

schema!(Time, { "type": "string", "format": "date-time" });

impl Time {
    /// The present.
    pub fn now() -> Self {
        Self::from_millis(jiff::Timestamp::now().as_millisecond())
    }

    /// The instant that many milliseconds after 1970 began.
    pub fn from_millis(millis: i64) -> Self {
        Self(jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX))
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> std::time::Duration {
        self.0.duration_since(earlier.0).try_into().unwrap_or_default()
    }
}

impl std::ops::Add<std::time::Duration> for Time {
    type Output = Self;

    fn add(self, duration: std::time::Duration) -> Self {
        Self(self.0.checked_add(duration).unwrap_or(jiff::Timestamp::MAX))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn durations_are_read_in_every_unit() {
        for (text, millis) in [("500ms", 500), ("1.5s", 1_500), ("1h30m", 5_400_000), ("7d", 604_800_000), ("0s", 0)] {
            assert_eq!(text.parse::<Duration>().unwrap().0.as_millis(), millis);
        }
        for text in ["", "30", "s", "-1s", "1 s", "1w", "1s2", "1..2s", "99999999999d"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }

    #[test]
    fn money_keeps_its_digits() {
        let read = |value| serde_json::from_value::<Money>(value).unwrap();
        assert_eq!(read(json!(0.15)).for_tokens(61).to_string(), "0.00000915");
        assert_eq!((read(json!("0.1")) + read(json!(0.2))).to_string(), "0.3");
        assert_eq!(read(json!(1e-7)).to_string(), "0.0000001");
        assert_eq!(read(json!(100)).to_string(), "100");
        assert_eq!(Money::default().to_string(), "0");
        assert!(["-1", "$1", "NaN", "inf"].iter().all(|text| text.parse::<Money>().is_err()));
    }

    #[test]
    fn text_is_any_scalar() {
        let texts: Vec<Text> = serde_json::from_value(json!([true, 12, "a"])).unwrap();
        assert_eq!(texts, ["true", "12", "a"].map(Text::from));
        assert!(serde_json::from_value::<Text>(json!({})).unwrap_err().to_string().contains("quotes"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_duration_that_parses_survives_being_written(text in "[0-9.]{0,4}(ms|s|m|h|d|é)?([0-9]{1,3}(ms|s|m))?") {
            if let Ok(duration) = text.parse::<Duration>() {
                prop_assert_eq!(duration.to_string().parse(), Ok(duration));
            }
        }
    }
}
