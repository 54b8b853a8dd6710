//! One binding of one Run: opens its journal, runs it until it ends, parks or is released, and says so in its status.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::begin::begin;
use super::history::complete;
use super::journal::{Encoder, Finish, ROOT, Record, Urgency, Writer};
use super::live::{Activity, Parking, Session, sleep_until};
use super::metrics::Metrics;
use super::size::clip;
use super::state::{Detail, State};
use super::{Abort, Plans, Platform, Signals, Unresolved, journal_of};
use crate::api::{Kind, ObjectRef, Run, RunPhase, RunStatus, Time};
use crate::clients::Clients;
use crate::nodes::{Services, Stop};
use crate::script::Workers;
use crate::store::files::Folder;
use crate::store::{self, Appender, Buckets, Pages};

/// The least time between two writes of a Running status.
const STATUS_EVERY: Duration = Duration::from_millis(250);
/// A wait shorter than this is slept through: parking costs two writes and perhaps a pod's start.
const LONG_WAIT: Duration = Duration::from_secs(5);
/// How long a Run keeps its pod while it waits for a child, which may be about to end.
const CHILD_PATIENCE: Duration = Duration::from_secs(1);
/// The most objects in `waitingFor`. A Run that waits for more also wakes now and then, to look at the rest.
const WAITING_FOR: usize = 100;

/// What all the Runs of a process share.
pub struct Executor {
    /// Its compiled Flows.
    pub plans: Plans,
    /// Its Python workers.
    pub workers: Workers,
    clients: Arc<Clients>,
    buckets: Buckets,
    pub(super) folders: Arc<BTreeMap<String, Folder>>,
    pub(super) allows_code: bool,
    pub(super) metrics: Option<Metrics>,
}

/// A Run that this executor is done with.
pub struct Executed {
    /// The status that was written.
    pub status: RunStatus,
    state: Option<State>,
}

impl Executed {
    /// That status with every row and every whole value.
    pub fn whole(mut self) -> RunStatus {
        self.state.iter().for_each(|state| complete(&mut self.status, state));
        self.status
    }
}

/// How a binding ends.
enum End {
    Finished(Finish),
    Parked(Parking),
    Released,
}

impl End {
    fn finished(phase: RunPhase, reason: &str, message: &str) -> Self {
        Self::Finished(Finish { at: Time::now(), phase, reason: reason.into(), message: clip(message, 1 << 10) })
    }

    fn cancelled(why: &str) -> Self {
        Self::finished(RunPhase::Cancelled, "Cancelled", why)
    }

    fn overdue(detail: &str) -> Self {
        Self::failed("Timeout", &format!("the Run did not end within its timeout{detail}"))
    }

    fn failed(reason: &str, message: &str) -> Self {
        Self::finished(RunPhase::Failed, reason, message)
    }
}

struct Opened {
    state: State,
    journal: Writer,
    appender: Box<dyn Appender>,
    pages: Arc<dyn Pages>,
}

impl Executor {
    /// An executor whose workers are started from `program`, which is the `weir` binary.
    pub fn new(program: std::path::PathBuf) -> Self {
        Self {
            plans: Plans::default(),
            workers: Workers::new(program),
            clients: Arc::new(Clients::new()),
            buckets: Buckets::default(),
            folders: Arc::default(),
            allows_code: true,
            metrics: None,
        }
    }

    /// Runs a Run whose status says that it is bound to this executor.
    pub async fn execute(&self, run: &Run, platform: &dyn Platform, signals: &Signals) -> Result<Executed, Abort> {
        let span = tracing::info_span!("run", run = run.name_any(), flow = run.flow_name());
        async {
            signals.observe(run);
            let overdue = || run.status.as_ref().and_then(|status| status.deadline).is_some_and(|at| at <= Time::now());
            let (end, state) = match (self.open(run, platform).await, signals.cancellation()) {
                (Ok(Ok(opened)), _) => self.carry_on(run, platform, signals, opened).await?,
                (Ok(Err(end)), _) => (end, None),
                (Err(Abort::Unavailable(_)), Some(why)) => (End::cancelled(&why), None),
                (Err(Abort::Unavailable(cause)), None) if overdue() => (End::overdue(&format!(": {cause}")), None),
                (Err(abort), _) => return Err(abort),
            };
            let status = closing_status(run, end, state.as_ref());
            platform.publish(&status).await?;
            tracing::info!(phase = ?status.phase, reason = status.reason, detail = status.message, "run left this executor");
            self.metrics.iter().filter(|_| status.phase.is_final()).for_each(|metrics| metrics.run_ended(&run.spec, &status));
            Ok(Executed { status, state })
        }
        .instrument(span)
        .await
    }

    /// Takes over the Run's journal, or begins it; or finds that the Run cannot go on.
    async fn open(&self, run: &Run, platform: &dyn Platform) -> Result<Result<Opened, End>, Abort> {
        let (storage, epoch) =
            run.status.as_ref().map(|status| (status.storage.clone(), status.epoch)).unwrap_or_default();
        let (store, log) = (platform.store(&storage).await?, journal_of(run));
        let (entries, appender) =
            if epoch <= 1 { (vec![], store.create(&log, epoch)) } else { store.open(&log, epoch).await? };
        match State::fold(&entries, &self.plans, |_, _| {}) {
            Ok(Some((state, encoder))) => {
                return Ok(Ok(Opened { state, journal: Writer::new(encoder), appender, pages: store.pages() }));
            }
            Ok(None) => {}
            Err(problem) => return Ok(Err(End::failed("JournalUnreadable", &problem))),
        }
        let (program, begin, inherited) = match begin(run, platform, &self.plans).await {
            Ok(beginning) => beginning,
            Err(Unresolved::Invalid(problem)) => return Ok(Err(End::failed("Invalid", &problem))),
            // It could start when it was bound, and may again.
            Err(unresolved) => return Err(Abort::Unavailable(unresolved.to_string())),
        };
        let (mut state, journal) = (State::new(program, &begin), Writer::new(Encoder::default()));
        journal.push(&mut Record::Begin(Box::new(begin)));
        for mut record in inherited {
            journal.push(&mut record);
            state.apply(record).map_err(Abort::Unavailable)?;
        }
        Ok(Ok(Opened { state, journal, appender, pages: store.pages() }))
    }

    async fn carry_on(
        &self,
        run: &Run,
        platform: &dyn Platform,
        signals: &Signals,
        opened: Opened,
    ) -> Result<(End, Option<State>), Abort> {
        let Opened { state, journal, appender, pages } = opened;
        if let Some(finish) = state.finish.clone() {
            return Ok((End::Finished(finish), Some(state)));
        }
        let services = Services {
            catalog: platform.catalog(),
            clients: self.clients.clone(),
            workers: self.workers.clone(),
            pages,
            allows_code: self.allows_code,
            buckets: self.buckets.clone(),
            folders: self.folders.clone(),
        };
        let (state, activity, metrics) = (Mutex::new(state), Activity::default(), self.metrics.as_ref());
        let session = Session { run, platform, services, state, journal, activity, drain: &signals.drain, metrics };
        let work = async {
            let end = Box::pin(session.advance(signals)).await;
            if let End::Finished(finish) = &end {
                session.withdraw(ROOT).await;
                session.record(Record::Finish(finish.clone()));
            }
            session.journal.sync().await;
            end
        };
        let over = CancellationToken::new();
        let mut reports = Box::pin(session.report(&over));
        let end = tokio::select! {
            biased;
            end = work => end,
            error = session.journal.pump(appender) => match error {
                store::Error::Full(problem) => End::failed("JournalFull", &problem),
                error => return Err(error.into()),
            },
            Err(abort) = &mut reports => return Err(abort),
        };
        // A write that is abandoned may still land, and the closing one would then have to be made twice.
        over.cancel();
        reports.await?;
        Ok((end, Some(session.state.into_inner())))
    }
}

impl Session<'_> {
    async fn advance(&self, signals: &Signals) -> End {
        let deadline = self.run.status.as_ref().and_then(|status| status.deadline);
        let timed_out = async {
            match deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        };
        let drained = async {
            self.drain.cancelled().await;
            self.activity.landed().await;
        };
        let patience = |object: &ObjectRef| if object.kind == Kind::Run { CHILD_PATIENCE } else { Duration::ZERO };
        let halt = CancellationToken::new();
        tokio::select! {
            biased;
            why = signals.cancelled() => End::cancelled(&why),
            () = timed_out => End::overdue(&self.whereabouts()),
            ended = self.drive(ROOT, &halt, None) => match ended {
                Ok(_) => End::finished(RunPhase::Succeeded, "", ""),
                Err(Stop::Fault(fault, _)) => End::failed(fault.kind.reason(), &fault.message),
                Err(Stop::Cancelled) => End::cancelled(Signals::CANCELLED),
            },
            () = drained => End::Released,
            parking = self.activity.idle(LONG_WAIT, self.platform.wakes(), patience) => End::Parked(parking),
        }
    }

    fn whereabouts(&self) -> String {
        let state = self.state.lock();
        let at = state
            .open
            .iter()
            .max_by_key(|(id, _)| **id)
            .map(|(_, execution)| format!(", at node `{}`", execution.path));
        at.unwrap_or_default()
    }

    /// Keeps the status up to date until `over` is cancelled.
    async fn report(&self, over: &CancellationToken) -> Result<(), Abort> {
        let mut shown = None;
        while over.run_until_cancelled(tokio::time::sleep(STATUS_EVERY)).await.is_some() && !over.is_cancelled() {
            let version = Some((self.journal.records(), self.activity.changes()));
            if std::mem::replace(&mut shown, version) == version {
                continue;
            }
            self.journal.hurry(Urgency::Soon);
            let mut status = self.run.status.clone().unwrap_or_default();
            self.state.lock().describe(&mut status, self.activity.working(), Detail::Bounded);
            self.platform.publish(&status).await?;
        }
        Ok(())
    }
}

fn closing_status(run: &Run, end: End, state: Option<&State>) -> RunStatus {
    let (mut status, generation) = (run.status.clone().unwrap_or_default(), run.metadata.generation);
    if let Some(state) = state {
        state.describe(
            &mut status,
            state.open.keys().copied().filter(|_| matches!(end, End::Released)),
            Detail::Bounded,
        );
    }
    match end {
        End::Finished(Finish { at, phase, reason, message }) => status.enter(phase, &reason, &message, generation, at),
        End::Released => {
            status.executor = None;
            status.enter(RunPhase::Pending, "Released", "its executor is shutting down", generation, Time::now());
        }
        End::Parked(Parking { wake_at, mut objects }) => {
            let message = match (&objects[..], wake_at) {
                ([], Some(at)) => format!("waiting until {at}"),
                ([object], _) => format!("waiting for {object}"),
                _ => format!("waiting for {} objects", objects.len()),
            };
            let reason =
                if objects.iter().any(|object| object.kind == Kind::Approval) { "AwaitingApproval" } else { "" };
            let look_again = (objects.len() > WAITING_FOR).then(|| Time::now() + Duration::from_secs(30));
            objects.truncate(WAITING_FOR);
            status.waiting_for = objects;
            status.park(reason, &message, wake_at.into_iter().chain(look_again).min(), generation);
        }
    }
    status
}

impl RunStatus {
    /// Gives up the pod until `wake_at`, or until the deadline if that comes first.
    pub(super) fn park(&mut self, reason: &str, message: &str, wake_at: Option<Time>, generation: Option<i64>) {
        self.enter(RunPhase::Waiting, reason, &clip(message, 1 << 10), generation, Time::now());
        (self.executor, self.wake_at) = (None, wake_at.into_iter().chain(self.deadline).min());
    }
}
