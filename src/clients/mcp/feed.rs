//! The older SSE transport: one long stream brings the answers to requests that are posted elsewhere.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use http::Method;
use parking_lot::Mutex;
use serde_json::Value;
use sse_stream::Sse;
use tokio::sync::oneshot;
use tokio::time::{Instant, interval};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::session::{Channel, EVENT_STREAM, cut_short, is_stream, messages};
use crate::api::Fault;
use crate::clients::http::{Endpoint, Request};
use crate::clients::{CallError, jsonrpc};

/// A stream that no call has used for this long is closed.
const LONGEST_REST: Duration = Duration::from_secs(600);

/// An open stream. Dropping it closes it.
pub struct Feed {
    inbox: Arc<Mutex<Inbox>>,
    _reader: AbortOnDropHandle<()>,
}

struct Inbox {
    /// Nothing once the stream is over.
    waiting: Option<HashMap<u64, oneshot::Sender<Value>>>,
    used: Instant,
    retired: bool,
}

impl Feed {
    /// Opens the stream, and gives the channel that its first event names.
    pub async fn open(endpoint: &Endpoint, url: Url) -> Result<(Self, Channel), CallError> {
        let request = Request::new(Method::GET, url).header("accept", EVENT_STREAM)?;
        let response = jsonrpc::accepted(endpoint.send(request).await?).await?;
        if !is_stream(&response) {
            return Err(Fault::failed("the answer is not a stream of events").into());
        }
        let base = response.url().clone();
        let mut events = Box::pin(response.endless().events());
        let named = loop {
            let event = events.try_next().await?.ok_or_else(cut_short)?;
            if event.event.as_deref() == Some("endpoint") {
                break event.data.unwrap_or_default();
            }
        };
        let url =
            base.join(named.trim()).map_err(|error| Fault::failed(format!("its `endpoint` is no URL: {error}")))?;
        let channel = Channel::new(url);
        let inbox = Arc::new(Mutex::new(Inbox { waiting: Some(HashMap::new()), used: Instant::now(), retired: false }));
        let reader = tokio::spawn(read(events, inbox.clone(), endpoint.beside(&channel.url)?, channel.clone()));
        Ok((Self { inbox, _reader: AbortOnDropHandle::new(reader) }, channel))
    }

    pub fn is_open(&self) -> bool {
        let inbox = self.inbox.lock();
        inbox.waiting.is_some() && !inbox.retired
    }

    /// Has later requests open another stream. Those that wait on this one go on waiting.
    pub fn retire(&self) {
        self.inbox.lock().retired = true;
    }

    /// Where the answer to a request will arrive. It is to be asked for before the request is sent.
    pub fn expect(&self, request: &Value) -> Result<oneshot::Receiver<Value>, CallError> {
        let (sender, receiver) = oneshot::channel();
        let mut inbox = self.inbox.lock();
        inbox.used = Instant::now();
        let waiting = inbox.waiting.as_mut().ok_or_else(|| jsonrpc::unsent(cut_short()))?;
        waiting.extend(request["id"].as_u64().map(|id| (id, sender)));
        Ok(receiver)
    }
}

async fn read(
    mut events: impl Stream<Item = Result<Sse, CallError>> + Unpin,
    inbox: Arc<Mutex<Inbox>>,
    endpoint: Endpoint,
    channel: Channel,
) {
    let mut sweeps = interval(LONGEST_REST / 10);
    loop {
        tokio::select! {
            event = events.next() => {
                let Some(Ok(event)) = event else { break };
                for message in messages(&event).unwrap_or_default() {
                    if message.get("method").is_some() {
                        channel.respond(&endpoint, &message).await;
                    } else if let Some(sender) = inbox.lock().take(&message["id"]) {
                        sender.send(message).ok();
                    }
                }
            }
            _ = sweeps.tick() => if inbox.lock().is_deserted() { break },
        }
    }
    inbox.lock().waiting = None;
}

impl Inbox {
    fn take(&mut self, id: &Value) -> Option<oneshot::Sender<Value>> {
        self.waiting.as_mut()?.remove(&id.as_u64()?)
    }

    fn is_deserted(&mut self) -> bool {
        let Some(waiting) = &mut self.waiting else { return true };
        waiting.retain(|_, sender| !sender.is_closed());
        waiting.is_empty() && self.used.elapsed() > LONGEST_REST
    }
}
