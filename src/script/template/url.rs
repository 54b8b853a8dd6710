//! Places values in a URL so that none can change its shape.
//!
//! How a value is placed depends on the text before it. So a render writes only a mark for each value, and the values
//! are put in afterwards.

use minijinja::value::ValueKind;
use minijinja::{State, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{budget, data};
use crate::script::Error;
use crate::script::json::{MAX_OUTPUT, TOO_LARGE};

const MARK: &str = "\0";
/// All but the unreserved characters of RFC 3986.
const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const SEGMENTS: &AsciiSet = &COMPONENT.remove(b'/');
/// `urlencode` has encoded all but slashes.
const SLASHES: &AsciiSet = &AsciiSet::EMPTY.add(b'/');

struct Placed {
    text: String,
    encode: &'static AsciiSet,
}

/// Sets a value aside for [`assemble`]. `filter` is the last filter that it went through.
pub fn place(state: &mut State, value: &Value, filter: &str) -> Result<&'static str, minijinja::Error> {
    let value = budget::settle(state, value)?;
    let text = match value.kind() {
        ValueKind::Seq if filter == "segments" => {
            let segments = value.try_iter()?.map(|segment| Ok(data::text(&segment)?.into_owned()));
            segments.collect::<Result<Vec<_>, minijinja::Error>>()?.join("/")
        }
        _ => data::text(&value)?.into_owned(),
    };
    let encode = match filter {
        "segments" => SEGMENTS,
        "urlencode" => SLASHES,
        _ => COMPONENT,
    };
    state.get_or_insert_extension_with(Vec::new).push(Placed { text, encode });
    Ok(MARK)
}

/// Replaces the marks in a render's output with its values.
pub fn assemble(state: &State, output: &str, base_allowed: bool) -> Result<String, Error> {
    let values = state.get_extension::<Vec<Placed>>().map_or(&[][..], Vec::as_slice);
    if output.matches(MARK).count() != values.len() {
        return Err(Error::new("a URL cannot hold a NUL character or a recursive loop"));
    }
    let (mut url, mut in_path) = (String::new(), true);
    let mut values = values.iter().enumerate();
    for written in output.split(MARK) {
        url += written;
        in_path &= !written.contains(['?', '#']);
        let Some((index, Placed { text, encode })) = values.next() else { break };
        if base_allowed && index == 0 && url.is_empty() && **encode == *COMPONENT {
            url += text;
            in_path &= !text.contains(['?', '#']);
            continue;
        }
        let is_dots = |segment: &&str| matches!(*segment, "." | "..");
        let dots = if **encode == *SEGMENTS { text.split('/').find(is_dots) } else { Some(&**text).filter(is_dots) };
        if let Some(dots) = dots.filter(|_| in_path) {
            return Err(Error::denied(format!("`{dots}` cannot be placed in a URL's path")));
        }
        url.extend(utf8_percent_encode(text, encode));
        if url.len() > MAX_OUTPUT {
            return Err(Error::new(TOO_LARGE));
        }
    }
    Ok(url)
}
