//! The first records of a Run that has no journal yet.

use std::sync::Arc;

use kube::ResourceExt;

use super::journal::{self, Begin, FORMAT, Record};
use super::live::handover;
use super::resolve::{given, latest, retried};
use super::retry::Legacy;
use super::{Plans, Platform, Unresolved, journal_of, uploads};
use crate::api::{FlowVersion, Parent, Run, Time};
use crate::graph::Program;
use crate::script::Fields;

impl Begin {
    pub(super) fn of(program: &Program, run: Fields, state: Fields) -> Self {
        let flows = program.flows.iter().map(|(name, plan)| (name.clone(), plan.spec.clone())).collect();
        Self { format: FORMAT, at: Time::now(), flow: program.root.spec.clone(), flows, run, state, budget: None }
    }
}

fn unavailable(error: impl ToString) -> Unresolved {
    Unresolved::Unavailable(error.to_string())
}

/// Pins the Run's Flows, and gives its beginning and whatever it inherits.
pub async fn begin(
    run: &Run,
    platform: &dyn Platform,
    plans: &Plans,
) -> Result<(Program, Begin, Vec<Record>), Unresolved> {
    let catalog = platform.catalog();
    let old = retried(&*catalog, run).await?;
    let legacy = match &old {
        Some(old) => {
            let store = platform.store(&old.status.clone().unwrap_or_default().storage).await.map_err(unavailable)?;
            let entries = store.read(&journal_of(old)).await.map_err(unavailable)?;
            Legacy::of(&entries, plans).map_err(Unresolved::Invalid)?
        }
        None => None,
    };
    let earlier = match (&legacy, &run.spec.parent) {
        (Some(legacy), _) => Some(legacy.begin.clone()),
        (None, Some(parent)) => Some(handed_over(run, parent, platform).await?),
        (None, None) => None,
    };

    let wants_latest = run.spec.retry_of.as_ref().is_some_and(|retry| retry.flow == FlowVersion::Latest);
    let program = match earlier.as_ref().filter(|_| !wants_latest) {
        Some(earlier) => plans.pinned(earlier).map_err(Unresolved::Invalid)?,
        None => latest(&*catalog, plans, run, old.as_ref()).await?.0,
    };
    let budget = run
        .spec
        .budget
        .or(earlier.as_ref().map_or(old.as_ref().and_then(|old| old.spec.budget), |earlier| earlier.budget));
    let (mut fields, state) =
        earlier.map_or_else(|| given(run, old.as_ref().unwrap_or(run)), |earlier| (earlier.run, earlier.state));
    fields.insert("name".into(), Arc::new(run.name_any().into()));
    let inherited = legacy.zip(run.spec.retry_of.as_ref()).map(|(legacy, retry)| legacy.bequeath(retry, &program.root));
    let inherited = match inherited {
        Some(inherited) => inherited.map_err(Unresolved::Invalid)?,
        None => uploads::records(&*catalog, &old.as_ref().unwrap_or(run).spec.files).await?,
    };
    let begin = Begin { budget, ..Begin::of(&program, fields, state) };
    Ok((program, begin, inherited))
}

async fn handed_over(run: &Run, parent: &Parent, platform: &dyn Platform) -> Result<Begin, Unresolved> {
    let store = platform.store(&parent.storage).await.map_err(unavailable)?;
    let owner = crate::store::Owner { name: parent.name.clone(), uid: parent.uid.clone(), flow: String::new() };
    let entries = store.read(&handover(&parent.uid, &run.name_any(), Some(owner))).await.map_err(unavailable)?;
    let mut found = None;
    let take = |record| {
        found = if let Record::Begin(begin) = record { Some(*begin) } else { None };
        Ok(())
    };
    journal::decode(&entries, take).map_err(Unresolved::Invalid)?;
    found.ok_or_else(|| {
        Unresolved::Invalid(format!("`parent` is set, but Run `{}` has not called this Run", parent.name))
    })
}
