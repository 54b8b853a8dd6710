//! The `file` and `image` nodes, and how bytes become text.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::aside::{SMALL, aside};
use super::root::Found;
use crate::api::nodes::{File, FileRoot, Image, encoding};
use crate::api::{Fault, Text};
use crate::nodes::{Context, Execute, Output, Stop};
use crate::script::{Document, Format, text};
use crate::store::files::clean_file;

impl Execute for File {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let parse = |path: String, bytes| async move {
            let Document { text, warning } = read_text(cx, &path, bytes, self.encoding.as_deref()).await?;
            let plain = aside(text.len() > SMALL, move || Ok(text.replace("\r\n", "\n"))).await?;
            Ok((plain.into(), warning))
        };
        Ok(Output::success(load(cx, &self.root, self.source.as_ref(), parse).await?))
    }
}

impl Execute for Image {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let parse = |_, bytes| async { Ok((cx.services.workers.image(bytes).await?, String::new())) };
        Ok(Output::success(load(cx, &self.root, self.source.as_ref(), parse).await?))
    }
}

/// Reads the file that a node names, and gives what `parse` makes of its path and its bytes.
pub(super) async fn load<F: Future<Output = Result<Found, Fault>> + Send>(
    cx: &Context<'_>,
    root: &FileRoot,
    source: Option<&Text>,
    parse: impl Fn(String, Bytes) -> F + Sync,
) -> Result<Arc<Value>, Stop> {
    let source = source.map_or_else(|| Ok(cx.input().clone()), |source| cx.render(source))?;
    // An entry of a listing stands for its path.
    let (path, parse) = (&clean_file(&text(source.get("path").unwrap_or(&source)))?, &parse);
    let read = |view: crate::store::files::View| async move {
        Ok(parse(path.clone(), view.read(path).await?).await.map_err(|fault| about(path, fault))?)
    };
    root.reading(cx, &format!("read `{path}`"), read).await
}

/// Names the file that a fault is about.
pub(in crate::nodes) fn about(path: &str, fault: Fault) -> Fault {
    Fault::new(fault.kind, format!("`{path}`: {fault}"))
}

/// The text of a document of any kind.
pub(in crate::nodes) async fn read_text(
    cx: &Context<'_>,
    path: &str,
    bytes: Bytes,
    encoding: Option<&str>,
) -> Result<Document, Fault> {
    let workers = &cx.services.workers;
    Ok(match Format::of(path, &bytes) {
        None => Document { text: decode(bytes, encoding).await?, ..Document::default() },
        Some(Format::Html) => workers.document(Format::Html, decode(bytes, encoding).await?.into()).await?,
        Some(format) => workers.document(format, bytes).await?,
    })
}

/// Plain text, in the encoding that its byte order mark gives, or else in the one that is named.
pub(in crate::nodes) async fn decode(bytes: Bytes, label: Option<&str>) -> Result<String, Fault> {
    let encoding = encoding(label).map_err(Fault::failed)?;
    let long = bytes.len() > SMALL;
    let decode = move || match encoding.decode(&bytes) {
        (text, ..) if text.contains('\0') => Err(Fault::failed(
            "it is not text. For an image, use the `image` node; for UTF-16 with no byte order mark, set `encoding: utf-16le`",
        )),
        (text, used, true) => Err(Fault::failed(format!(
            "line {} is not {}: set `encoding`, for example to `windows-1252`",
            text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1,
            used.name()
        ))),
        (text, ..) => Ok(text.into_owned()),
    };
    aside(long, decode).await
}
