//! From the fields that say where files are to the files, durably.

use std::sync::Arc;

use serde_json::Value;

use crate::api::nodes::{FileRoot, WorkspaceOwner};
use crate::api::{Fault, FaultKind, Kind, ObjectRef};
use crate::clients::{CallError, Reply};
use crate::nodes::{Context, Effect, Stop};
use crate::store::files::{Conversation, Edit, Folder, View, Workspace};

/// The key of a node's one reading or edit.
const KEY: &str = "file";

/// What was made of some files, and a warning unless that is empty.
pub type Found = (Value, String);

impl FileRoot {
    /// Whether this is the Run's own workspace, which is part of its journal.
    pub(in crate::nodes) fn is_own(&self) -> bool {
        *self == Self::default()
    }

    /// Gives what `read` makes of the files. Outside the Run's own workspace that is an effect, and only its result is
    /// journaled, not the files.
    pub(in crate::nodes) async fn reading<F: Future<Output = Result<Found, CallError>> + Send>(
        &self,
        cx: &Context<'_>,
        request: &str,
        read: impl Fn(View) -> F + Sync,
    ) -> Result<Arc<Value>, Stop> {
        let once = || async {
            let (value, warning) = read(self.view(cx).await?).await?;
            let details = if warning.is_empty() { Value::Null } else { warning.into() };
            Ok(Reply { value: value.into(), details, summary: "read".into(), ..Reply::default() })
        };
        let reply = match self.is_own() {
            true => once().await.map_err(|error: CallError| error.fault)?,
            false => cx.effect(Effect { key: KEY, request, repeatable: true }, once).await?,
        };
        reply.details.as_str().into_iter().flat_map(str::lines).for_each(|warning| cx.warn(warning));
        Ok(reply.value)
    }

    /// Makes an edit, which a resume never makes again.
    pub(in crate::nodes) async fn edit(&self, cx: &Context<'_>, edit: Edit) -> Result<(), Stop> {
        if self.is_own() {
            return Ok(cx.host.edit(edit)?);
        }
        let once = || async {
            match (&self.connection, &self.folder) {
                (Some(name), _) => {
                    cx.services.buckets.open(name, &*cx.services.catalog, None).await?.edit(&edit).await?
                }
                (_, Some(name)) => folder(cx, name)?.edit(edit.clone()).await?,
                _ => conversation(cx).await?.edit(&cx.host.idempotency_key(KEY), &edit).await?,
            }
            Ok(Reply { summary: "done".into(), ..Reply::default() })
        };
        let repeatable = edit.is_repeatable() || self.workspace == WorkspaceOwner::Conversation;
        cx.effect(Effect { key: KEY, request: &edit.to_string(), repeatable }, once).await?;
        Ok(())
    }

    async fn view(&self, cx: &Context<'_>) -> Result<View, CallError> {
        let catalog = &*cx.services.catalog;
        Ok(match self {
            Self { connection: Some(name), .. } => View::Bucket(cx.services.buckets.open(name, catalog, None).await?),
            Self { folder: Some(name), .. } => View::Folder(folder(cx, name)?),
            Self { config_map: Some(name), .. } => {
                let name = ObjectRef::new(Kind::ConfigMap, name);
                let object = catalog.require_object(&name).await?;
                let fault = |kind, why| Fault::new(kind, format!("{name}: {why}"));
                Workspace::offered(&object).map_err(|why| fault(FaultKind::Denied, why))?;
                View::Memory(Workspace::of_config_map(&object).map_err(|why| fault(FaultKind::Failed, why))?.into())
            }
            Self { workspace: WorkspaceOwner::Conversation, .. } => {
                View::Memory(conversation(cx).await?.read().await?.into())
            }
            Self { workspace: WorkspaceOwner::Run, .. } => View::Memory(cx.host.workspace()),
        })
    }
}

fn folder(cx: &Context<'_>, name: &str) -> Result<Folder, Fault> {
    let why = || format!("there is no folder `{name}`: only `weir run --folder {name}=PATH` gives one");
    cx.services.folders.get(name).cloned().ok_or_else(|| Fault::new(FaultKind::Denied, why()))
}

async fn conversation(cx: &Context<'_>) -> Result<Conversation, CallError> {
    let id = cx.scope.run.get("conversation").and_then(|id| id.as_str());
    let id = id.ok_or_else(|| Fault::failed("`workspace: conversation` needs a Run that has a `conversation`"))?;
    Ok(Conversation::new(cx.host.store().await?, id))
}
