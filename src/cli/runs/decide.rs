//! `weir approve` and `weir reject`.

use anyhow::Context;
use clap::Args;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::cluster::request;
use super::{Location, Runs};
use crate::api::{Approval, ApprovalPhase, Decision, Json, Kind, Reviewers, Run, Time, Verdict, names};
use crate::cli::exit::{Exit, refusal};
use crate::cli::input;
use crate::cli::terminal::{self, brief, plain};

/// The most Approvals that a message lists.
const LISTED: usize = 20;

#[derive(Args)]
pub struct Decide {
    #[arg(value_parser = input::run_name)]
    run: String,
    /// If the Run waits for several: the Approval's name, or its node's path
    approval: Option<String>,
    /// Why. The flow reads it as nodes.NAME.note
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    note: String,
    /// In approving, replace an editable field: with text if it holds text, and otherwise with JSON
    #[arg(long, value_name = "FIELD=VALUE")]
    edit: Vec<String>,
    /// Send the work back instead, so that the node ends in changes_requested
    #[arg(long, conflicts_with_all = ["edit", "delegate"])]
    request_changes: bool,
    /// Hand the question to others instead
    #[arg(long, value_name = "USER|group:GROUP", conflicts_with = "edit")]
    delegate: Vec<String>,
    #[command(flatten)]
    location: Location,
}

impl Decide {
    pub async fn run(self, verdict: Verdict) -> anyhow::Result<Exit> {
        let runs = self.location.open().await?;
        let run = runs.get(&self.run).await?;
        let approval = self.choose(&run, runs.approvals(&run).await?)?;
        let mut delegate_to = Reviewers::default();
        for name in &self.delegate {
            match name.strip_prefix("group:").unwrap_or(name) {
                "" => return Err(refusal("--delegate needs a name")),
                user if user == name => delegate_to.users.push(user.into()),
                group => delegate_to.groups.push(group.into()),
            }
        }
        let verdict = match (self.request_changes, delegate_to.is_empty()) {
            (true, _) => Verdict::ChangesRequested,
            (false, false) => Verdict::Delegated,
            (false, true) => verdict,
        };
        let edits = self.edit.iter().map(|text| edit(&approval, text)).collect::<anyhow::Result<_>>()?;
        let decision = Decision { verdict, note: self.note, edits, delegate_to, by: runs.user().await? };
        runs.decide(approval, decision).await?;
        if matches!(runs, Runs::Store(_)) {
            terminal::say(&format!(
                "To go on, give the same `{} run` with `--name {}`.",
                terminal::program(),
                self.run
            ));
        }
        Ok(Exit::Success)
    }

    fn choose(&self, run: &Run, mut all: Vec<Approval>) -> anyhow::Result<Approval> {
        let name = &self.run;
        if run.phase().is_final() || run.spec.cancel {
            let state = if run.phase().is_final() { format!("{:?}", run.phase()) } else { "being cancelled".into() };
            return Err(refusal(format!("the Run `{name}` is {state}, so a decision would do nothing")));
        }
        if let Some(wanted) = &self.approval {
            let (named, others): (Vec<_>, Vec<_>) =
                all.into_iter().partition(|approval| approval.name_any() == *wanted || approval.spec.path == *wanted);
            if named.is_empty() {
                return Err(refusal(format!("the Run `{name}` has no Approval `{wanted}`{}", listing(&others))));
            }
            all = named;
        }
        let now = Time::now();
        match (&all.iter().filter(|approval| approval.is_open(now)).collect::<Vec<_>>()[..], all.last()) {
            ([only], _) => Ok(Approval::clone(only)),
            ([], Some(last)) => Err(too_late(last)),
            ([], None) => Err(refusal(format!("the Run `{name}` has asked nothing: it is {:?}", run.phase()))),
            _ => Err(refusal(format!("the Run `{name}` waits for several Approvals; name one{}", listing(&all)))),
        }
    }
}

fn listing(approvals: &[Approval]) -> String {
    let now = Time::now();
    let line = |it: &Approval| format!("\n  {}  {}  {}", it.name_any(), it.spec.path, brief(&it.spec.prompt, 60));
    let mut open = approvals.iter().filter(|approval| approval.is_open(now));
    let mut lines: String = open.by_ref().take(LISTED).map(line).collect();
    lines.extend(Some(open.count()).filter(|&more| more > 0).map(|more| format!("\n  and {more} more")));
    lines
}

fn too_late(approval: &Approval) -> anyhow::Error {
    let phase = Some(approval.phase()).filter(|phase| *phase != ApprovalPhase::Pending);
    let story = approval.story(phase.unwrap_or(ApprovalPhase::Expired));
    refusal(format!("nothing was decided: the Approval `{}` {story}", approval.name_any()))
}

/// Reads `FIELD=VALUE`. What the field holds now says whether `12` is a number or text.
pub fn edit(approval: &Approval, text: &str) -> anyhow::Result<(String, Json)> {
    let (field, new) = text.split_once('=').ok_or_else(|| refusal(format!("`{text}` is not FIELD=VALUE")))?;
    let whole = approval.spec.value.as_deref().filter(|_| !approval.spec.truncated);
    let value = match whole.and_then(|whole| if whole.is_object() { whole.get(field) } else { Some(whole) }) {
        Some(Value::String(_)) => Value::from(new).into(),
        None | Some(Value::Null) => input::json(new).unwrap_or_else(|_| Value::from(new).into()),
        Some(_) => input::json(new).map_err(|error| refusal(format!("the new `{field}` is {error}")))?,
    };
    Ok((field.into(), value))
}

impl Runs {
    /// The Approvals of a Run and of the child Runs that it waits for, oldest first.
    pub async fn approvals(&self, run: &Run) -> anyhow::Result<Vec<Approval>> {
        let cluster = match self {
            Self::Store(sql) => return Ok(sql.list_approvals(&run.uid().unwrap_or_default()).await?),
            Self::Cluster(cluster) => cluster,
        };
        let api = Api::<Approval>::namespaced(cluster.client.clone(), &cluster.namespace);
        let (mut found, mut family) = (Vec::new(), vec![run.clone()]);
        while let Some(run) = family.pop() {
            let label = format!("{}={}", names::RUN_LABEL, run.uid().unwrap_or_default());
            found.extend(request(api.list(&ListParams::default().labels(&label))).await?);
            let status = run.status.unwrap_or_default();
            let awaited = status.waiting_for.into_iter().filter(|object| object.kind == Kind::Run).map(|run| run.name);
            let children: std::collections::BTreeSet<_> =
                awaited.chain(status.nodes.into_iter().filter_map(|node| node.run)).collect();
            for name in children {
                let is_child = |child: &Run| child.spec.parent.as_ref().map(|it| &it.uid) == run.metadata.uid.as_ref();
                family.extend(cluster.get(&name).await?.filter(is_child));
            }
        }
        found.sort_by_key(|approval| approval.creation_timestamp());
        Ok(found)
    }

    /// Who is deciding: as the API server knows them, or as this machine does.
    pub async fn user(&self) -> anyhow::Result<String> {
        let Self::Cluster(cluster) = self else { return Ok(std::env::var("USER").unwrap_or_else(|_| "local".into())) };
        let reviews = Api::<SelfSubjectReview>::all(cluster.client.clone());
        let review = request(reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await?;
        review.status.and_then(|status| status.user_info?.username).context("the API server does not say who you are")
    }

    /// Records a decision and says so, unless it is too late.
    pub async fn decide(&self, mut approval: Approval, decision: Decision) -> anyhow::Result<()> {
        let name = approval.name_any();
        if let Some(problem) = decision.problem(&approval.spec.editable) {
            return Err(refusal(problem));
        } else if !approval.is_open(Time::now()) {
            return Err(too_late(&approval));
        }
        let stored = match self {
            Self::Cluster(cluster) => {
                // Not a merge patch, which would drop an edit to null.
                let patch = serde_json::from_value(json!([
                    {"op": "test", "path": "/metadata/uid", "value": approval.uid()},
                    {"op": "add", "path": "/spec/decision", "value": decision},
                ]))?;
                let api = Api::<Approval>::namespaced(cluster.client.clone(), &cluster.namespace);
                request(api.patch(&name, &PatchParams::default(), &Patch::<()>::Json(patch))).await?
            }
            Self::Store(sql) => {
                approval.spec.decision = Some(decision.clone());
                let stored = sql.settle_approval(approval, ApprovalPhase::Pending).await?;
                let stored = stored.with_context(|| format!("the Approval `{name}` is gone"))?;
                if stored.spec.decision != Some(decision) {
                    return Err(too_late(&stored));
                }
                stored
            }
        };
        if stored.phase() == ApprovalPhase::Expired {
            return Err(too_late(&stored));
        }
        terminal::say(&plain(&format!("The Approval `{name}` {}", stored.story(stored.phase()))));
        Ok(())
    }
}
