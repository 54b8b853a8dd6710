//! The parent's side: a few workers, started when they are needed.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::limits::{OUT_OF_MEMORY, OUT_OF_TIME, allowance};
use super::process::Process;
use super::protocol::{Failure, Frame, MAX_REQUEST, Reply, Request, Task};
use crate::script::expression::Wanted;
use crate::script::{Error, Expression, Scope};

/// The CPU time of an expression.
const TIME: Duration = Duration::from_secs(2);
/// How many times its CPU time a task may take by the clock, on however busy a machine.
const PATIENCE: u32 = 30;
/// More JSON than this is written and read off the runtime's threads, where it would hold up other Runs.
const LARGE: usize = 256 << 10;

/// The worker processes of one executor. Clones share them, and they end with the last clone.
#[derive(Clone)]
pub struct Workers(Arc<Pool>);

struct Pool {
    program: PathBuf,
    /// One for each worker that may be busy.
    permits: Semaphore,
    /// One for each worker that may be busy with a program or a file. The rest are kept for expressions.
    long: Semaphore,
    /// The last one to be used is on top, since it may still be awake.
    idle: Mutex<Vec<Process>>,
}

impl Workers {
    /// Workers that run `program`, which must be this binary. None is started yet.
    pub fn new(program: PathBuf) -> Self {
        // More than there are cores, so that a few endless expressions leave room for the rest.
        let size = std::thread::available_parallelism().map_or(1, usize::from).saturating_mul(2).clamp(4, 8);
        Self(Arc::new(Pool {
            program,
            permits: Semaphore::new(size),
            long: Semaphore::new(size / 2),
            idle: Mutex::default(),
        }))
    }

    /// Starts a worker, if none is idle, without waiting for it. A failure is left for the first evaluation to report.
    pub fn warm(&self) {
        let mut idle = self.0.idle.lock();
        if idle.is_empty() && self.0.permits.available_permits() > 0 {
            idle.extend(Process::start(&self.0.program));
        }
    }

    /// Gives an expression's value. Dropping the future ends the evaluation.
    pub async fn evaluate(&self, expression: &Expression, scope: &Scope) -> Result<Arc<Value>, Error> {
        self.python(expression, scope, Wanted::Value).await.map(Arc::new)
    }

    /// Tells whether an expression is true, by Python's rules. Its value need not be JSON.
    pub async fn test(&self, expression: &Expression, scope: &Scope) -> Result<bool, Error> {
        Ok(self.python(expression, scope, Wanted::Truth).await? == Value::Bool(true))
    }

    async fn python(&self, expression: &Expression, scope: &Scope, wanted: Wanted) -> Result<Value, Error> {
        // Taken first, so that evaluations that wait do not each hold a copy of their data.
        let _permit = self.0.permits.acquire().await.map_err(broken)?;
        let request = match evaluation(expression, scope, wanted, LARGE) {
            Ok(request) => request,
            Err(_) => {
                let (expression, scope) = (expression.clone(), scope.clone());
                let encode = move || evaluation(&expression, &scope, wanted, MAX_REQUEST);
                let request = tokio::task::spawn_blocking(encode).await.map_err(broken)?;
                request.map_err(|_| Error::new("the expression reads more than 256 MiB of data"))?
            }
        };
        match self.exchange(&request, TIME).await? {
            (Reply { failure: Some(failure), .. }, _) => Err(expression.explain(failure, scope)),
            (_, frame) => parse(frame).await,
        }
    }

    /// Waits until a task that can take long may begin.
    pub(super) async fn long_permits(&self) -> Result<[SemaphorePermit<'_>; 2], Error> {
        Ok([self.0.long.acquire().await.map_err(broken)?, self.0.permits.acquire().await.map_err(broken)?])
    }

    /// Has a worker answer a request, under a permit that the caller holds.
    ///
    /// The future owns the worker until its whole reply is in, so dropping it midway ends the worker.
    pub(super) async fn exchange(&self, request: &Frame, time: Duration) -> Result<(Reply, Frame), Error> {
        let patience = allowance(time, request.body().len()) * PATIENCE;
        let mut reused = self.0.idle.lock().pop();
        let failure = loop {
            let is_reused = reused.is_some();
            let mut worker = reused.take().map_or_else(|| self.start(), Ok)?;
            let Ok(exchanged) = tokio::time::timeout(patience, worker.exchange(request)).await else {
                break Failure::OutOfTime(time);
            };
            if let Ok(frame) = exchanged {
                let reply: Reply = frame.head().map_err(broken)?;
                if !reply.spent {
                    self.0.idle.lock().push(worker);
                }
                return Ok((reply, frame));
            }
            match worker.end().await {
                Some(status) if status.signal() == Some(OUT_OF_TIME) => break Failure::OutOfTime(time),
                Some(status) if status.code() == Some(OUT_OF_MEMORY) => break Failure::OutOfMemory,
                // It may have been killed while it was idle. Tasks have no effects, so a new worker can try.
                _ if is_reused => {}
                Some(status) => break Failure::Crashed(status.to_string()),
                None => break Failure::Crashed("it went away".into()),
            }
        };
        Ok((Reply { failure: Some(failure), ..Reply::default() }, Frame::default()))
    }

    fn start(&self) -> Result<Process, Error> {
        let program = &self.0.program;
        Process::start(program)
            .map_err(|error| Error::new(format!("cannot start {} as a Python worker: {error}", program.display())))
    }
}

impl std::fmt::Debug for Workers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Workers").field("program", &self.0.program).finish_non_exhaustive()
    }
}

fn evaluation(expression: &Expression, scope: &Scope, wanted: Wanted, room: usize) -> serde_json::Result<Frame> {
    let request = Request { time: TIME, task: Task::Evaluate { program: expression.program(wanted).into() } };
    Frame::new(&request, room, |body| serde_json::to_writer(body, &expression.variables(scope)))
}

/// Reads the JSON in a reply's body.
pub(super) async fn parse(reply: Frame) -> Result<Value, Error> {
    let is_large = reply.body().len() > LARGE;
    let decode = move || serde_json::from_slice(reply.body()).map_err(broken);
    if is_large { aside(decode).await } else { decode() }
}

/// Does work off the runtime's threads.
pub(super) async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(broken)?
}

pub(super) fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the Python worker failed: {cause}"))
}
