//! Files in memory, as the fold of the edits in a log.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Entry, absent, sized, taken};
use crate::api::{Fault, limits, names};
use crate::clients::Object;
use crate::graph::did_you_mean;

/// A change of files. It is journaled, so its shape is part of the journal's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Edit {
    /// Makes or replaces a file.
    Write(String, Content),
    /// Adds to a file, which need not exist.
    Append(String, Content),
    /// Gives a file a path that is free.
    Move(String, String),
    /// Removes a file, or a folder and all in it.
    Delete(String),
}

impl Edit {
    /// Whether making it twice is the same as making it once.
    pub fn is_repeatable(&self) -> bool {
        matches!(self, Self::Write(..))
    }
}

impl std::fmt::Display for Edit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Write(path, content) => write!(f, "write {} bytes to `{path}`", content.0.len()),
            Self::Append(path, content) => write!(f, "append {} bytes to `{path}`", content.0.len()),
            Self::Move(from, to) => write!(f, "move `{from}` to `{to}`"),
            Self::Delete(path) => write!(f, "delete `{path}`"),
        }
    }
}

/// Bytes, which are stored as text if they are text.
#[derive(Clone, Debug, PartialEq)]
pub struct Content(pub Bytes);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Stored<T> {
    Text(T),
    Base64(String),
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // JSON takes six bytes for a NUL.
        match str::from_utf8(&self.0).ok().filter(|text| !text.contains('\0')) {
            Some(text) => Stored::Text(text),
            None => Stored::Base64(BASE64_STANDARD.encode(&self.0)),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Stored::<String>::deserialize(deserializer)? {
            Stored::Text(text) => text.into(),
            Stored::Base64(text) => BASE64_STANDARD.decode(text).map_err(serde::de::Error::custom)?.into(),
        }))
    }
}

/// The pieces are kept apart, so that an append costs no more than its own length.
#[derive(Clone, Default)]
struct File {
    pieces: Vec<Bytes>,
    size: usize,
}

/// Files by path. A folder exists while there is a file in it.
#[derive(Clone, Default)]
pub struct Workspace {
    files: BTreeMap<String, File>,
    size: usize,
}

impl Workspace {
    /// The keys of a ConfigMap, if it has been offered to flows.
    pub fn of_config_map(config_map: &Object) -> Result<Self, String> {
        Self::offered(config_map)?;
        let entries = |field| config_map.0[field].as_object().into_iter().flatten();
        let mut workspace = Self::default();
        for ((key, value), is_binary) in
            entries("data").map(|entry| (entry, false)).chain(entries("binaryData").map(|entry| (entry, true)))
        {
            let text = value.as_str().ok_or_else(|| format!("its key `{key}` is not text"))?;
            let bytes = if is_binary { BASE64_STANDARD.decode(text.replace('\n', "")) } else { Ok(text.into()) };
            let bytes = bytes.map_err(|_| format!("its key `{key}` is not base64"))?;
            workspace.apply(Edit::Write(key.clone(), Content(bytes.into())));
        }
        Ok(workspace)
    }

    /// Whoever writes a Flow may have no right to read ConfigMaps, so a flow reads only those that say it may.
    pub fn offered(config_map: &Object) -> Result<(), String> {
        let is_offered = config_map.0["metadata"]["labels"][names::FILES_LABEL] == "true";
        is_offered
            .then_some(())
            .ok_or_else(|| format!("flows may not read it without the label `{}: \"true\"`", names::FILES_LABEL))
    }

    /// Every file's path.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    fn under(&self, folder: &str) -> impl Iterator<Item = (&String, &File)> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.files.range(prefix.clone()..).take_while(move |(path, _)| path.starts_with(&prefix))
    }

    pub(super) fn list(&self, folder: &str, recursive: bool) -> Vec<Entry> {
        let inside = if folder.is_empty() { 0 } else { folder.len() + 1 };
        let entry = |(path, file): (&String, &File)| match path[inside..].find('/').filter(|_| !recursive) {
            Some(end) => Entry::folder(&path[..inside + end]),
            None => Entry::file(path, file.size as u64),
        };
        let mut entries: Vec<_> = self.under(folder).map(entry).collect();
        entries.dedup();
        entries
    }

    pub(super) fn find(&self, path: &str) -> Option<Entry> {
        let file = self.files.get(path).map(|file| Entry::file(path, file.size as u64));
        file.or_else(|| self.under(path).next().map(|_| Entry::folder(path)))
    }

    fn file(&self, path: &str) -> Result<&File, Fault> {
        let hint = || did_you_mean(path, self.paths().take(100));
        self.files.get(path).ok_or_else(|| Fault::failed(format!("{}{}", absent(path), hint())))
    }

    /// A file's bytes.
    pub fn read(&self, path: &str) -> Result<Bytes, Fault> {
        Ok(match &self.file(path)?.pieces[..] {
            [only] => only.clone(),
            pieces => pieces.concat().into(),
        })
    }

    /// Refuses a path that is a folder's, or that is inside a file.
    fn check_place(&self, path: &str) -> Result<(), Fault> {
        match path.match_indices('/').map(|(end, _)| &path[..end]).find(|outer| self.files.contains_key(*outer)) {
            Some(outer) => Err(Fault::failed(format!("`{outer}` is a file, not a folder"))),
            None if self.under(path).next().is_some() => Err(Fault::failed(format!("`{path}` is a folder"))),
            None => Ok(()),
        }
    }

    /// Says why an edit cannot be made, if it cannot.
    pub fn check(&self, edit: &Edit) -> Result<(), Fault> {
        let (path, added) = match edit {
            Edit::Write(path, content) | Edit::Append(path, content) => (path, content.0.len()),
            Edit::Move(_, to) if self.files.contains_key(to) => return Err(taken(to)),
            Edit::Move(from, to) => return self.file(from).and_then(|_| self.check_place(to)),
            Edit::Delete(path) => return self.find(path).map(drop).ok_or_else(|| absent(path)),
        };
        self.check_place(path)?;
        let old = self.files.get(path).map(|file| file.size);
        let size = added + old.filter(|_| matches!(edit, Edit::Append(..))).unwrap_or(0);
        sized(path, size as u64)?;
        let (most_files, most_bytes) = (limits::WORKSPACE_FILES, limits::WORKSPACE_BYTES);
        if self.size - old.unwrap_or(0) + size > most_bytes || (old.is_none() && self.files.len() >= most_files) {
            let limit = format!("{most_files} files and {} MiB", most_bytes >> 20);
            return Err(Fault::failed(format!("`{path}` does not fit: a workspace holds at most {limit}")));
        }
        Ok(())
    }

    /// Makes an edit as far as it can be made.
    pub fn apply(&mut self, edit: Edit) {
        match edit {
            Edit::Write(path, content) => {
                self.remove(&path);
                self.apply(Edit::Append(path, content));
            }
            Edit::Append(path, Content(bytes)) => {
                let file = self.files.entry(path).or_default();
                (file.size, self.size) = (file.size + bytes.len(), self.size + bytes.len());
                file.pieces.push(bytes);
            }
            Edit::Move(from, to) => {
                if let Some(file) = self.files.remove(&from) {
                    self.remove(&to);
                    self.files.insert(to, file);
                }
            }
            Edit::Delete(path) => {
                let inside: Vec<_> = self.under(&path).map(|(path, _)| path.clone()).collect();
                inside.iter().chain([&path]).for_each(|path| self.remove(path));
            }
        }
    }

    fn remove(&mut self, path: &str) {
        self.size -= self.files.remove(path).map_or(0, |file| file.size);
    }
}
