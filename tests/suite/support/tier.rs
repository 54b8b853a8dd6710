//! The real services that tests can use, each found through variables that the scripts in `hack/` print.
//!
//! Asking for a service that is not there panics: a test never passes by skipping its work.

use std::net::IpAddr;
use std::path::PathBuf;

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

use super::unique;

fn variable(name: &str, script: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use `make test`, or `eval \"$({script})\"`"))
}

/// The kubeconfig of a cluster that has Weir installed from the chart.
pub fn kubeconfig() -> PathBuf {
    variable("WEIR_TEST_KUBECONFIG", "hack/cluster up").into()
}

/// The address of this machine at which the cluster's pods reach it.
pub fn host_address() -> IpAddr {
    variable("WEIR_TEST_HOST_ADDRESS", "hack/cluster up").parse().expect("WEIR_TEST_HOST_ADDRESS is an IP address")
}

/// The image that Weir was installed from, as `repository:tag`.
pub fn image() -> String {
    variable("WEIR_TEST_IMAGE", "hack/install")
}

/// An empty PostgreSQL database of the test's own, on a server that has pgvector.
pub struct Postgres {
    database: String,
}

impl Postgres {
    /// Creates the database. It lasts until `hack/services down`.
    pub async fn create() -> Self {
        let database = unique("test_");
        let server = variable("WEIR_TEST_POSTGRES_URL", "hack/services up postgres");
        let mut connection = PgConnection::connect(&server).await.expect("PostgreSQL answers");
        let create = AssertSqlSafe(format!("CREATE DATABASE {database}"));
        sqlx::raw_sql(create).execute(&mut connection).await.expect("a database can be created");
        Self { database }
    }

    /// Its URL, with the password, from this machine.
    pub fn url(&self) -> String {
        self.on_server("WEIR_TEST_POSTGRES_URL")
    }

    /// Its URL, with the password, from a pod.
    pub fn pod_url(&self) -> String {
        self.on_server("WEIR_TEST_POSTGRES_POD_URL")
    }

    fn on_server(&self, name: &str) -> String {
        let mut url = Url::parse(&variable(name, "hack/services up postgres")).expect("a PostgreSQL URL");
        url.set_path(&self.database);
        url.into()
    }
}

/// A bucket that all tests share, so keep to a [`unique`] prefix. It is addressed by path, over plain HTTP.
pub struct S3 {
    pub url: String,
    pub bucket: String,
    pub access_key: String,
    pub secret_key: String,
}

impl S3 {
    /// The endpoint from a pod.
    pub fn pod_url(&self) -> String {
        variable("WEIR_TEST_S3_POD_URL", "hack/services up s3")
    }
}

pub fn s3() -> S3 {
    let setting = |name: &str| variable(&format!("WEIR_TEST_S3_{name}"), "hack/services up s3");
    S3 {
        url: setting("URL"),
        bucket: setting("BUCKET"),
        access_key: setting("ACCESS_KEY"),
        secret_key: setting("SECRET_KEY"),
    }
}

/// The `url` of a Model with `provider: openai` that llama-server answers with SmolLM2-135M-Instruct.
pub fn model_url() -> String {
    variable("WEIR_TEST_MODEL_URL", "hack/services up model")
}

/// [`model_url`] from a pod.
pub fn model_pod_url() -> String {
    variable("WEIR_TEST_MODEL_POD_URL", "hack/services up model")
}

/// The `PYTHON` that has the MCP and A2A SDKs, the `NODE`, or the `NODE_MODULES` that has MCP's own test programs.
pub fn peer_tool(name: &str) -> String {
    variable(&format!("WEIR_TEST_{name}"), "hack/peers/install")
}

/// Where pods reach a model that can call tools.
pub fn tool_model_pod_url() -> String {
    variable("WEIR_TEST_TOOL_MODEL_POD_URL", "hack/services up tool_model")
}

/// The `url`, from a pod, of a Model that llama-server answers with SmolVLM-256M-Instruct.
pub fn vision_model_pod_url() -> String {
    variable("WEIR_TEST_VISION_MODEL_POD_URL", "hack/services up vision_model")
}
