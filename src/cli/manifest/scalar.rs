//! What kubectl makes of an unquoted scalar: YAML 1.1 as go-yaml 2 reads it, and then a trip through JSON.

use serde_json::Value;

/// A scalar that is not text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Typed {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
}

impl Typed {
    /// Reads an unquoted scalar, unless it is text.
    pub fn of(plain: &str) -> Option<Self> {
        Some(match plain {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ if plain.starts_with("._") => return None,
            _ if plain.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
                let digits = plain.replace('_', "");
                integer(&digits).or_else(|| digits.parse().ok().filter(|n: &f64| n.is_finite()).map(Self::Float))?
            }
            _ => return None,
        })
    }

    /// As a value, if JSON can hold it.
    pub fn value(self) -> Option<Value> {
        Some(match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => truth.into(),
            Self::Integer(number) => number.into(),
            // Go writes a whole float with no point, so the API server reads it as an integer.
            Self::Float(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => (number as i64).into(),
            Self::Float(number) => serde_json::Number::from_f64(number)?.into(),
        })
    }

    /// As a map's key, if it can be one.
    pub fn key(self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Bool(truth) => Some(truth.to_string()),
            Self::Integer(number) => Some(number.to_string()),
            // kubectl writes it as Go's `%g` does, in single precision.
            Self::Float(number) => {
                let scientific = format!("{:e}", number as f32);
                let (digits, exponent) = scientific.split_once('e')?;
                Some(match exponent.parse::<i32>().ok()? {
                    -4..=5 => (number as f32).to_string(),
                    exponent => format!("{digits}e{exponent:+03}"),
                })
            }
        }
    }
}

fn integer(text: &str) -> Option<Typed> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'o' | b'O', ..] => (8, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', _, ..] => (8, &digits[1..]),
        _ => (10, digits),
    };
    let number = sign * i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Some(i64::try_from(number).map_or(Typed::Float(number as f64), Typed::Integer))
}

/// Whether an unquoted scalar is one that people write as text and kubectl reads as something else.
pub fn surprises(plain: &str, typed: Typed) -> bool {
    match typed {
        Typed::Bool(truth) => !plain.eq_ignore_ascii_case(&truth.to_string()),
        _ => plain.len() > 1 && plain.starts_with('0') && plain.bytes().all(|byte| byte.is_ascii_digit()),
    }
}
