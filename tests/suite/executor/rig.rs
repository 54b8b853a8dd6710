//! A platform for tests, and the store through which they crash an executor.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use weir::api::{NodeStatus, ObjectRef, Run, RunPhase, RunStatus, Storage, Time};
use weir::clients::{Catalog, CatalogError, Object};
use weir::executor::{Abort, Executor, Inbox, Platform, Signals, journal_of};
use weir::store::{Appender, Error, LogId, Memory, Pages, Sql, Store};

use crate::support::{Folder, Mock, Reach, resource, unique};

/// A spec, or anything else, from YAML.
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn node<'a>(status: &'a RunStatus, name: &str) -> &'a NodeStatus {
    status.nodes.iter().find(|node| node.name == name).unwrap_or_else(|| panic!("no node {name} in {status:#?}"))
}

pub fn output(status: &RunStatus) -> &Value {
    status.output.as_ref().unwrap_or_else(|| panic!("{:?}: {}", status.phase, status.message))
}

#[derive(Default)]
pub struct Objects(Mutex<BTreeMap<(String, String), Arc<Object>>>);

#[async_trait]
impl Catalog for Objects {
    async fn get(&self, object: &ObjectRef) -> Result<Option<Arc<Object>>, CatalogError> {
        Ok(self.0.lock().get(&(format!("{:?}", object.kind), object.name.clone())).cloned())
    }
}

/// The append at which the executor is lost, and whether that append was written.
#[derive(Clone, Copy, Debug)]
pub struct Crash {
    pub at: usize,
    pub written: bool,
}

#[derive(Clone)]
pub struct Failing {
    pub inner: Arc<dyn Store>,
    pub appends: Arc<AtomicUsize>,
    pub crash: Arc<Mutex<Option<Crash>>>,
}

/// No cluster has the rig's Runs, and its garbage collector would delete whatever they owned.
fn unowned(log: &LogId) -> LogId {
    LogId { id: log.id.clone(), owner: None }
}

struct FailingAppender(Failing, Box<dyn Appender>);

#[async_trait]
impl Store for Failing {
    fn create(&self, log: &LogId, epoch: u64) -> Box<dyn Appender> {
        Box::new(FailingAppender(self.clone(), self.inner.create(&unowned(log), epoch)))
    }

    async fn open(&self, log: &LogId, epoch: u64) -> Result<(Vec<Bytes>, Box<dyn Appender>), Error> {
        let (entries, appender) = self.inner.open(&unowned(log), epoch).await?;
        Ok((entries, Box::new(FailingAppender(self.clone(), appender))))
    }

    fn pages(&self) -> Arc<dyn Pages> {
        self.inner.pages()
    }

    async fn read(&self, log: &LogId) -> Result<Vec<Bytes>, Error> {
        self.inner.read(&unowned(log)).await
    }

    async fn delete(&self, owner_uid: &str) -> Result<(), Error> {
        self.inner.delete(owner_uid).await
    }
}

#[async_trait]
impl Appender for FailingAppender {
    async fn append(&mut self, entry: Bytes) -> Result<(), Error> {
        let number = self.0.appends.fetch_add(1, Ordering::Relaxed);
        let crash = self.0.crash.lock().take_if(|crash| crash.at == number);
        if crash.is_none_or(|crash| crash.written) {
            self.1.append(entry).await?;
        }
        crash.map_or(Ok(()), |_| Err(Error::Unavailable("crashed".into())))
    }
}

/// An executor, a mock service, and the objects that lead to it.
pub struct Rig {
    pub executor: Arc<Executor>,
    pub mock: Mock,
    pub store: Failing,
    pub published: Mutex<Vec<RunStatus>>,
    pub approvals: Sql,
    _folder: Folder,
    objects: Arc<Objects>,
}

impl Rig {
    pub async fn new(script: Value) -> Self {
        Self::sharing(Arc::new(Executor::new(env!("CARGO_BIN_EXE_weir").into())), script).await
    }

    pub async fn sharing(executor: Arc<Executor>, script: Value) -> Self {
        let (appends, crash, published, objects) = Default::default();
        let store = Failing { inner: Arc::new(Memory::default()), appends, crash };
        let (mock, folder) = (Mock::start(Reach::Loopback, script).await, Folder::with(&[]));
        let approvals = Sql::connect(&folder.path().join("approvals.db").to_string_lossy()).await.unwrap();
        let rig = Self { executor, mock, store, published, approvals, _folder: folder, objects };
        rig.mock.resources().into_iter().for_each(|object| rig.apply(object));
        rig
    }

    pub fn apply(&self, mut object: Value) {
        if let Some(text) = object["stringData"]["key"].as_str() {
            object["data"] = json!({"key": BASE64_STANDARD.encode(text)});
        }
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        self.objects
            .0
            .lock()
            .insert((text(&object["kind"]), text(&object["metadata"]["name"])), Arc::new(Object(object)));
    }

    pub fn flow(&self, name: &str, spec: &str) {
        self.apply(resource("Flow", name, yaml(spec)));
    }

    /// A Run, of the Flow `main` unless its spec says otherwise.
    pub fn run(&self, name: &str, mut spec: Value) -> Run {
        if spec["flow"].is_null() {
            spec["flowRef"] = json!({"name": "main"});
        }
        let mut run: Run = serde_json::from_value(resource("Run", name, spec)).unwrap();
        run.metadata.uid = Some(unique("uid-"));
        run
    }

    /// Binds the Run at its next epoch and executes it, as a controller and a pod would.
    pub async fn bind(&self, run: &mut Run, signals: &Signals) -> Result<RunStatus, Abort> {
        let status = run.status.get_or_insert_default();
        status.epoch += 1;
        status.enter(RunPhase::Running, "", "", None, Time::now());
        let executed = self.executor.execute(run, self, signals).await?;
        run.status = Some(executed.status.clone());
        self.apply(serde_json::to_value(&*run).unwrap());
        Ok(executed.whole())
    }

    pub async fn resume(&self, run: &mut Run) -> RunStatus {
        self.bind(run, &Signals::default()).await.unwrap()
    }

    /// The whole status of a new Run after one binding.
    pub async fn finish(&self, name: &str, spec: Value) -> RunStatus {
        self.resume(&mut self.run(name, spec)).await
    }

    /// Binds the Run, and loses its executor once the mock has been called that often.
    pub async fn crash_at(&self, run: &mut Run, path: &str, calls: usize) {
        let signals = Signals::default();
        tokio::select! {
            status = self.bind(run, &signals) => panic!("it ended first: {status:?}"),
            () = self.mock.called(path, calls) => {}
        }
    }

    pub async fn journal(&self, run: &Run) -> Vec<Bytes> {
        self.store.read(&journal_of(run)).await.unwrap()
    }
}

#[async_trait]
impl Platform for Rig {
    fn catalog(&self) -> Arc<dyn Catalog> {
        self.objects.clone()
    }

    async fn store(&self, _: &Storage) -> Result<Arc<dyn Store>, Error> {
        Ok(Arc::new(self.store.clone()))
    }

    async fn publish(&self, status: &RunStatus) -> Result<(), Abort> {
        self.published.lock().push(status.clone());
        Ok(())
    }

    fn inbox(&self) -> &dyn Inbox {
        &self.approvals
    }

    fn wakes(&self) -> bool {
        true
    }
}
