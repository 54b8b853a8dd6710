//! Agrees on a revision and a transport with a server, and carries requests over them.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http::Method;
use serde_json::{Value, json};
use sse_stream::Sse;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use url::Url;

use super::feed::Feed;
use crate::api::{Fault, FaultKind, McpTransport};
use crate::clients::content::items;
use crate::clients::http::{Endpoint, Request, Response};
use crate::clients::{Again, CallError, jsonrpc};

/// The revision that has no handshake and no session: each request says all that the server needs to know.
const STATELESS: &str = "2026-07-28";
/// The revisions that begin with `initialize`, newest first.
const STATEFUL: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const UNSUPPORTED_REVISION: i64 = -32022;
const SESSION_HEADER: &str = "mcp-session-id";
pub const EVENT_STREAM: &str = "text/event-stream";

/// How long is spent on what no call waits for.
const COURTESY: Duration = Duration::from_secs(2);
/// The pause before a stream is resumed, unless the server names one, and the least that it may name.
const RESUME_AFTER: Duration = Duration::from_millis(500);
const SOONEST_RESUME: Duration = Duration::from_millis(20);

/// Where messages are posted, and what goes with each.
#[derive(Clone)]
pub struct Channel {
    pub url: Url,
    revision: Option<&'static str>,
    session: Option<String>,
}

impl Channel {
    pub fn new(url: Url) -> Self {
        Self { url, revision: None, session: None }
    }

    fn request(&self, method: Method, accept: &str) -> Result<Request, Fault> {
        let headers = [
            ("accept", Some(accept)),
            ("mcp-protocol-version", self.revision),
            (SESSION_HEADER, self.session.as_deref()),
        ];
        let mut headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        headers.try_fold(Request::new(method, self.url.clone()), |request, (name, value)| request.header(name, value))
    }

    async fn post(
        &self,
        endpoint: &Endpoint,
        message: &Value,
        routing: &[(String, String)],
    ) -> Result<Response, CallError> {
        let mut request = self.request(Method::POST, "application/json, text/event-stream")?.json(message);
        if self.revision == Some(STATELESS) {
            request = request.header("mcp-method", message["method"].as_str().unwrap_or_default())?;
            request = routing.iter().try_fold(request, |request, (name, value)| request.header(name, value))?;
        }
        jsonrpc::accepted(endpoint.send(request).await?).await
    }

    /// Posts a message that has no answer in its response.
    async fn tell(&self, endpoint: &Endpoint, message: &Value) -> Result<(), CallError> {
        let response = self.post(endpoint, message, &[]).await?;
        drain(response.chunks());
        Ok(())
    }

    /// Answers a server's own request, so that it does not wait. Only `ping` can be granted.
    pub async fn respond(&self, endpoint: &Endpoint, message: &Value) {
        let Some(id) = message.get("id").filter(|_| self.revision != Some(STATELESS)) else { return };
        let answer = if message["method"] == "ping" {
            json!({"jsonrpc": "2.0", "id": id, "result": {}})
        } else {
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": jsonrpc::METHOD_NOT_FOUND, "message": "Method not found"}})
        };
        timeout(COURTESY, self.tell(endpoint, &answer)).await.ok();
    }

    /// Reads the answer to a request from its response, and from the streams that continue that.
    async fn answer(&self, endpoint: &Endpoint, request: &Value, mut response: Response) -> Result<Value, CallError> {
        if !is_stream(&response) {
            return jsonrpc::result(jsonrpc::body(&mut response).await?, response.mask());
        }
        let (mut last_event, mut pause) = (None, RESUME_AFTER);
        loop {
            let mask = response.mask().clone();
            let mut events = Box::pin(response.events());
            let error = loop {
                let event = match events.try_next().await {
                    Ok(Some(event)) => event,
                    Ok(None) => break cut_short(),
                    Err(error) => break error,
                };
                let Some(messages) = messages(&event) else { continue };
                last_event = event.id.or(last_event);
                pause = event.retry.map_or(pause, Duration::from_millis).max(SOONEST_RESUME);
                for message in messages {
                    if message.get("method").is_some() {
                        self.respond(endpoint, &message).await;
                    } else if message["id"] == request["id"] || message["id"].is_null() && message["error"].is_object()
                    {
                        drain(events);
                        return jsonrpc::result(message, &mask);
                    }
                }
            };
            let resumable = error.again != Again::Never && self.revision != Some(STATELESS);
            let Some(last_event) = last_event.as_deref().filter(|_| resumable) else { return Err(error) };
            sleep(pause).await;
            let resume = self.request(Method::GET, EVENT_STREAM)?.header("last-event-id", last_event)?;
            // However this fails, the server did get the request, which is what the first error says.
            let resumed = endpoint.send(resume).await.ok();
            response = resumed.filter(|resumed| resumed.status().is_success() && is_stream(resumed)).ok_or(error)?;
        }
    }
}

/// What has been agreed with a server. Any number of requests may use it at once.
#[derive(Clone)]
pub struct Session {
    channel: Channel,
    feed: Option<Arc<Feed>>,
}

impl Session {
    /// Tries the newest way to talk first, and then each older one.
    pub async fn open(endpoint: &Endpoint, transport: Option<McpTransport>) -> Result<Self, CallError> {
        let url = endpoint.url("")?;
        let mut refusal = None;
        if transport != Some(McpTransport::Sse) {
            if let Some(session) = Self::discover(endpoint, &url).await? {
                return Ok(session);
            }
            match (Self { channel: Channel::new(url.clone()), feed: None }).initialize(endpoint).await {
                Err(error) if transport.is_none() && matches!(jsonrpc::status(&error), Some(400 | 404 | 405)) => {
                    refusal = Some(error);
                }
                opened => return opened,
            }
        }
        match (Feed::open(endpoint, url).await, refusal) {
            (Ok((feed, channel)), _) => Self { channel, feed: Some(feed.into()) }.initialize(endpoint).await,
            (Err(error), Some(refusal)) if error.fault.kind == FaultKind::Failed => {
                Err(error.context(format!("{refusal}; and with the older SSE transport")))
            }
            (Err(error), _) => Err(error),
        }
    }

    /// A stateless session, if the server speaks that revision. Older servers refuse the question in all manner of
    /// ways, so only a failure to reach the server is an error.
    async fn discover(endpoint: &Endpoint, url: &Url) -> Result<Option<Self>, CallError> {
        let session = Self { channel: Channel { revision: Some(STATELESS), ..Channel::new(url.clone()) }, feed: None };
        let offers = |revisions: &Value| items(revisions).iter().any(|revision| revision == STATELESS);
        let mut answer = session.request(endpoint, "server/discover", json!({}), &[]).await;
        if answer.as_ref().is_err_and(|error| {
            jsonrpc::code(error) == Some(UNSUPPORTED_REVISION) && offers(&error.details["data"]["supported"])
        }) {
            answer = session.request(endpoint, "server/discover", json!({}), &[]).await;
        }
        match answer {
            Ok(found) => Ok(offers(&found["supportedVersions"]).then_some(session)),
            Err(error) if error.again == Again::Always || error.fault.kind == FaultKind::Denied => Err(error),
            Err(_) => Ok(None),
        }
    }

    async fn initialize(mut self, endpoint: &Endpoint) -> Result<Self, CallError> {
        let hello = json!({"protocolVersion": STATEFUL[0], "capabilities": {}, "clientInfo": client_info()});
        let (endpoint, request) = (&endpoint.beside(&self.channel.url)?, jsonrpc::request("initialize", hello));
        let result = if self.feed.is_some() {
            self.exchange(endpoint, &request, &[]).await?
        } else {
            let response = self.channel.post(endpoint, &request, &[]).await?;
            self.channel.session = response.headers().get(SESSION_HEADER).and_then(|id| Some(id.to_str().ok()?.into()));
            self.channel.answer(endpoint, &request, response).await?
        };
        let theirs = &result["protocolVersion"];
        self.channel.revision = Some(STATEFUL.into_iter().find(|ours| theirs == ours).ok_or_else(|| {
            let (theirs, oldest) = (endpoint.mask().excerpt(&theirs.to_string()), STATEFUL[STATEFUL.len() - 1]);
            Fault::failed(format!("the server speaks revision {theirs} of MCP, and not one of {oldest} to {STATELESS}"))
        })?);
        self.channel.tell(endpoint, &jsonrpc::notification("notifications/initialized", json!({}))).await?;
        Ok(self)
    }

    /// Whether it can still carry a request, as far as is known without sending one.
    pub fn is_open(&self) -> bool {
        self.feed.as_deref().is_none_or(Feed::is_open)
    }

    /// Sends a request and gives its result, masked. Dropping the future cancels the request.
    pub async fn request(
        &self,
        endpoint: &Endpoint,
        method: &str,
        mut params: Value,
        routing: &[(String, String)],
    ) -> Result<Value, CallError> {
        if self.channel.revision == Some(STATELESS) {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": STATELESS,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": client_info(),
            });
            // Here closing the response is how a request is cancelled.
            return self.exchange(endpoint, &jsonrpc::request(method, params), routing).await;
        }
        let (endpoint, request) = (&endpoint.beside(&self.channel.url)?, jsonrpc::request(method, params));
        let mut pending = Pending { session: self, endpoint, id: Some(&request["id"]) };
        let result = self.exchange(endpoint, &request, routing).await;
        pending.id = None;
        result
    }

    async fn exchange(
        &self,
        endpoint: &Endpoint,
        request: &Value,
        routing: &[(String, String)],
    ) -> Result<Value, CallError> {
        let expected = self.feed.as_ref().map(|feed| feed.expect(request)).transpose()?;
        let response = self.channel.post(endpoint, request, routing).await?;
        let Some(expected) = expected else { return self.channel.answer(endpoint, request, response).await };
        let mask = response.mask().clone();
        drain(response.chunks());
        jsonrpc::result(expected.await.map_err(|_| cut_short())?, &mask)
    }
}

/// Tells the server to stop working on a request that is dropped before its answer.
struct Pending<'a> {
    session: &'a Session,
    endpoint: &'a Endpoint,
    id: Option<&'a Value>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let (Some(id), Ok(runtime)) = (self.id, Handle::try_current()) else { return };
        let notice = jsonrpc::notification("notifications/cancelled", json!({"requestId": id}));
        let (session, endpoint) = (self.session.clone(), self.endpoint.clone());
        runtime.spawn(async move {
            timeout(COURTESY, session.channel.tell(&endpoint, &notice)).await.ok();
            // The silence may be that of a stream that has died unnoticed, and would swallow every later answer.
            if let Some(feed) = &session.feed {
                let ping = jsonrpc::request("ping", json!({}));
                if !matches!(timeout(COURTESY, session.exchange(&endpoint, &ping, &[])).await, Ok(Ok(_))) {
                    feed.retire();
                }
            }
        });
    }
}

fn client_info() -> Value {
    json!({"name": "weir", "version": env!("CARGO_PKG_VERSION")})
}

/// Reads a body to its end in the background, because only then can its connection serve another request.
fn drain(body: impl futures::Stream<Item: Send> + Send + 'static) {
    tokio::spawn(timeout(COURTESY, body.for_each(|_| async {})));
}

pub fn is_stream(response: &Response) -> bool {
    response.content_type().is_some_and(|kind| kind.essence_str() == EVENT_STREAM)
}

/// The messages in an event, or nothing if it is garbled. Revision 2025-03-26 allows a list of them.
pub fn messages(event: &Sse) -> Option<Vec<Value>> {
    match event.data.as_deref().map(str::trim) {
        None | Some("") => Some(Vec::new()),
        Some(data) => {
            serde_json::from_str(data).ok().map(|data| if let Value::Array(batch) = data { batch } else { vec![data] })
        }
    }
}

pub fn cut_short() -> CallError {
    CallError::new(FaultKind::Unavailable, Again::IfRepeatable, "the server closed its stream before it answered")
}
