//! The `loop` and `critic` nodes, which are one iterator with two ways to judge a turn.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::score::{Request, Review};
use crate::api::nodes::{Critic, Loop, THRESHOLD};
use crate::api::{SUCCESS, names};
use crate::nodes::control::holds;
use crate::nodes::guardrails::quoted;
use crate::nodes::{Context, Ending, Execute, Output, Stop};
use crate::script::text;

/// What follows a turn.
enum Next {
    /// The end, in this outcome.
    End(&'static str),
    /// Another turn, on this input.
    Turn(Arc<Value>),
}

/// Looks at each turn that succeeded.
trait Referee: Send {
    fn after(&mut self, turn: u32, ending: &Ending) -> impl Future<Output = Result<Next, Stop>> + Send;
}

/// Calls `node` until the referee ends it or `limit` turns are over. Gives the last output, and the referee's outcome
/// if there is one.
async fn iterate(
    cx: &Context<'_>,
    node: &str,
    limit: u32,
    mut referee: impl Referee,
) -> Result<(Option<&'static str>, Arc<Value>), Stop> {
    let (mut input, mut output) = (cx.input().clone(), Arc::default());
    for turn in 1..=limit {
        let within = |stop: Stop| stop.within(format_args!("turn {turn}"));
        cx.extra("iterations", turn);
        let ending = cx.host.call(&turn.to_string(), node, input).await;
        output = ending.result().map_err(within)?;
        match referee.after(turn, &ending).await.map_err(within)? {
            Next::End(outcome) => return Ok((Some(outcome), output)),
            Next::Turn(next) => input = next,
        }
    }
    Ok((None, output))
}

struct Until<'a> {
    config: &'a Loop,
    /// The loop's own context, with what its turns have left behind.
    cx: Context<'a>,
    seen: HashSet<String>,
}

impl Referee for Until<'_> {
    async fn after(&mut self, _: u32, ending: &Ending) -> Result<Next, Stop> {
        ending.publish(Arc::from(&*self.config.node), &mut self.cx.scope);
        self.cx.scope.input = ending.output.clone();
        if let Some(until) = &self.config.until
            && holds(until, &self.cx).await.map_err(|fault| Stop::from(fault).within("until"))?
        {
            return Ok(Next::End(Loop::DONE));
        }
        let is_new = self.seen.insert(names::digest(&[&text(&ending.output)], 32));
        Ok(if is_new { Next::Turn(ending.output.clone()) } else { Next::End(Loop::NO_PROGRESS) })
    }
}

impl Execute for Loop {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let until = Until { config: self, cx: cx.clone(), seen: HashSet::new() };
        let (outcome, output) = iterate(cx, &self.node, self.max_iterations.unwrap_or(10), until).await?;
        Ok(Output::new(outcome.unwrap_or(Self::LIMIT_REACHED), output))
    }
}

struct Reviewer<'a> {
    cx: &'a Context<'a>,
    node: &'a str,
    threshold: f64,
}

impl Referee for Reviewer<'_> {
    async fn after(&mut self, turn: u32, ending: &Ending) -> Result<Next, Stop> {
        let (cx, task) = (self.cx, text(self.cx.input()));
        let request = Request { task: &task, work: &ending.output, threshold: self.threshold };
        let Review { score, said } = request.by_node(cx, &format!("review{turn}"), self.node).await?;
        cx.extra("score", score.clone());
        cx.extra("review", Value::clone(&said));
        if request.is_met_by(&score) {
            return Ok(Next::End(SUCCESS));
        }
        let (draft, review) = (quoted("draft", &text(&ending.output)), quoted("review", &text(&said)));
        let again = format!(
            "{task}\n\nYour last draft:\n{draft}\n\nIts review:\n{review}\n\n\
             Write a better draft that answers the review. Give only the new draft."
        );
        Ok(Next::Turn(Arc::new(again.into())))
    }
}

impl Execute for Critic {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let (threshold, limit) = (self.threshold.unwrap_or(THRESHOLD), self.max_iterations.unwrap_or(3));
        let (outcome, draft) =
            iterate(cx, &self.writer, limit, Reviewer { cx, node: &self.reviewer, threshold }).await?;
        if outcome.is_none() {
            cx.warn(format!("stopped at maxIterations, {limit}, with the score still under {threshold}"));
        }
        Ok(Output::success(draft))
    }
}
