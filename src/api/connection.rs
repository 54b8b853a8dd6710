//! Connection: an outside service and its credentials.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{A2aConnection, HttpConnection, McpConnection, Readiness, SecretSource};

/// The service. Set exactly one field.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "Connection",
    namespaced,
    category = "weir",
    status = "Readiness",
    doc = "An outside service that flows in this namespace may reach, private or not, with its credentials.",
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ConnectionSpec {
    /// An HTTP API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpConnection>,
    /// An MCP server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mcp: Option<McpConnection>,
    /// An A2A agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub a2a: Option<A2aConnection>,
    /// A PostgreSQL database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub postgres: Option<DatabaseConnection>,
    /// A bucket in S3, or in a compatible service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3Connection>,
}

impl ConnectionSpec {
    /// Every mistake that the schema cannot catch, each starting with its field.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        let set = serde_json::to_value(self).ok().and_then(|spec| spec.as_object().map(serde_json::Map::len));
        if set != Some(1) {
            problems.push("a Connection needs exactly one kind of service, such as `http`".into());
        }
        problems.extend(self.http.iter().flat_map(HttpConnection::problems).map(|problem| format!("http.{problem}")));
        problems.extend(self.mcp.iter().flat_map(McpConnection::problems).map(|problem| format!("mcp.{problem}")));
        problems.extend(self.a2a.iter().flat_map(|a2a| a2a.http.problems()).map(|problem| format!("a2a.{problem}")));
        problems
    }
}

/// A database server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DatabaseConnection {
    /// The connection URL, such as `postgres://weir@db:5432/weir?sslmode=verify-full`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The connection URL, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_from: Option<SecretSource>,
    /// The password, if the URL has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_from: Option<SecretSource>,
}

/// A bucket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3Connection {
    /// The endpoint of a compatible service. Defaults to Amazon's, in `region`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The bucket's name.
    pub bucket: String,
    /// The folder in the bucket outside which nothing is read or written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// The region. Defaults to `us-east-1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The access key's ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access_key_id: Option<String>,
    /// The access key's ID, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access_key_id_from: Option<SecretSource>,
    /// The secret access key. Without a key, requests are anonymous: a pod's or a node's own identity is never used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_access_key_from: Option<SecretSource>,
}
