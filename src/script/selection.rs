//! The part of a scope that a script can reach.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::json::Size;
use super::{Fields, Scope};

/// The names in a [`Scope`].
pub(super) const ROOTS: [&str; 4] = ["input", "nodes", "run", "state"];
/// The key of a scope under which `fromAi` finds the model's arguments. No script can write it as a name.
pub(super) const ARGUMENTS: &str = "$arguments";

/// A scope, or any value in it, as if it were all one JSON document.
#[derive(Clone, Copy)]
pub(super) enum View<'a> {
    Scope(&'a Scope),
    Nodes(&'a BTreeMap<Arc<str>, Arc<Fields>>),
    Fields(&'a Fields),
    Shared(&'a Arc<Value>),
    Inner(&'a Value),
}

type Members<'a> = Box<dyn Iterator<Item = (&'a str, View<'a>)> + Send + Sync + 'a>;

impl<'a> View<'a> {
    pub fn json(self) -> Option<&'a Value> {
        match self {
            Self::Shared(value) => Some(value),
            Self::Inner(value) => Some(value),
            _ => None,
        }
    }

    pub fn is_object(self) -> bool {
        self.json().is_none_or(Value::is_object)
    }

    pub fn get(self, key: &str) -> Option<Self> {
        match self {
            Self::Scope(scope) => match key {
                "input" => Some(Self::Shared(&scope.input)),
                ARGUMENTS => Some(Self::Shared(scope.arguments.as_ref().unwrap_or(&scope.input))),
                "nodes" => Some(Self::Nodes(&scope.nodes)),
                "run" => Some(Self::Fields(&scope.run)),
                "state" => Some(Self::Fields(&scope.state)),
                _ => scope.request.as_ref()?.get(key).map(Self::Shared),
            },
            Self::Nodes(nodes) => nodes.get(key).map(|fields| Self::Fields(fields)),
            Self::Fields(fields) => fields.get(key).map(Self::Shared),
            Self::Shared(_) | Self::Inner(_) => self.json()?.get(key).map(Self::Inner),
        }
    }

    /// An object's members; none for other values.
    pub fn members(self) -> Members<'a> {
        match self {
            Self::Scope(_) => Box::new(ROOTS.into_iter().filter_map(move |root| Some((root, self.get(root)?)))),
            Self::Nodes(nodes) => Box::new(nodes.iter().map(|(name, fields)| (&**name, Self::Fields(fields)))),
            Self::Fields(fields) => Box::new(fields.iter().map(|(key, value)| (&**key, Self::Shared(value)))),
            Self::Shared(_) | Self::Inner(_) => match self.json() {
                Some(Value::Object(members)) => {
                    Box::new(members.iter().map(|(key, value)| (&**key, Self::Inner(value))))
                }
                _ => Box::new(std::iter::empty()),
            },
        }
    }

    pub fn to_json(self) -> Cow<'a, Value> {
        match self.json() {
            Some(value) => Cow::Borrowed(value),
            None => Cow::Owned(self.members().map(|(key, member)| (key, member.to_json().into_owned())).collect()),
        }
    }

    pub fn size(self) -> Size {
        match self.json() {
            Some(value) => Size::of(value),
            None => self.members().fold(Size::EMPTY, |size, (key, member)| size.with_member(key, member.size())),
        }
    }
}

/// A tree of the keys that a script reads.
#[derive(Clone, Debug)]
pub(super) enum Selection {
    Whole,
    Keys(BTreeMap<String, Selection>),
}

impl Default for Selection {
    fn default() -> Self {
        Self::Keys(BTreeMap::new())
    }
}

impl Selection {
    /// Selects the whole of the value at `path`.
    pub fn add(&mut self, path: &[String]) {
        match (&mut *self, path) {
            (Self::Whole, _) => {}
            (_, []) => *self = Self::Whole,
            (Self::Keys(keys), [key, rest @ ..]) => keys.entry(key.clone()).or_default().add(rest),
        }
    }

    pub fn of<'a>(&'a self, scope: &'a Scope) -> Selected<'a> {
        Selected { view: View::Scope(scope), selection: self }
    }
}

/// A value without the members of objects that a script never reads.
#[derive(Clone, Copy)]
pub(super) struct Selected<'a> {
    view: View<'a>,
    selection: &'a Selection,
}

impl<'a> Selected<'a> {
    /// The value, if nothing is left out of it.
    fn whole(self) -> Option<&'a Value> {
        self.view.json().filter(|value| !value.is_object() || matches!(self.selection, Selection::Whole))
    }

    fn members(self) -> Box<dyn Iterator<Item = (&'a str, Self)> + 'a> {
        let Self { view, selection } = self;
        match selection {
            Selection::Whole => Box::new(view.members().map(move |(key, view)| (key, Self { view, selection }))),
            Selection::Keys(keys) => Box::new(
                keys.iter()
                    .filter_map(move |(key, selection)| Some((&**key, Self { view: view.get(key)?, selection }))),
            ),
        }
    }

    /// See [`Size::weight`].
    pub fn weight(self) -> usize {
        match self.whole() {
            Some(value) => Size::of(value).weight,
            None => self.members().map(|(_, member)| member.weight()).sum(),
        }
    }
}

impl Serialize for Selected<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.whole() {
            Some(value) => value.serialize(serializer),
            None => serializer.collect_map(self.members()),
        }
    }
}
