//! The agent of one Connection, and the three things that are asked of it.

use std::sync::Arc;

use http::Method;
use percent_encoding::utf8_percent_encode;
use serde_json::{Value, json};

use super::card::{Cards, Interface};
use super::task;
use crate::api::{A2aProtocol, ConnectionSpec, Fault, Kind};
use crate::clients::http::{Endpoint, Request};
use crate::clients::mask::COMPONENT;
use crate::clients::{CallError, Catalog, Clients, Reply, jsonrpc};

/// What is sent to an agent.
pub struct Message {
    /// The same in every attempt, so that the agent can tell one that it has had.
    pub id: String,
    /// Its text.
    pub text: String,
    /// Structured data beside the text.
    pub data: Option<Arc<Value>>,
    /// The conversation that it continues.
    pub context_id: Option<String>,
    /// The task that it continues.
    pub task_id: Option<String>,
}

#[derive(Clone, Copy)]
enum Operation<'a> {
    Send(&'a Message),
    Get(&'a str),
    Cancel(&'a str),
}

/// A remote agent. The details of each of its replies are a [`super::Task`].
pub struct Agent {
    name: String,
    endpoint: Endpoint,
    protocol: Option<A2aProtocol>,
    cards: Cards,
}

impl Agent {
    /// The agent of the `a2a` Connection of this name. Nothing is sent yet.
    pub async fn named(clients: &Clients, catalog: &dyn Catalog, name: &str) -> Result<Self, Fault> {
        let spec: ConnectionSpec = catalog.require(Kind::Connection, name).await?;
        let a2a = spec.a2a.ok_or_else(|| Fault::failed(format!("Connection `{name}` is not an `a2a` Connection")))?;
        let endpoint = Endpoint::of_connection(clients, catalog, name, &a2a.http).await?;
        Ok(Self { name: name.into(), endpoint, protocol: a2a.protocol, cards: clients.a2a.clone() })
    }

    /// Sends a message. The agent is asked not to wait for its task, so that the task's id is known early.
    pub async fn send(&self, message: &Message) -> Result<Reply, CallError> {
        self.perform(Operation::Send(message)).await
    }

    /// Looks at a task.
    pub async fn get(&self, task: &str) -> Result<Reply, CallError> {
        self.perform(Operation::Get(task)).await
    }

    /// Asks for a task to be cancelled.
    pub async fn cancel(&self, task: &str) -> Result<Reply, CallError> {
        self.perform(Operation::Cancel(task)).await
    }

    async fn perform(&self, operation: Operation<'_>) -> Result<Reply, CallError> {
        let reply = self.exchange(operation).await;
        if reply.is_err() {
            // The agent may have moved, or changed its version.
            self.cards.forget(&self.endpoint).await;
        }
        reply.map_err(|error| error.context(format!("the agent of Connection `{}`", self.name)))
    }

    async fn exchange(&self, operation: Operation<'_>) -> Result<Reply, CallError> {
        let interface = match self.protocol {
            Some(protocol) => Interface { url: self.endpoint.url("")?, protocol, tenant: None },
            None => self.cards.interface(&self.endpoint).await?,
        };
        let (endpoint, is_rest) = (self.endpoint.beside(&interface.url)?, interface.protocol == A2aProtocol::Rest);
        let request = if is_rest { operation.rest(&endpoint, &interface)? } else { operation.rpc(&interface) };
        let version = if interface.protocol == A2aProtocol::OldJsonRpc { "0.3" } else { "1.0" };
        let request = request.header("a2a-version", version)?.header("accept", "application/json")?;
        let mut response = jsonrpc::accepted(endpoint.send(request).await?).await?;
        let body = jsonrpc::body(&mut response).await?;
        let answer = if is_rest { Value::from_iter([("result", body)]) } else { body };
        Ok(task::reply(&jsonrpc::result(answer, response.mask())?, response.mask())?)
    }
}

impl Operation<'_> {
    fn rpc(self, interface: &Interface) -> Request {
        let is_old = interface.protocol == A2aProtocol::OldJsonRpc;
        let ([current, old], mut params) = match self {
            Self::Send(message) => (["SendMessage", "message/send"], message.params(is_old)),
            Self::Get(id) => (["GetTask", "tasks/get"], json!({"id": id})),
            Self::Cancel(id) => (["CancelTask", "tasks/cancel"], json!({"id": id})),
        };
        if let Some(tenant) = &interface.tenant {
            params["tenant"] = tenant.as_str().into();
        }
        Request::new(Method::POST, interface.url.clone())
            .json(&jsonrpc::request(if is_old { old } else { current }, params))
    }

    fn rest(self, endpoint: &Endpoint, interface: &Interface) -> Result<Request, Fault> {
        let segment = |text| format!("/{}", utf8_percent_encode(text, COMPONENT));
        let tenant = interface.tenant.as_deref().map(segment).unwrap_or_default();
        let request =
            |method, path: &str| Ok::<_, Fault>(Request::new(method, endpoint.url(&format!("{tenant}{path}"))?));
        Ok(match self {
            Self::Send(message) => request(Method::POST, "/message:send")?.json(&message.params(false)),
            Self::Get(id) => request(Method::GET, &format!("/tasks{}", segment(id)))?,
            Self::Cancel(id) => request(Method::POST, &format!("/tasks{}:cancel", segment(id)))?.json(&json!({})),
        })
    }
}

impl Message {
    fn params(&self, is_old: bool) -> Value {
        let part =
            |kind: &str, value: Value| if is_old { json!({"kind": kind, kind: value}) } else { json!({kind: value}) };
        let text = (self.data.is_none() || !self.text.is_empty()).then(|| part("text", self.text.as_str().into()));
        let parts: Vec<_> =
            text.into_iter().chain(self.data.as_deref().map(|data| part("data", data.clone()))).collect();
        let (mut message, configuration) = if is_old {
            (json!({"kind": "message", "role": "user"}), json!({"blocking": false}))
        } else {
            (json!({"role": "ROLE_USER"}), json!({"returnImmediately": true}))
        };
        message["parts"] = parts.into();
        for (key, id) in
            [("messageId", Some(&self.id)), ("contextId", self.context_id.as_ref()), ("taskId", self.task_id.as_ref())]
        {
            if let Some(id) = id.filter(|id| !id.is_empty()) {
                message[key] = id.as_str().into();
            }
        }
        Value::from_iter([("message", message), ("configuration", configuration)])
    }
}
