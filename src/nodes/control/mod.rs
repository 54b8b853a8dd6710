//! Nodes that steer a flow.

mod approval;
mod compare;
mod for_each;

use std::sync::Arc;

use serde_json::Value;

pub use approval::Ruling;
pub(super) use compare::{contains, holds};

use super::{Context, Execute, Output, Stop};
use crate::api::nodes::{Condition, End, Merge, Note, Parallel, Router, Start, SubFlow, Wait, While};
use crate::api::{Duration, Fault, FaultKind, Json, SUCCESS, Time};
use crate::script;

impl Execute for Start {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        Ok(Output::success(conform(cx, cx.input().clone(), self.schema.as_ref(), "input")?))
    }
}

impl Execute for End {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        Ok(Output::success(conform(cx, cx.json_or_input(self.value.as_ref())?, self.schema.as_ref(), "output")?))
    }
}

/// The value if it fits the schema. Text that holds JSON which fits is parsed, unless it is a scalar that also fits
/// as text: `12345` stays a postcode.
pub(super) fn conform(
    cx: &Context<'_>,
    value: Arc<Value>,
    schema: Option<&Json>,
    what: &str,
) -> Result<Arc<Value>, Fault> {
    let Some(schema) = schema else { return Ok(value) };
    let schema = cx.schema(schema)?;
    let as_given = schema.check(&value);
    let checked = match value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok()) {
        Some(parsed) if as_given.is_err() => schema.check(&parsed).map(|()| Arc::new(parsed)),
        Some(parsed @ (Value::Object(_) | Value::Array(_))) if schema.check(&parsed).is_ok() => Ok(Arc::new(parsed)),
        _ => as_given.map(|()| value),
    };
    checked.map_err(|error| Fault::failed(format!("the {what} does not fit the schema: {error}")))
}

impl Execute for Note {
    async fn execute(&self, _: &Context<'_>) -> Result<Output, Stop> {
        Err(Fault::failed("a note never runs").into())
    }
}

impl Execute for Condition {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let truth = holds(&self.test, cx).await?;
        Ok(match if truth { &self.true_message } else { &self.false_message } {
            Some(message) => Output::new(truth.to_string(), cx.render(message)?),
            None => cx.pass(truth.to_string()),
        })
    }
}

impl Execute for Router {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let text = script::text(cx.input()).to_lowercase();
        let matching =
            self.routes.iter().find(|route| route.keywords.iter().any(|word| text.contains(&word.to_lowercase())));
        let route = matching.or(self.routes.first().filter(|_| !cx.plan.names(cx.node, FaultKind::Unmatched)));
        let route = route.ok_or_else(|| Fault::new(FaultKind::Unmatched, "the input has no route's keyword"))?;
        Ok(cx.pass(&*route.outcome))
    }
}

impl Execute for Parallel {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let outputs = cx.arrivals.iter().map(|(node, output)| (&*cx.plan.nodes[*node].name, Value::clone(output)));
        Ok(match self.merge {
            Merge::Text => cx.pass(SUCCESS),
            Merge::List => Output::success(outputs.map(|(_, output)| output).collect::<Value>()),
            Merge::Object => Output::success(outputs.collect::<Value>()),
        })
    }
}

impl Execute for While {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        // The condition may read this node's own `iteration`, before the first turn too.
        let mut own = cx.clone();
        let fields = Arc::make_mut(&mut own.scope.nodes).entry(cx.plan.nodes[cx.node].name.clone()).or_default();
        Arc::make_mut(fields).insert("iteration".into(), Arc::new(cx.turns.into()));
        cx.extra("iteration", cx.turns);

        let limit = self.max_iterations.unwrap_or(10);
        let wanted = own.test(&self.condition).await;
        if cx.turns >= limit {
            if matches!(wanted, Ok(true)) {
                cx.warn(format!("stopped at maxIterations, {limit}, with its condition still true"));
            }
        } else if wanted? {
            cx.extra("iteration", cx.turns + 1);
            return Ok(cx.pass(Self::CONTINUE));
        }
        Ok(cx.pass(Self::DONE))
    }
}

impl Execute for SubFlow {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let output = cx.host.flow(&self.kind.named(&self.name), self.pool.as_deref(), cx.input().clone()).await;
        Ok(Output::success(output.map_err(|stop| stop.within(format_args!("Flow `{}`", self.name)))?))
    }
}

impl Execute for Wait {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let until = match &self.r#for {
            Some(length) => cx.text(length)?.trim().parse().map(|Duration(length)| Time::now() + length),
            None => Self::instant(&cx.text_or_input(self.until.as_ref())?),
        };
        cx.host.wait("wait", until.map_err(Fault::failed)?).await?;
        Ok(cx.pass(SUCCESS))
    }
}
