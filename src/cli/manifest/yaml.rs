//! YAML and JSON documents as kubectl reads them, with the place of every value.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput, StructureStyle, Tag, options};

use super::diagnostic::Remark;
use super::scalar::{Typed, surprises};
use crate::api::limits;

/// Room for the deepest value, and the manifest around it.
const DEPTH: usize = limits::VALUE_DEPTH + 20;

/// How the message of a syntax error begins. The rest may quote the document.
pub const INVALID: &str = "not valid YAML";

/// Where each document of a file is.
pub fn documents(text: &str) -> Vec<Range<usize>> {
    if text.trim_start().starts_with('{') {
        let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        let (mut found, mut start) = (Vec::new(), 0);
        loop {
            match stream.next() {
                Some(Ok(_)) => found.push(std::mem::replace(&mut start, stream.byte_offset())..start),
                Some(Err(_)) => break,
                None => return found,
            }
        }
    }
    let (mut found, mut start) = (Vec::new(), 0);
    for (at, _) in text.match_indices("\n---") {
        found.push(std::mem::replace(&mut start, at + 1)..start);
    }
    found.push(start..text.len());
    found
}

/// Where a value is, and the values inside it.
#[derive(Debug, Default)]
pub struct Place {
    /// Absent for a list or a map, which is better shown by its key.
    scalar: Option<Range<usize>>,
    start: Range<usize>,
    /// By key or index, each with the place of its key.
    inner: BTreeMap<String, (Range<usize>, Arc<Place>)>,
}

impl Place {
    /// The value at a dotted path (or, with `key`, its key), or else the nearest one around it.
    pub fn find(&self, path: &str, key: bool) -> Range<usize> {
        let (mut place, mut label, mut rest) = (self, &self.start, path);
        // A key may itself hold dots.
        while let Some((end, (at, inner))) = (rest.match_indices('.').map(|(end, _)| end).chain([rest.len()]))
            .find_map(|end| Some((end, place.inner.get(&rest[..end])?)))
        {
            (place, label, rest) = (inner, at, rest.get(end + 1..).unwrap_or_default());
        }
        place.scalar.clone().filter(|at| !key && !at.is_empty()).unwrap_or_else(|| label.clone())
    }
}

/// What documents may still hold once their aliases are expanded.
pub struct Budget {
    values: usize,
    copied_bytes: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { values: 2_000_000, copied_bytes: limits::VALUE_BYTES }
    }
}

/// A document, and what there is to say about how it is written.
pub struct Document {
    /// Null if the document is empty or cannot be read.
    pub value: Value,
    pub place: Arc<Place>,
    pub remarks: Vec<Remark>,
}

/// Reads the document at `range` of a file's text.
pub fn parse(text: &str, range: Range<usize>, budget: &mut Budget) -> Document {
    let parser = Parser::new_from_str_with_options(&text[range.clone()], options! { emit_comments: false });
    let mut reader = Reader { text, range, parser, budget, anchors: HashMap::new(), remarks: Vec::new() };
    let root = reader.document().unwrap_or_else(|remark| {
        reader.remarks.push(remark);
        Node::default()
    });
    Document { value: root.value, place: root.place, remarks: reader.remarks }
}

#[derive(Clone, Default)]
struct Node {
    value: Value,
    place: Arc<Place>,
    size: Size,
}

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn hold(&mut self, inner: Self) {
        self.values += inner.values;
        self.bytes += inner.bytes;
        self.depth = self.depth.max(inner.depth + 1);
    }
}

/// What a value is inside.
#[derive(Clone, Copy, Default)]
struct Within {
    depth: usize,
    brackets: bool,
}

impl Within {
    fn deeper(self, style: StructureStyle) -> Self {
        Self { depth: self.depth + 1, brackets: style == StructureStyle::Flow }
    }
}

type Located<'a> = (Event<'a>, Range<usize>);

struct Reader<'a> {
    text: &'a str,
    range: Range<usize>,
    parser: Parser<'a, StrInput<'a>>,
    budget: &'a mut Budget,
    anchors: HashMap<usize, Node>,
    remarks: Vec<Remark>,
}

impl<'a> Reader<'a> {
    fn document(&mut self) -> Result<Node, Remark> {
        let first_line = self.text[self.range.clone()].lines().next().unwrap_or_default();
        let after = first_line.strip_prefix("---").unwrap_or_default().trim_start();
        if !after.is_empty() && !after.starts_with('#') {
            let at = self.range.start..self.range.start + first_line.len();
            return Err(Remark::error(at, "only a comment may follow `---` on its line"));
        }
        let mut root = None;
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(root.unwrap_or_default()),
                (Event::DocumentStart { .. }, at) if root.is_some() => {
                    return Err(Remark::error(at, "kubectl would ignore this document: put `---` before it"));
                }
                (Event::DocumentStart { .. }, _) => {
                    let first = self.next()?;
                    root = Some(self.node(first, Within::default())?);
                }
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<Located<'a>, Remark> {
        let Range { start, end } = self.range;
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                let at = span.byte_range().unwrap_or_default();
                Ok((event, start + at.start..start + at.end))
            }
            Some(Err(error)) => {
                let at = error.marker().byte_offset().map_or(end, |offset| start + offset);
                // One that was pasted from a web page looks like any space, and the parser stumbles only later.
                let before = &self.text[start..self.text.floor_char_boundary(at)];
                let mut near = before.rsplit('\n').take(2).chain(self.text[start + before.len()..].lines().take(1));
                let hint = if near.any(|line| line.contains('\u{a0}')) {
                    "; there is a no-break space on this line or the one above"
                } else {
                    ""
                };
                Err(Remark::error(at..at, format!("{INVALID}: {}{hint}", error.info())))
            }
            None => Ok((Event::stream_end(), end..end)),
        }
    }

    fn node(&mut self, (event, at): Located<'a>, within: Within) -> Result<Node, Remark> {
        self.spend(Size { values: 1, ..Size::default() }, within, &at)?;
        let mut place = Place { start: at.clone(), ..Place::default() };
        let mut size = Size { values: 1, ..Size::default() };
        let (value, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                size.bytes = value.len();
                place.scalar = Some(at.clone());
                let value = match self.scalar(&value, style, tag.as_deref(), within, &at)? {
                    Some(typed) => typed.value().ok_or_else(|| Remark::error(at.clone(), "JSON has no such number"))?,
                    None => text_of(value.into_owned(), tag.as_deref(), &at)?.into(),
                };
                (value, anchor_id)
            }
            Event::SequenceStart { style, anchor_id, .. } => {
                (self.list(&mut place, &mut size, within.deeper(style))?, anchor_id)
            }
            Event::MappingStart { style, anchor_id, .. } => {
                (self.map(&mut place, &mut size, within.deeper(style))?, anchor_id)
            }
            other => {
                let id = other.alias_id().filter(|id| self.anchors.contains_key(id));
                let id = id.ok_or_else(|| Remark::error(at.clone(), "an anchor's value cannot contain itself"))?;
                self.spend(self.anchors[&id].size, within, &at)?;
                return Ok(self.anchors[&id].clone());
            }
        };
        let node = Node { value, place: Arc::new(place), size };
        if anchor != 0 {
            self.spend(size, within, &at)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn spend(&mut self, size: Size, within: Within, at: &Range<usize>) -> Result<(), Remark> {
        let left = self.budget.values.checked_sub(size.values).zip(self.budget.copied_bytes.checked_sub(size.bytes));
        let whole = Budget::default();
        let problem = match left {
            _ if within.depth + size.depth > DEPTH => format!("this is nested deeper than the limit of {DEPTH} levels"),
            None => format!(
                "with their aliases expanded, the manifests pass the limit of {} values or of {} MiB in copies",
                whole.values,
                whole.copied_bytes >> 20
            ),
            Some(left) => {
                (self.budget.values, self.budget.copied_bytes) = left;
                return Ok(());
            }
        };
        Err(Remark::error(at.clone(), problem))
    }

    /// The scalar's type, unless it is text.
    fn scalar(
        &mut self,
        text: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
        within: Within,
        at: &Range<usize>,
    ) -> Result<Option<Typed>, Remark> {
        if is_plain(style) && within.brackets && text.contains('?') {
            self.remarks.push(Remark::error(at.clone(), "inside `{ }` or `[ ]`, text with a `?` needs quotes"));
        }
        let Some(tag) = tag else {
            let typed = Typed::of(text).filter(|_| is_plain(style));
            if let Some(read) = typed.filter(|typed| surprises(text, *typed)).and_then(Typed::value) {
                let message = format!("an unquoted `{text}` is read as `{read}`; put quotes around it if it is text");
                self.remarks.push(Remark::warning(at.clone(), message));
            }
            return Ok(typed);
        };
        match (core_name(tag).as_deref(), Typed::of(text)) {
            (Some("null"), typed @ Some(Typed::Null))
            | (Some("bool"), typed @ Some(Typed::Bool(_)))
            | (Some("int" | "float"), typed @ Some(Typed::Integer(_)))
            | (Some("float"), typed @ Some(Typed::Float(_))) => Ok(typed),
            (Some("null" | "bool" | "int" | "float"), _) => Err(misfit(at)),
            _ => Ok(None),
        }
    }

    fn list(&mut self, place: &mut Place, size: &mut Size, within: Within) -> Result<Value, Remark> {
        let mut items = Vec::new();
        loop {
            let next = self.next()?;
            if matches!(next.0, Event::SequenceEnd { .. }) {
                return Ok(items.into());
            }
            let at = next.1.clone();
            let item = self.node(next, within)?;
            size.hold(item.size);
            place.inner.insert(items.len().to_string(), (at, item.place));
            items.push(item.value);
        }
    }

    fn map(&mut self, place: &mut Place, size: &mut Size, within: Within) -> Result<Value, Remark> {
        let mut fields = Map::new();
        let mut written = std::collections::HashSet::new();
        loop {
            let (event, at) = self.next()?;
            let merges = match &event {
                Event::MappingEnd { .. } => return Ok(fields.into()),
                event => event.scalar().is_some_and(|(text, style)| text == "<<" && is_plain(style)),
            };
            let key = self.key((event, at.clone()), within)?;
            let next = self.next()?;
            let node = self.node(next, within)?;
            size.hold(node.size);
            match key {
                _ if merges => merge(node, &mut fields, place).ok_or_else(|| Remark::error(at, MERGE))?,
                None => {}
                Some(key) => {
                    size.bytes += key.len();
                    if !written.insert(key.clone()) {
                        let message = format!("`{key}` is given twice, and only this one counts");
                        self.remarks.push(Remark::warning(at.clone(), message));
                    }
                    place.inner.insert(key.clone(), (at, node.place));
                    fields.insert(key, node.value);
                }
            }
        }
    }

    /// A key, unless it is one that JSON cannot have, which is reported.
    fn key(&mut self, (event, at): Located<'a>, within: Within) -> Result<Option<String>, Remark> {
        let key = match event {
            Event::Scalar { value, style, anchor_id: 0, tag, .. } => {
                let typed = self.scalar(&value, style, tag.as_deref(), within, &at)?;
                typed.map_or_else(|| Some(value.into_owned()), Typed::key)
            }
            event => match self.node((event, at.clone()), within)?.value {
                Value::String(text) => Some(text),
                Value::Object(_) => {
                    let opening = at.start.saturating_sub(1)..at.end;
                    self.remarks.push(Remark::error(opening, "text that starts with `{{` needs quotes"));
                    return Ok(None);
                }
                other => Typed::of(&other.to_string()).and_then(Typed::key),
            },
        };
        if key.is_none() {
            self.remarks.push(Remark::error(at, "a key must be text, a number or a boolean"));
        }
        Ok(key)
    }
}

const MERGE: &str = "`<<` needs a map, or a list of maps";

/// Merged fields replace those written before the `<<`, and of several maps the first wins.
fn merge(node: Node, fields: &mut Map<String, Value>, place: &mut Place) -> Option<()> {
    let maps: Vec<_> = match node.value {
        Value::Array(maps) => {
            let place_of = |index: usize| node.place.inner.get(&index.to_string()).map(|(_, place)| place.clone());
            maps.into_iter().enumerate().map(|(index, map)| (map, place_of(index).unwrap_or_default())).collect()
        }
        map => vec![(map, node.place)],
    };
    for (map, from) in maps.into_iter().rev() {
        let Value::Object(map) = map else { return None };
        fields.extend(map);
        place.inner.extend(from.inner.clone());
    }
    Some(())
}

fn is_plain(style: ScalarStyle) -> bool {
    matches!(style, ScalarStyle::Plain { .. })
}

fn core_name(tag: &Tag) -> Option<String> {
    tag.suffix_in_namespace("tag:yaml.org,2002:").map(Into::into)
}

fn text_of(text: String, tag: Option<&Tag>, at: &Range<usize>) -> Result<String, Remark> {
    if tag.and_then(core_name).as_deref() != Some("binary") {
        return Ok(text);
    }
    let bytes = BASE64_STANDARD.decode(text.replace('\n', "")).map_err(|_| misfit(at))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn misfit(at: &Range<usize>) -> Remark {
    Remark::error(at.clone(), "this value does not fit its tag")
}
