//! The `http` node.

use std::sync::Arc;

use http::Method;
use mime::Mime;
use serde_json::{Map, Value, json};

use crate::api::Fault;
use crate::api::nodes::Http;
use crate::clients::http::{Endpoint, Request, pairs};
use crate::clients::{CallError, Reply};
use crate::nodes::{Context, Effect, Execute, Output, Stop};
use crate::script::text;

const KEY: &str = "request";

impl Execute for Http {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let call = Call::render(self, cx)?;
        let place = self.connection.as_ref().map(|name| format!(" (Connection `{name}`)")).unwrap_or_default();
        let request = format!("{} {:.200}{place}", call.method, call.target);
        let effect = Effect { key: KEY, request: &request, repeatable: call.method.is_safe() };
        let result = cx.effect(effect, || call.send(self, cx)).await;
        let details = result.as_ref().map_or_else(|error| &error.details, |reply| &reply.details);
        for extra in ["statusCode", "headers"] {
            details.get(extra).into_iter().for_each(|value| cx.extra(extra, value.clone()));
        }
        Ok(Output::success(result?.value))
    }
}

/// The node's fields with their templates rendered.
struct Call {
    method: Method,
    /// A URL, or a path under the Connection's.
    target: String,
    headers: Vec<(String, String)>,
    query: Vec<(String, String)>,
    body: Body,
}

#[derive(Debug, PartialEq)]
enum Body {
    None,
    Json(Arc<Value>),
    Form(Vec<(String, String)>),
    Text(String),
}

impl Call {
    fn render(node: &Http, cx: &Context) -> Result<Self, Fault> {
        let method = Method::from(node.method);
        let target = match &node.url {
            Some(url) => cx.url(url, true)?,
            None => cx.url(node.path.as_deref().unwrap_or_default(), false)?,
        };
        // A header of the node's own comes later, and so wins.
        let mut headers = vec![("idempotency-key".to_owned(), cx.host.idempotency_key(KEY))];
        for (name, value) in &node.headers {
            headers.push((name.to_lowercase(), cx.text(value)?));
        }
        let query = node.query.iter().map(|(name, value)| Ok((name.clone(), Arc::unwrap_or_clone(cx.json(value)?))));
        let mut query = pairs(&query.collect::<Result<Map<_, _>, Fault>>()?);

        let given = node.body.as_ref().map(|body| cx.json(body)).transpose()?;
        let body = if method.is_safe() || method == Method::DELETE {
            if let Some(body) = given {
                let not_a_map =
                    || Fault::failed(format!("the `body` of a {method} goes in the query, so it must be a map"));
                query.extend(pairs(body.as_object().ok_or_else(not_a_map)?));
            }
            Body::None
        } else {
            let content_type = headers.iter().rfind(|(name, _)| name == "content-type").map(|(_, value)| &**value);
            Body::new(given.unwrap_or_else(|| json!({"input": cx.input()}).into()), content_type)?
        };
        Ok(Self { method, target, headers, query, body })
    }

    /// One try. The Connection is read here, so that a call that has finished does not need it after a restart.
    async fn send(&self, node: &Http, cx: &Context<'_>) -> Result<Reply, CallError> {
        let endpoint = Endpoint::named(&cx.services.clients, &*cx.services.catalog, node.connection.as_deref()).await?;
        let request = Request::new(self.method.clone(), endpoint.url(&self.target)?).query(&self.query);
        let request = self.headers.iter().try_fold(request, |request, (name, value)| request.header(name, value))?;
        let request = match &self.body {
            Body::None => request,
            Body::Json(value) => request.json(value),
            Body::Form(pairs) => request.form(pairs),
            Body::Text(text) => request.body("text/plain", text.clone()),
        };
        let response = endpoint.send(request.unfollowed(node.expected_status.iter().copied())).await?;
        let expected = match &node.expected_status[..] {
            [] => response.status().is_success(),
            listed => listed.contains(&response.status().as_u16()),
        };
        if expected { response.reply().await } else { Err(response.refusal().await) }
    }
}

impl Body {
    /// JSON, unless the node's `content-type` header says otherwise.
    fn new(value: Arc<Value>, content_type: Option<&str>) -> Result<Self, Fault> {
        let Some(written) = content_type else { return Ok(Self::Json(value)) };
        let kind: Mime =
            written.trim().parse().map_err(|_| Fault::failed(format!("`{written}` is not a content type")))?;
        Ok(match &*value {
            _ if kind.subtype() == mime::JSON || kind.suffix() == Some(mime::JSON) => Self::Json(value),
            Value::Object(fields) if kind.subtype() == mime::WWW_FORM_URLENCODED => Self::Form(pairs(fields)),
            Value::Object(_) | Value::Array(_) if kind.type_() != mime::TEXT => {
                return Err(Fault::failed(format!("the `body` must be text to be sent as `{written}`")));
            }
            value => Self::Text(text(value).into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_content_type_decides_how_a_body_is_written() {
        let body = |value: Value, kind| Body::new(value.into(), kind);
        assert_eq!(body(json!("a"), None), Ok(Body::Json(json!("a").into())));
        assert_eq!(body(json!("a"), Some("application/merge-patch+json")), Ok(Body::Json(json!("a").into())));
        assert_eq!(body(json!("<a/>"), Some("Application/XML; charset=utf-8")), Ok(Body::Text("<a/>".into())));
        let form = [("a", "1"), ("a", "x y"), ("c", r#"{"d":true}"#)].map(|(name, value)| (name.into(), value.into()));
        let fields = json!({"a": [1, "x y"], "b": null, "c": {"d": true}});
        assert_eq!(body(fields.clone(), Some("application/x-www-form-urlencoded")), Ok(Body::Form(form.into())));
        assert!(body(fields, Some("multipart/form-data")).unwrap_err().message.contains("must be text"));
    }
}
