//! A folder on this machine. Paths are resolved under its handle, so not even a link leads out of it.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use cap_std::fs::{Dir, Metadata, OpenOptions};

use super::{Edit, Entry, absent, outside, sized, taken};
use crate::api::{Fault, limits};

/// An open folder.
#[derive(Clone)]
pub struct Folder(Arc<Dir>);

fn fault(path: &str) -> impl Fn(io::Error) -> Fault {
    move |error| match error.kind() {
        ErrorKind::NotFound => absent(path),
        // The system's own refusals have a number.
        ErrorKind::PermissionDenied if error.raw_os_error().is_none() => outside(path),
        _ => Fault::failed(format!("`{path}`: {error}")),
    }
}

/// Links, pipes and devices are not entries.
fn entry(path: String, metadata: &Metadata) -> Option<Entry> {
    match metadata.is_dir() {
        true => Some(Entry::folder(path)),
        false => metadata.is_file().then(|| Entry::file(path, metadata.len())),
    }
}

fn metadata(dir: &Dir, path: &str) -> Result<Option<Metadata>, Fault> {
    match dir.metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some).map_err(fault(path)),
    }
}

/// The size of a file, if there is one. Anything else is refused: opening a pipe would wait for ever.
fn size(dir: &Dir, path: &str) -> Result<Option<u64>, Fault> {
    match metadata(dir, path)? {
        Some(found) if found.is_dir() => Err(Fault::failed(format!("`{path}` is a folder"))),
        Some(found) if !found.is_file() => Err(Fault::failed(format!("`{path}` is not a regular file"))),
        found => Ok(found.map(|file| file.len())),
    }
}

fn make_room(dir: &Dir, path: &str) -> Result<(), Fault> {
    path.rsplit_once('/').map_or(Ok(()), |(folder, _)| dir.create_dir_all(folder).map_err(fault(path)))
}

impl Folder {
    /// Opens the folder at `path`.
    pub fn open(path: &Path) -> io::Result<Self> {
        Dir::open_ambient_dir(path, cap_std::ambient_authority()).map(|dir| Self(Arc::new(dir)))
    }

    async fn with<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Dir, &str) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (dir, path) = (self.0.clone(), path.to_owned());
        tokio::task::spawn_blocking(move || work(&dir, &path)).await.map_err(Fault::failed)?
    }

    pub(super) async fn list(&self, folder: &str, recursive: bool) -> Result<Vec<Entry>, Fault> {
        let walk = move |dir: &Dir, folder: &str| {
            let (mut entries, mut folders) = (vec![], vec![folder.to_owned()]);
            while let Some(folder) = folders.pop().filter(|_| entries.len() <= limits::ITEMS) {
                for found in dir.read_dir(Path::new(".").join(&folder)).map_err(fault(&folder))? {
                    let found = found.map_err(fault(&folder))?;
                    let path = Path::new(&folder).join(found.file_name()).into_os_string().into_string().ok();
                    match path.zip(found.metadata().ok()).and_then(|(path, metadata)| entry(path, &metadata)) {
                        Some(inner) if recursive && inner.r#type == "folder" => folders.push(inner.path),
                        other => entries.extend(other),
                    }
                }
            }
            Ok(entries)
        };
        self.with(folder, walk).await
    }

    pub(super) async fn find(&self, path: &str) -> Result<Option<Entry>, Fault> {
        self.with(path, |dir, path| Ok(metadata(dir, path)?.and_then(|found| entry(path.into(), &found)))).await
    }

    pub(super) async fn read(&self, path: &str) -> Result<Bytes, Fault> {
        let read = |dir: &Dir, path: &str| {
            let size = size(dir, path)?.ok_or_else(|| absent(path))?;
            sized(path, size)?;
            let mut bytes = Vec::with_capacity(size as usize);
            dir.open(path).and_then(|file| file.take(size).read_to_end(&mut bytes)).map_err(fault(path))?;
            Ok(bytes.into())
        };
        self.with(path, read).await
    }

    /// Makes an edit. What is written is on the disk when this returns.
    pub async fn edit(&self, edit: Edit) -> Result<(), Fault> {
        let change = move |dir: &Dir, _: &str| match &edit {
            Edit::Write(path, content) | Edit::Append(path, content) => {
                let (old, appends) = (size(dir, path)?.unwrap_or(0), matches!(edit, Edit::Append(..)));
                sized(path, content.0.len() as u64 + if appends { old } else { 0 })?;
                make_room(dir, path)?;
                let file =
                    dir.open_with(path, OpenOptions::new().create(true).write(true).append(appends).truncate(!appends));
                file.and_then(|mut file| file.write_all(&content.0).and_then(|()| file.sync_data()))
                    .map_err(fault(path))
            }
            Edit::Move(_, to) if metadata(dir, to)?.is_some() => Err(taken(to)),
            Edit::Move(from, to) => {
                size(dir, from)?.ok_or_else(|| absent(from))?;
                make_room(dir, to)?;
                dir.rename(from, dir, to).map_err(fault(from))
            }
            Edit::Delete(path) => {
                let is_folder = dir.symlink_metadata(path).map_err(fault(path))?.is_dir();
                if is_folder { dir.remove_dir_all(path) } else { dir.remove_file(path) }.map_err(fault(path))
            }
        };
        self.with("", change).await
    }
}
