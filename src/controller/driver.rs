//! Feeds each namespace's scheduler from the watches, and starts the commands that it plans.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::runtime::watcher::Config;
use kube::{Api, Resource};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Context;
use super::apply::{Applier, Lanes};
use super::manifests::{ACCOUNT, MANAGED};
use super::scheduler::{ApprovalView, Input, LeaseView, Plan, PodView, PoolView, RunView, Scheduler, Stamp};
use super::time::{Clock, Timers};
use super::watch::{Change, Namespaced, Raw, watch};
use crate::api::{
    Approval, ClusterFlow, Connection, ExecutorPool, Flow, Kind, Model, ObjectRef, Run, Skill, Time, names, secrets_of,
};

/// The most changes that are taken in before planning, and that the watches may run ahead by.
const BACKLOG: usize = 512;
/// The longest sleep, which bounds how late an alarm is if the wall clock is set forward.
const NAP: Duration = Duration::from_secs(30);

/// Reconciles Runs, pools and the objects that they use. It returns only if a task panics.
pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let (sender, mut receiver) = mpsc::channel(BACKLOG);
    let mut watches = Watches { context: context.clone(), sender, tasks: JoinSet::new() };
    watches.all();
    let mut driver = Driver {
        listing: (0..watches.tasks.len()).collect(),
        context,
        lanes: Arc::default(),
        schedulers: HashMap::new(),
        cluster_flows: HashMap::new(),
        touched: HashSet::new(),
        alarms: Timers::default(),
        commands: JoinSet::new(),
        last_round: (Time::now(), Instant::now()),
    };
    let mut changes = Vec::new();
    loop {
        let pause = driver.plan();
        tokio::select! {
            _ = receiver.recv_many(&mut changes, BACKLOG) => {
                changes.drain(..).for_each(|(watch, change)| driver.follow(watch, change));
            }
            Some(done) = driver.commands.join_next() => {
                if let (namespace, Some(input)) = done? {
                    driver.observe(namespace, input);
                }
            }
            Some(ended) = watches.tasks.join_next() => {
                ended?;
                anyhow::bail!("a watch has ended");
            }
            () = sleep(pause) => {}
        }
    }
}

struct Watches {
    context: Arc<Context>,
    sender: mpsc::Sender<(usize, Change<Input>)>,
    tasks: JoinSet<()>,
}

impl Watches {
    fn all(&mut self) {
        let (any, pooled) = (Config::default(), Config::default().labels(names::POOL_LABEL));
        self.add::<Run>(&any, |name, run| Input::Run(name, run.map(|run| RunView::of(run).into())));
        self.add::<Pod>(&pooled, |name, pod| Input::Pod(name, pod.map(|pod| PodView::of(&pod).into())));
        self.add::<Lease>(&pooled, |name, lease| Input::Lease(name, lease.as_ref().map(LeaseView::of)));
        self.add::<ExecutorPool>(&any, |name, pool| Input::Pool(name, pool.map(|pool| PoolView::of(&pool).into())));
        self.add::<Approval>(&any, |name, it| Input::Approval(name, it.as_ref().and_then(ApprovalView::of)));
        self.add::<Flow>(&any, |name, flow| checked(Kind::Flow, name, flow, false));
        self.add::<Skill>(&any, |name, skill| checked(Kind::Skill, name, skill, false));
        self.add::<crate::api::Trigger>(&any, |name, trigger| checked(Kind::Trigger, name, trigger, false));
        self.add::<Model>(&any, |name, model| checked(Kind::Model, name, model, true));
        self.add::<Connection>(&any, |name, connection| checked(Kind::Connection, name, connection, true));
        if self.context.is_cluster_wide() {
            let flows = vec![Api::all(self.context.client.clone())];
            self.add_in::<ClusterFlow>(flows, &any, |name, flow| {
                Input::ClusterFlow(name, flow.map(|flow| Stamp::of_meta(&flow.metadata)))
            });
        }

        let ours = any.fields(&format!("metadata.name={ACCOUNT}")).labels(&format!("{}={}", MANAGED.0, MANAGED.1));
        self.add::<ServiceAccount>(&ours, |_, account| access(0, account));
        self.add::<Role>(&ours, |_, role| access(1, role));
        self.add::<RoleBinding>(&ours, |_, binding| access(2, binding));
    }

    /// Starts the watches of one kind. Objects are cut down in the watch's own task, away from planning.
    fn add<K: Namespaced>(&mut self, config: &Config, input: fn(String, Option<Raw<K>>) -> Input) {
        self.add_in(self.context.scopes::<K>(), config, input);
    }

    fn add_in<K>(&mut self, scopes: Vec<Api<Raw<K>>>, config: &Config, input: fn(String, Option<Raw<K>>) -> Input)
    where
        K: Resource<DynamicType = ()> + 'static,
    {
        for api in scopes {
            let (id, sender) = (self.tasks.len(), self.sender.clone());
            let changes = watch(&self.context, api, config.clone());
            self.tasks.spawn(async move {
                let mut changes = pin!(changes);
                while let Some(change) = changes.next().await {
                    let change = match change {
                        Change::Listing => Change::Listing,
                        Change::Listed => Change::Listed,
                        Change::Object(key, object) => Change::Object(key.clone(), Some(input(key.name, object))),
                    };
                    if sender.send((id, change)).await.is_err() {
                        break;
                    }
                }
            });
        }
    }
}

/// The input for an object that is only checked. Executors may read the Secrets that it names only if it `grants` them:
/// a Flow can hold any JSON, and its author may have no right to any Secret.
fn checked<K>(kind: Kind, name: String, object: Option<Raw<K>>, grants: bool) -> Input {
    let spec = object.as_ref().filter(|_| grants).and_then(|object| object.spec::<Value>().ok());
    Input::Object {
        object: ObjectRef { kind, name },
        stamp: object.map_or_else(Stamp::default, |object| Stamp::of_meta(&object.metadata)),
        secrets: secrets_of(kind, &spec.unwrap_or_default()).into_iter().map(|key| key.name).collect(),
    }
}

fn access<K>(part: usize, object: Option<Raw<K>>) -> Input {
    Input::Access(part, object.and_then(|object| object.metadata.resource_version))
}

struct Driver {
    context: Arc<Context>,
    lanes: Arc<Lanes>,
    schedulers: HashMap<String, Scheduler>,
    /// What each new scheduler has to be told.
    cluster_flows: HashMap<String, Stamp>,
    /// The watches that are listing. Until none is, an object that seems to be gone may not be, so nothing is planned.
    listing: HashSet<usize>,
    /// The namespaces that have to plan.
    touched: HashSet<String>,
    alarms: Timers<String>,
    commands: JoinSet<(String, Option<Input>)>,
    last_round: (Time, Instant),
}

impl Driver {
    fn follow(&mut self, watch: usize, change: Change<Input>) {
        match change {
            Change::Listing => drop(self.listing.insert(watch)),
            Change::Listed => {
                self.listing.remove(&watch);
                self.context.lose_sight();
                if self.listing.is_empty() {
                    tracing::info!(namespaces = self.schedulers.len(), "up to date");
                }
            }
            Change::Object(_, Some(Input::ClusterFlow(name, stamp))) => {
                if self.cluster_flows.remove(&name) != stamp {
                    for namespace in Vec::from_iter(self.schedulers.keys().cloned()) {
                        self.observe(namespace, Input::ClusterFlow(name.clone(), stamp));
                    }
                }
                self.cluster_flows.extend(stamp.map(|stamp| (name, stamp)));
            }
            Change::Object(key, input) => {
                input.into_iter().for_each(|input| self.observe(key.namespace.clone(), input))
            }
        }
    }

    fn observe(&mut self, namespace: String, input: Input) {
        let scheduler = self.schedulers.entry(namespace.clone()).or_insert_with(|| {
            let mut scheduler = Scheduler::new(self.context.settings.clone());
            for (name, stamp) in &self.cluster_flows {
                scheduler.observe(Input::ClusterFlow(name.clone(), Some(*stamp)), Time::now());
            }
            scheduler
        });
        scheduler.observe(input, Time::now());
        self.touched.insert(namespace);
    }

    /// Plans for each namespace that has news or whose alarm is due, and gives the time until the next alarm.
    fn plan(&mut self) -> Duration {
        let now = Time::now();
        let (then, instant) = std::mem::replace(&mut self.last_round, (now, Instant::now()));
        // A wall clock that was set forward has not seen that time pass without any renewal.
        if now.since(then) > instant.elapsed() + Duration::from_secs(1) {
            self.context.lose_sight();
        }
        if !self.listing.is_empty() {
            return NAP;
        }
        let mut clock = Clock::at(now);
        self.touched.extend(std::iter::from_fn(|| self.alarms.pop(&mut clock)));
        for namespace in std::mem::take(&mut self.touched) {
            let Some(scheduler) = self.schedulers.get_mut(&namespace) else { continue };
            let mut plan = Plan::new(now, self.context.blind_at(), fastrand::Rng::new());
            scheduler.plan(&mut plan);
            self.alarms.set(&namespace, plan.clock.wake);
            let census = (!scheduler.is_empty()).then(|| scheduler.census());
            if census.is_none() {
                self.schedulers.remove(&namespace);
            }
            self.context.metrics.count(&namespace, census);
            for command in plan.commands {
                let applier = Applier { context: self.context.clone(), namespace: namespace.clone() };
                let lanes = self.lanes.clone();
                self.commands.spawn(async move {
                    let _turn = lanes.wait(&command).await;
                    // Boxed only now, so that thousands of commands that wait their turn take little memory.
                    let input = Box::pin(applier.apply(command)).await;
                    (applier.namespace, input)
                });
            }
        }
        self.alarms.wake(&mut clock);
        clock.wake.map_or(NAP, |wake| wake.since(Time::now()).clamp(Duration::from_millis(1), NAP))
    }
}
