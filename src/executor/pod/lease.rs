//! The Lease by which the controller knows that this executor is alive, and whether it takes Runs.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use kube::Api;
use kube::api::{ObjectMeta, PostParams};

use super::{Pauses, Pod};
use crate::api::{Time, names};
use crate::clients::kubernetes::{code, explain, timed};

const DURATION: Duration = Duration::from_secs(20);
const RENEW_EVERY: Duration = Duration::from_secs(4);

impl Pod {
    /// Creates the Lease and renews it. Returns if it is deleted, which means that the Runs are no longer this pod's.
    ///
    /// If it cannot be renewed in time, the pod drains. Effects in flight need not be cut off for safety: a Run's next
    /// owner fences the journal, and no effect starts without an append.
    pub(super) async fn hold_lease(&self) {
        let (api, params) =
            (Api::<Lease>::namespaced(self.client.clone(), &self.args.namespace), PostParams::default());
        let (mut version, mut renewed, mut pauses) = (None, None::<Instant>, Pauses::default());
        loop {
            let (began, draining) = (Instant::now(), self.drain.is_cancelled());
            let lease = self.lease(version.clone(), draining);
            let written = match version {
                None => timed(api.create(&params, &lease)).await,
                Some(_) => timed(api.replace(&self.args.name, &params, &lease)).await,
            };
            // A write whose reply was lost has moved the version on.
            let conflict = written.as_ref().is_err_and(|error| code(error) == Some(409));
            match if conflict { timed(api.get(&self.args.name)).await } else { written } {
                Ok(lease) if conflict => version = Some((lease.metadata.uid, lease.metadata.resource_version)),
                Ok(lease) => {
                    version = Some((lease.metadata.uid, lease.metadata.resource_version));
                    (renewed, pauses) = (Some(began), Pauses::default());
                    tokio::select! {
                        () = tokio::time::sleep(RENEW_EVERY) => {}
                        () = self.drain.cancelled(), if !draining => {}
                    }
                }
                Err(error) if code(&error) == Some(404) => return,
                Err(error) => {
                    tracing::warn!(error = explain(&error), "cannot write this pod's Lease");
                    if renewed.is_some_and(|renewed| renewed.elapsed() > DURATION) {
                        self.drain.cancel();
                    }
                    pauses.wait().await;
                }
            }
        }
    }

    /// `stored` is the UID and version of the Lease that is replaced. With a UID, a deleted Lease is not made again.
    fn lease(&self, stored: Option<(Option<String>, Option<String>)>, draining: bool) -> Lease {
        let (name, (uid, resource_version)) = (self.args.name.clone(), stored.unwrap_or_default());
        let owner = OwnerReference {
            api_version: "v1".into(),
            kind: "Pod".into(),
            name: name.clone(),
            uid: self.args.uid.clone(),
            ..Default::default()
        };
        Lease {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                uid,
                resource_version,
                labels: Some([(names::POOL_LABEL.into(), names::label_value(&self.args.pool))].into()),
                owner_references: Some(vec![owner]),
                ..Default::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: (!draining).then_some(name),
                lease_duration_seconds: Some(DURATION.as_secs() as i32),
                renew_time: Some(MicroTime(Time::now().0)),
                ..Default::default()
            }),
        }
    }
}
