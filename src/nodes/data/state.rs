//! The `state` node.

use std::sync::Arc;

use serde_json::Value;

use super::cast::cast;
use crate::api::nodes::{State, StateOperation};
use crate::api::{Fault, SUCCESS};
use crate::graph::did_you_mean;
use crate::nodes::{Change, Context, Execute, Output, Report, Stop};

impl Execute for State {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let key = cx.text(&self.key)?;
        let current = cx.scope.state.get(&key).cloned().ok_or_else(|| {
            Fault::failed(format!("state has no key `{key}`{}", did_you_mean(&key, cx.scope.state.keys().take(100))))
        });
        let change = match self.operation {
            StateOperation::Select => return Ok(Output::success(self.typed(current?)?)),
            StateOperation::Delete => Change::Delete(key),
            StateOperation::Set | StateOperation::Transform => {
                Change::Set(key.clone(), self.new_value(&key, cx).await?)
            }
            StateOperation::Append if current.is_ok_and(|current| !current.is_array()) => {
                return Err(Fault::failed(format!("cannot append to `state.{key}`, which is not a list")).into());
            }
            StateOperation::Append => Change::Append(key.clone(), self.new_value(&key, cx).await?),
        };
        cx.host.report(Report::Change(change));
        Ok(cx.pass(SUCCESS))
    }
}

impl State {
    async fn new_value(&self, key: &str, cx: &Context<'_>) -> Result<Arc<Value>, Fault> {
        self.typed(match self.source(key) {
            Some(source) => cx.evaluate(&source).await?,
            None => cx.json_or_input(self.value.as_ref())?,
        })
    }

    fn typed(&self, value: Arc<Value>) -> Result<Arc<Value>, Fault> {
        match self.r#type {
            Some(to) => cast(value, to),
            None => Ok(value),
        }
    }
}
