//! Calls filters and methods on a budget, and replaces the filters that would not write JSON.

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::budget::{charge, settle, weigh, weigh_all};
use super::data;
use super::guard::{self, failure};

/// The filters that can find nothing.
pub const PARTIAL: [&str; 7] = ["attr", "d", "default", "first", "last", "max", "min"];
/// The filters that go over their arguments again for each item.
const PER_ITEM: [&str; 12] =
    ["groupby", "join", "map", "max", "min", "reject", "rejectattr", "select", "selectattr", "sort", "sum", "unique"];
const MAX_INDENT: usize = 16;
/// `map('map', 'map', …)` recurses once for each.
const MAX_MAP_ARGUMENTS: usize = 16;

pub fn add_to(environment: &mut Environment) {
    environment.add_filter("string", |value: &Value| data::text(value).map(Value::from));
    environment.add_filter("join", join);
    environment.add_filter("tojson", to_json);
    environment.add_filter("pprint", |value: &Value| data::to_json_text(value, Some(2)));
    environment.add_filter("truncate", truncate);
    // It only tells `url` how to place the value.
    environment.add_filter("segments", |value: Value| value);
}

pub fn apply(state: &mut State, subject: &Value, name: &str, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let mut arguments = arguments.into_values();
    // These take the same time however much there is, and make nothing new.
    let is_direct = match name {
        "d" | "default" => true,
        "count" | "length" => matches!(subject.kind(), ValueKind::Seq | ValueKind::Map),
        "first" | "last" => subject.kind() == ValueKind::Seq,
        _ => false,
    };
    let result = if is_direct {
        arguments.insert(0, subject.clone());
        state.apply_filter(name, &arguments)
    } else {
        apply_settled(state, subject, name, &arguments)
    };
    result.map_err(|error| naming(name, error))
}

fn apply_settled(state: &mut State, subject: &Value, name: &str, arguments: &[Value]) -> Result<Value, Error> {
    let (subject, mut arguments) = prepare(state, subject, name, arguments)?;
    require_attribute(state, &subject, name, &arguments)?;
    if name == "map" && arguments.first().is_some_and(|filter| !filter.is_kwargs()) {
        if arguments.len() > MAX_MAP_ARGUMENTS {
            return Err(ErrorKind::TooManyArguments.into());
        }
        arguments.insert(0, guard::FILTER.into());
    }
    arguments.insert(0, subject);
    let result = state.apply_filter(name, &arguments)?;
    settle(state, &result)
}

pub fn call_method(
    state: &mut State,
    subject: &Value,
    name: &str,
    arguments: Rest<ValueOrKwargs>,
) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    // `get` looks at one member, and `loop` is an object that must stay itself.
    let (subject, arguments) = match subject.kind() {
        ValueKind::Map => (subject.clone(), weigh_all(state, &arguments)?.0),
        _ => prepare(state, subject, name, &arguments)?,
    };
    let result = subject.call_method(state, name, &arguments).map_err(|error| naming(name, error))?;
    if name == "get" { Ok(result) } else { settle(state, &result) }
}

/// Settles what a filter or a method is given, and pays in advance for work that is out of proportion to that.
fn prepare(state: &State, subject: &Value, name: &str, arguments: &[Value]) -> Result<(Value, Vec<Value>), Error> {
    let (subject, subject_weight) = match subject.as_str() {
        Some(text) => (subject.clone(), text.len()),
        None => weigh(state, subject)?,
    };
    let (arguments, arguments_weight) = weigh_all(state, arguments)?;
    let (text, first) = (subject.as_str().unwrap_or(""), arguments.first().and_then(Value::as_str));
    let pieces = |count: usize| count.saturating_mul(2 * size_of::<Value>());
    if PER_ITEM.contains(&name) {
        charge(state, subject.len().unwrap_or(0).saturating_mul(arguments_weight))?;
    }
    charge(
        state,
        match name {
            "dictsort" | "groupby" | "sort" | "unique" => subject_weight.saturating_mul(2),
            "sum" if starts_from_text_or_list(&arguments) => subject.len().unwrap_or(0).saturating_mul(subject_weight),
            "split" => pieces(first.map_or_else(|| text.split_whitespace().count(), |at| text.matches(at).count())),
            "lines" | "splitlines" => pieces(text.lines().count()),
            "lstrip" | "rstrip" | "strip" | "trim" => text.len().saturating_mul(arguments_weight / 128),
            "format" => format_weight(text, arguments_weight),
            _ => 0,
        },
    )?;
    Ok((subject, arguments))
}

/// Whether `sum` would copy all that it has so far for each item.
fn starts_from_text_or_list(arguments: &[Value]) -> bool {
    let start = keyword(arguments, "start").or_else(|| arguments.get(1).filter(|start| !start.is_kwargs()).cloned());
    start.is_some_and(|start| !start.is_number())
}

/// The most that a format string can give: each field may repeat every argument, and any number in one may be a width.
fn format_weight(format: &str, arguments_weight: usize) -> usize {
    let field_weight = |field: &str| {
        let specification = field.split('}').next().unwrap_or(field);
        let numbers = specification.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
        numbers.map(|digits| digits.parse().unwrap_or(usize::MAX)).fold(arguments_weight, usize::saturating_add)
    };
    // MiniJinja checks the widths after `%` itself.
    let percent_fields = format.matches('%').count().saturating_mul(arguments_weight);
    format.split('{').skip(1).map(field_weight).fold(percent_fields, usize::saturating_add)
}

fn keyword(arguments: &[Value], name: &str) -> Option<Value> {
    arguments.last().filter(|last| last.is_kwargs())?.get_attr(name).ok().filter(|value| !value.is_undefined())
}

/// Fails if a filter is told to read a key that an item lacks, where MiniJinja would pass over the item.
fn require_attribute(state: &State, items: &Value, filter: &str, arguments: &[Value]) -> Result<(), Error> {
    let test = arguments.get(1).and_then(Value::as_str);
    let attribute = match filter {
        "rejectattr" | "selectattr" if matches!(test, Some("defined" | "undefined")) => None,
        "groupby" | "rejectattr" | "selectattr" | "sum"
            if arguments.first().is_some_and(|first| !first.is_kwargs()) =>
        {
            arguments.first().cloned()
        }
        _ => keyword(arguments, "attribute"),
    };
    let Some(attribute) = attribute.filter(|_| keyword(arguments, "default").is_none()) else { return Ok(()) };
    // `sort` takes several.
    for path in data::text(&attribute)?.split(',') {
        let keys = keys(path.trim());
        for item in items.try_iter()? {
            guard::read(state, "item", &item, &keys)?;
        }
    }
    Ok(())
}

fn keys(path: &str) -> Vec<Value> {
    path.split('.').map(|key| key.parse::<usize>().map_or_else(|_| key.into(), Value::from)).collect()
}

/// Puts the name of the filter or the method into its error.
fn naming(name: &str, error: Error) -> Error {
    if matches!(error.kind(), ErrorKind::OutOfFuel | ErrorKind::UnknownMethod) {
        return error;
    }
    let cause = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
    failure(format!("`{name}`: {cause}")).with_source(error)
}

fn join(state: &State, items: &Value, separator: Option<&str>, keywords: Kwargs) -> Result<String, Error> {
    let separator = separator.or(keywords.get("d")?).unwrap_or("");
    let keys = keywords.get::<Option<&str>>("attribute")?.map(keys).unwrap_or_default();
    keywords.assert_all_used()?;
    let mut joined = String::new();
    for (index, item) in items.try_iter()?.enumerate() {
        joined += if index == 0 { "" } else { separator };
        joined += &data::text(&guard::read(state, "item", &item, &keys)?)?;
    }
    Ok(joined)
}

/// Jinja's `truncate` also takes its options by position, and the library's only by name.
fn truncate(state: &mut State, text: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    let (options, keywords): (&[Value], Kwargs) = from_args(&arguments)?;
    let by_position = ["length", "killwords", "end", "leeway"].into_iter().zip(options.iter().cloned()).map(Ok);
    let by_name = keywords.args().map(|name| Ok((name, keywords.get(name)?)));
    let options = by_position.chain(by_name).collect::<Result<_, Error>>()?;
    minijinja_contrib::filters::truncate(state, &data::text(text)?.into(), options)
}

fn to_json(value: &Value, indent: Option<usize>, keywords: Kwargs) -> Result<String, Error> {
    let indent = indent.or(keywords.get("indent")?);
    keywords.assert_all_used()?;
    if indent > Some(MAX_INDENT) {
        return Err(failure(format!("the indent is at most {MAX_INDENT}")));
    }
    data::to_json_text(value, indent)
}
