//! A scripted HTTP service and model that remembers what it was sent.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::completion::Completion;
use super::{eventually, present, resource, tier};

/// The Secret's value in [`Mock::resources`]. It must reach the mock in a header and appear nowhere else.
pub const CANARY: &str = "canary-7f3a9c1e5b";

/// Who can reach a [`Mock`].
#[derive(Clone, Copy)]
pub enum Reach {
    /// Only this machine.
    Loopback,
    /// This machine and the test cluster's pods.
    Pods,
}

/// A request that a [`Mock`] received.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// The path and query, as sent.
    pub url: String,
    /// Its key in the script.
    pub path: String,
    pub headers: HeaderMap,
    /// Parsed if it was sent as JSON, otherwise text.
    pub body: Value,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// One step of a script. With no fields it is a 200 with the text `ok`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Reply {
    status: Option<u16>,
    headers: BTreeMap<String, Value>,
    #[serde(deserialize_with = "present")]
    json: Option<Value>,
    text: Option<String>,
    /// Send `text` as HTML.
    html: bool,
    /// Repeat `text` this often.
    times: Option<usize>,
    /// Answer `{got: the request's body, key: its x-key header}`.
    echo: bool,
    /// Seconds before the answer.
    delay: f64,
    /// Answer only after [`Mock::release`].
    hold: bool,
    /// Never answer, and wake [`Mock::crash_due`].
    crash: bool,
    /// A model's text.
    say: Option<String>,
    /// A model's tool calls, each `[name, arguments]`.
    tools: Vec<(String, Value)>,
    /// A model's `finish_reason`.
    finish: Option<String>,
}

impl Reply {
    fn list(script: Value) -> Vec<Self> {
        match script {
            Value::Array(replies) => replies.into_iter().flat_map(Self::list).collect(),
            Value::String(text) => vec![Self { say: Some(text), ..Self::default() }],
            reply => vec![Self::deserialize(&reply).unwrap_or_else(|error| panic!("bad reply {reply}: {error}"))],
        }
    }

    fn respond(&self, request: &Request, turn: usize) -> Response {
        let (kind, body) = if self.say.is_some() || !self.tools.is_empty() {
            let (text, finish) = (self.say.as_deref(), self.finish.as_deref());
            let completion = Completion { text, tools: &self.tools, finish, turn };
            if request.body["stream"] == true {
                ("text/event-stream", completion.streamed())
            } else {
                ("application/json", completion.whole().to_string())
            }
        } else if self.echo {
            ("application/json", json!({"got": request.body, "key": request.header("x-key")}).to_string())
        } else if let Some(json) = &self.json {
            ("application/json", json.to_string())
        } else {
            let text = self.text.as_deref().unwrap_or("ok").repeat(self.times.unwrap_or(1));
            (if self.html { "text/html" } else { "text/plain" }, text)
        };
        let status = StatusCode::from_u16(self.status.unwrap_or(200)).expect("an HTTP status");
        let mut response = (status, [(CONTENT_TYPE, kind)], body).into_response();
        for (name, value) in &self.headers {
            let name: HeaderName = name.parse().expect("a header's name");
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            response.headers_mut().insert(name, value.parse().expect("a header's value"));
        }
        response
    }
}

#[derive(Default)]
struct Seen {
    requests: Vec<Request>,
    calls: BTreeMap<String, usize>,
    active: usize,
    overlap: usize,
}

struct Shared {
    script: BTreeMap<String, Vec<Reply>>,
    seen: Mutex<Seen>,
    released: CancellationToken,
    crashes: Semaphore,
}

/// The server, on a free port until it is dropped.
pub struct Mock {
    /// `http://ADDRESS:PORT`.
    pub url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

impl Mock {
    /// Starts one. The script gives each path a [`Reply`], or a list of them whose last repeats; other paths get 404.
    ///
    /// A leading `/api` is not part of a path, and `model` stands for `/v1/chat/completions`, where text is short
    /// for `{"say": text}`: `json!({"/pay": [{"status": 500}, {"json": {"id": 7}}], "model": ["Hello"]})`.
    pub async fn start(reach: Reach, script: Value) -> Self {
        let Value::Object(script) = script else { panic!("a script is an object, not {script}") };
        let shared = Arc::new(Shared {
            script: script.into_iter().map(|(path, replies)| (path, Reply::list(replies))).collect(),
            seen: Mutex::default(),
            released: CancellationToken::new(),
            crashes: Semaphore::new(0),
        });
        let address = match reach {
            Reach::Loopback => IpAddr::from(Ipv4Addr::LOCALHOST),
            Reach::Pods => tier::host_address(),
        };
        let listener = TcpListener::bind((address, 0)).await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let server = tokio::spawn(async move { axum::serve(listener, router).await.expect("the mock serves") });
        Self { url, shared, _server: AbortOnDropHandle::new(server) }
    }

    /// The Model `default` and the Connection `api` that lead here, and the Secret `keys` that both send.
    pub fn resources(&self) -> Vec<Value> {
        let key = json!({"secretKeyRef": {"name": "keys", "key": "key"}});
        let model =
            json!({"provider": "openai", "model": "mock", "url": format!("{}/v1", self.url), "apiKeyFrom": key});
        let http = json!({"url": format!("{}/api", self.url), "headers": [{"name": "x-key", "valueFrom": key}]});
        vec![
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"key": CANARY}}),
            resource("Model", "default", model),
            resource("Connection", "api", json!({"http": http})),
        ]
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.seen.lock().requests.clone()
    }

    /// The bodies sent to one of the script's paths.
    pub fn bodies(&self, path: &str) -> Vec<Value> {
        let seen = self.shared.seen.lock();
        seen.requests.iter().filter(|request| request.path == path).map(|request| request.body.clone()).collect()
    }

    /// How many requests one of the script's paths has had.
    pub fn calls(&self, path: &str) -> usize {
        self.shared.seen.lock().calls.get(path).copied().unwrap_or(0)
    }

    /// The most requests that were in their `delay` or `hold` at once.
    pub fn overlap(&self) -> usize {
        self.shared.seen.lock().overlap
    }

    /// Waits until a path has had at least `count` requests.
    pub async fn called(&self, path: &str, count: usize) {
        let enough = async || if self.calls(path) >= count { Ok(()) } else { Err(self.calls(path)) };
        eventually(&format!("{count} calls of {path}"), enough).await;
    }

    /// Lets every reply with `hold` go, now and from now on.
    pub fn release(&self) {
        self.shared.released.cancel();
    }

    /// Returns once for each request that meets a reply with `crash`. The caller is to kill its sender.
    pub async fn crash_due(&self) {
        self.shared.crashes.acquire().await.expect("it is never closed").forget();
    }
}

async fn answer(State(mock): State<Arc<Shared>>, method: Method, uri: Uri, headers: HeaderMap, raw: Bytes) -> Response {
    let path = match uri.path() {
        "/v1/chat/completions" => "model",
        path => path.strip_prefix("/api").unwrap_or(path),
    };
    let is_json = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.to_str().is_ok_and(|kind| kind.contains("json")));
    let body = serde_json::from_slice(&raw).ok().filter(|_| is_json);
    let body = body.unwrap_or_else(|| String::from_utf8_lossy(&raw).into());
    let request = Request { method, url: uri.to_string(), path: path.into(), headers, body };

    let turn = {
        let mut seen = mock.seen.lock();
        seen.requests.push(request.clone());
        seen.active += 1;
        seen.overlap = seen.overlap.max(seen.active);
        *seen.calls.entry(path.into()).and_modify(|calls| *calls += 1).or_insert(1)
    };
    let scripted = mock.script.get(path).and_then(|replies| replies.get(turn - 1).or(replies.last()));
    let reply = scripted.cloned().unwrap_or(Reply { status: Some(404), ..Reply::default() });

    // A task of its own, because a handler is dropped when its client hangs up, and the count must still come down.
    let work = tokio::spawn(async move {
        if reply.delay > 0.0 {
            tokio::time::sleep(Duration::from_secs_f64(reply.delay)).await;
        }
        if reply.hold {
            mock.released.cancelled().await;
        }
        mock.seen.lock().active -= 1;
        if reply.crash {
            mock.crashes.add_permits(1);
            std::future::pending::<()>().await;
        }
        reply.respond(&request, turn)
    });
    work.await.expect("the script is valid")
}
