//! The `forEach` node.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};

use crate::api::nodes::ForEach;
use crate::api::{Fault, FaultKind, OnError, Progress, limits};
use crate::nodes::data::list;
use crate::nodes::{Context, Execute, Output, Report, Stop};

impl Execute for ForEach {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let items = list(cx.json_or_input(self.items.as_ref())?).map_err(|fault| Stop::from(fault).within("items"))?;
        let items = items.as_array().map_or(&[][..], Vec::as_slice);
        if items.len() > limits::ITEMS {
            return Err(
                Fault::failed(format!("there are {} items, and the limit is {}", items.len(), limits::ITEMS)).into()
            );
        }

        let call = |index: usize| async move {
            (index, cx.host.call(&index.to_string(), &self.node, Arc::new(items[index].clone())).await)
        };
        let mut waiting = 0..items.len();
        let concurrency = self.concurrency.unwrap_or(10) as usize;
        let mut running: FuturesUnordered<_> = waiting.by_ref().take(concurrency).map(call).collect();
        let mut progress = Progress { total: items.len() as u64, ..Progress::default() };
        let (mut outputs, mut failures, mut stopped) = (vec![None; items.len()], vec![], None);
        cx.host.report(Report::Progress(progress));

        while let Some((index, ending)) = running.next().await {
            match ending.result() {
                Ok(output) => {
                    progress.succeeded += 1;
                    outputs[index] = Some(output);
                }
                Err(Stop::Cancelled) => drop(stopped.get_or_insert(Stop::Cancelled)),
                Err(Stop::Fault(fault, origin)) => {
                    progress.failed += 1;
                    let skips = self.on_item_error == OnError::Skip && fault.kind != FaultKind::OverBudget;
                    let exceeded = self.max_failures.filter(|&most| skips && progress.failed > most.into());
                    failures.push((index, fault.clone()));
                    // After a resume, items that an earlier fault cancelled can be met before that fault.
                    if (!skips || exceeded.is_some()) && !matches!(stopped, Some(Stop::Fault(..))) {
                        let stop = Stop::Fault(fault, origin).within(format_args!("item {index}"));
                        stopped = Some(match exceeded {
                            Some(most) => stop.within(format_args!("more items failed than maxFailures, {most}")),
                            None => stop,
                        });
                        cx.host.halt_callees();
                    }
                }
            }
            cx.host.report(Report::Progress(progress));
            if stopped.is_none() {
                running.extend(waiting.next().map(call));
            }
        }

        failures.sort_by_key(|(index, _)| *index);
        if let Some((index, fault)) = failures.first().filter(|_| stopped.is_none()) {
            cx.warn(format!("{} of {} items failed; the first was item {index}: {fault}", failures.len(), items.len()));
        }
        let describe = |(index, fault): (usize, Fault)| json!({"index": index, "item": items[index], "outcome": fault.kind.name(), "error": fault.message});
        cx.extra("failures", failures.into_iter().map(describe).collect::<Value>());
        stopped.map_or_else(
            || Ok(Output::success(outputs.into_iter().flatten().map(Arc::unwrap_or_clone).collect::<Value>())),
            Err,
        )
    }
}
