//! Kubernetes Events. kube's `Recorder` would scan all recent ones for each new one, and fail for a long name.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::ObjectMeta;
use kube::{Api, Client, Resource};

use super::kubernetes::{explain, timed};
use crate::api::{Time, names};
use crate::script::size::clip;

/// An Event's note may have 1,024 bytes, and clipping adds an ellipsis.
const NOTE_BYTES: usize = 1_020;

/// Something that a person would want to know about an object.
pub struct News<'a> {
    /// Which of Weir's components says so, and in which pod.
    pub reporter: (&'a str, &'a str),
    /// One PascalCase word.
    pub reason: &'a str,
    /// What happened.
    pub message: &'a str,
    /// Whether it is bad.
    pub warning: bool,
}

impl News<'_> {
    /// Records it as an Event of an object of kind `K`, if it can.
    pub async fn record<K: Resource<DynamicType = ()>>(&self, client: &Client, meta: &ObjectMeta) {
        let (namespace, name) =
            (meta.namespace.as_deref().unwrap_or("default"), meta.name.as_deref().unwrap_or_default());
        let event = Event {
            metadata: ObjectMeta {
                name: Some(names::child(name, &[&uuid::Uuid::new_v4().to_string()])),
                ..Default::default()
            },
            regarding: Some(ObjectReference {
                api_version: Some(K::api_version(&()).into()),
                kind: Some(K::kind(&()).into()),
                namespace: meta.namespace.clone(),
                name: meta.name.clone(),
                uid: meta.uid.clone(),
                ..Default::default()
            }),
            type_: Some(if self.warning { "Warning" } else { "Normal" }.into()),
            action: Some("Reconcile".into()),
            reason: Some(self.reason.into()),
            note: Some(clip(self.message, NOTE_BYTES)),
            event_time: Some(MicroTime(Time::now().0)),
            reporting_controller: Some(format!("weir.dev/{}", self.reporter.0)),
            reporting_instance: Some(self.reporter.1.into()),
            ..Default::default()
        };
        let events = Api::<Event>::namespaced(client.clone(), namespace);
        if let Err(error) = timed(events.create(&Default::default(), &event)).await {
            tracing::debug!(namespace, name, error = explain(&error), "cannot record an Event");
        }
    }
}
