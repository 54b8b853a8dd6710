//! Nodes that call outside services.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Describe, Description, Part};
use crate::api::{Json, Kind, Text, egress, is_default};

/// Makes an HTTP request and gives the response's body, parsed if it is JSON. Extras: `statusCode` and `headers`,
/// also when the status is unexpected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Http {
    /// A public HTTPS URL. A template. Anything private needs a `connection`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<Text>,
    /// An `http` Connection, in place of `url`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// The path under the Connection's URL. A template, whose values are percent-encoded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<Text>,
    /// Defaults to POST. Only GET, HEAD and OPTIONS are repeated after an error or a crash, unless the node is
    /// `idempotent`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub method: Method,
    /// Headers by name. Templates. Credentials belong in a Connection.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Text>,
    /// Query parameters by name. Templates; a list repeats its parameter.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub query: BTreeMap<String, Json>,
    /// Any JSON, in which text is a template. Defaults to `{input: …}`. For GET, HEAD and DELETE there is no
    /// default, and a given body goes in the query. With a `content-type` header that is not JSON, text is sent as
    /// it is, and a map as a form if that is the type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Json>,
    /// The status codes that count as success. Defaults to 200 to 299. A redirect that is listed is not followed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500))]
    pub expected_status: Vec<u16>,
}

/// The HTTP methods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    Get,
    Head,
    Options,
    #[default]
    Post,
    Put,
    Patch,
    Delete,
}

impl From<Method> for http::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Get => Self::GET,
            Method::Head => Self::HEAD,
            Method::Options => Self::OPTIONS,
            Method::Post => Self::POST,
            Method::Put => Self::PUT,
            Method::Patch => Self::PATCH,
            Method::Delete => Self::DELETE,
        }
    }
}

impl Describe for Http {
    fn describe(&self, node: &mut Description) {
        node.extras.extend(["statusCode", "headers"]);
        node.template("url", &self.url);
        node.template("path", &self.path);
        node.templates("body", &self.body);
        for (name, value) in &self.headers {
            let field = format!("headers.{name}");
            node.template(&field, value);
            if name.parse::<http::HeaderName>().is_err() || egress::is_reserved_header(name) {
                node.problem(&field, format!("`{name}` is not a header that a flow can set"));
            }
        }
        for (index, status) in self.expected_status.iter().enumerate() {
            node.bound(&format!("expectedStatus.{index}"), Some(*status), 100..=599);
        }
        self.query.iter().for_each(|(name, value)| node.templates(&format!("query.{name}"), value));
        match (&self.url, &self.connection) {
            (None, Some(connection)) => node.need("connection", Kind::Connection, connection),
            (Some(_), None) if self.path.is_some() => node.problem("path", "goes with `connection`, not with `url`"),
            (Some(url), None) => {
                if let Some(why) = why_never_public(url) {
                    node.part("url", Part::Warning(format!("will be denied: {why}; use a Connection")));
                }
            }
            _ => node.problem("", "needs exactly one of `url` and `connection`"),
        }
    }
}

/// Why a `url` cannot be public HTTPS whatever its templates give, if its scheme and host are written out.
fn why_never_public(template: &str) -> Option<String> {
    let written = template.split('{').next()?;
    let host_is_whole = written == template || written.split_once("://")?.1.contains(['/', '?']);
    egress::why_not_public(&written.parse().ok().filter(|_| host_is_whole)?)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn findings(http: Value) -> Vec<String> {
        let mut description = Description::default();
        serde_json::from_value::<Http>(http).unwrap().describe(&mut description);
        let finding = |(field, part)| match part {
            Part::Problem(_) => Some(format!("problem at {field}")),
            Part::Warning(_) => Some(format!("warning at {field}")),
            _ => None,
        };
        description.parts.into_iter().filter_map(finding).collect()
    }

    #[test]
    fn a_url_that_will_surely_be_denied_is_a_warning() {
        for url in ["http://example.com", "https://10.0.0.1/{{ input }}", "https://localhost:8443"] {
            assert_eq!(findings(json!({"url": url})), ["warning at url"], "{url}");
        }
        for url in ["https://example.com", "{{ input }}", "https://localhost{{ input }}/"] {
            assert_eq!(findings(json!({"url": url})), [""; 0], "{url}");
        }
    }

    #[test]
    fn reserved_headers_and_impossible_statuses_are_mistakes() {
        let http =
            json!({"connection": "a", "headers": {"Host": "b", "a b": "c", "x": "d"}, "expectedStatus": [200, 20]});
        assert_eq!(
            findings(http),
            ["problem at headers.Host", "problem at headers.a b", "problem at expectedStatus.1"]
        );
    }
}
