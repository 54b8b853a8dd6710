//! What a node can ask of whatever runs it.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{ApprovalSpec, Decision, Failure, Fault, ObjectRef, Outcome, Progress, SUCCESS, Steps, Time};
use crate::clients::{CallError, Catalog, Clients, Reply};
use crate::script::{Fields, Scope, Workers};
use crate::store::files::{Edit, Folder, Workspace};
use crate::store::{self, Buckets, Pages, Store};

/// One execution of one node. Results are remembered by the execution's path and a key that the node chooses.
#[async_trait]
pub trait Host: Send + Sync {
    /// Calls a service, durably: `once` is tried until it succeeds or may not be tried again, and never after that.
    async fn effect(&self, effect: Effect<'_>, once: Try<'_>) -> Result<Reply, EffectError>;

    /// An effect that uses tokens. No try begins once a budget is spent: that is the fault `over_budget`.
    async fn metered(&self, effect: Effect<'_>, once: Try<'_>) -> Result<Reply, EffectError>;

    /// Runs a node of the same Flow that this one has declared as a callee.
    async fn call(&self, key: &str, node: &str, input: Arc<Value>) -> Arc<Ending>;

    /// Runs a pinned Flow, in place or as a child Run on `pool`. A node runs at most one.
    async fn flow(&self, flow: &ObjectRef, pool: Option<&str>, input: Arc<Value>) -> Result<Arc<Value>, Stop>;

    /// Waits until the time that `until` was the first time that this key was waited for.
    async fn wait(&self, key: &str, until: Time) -> Result<(), Stop>;

    /// Puts a question to people, once, filling in its `run` and `path`. Nodes use [`super::Context::ask`].
    async fn ask(&self, key: &str, question: &ApprovalSpec) -> Result<Asked, Stop>;

    /// Waits for a question's decision. There is none if it expired first.
    async fn answer(&self, asked: &Asked) -> Result<Option<Decision>, Stop>;

    /// Journals a small value that the node could not reproduce. It costs no write of its own, and is durable before
    /// the next effect begins.
    fn note(&self, key: &str, value: Value);

    /// What was noted under a key, before a resume or by a Run that this one retries.
    fn noted(&self, key: &str) -> Option<Arc<Value>>;

    /// The name of the Flow that the node is in.
    fn flow_name(&self) -> String;

    /// The Run's files, as they are now.
    fn workspace(&self) -> Arc<Workspace>;

    /// Changes the Run's files by adding to its journal, so exactly once. A node makes at most one edit.
    fn edit(&self, edit: Edit) -> Result<(), Fault>;

    /// The Run's store, for logs that outlive the Run.
    async fn store(&self) -> Result<Arc<dyn Store>, store::Error>;

    /// Lets the effects in flight of the nodes that this one has called finish, and cancels the rest of their work.
    fn halt_callees(&self);

    /// Adds to what is recorded when the node ends, whether in a fault or not.
    fn report(&self, report: Report);

    /// The evidence that the Run had when this node started, oldest first.
    fn evidence(&self) -> Vec<Arc<Evidence>>;

    /// Text that stands for this key of this execution of this Run, and is the same in every attempt.
    fn idempotency_key(&self, key: &str) -> String;
}

/// What nodes use to do their work.
#[derive(Clone)]
pub struct Services {
    /// The objects of the Run's namespace.
    pub catalog: Arc<dyn Catalog>,
    /// Clients of outside services.
    pub clients: Arc<Clients>,
    /// The processes that evaluate Python.
    pub workers: Workers,
    /// Where memory is kept.
    pub pages: Arc<dyn Pages>,
    /// Whether `code` nodes may run.
    pub allows_code: bool,
    /// Clients of S3.
    pub buckets: Buckets,
    /// The folders of this machine that the command line has given, by name.
    pub folders: Arc<BTreeMap<String, Folder>>,
}

/// A question that has been put. It is journaled, so its shape is part of the journal's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Asked {
    /// What its answer is remembered under.
    pub key: String,
    /// The name of its Approval. There is none if a retry has inherited the answer.
    pub approval: Option<String>,
    /// Its expiry, as it was when it was first put.
    pub expires_at: Option<Time>,
}

/// A call to a service.
#[derive(Clone, Copy, Debug)]
pub struct Effect<'a> {
    /// Tells it from the node's other effects, calls and waits.
    pub key: &'a str,
    /// A few words for logs and for `status.failure`, such as `POST /issues`. No secret belongs in them.
    pub request: &'a str,
    /// Whether it is safe to repeat. A node's `idempotent` overrides this.
    pub repeatable: bool,
}

/// Makes one try at an effect.
pub type Try<'a> = &'a (dyn Fn() -> BoxFuture<'a, Result<Reply, CallError>> + Sync);

/// An effect that gave no reply.
#[derive(Debug)]
pub struct EffectError {
    /// What the node ends in, unless it has another way.
    pub stop: Stop,
    /// The last try's [`CallError::details`].
    pub details: Value,
}

/// A node's ordinary end.
#[derive(Clone, Debug)]
pub struct Output {
    /// One of its ordinary outcomes.
    pub outcome: String,
    /// Its output.
    pub value: Arc<Value>,
}

impl Output {
    /// An end in `success`.
    pub fn success(value: impl Into<Arc<Value>>) -> Self {
        Self::new(SUCCESS, value)
    }

    /// An end in any ordinary outcome.
    pub fn new(outcome: impl Into<String>, value: impl Into<Arc<Value>>) -> Self {
        Self { outcome: outcome.into(), value: value.into() }
    }
}

/// Why a node gives no output of its own.
#[derive(Clone, Debug)]
pub enum Stop {
    /// A fault. It has an origin if it began in a node that this one called.
    Fault(Fault, Option<Box<Failure>>),
    /// The Run, or the node's caller, is ending.
    Cancelled,
}

impl Stop {
    /// Says where in the node's work a fault arose.
    pub fn within(mut self, place: impl std::fmt::Display) -> Self {
        if let Self::Fault(fault, _) = &mut self {
            fault.message = format!("{place}: {}", fault.message);
        }
        self
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault, None)
    }
}

impl From<EffectError> for Stop {
    fn from(error: EffectError) -> Self {
        error.stop
    }
}

impl From<Stop> for EffectError {
    fn from(stop: Stop) -> Self {
        Self { stop, details: Value::Null }
    }
}

/// Something to record beside a node's outcome and output.
#[derive(Debug)]
pub enum Report {
    /// A value that templates read as `nodes.NAME.<name>`.
    Extra(&'static str, Arc<Value>),
    /// A change of the flow's state. It happens only if the node's outcome is ordinary.
    Change(Change),
    /// A source for the Run's evidence. It counts only if the node's outcome is ordinary.
    Evidence(Evidence),
    /// A line for the node's `warnings`.
    Warning(String),
    /// Text for `weir logs`.
    Log(String),
    /// How far the node has come. Status shows it at once.
    Progress(Progress),
    /// What an agent has done. Status shows it at once.
    Steps(Steps),
}

/// A source that a node found, and that an answer can rest on. Its text stays in that node's output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Evidence {
    /// A URL, or the name of a document.
    pub source: String,
    /// What people call it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What a model was told to cite it by, such as the `3` of `[3]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<String>,
}

/// A change of one key of a flow's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    /// Gives it a value.
    Set(String, Arc<Value>),
    /// Adds an item to its list.
    Append(String, Arc<Value>),
    /// Removes it.
    Delete(String),
}

impl Change {
    /// The value that it brings.
    pub fn value(&self) -> Option<&Arc<Value>> {
        match self {
            Self::Set(_, value) | Self::Append(_, value) => Some(value),
            Self::Delete(_) => None,
        }
    }
}

/// All that one execution of a node leaves behind. It is journaled, so its shape is part of the journal's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// How it ended.
    pub outcome: Outcome,
    /// Its output, which after a fault is its input.
    pub output: Arc<Value>,
    /// Why it ended in a fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Where that fault began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failure>>,
    /// Its extras.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub extras: Fields,
    /// Its changes of state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// What it adds to the Run's evidence.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Arc<Evidence>>,
    /// Its warnings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// How far it came.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// What it did, if it is an agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<Steps>,
}

impl Ending {
    /// An ending with nothing beside its outcome and output.
    pub fn new(outcome: Outcome, output: Arc<Value>) -> Self {
        let (extras, changes, evidence, warnings) = Default::default();
        Self {
            outcome,
            output,
            error: None,
            failure: None,
            extras,
            changes,
            evidence,
            warnings,
            progress: None,
            steps: None,
        }
    }

    /// Lets what reads `scope` see how the node of that name ended.
    pub fn publish(&self, name: Arc<str>, scope: &mut Scope) {
        for change in &self.changes {
            let state = Arc::make_mut(&mut scope.state);
            match change {
                Change::Set(key, value) => drop(state.insert(key.clone(), value.clone())),
                Change::Delete(key) => drop(state.remove(key)),
                Change::Append(key, item) => match Arc::make_mut(state.entry(key.clone()).or_default()) {
                    Value::Array(items) => items.push(Value::clone(item)),
                    absent => *absent = Value::Array(vec![Value::clone(item)]),
                },
            }
        }
        let mut fields = self.extras.clone();
        fields.insert("output".into(), self.output.clone());
        fields.insert("outcome".into(), Arc::new(self.outcome.name().into()));
        fields.insert("error".into(), Arc::new(self.error.clone().into()));
        Arc::make_mut(&mut scope.nodes).insert(name, Arc::new(fields));
    }

    /// The output, or what a caller that does not handle the fault ends in.
    pub fn result(&self) -> Result<Arc<Value>, Stop> {
        match self.outcome {
            Outcome::Ordinary(_) => Ok(self.output.clone()),
            Outcome::Fault(kind) => {
                Err(Stop::Fault(Fault::new(kind, self.error.as_deref().unwrap_or_default()), self.failure.clone()))
            }
            Outcome::Cancelled => Err(Stop::Cancelled),
        }
    }
}
