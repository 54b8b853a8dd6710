//! The `a2a` node: sends one message, and then follows the task that it started.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::api::nodes::A2a;
use crate::api::{self, Fault, FaultKind, Text, Time};
use crate::clients::a2a::{Agent, Message, State, Task};
use crate::clients::{CallError, Reply};
use crate::nodes::{Context, Effect, EffectError, Execute, Output, Stop};

/// Most tasks are short. For this long a task is looked at often, all in one effect, which costs one journal entry.
const EAGERNESS: Duration = Duration::from_secs(4);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How long a task may take if the node has no `timeout`.
const LONGEST_TASK: api::Duration = api::Duration::seconds(24 * 3_600);
/// A task outlives an outage of this many looks in a row, each with its own retries.
const MOST_MISSES: u32 = 10;
/// How long an agent is given to hear that its task is no longer wanted.
const FAREWELL: Duration = Duration::from_secs(2);

/// The answer is noticed at most a quarter later than it was ready.
fn pause_after(waited: Duration) -> Duration {
    (waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

impl Execute for A2a {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let optional = |source: &Option<Text>| source.as_ref().map(|source| cx.text(source)).transpose();
        let message = Message {
            id: cx.host.idempotency_key("send"),
            text: cx.text_or_input(self.message.as_ref())?,
            data: self.data.as_ref().map(|data| cx.json(data)).transpose()?,
            context_id: optional(&self.context_id)?,
            task_id: optional(&self.task_id)?,
        };
        let request = format!("a message to {}", self.connection);
        let send = || async { self.agent(cx).await?.send(&message).await };
        let mut reply = cx.effect(Effect { key: "send", request: &request, repeatable: false }, send).await?;
        let Task { id, context_id, state } = Task::of(&reply);
        cx.extra("taskId", id.as_str());
        cx.extra("contextId", context_id);
        if state == State::Working {
            reply = self.follow(cx, &id).await?;
        }
        match Task::of(&reply).state {
            State::Stopped(how) => {
                Err(Fault::failed(format!("the task of Connection `{}` {how}", self.connection)).into())
            }
            _ => Ok(Output::success(reply.value)),
        }
    }
}

impl A2a {
    async fn agent(&self, cx: &Context<'_>) -> Result<Agent, Fault> {
        Agent::named(&cx.services.clients, &*cx.services.catalog, &self.connection).await
    }

    /// Gives the reply in which the task is no longer working.
    async fn follow(&self, cx: &Context<'_>, task: &str) -> Result<Reply, Stop> {
        let ended = self.poll(cx, task).await;
        if matches!(ended, Err(Stop::Cancelled | Stop::Fault(Fault { kind: FaultKind::Timeout, .. }, _))) {
            // This is no effect, because none may start in a Run that is ending. Repeating it does no harm.
            timeout(FAREWELL, async { self.agent(cx).await?.cancel(task).await }).await.ok();
        }
        ended
    }

    async fn poll(&self, cx: &Context<'_>, task: &str) -> Result<Reply, Stop> {
        let request = format!("a look at task {task} of {}", self.connection);
        // Time is counted in pauses and not read from a clock, so that a resumed Run takes the same steps.
        let (mut waited, mut misses, mut look) = (Duration::ZERO, 0, 0);
        while waited < LONGEST_TASK.0 || cx.config().timeout.is_some() {
            look += 1;
            let is_eager = look == 1 && self.poll_interval.is_none();
            let pause = self.poll_interval.map_or_else(|| pause_after(waited), |interval| interval.0);
            if !is_eager {
                cx.host.wait(&format!("pause{look}"), Time::now() + pause).await?;
            }
            waited = waited.saturating_add(if is_eager { EAGERNESS } else { pause });
            let effect = Effect { key: &format!("look{look}"), request: &request, repeatable: true };
            match cx.effect(effect, || self.look(cx, task, if is_eager { EAGERNESS } else { Duration::ZERO })).await {
                Ok(reply) if Task::of(&reply).state != State::Working => return Ok(reply),
                Ok(_) => misses = 0,
                Err(EffectError { stop: Stop::Fault(fault, _), .. })
                    if may_pass(&fault) && misses + 1 < MOST_MISSES =>
                {
                    misses += 1;
                }
                Err(error) => return Err(error.stop.within(format!("task {task}"))),
            }
        }
        let message = format!("task {task} did not end within {LONGEST_TASK}; a `timeout` on the node allows longer");
        Err(Fault::new(FaultKind::Timeout, message).into())
    }

    /// Looks at the task until it is no longer working, or `patience` is spent.
    async fn look(&self, cx: &Context<'_>, task: &str, patience: Duration) -> Result<Reply, CallError> {
        let (agent, began) = (self.agent(cx).await?, Instant::now());
        loop {
            let reply = agent.get(task).await?;
            if Task::of(&reply).state != State::Working || began.elapsed() >= patience {
                return Ok(reply);
            }
            sleep(pause_after(began.elapsed())).await;
        }
    }
}

/// A look is `interrupted` only in a node that says `idempotent: false`, and the next look does as well.
fn may_pass(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::Unavailable | FaultKind::Timeout | FaultKind::Interrupted)
}
