//! The `files` toolset.

mod operations;
mod search;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::Fault;
use crate::api::nodes::{Files, Invocation};
use crate::clients::CallError;
use crate::nodes::data::aside::{SMALL, aside};
use crate::nodes::data::{Found, about, read_text};
use crate::nodes::{Context, Output, Stop, Tool, Toolset};
use crate::store::files::{Content, Edit, Entry, View, clean, clean_file};

/// The arguments of any operation. Its schema has checked those that it needs.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Arguments {
    path: String,
    to: String,
    content: String,
    recursive: bool,
    pattern: Option<String>,
    text: Option<String>,
    from_line: Option<usize>,
    limit: Option<usize>,
}

impl Toolset for Files {
    fn invocation(&self) -> &Invocation {
        &self.invocation
    }

    async fn operations(&self, _: &Context<'_>, _: &str) -> Result<Vec<Tool>, Stop> {
        Ok(self.offered().iter().map(|name| operations::tool(name)).collect())
    }

    async fn perform(&self, cx: &Context<'_>, operation: &str, arguments: Value) -> Result<Output, Stop> {
        let mut arguments: Arguments = serde_json::from_value(arguments).map_err(Fault::failed)?;
        if Self::OPERATIONS[..Self::READING].contains(&operation) {
            arguments.path = clean(&arguments.path)?;
            let request = format!("{operation} `{}`", arguments.path);
            let read = |view| arguments.read(cx, operation, view);
            return Ok(Output::success(self.root.reading(cx, &request, read).await?));
        }
        let path = clean_file(&arguments.path)?;
        let content = Content(arguments.content.into());
        let (result, edit) = match operation {
            "write" => (json!({"path": path, "written": content.0.len()}), Edit::Write(path, content)),
            "append" => (json!({"path": path, "written": content.0.len()}), Edit::Append(path, content)),
            "move" => {
                let name = path.rsplit('/').next().filter(|_| arguments.to.ends_with('/')).unwrap_or_default();
                let to = clean_file(&format!("{}{name}", arguments.to))?;
                (json!({"path": to, "from": path}), Edit::Move(path, to))
            }
            _ => (json!({"path": path, "deleted": true}), Edit::Delete(path)),
        };
        self.root.edit(cx, edit).await?;
        Ok(Output::success(result))
    }
}

impl Arguments {
    async fn read(&self, cx: &Context<'_>, operation: &str, view: View) -> Result<Found, CallError> {
        let value = match operation {
            "list" => json!(self.entries(&view, self.recursive).await?),
            "info" => {
                view.find(&self.path).await?.map_or_else(|| json!({"path": self.path, "type": null}), |e| json!(e))
            }
            "search" => {
                search::search(&view, self.entries(&view, true).await?, self.text.as_deref(), self.limit).await?
            }
            _ => {
                let bytes = view.read(&clean_file(&self.path)?).await?;
                let document =
                    read_text(cx, &self.path, bytes, None).await.map_err(|fault| about(&self.path, fault))?;
                let (text, skip, take) =
                    (document.text, self.from_line.unwrap_or(1) - 1, self.limit.unwrap_or(usize::MAX));
                let long = text.len() > SMALL;
                let part =
                    aside(long, move || Ok(text.split_inclusive('\n').skip(skip).take(take).collect::<String>()));
                return Ok((part.await?.into(), document.warning));
            }
        };
        Ok((value, String::new()))
    }

    /// What is at `path` and fits `pattern`. A pattern with no `/` is matched against the last part of a path.
    async fn entries(&self, view: &View, recursive: bool) -> Result<Vec<Entry>, CallError> {
        let mut entries = match view.find(&self.path).await? {
            Some(file) if file.r#type == "file" => vec![file],
            Some(_) => view.list(&self.path, recursive).await?,
            None => return Err(Fault::failed(format!("there is no folder `{}`", self.path)).into()),
        };
        if let Some(pattern) = self.pattern.as_deref().filter(|pattern| !pattern.is_empty()) {
            let glob = globset::GlobBuilder::new(pattern).case_insensitive(true).literal_separator(true).build();
            let matcher = glob.and_then(|glob| globset::GlobSet::new([glob])).map_err(Fault::failed)?;
            let name = |path: &'_ str| if pattern.contains('/') { 0 } else { path.rfind('/').map_or(0, |at| at + 1) };
            entries.retain(|entry| matcher.is_match(&entry.path[name(&entry.path)..]));
        }
        Ok(entries)
    }
}
