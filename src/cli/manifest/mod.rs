//! Manifests on disk: read as kubectl reads them, and checked as a cluster checks them.

mod catalog;
mod check;
mod choose;
mod diagnostic;
mod scalar;
mod schema;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use serde_json::Value;
use walkdir::WalkDir;

pub use catalog::Files;
use diagnostic::{Context, Diagnostics, Remark, Source};

use super::exit::refusal;
use super::{terminal, text};
use crate::api::{FlowKind, FlowSpec, KINDS, limits};
use crate::clients::Object;

/// Room for the largest value, and the manifests around it.
const FILE_BYTES: usize = 2 * limits::VALUE_BYTES;

/// One of Weir's objects, a Secret or a ConfigMap.
pub struct Manifest {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub object: Arc<Object>,
    /// The graph that it holds, if that passed its checks.
    pub flow: Option<Arc<FlowSpec>>,
    site: Site,
}

impl Manifest {
    /// Its kind, if it is a Flow or a ClusterFlow.
    pub fn flow_kind(&self) -> Option<FlowKind> {
        serde_json::from_value(self.kind.as_str().into()).ok()
    }
}

/// Where an object is written.
#[derive(Clone)]
struct Site {
    context: Context,
    document: Arc<yaml::Place>,
    /// Its dotted path in the document, which is empty unless that is a `List`.
    path: String,
}

impl Site {
    fn remark(&self, path: &str, at_key: bool, is_error: bool, message: String) -> Remark {
        Remark { at: self.document.find(&schema::join(&self.path, path), at_key), is_error, message }
    }
}

/// What some files hold, and what is wrong with it.
#[derive(Default)]
pub struct Manifests {
    pub objects: Vec<Manifest>,
    pub diagnostics: Diagnostics,
}

impl Manifests {
    /// Reads and checks files, folders and standard input. Only a path that cannot be read is an `Err`.
    pub async fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut reader = Reader::default();
        for path in paths {
            reader.path(path).map_err(refusal)?;
        }
        Ok(reader.finish().await)
    }

    /// Reads manifests that are about to be used: prints what there is to say, and refuses them if that has an error.
    pub async fn accept(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let manifests = Self::read(paths).await?;
        terminal::say(&manifests.diagnostics.render());
        match manifests.diagnostics.errors() {
            0 => Ok(manifests),
            errors => Err(refusal(format!("the manifests have {}", terminal::count(errors, "error")))),
        }
    }

    /// The Flows and ClusterFlows.
    fn flows(&self) -> impl Iterator<Item = &Manifest> {
        self.of("Flow").chain(self.of("ClusterFlow"))
    }

    /// The objects of one kind.
    pub fn of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Manifest> {
        self.objects.iter().filter(move |object| object.kind == kind)
    }
}

#[derive(Default)]
struct Reader {
    manifests: Manifests,
    budget: yaml::Budget,
    schemas: check::Schemas,
    /// Each object's place in `manifests`, by kind, namespace and name.
    seen: HashMap<(String, Option<String>, String), usize>,
}

impl Reader {
    fn path(&mut self, path: &Path) -> anyhow::Result<()> {
        if text::is_stdin(path) || !path.is_dir() {
            let text = text::decode(text::bytes(path, FILE_BYTES)?, path, 1)?;
            self.file(text::name(path), text, true);
            return Ok(());
        }
        let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        let visible = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || visible(entry)) {
            let entry = match entry {
                // A link that leads nowhere, or in a circle, hides no manifest.
                Err(error) if error.path().is_some_and(Path::is_symlink) => continue,
                entry => entry.with_context(|| format!("cannot read {}", path.display()))?,
            };
            let extension = entry.path().extension().and_then(|extension| extension.to_str());
            if entry.file_type().is_file() && matches!(extension, Some("yaml" | "yml" | "json")) {
                let bytes = text::bytes(entry.path(), FILE_BYTES)?;
                if may_concern_weir(&String::from_utf8_lossy(&bytes)) {
                    self.file(text::name(entry.path()), text::decode(bytes, entry.path(), 1)?, false);
                }
            }
        }
        Ok(())
    }

    /// Reads a file. One that was found in a folder, and not `named`, may hold things that are no manifests.
    fn file(&mut self, name: String, text: String, named: bool) {
        let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text };
        let source = Arc::new(Source { name, text });
        for range in yaml::documents(&source.text) {
            let written = &source.text[range.clone()];
            if !named && !may_concern_weir(written) {
                continue;
            }
            let context = Context { source: source.clone(), confidential: may_hold_secret(written) };
            let document = yaml::parse(&source.text, range, &mut self.budget);
            let unreadable = document.value.is_null();
            let site = Site { context: context.clone(), document: document.place, path: String::new() };
            let ours = self.object(document.value, site, named);
            for mut remark in document.remarks.into_iter().filter(|_| ours || unreadable) {
                if context.confidential && !remark.is_error {
                    continue;
                } else if context.confidential && remark.message.starts_with(yaml::INVALID) {
                    remark.message = yaml::INVALID.into();
                }
                self.manifests.diagnostics.add(&context, remark);
            }
        }
    }

    /// Takes in a document, or an item of a `List`, and gives whether any of it concerns Weir.
    fn object(&mut self, mut value: Value, site: Site, named: bool) -> bool {
        if value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
            && let Value::Array(items) = value["items"].take()
        {
            let mut ours = false;
            for (index, mut item) in items.into_iter().enumerate() {
                if let Some(fields) = item.as_object_mut().filter(|fields| !fields.contains_key("kind")) {
                    fields.insert("kind".into(), value["kind"].as_str().and_then(|k| k.strip_suffix("List")).into());
                    fields.entry("apiVersion").or_insert(value["apiVersion"].clone());
                }
                let path = schema::join(&site.path, format!("items.{index}"));
                ours |= self.object(item, Site { path, ..site.clone() }, named);
            }
            return ours;
        }
        let Some(checked) = check::object(value, named, &mut self.schemas) else { return false };
        for finding in checked.findings {
            let remark = site.remark(&finding.path, finding.at_key, finding.is_error, finding.message);
            self.manifests.diagnostics.add(&site.context, remark);
        }
        if let Some(value) = checked.value {
            let field = |path: &str| value.pointer(path).and_then(Value::as_str).map(String::from);
            let name = field("/metadata/name").or_else(|| field("/metadata/generateName")).unwrap_or_default();
            let (kind, namespace) = (field("/kind").unwrap_or_default(), field("/metadata/namespace"));
            self.keep(Manifest { kind, name, namespace, object: Arc::new(Object(value)), flow: checked.flow, site });
        }
        true
    }

    /// As with `kubectl apply`, the last of several objects with one name wins.
    fn keep(&mut self, manifest: Manifest) {
        let Manifests { objects, diagnostics } = &mut self.manifests;
        let identity = (manifest.kind.clone(), manifest.namespace.clone(), manifest.name.clone());
        let index = *self.seen.entry(identity).or_insert(objects.len());
        let Some(earlier) = objects.get_mut(index) else { return objects.push(manifest) };
        if earlier.object.0 != manifest.object.0 && !manifest.name.is_empty() {
            let (kind, name, file) = (&manifest.kind, &manifest.name, &earlier.site.context.source.name);
            let message = format!("this {kind} `{name}` replaces an earlier one in {file}");
            diagnostics.add(&manifest.site.context, manifest.site.remark("metadata.name", false, false, message));
        }
        *earlier = manifest;
    }

    async fn finish(mut self) -> Manifests {
        check::across_flows(&mut self.manifests).await;
        self.manifests
    }
}

/// Whether a document is worth reading when it was only found in a folder, among charts' templates and data files.
fn may_concern_weir(text: &str) -> bool {
    text.contains("weir.dev") || kinds(text).any(|kind| kind == "Secret" || KINDS.iter().any(|(ours, _)| *ours == kind))
}

/// Judges by the text, because a document that cannot be parsed, or that lacks a `---`, may hold a Secret too.
fn may_hold_secret(text: &str) -> bool {
    text.contains("stringData") || kinds(text).any(|kind| kind.to_ascii_lowercase().starts_with("secret"))
}

/// The word after each `kind`.
fn kinds(text: &str) -> impl Iterator<Item = &str> {
    let other = |c: char| !c.is_ascii_alphabetic();
    text.split("kind").skip(1).filter_map(move |rest| rest.trim_start_matches(other).split(other).next())
}
