//! One pool: its queue, which pod takes which Run, and how many pods there are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

use super::pod::{Pod, PodView, Pulse, Stage};
use super::{Cause, Command, Obstacle, Plan, Sample, Ticket};
use crate::api::{DEFAULT, ExecutorPool, ExecutorPoolSpec, ExecutorPoolStatus, Health, Time, names, set_conditions};
use crate::controller::time::{Backoff, Retry};
use crate::controller::watch::Raw;
use crate::controller::{Settings, manifests};

/// The crashes after which a Run has a pod to itself, so that the next one is surely its own doing.
pub const ALONE: usize = 3;
/// With each crash, a Run shares a pod with this many times fewer others.
const DIVISION: usize = 8;
/// The most pods that are being created at once.
const BURST: usize = 16;
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), most: Duration::from_secs(30) };
/// How long counts must differ from the status before it is written, so that a quick Run costs no write of it.
const COUNTS_LAG: Duration = Duration::from_secs(1);
/// The reason of a pod that the API server would not create.
const REFUSED: &str = "PodRefused";

/// What matters of an ExecutorPool object.
#[derive(Clone, Debug)]
pub struct PoolView {
    pub meta: ObjectMeta,
    /// The default if it cannot be read, which the pool's check then reports.
    pub spec: ExecutorPoolSpec,
    pub status: ExecutorPoolStatus,
}

impl PoolView {
    pub fn of(pool: &Raw<ExecutorPool>) -> Self {
        let meta = ObjectMeta { annotations: None, labels: None, ..pool.metadata.clone() };
        Self { meta, spec: pool.spec().unwrap_or_default(), status: pool.status().unwrap_or_default() }
    }
}

/// A spec, and the pod that it makes.
struct Shape {
    spec: ExecutorPoolSpec,
    pod: Arc<v1::Pod>,
    revision: String,
}

impl Shape {
    /// The most Runs in a pod whose Runs have each seen `level` crashes.
    fn room(&self, level: usize) -> usize {
        let most = self.spec.runs_per_pod.max(1) as usize;
        if level >= ALONE { 1 } else { most.div_ceil(DIVISION.pow(level as u32)) }
    }

    fn is_current(&self, pod: &Pod) -> bool {
        pod.stage != Stage::Leaving && pod.view.revision == self.revision
    }

    /// How many more Runs of `level` a pod can take.
    fn vacancies(&self, pod: &Pod, level: usize) -> usize {
        let spent = self.spec.runs_per_pod == 1 && pod.used;
        let open = pod.stage == Stage::Ready && self.is_current(pod) && !spent;
        let alike = pod.runs.is_empty() || pod.level == level;
        if open && alike { self.room(level).saturating_sub(pod.runs.len()) } else { 0 }
    }
}

/// A pool that exists, or that a Run or a pod names.
#[derive(Default)]
pub struct Pool {
    name: String,
    object: Option<PoolView>,
    shape: Option<Shape>,
    /// What the check of its present spec found, once that is known.
    pub verdict: Option<Result<(), Obstacle>>,
    /// Whether its namespace has nothing of Weir's left, so that the default spec keeps no pods warm there.
    pub deserted: bool,
    /// Runs that wait for room, by how many crashes they have seen.
    pub queues: [BTreeSet<Ticket>; ALONE + 1],
    pub pods: BTreeMap<String, Pod>,
    /// Why the last pod could not be created, or died before it started.
    failure: Option<Cause>,
    retry: Retry,
    /// What queued Runs are told, and whether no Run at all can get past it.
    pub obstacle: Option<(Obstacle, bool)>,
    status_differs_since: Option<Time>,
    status_written_at: Time,
}

impl Pool {
    pub fn new(name: &str, settings: &Settings) -> Self {
        let mut pool = Self { name: name.into(), ..Default::default() };
        pool.define(None, settings);
        pool
    }

    /// Takes the pool's object as it now is. Without one, `default` has the controller's default spec.
    pub fn define(&mut self, object: Option<PoolView>, settings: &Settings) {
        let identity = |object: &Option<PoolView>| object.as_ref().map(|o| (o.meta.uid.clone(), o.meta.generation));
        if object.is_none() || identity(&object) != identity(&self.object) {
            let implied = (self.name == DEFAULT).then_some(&settings.default_pool);
            self.shape = object.as_ref().map(|object| &object.spec).or(implied).map(|spec| {
                let pod = manifests::pod(settings, &self.name, spec);
                Shape { spec: spec.clone(), revision: pod.annotations()[manifests::REVISION].clone(), pod: pod.into() }
            });
            (self.verdict, self.failure, self.retry) = (None, None, Retry::default());
        }
        (self.object, self.status_written_at) = (object, Time::default());
    }

    /// Its spec, if Runs may be bound to it.
    pub fn spec(&self) -> Option<&ExecutorPoolSpec> {
        self.shape.as_ref().filter(|_| self.verdict == Some(Ok(()))).map(|shape| &shape.spec)
    }

    pub fn queued(&self) -> usize {
        self.queues.iter().map(BTreeSet::len).sum()
    }

    /// Whether it has pods, or should have.
    pub fn is_active(&self) -> bool {
        self.least() > 0 || self.queued() > 0 || !self.pods.is_empty()
    }

    fn least(&self) -> usize {
        self.shape.as_ref().filter(|_| !self.deserted).map_or(0, |shape| shape.spec.min_replicas as usize)
    }

    pub fn exists(&self) -> bool {
        self.object.is_some()
    }

    /// Notes a pod that the watch shows.
    pub fn see_pod(&mut self, name: String, view: PodView, now: Time) {
        let pod = self.pods.entry(name).or_insert_with(|| Pod { idle_since: now, ..Default::default() });
        (pod.view, pod.seen) = (view, true);
    }

    /// Notes that a pod has been deleted, if it is one of this pool's.
    pub fn miss_pod(&mut self, name: &str) {
        let Some(pod) = self.pods.get_mut(name) else { return };
        pod.gone = true;
        // It may have been in the way of the next one, under a quota.
        if self.was_refused() {
            self.retry = Retry::default();
        }
    }

    /// Notes how the creation of a pod went.
    pub fn created(&mut self, name: &str, result: Result<(), String>, now: Time) {
        match result {
            Ok(()) if self.was_refused() => (self.failure, self.retry) = (None, Retry::default()),
            Ok(()) => {}
            Err(why) => {
                self.pods.retain(|other, pod| other != name || pod.seen);
                // Without the name, each try fails in the same words, and no Run's status has to be written again.
                let why = why.replace(&format!("pods \"{name}\" is "), "").replace(name, "…");
                self.fail(Cause::new(REFUSED, format!("an executor pod cannot be created: {why}")), now);
            }
        }
    }

    fn was_refused(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.reason == REFUSED)
    }

    fn fail(&mut self, cause: Cause, now: Time) {
        self.failure = Some(cause);
        // Pods that were made together and fail together are one failure.
        if self.retry.at <= now {
            self.retry.fail(RETRY, now);
        }
    }

    /// Judges each pod, and gives the Runs of those that have just been lost.
    pub fn review(&mut self, pulses: &mut HashMap<String, Pulse>, plan: &mut Plan) -> Vec<String> {
        let (mut orphans, mut stillborn, mut born) = (Vec::new(), None, false);
        for (name, pod) in &mut self.pods {
            let (stage, was_lost) = (pod.stage, pod.loss.is_some());
            pod.review(name, pulses.get_mut(name), plan);
            born |= stage == Stage::Starting && pod.stage == Stage::Ready;
            let Some(loss) = pod.loss.as_ref().filter(|_| !was_lost) else { continue };
            if loss.crash || !pod.runs.is_empty() {
                plan.commands.push(Command::Record(Sample::Lost { pod: name.clone(), loss: loss.clone() }));
            }
            orphans.extend(pod.runs.iter().cloned());
            if !pod.started && stage == Stage::Starting && !pod.view.deleting && !pod.gone {
                let message = format!("an executor {} as it started. {}", loss.cause.message, loss.last_words);
                stillborn = Some(Cause::new("PodFailed", message.trim_end_matches(['.', ' '])));
            }
        }
        if let Some(cause) = stillborn {
            self.fail(cause, plan.clock.now);
        } else if born && !self.was_refused() {
            (self.failure, self.retry) = (None, Retry::default());
        }
        orphans
    }

    /// Takes from the queues, oldest first, each Run that a pod has room for, and gives it with that pod.
    ///
    /// A Run that is not `free` has a write under way, and those behind it wait that out.
    pub fn place(&mut self, free: impl Fn(&str) -> bool) -> Vec<(Ticket, String)> {
        let usable = self.spec().is_some() && self.queued() > 0;
        let Some(shape) = self.shape.as_ref().filter(|_| usable) else { return Vec::new() };
        let mut pods: Vec<_> = self.pods.iter_mut().filter(|(_, pod)| shape.is_current(pod)).collect();
        pods.sort_by_key(|(_, pod)| pod.view.created);
        let all_there = pods.len() >= shape.spec.max_replicas as usize;
        let no_more_coming = all_there && pods.iter().all(|(_, pod)| pod.stage == Stage::Ready);
        let (mut placed, mut levels) = (Vec::new(), Vec::from_iter(0..=ALONE));
        while let Some((next, level)) = levels.iter().filter_map(|&l| Some((self.queues[l].first()?, l))).min() {
            // The pods that are kept anyway share the load. The rest fill up in turn, so that the last can empty.
            let kept = shape.spec.min_replicas as usize;
            let open = pods.iter_mut().enumerate().filter(|(_, (_, pod))| shape.vacancies(pod, level) > 0);
            match open.min_by_key(|(rank, (_, pod))| if *rank < kept { (0, pod.runs.len()) } else { (1, *rank) }) {
                Some((_, (name, pod))) if free(&next.run) => {
                    pod.runs.insert(next.run.clone());
                    (pod.level, pod.used) = (level, true);
                    placed.extend(self.queues[level].pop_first().map(|ticket| (ticket, name.to_string())));
                }
                found => {
                    let starved = found.is_none() && no_more_coming && pods.iter().all(|(_, pod)| pod.level != level);
                    // One pod is left to empty, or newer Runs of other levels would keep them all for ever.
                    if let Some(emptiest) = (0..pods.len()).min_by_key(|&i| pods[i].1.runs.len()).filter(|_| starved) {
                        pods.remove(emptiest);
                    }
                    levels.retain(|other| *other != level);
                }
            }
        }
        placed
    }

    /// Retires the pods that are not needed and creates those that are, as the ServiceAccount with that UID.
    pub fn scale(&mut self, account: Option<&str>, plan: &mut Plan) {
        self.retire(plan);
        let wanted = self.shortfall();
        let count = |test: fn(&Pod) -> bool| self.pods.values().filter(|pod| test(pod)).count();
        let (starting, unseen) = (count(|pod| pod.stage == Stage::Starting), count(|pod| !pod.seen));
        let allowed = match &self.failure {
            None => BURST.saturating_sub(unseen),
            Some(_) if !plan.clock.reached(self.retry.at) => 0,
            Some(_) if wanted + starting + self.queued() == 0 => {
                (self.failure, self.retry) = (None, Retry::default());
                0
            }
            Some(_) => usize::from(if self.was_refused() { unseen == 0 } else { starting == 0 }),
        };
        if let Some(account) = account {
            (0..wanted.min(allowed)).for_each(|_| self.create(account, plan));
        }
        self.pods.retain(|name, pod| {
            pod.dispose(name, plan);
            !(pod.gone && pod.runs.is_empty())
        });
    }

    fn retire(&mut self, plan: &mut Plan) {
        let (usable, quiet, least) = (self.spec().is_some(), self.queued() == 0, self.least());
        let mut pods: Vec<_> = self.pods.values_mut().filter(|pod| pod.stage != Stage::Leaving).collect();
        let retire = |pod: &mut Pod| (pod.retired, pod.stage, pod.trouble) = (true, Stage::Leaving, None);
        let Some(shape) = &self.shape else { return pods.into_iter().for_each(retire) };
        let most = if usable { shape.spec.max_replicas as usize } else { usize::MAX };
        // Old pods drain only once a new one has shown that it can start.
        let relieved = most == 0 || pods.iter().any(|pod| pod.stage == Stage::Ready && shape.is_current(pod));
        pods.sort_by_key(|pod| (pod.stage == Stage::Ready, pod.runs.len(), std::cmp::Reverse(pod.view.created)));
        let replacing = usable && pods.iter().any(|pod| !shape.is_current(pod) && !pod.runs.is_empty());
        let mut left = pods.iter().filter(|pod| !usable || shape.is_current(pod)).count();
        for pod in pods {
            if usable && !shape.is_current(pod) {
                if pod.runs.is_empty() || relieved {
                    retire(pod);
                }
                continue;
            }
            let spent = usable && shape.spec.runs_per_pod == 1 && pod.used && pod.runs.is_empty();
            let spare = quiet && !replacing && left > least && pod.runs.is_empty();
            let timeout = if pod.trouble.is_some() { Duration::ZERO } else { shape.spec.idle_timeout.0 };
            if spent || left > most || (spare && plan.clock.reached(pod.idle_since + timeout)) {
                retire(pod);
                left -= 1;
            }
        }
    }

    /// How many more pods there should be.
    fn shortfall(&self) -> usize {
        let (Some(spec), Some(shape)) = (self.spec(), &self.shape) else { return 0 };
        let staying = self.pods.values().filter(|pod| pod.stage != Stage::Leaving);
        let (current, outdated): (Vec<_>, Vec<_>) = staying.partition(|pod| shape.is_current(pod));
        let (empty, busy): (Vec<&Pod>, Vec<&Pod>) = current.iter().partition(|pod| pod.runs.is_empty());
        let needed = self.queues.iter().enumerate().map(|(level, queue)| {
            let vacancies: usize = busy.iter().map(|pod| shape.vacancies(pod, level)).sum();
            queue.len().saturating_sub(vacancies).div_ceil(shape.room(level))
        });
        let wanted = (busy.len() + needed.sum::<usize>().max(empty.len())).max(self.least()).max(outdated.len().min(1));
        // One pod over the limit lets a full pool be replaced.
        let most = spec.max_replicas as usize;
        wanted.min(most.saturating_sub(outdated.len()).max(most.min(1))).saturating_sub(current.len())
    }

    fn create(&mut self, account: &str, plan: &mut Plan) {
        let Some(shape) = &self.shape else { return };
        let stem: String = format!("weir-{}", self.name).replace('.', "-").chars().take(56).collect();
        let name = format!("{stem}-{}", names::digest(&[&self.name, &plan.random.u64(..).to_string()], 6));
        let mut pod = v1::Pod::clone(&shape.pod);
        let owner = self.object.as_ref().and_then(|pool| pool.meta.uid.as_deref()).map_or_else(
            || manifests::owned_by_account(account),
            |uid| manifests::owner(&ExecutorPool::api_version(&()), &ExecutorPool::kind(&()), &self.name, uid),
        );
        (pod.metadata.name, pod.metadata.owner_references) = (Some(name.clone()), Some(vec![owner]));
        let now = plan.clock.now;
        let view = PodView { revision: shape.revision.clone(), created: now, ..Default::default() };
        self.pods.insert(name, Pod { view, idle_since: now, ..Default::default() });
        plan.commands.push(Command::CreatePod { pool: self.name.clone(), pod: pod.into() });
    }

    /// Works out what is in the way of queued Runs, and says whether that has changed.
    pub fn diagnose(&mut self, denied: Option<&Cause>) -> bool {
        let trouble = self.pods.values().find_map(|pod| pod.trouble.as_ref()).or(self.failure.as_ref());
        let serves = |pod: &Pod| pod.stage == Stage::Ready && self.shape.as_ref().is_some_and(|s| s.is_current(pod));
        let obstacle = match (&self.verdict, denied.filter(|_| self.is_active()), trouble) {
            (Some(Err(obstacle)), ..) => Some((obstacle.clone(), true)),
            (_, Some(denied), _) => Some((denied.clone().into(), true)),
            (_, _, Some(trouble)) => Some((trouble.clone().into(), !self.pods.values().any(serves))),
            _ => None,
        };
        std::mem::replace(&mut self.obstacle, obstacle) != self.obstacle
    }

    /// Its pods and Runs, counted.
    pub fn counts(&self) -> ExecutorPoolStatus {
        let pods = self.pods.values().filter(|pod| pod.seen && !pod.gone);
        ExecutorPoolStatus {
            replicas: pods.clone().count() as u32,
            ready_replicas: pods.filter(|pod| pod.stage == Stage::Ready).count() as u32,
            running: self.pods.values().map(|pod| pod.runs.len() as u32).sum(),
            queued: self.queued() as u32,
            ..Default::default()
        }
    }

    /// Writes the object's status if it is out of date.
    pub fn report(&mut self, plan: &mut Plan) {
        let (Some(object), Some(_)) = (&self.object, &self.verdict) else { return };
        let (generation, conditions) = (object.meta.generation, object.status.conditions.clone());
        let mut status = ExecutorPoolStatus { observed_generation: generation, conditions, ..self.counts() };
        let (health, said) = match &self.obstacle {
            Some((Obstacle { cause, health, .. }, _)) => (*health, (cause.reason, &*cause.message)),
            None if status.ready_replicas < object.spec.min_replicas => {
                (Health::Reconciling, ("Starting", "fewer than minReplicas pods have started"))
            }
            None => (Health::Ready, ("Available", "")),
        };
        set_conditions(&mut status.conditions, &health.aspects(), said, generation, plan.clock.now);
        if status == object.status {
            self.status_differs_since = None;
            return;
        }
        let news = status.conditions != object.status.conditions;
        let since = *self.status_differs_since.get_or_insert(plan.clock.now);
        // A write that fails is simply made again, by the same rule.
        if (news || plan.clock.reached(since + COUNTS_LAG)) && plan.clock.reached(self.status_written_at + COUNTS_LAG) {
            (self.status_differs_since, self.status_written_at) = (None, plan.clock.now);
            plan.clock.reached(self.status_written_at + COUNTS_LAG);
            let warning = self.obstacle.as_ref().filter(|_| news).map(|(obstacle, _)| obstacle.cause.clone());
            plan.commands.push(Command::ReportPool { meta: object.meta.clone().into(), status, warning });
        }
    }
}
