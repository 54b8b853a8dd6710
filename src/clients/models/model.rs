//! One try at a Model and its fallbacks.

use std::collections::BTreeSet;

use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::providers::{self, Protocol};
use super::signing::Signer;
use super::stream::{self, Listener, outage};
use super::wire::{Quirk, Wire, images_of, text_of};
use super::{Answer, Chat, Message};
use crate::api::{Fault, FaultKind, HttpConnection, Kind, ModelSpec, Usage};
use crate::clients::http::{Endpoint, Request, Response};
use crate::clients::shared::Shared;
use crate::clients::{Again, CallError, Catalog, Clients, Reply};

/// For estimates, where a server reports no usage: a budget has to hold there too.
pub const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: usize = 1_000;

/// What the calls to each Model share, by its name and spec.
#[derive(Clone, Default)]
pub(in crate::clients) struct Registry(Shared<(String, String), State>);

struct State {
    slots: Semaphore,
    /// What the server has refused before, so that it is not asked again.
    quirks: Mutex<BTreeSet<Quirk>>,
}

/// Asks the Model of this name, and on an outage or rate limit each of its fallbacks in turn. If none answers, the
/// fault is `unavailable`. [`Answer::from_reply`] reads the reply.
pub async fn ask(
    clients: &Clients,
    catalog: &dyn Catalog,
    name: &str,
    chat: &Chat,
    listener: Option<Listener<'_>>,
) -> Result<Reply, CallError> {
    let spec: ModelSpec = catalog.require(Kind::Model, name).await?;
    let mut error = match ask_one(clients, catalog, name, &spec, chat, listener).await {
        Err(error) if error.fault.kind == FaultKind::Unavailable => error,
        settled => return settled,
    };
    for fallback in &spec.fallbacks {
        let result = match catalog.require(Kind::Model, fallback).await {
            Ok(spec) => ask_one(clients, catalog, fallback, &spec, chat, listener).await,
            Err(fault) => Err(fault.into()),
        };
        match result {
            Ok(reply) => {
                let summary = format!("{}, from the fallback `{fallback}` after {}", reply.summary, error.fault);
                return Ok(Reply { summary, ..reply });
            }
            Err(next) => {
                // The next try is due as soon as any of them may be back.
                let retryable = [&error, &next].into_iter().filter(|error| error.again != Again::Never);
                error.retry_after = retryable.map(|error| error.retry_after).min().flatten();
                error.again = error.again.max(next.again);
                error.fault.message += &format!("; {}", next.fault);
            }
        }
    }
    Err(error)
}

async fn ask_one(
    clients: &Clients,
    catalog: &dyn Catalog,
    name: &str,
    spec: &ModelSpec,
    chat: &Chat,
    listener: Option<Listener<'_>>,
) -> Result<Reply, CallError> {
    let asking = async { Model::open(clients, catalog, name, spec).await?.ask(chat, listener).await };
    asking.await.map_err(|error| blame(name, error))
}

/// Names the Model, and counts whatever may pass with time as an outage.
pub(super) fn blame(name: &str, mut error: CallError) -> CallError {
    if error.again != Again::Never {
        error.fault.kind = FaultKind::Unavailable;
    }
    error.context(format_args!("Model `{name}`"))
}

/// A Model with its Secrets read.
pub(super) struct Model<'a> {
    pub spec: &'a ModelSpec,
    pub protocol: &'static dyn Protocol,
    endpoint: Endpoint,
    signer: Option<Signer>,
    state: std::sync::Arc<State>,
}

impl<'a> Model<'a> {
    pub async fn open(
        clients: &Clients,
        catalog: &dyn Catalog,
        name: &str,
        spec: &'a ModelSpec,
    ) -> Result<Self, Fault> {
        if let Some(problem) = spec.problems().first() {
            return Err(Fault::failed(problem));
        }
        let protocol = providers::protocol(spec.provider);
        let service =
            HttpConnection { url: Some(protocol.base_url(spec)), url_from: None, access: spec.access.clone() };
        let mut endpoint = Endpoint::open(clients, catalog, &service).await?;
        if let Some(source) = &spec.api_key_from {
            let (key, (header, scheme)) = (endpoint.secret(catalog, source).await?, protocol.key_header());
            endpoint.set_header(header, &format!("{scheme}{}", key.trim()))?;
        }
        for (name, value) in protocol.headers().iter().filter(|(name, _)| !spec.access.sets_header(name)) {
            endpoint.set_header(name, value)?;
        }
        let signer = Signer::open(&mut endpoint, catalog, spec).await?;
        let slots = spec.max_concurrency.map_or(Semaphore::MAX_PERMITS, |most| most as usize);
        let key = (name.to_owned(), serde_json::to_string(spec).map_err(Fault::failed)?);
        let state = clients.models.0.get(key, || State { slots: Semaphore::new(slots), quirks: Mutex::default() });
        Ok(Self { spec, protocol, endpoint, signer, state })
    }

    /// Waits until `maxConcurrency` allows one more call.
    pub async fn slot(&self) -> tokio::sync::SemaphorePermit<'_> {
        self.state.slots.acquire().await.expect("the semaphore is never closed")
    }

    pub async fn post(&self, path: &str, mut body: Value) -> Result<Response, CallError> {
        if let Some(parameters) = &self.spec.parameters {
            merge(&mut body, parameters);
        }
        let (url, body) = (self.endpoint.url(path)?, serde_json::to_vec(&body).map_err(Fault::failed)?);
        let request = match &self.signer {
            Some(signer) => signer.post(url, &body)?,
            None => Request::new(Method::POST, url),
        };
        self.endpoint.send(request.body("application/json", body)).await
    }

    async fn ask(&self, chat: &Chat, listener: Option<Listener<'_>>) -> Result<Reply, CallError> {
        let _slot = self.slot().await;
        let mut wire = Wire { chat, spec: self.spec, quirks: self.state.quirks.lock().clone() };
        // Each round leaves out one more field that the server named, so there are few.
        let response = loop {
            let (path, body) = self.protocol.request(&wire);
            let response = self.post(&path, body).await?;
            let invalid = matches!(response.status(), StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY);
            let error = match response.success().await {
                Ok(response) => break response,
                Err(error) => error,
            };
            wire.quirks.insert(wire.quirk_in(&error.fault.message).filter(|_| invalid).ok_or(error)?);
        };
        // The next schema may be one that the server does take.
        self.state.quirks.lock().extend(wire.quirks.iter().filter(|quirk| **quirk != Quirk::NoFormat));

        let mask = response.mask().clone();
        let draft = stream::read(self.protocol, response, listener).await?;
        let written = draft.text.len() + draft.calls.iter().map(|call| call.arguments.len()).sum::<usize>();
        let (prompt, completion) = (draft.prompt_tokens, draft.completion_tokens);
        let answer = draft.finish(&wire, &mask).ok_or_else(|| outage("the stream ended before the answer did"))?;
        let usage = self.usage(
            prompt.unwrap_or_else(|| chat.weight().div_ceil(BYTES_PER_TOKEN) as u64),
            completion.unwrap_or(written.div_ceil(BYTES_PER_TOKEN) as u64),
        );
        let about = if prompt.and(completion).is_some() { "" } else { "about " };
        let mut summary = format!("{about}{} tokens in, {} out", usage.prompt_tokens, usage.completion_tokens);
        if wire.temperature() != chat.temperature {
            summary += ", without the temperature, which the model refuses";
        }
        Ok(Answer { usage, ..answer }.into_reply(summary))
    }

    pub fn usage(&self, prompt_tokens: u64, completion_tokens: u64) -> Usage {
        let price = self.spec.price;
        let cost =
            price.map(|price| price.input.for_tokens(prompt_tokens) + price.output.for_tokens(completion_tokens));
        Usage { prompt_tokens, completion_tokens, total_tokens: prompt_tokens.saturating_add(completion_tokens), cost }
    }
}

impl Message {
    /// The bytes of text that would take about as many tokens.
    pub fn weight(&self) -> usize {
        let of_parts = |parts| text_of(parts).len() + images_of(parts).count() * TOKENS_PER_IMAGE * BYTES_PER_TOKEN;
        match self {
            Self::User(parts) => of_parts(parts),
            Self::Tool(result) => of_parts(&result.content),
            Self::Assistant(turn) => {
                turn.text.len() + turn.tool_calls.iter().map(|call| call.arguments.to_string().len()).sum::<usize>()
            }
        }
    }
}

impl Chat {
    /// As [`Message::weight`], of all that a model is sent.
    pub fn weight(&self) -> usize {
        let tools = self.tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len());
        self.instructions.len() + self.messages.iter().map(Message::weight).chain(tools).sum::<usize>()
    }
}

/// JSON merge patch (RFC 7386).
fn merge(target: &mut Value, patch: &Value) {
    let (Value::Object(fields), Value::Object(changes)) = (&mut *target, patch) else {
        return target.clone_from(patch);
    };
    for (name, change) in changes {
        if change.is_null() {
            fields.remove(name);
        } else {
            merge(fields.entry(name).or_insert(Value::Null), change);
        }
    }
}
