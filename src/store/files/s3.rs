//! Files as the objects under a Connection's prefix. Each call is one try: the effect around it tries again.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Error as S3Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload, UpdateVersion};

use super::{Edit, Entry, absent, sized, taken};
use crate::api::{Fault, limits};
use crate::clients::CallError;
use crate::store::retry::Failure;
use crate::store::{Bucket, Error};

/// How many times an append is tried while others keep changing the object.
const APPEND_TRIES: u64 = 40;

impl Bucket {
    fn key(&self, path: &str) -> Result<Path, Fault> {
        Path::parse(format!("{}/{path}", self.0.path)).map_err(Fault::failed)
    }

    fn relative(&self, key: &Path) -> String {
        key.as_ref().strip_prefix(self.0.path.as_ref()).unwrap_or_default().trim_start_matches('/').into()
    }

    fn refusal(&self, error: &S3Error) -> CallError {
        match self.judge(error) {
            Failure::Passing(message) => Error::Unavailable(message).into(),
            Failure::Lasting(error) => error.into(),
        }
    }

    fn found<T>(&self, result: Result<T, S3Error>) -> Result<Option<T>, CallError> {
        match result {
            Err(error @ S3Error::NotFound { .. }) if !error.to_string().contains("NoSuchBucket") => Ok(None),
            other => other.map(Some).map_err(|error| self.refusal(&error)),
        }
    }

    fn folder_key(&self, folder: &str) -> Result<Path, Fault> {
        if folder.is_empty() { Ok(self.0.path.clone()) } else { self.key(folder) }
    }

    pub(super) async fn list_files(&self, folder: &str, recursive: bool) -> Result<Vec<Entry>, CallError> {
        let (s3, key) = (&self.0.s3, self.folder_key(folder)?);
        let (objects, folders): (Vec<ObjectMeta>, _) = match recursive {
            true => s3.list(Some(&key)).take(limits::ITEMS + 1).try_collect().await.map(|objects| (objects, vec![])),
            false => s3.list_with_delimiter(Some(&key)).await.map(|found| (found.objects, found.common_prefixes)),
        }
        .map_err(|error| self.refusal(&error))?;
        // Consoles mark a folder with an empty object of its name.
        let outer: std::collections::HashSet<_> = (objects.iter().map(|object| object.location.as_ref()))
            .flat_map(|key| key.match_indices('/').map(|(end, _)| &key[..end]))
            .chain([key.as_ref()])
            .collect();
        let files = objects.iter().filter(|object| object.size > 0 || !outer.contains(object.location.as_ref()));
        let files = files.map(|object| Entry::file(self.relative(&object.location), object.size));
        Ok(files.chain(folders.iter().map(|key| Entry::folder(self.relative(key)))).collect())
    }

    pub(super) async fn find_file(&self, path: &str) -> Result<Option<Entry>, CallError> {
        let key = self.key(path)?;
        if let Some(object) = self.found(self.0.s3.head(&key).await)? {
            return Ok(Some(Entry::file(path, object.size)));
        }
        let first = self.0.s3.list(Some(&key)).try_next().await.map_err(|error| self.refusal(&error))?;
        Ok(first.map(|_| Entry::folder(path)))
    }

    pub(super) async fn read_file(&self, path: &str) -> Result<Option<(Bytes, UpdateVersion)>, CallError> {
        let Some(object) = self.found(self.0.s3.get(&self.key(path)?).await)? else { return Ok(None) };
        sized(path, object.meta.size)?;
        let version = UpdateVersion { e_tag: object.meta.e_tag.clone(), version: object.meta.version.clone() };
        Ok(Some((object.bytes().await.map_err(|error| self.refusal(&error))?, version)))
    }

    /// Makes an edit.
    pub async fn edit(&self, edit: &Edit) -> Result<(), CallError> {
        let s3 = &self.0.s3;
        let done = match edit {
            Edit::Write(path, content) => {
                sized(path, content.0.len() as u64)?;
                s3.put(&self.key(path)?, content.0.clone().into()).await.map(drop)
            }
            Edit::Append(path, content) => return self.append(path, &content.0).await,
            Edit::Move(from, to) => {
                let (source, target) = (self.key(from)?, self.key(to)?);
                self.found(s3.head(&source).await)?.ok_or_else(|| absent(from))?;
                if self.find_file(to).await?.is_some() {
                    return Err(taken(to).into());
                }
                s3.rename(&source, &target).await
            }
            Edit::Delete(path) => {
                let key = self.key(path)?;
                if self.find_file(path).await?.ok_or_else(|| absent(path))?.r#type == "file" {
                    s3.delete(&key).await
                } else {
                    let keys = s3.list(Some(&key)).map_ok(|object| object.location).boxed();
                    s3.delete_stream(keys).try_for_each(|_| async { Ok(()) }).await
                }
            }
        };
        done.map_err(|error| self.refusal(&error))
    }

    /// S3 cannot append, so the object is replaced on the condition that nobody else has changed it.
    async fn append(&self, path: &str, added: &Bytes) -> Result<(), CallError> {
        for tries in 1..=APPEND_TRIES {
            let old = self.read_file(path).await?;
            let (old, mode) =
                old.map_or((Bytes::new(), PutMode::Create), |(old, version)| (old, PutMode::Update(version)));
            sized(path, (old.len() + added.len()) as u64)?;
            match self.0.s3.put_opts(&self.key(path)?, PutPayload::from_iter([old, added.clone()]), mode.into()).await {
                Err(S3Error::Precondition { .. } | S3Error::AlreadyExists { .. }) => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..20 * tries))).await;
                }
                done => return done.map(drop).map_err(|error| self.refusal(&error)),
            }
        }
        Err(Error::Unavailable(format!("others kept changing `{path}`, and nothing was appended")).into())
    }
}
