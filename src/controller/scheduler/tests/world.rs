//! The simulated cluster: an API server with version checks, a kubelet, executors that do as a test says, and a clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::{ExecutorPool, FlowSpec, Health, Kind, ObjectRef, Run, RunPhase, RunStatus, Time};
use crate::controller::Settings;
use crate::controller::scheduler::*;
use crate::controller::watch::Raw;
use crate::executor::Admission;

const TICK: Duration = Duration::from_millis(250);

pub struct Executor {
    manifest: Value,
    born: Time,
    /// Its Lease's version, and when that was written.
    lease: Option<(u64, Time)>,
    pub silent: bool,
    pub deleted: bool,
}

pub struct World {
    pub now: Time,
    pub random: fastrand::Rng,
    pub settings: Settings,
    scheduler: Scheduler,
    wake: Option<Time>,
    pub blind_at: Time,
    version: u64,
    pub runs: BTreeMap<String, Run>,
    pub pods: BTreeMap<String, Executor>,
    pub pools: BTreeMap<String, ExecutorPool>,
    flows: BTreeMap<String, (i64, FlowSpec)>,
    /// The Secrets that exist. A Flow named `secret-…` needs the Secret of the same name.
    pub secrets: BTreeSet<String>,
    pub granted: Option<BTreeSet<String>>,
    /// What the watches of Runs, pods, Leases, other objects and roles have yet to deliver.
    watches: [VecDeque<Input>; 5],
    requests: Vec<Command>,
    /// The kind of every command so far.
    pub log: Vec<&'static str>,
    /// Why pods are refused, and the status that they get in place of starting.
    pub refusal: Option<&'static str>,
    pub stuck: Option<Value>,
    /// The share of writes to Runs that report a failure, whether they happened or not.
    pub flakiness: f64,
}

fn raw<K>(object: &impl Serialize) -> Raw<K> {
    serde_json::from_str(&json!(object).to_string()).unwrap()
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            now: Time::from_millis(1_800_000_000_000),
            random: fastrand::Rng::with_seed(seed),
            settings: Settings::example(),
            scheduler: Scheduler::new(Settings::example().into()),
            wake: None,
            blind_at: Time::default(),
            version: 0,
            runs: BTreeMap::new(),
            pods: BTreeMap::new(),
            pools: BTreeMap::new(),
            flows: BTreeMap::new(),
            secrets: BTreeSet::new(),
            granted: None,
            watches: Default::default(),
            requests: Vec::new(),
            log: Vec::new(),
            refusal: None,
            stuck: None,
            flakiness: 0.0,
        }
    }

    /// A world with the Flow `main`, which has these fields, and the pool `default`, unless that is null.
    pub fn with(flow: Value, pool: Value) -> Self {
        let mut world = Self::new(1);
        world.flow("main", flow);
        if !pool.is_null() {
            world.pool("default", pool);
        }
        world.settle();
        world
    }

    fn touch(&mut self, meta: &mut ObjectMeta) {
        self.version += 1;
        meta.resource_version = Some(self.version.to_string());
        meta.uid.get_or_insert(format!("uid-{}", self.version));
        meta.generation.get_or_insert(1);
        meta.creation_timestamp.get_or_insert(self.now.0.into());
    }

    pub fn flow(&mut self, name: &str, mut spec: Value) {
        spec["nodes"] = json!([]);
        let generation = self.flows.get(name).map_or(1, |(generation, _)| generation + 1);
        self.flows.insert(name.into(), (generation, serde_json::from_value(spec).unwrap()));
        self.show_flow(name);
    }

    fn show_flow(&mut self, name: &str) {
        let object = ObjectRef::new(Kind::Flow, name);
        self.watches[3].push_back(Input::Object { stamp: self.stamp(&object), object, secrets: Vec::new() });
    }

    /// Makes a Connection name these Secrets.
    pub fn connection(&mut self, name: &str, secrets: &[&str]) {
        let (object, secrets) = (ObjectRef::new(Kind::Connection, name), secrets.iter().map(|&s| s.into()).collect());
        self.watches[3].push_back(Input::Object { stamp: self.stamp(&object), object, secrets });
    }

    pub fn pool(&mut self, name: &str, spec: Value) {
        let spec = serde_json::from_value(spec).unwrap();
        let mut pool = self.pools.remove(name).unwrap_or_else(|| ExecutorPool::new(name, Default::default()));
        (pool.spec, pool.metadata.generation) = (spec, pool.metadata.generation.map(|generation| generation + 1));
        self.store_pool(pool);
    }

    fn store_pool(&mut self, mut pool: ExecutorPool) {
        self.touch(&mut pool.metadata);
        self.watches[3].push_back(Input::Pool(pool.name_any(), Some(PoolView::of(&raw(&pool)).into())));
        self.pools.insert(pool.name_any(), pool);
    }

    /// Creates a Run, of the Flow `main` unless `spec` names another.
    pub fn submit(&mut self, name: &str, mut spec: Value) {
        spec.as_object_mut().unwrap().entry("flowRef").or_insert(json!({"name": "main"}));
        self.store(Run::new(name, serde_json::from_value(spec).unwrap()));
    }

    pub fn submit_many(&mut self, count: usize) {
        (0..count).for_each(|index| self.submit(&format!("run-{index:03}"), json!({})));
    }

    fn store(&mut self, mut run: Run) {
        self.touch(&mut run.metadata);
        self.show(&run);
        self.runs.insert(run.name_any(), run);
    }

    /// Has the watch deliver this copy of a Run.
    pub fn show(&mut self, run: &Run) {
        self.watches[0].push_back(Input::Run(run.name_any(), Some(RunView::of(raw(run)).into())));
    }

    pub fn delete(&mut self, name: &str) {
        self.runs.remove(name);
        self.watches[0].push_back(Input::Run(name.into(), None));
    }

    pub fn edit(&mut self, name: &str, edit: impl FnOnce(&mut crate::api::RunSpec)) {
        let mut run = self.runs[name].clone();
        edit(&mut run.spec);
        run.metadata.generation = run.metadata.generation.map(|generation| generation + 1);
        self.store(run);
    }

    pub fn status(&self, name: &str) -> RunStatus {
        self.runs[name].status.clone().unwrap_or_default()
    }

    /// A Run's phase and reason.
    pub fn state(&self, name: &str) -> String {
        let status = self.status(name);
        format!("{:?} {}", status.phase, status.reason).trim().into()
    }

    /// The Running Runs, all of them or those of one pod.
    pub fn running(&self, pod: Option<&str>) -> Vec<String> {
        let runs = self.runs.iter().filter_map(|(name, run)| Some((name, run.status.as_ref()?)));
        let running = runs.filter(|(_, status)| status.phase == RunPhase::Running);
        let here = running.filter(|(_, status)| pod.is_none() || status.executor.as_deref() == pod);
        here.map(|(name, _)| name.clone()).collect()
    }

    pub fn count(&self, command: &str) -> usize {
        self.log.iter().filter(|logged| **logged == command).count()
    }

    /// Has a Run's executor move it to `phase`.
    pub fn leave(&mut self, name: &str, phase: RunPhase, more: impl FnOnce(&mut RunStatus)) {
        let mut run = self.runs[name].clone();
        assert_eq!(run.phase(), RunPhase::Running, "{name}");
        let status = run.status.as_mut().unwrap();
        status.enter(phase, "", "", run.metadata.generation, self.now);
        status.executor.take_if(|_| !phase.is_final());
        more(status);
        self.store(run);
    }

    pub fn finish(&mut self, name: &str) {
        self.leave(name, RunPhase::Succeeded, |_| {});
    }

    pub fn crash(&mut self, pod: &str) {
        let state = json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}});
        self.set_pod_status(
            pod,
            json!({"phase": "Failed", "containerStatuses": [{"name": "executor", "state": state}]}),
        );
    }

    fn set_pod_status(&mut self, name: &str, status: Value) {
        let pod = self.pods.get_mut(name).unwrap();
        (pod.manifest["status"], pod.silent) = (status, true);
        self.show_pod(name);
    }

    fn show_pod(&mut self, name: &str) {
        let pod = self.pods.get(name);
        self.watches[1].push_back(Input::Pod(name.into(), pod.map(|pod| PodView::of(&raw(&pod.manifest)).into())));
        let lease = pod.and_then(|pod| Some((pod.lease?.0.to_string(), !pod.deleted)));
        let lease = lease.map(|(version, held)| LeaseView { version, held, duration: Duration::from_secs(20) });
        self.watches[2].push_back(Input::Lease(name.into(), lease));
    }

    pub fn remove_pod(&mut self, name: &str) {
        self.pods.remove(name);
        self.show_pod(name);
    }

    /// Replaces the controller with one that knows nothing, and lists everything to it.
    pub fn restart(&mut self) {
        (self.scheduler, self.watches) = (Scheduler::new(self.settings.clone().into()), Default::default());
        self.requests.clear();
        self.runs.clone().values().for_each(|run| self.show(run));
        Vec::from_iter(self.pods.keys().cloned()).iter().for_each(|pod| self.show_pod(pod));
        self.flows.clone().keys().for_each(|flow| self.show_flow(flow));
        self.pools.clone().into_values().for_each(|pool| self.store_pool(pool));
        self.show_access();
        for input in std::mem::take(&mut self.watches).into_iter().flatten() {
            self.scheduler.observe(input, self.now);
        }
        self.plan();
    }

    fn show_access(&mut self) {
        let version = self.granted.as_ref().map(|secrets| format!("{secrets:?}"));
        self.watches[4].extend((0..3).map(|part| Input::Access(part, version.clone())));
    }

    fn plan(&mut self) {
        let mut plan = Plan::new(self.now, self.blind_at, self.random.fork());
        self.scheduler.plan(&mut plan);
        self.requests.extend(plan.commands);
        self.wake = plan.clock.wake;
    }

    /// Whether the controller has forgotten the namespace.
    pub fn is_forgotten(&self) -> bool {
        self.scheduler.is_empty()
    }

    /// Delivers one event or finishes one request, and says whether there was any.
    pub fn step(&mut self) -> bool {
        let watches: Vec<_> = (0..self.watches.len()).filter(|&watch| !self.watches[watch].is_empty()).collect();
        let Some(choice) = self.random.choice(0..watches.len() + self.requests.len().min(3)) else { return false };
        let input = match watches.get(choice) {
            Some(&watch) => self.watches[watch].pop_front(),
            None => {
                let request = self.requests.swap_remove(self.random.usize(..self.requests.len()));
                self.serve(request)
            }
        };
        if let Some(input) = input {
            self.scheduler.observe(input, self.now);
            self.plan();
        }
        true
    }

    /// Steps until nothing is left to do within the next few milliseconds.
    pub fn settle(&mut self) {
        let soon = self.now + Duration::from_millis(50);
        for _ in 0..1_000_000 {
            if !self.step() {
                let Some(wake) = self.wake.filter(|wake| *wake <= soon) else { return };
                self.now = self.now.max(wake);
                self.plan();
            }
        }
        panic!("the scheduler never rests: {:?}", &self.log[self.log.len() - 10..]);
    }

    /// Lets time pass. The scheduler plans only when something happens, or when it has asked to.
    pub fn pass(&mut self, seconds: f64) {
        let end = self.now + Duration::from_secs_f64(seconds);
        self.settle();
        while self.now < end {
            self.tick();
            self.settle();
        }
    }

    pub fn tick(&mut self) {
        self.now = self.now + TICK;
        Vec::from_iter(self.pods.keys().cloned()).iter().for_each(|pod| self.tend(pod));
        if self.wake.is_some_and(|wake| wake <= self.now) {
            self.plan();
        }
    }

    /// What the kubelet and the executor do by themselves: start after a second, renew, and drain when deleted.
    fn tend(&mut self, name: &str) {
        let pod = self.pods.get_mut(name).unwrap();
        let due = pod.lease.map_or(pod.born + Duration::from_secs(1), |(_, renewed)| renewed + Duration::from_secs(4));
        if pod.deleted && (!pod.silent || pod.manifest["status"].is_object()) {
            let silent = pod.silent;
            for run in self.running(Some(name)).iter().filter(|_| !silent) {
                self.leave(run, RunPhase::Pending, |status| status.reason = "Released".into());
            }
            self.remove_pod(name);
        } else if pod.silent || due > self.now {
        } else if let Some(status) = self.stuck.clone().filter(|_| pod.lease.is_none()) {
            self.set_pod_status(name, status);
        } else {
            self.version += 1;
            pod.lease = Some((self.version, self.now));
            self.show_pod(name);
        }
    }

    fn stamp(&self, object: &ObjectRef) -> Stamp {
        let name = &object.name;
        let stamp = match object.kind {
            Kind::Flow => self.flows.get(name).map(|(generation, _)| Stamp::of_spec(name, Some(*generation))),
            Kind::ExecutorPool => self.pools.get(name).map(|pool| Stamp::of_meta(&pool.metadata)),
            Kind::Secret => self.secrets.get(name).map(|name| Stamp::of_secret(name)),
            _ => Some(Stamp::of_spec(name, None)),
        };
        stamp.unwrap_or_default()
    }

    fn look_up<T>(&self, objects: Vec<ObjectRef>, found: impl FnOnce() -> T) -> Lookup<T> {
        let read: Vec<_> = objects.into_iter().map(|object| (object.clone(), self.stamp(&object))).collect();
        let absent = read.iter().find(|(object, stamp)| *stamp == Stamp::default() && object.name != "default");
        let verdict = absent.map_or_else(
            || Ok(found()),
            |(object, _)| {
                let cause = Cause::new("ObjectMissing", format!("waiting for {object}"));
                Err(Refusal::Blocked(Obstacle { cause, objects: vec![object.clone()], health: Health::Reconciling }))
            },
        );
        Lookup { verdict, read }
    }

    fn admit(&self, run: RunId) -> Admitted {
        let Some(spec) = self.runs.get(&run.name).map(|run| &run.spec) else {
            let lookup = Lookup { verdict: Err(Refusal::Unavailable("gone".into())), read: Vec::new() };
            return Admitted { run, timeout: None, lookup };
        };
        let name = &spec.flow_ref.as_ref().unwrap().name;
        let flow = self.flows.get(name).map(|(_, flow)| flow.clone()).unwrap_or_default();
        let (pool, timeout) = (spec.pool_with(&flow).to_owned(), spec.timeout.or(flow.timeout));
        let mut objects = vec![ObjectRef::new(Kind::Flow, name), ObjectRef::new(Kind::ExecutorPool, &pool)];
        objects.extend(name.starts_with("secret").then(|| ObjectRef::new(Kind::Secret, name)));
        let concurrency = flow.concurrency.map(|rule| (rule, name.clone()));
        let lookup = self.look_up(objects, || Admission { pool, timeout, concurrency, uses: Vec::new() });
        Admitted { run, timeout, lookup }
    }

    /// Makes a write to a Run if it is still at that version, and sometimes pretends to have failed.
    fn update(&mut self, id: RunId, write: impl FnOnce(&mut Run)) -> Option<Input> {
        let failed = self.random.f64() < self.flakiness;
        let current = self.runs.get(&id.name).filter(|run| run.metadata.resource_version.as_ref() == Some(&id.version));
        if let Some(mut run) = current.cloned().filter(|_| !failed || self.random.bool()) {
            write(&mut run);
            self.store(run);
        }
        failed.then_some(Input::Failed(id))
    }

    fn serve(&mut self, command: Command) -> Option<Input> {
        let (now, mut input) = (self.now, None);
        let name = match command {
            Command::Admit { runs, .. } => {
                input = Some(Input::Admitted(runs.into_iter().map(|candidate| self.admit(candidate.run)).collect()));
                "admit"
            }
            Command::Check(objects) => {
                let check = |object: ObjectRef| (object.clone(), self.look_up(vec![object], || ()));
                input = Some(Input::Checked(objects.into_iter().map(check).collect()));
                "check"
            }
            Command::Poll(secret) => {
                input = Some(Input::Polled(secret.clone(), self.stamp(&secret)));
                "poll"
            }
            Command::Probe(pod) => {
                let version = self.pods.get(&pod).and_then(|pod| pod.lease).map(|(version, _)| version.to_string());
                input = Some(Input::Probed(pod, version));
                "probe"
            }
            Command::Write(write) => {
                input = self.update(write.run.clone(), |run| {
                    let (was, before) = (run.phase(), run.status.clone());
                    write.apply(run.status.get_or_insert_default(), now);
                    assert!(!was.is_final() || run.phase() == was, "a final phase is final: {write:?}");
                    assert_ne!(run.status, before, "no watch would show this write: {write:?}");
                });
                if matches!(write.edit, Edit::Bind { .. }) { "bind" } else { "write" }
            }
            Command::Cancel(run) => {
                input = self.update(run, |run| (run.spec.cancel, run.metadata.generation) = (true, Some(2)));
                "cancel"
            }
            Command::Delete { runs, .. } => {
                runs.iter().for_each(|run| self.delete(&run.name));
                input = Some(Input::Deleted { failed: Vec::new() });
                "delete"
            }
            Command::Grant(secrets) => {
                let versions = [(); 3].map(|()| Some(format!("{secrets:?}")));
                self.granted = Some(secrets.clone());
                self.show_access();
                input = Some(Input::Granted(Ok(Some(Grant { account_uid: "account".into(), secrets, versions }))));
                "grant"
            }
            Command::Revoke => {
                self.granted = None;
                self.show_access();
                input = Some(Input::Granted(Ok(None)));
                "revoke"
            }
            Command::CreatePod { pool, mut pod } => {
                assert!(self.granted.is_some(), "a pod needs its ServiceAccount");
                let name = pod.name_any();
                let result = self.refusal.map_or(Ok(()), |why| Err(format!("pods \"{name}\" is {why}")));
                if result.is_ok() {
                    self.touch(&mut pod.metadata);
                    let executor =
                        Executor { manifest: json!(pod), born: now, lease: None, silent: false, deleted: false };
                    self.pods.insert(name.clone(), executor);
                    self.show_pod(&name);
                }
                input = Some(Input::Created { pool, pod: name, result });
                "create pod"
            }
            Command::DeletePod { name, .. } => {
                if let Some(pod) = self.pods.get_mut(&name) {
                    (pod.manifest["metadata"]["deletionTimestamp"], pod.deleted) = (json!(now), true);
                    self.show_pod(&name);
                }
                "delete pod"
            }
            Command::ReportPool { meta, status, .. } => {
                let pool = self.pools.values().find(|pool| pool.metadata.resource_version == meta.resource_version);
                pool.cloned()
                    .into_iter()
                    .for_each(|pool| self.store_pool(ExecutorPool { status: Some(status.clone()), ..pool }));
                "report"
            }
            Command::Record(_) | Command::ReportApproval { .. } => return None,
        };
        self.log.push(name);
        input
    }
}
