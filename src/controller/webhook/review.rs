//! Judges one object. Only its own mistakes refuse it, never what is missing or wrong elsewhere, so that a folder can be
//! applied in any order.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{ConnectionSpec, ExecutorPoolSpec, FlowSpec, Kind, ModelSpec, ObjectRef, Run};
use crate::clients::kubernetes::ApiCatalog;
use crate::clients::{Catalog, CatalogError, Object};
use crate::controller::Context;
use crate::controller::watch::Raw;
use crate::executor::{Plans, Unresolved, admit, check_flow};
use crate::graph::{self, Problem};

/// An AdmissionReview, with objects that can be read whatever they hold.
#[derive(Deserialize)]
pub struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    kind: GroupVersionKind,
    #[serde(default)]
    namespace: String,
    object: Raw<()>,
    old_object: Option<Raw<()>>,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    kind: Kind,
}

#[derive(Debug, Default, PartialEq)]
struct Findings {
    errors: Vec<String>,
    warnings: Vec<String>,
}

/// Only the Flows of a catalog. Nothing else can make an object wrong, and nobody should learn here which Secrets exist.
struct Flows<C>(C);

#[async_trait]
impl<C: Catalog> Catalog for Flows<C> {
    async fn get(&self, object: &ObjectRef) -> Result<Option<Arc<Object>>, CatalogError> {
        if object.kind.is_flow() { self.0.get(object).await } else { Ok(None) }
    }
}

impl Review {
    /// The AdmissionReview that answers this one.
    pub async fn answer(self, context: &Context) -> Value {
        let request = self.request;
        let catalog = Flows(ApiCatalog::new(context.client.clone(), &request.namespace));
        let Findings { errors, warnings } = request.judge(&catalog, &context.plans).await;
        context.metrics.reviewed(request.kind.kind, errors.is_empty());
        let mut response = json!({"uid": request.uid, "allowed": errors.is_empty(), "warnings": warnings});
        if !errors.is_empty() {
            let (kind, name) = (request.kind.kind, request.object.metadata.name.unwrap_or_default());
            let message = format!("{} is invalid:\n{}", ObjectRef { kind, name }, errors.join("\n"));
            response["status"] = json!({"code": 400, "message": message});
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

impl Request {
    async fn judge(&self, catalog: &dyn Catalog, plans: &Plans) -> Findings {
        // An object that got in broken can still be labelled, or lose a finalizer.
        if self.old_object.as_ref().is_some_and(|old| old.has_spec_of(&self.object)) {
            return Findings::default();
        }
        let (object, mut warnings) = (&self.object, Vec::new());
        let errors = match self.kind.kind {
            Kind::Flow | Kind::ClusterFlow => self.flow(catalog, plans, &mut warnings).await,
            kind @ (Kind::Schedule | Kind::ClusterSchedule) => {
                crate::controller::schedules::check(object, kind == Kind::ClusterSchedule).map(|_| Vec::new())
            }
            Kind::Run => self.run(catalog, plans, &mut warnings).await,
            Kind::Skill => object.spec().map(|skill| graph::check_skill(&skill).0.result().err().into_iter().collect()),
            Kind::Model => object.spec().map(|model: ModelSpec| model.problems()),
            Kind::Trigger => object.spec().and_then(crate::trigger::Hook::compile).map(|hook| {
                warnings.extend(hook.spec.run.flow.iter().flat_map(advice));
                Vec::new()
            }),
            Kind::Connection => object.spec().map(|connection: ConnectionSpec| connection.problems()),
            Kind::ExecutorPool => object.spec().map(|pool: ExecutorPoolSpec| pool.problems()),
            Kind::Secret | Kind::ConfigMap | Kind::Approval => Ok(Vec::new()),
        };
        Findings { errors: errors.unwrap_or_else(|unreadable| vec![unreadable]), warnings }
    }

    async fn flow(
        &self,
        catalog: &dyn Catalog,
        plans: &Plans,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<String>, String> {
        let (spec, name) = (self.object.spec()?, self.object.metadata.name.as_deref().unwrap_or_default());
        let name = ObjectRef::new(self.kind.kind, name);
        warnings.extend(advice(&spec));
        Ok(match check_flow(catalog, plans, &name, &spec).await {
            Err(Unresolved::Broken(objects, problems)) if objects.contains(&name) => vec![problems],
            _ => Vec::new(),
        })
    }

    async fn run(
        &self,
        catalog: &dyn Catalog,
        plans: &Plans,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<String>, String> {
        let run = Run { metadata: self.object.metadata.clone(), spec: self.object.spec()?, status: None };
        warnings.extend(run.spec.flow.iter().flat_map(advice));
        Ok(match admit(catalog, plans, &run).await {
            Err(Unresolved::Invalid(problems)) => vec![problems],
            _ => Vec::new(),
        })
    }
}

/// A Flow's warnings, each on one line, as an HTTP header needs.
fn advice(flow: &FlowSpec) -> Vec<String> {
    let warnings = graph::compile(flow).problems.into_iter().filter(|problem| !problem.is_error());
    warnings.map(|problem: Problem| problem.to_string().replace(char::is_control, " ")).collect()
}
