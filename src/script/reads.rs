//! What a script reads, as far as its source tells, and how to say that something is not there.

use std::collections::HashSet;
use std::fmt;

use super::error::clip;
use super::selection::{ROOTS, Selection};

/// A read of `nodes.NAME` or `nodes.NAME.field` that is written out in a script.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// The node's name.
    pub node: String,
    /// `output`, `outcome`, `error` or an extra, if the script names one.
    pub field: Option<String>,
}

/// The names in a script that can be checked before it runs. Each is listed once, in the order of the source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reads {
    /// The nodes that it names.
    pub nodes: Vec<Reference>,
    /// Free names that are neither in the scope nor built in.
    pub unknown: Vec<String>,
    /// What its `fromAi` calls ask a model for, as often as they do.
    pub parameters: Vec<Parameter>,
}

/// An argument that a model gives to a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its name.
    pub name: String,
    /// Its JSON Schema.
    pub schema: serde_json::Value,
    /// Whether the model has to give it.
    pub required: bool,
}

/// A free name and the keys that are written after it, such as `["state", "user", "name"]`.
pub(super) type Path = Vec<String>;

/// Sorts a script's free names into what to check and what it needs of a scope.
pub(super) fn analyse(paths: &[Path], is_known: impl Fn(&str) -> bool) -> (Reads, Selection) {
    let (mut reads, mut selection) = (Reads::default(), Selection::default());
    let mut seen = HashSet::new();
    for path in paths {
        let name = &path[0];
        if ROOTS.contains(&name.as_str()) {
            selection.add(path);
            if name == "nodes" && path.len() > 1 && seen.insert(&path[..path.len().min(3)]) {
                reads.nodes.push(Reference { node: path[1].clone(), field: path.get(2).cloned() });
            }
        } else if !is_known(name) {
            // It may be part of a request, which counts towards a template's budget as any other data does.
            selection.add(path);
            if seen.insert(&path[..1]) {
                reads.unknown.push(name.clone());
            }
        }
    }
    (reads, selection)
}

/// One step of a path in a message.
pub(super) enum Step<'a> {
    Key(&'a str),
    /// A subscript that is not text, as the script would write it.
    Index(String),
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_name = |key: &str| {
            key.starts_with(|c: char| !c.is_numeric()) && key.chars().all(|c| c.is_alphanumeric() || c == '_')
        };
        match self {
            Self::Key(key) if is_name(key) => write!(f, ".{}", clip(key, MAX_KEY_CHARS)),
            Self::Key(key) => write!(f, "['{}']", clip(key, MAX_KEY_CHARS)),
            Self::Index(index) => write!(f, "[{}]", clip(index, MAX_KEY_CHARS)),
        }
    }
}

const MAX_KEY_CHARS: usize = 64;
/// How many of an object's keys are searched for a likely typo.
pub(super) const MAX_CANDIDATES: usize = 1000;

/// The value in which a step found nothing.
pub(super) enum Parent {
    /// An object, with some of its keys.
    Object(Vec<String>),
    List(usize),
    /// Anything else, described: "text", "null".
    Other(&'static str),
}

/// Says that `root` followed by `steps` does not exist, because the step at `failed` found nothing in `parent`.
pub(super) fn missing(root: &str, steps: &[Step], failed: usize, parent: &Parent) -> String {
    let path = |steps: &[Step]| steps.iter().fold(root.to_owned(), |path, step| path + &step.to_string());
    let (whole, before) = (path(steps), path(&steps[..failed]));
    let key = match &steps[failed] {
        Step::Key(key) => clip(key, MAX_KEY_CHARS),
        Step::Index(index) => clip(index, MAX_KEY_CHARS),
    };
    let cause = match parent {
        Parent::Object(_) if before == "nodes" => format!("node `{key}` was skipped or has not run"),
        Parent::Object(keys) => {
            format!("`{before}` has no key `{key}`{}", suggestion(&key, keys.iter().map(String::as_str)))
        }
        Parent::List(length) => format!("`{before}` is a list of {length}"),
        Parent::Other(kind) => format!("`{before}` is {kind}"),
    };
    format!("`{whole}` does not exist: {cause}")
}

/// "; did you mean `x`?" for the candidate that is a slip of the fingers away from `name`, else nothing.
pub(super) fn suggestion<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    candidates
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= 2)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= (name.len() / 3).min(2))
        .min()
        .map_or_else(String::new, |(_, candidate)| format!("; did you mean `{candidate}`?"))
}
