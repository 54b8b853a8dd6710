//! The streams that are not server-sent events. Each gives its events as JSON text.

use std::io;

use futures::{Stream, StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec, LinesCodec};
use tokio_util::io::StreamReader;

use super::stream::outage;
use crate::api::limits;
use crate::clients::CallError;
use crate::clients::http::Response;

fn reader(response: Response) -> impl AsyncRead + Send {
    StreamReader::new(response.chunks().map_err(io::Error::other))
}

fn broken(cause: impl std::fmt::Display) -> CallError {
    outage(format!("the stream was cut or garbled: {cause}"))
}

/// One event a line.
pub(super) fn lines(response: Response) -> impl Stream<Item = Result<String, CallError>> + Send {
    let lines = FramedRead::new(reader(response), LinesCodec::new()).map_err(broken);
    lines.try_filter(|line| std::future::ready(!line.trim().is_empty()))
}

/// AWS's binary event stream. An event becomes `{TYPE: payload}`, and an exception `{error: {type, message}}`.
pub(super) fn aws_events(response: Response) -> impl Stream<Item = Result<String, CallError>> + Send {
    // A message's length counts its own four bytes, which the checksums cover too.
    let codec = LengthDelimitedCodec::builder().num_skip(0).max_frame_length(limits::VALUE_BYTES).new_codec();
    FramedRead::new(reader(response), codec).map(|message| {
        aws_event(&message.map_err(broken)?)
            .map(|event| event.to_string())
            .ok_or_else(|| broken("a message is damaged"))
    })
}

fn aws_event(message: &[u8]) -> Option<Value> {
    let (checked, checksum) = message.split_last_chunk().filter(|(checked, _)| checked.len() >= 12)?;
    (crc32fast::hash(checked) == u32::from_be_bytes(*checksum)).then_some(())?;
    let headers_length = u32::from_be_bytes(*checked[4..].first_chunk()?);
    let (mut rest, payload) = checked[12..].split_at_checked(headers_length as usize)?;
    let mut headers = json!({});
    while let Some((name_length, tail)) = rest.split_first() {
        let (name, tail) = tail.split_at_checked(usize::from(*name_length))?;
        let (value, tail) = match tail.split_first()? {
            // Bytes and text come with their length; the other types have a fixed one.
            (6 | 7, [high, low, tail @ ..]) => tail.split_at_checked(u16::from_be_bytes([*high, *low]).into())?,
            (kind, tail) => tail.split_at_checked(*[0, 0, 1, 2, 4, 8, 2, 2, 8, 16].get(usize::from(*kind))?)?,
        };
        headers[&*String::from_utf8_lossy(name)] = String::from_utf8_lossy(value).into();
        rest = tail;
    }
    let payload = serde_json::from_slice::<Value>(payload);
    Some(match headers[":message-type"].as_str()? {
        "event" => json!({headers[":event-type"].as_str()?: payload.ok()?}),
        "exception" => json!({"error": {"type": headers[":exception-type"], "message": payload.ok()?["message"]}}),
        _ => json!({"error": {"type": headers[":error-code"], "message": headers[":error-message"]}}),
    })
}
