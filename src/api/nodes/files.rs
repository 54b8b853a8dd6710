//! Nodes that read and write files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Describe, Description, Invocation};
use crate::api::{Kind, Text, is_default};

/// Where files are. With none of these fields, they are in the Run's workspace, which begins with its uploads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileRoot {
    /// An `s3` Connection.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// A ConfigMap labelled `weir.dev/files: "true"`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map: Option<String>,
    /// The name of a `weir run --folder`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// Whose workspace. Defaults to `run`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspace: WorkspaceOwner,
}

/// What a workspace belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum WorkspaceOwner {
    #[default]
    Run,
    Conversation,
}

impl FileRoot {
    fn describe(&self, node: &mut Description) {
        self.connection.iter().for_each(|name| node.need("connection", Kind::Connection, name));
        self.config_map.iter().for_each(|name| node.need("configMap", Kind::ConfigMap, name));
        let named = [&self.connection, &self.config_map, &self.folder].into_iter().flatten().count();
        if named + usize::from(!is_default(&self.workspace)) > 1 {
            node.problem("", "takes at most one of `connection`, `configMap`, `folder` and `workspace`");
        }
    }
}

/// Gives the text of a document: plain text, Markdown, CSV, JSON, HTML, PDF, docx or a spreadsheet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct File {
    /// Its path, or its key in a ConfigMap. A template; defaults to the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Text>,
    #[serde(flatten)]
    pub root: FileRoot,
    /// Of text with no byte order mark. Defaults to `utf-8`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
}

/// The encoding that a field names.
pub fn encoding(label: Option<&str>) -> Result<&'static encoding_rs::Encoding, String> {
    let label = label.unwrap_or("utf-8");
    encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| format!("`{label:.80}` is not an encoding such as `utf-8`, `utf-16le` or `windows-1252`"))
}

impl Describe for File {
    fn describe(&self, node: &mut Description) {
        node.template("source", &self.source);
        self.root.describe(node);
        encoding(self.encoding.as_deref()).err().into_iter().for_each(|problem| node.problem("encoding", problem));
    }
}

/// Checks a PNG, JPEG, GIF, WEBP, BMP or TIFF, and gives `{mediaType, data, width, height}` for an `llm`'s `images`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    /// Its path, or its key in a ConfigMap. A template; defaults to the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Text>,
    #[serde(flatten)]
    pub root: FileRoot,
}

impl Describe for Image {
    fn describe(&self, node: &mut Description) {
        node.template("source", &self.source);
        self.root.describe(node);
    }
}

/// Gives the rows of a CSV file, as objects of text. With no `source` and no place for files, its input is the CSV.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Csv {
    #[serde(flatten)]
    pub file: File,
    /// One character. By default a comma, semicolon, tab or pipe is detected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<Text>,
    /// The header's line, from 1. By default, titles above it are detected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header_line: Option<u32>,
}

impl Csv {
    /// The delimiter, if one is given.
    pub fn delimiter(&self) -> Result<Option<u8>, String> {
        match self.delimiter.as_deref().map(str::as_bytes) {
            None => Ok(None),
            Some(br"\t") => Ok(Some(b'\t')),
            Some(&[byte]) if !b"\"\r\n\0".contains(&byte) => Ok(Some(byte)),
            Some(_) => Err("must be one ASCII character, other than a quote or a line break".into()),
        }
    }
}

impl Describe for Csv {
    fn describe(&self, node: &mut Description) {
        self.file.describe(node);
        self.delimiter().err().into_iter().for_each(|problem| node.problem("delimiter", problem));
        node.bound("headerLine", self.header_line, 1..=1_000_000);
    }
}

/// A toolset that works on files, and cannot leave its root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Files {
    #[serde(flatten)]
    pub root: FileRoot,
    /// Offers only `list`, `info`, `read` and `search`, and not `write`, `append` or `move`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// Also offers `delete`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_delete: bool,
    #[serde(flatten)]
    pub invocation: Invocation,
}

impl Files {
    /// Every operation.
    pub const OPERATIONS: [&str; 8] = ["list", "info", "read", "search", "write", "append", "move", "delete"];
    /// How many of those, from the first, change nothing.
    pub const READING: usize = 4;

    /// The operations that this configuration allows.
    pub fn offered(&self) -> &'static [&'static str] {
        let all = Self::OPERATIONS.len() - usize::from(!self.allow_delete);
        &Self::OPERATIONS[..if self.read_only || self.root.config_map.is_some() { Self::READING } else { all }]
    }
}

impl Describe for Files {
    fn describe(&self, node: &mut Description) {
        self.root.describe(node);
        if self.invocation.operation.as_deref() == Some("delete") && !self.allow_delete {
            return node.problem("operation", "`delete` needs `allowDelete: true`");
        }
        self.invocation.describe(node, self.offered());
    }
}
