//! Trigger: a webhook that creates Runs.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, Readiness, RunSpec, SecretSource, Text, is_default};

/// Who may call, which requests count, and the Run that each one gives.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "Trigger",
    namespaced,
    category = "weir",
    status = "TriggerStatus",
    doc = "A webhook that creates Runs. Its templates read the request as `body`, `headers` and `query`.",
    printcolumn(name = "Flow", type_ = "string", json_path = ".spec.run.flowRef.name"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Suspend", type_ = "boolean", json_path = ".spec.suspend"),
    printcolumn(name = "URL", type_ = "string", json_path = ".status.url"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct TriggerSpec {
    /// How a sender proves itself: exactly one of `hmac` and `bearer`.
    pub auth: TriggerAuth,
    /// A Jinja expression, with or without braces. A request for which it is false is answered and creates no Run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Text>,
    /// A template. Requests for which it gives the same text get the same Run, for as long as that Run exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dedupe_key: Option<Text>,
    /// The Run to create. The text in its `input`, `state` and `conversation` is templates. Here `input` defaults to
    /// the request's body and `ttl` to 7d, and `cancel`, `retryOf` and `parent` are refused.
    pub run: RunSpec,
    /// Holds the reply for up to this long, at most 5m, to give the Run's output. By default it gives only its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Duration>,
    /// Refuses every request with 503. Runs that exist go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// How large and how frequent requests may be.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: TriggerLimits,
}

impl TriggerSpec {
    /// The longest `wait`.
    pub const LONGEST_WAIT: Duration = Duration::seconds(300);
}

/// How a sender proves itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TriggerAuth {
    /// The sender signs the body, as GitHub does: a header holds its HMAC-SHA256 in hex, with or without `sha256=`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hmac: Option<HmacAuth>,
    /// The sender gives `Authorization: Bearer TOKEN`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bearer: Option<BearerAuth>,
}

/// A signature of the body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HmacAuth {
    /// The key that the sender signs with.
    pub secret_from: SecretSource,
    /// The header that holds the signature. Defaults to `X-Hub-Signature-256`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
}

/// A fixed token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BearerAuth {
    /// The token.
    pub token_from: SecretSource,
}

/// How large and how frequent requests may be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TriggerLimits {
    /// The largest body, up to 4 MiB. A larger one gets 413.
    #[schemars(range(min = 1, max = 4_194_304))]
    pub body_bytes: u32,
    /// The most requests a minute that each controller replica turns into Runs; as many may come at once. More get 429.
    #[schemars(range(min = 1, max = 60_000))]
    pub per_minute: u32,
}

impl Default for TriggerLimits {
    fn default() -> Self {
        Self { body_bytes: 1 << 20, per_minute: 300 }
    }
}

/// Where a Trigger is served, and whether it can be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TriggerStatus {
    /// Where to POST.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(flatten)]
    pub readiness: Readiness,
}
