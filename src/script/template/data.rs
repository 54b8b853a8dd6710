//! JSON inside a template. Lists and objects are wrapped, not converted, so a read costs only what it reads.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectExt, ObjectRepr, ValueKind};
use minijinja::{Error, Value};
use serde::Serialize;
use serde_json::Value as Json;
use serde_json::ser::{PrettyFormatter, Serializer};

use super::guard::failure;
use crate::script::json::{MAX_OUTPUT, TOO_LARGE};
use crate::script::selection::View;
use crate::script::{Scope, json};

/// The names that a template starts with.
pub fn root(scope: &Scope) -> Value {
    Value::from_object(Data::new(Owner::Scope(scope.clone()), Owner::view))
}

/// JSON that is in no scope.
pub fn constant(json: Json) -> Value {
    root(&Scope { input: json.into(), ..Scope::default() }).get_attr("input").unwrap_or_default()
}

/// What keeps a wrapped value alive.
enum Owner {
    Scope(Scope),
    Parent(Arc<Data>),
}

impl Owner {
    fn view(&self) -> View<'_> {
        match self {
            Self::Scope(scope) => View::Scope(scope),
            Self::Parent(parent) => parent.view(),
        }
    }
}

self_cell::self_cell!(
    /// A list or an object somewhere in the scope.
    struct Data {
        owner: Owner,
        #[covariant]
        dependent: View,
    }
);

impl Data {
    fn view(&self) -> View<'_> {
        *self.borrow_dependent()
    }

    fn items(&self) -> Option<&Vec<Json>> {
        self.view().json()?.as_array()
    }

    fn child(self: &Arc<Self>, find: impl Fn(View<'_>) -> Option<View<'_>>) -> Option<Value> {
        Some(match find(self.view())?.json() {
            Some(Json::Null) => Value::from(()),
            Some(Json::Bool(truth)) => Value::from(*truth),
            Some(Json::String(text)) => Value::from(text.as_str()),
            Some(Json::Number(number)) => match (number.as_i64(), number.as_u64()) {
                (Some(integer), _) => Value::from(integer),
                (_, Some(integer)) => Value::from(integer),
                _ => Value::from(number.as_f64()?),
            },
            _ => Value::from_object(
                Self::try_new(Owner::Parent(self.clone()), |owner| find(owner.view()).ok_or(())).ok()?,
            ),
        })
    }
}

impl Object for Data {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.view().is_object() { ObjectRepr::Map } else { ObjectRepr::Seq }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        if let Some(key) = key.as_str() {
            return self.get_value_by_str(key);
        }
        let index = key.as_usize()?;
        self.child(|view| view.json()?.get(index).map(View::Inner))
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.child(|view| view.get(key))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.items() {
            Some(items) => Enumerator::Seq(items.len()),
            None => self.mapped_enumerator(|this| Box::new(this.view().members().map(|(key, _)| Value::from(key)))),
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.items().map_or_else(|| self.view().members().size_hint().0, Vec::len))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&json::text(&self.view().to_json()))
    }
}

/// The part of the scope that a value wraps, if it does.
pub fn view(value: &Value) -> Option<View<'_>> {
    value.downcast_object_ref::<Data>().map(Data::view)
}

/// A settled value as JSON that shares the scope's own where it can.
pub fn shared(value: &Value) -> Result<Arc<Json>, Error> {
    match view(value) {
        Some(View::Shared(json)) => Ok(json.clone()),
        _ => Ok(Arc::new(to_json(value)?.into_owned())),
    }
}

/// A settled value as it appears in text.
pub fn text(value: &Value) -> Result<Cow<'_, str>, Error> {
    if let Some(text) = value.as_str() {
        return Ok(text.into());
    }
    Ok(to_json_text(value, None)?.into())
}

/// A settled value as JSON text with sorted keys: compact, or indented by so many spaces.
pub fn to_json_text(value: &Value, indent: Option<usize>) -> Result<String, Error> {
    let (value, mut buffer) = (to_json(value)?, Vec::new());
    let (value, writer) = (json::Sorted(&value), json::Bounded { buffer: &mut buffer, room: MAX_OUTPUT });
    match indent.map(|width| b" ".repeat(width)) {
        Some(indent) => value.serialize(&mut Serializer::with_formatter(writer, PrettyFormatter::with_indent(&indent))),
        None => value.serialize(&mut Serializer::new(writer)),
    }
    .map_err(|_| failure(TOO_LARGE))?;
    String::from_utf8(buffer).map_err(|error| failure(error.to_string()))
}

fn to_json(value: &Value) -> Result<Cow<'_, Json>, Error> {
    if let Some(view) = view(value) {
        return Ok(view.to_json());
    }
    let owned = |value: Value| to_json(&value).map(Cow::into_owned);
    Ok(Cow::Owned(match value.kind() {
        ValueKind::None => Json::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::String => value.as_str().into(),
        ValueKind::Number => {
            number(value).ok_or_else(|| failure(format!("JSON cannot hold the number {value}")))?.into()
        }
        ValueKind::Seq => value.try_iter()?.map(owned).collect::<Result<_, _>>()?,
        ValueKind::Map => {
            let member = |key: Value| Ok((text(&key)?.into_owned(), owned(value.get_item(&key)?)?));
            Json::Object(value.try_iter()?.map(member).collect::<Result<_, Error>>()?)
        }
        ValueKind::Undefined => return Err(failure("a list or an object holds a value that does not exist")),
        kind => return Err(failure(format!("JSON cannot hold a value of the kind {kind}"))),
    }))
}

fn number(value: &Value) -> Option<serde_json::Number> {
    if value.is_integer() {
        serde_json::Number::from_i128(value.clone().try_into().ok()?)
    } else {
        serde_json::Number::from_f64(value.clone().try_into().ok()?)
    }
}
