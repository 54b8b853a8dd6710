//! Reads an answer in whatever framing the server chose, which need not be the one that was asked for.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::StatusCode;
use serde_json::Value;

use super::draft::{Draft, text};
use super::framing;
use super::providers::Protocol;
use crate::api::FaultKind;
use crate::clients::http::{Response, again_after};
use crate::clients::{Again, CallError, Mask};

/// How long the end of a body is waited for after its last event, so that the connection can be used again.
const LINGER: Duration = Duration::from_secs(1);

/// News of an answer that is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<'a> {
    /// An answer begins. Text that came before is from a try that failed.
    Begun,
    /// More of its text, masked, with any `<think>` reasoning still in it.
    Text(&'a str),
}

/// Is told of progress.
pub type Listener<'a> = &'a (dyn Fn(Progress) + Sync);

type Events = BoxStream<'static, Result<String, CallError>>;

/// Reads a 2xx answer to its end.
pub(super) async fn read(
    protocol: &dyn Protocol,
    mut response: Response,
    listener: Option<Listener<'_>>,
) -> Result<Draft, CallError> {
    let (mask, patience) = (response.mask().clone(), response.idle_timeout());
    let (mut draft, mut heard, mut pending) = (Draft::default(), 0, String::new());
    let tell = |text: &str| listener.filter(|_| !text.is_empty()).map(|listener| listener(Progress::Text(text)));
    listener.inspect(|listener| listener(Progress::Begun));

    let kind = response.content_type();
    let mut events: Events = match kind.as_ref().map(|kind| kind.essence_str()) {
        Some("text/event-stream") => response
            .events()
            .try_filter_map(async |event| Ok(event.data.filter(|data| !data.trim().is_empty())))
            .boxed(),
        Some("application/x-ndjson") => framing::lines(response).boxed(),
        Some("application/vnd.amazon.eventstream") => framing::aws_events(response).boxed(),
        _ => {
            let body = response.bytes().await?;
            let body = response.decode(&body);
            if let Ok(whole) = serde_json::from_str::<Value>(&body) {
                reported_error(&whole, &mask)?;
                protocol.read_whole(&whole, &mut draft);
                if draft.stop.is_none() && draft.failure.is_none() {
                    return Err(not_understood(&body, &mask));
                }
                futures::stream::empty().boxed()
            } else {
                // A proxy may have buffered a stream and labelled it as something else.
                let data = body.lines().filter_map(|line| line.strip_prefix("data:"));
                let data: Vec<_> = data.map(|data| Ok(data.to_owned())).collect();
                data.first().ok_or_else(|| not_understood(&body, &mask))?;
                futures::stream::iter(data).boxed()
            }
        }
    };

    // Comments keep a connection alive without the model being so, hence a limit on events as well as on bytes.
    let hung = |_| outage(format!("the model sent nothing for {} (`idleTimeout`)", crate::api::Duration(patience)));
    while let Some(data) = tokio::time::timeout(patience, events.try_next()).await.map_err(hung)?? {
        if data.trim() == "[DONE]" {
            protocol.read_done(&mut draft);
        } else {
            let event = serde_json::from_str(&data);
            let event = event.map_err(|_| outage(format!("the stream was cut or garbled: {}", mask.excerpt(&data))))?;
            reported_error(&event, &mask)?;
            protocol.read_event(&event, &mut draft);
        }
        if listener.is_some() {
            pending.push_str(draft.text.get(heard..).unwrap_or_default());
            heard = draft.text.len();
            tell(&mask.release(&mut pending));
        }
        if draft.closed {
            tokio::spawn(tokio::time::timeout(LINGER, events.try_for_each(async |_| Ok(()))));
            break;
        }
    }
    if let Some(reason) = &draft.failure {
        return Err(outage(format!("the server gave up on the answer: {}", mask.excerpt(reason))));
    }
    protocol.conclude(&mut draft);
    if listener.is_some() && draft.stop.is_some() {
        pending.push_str(draft.text.get(heard..).unwrap_or_default());
        mask.text(&mut pending);
        tell(&pending);
    }
    Ok(draft)
}

/// Fails if an event or body is an error, which is how a server reports one after it has sent `200 OK`.
pub(super) fn reported_error(event: &Value, mask: &Mask) -> Result<(), CallError> {
    let places = [&event["error"], &event["response"]["error"], &event["choices"][0]["error"]];
    let is_one = event["type"] == "error" || event["object"] == "error";
    let Some(error) = places.into_iter().find(|error| !error.is_null()).or(is_one.then_some(event)) else {
        return Ok(());
    };
    let message = format!("the server reported an error: {}", mask.excerpt(&error.to_string()));
    let status = error["code"].as_u64().and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
    let is_mistake = status.is_some_and(|status| status.is_client_error() && again_after(status) == Again::Never)
        || [&error["type"], &error["code"]].into_iter().any(|kind| text(kind).starts_with("invalid_"))
        || error["type"] == "validationException";
    Err(if is_mistake { CallError::new(FaultKind::Failed, Again::Never, message) } else { outage(message) })
}

pub(super) fn outage(message: impl std::fmt::Display) -> CallError {
    CallError::new(FaultKind::Unavailable, Again::IfRepeatable, message)
}

pub(super) fn not_understood(body: &str, mask: &Mask) -> CallError {
    outage(format!(
        "the answer is not one of this provider's (are `provider` and `url` right?): {}",
        mask.excerpt(body)
    ))
}
