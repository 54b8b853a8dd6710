//! Nodes that call outside services.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Describe, Description};
use crate::api::{Json, Kind, Text, is_default};

/// Makes an HTTP request and gives the response's body, parsed if it is JSON. Extras: `statusCode` and `headers`.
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
    /// default, and a given body goes in the query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Json>,
    /// The status codes that count as success. Defaults to 200 to 299.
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

impl Describe for Http {
    fn describe(&self, node: &mut Description) {
        node.extras.extend(["statusCode", "headers"]);
        node.template("url", &self.url);
        node.template("path", &self.path);
        node.templates("body", &self.body);
        self.headers.iter().for_each(|(name, value)| node.template(&format!("headers.{name}"), value));
        self.query.iter().for_each(|(name, value)| node.templates(&format!("query.{name}"), value));
        match (&self.url, &self.connection) {
            (None, Some(connection)) => node.need("connection", Kind::Connection, connection),
            (Some(_), None) if self.path.is_some() => node.problem("path", "goes with `connection`, not with `url`"),
            (Some(_), None) => {}
            _ => node.problem("", "needs exactly one of `url` and `connection`"),
        }
    }
}
