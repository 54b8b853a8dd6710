//! The parent's side of the tasks that can take long: programs, documents and images.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use super::document::{Document, Format};
use super::pool::{Workers, aside, broken, parse};
use super::protocol::{Failure, Frame, MAX_REQUEST, Request, Task};
use crate::script::{Code, Error, Scope};

/// How much longer than its timeout a program has, so that it can stop by itself and give what it has printed.
const GRACE: Duration = Duration::from_secs(1);
/// The CPU time of a document or an image.
const FILE_TIME: Duration = Duration::from_secs(30);

impl Workers {
    /// Runs a program, and gives what it printed and its `RESULT`. Dropping the future ends it.
    pub async fn run(&self, code: &Code, scope: &Scope, timeout: Duration) -> (String, Result<Arc<Value>, Error>) {
        #[derive(serde::Serialize)]
        struct Input<'a> {
            input: &'a Value,
            state: &'a crate::script::Fields,
        }
        let mut printed = String::new();
        let result = async {
            let _permits = self.long_permits().await?;
            let (code, scope) = (code.clone(), scope.clone());
            let request = aside(move || {
                let request = Request { time: timeout + GRACE, task: Task::Run { source: (*code.0).into(), timeout } };
                let input = Input { input: &scope.input, state: &scope.state };
                Frame::new(&request, MAX_REQUEST, |body| serde_json::to_writer(body, &input))
                    .map_err(|_| Error::new("the input and the state are more than 256 MiB of data"))
            });
            let (reply, frame) = self.exchange(&request.await?, timeout + GRACE).await?;
            printed = reply.aside;
            match reply.failure {
                Some(Failure::OutOfTime(_)) => Err(Error::timeout(Failure::OutOfTime(timeout).to_string())),
                Some(failure) => Err(Error::new(failure.to_string())),
                None => parse(frame).await.map(Arc::new),
            }
        };
        let result = result.await;
        (printed, result)
    }

    /// Gives a document's text. HTML must be UTF-8.
    pub async fn document(&self, format: Format, bytes: Bytes) -> Result<Document, Error> {
        let (warning, frame) = self.file(Task::Document(format), bytes).await?;
        aside(move || Ok(Document { text: String::from_utf8_lossy(frame.body()).into(), warning })).await
    }

    /// Checks an image, and gives `{mediaType, data, width, height}` in a format that every provider takes.
    pub async fn image(&self, bytes: Bytes) -> Result<Value, Error> {
        parse(self.file(Task::Image, bytes).await?.1).await
    }

    async fn file(&self, task: Task<'static>, bytes: Bytes) -> Result<(String, Frame), Error> {
        let _permits = self.long_permits().await?;
        let request = Request { time: FILE_TIME, task };
        let request =
            aside(move || Frame::new(&request, MAX_REQUEST, |mut body| body.write_all(&bytes)).map_err(broken));
        let (reply, frame) = self.exchange(&request.await?, FILE_TIME).await?;
        Err(Error::new(match reply.failure {
            None => return Ok((reply.aside, frame)),
            Some(Failure::OutOfTime(time)) => format!("reading it took longer than the limit of {time:?}"),
            Some(Failure::OutOfMemory) => "reading it needed more memory than the limit".into(),
            Some(Failure::Crashed(how)) => format!("it may be damaged: its reader crashed ({how})"),
            Some(failure) => failure.to_string(),
        }))
    }
}
