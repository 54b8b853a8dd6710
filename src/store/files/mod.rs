//! The places where flows keep files. Every path that comes here has been through [`clean`].

mod conversation;
mod folder;
mod s3;
#[cfg(test)]
mod tests;
mod workspace;

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

pub use conversation::Conversation;
pub use folder::Folder;
pub use workspace::{Content, Edit, Workspace};

use super::Bucket;
use crate::api::{Fault, FaultKind, limits};
use crate::clients::CallError;

/// As long as a key in S3 can be.
const LONGEST_PATH: usize = 1024;

/// A path with no `.`, no empty part and no way out of its root. That of the root itself is empty.
pub fn clean(path: &str) -> Result<String, Fault> {
    if path.starts_with('/') || path.split(['/', '\\']).any(|part| part == "..") {
        return Err(outside(path));
    } else if path.len() > LONGEST_PATH || path.contains(char::is_control) {
        let path = path.chars().take(80).collect::<String>();
        return Err(Fault::failed(format!("{path:?} is not a path: one is a line of at most {LONGEST_PATH} bytes")));
    }
    Ok(path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/"))
}

/// Like [`clean`], for something inside the root.
pub fn clean_file(path: &str) -> Result<String, Fault> {
    let root = || Fault::new(FaultKind::Denied, format!("`{path:.80}` is the root itself: name something in it"));
    Some(clean(path)?).filter(|path| !path.is_empty()).ok_or_else(root)
}

fn outside(path: &str) -> Fault {
    Fault::new(FaultKind::Denied, format!("`{path:.200}` leads outside the root, by `..`, a leading `/` or a link"))
}

fn absent(path: &str) -> Fault {
    Fault::failed(format!("there is no file `{path}`"))
}

fn taken(path: &str) -> Fault {
    Fault::failed(format!("`{path}` already exists"))
}

/// Refuses a file that is past the limit.
fn sized(path: &str, bytes: u64) -> Result<(), Fault> {
    let large = || Fault::failed(format!("`{path}` is larger than the limit of {} MiB", limits::FILE_BYTES >> 20));
    (bytes <= limits::FILE_BYTES as u64).then_some(()).ok_or_else(large)
}

/// A file or a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Entry {
    /// From the root.
    pub path: String,
    /// `file` or `folder`.
    pub r#type: &'static str,
    /// In bytes; a folder's is 0.
    pub size: u64,
}

impl Entry {
    fn file(path: impl Into<String>, size: u64) -> Self {
        Self { path: path.into(), r#type: "file", size }
    }

    fn folder(path: impl Into<String>) -> Self {
        Self { path: path.into(), r#type: "folder", size: 0 }
    }
}

/// Files to read.
#[derive(Clone)]
pub enum View {
    /// Those of a Run, a conversation or a ConfigMap, as they were at one moment.
    Memory(Arc<Workspace>),
    /// Those under a Connection's prefix.
    Bucket(Bucket),
    /// Those on this machine.
    Folder(Folder),
}

impl View {
    /// The files and folders in a folder, or with `recursive` every file under it, by path.
    pub async fn list(&self, folder: &str, recursive: bool) -> Result<Vec<Entry>, CallError> {
        // Each gives up once it has more than the limit.
        let mut entries = match self {
            Self::Memory(workspace) => workspace.list(folder, recursive),
            Self::Bucket(bucket) => bucket.list_files(folder, recursive).await?,
            Self::Folder(local) => local.list(folder, recursive).await?,
        };
        if entries.len() > limits::ITEMS {
            return Err(Fault::failed(format!("there are more than {} files: name a folder", limits::ITEMS)).into());
        }
        entries.sort();
        Ok(entries)
    }

    /// What is at a path, if anything is.
    pub async fn find(&self, path: &str) -> Result<Option<Entry>, CallError> {
        match self {
            _ if path.is_empty() => Ok(Some(Entry::folder(path))),
            Self::Memory(workspace) => Ok(workspace.find(path)),
            Self::Bucket(bucket) => bucket.find_file(path).await,
            Self::Folder(local) => Ok(local.find(path).await?),
        }
    }

    /// A file's bytes.
    pub async fn read(&self, path: &str) -> Result<Bytes, CallError> {
        match self {
            Self::Memory(workspace) => Ok(workspace.read(path)?),
            Self::Bucket(bucket) => Ok(bucket.read_file(path).await?.ok_or_else(|| absent(path))?.0),
            Self::Folder(local) => Ok(local.read(path).await?),
        }
    }
}
