//! How this machine's files reach a Run: `--file`, as ConfigMaps that are real or in this process, and `--folder`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use sha2::{Digest, Sha256};

use super::text;
use crate::api::{RunSpec, Upload, limits, names};
use crate::store::files::{Folder, clean_file};

/// A ConfigMap holds at most 1 MiB.
const CHUNK_BYTES: usize = 1_000_000;

/// Reads `NAME=PATH`, or a path alone, which is named by its last part.
pub fn named_path(text: &str) -> anyhow::Result<(String, PathBuf)> {
    let last = || std::path::Path::new(text).file_name()?.to_str().map(|name| (name, text));
    let (name, path) = text.split_once('=').or_else(last).context("write it as NAME=PATH")?;
    Ok((clean_file(name)?, path.into()))
}

/// Adds files to a spec, and gives their ConfigMaps in the order in which to create them. The names of those stand for
/// `salt` and the files' contents.
pub fn attach(files: &[(String, PathBuf)], spec: &mut RunSpec, salt: &str) -> anyhow::Result<Vec<ConfigMap>> {
    let mut config_maps = vec![];
    for (index, (name, path)) in files.iter().enumerate() {
        ensure!(files[..index].iter().all(|(other, _)| other != name), "two files are named `{name}`");
        let bytes = text::bytes(path, limits::FILE_BYTES)?;
        let stem = names::child("upload", &[salt, name, &format!("{:?}", Sha256::digest(&bytes))]);
        let mut upload = Upload { name: name.clone(), config_maps: vec![], key: None };
        for (number, chunk) in bytes.chunks(CHUNK_BYTES).chain(bytes.is_empty().then_some(&[][..])).enumerate() {
            let binary_data = Some([("content".into(), ByteString(chunk.into()))].into());
            let mut config_map = ConfigMap { binary_data, immutable: Some(true), ..ConfigMap::default() };
            config_map.metadata.name = Some(format!("{stem}-{number}"));
            config_map.labels_mut().insert(names::FILES_LABEL.into(), "true".into());
            upload.config_maps.push(config_map.name_any());
            config_maps.push(config_map);
        }
        spec.files.retain(|earlier| earlier.name != *name);
        spec.files.push(upload);
    }
    Ok(config_maps)
}

#[derive(clap::Args)]
pub struct Folders {
    /// Let nodes with `folder: NAME` read and write under PATH; may be repeated
    #[arg(long = "folder", value_name = "NAME=PATH", value_parser = named_path, help_heading = "Input")]
    pub folders: Vec<(String, PathBuf)>,
}

impl Folders {
    pub fn open(&self) -> anyhow::Result<BTreeMap<String, Folder>> {
        let open = |(name, path): &(String, PathBuf)| match Folder::open(path) {
            Ok(folder) => Ok((name.clone(), folder)),
            Err(error) => Err(super::exit::refusal(format!("cannot open the folder {}: {error}", path.display()))),
        };
        self.folders.iter().map(open).collect()
    }
}
