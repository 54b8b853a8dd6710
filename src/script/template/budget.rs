//! Bounds the time and the memory of a render.
//!
//! MiniJinja charges fuel for instructions, for strings and for the slots of a list. It does not charge for what a list
//! holds, so `[a, a]` repeated 60 times is cheap to make and endless to compare or print; and nothing limits how deep
//! values nest, although dropping them recurses. So every list and object that a template makes or works on is first
//! *settled*: charged for all that it holds, checked for depth, and made plain data that nothing can change.

use std::collections::BTreeMap;
use std::sync::Arc;

use minijinja::value::{Enumerator, Kwargs, Object, ObjectRepr, Tuple, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};

use super::data;
use super::guard::failure;
use crate::script::json::{ITEM_WEIGHT, MAX_DEPTH, MAX_OUTPUT, TOO_DEEP, TOO_LARGE};

/// The fuel of any render. One unit pays for an instruction or for [`BYTES_PER_FUEL`].
pub const FUEL: u64 = 4_000_000;
const MAX_FUEL: u64 = 12 * FUEL;
/// MiniJinja's own rate.
const BYTES_PER_FUEL: usize = 64;
/// How many times a render may go over the data that it reads.
const PASSES: usize = 12;

/// The fuel for a render that reads data of this weight, if that is enough more than [`FUEL`] to try again.
pub fn for_data(weight: usize) -> Option<u64> {
    let extra = (weight.saturating_mul(PASSES) / BYTES_PER_FUEL) as u64;
    (extra > FUEL / 10).then(|| FUEL.saturating_add(extra).min(MAX_FUEL))
}

/// Pays for work on so many bytes.
pub fn charge(state: &State, weight: usize) -> Result<(), Error> {
    state.consume_fuel((weight / BYTES_PER_FUEL) as u64)
}

/// Whether a map is the scope's or a settled one, and not a namespace or a loop.
pub fn is_plain_map(value: &Value) -> bool {
    data::view(value).is_some() || value.downcast_object_ref::<BTreeMap<Value, Value>>().is_some()
}

/// Settles a value. A string needs nothing, because MiniJinja has charged for it.
pub fn settle(state: &State, value: &Value) -> Result<Value, Error> {
    match value.as_str() {
        Some(text) if text.len() > MAX_OUTPUT => Err(failure(TOO_LARGE)),
        Some(_) => Ok(value.clone()),
        None => weigh(state, value).map(|(value, _)| value),
    }
}

/// Settles and charges for any value, and gives its weight too.
pub fn weigh(state: &State, value: &Value) -> Result<(Value, usize), Error> {
    let fuel = state.fuel_levels().map_or(u64::MAX, |(_, remaining)| remaining);
    let mut scale =
        Scale { weight: 0, limit: usize::try_from(fuel).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_FUEL) };
    let value = scale.copy(value, 0)?;
    charge(state, scale.weight)?;
    Ok((value, scale.weight))
}

/// Settles the arguments of a call, and gives their total weight.
pub fn weigh_all(state: &State, arguments: &[Value]) -> Result<(Vec<Value>, usize), Error> {
    let mut total = 0;
    let mut settle = |value: &Value| {
        let (value, weight) = weigh(state, value)?;
        total += weight;
        Ok::<_, Error>(value)
    };
    let arguments = arguments.iter().map(|argument| {
        if !argument.is_kwargs() {
            return settle(argument);
        }
        let keyword = |name: Value| Ok((name.to_string(), settle(&argument.get_item(&name)?)?));
        Ok(argument.try_iter()?.map(keyword).collect::<Result<Kwargs, Error>>()?.into())
    });
    let arguments = arguments.collect::<Result<_, _>>()?;
    Ok((arguments, total))
}

struct Scale {
    weight: usize,
    limit: usize,
}

impl Scale {
    fn add(&mut self, weight: usize, depth: usize) -> Result<(), Error> {
        self.weight = self.weight.saturating_add(weight);
        if depth > MAX_DEPTH {
            return Err(failure(TOO_DEEP));
        }
        if self.weight > self.limit { Err(ErrorKind::OutOfFuel.into()) } else { Ok(()) }
    }

    /// Copies lazy sequences, which can wrap one another without end, and namespaces, which can come to hold
    /// themselves, into plain lists and maps.
    fn copy(&mut self, value: &Value, depth: usize) -> Result<Value, Error> {
        if let Some(view) = data::view(value) {
            let size = view.size();
            self.add(size.weight, depth + size.depth)?;
            return Ok(value.clone());
        }
        let Some(object) = value.as_object() else {
            self.add(ITEM_WEIGHT + value.as_str().map_or(0, str::len), depth)?;
            return Ok(value.clone());
        };
        self.add(ITEM_WEIGHT, depth + 1)?;
        match value.kind() {
            ValueKind::Map => {
                let mut map = BTreeMap::new();
                for (key, member) in object.try_iter_pairs().into_iter().flatten() {
                    map.insert(self.copy(&key, depth + 1)?, self.copy(&member, depth + 1)?);
                }
                Ok(Value::from_object(map))
            }
            ValueKind::Seq | ValueKind::Iterable => {
                let items = value.try_iter()?.checked().map(|item| self.copy(&item?, depth + 1));
                let items = items.collect::<Result<Vec<_>, _>>()?;
                Ok(match object.get_value(&Value::from(Group::NAMES[0])) {
                    Some(_) => Value::from_object(Group(items)),
                    None if value.is_tuple() => Tuple::from(items).into(),
                    None => items.into(),
                })
            }
            _ => Err(failure("a function can only be called")),
        }
    }
}

/// What `groupby` gives for each key: a pair whose halves also have names.
#[derive(Debug)]
struct Group(Vec<Value>);

impl Group {
    const NAMES: [&str; 2] = ["grouper", "list"];
}

impl Object for Group {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let index = key.as_usize().or_else(|| Self::NAMES.iter().position(|name| key.as_str() == Some(name)))?;
        self.0.get(index).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.0.len())
    }
}
