//! The `regex` and `parser` nodes.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::aside::{aside, fits, is_large};
use super::embedded::{find_json, whole_json};
use crate::api::nodes::{Parser, Piece, Regex};
use crate::api::{Fault, FaultKind};
use crate::graph::did_you_mean;
use crate::nodes::{Context, Execute, Output, Stop};
use crate::script::{size, text};

/// One search is linear, but a pattern such as `.*x|.` reads to the end for each of its matches. This much input
/// cannot take long even so.
const SHORT: usize = 1 << 10;
/// The time that all the searches have, and how much each byte adds to it.
const SEARCH_TIME: (Duration, Duration) = (Duration::from_secs(10), Duration::from_micros(2));
/// The most matches and groups.
const MOST_FOUND: usize = 5_000_000;

impl Execute for Regex {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let pattern = cx.plan.scripts.pattern(&cx.text(&self.pattern)?).map_err(Fault::failed)?;
        let input = cx.input().clone();
        let (matches, groups) = aside(size::exceeds(&input, SHORT), move || search(&pattern, &text(&input))).await?;
        cx.extra("groups", groups);
        Ok(Output::success(Value::Array(matches)))
    }
}

fn search(pattern: &regex::Regex, text: &str) -> Result<(Vec<Value>, Vec<Value>), Fault> {
    let (began, time) = (Instant::now(), SEARCH_TIME.0 + SEARCH_TIME.1 * text.len() as u32);
    let (mut matches, mut groups, mut bytes) = (vec![], vec![], 0);
    for found in pattern.captures_iter(text) {
        bytes += found.iter().skip(1).flatten().map(|group| group.len()).sum::<usize>();
        fits(bytes)?;
        if matches.len() * found.len() >= MOST_FOUND {
            return Err(Fault::failed(format!("there are more matches and groups than the limit of {MOST_FOUND}")));
        } else if began.elapsed() > time {
            return Err(Fault::new(FaultKind::Timeout, format!("the search took longer than its limit of {time:.0?}")));
        }
        matches.push(found[0].into());
        groups.push(found.iter().skip(1).map(|group| group.map(|group| group.as_str())).collect());
    }
    Ok((matches, groups))
}

impl Execute for Parser {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let (parser, input) = (self.clone(), cx.input().clone());
        Ok(Output::success(Value::from(aside(is_large(&input), move || parser.write(&input)).await?)))
    }
}

/// The placeholder that stands for the whole item, unless the item has such a key.
const WHOLE: &str = "text";

impl Parser {
    fn write(&self, input: &Value) -> Result<String, Fault> {
        let (pieces, root) = (self.pieces().map_err(Fault::failed)?, self.root.as_deref().unwrap_or_default());
        // Prose that happens to have brackets in it stays prose, unless keys are asked of it.
        let has_keys = !root.is_empty() || pieces.iter().any(|piece| matches!(piece, Piece::Key(key) if key != WHOLE));
        let parsed = input.as_str().and_then(if has_keys { find_json } else { whole_json });
        let input = parsed.as_ref().unwrap_or(input);
        let selected = if root.is_empty() { Ok(input) } else { follow(input, root) };
        let selected = selected.map_err(|why| Fault::failed(format!("root: {why}")))?;

        let mut written = String::new();
        for (index, item) in
            selected.as_array().map_or(std::slice::from_ref(selected), Vec::as_slice).iter().enumerate()
        {
            if index > 0 {
                written += self.separator.as_deref().unwrap_or("\n");
            }
            for piece in &pieces {
                written += &match piece {
                    Piece::Literal(literal) => literal.into(),
                    Piece::Item => text(item),
                    Piece::Key(key) if key == WHOLE => text(item.get(WHOLE).unwrap_or(item)),
                    Piece::Key(key) => {
                        text(follow(item, key).map_err(|why| Fault::failed(format!("item {index}: {why}")))?)
                    }
                };
                fits(written.len())?;
            }
        }
        Ok(written)
    }
}

/// The value of a key, or else at a dotted path of keys and indexes.
fn follow<'a>(value: &'a Value, path: &str) -> Result<&'a Value, String> {
    let step = |value: &'a Value, key: &str| match value {
        Value::Object(fields) => fields
            .get(key)
            .ok_or_else(|| format!("there is no key `{key}`{}", did_you_mean(key, fields.keys().take(100)))),
        Value::Array(items) => (key.parse().ok().and_then(|index: usize| items.get(index)))
            .ok_or_else(|| format!("a list of {} items has no item `{key}`", items.len())),
        other => Err(format!("`{:.80}` is not an object, so it has no key `{key}`", text(other))),
    };
    value.get(path).map_or_else(|| path.split('.').try_fold(value, step), Ok)
}
