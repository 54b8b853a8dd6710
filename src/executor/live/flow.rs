//! Drives one flow: starts what the scheduler makes ready, until nothing is left.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Session;
use super::node::{Entry, Place};
use crate::executor::journal::Id;
use crate::executor::state::Called;
use crate::nodes::Stop;

impl Session<'_> {
    /// Runs the flow `frame` to its end. Once `outer` is cancelled, nothing new starts in it.
    pub async fn drive(
        &self,
        frame: Id,
        outer: &CancellationToken,
        idempotent: Option<bool>,
    ) -> Result<Arc<Value>, Stop> {
        let (plan, mut entries) = {
            let state = self.state.lock();
            let resume = |&id| Entry { node: state.open[&id].ready.node, open: Some(id), ..Entry::default() };
            (state.frames[&frame].plan.clone(), state.frames[&frame].running.iter().map(resume).collect::<Vec<_>>())
        };
        let (halt, exclusive) = (outer.child_token(), tokio::sync::Mutex::new(()));
        let place = Place { session: self, frame, plan: &plan, exclusive: &exclusive, halt: &halt, idempotent };
        let mut running = FuturesUnordered::new();
        loop {
            if let Some(frame) = self.state.lock().frames.get_mut(&frame) {
                if frame.failure.is_some() {
                    halt.cancel();
                }
                entries.extend(
                    std::mem::take(&mut frame.unclaimed).into_iter().map(|node| Entry { node, ..Entry::default() }),
                );
            }
            running.extend(entries.drain(..).map(|entry| place.execute(entry)));
            if running.next().await.is_none() {
                break;
            }
        }

        let (output, failure, alert) = {
            let frame = &self.state.lock().frames[&frame];
            (frame.output.clone(), frame.failure.clone(), frame.alert.clone())
        };
        let Some((failed, ending)) = failure else { return output.ok_or(Stop::Cancelled) };
        let (name, outcome) = (&plan.nodes[failed].name, ending.outcome.name());
        if let Some(node) = plan.on_failure.filter(|_| !matches!(alert, Some(Called::Ended(_)))) {
            let open = if let Some(Called::Open(id)) = alert { Some(id) } else { None };
            let input = Some(Arc::new(json!({"node": name, "outcome": outcome, "error": ending.error})));
            Place { halt: outer, ..place }.execute(Entry { node, open, input, caller: None }).await;
        }
        ending.result().map_err(|stop| match outcome {
            "failed" => stop.within(format_args!("node `{name}` failed")),
            _ => stop.within(format_args!("node `{name}` ended in `{outcome}`")),
        })
    }
}
