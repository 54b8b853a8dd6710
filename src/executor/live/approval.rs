//! Questions to people, each an Approval.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use serde_json::json;

use super::host::NodeHost;
use super::{Session, sleep_until};
use crate::api::nodes::Ask;
use crate::api::{
    Approval, ApprovalPhase, ApprovalSpec, Decision, Fault, FaultKind, Json, Kind, ObjectRef, Time, Verdict, names,
};
use crate::clients::Reply;
use crate::executor::journal::{Clearance, Id, Kept, Record, Urgency};
use crate::executor::size::{self, clip, preview};
use crate::executor::state::Tried;
use crate::nodes::{Asked, Context, Host, Report, Stop};

const PROMPT_BYTES: usize = 32 << 10;
const VALUE_BYTES: usize = 128 << 10;

impl NodeHost<'_> {
    /// Each step can be done twice, so a crash at any point leaves exactly one Approval.
    pub async fn put_question(&self, key: &str, question: &ApprovalSpec) -> Result<Asked, Stop> {
        let session = self.place.session;
        question.value.iter().try_for_each(|value| size::check(value, "the value under review"))?;
        // An answer is remembered under all that it was an answer to, so a retry takes no yes for another question.
        let mut about =
            json!([ApprovalSpec { expires_at: None, ..question.clone() }, self.place.plan.config(self.node)]);
        about.sort_all_objects();
        let key = format!("{key}@{}", names::digest(&[&about.to_string()], 32));
        if let Some(asked) = self.with(|execution| execution.done.asked.get(&key).cloned()) {
            return Ok(asked);
        }
        if let Some(Kept::Reply(reply)) = self.kept(&key)
            && decision_in(&reply)?.is_some_and(|decision| decision.verdict == Verdict::Approved)
        {
            if self.answered(&key).is_none() {
                self.settle(&key, Ok(reply), true, 0);
            }
            return Ok(Asked { key, approval: None, expires_at: None });
        }
        if self.place.halt.is_cancelled() {
            return Err(Stop::Cancelled);
        }
        // What the question was computed from must be durable before anyone can act on it.
        session.journal.sync().await;
        let approval = session.platform.inbox().create(self.approval(&key, question)).await?;
        let asked = Asked { key, approval: Some(approval.name_any()), expires_at: approval.spec.expires_at };
        session.record(Record::Ask { id: self.id, at: Time::now(), asked: asked.clone() });
        session.journal.hurry(Urgency::Soon);
        Ok(asked)
    }

    fn approval(&self, key: &str, question: &ApprovalSpec) -> Approval {
        let run = self.place.session.run;
        let (value, truncated) = preview(&question.value.clone().unwrap_or_default().0, VALUE_BYTES);
        let spec = ApprovalSpec {
            run: run.name_any(),
            path: self.with(|execution| execution.path.clone()),
            prompt: clip(&question.prompt, PROMPT_BYTES),
            value: Some(Json(value)),
            truncated,
            ..question.clone()
        };
        let mut approval = Approval::new(&self.object_name(&run.name_any(), &[key]), spec);
        approval.metadata.owner_references = run.owner_ref(&()).map(|owner| vec![owner]);
        approval.labels_mut().extend([
            (names::RUN_LABEL.into(), run.uid().unwrap_or_default()),
            (names::FLOW_LABEL.into(), names::label_value(&run.flow_name())),
        ]);
        approval
    }

    fn answered(&self, key: &str) -> Option<Reply> {
        self.with(|execution| match execution.done.effects.get(key) {
            Some((Tried::Replied(reply), _)) => Some(reply.clone()),
            _ => None,
        })
    }

    pub async fn await_answer(&self, asked: &Asked) -> Result<Option<Decision>, Stop> {
        if let Some(reply) = self.answered(&asked.key) {
            return Ok(decision_in(&reply)?);
        }
        let name = asked.approval.as_deref().unwrap_or_default();
        let lost =
            |how| Fault::new(FaultKind::Interrupted, format!("its Approval `{name}` was {how} before it was read"));
        let approval = self.settled(name, asked.expires_at).await?.ok_or_else(|| lost("deleted"))?;
        let phase = approval.phase();
        let decision = match phase {
            ApprovalPhase::Withdrawn => return Err(lost("withdrawn").into()),
            ApprovalPhase::Expired => None,
            _ => approval.spec.decision.clone(),
        };
        let value = Arc::new(json!(decision));
        size::check(&value, "the decision")?;
        let summary = clip(&format!("Approval `{name}` {}", approval.story(phase)), 1 << 10);
        self.settle(&asked.key, Ok(Reply { value, summary, ..Reply::default() }), true, 0);
        Ok(decision)
    }

    /// The Approval once it is no longer Pending, unless it is gone.
    async fn settled(&self, name: &str, expires_at: Option<Time>) -> Result<Option<Approval>, Stop> {
        let (activity, inbox) = (&self.place.session.activity, self.place.session.platform.inbox());
        loop {
            // The execution counts as working while it looks, or a Run that was woken for this could park again first.
            let found = match expires_at {
                Some(at) if at <= Time::now() => inbox.close(name, ApprovalPhase::Expired).await?,
                _ => inbox.get(name).await?,
            };
            if found.as_ref().is_none_or(|approval| approval.phase() != ApprovalPhase::Pending) {
                return Ok(found);
            }
            let _awaits = activity.awaits(ObjectRef::new(Kind::Approval, name));
            let _alarm = expires_at.map(|at| activity.alarm(at));
            let news = async {
                tokio::select! {
                    () = inbox.stirred(name) => {}
                    () = sleep_until(expires_at.unwrap_or_default()), if expires_at.is_some() => {}
                }
            };
            self.idle(news).await?;
        }
    }

    /// Holds a node with `requireApproval` until it is approved, and gives it the input as the reviewer left it.
    pub async fn clear(&self, cx: &mut Context<'_>, ask: &Ask) -> Result<(), Stop> {
        let clearance = match self.with(|execution| execution.clearance.clone()) {
            Some(clearance) => clearance,
            None => {
                let (node, kind) = (cx.config(), self.place.plan.nodes[self.node].kind);
                let purpose = node.description.as_ref().map(|text| format!(" {text}")).unwrap_or_default();
                let prompt = format!("Run the {kind} node `{}`?{purpose}", node.name);
                let ruling = cx.ask("requireApproval", ask, &prompt, cx.input().clone()).await?;
                ruling.extras().for_each(|(name, value)| self.report(Report::Extra(name, value)));
                let input = Some(ruling.result?).filter(|input| !Arc::ptr_eq(input, cx.input()));
                let reports = self.take_reports();
                let clearance = Arc::new(Clearance { input, extras: reports.extras, warnings: reports.warnings });
                self.place.session.record(Record::Clear { id: self.id, at: Time::now(), clearance: clearance.clone() });
                clearance
            }
        };
        clearance.input.iter().for_each(|input| cx.scope.input = input.clone());
        Ok(())
    }
}

fn decision_in(reply: &Reply) -> Result<Option<Decision>, Fault> {
    serde::Deserialize::deserialize(&*reply.value).map_err(Fault::failed)
}

impl Session<'_> {
    /// Takes back the open questions of an execution or a flow that is ending, and of all inside it.
    pub async fn withdraw(&self, id: Id) {
        let open: Vec<_> = {
            let state = self.state.lock();
            let done = state.subtree(id).into_iter().filter_map(|id| state.open.get(&id)).map(|open| &open.done);
            let unanswered =
                done.flat_map(|done| done.asked.values().filter(|asked| !done.effects.contains_key(&asked.key)));
            unanswered.filter_map(|asked| asked.approval.clone()).collect()
        };
        if !open.is_empty() {
            // The reason for ending must be durable first, or a resumed Run could go on waiting for these.
            self.journal.sync().await;
        }
        for name in open {
            if let Err(fault) = self.platform.inbox().close(&name, ApprovalPhase::Withdrawn).await {
                tracing::warn!(approval = name, error = fault.message, "cannot withdraw an Approval");
            }
        }
    }
}
