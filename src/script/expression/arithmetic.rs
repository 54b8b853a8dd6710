//! Arithmetic as people write it, translated to Python. Only what is listed here gets through.

use std::sync::LazyLock;

use regex::Regex;

use super::{Expression, MAX_SOURCE};
use crate::script::Error;

const BUILT_IN: &str = "abs round min max pow";
const MATH: &str = "sqrt cbrt exp log log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh degrees radians \
    floor ceil trunc factorial gcd lcm comb perm pi e tau";
/// These take a list, or the numbers themselves.
const TOTAL: &str = "(lambda *a: sum(a[0] if isinstance(a[0], list) else a))";
const MEAN: &str = "(lambda *a: (lambda v: sum(v) / len(v))(a[0] if isinstance(a[0], list) else a))";

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?:math\.)?[A-Za-z_][A-Za-z_0-9]*|\*\*|//|[^ \t\r\n]")
        .expect("the pattern is valid")
});

impl Expression {
    /// Checks that text is only arithmetic. Its value is a float if it is too large for an integer.
    pub fn arithmetic(source: &str) -> Result<Self, Error> {
        if source.len() > MAX_SOURCE {
            return Err(Error::new("the expression is longer than 64 KiB"));
        }
        let (mut python, mut calls, mut previous) = (String::new(), vec![], "");
        for token in TOKEN.find_iter(source) {
            let (text, name) = (token.as_str(), token.as_str().trim_start_matches("math."));
            let refuse = |why: &str| Err(Error::at(format!("`{text:.40}` {why}"), source, token.start()));
            match text {
                "(" | "[" => calls.push(text == "[" || previous.starts_with(char::is_alphabetic)),
                ")" | "]" => _ = calls.pop(),
                "," if calls.last() != Some(&true) => {
                    return refuse("separates only a function's arguments: write numbers as 1234.5");
                }
                _ => {}
            }
            let is_in = |names: &str| names.split(' ').any(|known| known == name);
            python += &match name {
                "+" | "-" | "*" | "/" | "//" | "%" | "**" | "(" | ")" | "[" | "]" | "," => name.into(),
                "^" => "**".into(),
                "×" => "*".into(),
                "÷" => "/".into(),
                "−" => "-".into(),
                "ln" => "math.log".into(),
                "sum" => TOTAL.into(),
                "mean" | "avg" => MEAN.into(),
                _ if is_in(BUILT_IN) => name.into(),
                _ if is_in(MATH) => format!("math.{name}"),
                // Python refuses an integer with a leading zero.
                _ if name.bytes().all(|byte| byte.is_ascii_digit()) => format!("{:0>1}", name.trim_start_matches('0')),
                _ if name.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit()) => name.into(),
                _ => return refuse("is not arithmetic: there are only numbers, operators and functions such as sqrt"),
            };
            python.push(' ');
            previous = text;
        }
        // A place in the translation would mean nothing to the author.
        let placeless = |error: Error| Error::new(error.to_string().split(" (line ").next().unwrap_or_default());
        Self::compile(&python).map_err(placeless)?;
        Self::compile(&format!("(lambda n: n * 1.0 if isinstance(n, int) and abs(n) >= 2 ** 63 else n)(({python}))"))
    }
}
