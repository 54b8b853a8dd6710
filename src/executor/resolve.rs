//! Finds and checks all that a Run needs before it starts. The controller, the executor and the CLI all ask here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::{StreamExt, stream};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::Value;

use super::journal::Begin;
use super::size;
use crate::api::{
    Budget, Concurrency, ConnectionSpec, Duration, ExecutorPoolSpec, FlowSpec, FlowVersion, Kind, ModelSpec, ObjectRef,
    Run, SecretKeyRef, SkillSpec, Use, names, secrets_of,
};
use crate::clients::{Catalog, Object};
use crate::graph::{self, Plan, Program};
use crate::script::{Fields, Scope};
use crate::store::files::Workspace;

/// Compiled Flows by their text.
#[derive(Default)]
pub struct Plans(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    plans: HashMap<String, Result<Arc<Plan>, String>>,
    bytes: usize,
}

impl Plans {
    /// The cache is emptied when the text of its Flows adds up to this.
    const BYTES: usize = 2 << 20;

    fn of_json(&self, spec: &Value) -> Result<Arc<Plan>, String> {
        let text = spec.to_string();
        if let Some(known) = self.0.lock().plans.get(&text) {
            return known.clone();
        }
        let parsed = serde_path_to_error::deserialize(spec).map_err(|error| format!("spec.{error}"));
        let plan = parsed.and_then(|spec| graph::compile(&spec).result());
        let Cached { plans, bytes } = &mut *self.0.lock();
        if *bytes > Self::BYTES {
            (*plans, *bytes) = Default::default();
        }
        *bytes += text.len();
        plans.insert(text, plan.clone());
        plan
    }

    fn of(&self, spec: &FlowSpec) -> Result<Arc<Plan>, String> {
        self.of_json(&serde_json::to_value(spec).map_err(|error| error.to_string())?)
    }

    /// The Flows that a journal pins.
    pub(super) fn pinned(&self, begin: &Begin) -> Result<Program, String> {
        let flows = begin.flows.iter().map(|(name, spec)| Ok((name.clone(), self.of(spec)?)));
        Ok(Program { root: self.of(&begin.flow)?, flows: flows.collect::<Result<_, String>>()? })
    }
}

/// Why a Run cannot start.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unresolved {
    /// These objects do not exist yet.
    #[error("{1}")]
    Missing(Vec<ObjectRef>, String),
    /// These objects have mistakes, which an edit may mend.
    #[error("{1}")]
    Broken(Vec<ObjectRef>, String),
    /// The Run itself has a mistake.
    #[error("{0}")]
    Invalid(String),
    /// An object could not be read.
    #[error("{0}")]
    Unavailable(String),
}

/// What the controller needs to know of a Run that can start.
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    /// Its pool.
    pub pool: String,
    /// Its timeout.
    pub timeout: Option<Duration>,
    /// Its Flow's limit, and the slot that it counts in.
    pub concurrency: Option<(Concurrency, String)>,
    /// What it uses.
    pub uses: Vec<Use>,
}

/// A walk from some objects to all that they name.
struct Survey<'a> {
    catalog: &'a dyn Catalog,
    plans: &'a Plans,
    seen: BTreeSet<ObjectRef>,
    secrets: BTreeSet<SecretKeyRef>,
    flows: BTreeMap<ObjectRef, Arc<Plan>>,
    models: BTreeMap<ObjectRef, ModelSpec>,
    skills: BTreeMap<ObjectRef, SkillSpec>,
    uses: Vec<Use>,
    missing: Vec<(ObjectRef, String)>,
    broken: Vec<(ObjectRef, String)>,
}

impl<'a> Survey<'a> {
    /// The most lookups at once, and the most objects that status lists.
    const MANY: usize = 32;

    fn new(catalog: &'a dyn Catalog, plans: &'a Plans) -> Self {
        let (seen, secrets, flows, models, skills, uses, missing, broken) = Default::default();
        Self { catalog, plans, seen, secrets, flows, models, skills, uses, missing, broken }
    }

    async fn follow(&mut self, mut wanted: Vec<ObjectRef>) -> Result<(), Unresolved> {
        let catalog = self.catalog;
        while !wanted.is_empty() {
            wanted.retain(|object| self.seen.insert(object.clone()));
            let lookups =
                stream::iter(std::mem::take(&mut wanted)).map(|name| async move { (catalog.get(&name).await, name) });
            for (found, name) in lookups.buffered(Self::MANY).collect::<Vec<_>>().await {
                match found.map_err(|error| Unresolved::Unavailable(error.0))? {
                    Some(object) => {
                        self.uses.push(Use { object: name.clone(), version: object.version().into() });
                        match self.inspect(&name, &object) {
                            Ok(needs) => wanted.extend(needs),
                            Err(problems) => self.broken.push((name, problems)),
                        }
                    }
                    // A Secret is missing by its key, below: on a laptop a key can exist without it.
                    None if name.kind == Kind::Secret => {}
                    None => self.missing.push((name.clone(), name.to_string())),
                }
            }
        }
        for key in std::mem::take(&mut self.secrets) {
            if catalog.secret(&key).await.map_err(|error| Unresolved::Unavailable(error.0))?.is_none() {
                let secret = ObjectRef::new(Kind::Secret, &key.name);
                self.missing.push((secret.clone(), format!("{secret} with the key `{}`", key.key)));
            }
        }
        Ok(())
    }

    /// What an object names, or what is wrong with it.
    fn inspect(&mut self, name: &ObjectRef, object: &Object) -> Result<Vec<ObjectRef>, String> {
        let named = |kind, names: Vec<String>| names.iter().map(|name| ObjectRef::new(kind, name)).collect::<Vec<_>>();
        let (problems, mut needs) = match name.kind {
            Kind::Schedule | Kind::ClusterSchedule => return Ok(vec![]),
            Kind::Flow | Kind::ClusterFlow => {
                let plan = self.plans.of_json(&object.0["spec"])?;
                self.flows.insert(name.clone(), plan.clone());
                return Ok(plan.needs().into_iter().cloned().collect());
            }
            Kind::Secret | Kind::Run | Kind::Approval => return Ok(vec![]),
            Kind::Skill => {
                let skill = object.spec()?;
                let (compiled, needs) = graph::check_skill(&skill);
                compiled.result()?;
                self.skills.insert(name.clone(), skill);
                return Ok(needs);
            }
            Kind::ConfigMap => return Workspace::offered(object).map(|()| vec![]),
            Kind::Model => {
                let model = self.models.entry(name.clone()).or_insert(object.spec()?);
                (model.problems(), named(Kind::Model, model.fallbacks.clone()))
            }
            Kind::Trigger => {
                let run = crate::trigger::Hook::compile(object.spec()?)?.spec.run;
                let mut needs = Vec::from_iter(run.flow_ref.map(|flow| flow.kind.named(&flow.name)));
                if let Some(flow) = &run.flow {
                    needs.extend(self.plans.of(flow)?.needs().into_iter().cloned());
                }
                (vec![], needs)
            }
            Kind::Connection => (object.spec::<ConnectionSpec>()?.problems(), vec![]),
            Kind::ExecutorPool => {
                let pool: ExecutorPoolSpec = object.spec()?;
                let storage = pool.storage();
                (pool.problems(), named(Kind::Connection, storage.store.into_iter().chain(storage.artifacts).collect()))
            }
        };
        for key in secrets_of(name.kind, &object.0["spec"]) {
            needs.push(ObjectRef::new(Kind::Secret, &key.name));
            self.secrets.insert(key);
        }
        if problems.is_empty() { Ok(needs) } else { Err(problems.join("\n")) }
    }

    /// Mistakes come before absences, since waiting will not mend them. Those of `subject` need no introduction.
    fn verdict(&self, subject: Option<&ObjectRef>, shape: Result<(), String>) -> Result<(), Unresolved> {
        let objects =
            |list: &[(ObjectRef, String)]| list.iter().take(Self::MANY).map(|(object, _)| object.clone()).collect();
        let introduce = |(object, problems): &(ObjectRef, String)| {
            if Some(object) == subject { problems.clone() } else { format!("{object} is invalid: {problems}") }
        };
        if let Err(message) = shape {
            Err(Unresolved::Broken(
                self.flows.keys().chain(self.skills.keys()).take(Self::MANY).cloned().collect(),
                message,
            ))
        } else if !self.broken.is_empty() {
            let message = self.broken.iter().take(Self::MANY).map(introduce).collect::<Vec<_>>().join("\n");
            Err(Unresolved::Broken(objects(&self.broken), message))
        } else if !self.missing.is_empty() {
            let names: Vec<_> = self.missing.iter().take(Self::MANY).map(|(_, name)| name.as_str()).collect();
            Err(Unresolved::Missing(objects(&self.missing), format!("waiting for {}", names.join(", "))))
        } else {
            Ok(())
        }
    }

    /// Follows a Flow's needs, and checks it together with the Flows that it calls.
    async fn link(&mut self, root: Arc<Plan>, subject: Option<&ObjectRef>) -> Result<Program, Unresolved> {
        self.follow(root.needs().into_iter().cloned().collect()).await?;
        let equip = || {
            let flows = self.flows.iter().map(|(name, plan)| Ok((name.clone(), self.equip(plan.clone())?)));
            let program = Program { root: self.equip(root)?, flows: flows.collect::<Result<_, String>>()? };
            program.check().map(|()| program)
        };
        let program = equip();
        self.verdict(subject, program.as_ref().map(drop).map_err(String::clone))?;
        Ok(program.map_err(Unresolved::Invalid)?.called_only())
    }

    /// Takes the Skills that a Flow uses into it, and then those that their nodes use.
    fn equip(&self, mut plan: Arc<Plan>) -> Result<Arc<Plan>, String> {
        loop {
            let used: Vec<_> = plan.needs().into_iter().filter_map(|need| self.skills.get_key_value(need)).collect();
            if used.is_empty() {
                return Ok(plan);
            }
            let mut spec = FlowSpec::clone(&plan.spec);
            used.into_iter().try_for_each(|(name, skill)| spec.absorb(&name.name, skill.clone()))?;
            plan = self.plans.of(&spec)?;
        }
    }

    /// Refuses a `cost` budget, the Run's own or a Flow's, under which a Model with no price can be called.
    fn priced(&self, program: &Program, own: Option<Budget>) -> Result<(), (ObjectRef, String)> {
        let is_cost = |budget: Option<Budget>| budget.is_some_and(|budget| budget.cost.is_some());
        let root = is_cost(own.or(program.root.spec.budget)).then(|| program.clone());
        let parts = program.flows.iter().filter(|(_, plan)| is_cost(plan.spec.budget));
        for part in root.into_iter().chain(parts.map(|(name, _)| program.part(name))) {
            let needs = part.flows.values().chain([&part.root]).flat_map(|plan| plan.needs());
            for (name, model) in needs.filter_map(|need| self.models.get_key_value(need)) {
                let fallbacks = model.fallbacks.iter().map(|name| ObjectRef::new(Kind::Model, name));
                let unpriced = |name: &ObjectRef| self.models.get(name).is_some_and(|model| model.price.is_none());
                if let Some(name) = std::iter::once(name.clone()).chain(fallbacks).find(unpriced) {
                    let message = format!("budget.cost cannot be kept, because {name} has no `price`");
                    return Err((name, message));
                }
            }
        }
        Ok(())
    }
}

/// Checks a Flow, which need not be in the catalog, together with all that it names.
pub async fn check_flow(
    catalog: &dyn Catalog,
    plans: &Plans,
    name: &ObjectRef,
    spec: &FlowSpec,
) -> Result<(), Unresolved> {
    let root = plans.of(spec).map_err(|problems| Unresolved::Broken(vec![name.clone()], problems))?;
    let mut survey = Survey::new(catalog, plans);
    survey.seen.insert(name.clone());
    survey.flows.insert(name.clone(), root.clone());
    let program = survey.link(root, Some(name)).await?;
    survey.priced(&program, None).map_err(|(model, message)| Unresolved::Broken(vec![model], message))
}

/// Checks a Model, a Connection or a pool of the catalog, together with all that it names.
pub async fn check_object(catalog: &dyn Catalog, name: &ObjectRef) -> Result<(), Unresolved> {
    let plans = Plans::default();
    let mut survey = Survey::new(catalog, &plans);
    survey.follow(vec![name.clone()]).await?;
    survey.verdict(Some(name), Ok(()))
}

/// The Run that `run` retries, if it is a retry.
pub(super) async fn retried(catalog: &dyn Catalog, run: &Run) -> Result<Option<Run>, Unresolved> {
    let Some(retry) = &run.spec.retry_of else { return Ok(None) };
    if retry.run == run.name_any() {
        return Err(Unresolved::Invalid("a Run cannot be a retry of itself".into()));
    }
    let name = ObjectRef::new(Kind::Run, &retry.run);
    let missing = |message| Unresolved::Missing(vec![name.clone()], message);
    let found = catalog.get(&name).await.map_err(|error| Unresolved::Unavailable(error.0))?;
    let found = found.ok_or_else(|| missing(format!("waiting for {name}")))?;
    let old: Run =
        serde::Deserialize::deserialize(&found.0).map_err(|error| Unresolved::Invalid(format!("{name}: {error}")))?;
    if old.phase().is_final() { Ok(Some(old)) } else { Err(missing(format!("waiting for {name} to end"))) }
}

/// The Run whose spec names `run`'s Flow: itself, or for a retry that names none, the Run that it retries.
fn source<'a>(run: &'a Run, old: Option<&'a Run>) -> &'a Run {
    old.filter(|_| run.spec.flow.is_none() && run.spec.flow_ref.is_none()).unwrap_or(run)
}

/// The Flows of a Run as they are now, once all that they need exists; and the objects that it uses.
pub(super) async fn latest(
    catalog: &dyn Catalog,
    plans: &Plans,
    run: &Run,
    old: Option<&Run>,
) -> Result<(Program, Vec<Use>), Unresolved> {
    let mut survey = Survey::new(catalog, plans);
    let spec = &source(run, old).spec;
    let root = match (&spec.flow, &spec.flow_ref) {
        (Some(flow), _) => plans.of(flow).map_err(Unresolved::Invalid)?,
        (None, Some(flow)) => {
            let name = flow.kind.named(&flow.name);
            survey.follow(vec![name.clone()]).await?;
            match survey.flows.get(&name) {
                Some(root) => root.clone(),
                None => {
                    return Err(survey.verdict(None, Ok(())).expect_err("a Flow with no plan is missing or broken"));
                }
            }
        }
        (None, None) => return Err(Unresolved::Invalid("a retry of a retry needs `flowRef` or `flow`".into())),
    };
    // A retry has the uploads of a Run that began in its journal. The parts of one are created in order.
    if old.and_then(|old| old.status.as_ref()).is_none_or(|status| status.epoch == 0) {
        let last_parts = old.unwrap_or(run).spec.files.iter().filter_map(|upload| upload.config_maps.last());
        survey.follow(last_parts.map(|name| ObjectRef::new(Kind::ConfigMap, name)).collect()).await?;
    }
    let program = survey.link(root, None).await?;
    let budget = run.spec.budget.or(old.and_then(|old| old.spec.budget));
    survey.priced(&program, budget).map_err(|(_, message)| Unresolved::Invalid(message))?;
    survey.uses.truncate(Survey::MANY);
    Ok((program, survey.uses))
}

/// What templates read as `run`, and the initial state, by the Run's own spec.
pub(super) fn given(run: &Run, source: &Run) -> (Fields, Fields) {
    let conversation = run.spec.conversation.as_ref().or(source.spec.conversation.as_ref());
    let fields = [
        ("input", source.spec.input_or_default()),
        ("name", Arc::new(run.name_any().into())),
        ("namespace", Arc::new(run.namespace().into())),
        ("conversation", Arc::new(conversation.map(ToString::to_string).into())),
        ("scheduledAt", Arc::new(source.spec.scheduled_at.map(|slot| slot.to_string()).into())),
    ];
    let state = source.spec.state.iter().map(|(key, value)| (key.clone(), value.0.clone()));
    (fields.into_iter().map(|(name, value)| (name.into(), value)).collect(), state.collect())
}

/// Says whether a Run can start, and under which terms.
pub async fn admit(catalog: &dyn Catalog, plans: &Plans, run: &Run) -> Result<Admission, Unresolved> {
    let invalid = |fault: crate::api::Fault| Unresolved::Invalid(fault.message);
    if let problems @ [_, ..] = &run.spec.problems()[..] {
        return Err(Unresolved::Invalid(problems.join("\n")));
    }
    run.spec.input.iter().try_for_each(|input| size::check(input, "the input")).map_err(invalid)?;
    let assumed = run.spec.retry_of.iter().flat_map(|retry| &retry.assume);
    run.spec.state.iter().chain(assumed).try_for_each(|(key, value)| size::check(value, key)).map_err(invalid)?;

    let old = retried(catalog, run).await?;
    let began = old.as_ref().and_then(|old| old.status.as_ref()).is_some_and(|status| status.epoch > 0);
    let pins = run.spec.retry_of.as_ref().is_some_and(|retry| retry.flow == FlowVersion::Pinned && began);
    let (plan, uses) = match latest(catalog, plans, run, old.as_ref()).await {
        Ok((program, uses)) => (Some(program.root), uses),
        // Its Flows are pinned in another Run's journal, so what has become of the objects does not matter.
        Err(Unresolved::Missing(..) | Unresolved::Broken(..) | Unresolved::Invalid(_))
            if pins || run.spec.parent.is_some() =>
        {
            (None, vec![])
        }
        Err(unresolved) => return Err(unresolved),
    };

    let unknown = FlowSpec::default();
    let flow = plan.as_ref().map_or(&unknown, |plan| &plan.spec);
    let inherited = old.as_ref().and_then(|old| old.spec.pool.as_deref()).filter(|_| run.spec.pool.is_none());
    let concurrency = plan.as_ref().zip(flow.concurrency.as_ref()).map(|(plan, concurrency)| {
        let (fields, state) = given(run, old.as_ref().unwrap_or(run));
        let scope =
            Scope { input: fields["input"].clone(), state: state.into(), run: fields.into(), ..Scope::default() };
        let render = |key: &str| plan.scripts.template(key)?.render_text(&scope).map_err(|error| error.to_string());
        let key = concurrency.key.as_deref().map(render).transpose();
        let key = key.map_err(|error| Unresolved::Invalid(format!("concurrency.key: {error}")))?;
        Ok((concurrency.clone(), names::child(&source(run, old.as_ref()).flow_name(), &[&key.unwrap_or_default()])))
    });
    Ok(Admission {
        pool: inherited.unwrap_or(run.spec.pool_with(flow)).into(),
        timeout: run.spec.timeout.or(old.as_ref().and_then(|old| old.spec.timeout)).or(flow.timeout),
        concurrency: concurrency.transpose()?,
        uses,
    })
}
