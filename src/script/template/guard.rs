//! The environment of every template, and the functions that `lower` puts around reads and operations.
//!
//! Their names start with `$`, so a template can neither call nor replace them.

use std::borrow::Cow;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior, Value, functions};

use super::budget::{self, charge, settle, weigh_all};
use super::{data, filters, from_ai, url};
use crate::script::json::ITEM_WEIGHT;
use crate::script::reads::{MAX_CANDIDATES, Parent, Step, missing};

/// `$read(name, value, keys…)`: the value at a path, or an error that names it.
pub const READ: &str = "$read";
/// The same, but undefined where there is no such value.
pub const PROBE: &str = "$probe";
/// `value | $need(filter)`: an error if the filter gave nothing.
pub const NEED: &str = "$need";
/// `$settle(value)`: see `budget`.
pub const SETTLE: &str = "$settle";
/// `$among(value)`: the right side of `in`.
pub const AMONG: &str = "$among";
/// `$concat(left, right)`: the operator `~`.
pub const CONCAT: &str = "$concat";
/// `$method(value, name, arguments…)`.
pub const METHOD: &str = "$method";
/// `value | $filter(name, arguments…)`.
pub const FILTER: &str = "$filter";
/// `value | $place(filter)`: a value in a URL, with the name of its last filter.
pub const PLACE: &str = "$place";

/// `$argument(name, otherwise)`: see `from_ai`.
pub const ARGUMENT: &str = "$argument";

/// The functions that a template can call.
pub const FUNCTIONS: [&str; 3] = ["dict", "namespace", "range"];

/// About 30 macros that call one another.
const RECURSION_LIMIT: usize = 200;

pub fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment
        .set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().expect("the default delimiters"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_debug(false);
    environment.set_fuel(Some(budget::FUEL));
    environment.set_recursion_limit(RECURSION_LIMIT);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_formatter(|output, state, value| Ok(output.write_str(&data::text(&settle(state, value)?)?)?));

    environment.remove_global("debug");
    environment.add_function("dict", |state: &State, arguments: Rest<ValueOrKwargs>| {
        let (arguments, _) = weigh_all(state, &arguments.into_values())?;
        let (members, keywords) = from_args(&arguments)?;
        functions::dict(members, keywords)
    });
    environment.add_function("namespace", |state: &State, arguments: Rest<ValueOrKwargs>| {
        let (arguments, _) = weigh_all(state, &arguments.into_values())?;
        let (members,) = from_args(&arguments)?;
        functions::namespace(members)
    });

    environment.add_function(READ, read);
    environment.add_function(PROBE, |state: &State, _name: &str, root: &Value, keys: &[Value]| {
        Ok::<_, Error>(follow(state, root, keys)?.unwrap_or_default())
    });
    environment.add_filter(NEED, need);
    environment.add_function(SETTLE, settle);
    environment.add_function(AMONG, |state: &State, value: &Value| match value.kind() {
        ValueKind::Map => Ok(value.clone()),
        _ => settle(state, value),
    });
    environment.add_function(ARGUMENT, from_ai::argument);
    environment.add_function(CONCAT, concat);
    environment.add_function(METHOD, filters::call_method);
    environment.add_filter(FILTER, filters::apply);
    environment.add_filter(PLACE, url::place);
    filters::add_to(&mut environment);
    environment
}

pub fn failure(message: impl Into<Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

/// The value at the end of `keys`, or else the index of the key that found nothing and the value that lacked it.
fn follow(state: &State, root: &Value, keys: &[Value]) -> Result<Result<Value, (usize, Value)>, Error> {
    let mut value = root.clone();
    // A namespace lists all its keys to tell even whether it has any.
    if keys.is_empty() && root.kind() == ValueKind::Map && !budget::is_plain_map(root) {
        charge(state, root.len().unwrap_or(0) * ITEM_WEIGHT)?;
    }
    for (index, key) in keys.iter().enumerate() {
        // Only lists and objects go straight to a key.
        if matches!(value.kind(), ValueKind::String | ValueKind::Iterable) {
            budget::weigh(state, &value)?;
        }
        charge(state, key.as_str().map_or(0, str::len))?;
        match value.get_item(key) {
            Ok(member) if !member.is_undefined() => value = member,
            _ => return Ok(Err((index, value))),
        }
    }
    Ok(Ok(value))
}

pub fn read(state: &State, name: &str, root: &Value, keys: &[Value]) -> Result<Value, Error> {
    if root.is_undefined() {
        return Err(Error::new(ErrorKind::UndefinedError, format!("`{name}` does not exist")));
    }
    follow(state, root, keys)?.map_err(|(failed, parent)| {
        let steps = keys.iter().map(|key| key.as_str().map_or_else(|| Step::Index(key.to_string()), Step::Key));
        Error::new(ErrorKind::UndefinedError, missing(name, &steps.collect::<Vec<_>>(), failed, &describe(&parent)))
    })
}

fn describe(value: &Value) -> Parent {
    match value.kind() {
        ValueKind::Map => {
            let keys = value.try_iter().into_iter().flatten().take(MAX_CANDIDATES);
            Parent::Object(keys.filter_map(|key| key.as_str().map(str::to_owned)).collect())
        }
        ValueKind::Seq | ValueKind::Iterable => Parent::List(value.len().unwrap_or(0)),
        ValueKind::None => Parent::Other("null"),
        ValueKind::Bool => Parent::Other("a boolean"),
        ValueKind::Number => Parent::Other("a number"),
        ValueKind::String => Parent::Other("text"),
        _ => Parent::Other("not data"),
    }
}

fn need(value: &Value, filter: &str) -> Result<Value, Error> {
    if value.is_undefined() {
        return Err(failure(format!("`{filter}` found no value")));
    }
    Ok(value.clone())
}

fn concat(state: &State, left: &Value, right: &Value) -> Result<Value, Error> {
    let (left, right) = (settle(state, left)?, settle(state, right)?);
    settle(state, &Value::from([data::text(&left)?, data::text(&right)?].concat()))
}
