//! A request, and what templates see of it.

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, StatusCode};
use serde_json::{Map, Value};

use super::credential::SIGNATURE;
use crate::script::{Fields, Scope};

/// Headers that may hold a credential, whichever one the Trigger itself reads.
const HIDDEN: [&str; 5] = ["authorization", "proxy-authorization", "cookie", "x-hub-signature", SIGNATURE];

/// A POST to a Trigger. It has no `Debug`, because it holds a credential.
pub struct Request {
    /// Its headers.
    pub headers: HeaderMap,
    /// What follows the `?` of its URL.
    pub query: String,
    /// Its body, as it was sent.
    pub body: Bytes,
}

/// Why a request gives no Run.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// The status of the reply.
    pub status: StatusCode,
    /// The cause, for the sender.
    pub message: String,
}

impl Refusal {
    /// One with that status and cause.
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// The one answer for a wrong credential and for a Trigger that does not exist.
    pub fn unauthorized() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "no Trigger at this URL accepts this credential")
    }
}

impl Request {
    /// What templates read.
    pub(super) const NAMES: [&str; 3] = ["body", "headers", "query"];

    pub(super) fn scope(&self, credential: &HeaderName) -> Result<Scope, Refusal> {
        let body = Arc::new(self.parsed().map_err(|why| Refusal::new(StatusCode::BAD_REQUEST, why))?);
        let shown = self.headers.keys().filter(|name| *name != credential && !HIDDEN.contains(&name.as_str()));
        let headers = shown.map(|name| {
            let values = self.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            (name.as_str(), values.collect::<Vec<_>>().join(", "))
        });
        let values = [body.clone(), Arc::new(headers.collect()), Arc::new(form(self.query.as_bytes()).into())];
        let request: Fields = Self::NAMES.map(String::from).into_iter().zip(values).collect();
        Ok(Scope { input: body, request: Some(request.into()), ..Scope::default() })
    }

    fn parsed(&self) -> Result<Value, String> {
        let json = |bytes: &[u8]| serde_json::from_slice(bytes).map_err(|why| format!("the body is not JSON: {why}"));
        let kind = self.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        match kind.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            _ if self.body.is_empty() => Ok("".into()),
            kind if kind == "application/json" || kind.ends_with("+json") => json(&self.body),
            // curl calls whatever it is given a form, and a true form would have escaped the brace.
            "application/x-www-form-urlencoded" if self.body.starts_with(b"{") => json(&self.body),
            "application/x-www-form-urlencoded" => {
                let fields = form(&self.body);
                let payload = fields.get("payload").and_then(Value::as_str).filter(|_| fields.len() == 1);
                Ok(payload.and_then(|payload| json(payload.as_bytes()).ok()).unwrap_or(Value::Object(fields)))
            }
            _ => str::from_utf8(&self.body).map(Value::from).map_err(|_| "the body is not UTF-8 text".into()),
        }
    }
}

/// A form's fields. Of those with one name, the last counts.
fn form(encoded: &[u8]) -> Map<String, Value> {
    url::form_urlencoded::parse(encoded).into_owned().map(|(name, value)| (name, Value::String(value))).collect()
}
