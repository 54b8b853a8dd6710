//! Leader election. Every write of the Lease names the version that it follows from, so at most one replica wins it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::ObjectMeta;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::Context;
use super::watch::{Change, watch};
use crate::api::Time;
use crate::clients::kubernetes::{explain, is_stale, timed};

/// How long a Lease that does not change keeps the others waiting.
const DURATION: Duration = Duration::from_secs(15);
/// How long the leader carries on without a renewal. The rest of [`DURATION`] is for its last requests to land.
const GRACE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
/// Shorter than other requests get, so that one dead connection does not use up the grace.
const REQUEST: Duration = Duration::from_secs(3);

/// One replica's part in the election.
pub struct Election {
    context: Arc<Context>,
    api: Api<Lease>,
    namespace: String,
    name: String,
    /// Whether the Lease has been looked up, which shows that the API server can be reached.
    pub informed: tokio::sync::watch::Sender<bool>,
}

impl Election {
    pub fn new(context: &Arc<Context>, namespace: &str, name: &str) -> Self {
        let api = Api::namespaced(context.client.clone(), namespace);
        Self {
            context: context.clone(),
            api,
            namespace: namespace.into(),
            name: name.into(),
            informed: Default::default(),
        }
    }

    /// Runs `lead` each time that this replica becomes the leader, and drops it when it no longer is.
    pub async fn whenever_leader<T, F: Future<Output = T>>(&self, lead: impl Fn() -> F) -> T {
        loop {
            let (lease, since) = self.win().await;
            tracing::info!(identity = self.context.identity, "leading");
            self.context.metrics.set_leading(true);
            tokio::select! {
                result = lead() => return result,
                () = self.hold(lease, since) => tracing::warn!("no longer the leader"),
            }
            self.context.metrics.set_leading(false);
        }
    }

    /// Gives the Lease up if this replica holds it, so that another can take it at once.
    pub async fn resign(&self) {
        let release = async {
            while let Some(mut lease) = self.api.get_opt(&self.name).await?.filter(|lease| self.holds(lease)) {
                lease.spec.get_or_insert_default().holder_identity = None;
                match self.api.replace(&self.name, &Default::default(), &lease).await {
                    // A renewal that was cut off may have landed since.
                    Err(error) if is_stale(&error) => {}
                    result => return result.map(drop),
                }
            }
            Ok(())
        };
        if !matches!(timeout(REQUEST, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot give up the Lease, so the next leader waits for it to expire");
        }
    }

    fn holds(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.context.identity)
    }

    /// Waits for the Lease to be free, and gives it with the time at which the request that took it began.
    async fn win(&self) -> (Lease, Instant) {
        let config = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let mut changes = pin!(watch(&self.context, self.context.api::<Lease>(&self.namespace), config));
        let (mut seen, mut free_at) = (None::<Lease>, None);
        loop {
            tokio::select! {
                Some(change) = changes.next() => match change {
                    Change::Listing => {}
                    Change::Listed => {
                        self.informed.send_replace(true);
                        free_at.get_or_insert_with(Instant::now);
                    }
                    Change::Object(_, raw) => {
                        let lease = raw.map(|raw| Lease { spec: raw.spec().ok(), metadata: raw.metadata });
                        if lease != seen {
                            let taken = lease.as_ref().is_some_and(|lease| holder(lease).is_some() && !self.holds(lease));
                            free_at = Some(Instant::now() + if taken { DURATION } else { Duration::ZERO });
                            seen = lease;
                        }
                    }
                },
                () = sleep_until(free_at.unwrap_or_else(Instant::now)), if free_at.is_some() => {
                    let began = Instant::now();
                    match timed(self.write(seen.clone())).await {
                        Ok(lease) => {
                            self.informed.send_replace(true);
                            return (lease, began);
                        }
                        Err(error) if is_stale(&error) => {}
                        Err(error) => tracing::warn!(error = explain(&error), "cannot take the Lease"),
                    }
                    free_at = Some(Instant::now() + RENEWAL);
                }
            }
        }
    }

    /// Renews the Lease until another replica has it, or soon could.
    async fn hold(&self, mut lease: Lease, mut renewed: Instant) {
        loop {
            let renewal = async {
                sleep_until(renewed + RENEWAL).await;
                loop {
                    let began = Instant::now();
                    match timeout(REQUEST, self.renew(&lease)).await {
                        Ok(Ok(lease)) => return lease.map(|lease| (lease, began)),
                        Ok(Err(error)) => tracing::warn!(error = explain(&error), "cannot renew the Lease"),
                        Err(_) => tracing::warn!("cannot renew the Lease: no answer"),
                    }
                    self.context.lose_sight();
                    sleep(RENEWAL / 4).await;
                }
            };
            let Ok(Some(next)) = timeout_at(renewed + GRACE, renewal).await else { return };
            (lease, renewed) = next;
        }
    }

    /// The renewed Lease, or `None` if it is no longer this replica's.
    async fn renew(&self, lease: &Lease) -> kube::Result<Option<Lease>> {
        match self.write(Some(lease.clone())).await {
            // Perhaps only by a renewal whose answer was lost.
            Err(error) if is_stale(&error) => match self.api.get_opt(&self.name).await? {
                Some(current) if self.holds(&current) => self.write(Some(current)).await.map(Some),
                _ => Ok(None),
            },
            result => result.map(Some),
        }
    }

    /// Writes this replica into the Lease as it was last seen, or into a new one.
    async fn write(&self, seen: Option<Lease>) -> kube::Result<Lease> {
        let metadata = || ObjectMeta { name: Some(self.name.clone()), ..Default::default() };
        let mut lease = seen.unwrap_or_else(|| Lease { metadata: metadata(), spec: None });
        let (now, was_held) = (Some(MicroTime(Time::now().0)), self.holds(&lease));
        let old = lease.spec.take().unwrap_or_default();
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.context.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            acquire_time: if was_held { old.acquire_time } else { now.clone() },
            lease_transitions: Some(old.lease_transitions.map_or(0, |count| count.saturating_add((!was_held).into()))),
            renew_time: now,
            ..Default::default()
        });
        match lease.resource_version() {
            Some(_) => self.api.replace(&self.name, &Default::default(), &lease).await,
            None => self.api.create(&Default::default(), &lease).await,
        }
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
