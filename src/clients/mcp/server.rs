//! The server of one Connection: its allowlist, its timeout, and the session and tool list that its calls share.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::headers;
use super::session::Session;
use super::tool::{self, Listing, Tool};
use crate::api::{self, ConnectionSpec, Fault, FaultKind, Kind, McpTransport};
use crate::clients::http::{Endpoint, Identity};
use crate::clients::shared::Shared;
use crate::clients::{Again, CallError, Catalog, Clients, Reply, jsonrpc};

const TIMEOUT: api::Duration = api::Duration::seconds(45);
const MOST_PAGES: usize = 1_000;
const MOST_TOOLS: usize = 10_000;
/// How long a tool list is kept if the server does not say, and at most.
const LIST_LIFE: Duration = Duration::from_secs(10);
const LONGEST_LIST_LIFE: Duration = Duration::from_secs(300);
/// How often a server may send a call back unfinished, and the pause before it is sent again.
const MOST_ROUNDS: u32 = 10;
const ROUND_PAUSE: Duration = Duration::from_millis(50);
const MISSING_CAPABILITY: i64 = -32021;

/// What the calls of a process share, for each server and set of credentials.
#[derive(Clone, Default)]
pub(in crate::clients) struct Servers(Shared<(Identity, Option<McpTransport>), State>);

/// Each lock is held while its value is fetched, so that a hundred calls at once fetch it once.
#[derive(Default)]
struct State {
    session: Mutex<Option<Arc<Session>>>,
    listed: Mutex<Option<Listed>>,
}

struct Listed {
    listing: Arc<Listing>,
    at: Instant,
    life: Duration,
}

/// An MCP server.
pub struct Server {
    name: String,
    endpoint: Endpoint,
    transport: Option<McpTransport>,
    allow: Option<Vec<String>>,
    timeout: api::Duration,
    state: Arc<State>,
}

impl Server {
    /// The server of the `mcp` Connection of this name. A `timeout` replaces the Connection's. Nothing is sent yet.
    pub async fn named(
        clients: &Clients,
        catalog: &dyn Catalog,
        name: &str,
        timeout: Option<api::Duration>,
    ) -> Result<Self, Fault> {
        let spec: ConnectionSpec = catalog.require(Kind::Connection, name).await?;
        let mut mcp =
            spec.mcp.ok_or_else(|| Fault::failed(format!("Connection `{name}` is not an `mcp` Connection")))?;
        let timeout = timeout.or(mcp.timeout).unwrap_or(TIMEOUT);
        // A tool may be silent for as long as it may take.
        mcp.http.access.idle_timeout.get_or_insert(api::Duration(timeout.0.saturating_mul(2)));
        let endpoint = Endpoint::of_connection(clients, catalog, name, &mcp.http).await?;
        let state = clients.mcp.0.get((endpoint.identity(), mcp.transport), State::default);
        Ok(Self { name: name.into(), endpoint, transport: mcp.transport, allow: mcp.allow, timeout, state })
    }

    fn allows(&self, tool: &str) -> bool {
        self.allow.as_ref().is_none_or(|allowed| allowed.iter().any(|name| name == tool))
    }

    /// `denied`, unless the Connection allows the tool.
    pub fn permit(&self, tool: &str) -> Result<(), Fault> {
        let why = || format!("the tool `{tool}` is not in the `allow` list of Connection `{}`", self.name);
        self.allows(tool).then_some(()).ok_or_else(|| Fault::new(FaultKind::Denied, why()))
    }

    /// The tools that the Connection allows. If the one that is `wanted` is among them, it is the only one given; a
    /// list that was kept and lacks it is fetched again.
    pub async fn tools(&self, wanted: Option<&str>) -> Result<Listing, CallError> {
        let listing = self.in_time(self.listing(wanted)).await;
        let listing = listing.map_err(|error| error.context(format!("the tools of Connection `{}`", self.name)))?;
        let allowed = || listing.tools.iter().filter(|tool| self.allows(&tool.name));
        Ok(match allowed().find(|tool| Some(&*tool.name) == wanted) {
            Some(tool) => Listing { tools: vec![tool.clone()], warnings: Vec::new() },
            None => Listing { tools: allowed().cloned().collect(), warnings: listing.warnings.clone() },
        })
    }

    async fn listing(&self, wanted: Option<&str>) -> Result<Arc<Listing>, CallError> {
        let asked = Instant::now();
        let mut listed = self.state.listed.lock().await;
        if let Some(Listed { listing, at, life }) = &*listed {
            let serves = wanted.is_none_or(|wanted| listing.tools.iter().any(|tool| tool.name == wanted));
            if *at > asked || (at.elapsed() < *life && serves) {
                return Ok(listing.clone());
            }
        }
        Ok(listed.insert(self.list().await?).listing.clone())
    }

    async fn list(&self) -> Result<Listed, CallError> {
        let (mut listing, mut life, mut params) = (Listing::default(), LONGEST_LIST_LIFE, json!({}));
        let (mut names, mut cursors) = (HashSet::new(), HashSet::new());
        while cursors.len() < MOST_PAGES {
            let page = self.request("tools/list", &params, &[]).await?;
            let tools = page["tools"].as_array().ok_or_else(|| Fault::failed("the answer has no list of `tools`"))?;
            listing.add(tools, &mut names);
            if names.len() > MOST_TOOLS {
                break;
            }
            life = life.min(page["ttlMs"].as_u64().map_or(LIST_LIFE, Duration::from_millis));
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(cursor) if cursors.insert(cursor.to_owned()) => {
                    params["cursor"] = cursor.into();
                    continue;
                }
                Some(_) => {
                    listing.warnings.push("the server repeated a cursor, so some of its tools may be missing".into())
                }
                None => {}
            }
            return Ok(Listed { listing: listing.into(), at: Instant::now(), life });
        }
        Err(Fault::failed(format!("the list is longer than the limit of {MOST_TOOLS} tools or {MOST_PAGES} pages"))
            .into())
    }

    /// Makes one try at calling a tool.
    pub async fn call(&self, tool: &Tool, arguments: &Value) -> Result<Reply, CallError> {
        self.permit(&tool.name)?;
        let result = self.in_time(self.rounds(tool, arguments)).await;
        let reply = result.and_then(|result| Ok(tool::reply(result, self.endpoint.mask())?));
        reply.map_err(|error| error.context(format!("the tool `{}` of Connection `{}`", tool.name, self.name)))
    }

    /// A server may send a call back with questions, and with state that is to be returned to it.
    async fn rounds(&self, tool: &Tool, arguments: &Value) -> Result<Value, CallError> {
        let (routing, first) = (headers::of_call(tool, arguments), json!({"name": tool.name, "arguments": arguments}));
        let mut result = self.request("tools/call", &first, &routing).await?;
        let mut round = 0;
        while result["resultType"] == "input_required" {
            round += 1;
            if round == MOST_ROUNDS {
                return Err(Fault::failed(format!("it is still unfinished after {MOST_ROUNDS} rounds")).into());
            }
            let mut params = first.clone();
            if let Some(state) = result.get("requestState").filter(|state| !state.is_null()) {
                params["requestState"] = state.clone();
            }
            match result["inputRequests"].as_object().filter(|questions| !questions.is_empty()) {
                Some(questions) => params["inputResponses"] = declined(questions)?,
                None => sleep(ROUND_PAUSE * round).await,
            }
            // The earlier rounds may have had their effects, whatever becomes of this one.
            let begun = |error: CallError| CallError { again: error.again.min(Again::IfRepeatable), ..error };
            result = self.request("tools/call", &params, &routing).await.map_err(begun)?;
        }
        Ok(result)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, CallError>>) -> Result<T, CallError> {
        let late = |_| Fault::new(FaultKind::Timeout, format!("no answer within the timeout of {}", self.timeout));
        timeout(self.timeout.0, work).await.map_err(late)?
    }

    /// A server that has restarted, or has let the session expire, turns a request away without acting on it. So it
    /// is sent once more, in a new session.
    async fn request(&self, method: &str, params: &Value, routing: &[(String, String)]) -> Result<Value, CallError> {
        let mut is_second = false;
        loop {
            let (session, is_new) = self.session().await.map_err(jsonrpc::unsent)?;
            let result = session.request(&self.endpoint, method, params.clone(), routing).await;
            if !result.as_ref().is_err_and(is_turned_away) {
                return result;
            }
            self.state.session.lock().await.take_if(|current| Arc::ptr_eq(current, &session));
            if is_new || std::mem::replace(&mut is_second, true) {
                return result;
            }
        }
    }

    /// The shared session, and whether it was opened just now.
    async fn session(&self) -> Result<(Arc<Session>, bool), CallError> {
        let mut slot = self.state.session.lock().await;
        if let Some(session) = slot.as_ref().filter(|session| session.is_open()) {
            return Ok((session.clone(), false));
        }
        let session = Session::open(&self.endpoint, self.transport).await?;
        Ok((slot.insert(session.into()).clone(), true))
    }
}

/// The protocol says 404 for a session that is gone. Many servers say 400, and one that was replaced by another kind
/// of server may say 405.
fn is_turned_away(error: &CallError) -> bool {
    let is_about_the_call = matches!(jsonrpc::code(error), Some(jsonrpc::INVALID_PARAMS | MISSING_CAPABILITY));
    matches!(jsonrpc::status(error), Some(400 | 404 | 405)) && !is_about_the_call
}

/// Nobody is there to fill in a form, and a server gets neither a model nor folders from Weir.
fn declined(questions: &Map<String, Value>) -> Result<Value, Fault> {
    let decline = |(key, question): (&String, &Value)| match question["method"].as_str() {
        Some("elicitation/create") => Ok((key.clone(), json!({"action": "decline"}))),
        _ => Err(Fault::failed(format!("it asks for {}, which Weir does not offer", question["method"]))),
    };
    questions.iter().map(decline).collect()
}
