//! Finds an agent's card, and on it the interface to use.

use std::time::Duration;

use http::Method;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use crate::api::{A2aProtocol, Fault, FaultKind};
use crate::clients::content::items;
use crate::clients::http::{Endpoint, Identity, Request};
use crate::clients::shared::Shared;
use crate::clients::{CallError, jsonrpc};

const CARD: &str = "/.well-known/agent-card.json";
/// Where it was before 0.3, and where many agents still have it.
const OLD_CARD: &str = "/.well-known/agent.json";
const CARD_LIFE: Duration = Duration::from_secs(300);

/// One way to talk to an agent.
#[derive(Clone)]
pub struct Interface {
    pub url: Url,
    pub protocol: A2aProtocol,
    /// Which of the agents at this URL is meant.
    pub tenant: Option<String>,
}

/// The interfaces that a process has found, each with the time at which it is to be looked up again.
#[derive(Clone, Default)]
pub struct Cards(Shared<Identity, Mutex<Option<(Interface, Instant)>>>);

impl Cards {
    pub async fn interface(&self, endpoint: &Endpoint) -> Result<Interface, CallError> {
        let slot = self.0.get(endpoint.identity(), Mutex::default);
        let mut slot = slot.lock().await;
        if let Some((interface, _)) = slot.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Ok(interface.clone());
        }
        let found = discover(endpoint).await.map_err(|error| jsonrpc::unsent(error).context("its card"))?;
        Ok(slot.insert((found, Instant::now() + CARD_LIFE)).0.clone())
    }

    pub async fn forget(&self, endpoint: &Endpoint) {
        *self.0.get(endpoint.identity(), Mutex::default).lock().await = None;
    }
}

async fn discover(endpoint: &Endpoint) -> Result<Interface, CallError> {
    let base = endpoint.url("")?;
    let on_origin = |url: &Url| endpoint.beside(url).map(drop);
    if base.path().ends_with(".json") {
        return Ok(choose(&fetch(endpoint, &base).await?, &base, on_origin)?);
    }
    let missing = match fetch(endpoint, &endpoint.url(CARD)?).await {
        Err(error) if matches!(jsonrpc::status(&error), Some(404 | 405)) => error,
        card => return Ok(choose(&card?, &base, on_origin)?),
    };
    if let Ok(card) = fetch(endpoint, &endpoint.url(OLD_CARD)?).await {
        return Ok(choose(&card, &base, on_origin)?);
    }
    // The host's own card may be that of another agent, so it counts only if it leads back to the Connection's URL.
    let Some(root) = base.join(CARD).ok().filter(|_| base.path() != "/") else { return Err(missing) };
    let card = fetch(endpoint, &root).await.unwrap_or_default();
    choose(&card, &base, |url| endpoint.url(url.as_str()).map(drop)).map_err(|_| missing)
}

async fn fetch(endpoint: &Endpoint, url: &Url) -> Result<Value, CallError> {
    let request = Request::new(Method::GET, url.clone()).header("accept", "application/json")?;
    jsonrpc::body(&mut jsonrpc::accepted(endpoint.beside(url)?.send(request).await?).await?).await
}

/// The first interface of the newest version that `reachable` accepts.
fn choose(card: &Value, base: &Url, reachable: impl Fn(&Url) -> Result<(), Fault>) -> Result<Interface, Fault> {
    let current = items(&card["supportedInterfaces"]).iter().map(|offer| (offer, &offer["protocolBinding"], "1.0"));
    let additional = items(&card["additionalInterfaces"]).iter().map(|offer| (offer, &offer["transport"], "0.3"));
    let offers = current.chain([(card, &card["preferredTransport"], "0.3")]).chain(additional);
    let spoken = offers.filter_map(|(offer, binding, version)| {
        let binding = binding.as_str().unwrap_or("JSONRPC").to_ascii_uppercase();
        let protocol = match (&*binding, offer["protocolVersion"].as_str().unwrap_or(version).split('.').next()?) {
            ("JSONRPC", "1") => A2aProtocol::JsonRpc,
            ("HTTP+JSON", "1") => A2aProtocol::Rest,
            ("JSONRPC", "0") => A2aProtocol::OldJsonRpc,
            _ => return None,
        };
        let tenant = offer["tenant"].as_str().filter(|tenant| !tenant.is_empty()).map(String::from);
        Some(Interface { url: base.join(offer["url"].as_str()?).ok()?, protocol, tenant })
    });
    let judged = spoken.map(|interface| (reachable(&interface.url), interface));
    match judged.min_by_key(|(verdict, interface)| (verdict.is_err(), interface.protocol == A2aProtocol::OldJsonRpc)) {
        Some((Ok(()), interface)) => Ok(interface),
        Some((Err(fault), _)) => {
            let hint = "to ignore the card, set the Connection's `protocol`, and its `url` to the endpoint";
            Err(Fault::new(FaultKind::Denied, format!("{fault}; {hint}")))
        }
        None => Err(Fault::failed("it offers neither A2A 1.0 over JSON-RPC or HTTP+JSON, nor 0.3 over JSON-RPC")),
    }
}
