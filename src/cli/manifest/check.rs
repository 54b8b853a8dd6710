//! The checks of one object, and those that span several.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::schema::{Checker, Finding, join};
use super::{Files, Manifests};
use crate::api::{
    API_VERSION, ConnectionSpec, Definition, ExecutorPoolSpec, FlowSpec, KINDS, Kind, ModelSpec, ObjectRef, RunSpec,
    ScheduleSpec, Spread,
};
use crate::cli::{generate, input};
use crate::executor::{self, Plans, Unresolved};
use crate::graph::{self, did_you_mean};

const TOP: &[&str] = &["apiVersion", "kind", "metadata", "spec", "status"];
const METADATA: &[&str] = &["name", "generateName", "namespace", "labels", "annotations"];
/// The rest of `metadata`, which is found in what `kubectl get` printed.
const SERVER_METADATA: &[&str] = &[
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// The schema of each kind's spec, loaded when it is first needed.
#[derive(Default)]
pub struct Schemas(HashMap<&'static str, JSONSchemaProps>);

impl Schemas {
    /// Deriving a schema takes longer than running a small flow, so a release reads the generated copy. A debug build
    /// derives it, so that a changed type works before `weir generate` has run.
    fn spec(&mut self, kind: &str) -> Option<&JSONSchemaProps> {
        let (kind, define) = KINDS.iter().find(|(name, _)| *name == kind)?;
        let load =
            || if cfg!(debug_assertions) { derived(*define) } else { generated(kind).or_else(|| derived(*define)) };
        Some(self.0.entry(kind).or_insert_with(|| load().unwrap_or_default()))
    }
}

pub(super) fn derived(define: Definition) -> Option<JSONSchemaProps> {
    serde_json::from_value(generate::spec_schema(define)).ok()
}

pub(super) fn generated(kind: &str) -> Option<JSONSchemaProps> {
    let schemas: HashMap<&str, &RawValue> = serde_json::from_str(include_str!("schemas.json")).ok()?;
    serde_json::from_str(schemas.get(kind)?.get()).ok()
}

/// An object after its checks.
pub struct Checked {
    /// The object, if its kind is known.
    pub value: Option<Value>,
    /// The graph that it holds, if nothing is wrong with the object.
    pub flow: Option<Arc<FlowSpec>>,
    pub findings: Vec<Finding>,
}

/// Checks a document, unless it is none of Weir's business. One in a `named` file must at least be some object.
pub fn object(mut value: Value, named: bool, schemas: &mut Schemas) -> Option<Checked> {
    let mut checker = Checker::default();
    let text = |field: &str| value[field].as_str().map(String::from);
    let (version, kind) = (text("apiVersion"), text("kind"));
    let schema = kind.as_deref().and_then(|kind| schemas.spec(kind));
    let group = version.as_deref().unwrap_or_default().split('/').next().unwrap_or_default();
    let mut flow = None;
    let known = match (version.as_deref(), kind.as_deref(), schema) {
        (Some("v1"), Some("Secret"), _) => {
            secret(&mut value, &mut checker);
            true
        }
        (Some("v1"), Some("ConfigMap"), _) if value["metadata"]["name"].is_string() => true,
        (Some(API_VERSION), Some(kind), None) => {
            let hint = did_you_mean(kind, KINDS.iter().map(|(name, _)| *name));
            checker.report("kind", format!("Weir has no kind `{kind}`{hint}"), true, false);
            false
        }
        (version, Some(kind), Some(schema)) if matches!(group, "" | "v1") || group.contains("weir") => {
            if version != Some(API_VERSION) {
                checker.report("apiVersion", format!("a {kind} needs `apiVersion: {API_VERSION}`"), true, false);
            }
            envelope(&mut value, schema, &mut checker);
            flow = spec(kind, &value["spec"], &mut checker);
            true
        }
        (Some(_), Some(_), _) => return None,
        _ if value.is_null() || !(named || group.contains("weir")) => return None,
        _ => {
            checker.report(
                "",
                "a manifest is a map with `apiVersion`, `kind`, `metadata` and `spec`".into(),
                true,
                true,
            );
            false
        }
    };
    let sound = !checker.findings.iter().any(|finding| finding.is_error);
    Some(Checked { value: known.then_some(value), flow: flow.filter(|_| sound), findings: checker.findings })
}

fn envelope(value: &mut Value, schema: &JSONSchemaProps, checker: &mut Checker) {
    let keys = |value: &Value| value.as_object().into_iter().flat_map(Map::keys).cloned().collect::<Vec<_>>();
    for key in keys(value).iter().filter(|key| !TOP.contains(&key.as_str())) {
        checker.unknown("", key, TOP);
    }
    for key in keys(&value["metadata"]) {
        if !METADATA.contains(&key.as_str()) && !SERVER_METADATA.contains(&key.as_str()) {
            checker.unknown("metadata", &key, METADATA);
        }
    }
    match read::<Option<ObjectMeta>>("metadata", &value["metadata"], checker).map(Option::unwrap_or_default) {
        Some(ObjectMeta { name: Some(name), .. }) => {
            if let Err(rule) = input::name(&name) {
                checker.report("metadata.name", format!("`{name}` is not valid: {rule}"), true, false);
            }
        }
        Some(ObjectMeta { name: None, generate_name: None, .. }) => {
            checker.report("metadata", "this object needs `metadata.name`".into(), true, true);
        }
        _ => {}
    }
    checker.check("spec", &mut value["spec"], schema);
}

/// Runs the checks that a schema cannot express, and gives the graph that the spec holds.
fn spec(kind: &str, spec: &Value, checker: &mut Checker) -> Option<Arc<FlowSpec>> {
    let (problems, flow) = match kind {
        "Flow" | "ClusterFlow" => (vec![], read("spec", spec, checker)),
        "Schedule" | "ClusterSchedule" => {
            let schedule = read::<ScheduleSpec>("spec", spec, checker)?;
            let spread = if kind == "Schedule" { None } else { read::<Spread>("spec", spec, checker) };
            let selector = spread.and_then(|spread| spread.selector().err());
            (schedule.problems().into_iter().chain(selector).collect(), schedule.run.flow)
        }
        "Run" => read::<RunSpec>("spec", spec, checker).map(|run| (run.problems(), run.flow))?,
        "Model" => (read::<ModelSpec>("spec", spec, checker)?.problems(), None),
        "Connection" => (read::<ConnectionSpec>("spec", spec, checker)?.problems(), None),
        "ExecutorPool" => (read::<ExecutorPoolSpec>("spec", spec, checker)?.problems(), None),
        "Skill" | "Trigger" => {
            let problems = match kind {
                "Skill" => graph::check_skill(&read("spec", spec, checker)?).0.problems,
                _ => crate::trigger::check(&read("spec", spec, checker)?),
            };
            for problem in problems {
                let (path, is_error) = (join("spec", &problem.path), problem.is_error());
                checker.report_if_written(&path, problem.message, is_error);
            }
            return None;
        }
        _ => return None,
    };
    for problem in problems {
        let field = problem.split_once(": ").map(|(field, _)| field).filter(|field| !field.contains(' '));
        checker.report_if_written(&field.map_or("spec".into(), |field| join("spec", field)), problem, true);
    }
    let compiled = graph::compile(&flow?);
    for problem in compiled.problems {
        let (path, is_error) = (join(flow_path(kind), &problem.path), problem.is_error());
        checker.report_if_written(&path, problem.message, is_error);
    }
    compiled.plan.map(|plan| plan.spec.clone())
}

fn flow_path(kind: &str) -> &'static str {
    match kind {
        "Run" => "spec.flow",
        "Schedule" | "ClusterSchedule" => "spec.run.flow",
        _ => "spec",
    }
}

fn read<T: DeserializeOwned>(path: &str, value: &Value, checker: &mut Checker) -> Option<T> {
    let report = |error: serde_path_to_error::Error<_>| {
        let inner = error.path().to_string().replace('[', ".").replace(']', "");
        let path = join(path, inner.trim_matches('.'));
        checker.report(&path, format!("{}: {}", path.trim_end_matches('.'), error.inner()), true, false);
    };
    serde_path_to_error::deserialize(value).map_err(report).ok()
}

/// Folds `stringData` into `data`, as the API server does. No message here may quote a value.
fn secret(value: &mut Value, checker: &mut Checker) {
    let mut data = Map::new();
    for field in ["data", "stringData"] {
        let entries = match value[field].take() {
            Value::Object(entries) => entries,
            Value::Null => continue,
            _ => {
                checker.report(field, format!("a Secret's `{field}` is a map of keys to text"), true, true);
                continue;
            }
        };
        for (key, entry) in entries {
            let bytes = match (field, entry) {
                (_, Value::Null) => Ok(vec![]),
                ("data", Value::String(text)) => BASE64_STANDARD
                    .decode(text.replace(['\n', '\r'], ""))
                    .map_err(|_| "is not base64; plain text goes under `stringData`"),
                (_, Value::String(text)) => Ok(text.into_bytes()),
                _ => Err("is not text; put quotes around it"),
            };
            match bytes {
                Ok(bytes) => drop(data.insert(key, BASE64_STANDARD.encode(bytes).into())),
                Err(why) => checker.report(&join(field, &key), format!("this value of a Secret {why}"), true, false),
            }
        }
    }
    value["data"] = data.into();
}

/// Finds recursion and too deep nesting. An object that is absent may exist in the cluster, so that is no error.
pub async fn across_flows(manifests: &mut Manifests) {
    let (mut namespaces, mut told) = (HashMap::new(), HashSet::new());
    for manifest in &manifests.objects {
        // Only a call can add anything to what the graph's own checks have found.
        let Some(flow) = &manifest.flow else { continue };
        let Some(caller) = flow.nodes.iter().position(|node| node.types.flow.is_some()) else { continue };
        let (files, plans) = namespaces
            .entry(&manifest.namespace)
            .or_insert_with(|| (Files::sound_flows(manifests, manifest.namespace.as_deref()), Plans::default()));
        let itself =
            manifest.flow_kind().map_or(ObjectRef::new(Kind::Run, &manifest.name), |kind| kind.named(&manifest.name));
        if let Err(Unresolved::Broken(_, message)) = executor::check_flow(files, plans, &itself, flow).await
            && told.insert(message.clone())
        {
            let path = format!("{}.nodes.{caller}.flow.name", flow_path(&manifest.kind));
            manifests.diagnostics.add(&manifest.site.context, manifest.site.remark(&path, false, true, message));
        }
    }
}
