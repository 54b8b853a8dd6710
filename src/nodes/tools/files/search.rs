//! The `search` operation.

use futures::{StreamExt, TryStreamExt, stream};
use regex::{Regex, RegexBuilder};
use serde_json::{Value, json};

use crate::api::{Fault, limits};
use crate::clients::CallError;
use crate::nodes::data::aside::{SMALL, aside};
use crate::nodes::data::decode;
use crate::script::size::clip;
use crate::store::files::{Entry, View};

const MATCHES: usize = 100;
/// How much of a line a match shows.
const LINE_BYTES: usize = 300;
/// How many files are read at once.
const WIDTH: usize = 4;

/// Gives `{matches, truncated}`: the files themselves, or with `text` the lines that have it.
pub async fn search(
    view: &View,
    files: Vec<Entry>,
    text: Option<&str>,
    limit: Option<usize>,
) -> Result<Value, CallError> {
    let limit = limit.unwrap_or(MATCHES).min(limits::ITEMS);
    let mut matches: Vec<Value> = vec![];
    if let Some(text) = text.filter(|text| !text.is_empty()) {
        if files.iter().map(|file| file.size).sum::<u64>() > limits::WORKSPACE_BYTES as u64 {
            let most = limits::WORKSPACE_BYTES >> 20;
            return Err(
                Fault::failed(format!("a search reads at most {most} MiB: give a `path` or a `pattern`")).into()
            );
        }
        let needle = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().map_err(Fault::failed)?;
        let mut found =
            stream::iter(files).map(|file| lines(view, file.path, needle.clone(), limit + 1)).buffered(WIDTH);
        while matches.len() <= limit
            && let Some(lines) = found.try_next().await?
        {
            matches.extend(lines);
        }
    } else {
        matches.extend(files.iter().take(limit + 1).map(|file| json!(file)));
    }
    Ok(json!({"truncated": matches.len() > limit, "matches": matches[..matches.len().min(limit)]}))
}

async fn lines(view: &View, path: String, needle: Regex, most: usize) -> Result<Vec<Value>, CallError> {
    let Ok(text) = decode(view.read(&path).await?, None).await else { return Ok(vec![]) };
    let long = text.len() > SMALL;
    let find = move || {
        let found = text.lines().zip(1_usize..).filter(|(line, _)| needle.is_match(line)).take(most);
        Ok(found.map(|(line, number)| json!({"path": path, "line": number, "text": clip(line, LINE_BYTES)})).collect())
    };
    Ok(aside(long, find).await?)
}
