//! JSON-RPC 2.0 over HTTP, as MCP and A2A both use it.

use std::sync::atomic::{AtomicU64, Ordering};

use http::StatusCode;
use serde_json::{Value, json};

use super::http::Response;
use super::{Again, CallError, Mask};
use crate::api::{Fault, FaultKind};

pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
const INTERNAL_ERROR: i64 = -32603;

/// A request, with an id that no other request of this process has.
pub fn request(method: &str, params: Value) -> Value {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let mut message = notification(method, params);
    message["id"] = NEXT.fetch_add(1, Ordering::Relaxed).into();
    message
}

pub fn notification(method: &str, params: Value) -> Value {
    Value::from_iter([("jsonrpc", "2.0".into()), ("method", method.into()), ("params", params)])
}

/// The `result` of an answer. Its `error` becomes one whose details have the `code` and `data`.
pub fn result(mut answer: Value, mask: &Mask) -> Result<Value, CallError> {
    mask.json(&mut answer);
    if let Some(error) = answer.get("error").filter(|error| !error.is_null()) {
        let (code, data) = (&error["code"], &error["data"]);
        let words = match (error["message"].as_str(), data) {
            (Some(message), Value::Null) => format!("{message} (error {code})"),
            (Some(message), data) => format!("{message} (error {code}): {data}"),
            (None, _) => error.to_string(),
        };
        let again = if *code == INTERNAL_ERROR { Again::IfRepeatable } else { Again::Never };
        let error = CallError::new(FaultKind::Failed, again, mask.excerpt(&words));
        return Err(CallError { details: json!({"code": code, "data": data}), ..error });
    }
    let result = answer.get_mut("result").map(Value::take);
    result.ok_or_else(|| {
        Fault::failed(format!("this is no JSON-RPC answer: {}", mask.excerpt(&answer.to_string()))).into()
    })
}

/// The body as JSON, not masked.
pub async fn body(response: &mut Response) -> Result<Value, CallError> {
    let bytes = response.bytes().await?;
    serde_json::from_slice(&bytes).map_err(|_| {
        let words = response.mask().excerpt(&response.decode(&bytes));
        Fault::failed(format!("the answer ({}) is not JSON: `{words}`", response.status_line())).into()
    })
}

/// The response if its status is 2xx. Otherwise an error for which [`status`] is known: `unavailable` if it may pass.
pub async fn accepted(mut response: Response) -> Result<Response, CallError> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    // Only this status carries errors whose code decides what is tried next.
    let mut error = if status == StatusCode::BAD_REQUEST {
        let refused = body(&mut response).await.and_then(|answer| result(answer, response.mask()));
        refused.err().unwrap_or_else(|| Fault::failed(response.status_line()).into())
    } else {
        // Its details are the headers, and one of those may be a session's id.
        CallError { details: Value::Null, ..response.refusal().await }
    };
    if error.again != Again::Never {
        error.fault.kind = FaultKind::Unavailable;
    }
    error.details["statusCode"] = status.as_u16().into();
    Err(error)
}

/// The HTTP status of an error from [`accepted`].
pub fn status(error: &CallError) -> Option<u64> {
    error.details["statusCode"].as_u64()
}

/// The JSON-RPC code of an error.
pub fn code(error: &CallError) -> Option<i64> {
    error.details["code"].as_i64()
}

/// An error of the steps before a call. The call itself was not sent, so it may be tried again whatever it does.
pub fn unsent(error: CallError) -> CallError {
    CallError { again: if error.again == Again::Never { Again::Never } else { Again::Always }, ..error }
}
