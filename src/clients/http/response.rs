//! An answer whose body is still to be read, within the limits.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use mime::Mime;
use serde_json::{Map, Value, json};
use sse_stream::{Sse, SseStream};
use url::Url;

use super::transport;
use crate::api::{Fault, FaultKind, limits};
use crate::clients::{Again, CallError, Mask, Reply};

/// How much of the body of a refusal is read, and how long that is waited for. Its status says enough without it.
const REFUSAL_BYTES: usize = 64 << 10;
const REFUSAL_PATIENCE: Duration = Duration::from_secs(5);

/// The status and headers of an answer, and the means to read its body once.
pub struct Response {
    pub(super) inner: reqwest::Response,
    /// The method and masked URL, with which every error begins.
    pub(super) request: String,
    pub(super) mask: Mask,
    pub(super) idle_timeout: Duration,
    /// The most that a failure may allow: less than [`Again::Always`] once a server has acted, and redirected.
    pub(super) again: Again,
    pub(super) bytes_read: usize,
    pub(super) is_endless: bool,
}

impl Response {
    /// Its status.
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// Its headers, not masked.
    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    /// The URL that answered, after any redirects, not masked.
    pub fn url(&self) -> &Url {
        self.inner.url()
    }

    /// Hides what this request sent. Whatever is taken from [`Self::bytes`] or a stream has to go through it.
    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    /// How long the server may be silent.
    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout
    }

    /// Its content type, if it has a valid one.
    pub fn content_type(&self) -> Option<Mime> {
        self.headers().get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()
    }

    /// `statusCode` and `headers`, masked. Names are in lower case, and repeated headers are joined by commas.
    pub fn details(&self) -> Value {
        let joined = |name| {
            let values = self.headers().get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            values.collect::<Vec<_>>().join(", ")
        };
        let headers: Map<_, _> = self.headers().keys().map(|name| (name.to_string(), joined(name).into())).collect();
        let mut headers = Value::Object(headers);
        self.mask.json(&mut headers);
        json!({"statusCode": self.status().as_u16(), "headers": headers})
    }

    /// For a stream of events that lasts as long as a session: it may be silent for any time, and the limit on size
    /// holds for each event.
    pub fn endless(self) -> Self {
        Self { is_endless: true, idle_timeout: Duration::MAX, ..self }
    }

    /// The next piece of the body, decompressed and not masked.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, CallError> {
        let error = match tokio::time::timeout(self.idle_timeout, self.inner.chunk()).await {
            Ok(Ok(chunk)) => {
                if self.is_endless && chunk.as_deref().is_some_and(ends_an_event) {
                    self.bytes_read = 0;
                }
                self.bytes_read += chunk.as_ref().map_or(0, Bytes::len);
                let declared = self.inner.content_length().filter(|_| chunk.is_some()).unwrap_or(0);
                if self.bytes_read <= limits::VALUE_BYTES && declared <= limits::VALUE_BYTES as u64 {
                    return Ok(chunk);
                }
                Fault::failed(format!("the body is larger than the limit of {} MiB", limits::VALUE_BYTES >> 20)).into()
            }
            Ok(Err(error)) => transport::failure(error, &self.mask),
            Err(_) => silence(self.idle_timeout),
        };
        Err(CallError { details: self.details(), ..error.context(&self.request) })
    }

    /// The whole body, not masked.
    pub async fn bytes(&mut self) -> Result<Vec<u8>, CallError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// The whole body, masked: parsed if it is JSON and says so, `{mediaType, data}` with the bytes in base64 if it
    /// is not text, and otherwise text.
    pub async fn value(mut self) -> Result<Value, CallError> {
        let (bytes, kind) = (self.bytes().await?, self.content_type());
        let says = |name| kind.as_ref().is_some_and(|kind| kind.subtype() == name || kind.suffix() == Some(name));
        let textual = |kind: &Mime| kind.type_() == mime::TEXT || kind.get_param(mime::CHARSET).is_some();
        if !(says(mime::JSON) || says(mime::XML) || kind.as_ref().is_some_and(textual) || is_text(&bytes)) {
            let kind = kind.unwrap_or(mime::APPLICATION_OCTET_STREAM);
            return Ok(
                json!({"mediaType": kind.essence_str(), "data": BASE64_STANDARD.encode(self.mask.bytes(&bytes))}),
            );
        }
        let text = self.decode(&bytes);
        let parsed = says(mime::JSON).then(|| serde_json::from_str(&text).ok()).flatten();
        let mut value = parsed.unwrap_or_else(|| text.into());
        self.mask.json(&mut value);
        Ok(value)
    }

    /// Its [`Self::value`], with its [`Self::details`] and status.
    pub async fn reply(self) -> Result<Reply, CallError> {
        let (details, summary) = (self.details(), self.status_line());
        Ok(Reply { value: self.value().await?.into(), details, usage: None, summary })
    }

    /// Bytes of this body as text: by their byte order mark, else by the declared charset, else as UTF-8.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Cow<'a, str> {
        let declared = |kind: Mime| Encoding::for_label(kind.get_param(mime::CHARSET)?.as_str().as_bytes());
        self.content_type().and_then(declared).unwrap_or(UTF_8).decode(bytes).0
    }

    /// The pieces of the body, not masked.
    pub fn chunks(self) -> impl Stream<Item = Result<Bytes, CallError>> + Send {
        stream::try_unfold(self, async |mut response| Ok(response.chunk().await?.map(|chunk| (chunk, response))))
    }

    /// The body as server-sent events, not masked.
    pub fn events(self) -> impl Stream<Item = Result<Sse, CallError>> + Send {
        let request = self.request.clone();
        // Some servers leave out the blank line that ends their last event.
        let chunks = self.chunks().chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
        SseStream::from_bytes_stream(chunks).map_err(move |error| {
            match std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<CallError>()) {
                Some(cause) => cause.clone(),
                None => {
                    let message = format!("{request}: the stream of events is broken: {error}");
                    CallError::new(FaultKind::Unavailable, Again::IfRepeatable, message)
                }
            }
        })
    }

    /// Itself if its status is 2xx, and otherwise its [`Self::refusal`].
    pub async fn success(self) -> Result<Self, CallError> {
        if self.status().is_success() { Ok(self) } else { Err(self.refusal().await) }
    }

    /// The error for an unwanted status: `failed`, with the method, URL, status and start of the body.
    pub async fn refusal(mut self) -> CallError {
        let mut body = Vec::new();
        let reading = async {
            while body.len() < REFUSAL_BYTES
                && let Ok(Some(chunk)) = self.chunk().await
            {
                body.extend_from_slice(&chunk);
            }
        };
        tokio::time::timeout(REFUSAL_PATIENCE, reading).await.ok();
        let text = self.decode(&body);
        // Writing JSON again undoes the escapes that could hide a value from the mask.
        let plain = serde_json::from_str::<Value>(&text).map_or(text, |json| json.to_string().into());
        let words = self.mask.excerpt(&plain);
        let colon = if words.is_empty() { "" } else { ": " };
        CallError {
            fault: Fault::failed(format!("{}: {}{colon}{words}", self.request, self.status_line())),
            again: again_after(self.status()).min(self.again),
            retry_after: retry_after(self.headers(), SystemTime::now()),
            details: self.details(),
        }
    }

    /// Such as `200 OK`.
    pub fn status_line(&self) -> String {
        let status = self.status();
        status.canonical_reason().map_or_else(|| status.as_str().into(), |_| status.to_string())
    }
}

/// Whether a request that got this status may be sent again.
pub fn again_after(status: StatusCode) -> Again {
    match status {
        StatusCode::TOO_MANY_REQUESTS => Again::Always,
        StatusCode::REQUEST_TIMEOUT => Again::IfRepeatable,
        status if status.is_server_error() => Again::IfRepeatable,
        _ => Again::Never,
    }
}

pub(super) fn silence(idle_timeout: Duration) -> CallError {
    let message = format!("the server sent nothing for {} (`idleTimeout`)", crate::api::Duration(idle_timeout));
    CallError::new(FaultKind::Timeout, Again::IfRepeatable, message)
}

fn ends_an_event(bytes: &[u8]) -> bool {
    bytes.windows(2).any(|pair| matches!(pair, b"\n\n" | b"\n\r" | b"\r\r"))
}

fn is_text(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_some() || str::from_utf8(bytes).is_ok_and(|text| !text.contains('\0'))
}

fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let number = |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let date =
        || Some(httpdate::parse_http_date(text(RETRY_AFTER.as_str())?).ok()?.duration_since(now).unwrap_or_default());
    number("retry-after-ms", 0.001).or_else(|| number("retry-after", 1.0)).or_else(date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_milliseconds_or_a_date() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:37 GMT").unwrap();
        for (name, value, millis) in [
            ("retry-after", "2", Some(2_000)),
            ("retry-after", "0.5", Some(500)),
            ("retry-after-ms", "250", Some(250)),
            ("retry-after", "Sun, 06 Nov 1994 08:49:40 GMT", Some(3_000)),
            ("retry-after", "Sun, 06 Nov 1994 08:00:00 GMT", Some(0)),
            ("retry-after", "-1", None),
            ("retry-after", "1e99", None),
            ("retry-after", "soon", None),
        ] {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now).map(|wait| wait.as_millis()), millis, "{value}");
        }
    }
}
