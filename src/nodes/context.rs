//! What a node is given, and the helpers that all nodes share.

use std::sync::Arc;

use serde_json::Value;

use super::{Effect, EffectError, Host, Output, Report, Services};
use crate::api::{self, Fault, Json, Text};
use crate::clients::{CallError, Reply};
use crate::graph::{NodeId, Plan, Schema};
use crate::script::{self, Scope};

/// One execution of one node.
#[derive(Clone)]
pub struct Context<'a> {
    /// What makes its work durable.
    pub host: &'a dyn Host,
    /// What it works with.
    pub services: &'a Services,
    /// Its Flow.
    pub plan: &'a Plan,
    /// The node.
    pub node: NodeId,
    /// Its input, and the state and other nodes as they were when it started.
    pub scope: Scope,
    /// Its predecessors' outputs, in edge order. Empty if its input came from elsewhere.
    pub arrivals: &'a [(NodeId, Arc<Value>)],
    /// Of a `while`: the turns that it has begun.
    pub turns: u32,
}

impl<'a> Context<'a> {
    /// The node as it was written.
    pub fn config(&self) -> &'a api::Node {
        self.plan.config(self.node)
    }

    /// The node's input.
    pub fn input(&self) -> &Arc<Value> {
        &self.scope.input
    }

    /// The same context with another value as `input`.
    pub fn with_input(&self, input: Arc<Value>) -> Self {
        let mut other = self.clone();
        other.scope.replace_input(input);
        other
    }

    /// An end in `outcome` that passes the input on.
    pub fn pass(&self, outcome: impl Into<String>) -> Output {
        Output::new(outcome, self.input().clone())
    }

    /// Sets `nodes.NAME.<name>`.
    pub fn extra(&self, name: &'static str, value: impl Into<Value>) {
        self.host.report(Report::Extra(name, Arc::new(value.into())));
    }

    /// Adds a line to the node's `warnings`.
    pub fn warn(&self, warning: impl Into<String>) {
        self.host.report(Report::Warning(warning.into()));
    }

    /// [`Host::effect`], for a closure that gives any future.
    pub async fn effect<F>(&self, effect: Effect<'_>, once: impl Fn() -> F + Sync) -> Result<Reply, EffectError>
    where
        F: Future<Output = Result<Reply, CallError>> + Send,
    {
        self.host.effect(effect, &|| Box::pin(once())).await
    }

    fn template(&self, source: &str) -> Result<Arc<script::Template>, Fault> {
        self.plan.scripts.template(source).map_err(Fault::failed)
    }

    /// Renders a template. One that is exactly one `{{ … }}` keeps its value's type.
    pub fn render(&self, source: &str) -> Result<Arc<Value>, Fault> {
        self.template(source)?.render(&self.scope).map_err(Fault::from)
    }

    /// Renders a template as text.
    pub fn text(&self, source: &str) -> Result<String, Fault> {
        self.template(source)?.render_text(&self.scope).map_err(Fault::from)
    }

    /// Renders a template as text; without one, gives the input as text.
    pub fn text_or_input(&self, source: Option<&Text>) -> Result<String, Fault> {
        source.map_or_else(|| Ok(script::text(self.input()).into_owned()), |source| self.text(source))
    }

    /// Renders a URL or a path, percent-encoding its values. With `base_allowed`, one at its very start is left as it is.
    pub fn url(&self, source: &str, base_allowed: bool) -> Result<String, Fault> {
        self.template(source)?.render_url(&self.scope, base_allowed).map_err(Fault::from)
    }

    /// Builds a value from JSON in which all text, keys aside, is a template.
    pub fn json(&self, json: &Value) -> Result<Arc<Value>, Fault> {
        let inner = |json| self.json(json).map(Arc::unwrap_or_clone);
        Ok(Arc::new(match json {
            Value::String(source) => return self.render(source),
            Value::Array(items) => items.iter().map(inner).collect::<Result<_, _>>()?,
            Value::Object(fields) => Value::Object(
                fields.iter().map(|(key, json)| Ok((key.clone(), inner(json)?))).collect::<Result<_, Fault>>()?,
            ),
            scalar => scalar.clone(),
        }))
    }

    /// Like [`Self::json`]; without `json`, gives the input.
    pub fn json_or_input(&self, json: Option<&Json>) -> Result<Arc<Value>, Fault> {
        json.map_or_else(|| Ok(self.input().clone()), |json| self.json(json))
    }

    /// Evaluates a Python expression.
    pub async fn evaluate(&self, source: &str) -> Result<Arc<Value>, Fault> {
        let expression = self.plan.scripts.expression(source).map_err(Fault::failed)?;
        self.services.workers.evaluate(&expression, &self.scope).await.map_err(Fault::from)
    }

    /// Whether a Python expression is true.
    pub async fn test(&self, source: &str) -> Result<bool, Fault> {
        let expression = self.plan.scripts.expression(source).map_err(Fault::failed)?;
        self.services.workers.test(&expression, &self.scope).await.map_err(Fault::from)
    }

    /// The compiled form of a JSON Schema.
    pub fn schema(&self, source: &Json) -> Result<Arc<Schema>, Fault> {
        self.plan.scripts.schema(source).map_err(Fault::failed)
    }
}
