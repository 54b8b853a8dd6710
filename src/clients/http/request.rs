//! A request, and what a redirect makes of it.

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_LANGUAGE, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::api::{Fault, FaultKind, egress};
use crate::script::text;

/// What to send. Cloning it does not copy its body.
#[derive(Clone)]
pub struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Option<Bytes>,
    /// Redirects that are answers.
    pub(super) unfollowed: Vec<u16>,
}

impl Request {
    /// A request with no body. Its URL comes from [`super::Endpoint::url`].
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), body: None, unfollowed: Vec::new() }
    }

    /// Sets a header, unless it is one that a Flow may not set.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, Fault> {
        if egress::is_reserved_header(name) {
            return Err(Fault::new(FaultKind::Denied, format!("the header `{name}` cannot be set")));
        }
        let (name, value) = header(name, value)?;
        self.headers.insert(name, value);
        Ok(self)
    }

    /// Adds parameters to the query.
    pub fn query(mut self, pairs: &[(String, String)]) -> Self {
        if !pairs.is_empty() {
            self.url.query_pairs_mut().extend_pairs(pairs);
        }
        self
    }

    /// Sets the body, and its content type unless a header already has.
    pub fn body(mut self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        self.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        self.body = Some(body.into());
        self
    }

    /// Sets a JSON body.
    pub fn json(self, body: &Value) -> Self {
        self.body("application/json", serde_json::to_vec(body).expect("a JSON value can be written"))
    }

    /// Sets a form as the body.
    pub fn form(self, pairs: &[(String, String)]) -> Self {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        self.body("application/x-www-form-urlencoded", form)
    }

    /// Has redirects with these status codes returned rather than followed.
    pub fn unfollowed(mut self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.unfollowed.extend(statuses);
        self
    }

    /// Becomes the request that a redirect asks for.
    pub(super) fn redirect(&mut self, status: StatusCode, url: Url) {
        let becomes_get = match status {
            StatusCode::SEE_OTHER => self.method != Method::HEAD,
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => self.method == Method::POST,
            _ => false,
        };
        if becomes_get {
            (self.method, self.body) = (Method::GET, None);
            self.headers.remove(CONTENT_TYPE);
        }
        if url.origin() != self.url.origin() {
            // Any other header may be a credential, whatever it is called.
            let harmless = [ACCEPT, ACCEPT_LANGUAGE, CONTENT_TYPE, USER_AGENT];
            self.headers =
                harmless.into_iter().filter_map(|name| Some((name.clone(), self.headers.remove(name)?))).collect();
        }
        self.url = url;
    }
}

/// A header, without the line break that ends so many Secrets. An error never quotes the value.
pub(super) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Fault> {
    let parsed = name.parse().map_err(|_| Fault::failed(format!("`{name}` is not a header's name")))?;
    let invalid =
        |_| Fault::failed(format!("the value of the header `{name}` holds a line break or control character"));
    Ok((parsed, HeaderValue::from_bytes(value.trim().as_bytes()).map_err(invalid)?))
}

/// The parameters of a query or form for these fields: a list repeats its name, null is left out, and any other
/// value that is not text is written as JSON.
pub fn pairs<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for (name, value) in fields {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        pairs.extend(items.iter().filter(|item| !item.is_null()).map(|item| (name.clone(), text(item).into())));
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_do_not_follow_a_redirect_to_another_origin() {
        let request = Request::new(Method::PUT, "https://a.example/".parse().unwrap());
        let mut request = request.header("x-api-key", "k").unwrap().json(&Value::Null);
        request.redirect(StatusCode::FOUND, "https://a.example/next".parse().unwrap());
        assert!(request.headers.contains_key("x-api-key") && request.method == Method::PUT);
        request.redirect(StatusCode::TEMPORARY_REDIRECT, "https://b.example/".parse().unwrap());
        assert_eq!(request.headers.keys().collect::<Vec<_>>(), [CONTENT_TYPE]);
    }

    #[test]
    fn a_header_cannot_choose_the_host_or_start_another() {
        let set = |name, value| Request::new(Method::GET, "https://a.example/".parse().unwrap()).header(name, value);
        assert_eq!(set("HOST", "b").err().unwrap().kind, FaultKind::Denied);
        assert_eq!(set("Transfer-Encoding", "chunked").err().unwrap().kind, FaultKind::Denied);
        assert!(set("x", "a\r\nb: c").err().unwrap().message.contains("line break"));
    }
}
