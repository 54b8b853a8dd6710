//! The test cluster, and a namespace in it for each test.

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use serde_json::{Value, json};

use super::{Command, eventually, tier, unique, weir};

/// `kubectl`, as the test cluster's administrator.
pub fn kubectl(arguments: &[&str]) -> Command {
    Command::new("kubectl", arguments).env("KUBECONFIG", tier::kubeconfig())
}

/// `helm`, as the test cluster's administrator.
pub fn helm(arguments: &[&str]) -> Command {
    Command::new("helm", arguments).env("KUBECONFIG", tier::kubeconfig())
}

/// Whether a Run is in a final phase.
pub fn is_over(run: &Value) -> bool {
    matches!(run["status"]["phase"].as_str(), Some("Succeeded" | "Failed" | "Cancelled"))
}

/// A new namespace that enforces the `restricted` Pod Security level.
///
/// Dropping it deletes it, and if the test is failing first prints what was in it.
pub struct Namespace {
    pub name: String,
    /// The administrator's client. Poll with this: each `kubectl` costs as much CPU as a hundred requests.
    pub client: Client,
}

impl Namespace {
    /// Creates one whose name begins with `prefix`.
    pub async fn create(prefix: &str) -> Self {
        let file = Kubeconfig::read_from(tier::kubeconfig()).expect("the kubeconfig can be read");
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        let client = Client::try_from(config.expect("the kubeconfig is valid")).expect("a Kubernetes client");
        let name = unique(&format!("{prefix}-"));
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let object = serde_json::from_value(json!({"metadata": {"name": name, "labels": labels}})).unwrap();
        let namespaces = Api::<v1::Namespace>::all(client.clone());
        namespaces.create(&Default::default(), &object).await.expect("a namespace can be created");
        Self { name, client }
    }

    /// [`kubectl`] in this namespace.
    pub fn kubectl(&self, arguments: &[&str]) -> Command {
        kubectl(&["--namespace", &self.name]).args(arguments)
    }

    /// [`weir`] with the cluster's kubeconfig and `-n` for this namespace.
    pub fn weir(&self, arguments: &[&str]) -> Command {
        weir(arguments).args(["-n", &self.name]).env("KUBECONFIG", tier::kubeconfig())
    }

    /// Applies YAML with kubectl, and insists that it is accepted.
    pub async fn apply(&self, manifests: &str) {
        self.kubectl(&["apply", "-f", "-"]).stdin(manifests).succeed().await;
    }

    /// A typed client for this namespace's objects of one kind.
    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    /// One of Weir's objects, such as `("runs", "ticket-17")`, or null if it does not exist.
    pub async fn get(&self, plural: &str, name: &str) -> Value {
        self.read(&format!("{plural}/{name}")).await
    }

    /// All of Weir's objects of one kind, such as `"journals"`.
    pub async fn list(&self, plural: &str) -> Vec<Value> {
        serde_json::from_value(self.read(plural).await["items"].take()).expect("the kind exists")
    }

    /// Waits until what [`Self::get`] gives passes `test`, and gives it.
    pub async fn wait_for(&self, plural: &str, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{plural}/{name} in {}", self.name), async || {
            let mut object = self.get(plural, name).await;
            if test(&object) { Ok(object) } else { Err(object["status"].take()) }
        })
        .await
    }

    /// Waits until a Run is in a final phase, and gives it.
    pub async fn finished(&self, run: &str) -> Value {
        self.wait_for("runs", run, is_over).await
    }

    /// Force-deletes the pod that a Run is bound to.
    pub async fn kill_executor(&self, run: &str) {
        let run = self.get("runs", run).await;
        let pod = run["status"]["executor"].as_str().expect("the Run is bound to a pod");
        self.kubectl(&["delete", "pod", pod, "--force", "--grace-period=0"]).succeed().await;
    }

    async fn read(&self, path: &str) -> Value {
        let path = format!("/apis/weir.dev/v1alpha1/namespaces/{}/{path}", self.name);
        match self.client.request(http::Request::get(&path).body(Vec::new()).unwrap()).await {
            Ok(object) => object,
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            Err(error) => panic!("cannot read {path}: {error}"),
        }
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.kubectl(&["get", "runs.weir.dev,pods,events", "-o", "wide"]).blocking());
            eprintln!("{}", self.kubectl(&["logs", "--selector=!none", "--prefix", "--tail=40"]).blocking());
        }
        kubectl(&["delete", "namespace", &self.name, "--wait=false"]).blocking();
    }
}
