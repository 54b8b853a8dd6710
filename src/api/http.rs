//! How a service that speaks HTTP is reached. Connections and Models share these fields.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, SecretSource, Text, egress, is_default};

/// An HTTP API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpConnection {
    /// The base URL. A path or a redirect that leaves it is denied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The base URL, from a Secret, for a webhook whose URL is its credential.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_from: Option<SecretSource>,
    /// How the service is reached.
    #[serde(flatten)]
    pub access: HttpAccess,
}

impl HttpConnection {
    /// Every mistake that the schema cannot catch, each starting with its field.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.access.problems();
        problems.extend(twin_problem("url", self.url.is_some(), &self.url_from, true));
        problems.extend(self.url.iter().filter_map(|url| url_problem("url", url)));
        problems
    }
}

/// Credentials, trust and patience.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpAccess {
    /// Headers that are sent with every request. They win over a node's headers of the same name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub headers: Vec<NamedValue>,
    /// Query parameters that are sent with every request. They win over a node's parameters of the same name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub query: Vec<NamedValue>,
    /// A token that is sent as `Authorization: Bearer TOKEN`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bearer_token_from: Option<SecretSource>,
    /// HTTP basic authentication.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basic_auth: Option<BasicAuth>,
    /// OAuth 2.0 with the client credentials grant. A token is kept until it expires or is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oauth2: Option<OAuth2>,
    /// A private certificate authority, and a client certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// The proxy that requests go through. `HTTPS_PROXY` and the like are never read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// How long the service may send nothing, before or during its answer. Defaults to 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_timeout: Option<Duration>,
}

impl HttpAccess {
    /// Whether `headers` has one of this name.
    pub fn sets_header(&self, name: &str) -> bool {
        self.headers.iter().any(|header| header.name.eq_ignore_ascii_case(name))
    }

    /// Every mistake that the schema cannot catch, each starting with its field.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        let mut twin = |field: &str, plain, secret, required| {
            problems.extend(twin_problem(field, plain, secret, required));
        };
        let parameters = self.oauth2.as_ref().map_or(&[][..], |oauth2| &oauth2.parameters);
        for (list, items) in [("headers", &*self.headers), ("query", &self.query), ("oauth2.parameters", parameters)] {
            for (index, item) in items.iter().enumerate() {
                twin(&format!("{list}.{index}.value"), item.value.is_some(), &item.value_from, true);
            }
        }
        if let Some(basic) = &self.basic_auth {
            twin("basicAuth.username", basic.username.is_some(), &basic.username_from, true);
        }
        if let Some(oauth2) = &self.oauth2 {
            twin("oauth2.clientId", oauth2.client_id.is_some(), &oauth2.client_id_from, true);
        }
        if let Some(proxy) = &self.proxy {
            twin("proxy.url", proxy.url.is_some(), &proxy.url_from, true);
        }
        if let Some(tls) = &self.tls {
            twin("tls.ca", tls.ca.is_some(), &tls.ca_from, false);
            if tls.cert_from.is_some() != tls.key_from.is_some() {
                problems.push("tls: `certFrom` and `keyFrom` go together".into());
            }
        }
        problems.extend(self.oauth2.iter().filter_map(|oauth2| url_problem("oauth2.tokenUrl", &oauth2.token_url)));
        problems.extend(self.proxy.iter().filter_map(|proxy| url_problem("proxy.url", proxy.url.as_ref()?)));
        for (index, NamedValue { name, .. }) in self.headers.iter().enumerate() {
            if name.parse::<::http::HeaderName>().is_err() || egress::is_framing_header(name) {
                problems.push(format!("headers.{index}.name: `{name}` is not a header that can be set"));
            }
        }
        let schemes = [self.bearer_token_from.is_some(), self.basic_auth.is_some(), self.oauth2.is_some()];
        if schemes.into_iter().filter(|set| *set).count() > 1 {
            problems.push("bearerTokenFrom, basicAuth, oauth2: set at most one".into());
        }
        if self.idle_timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            problems.push("idleTimeout: must be longer than 0s".into());
        }
        problems
    }
}

/// Says what is wrong with a field and its secret twin, if anything is.
pub(super) fn twin_problem(field: &str, plain: bool, secret: &Option<SecretSource>, required: bool) -> Option<String> {
    let name = field.rsplit('.').next().unwrap_or(field);
    match (plain, secret.is_some()) {
        (true, true) => Some(format!("{field}: set `{name}` or `{name}From`, not both")),
        (false, false) if required => Some(format!("{field}: set `{name}` or `{name}From`")),
        _ => None,
    }
}

/// Says what is wrong with the base URL of a service, if anything is.
pub(super) fn url_problem(field: &str, url: &str) -> Option<String> {
    match url::Url::parse(url) {
        Ok(url) if url.password().is_some() => Some(format!("{field}: holds a password, which belongs in a Secret")),
        Ok(url) if matches!(url.scheme(), "http" | "https") => None,
        _ => Some(format!("{field}: `{url}` is not an http:// or https:// URL")),
    }
}

/// A header or a parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedValue {
    /// Its name.
    pub name: String,
    /// Its value, if that is not secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Text>,
    /// Its value, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_from: Option<SecretSource>,
}

/// A user's name and password.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BasicAuth {
    /// The user's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username: Option<Text>,
    /// The user's name, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username_from: Option<SecretSource>,
    /// The password. Defaults to an empty one, for services that take their key as the user's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_from: Option<SecretSource>,
}

/// An OAuth 2.0 client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OAuth2 {
    /// Where tokens are issued. It is reached with the same `tls` and `proxy` as the service.
    pub token_url: String,
    /// The client's ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_id: Option<Text>,
    /// The client's ID, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_id_from: Option<SecretSource>,
    /// The client's secret.
    pub client_secret_from: SecretSource,
    /// The scopes to ask for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub scopes: Vec<String>,
    /// More parameters of the token request, such as `audience`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub parameters: Vec<NamedValue>,
    /// Where the ID and secret go: in the `header`, as basic authentication (the default), or in the `body`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub credentials_in: CredentialsIn,
}

/// The places for an OAuth 2.0 client's credentials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum CredentialsIn {
    #[default]
    Header,
    Body,
}

/// Certificates, as PEM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// Certificate authorities that are trusted besides the system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    /// The same, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_from: Option<SecretSource>,
    /// The client's certificate chain, for mutual TLS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cert_from: Option<SecretSource>,
    /// The private key of `certFrom`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_from: Option<SecretSource>,
}

/// An HTTP proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// Its URL, such as `http://proxy:3128`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Its URL, from a Secret, which may hold credentials: `http://USER:PASSWORD@proxy:3128`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_from: Option<SecretSource>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_mistake_is_reported_under_its_field() {
        let secret = json!({"secretKeyRef": {"name": "s", "key": "k"}});
        let connection: HttpConnection = serde_json::from_value(json!({
            "url": "https://ann:hunter2@example.com",
            "headers": [{"name": "a"}, {"name": "Content-Length", "value": 1}, {"name": "Host", "value": "fine"}],
            "basicAuth": {"username": "ann", "usernameFrom": secret},
            "oauth2": {"tokenUrl": "idp/token", "clientId": 7, "clientSecretFrom": secret},
            "tls": {"certFrom": secret},
        }))
        .unwrap();
        assert_eq!(
            connection.problems(),
            [
                "headers.0.value: set `value` or `valueFrom`",
                "basicAuth.username: set `username` or `usernameFrom`, not both",
                "tls: `certFrom` and `keyFrom` go together",
                "oauth2.tokenUrl: `idp/token` is not an http:// or https:// URL",
                "headers.1.name: `Content-Length` is not a header that can be set",
                "bearerTokenFrom, basicAuth, oauth2: set at most one",
                "url: holds a password, which belongs in a Secret",
            ]
        );
    }
}
