//! Requests to the installed controller.

use hmac::{Hmac, KeyInit, Mac};
use k8s_openapi::api::rbac::v1::Role;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::support::{Namespace, Process, condition, eventually, kubectl, manifests, repository, resource};

const KEY: &str = "a key that GitHub knows";
const TOKEN: &str = "a-token-for-alerts";

/// One of the pods behind the Service of Triggers, through a forwarded port.
struct Replica {
    url: String,
    _forward: Process,
}

impl Replica {
    async fn all(namespace: &Namespace) -> Vec<Self> {
        let selector = "--selector=kubernetes.io/service-name=weir-triggers";
        let slices = kubectl(&["get", "endpointslices", "-n", "weir-system", selector, "-o", "json"]).output().await;
        let (slice, mut replicas) = (slices.json()["items"][0].take(), Vec::new());
        for endpoint in slice["endpoints"].as_array().unwrap().iter().filter(|it| it["conditions"]["ready"] == true) {
            let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let pod = endpoint["targetRef"]["name"].as_str().unwrap();
            let ports = format!("{port}:{}", slice["ports"][0]["port"]);
            let forward = kubectl(&["port-forward", "-n", "weir-system", pod, &ports]).spawn();
            let url = format!("http://127.0.0.1:{port}/triggers/{}", namespace.name);
            replicas.push(Self { url, _forward: forward });
        }
        assert!(!replicas.is_empty(), "{slice:#}");
        replicas
    }

    fn post(&self, trigger: &str, body: &Value) -> RequestBuilder {
        reqwest::Client::builder().no_proxy().build().unwrap().post(format!("{}/{trigger}", self.url)).json(body)
    }

    /// The first answer that comes once this replica has learnt of the Trigger and its Secret.
    async fn admitted(&self, trigger: &str, body: &Value, sign: impl Fn(RequestBuilder) -> RequestBuilder) -> Answer {
        eventually(&format!("{trigger} to be served"), async || match sign(self.post(trigger, body)).send().await {
            Ok(reply) if reply.status() != 401 => Ok((reply.status().as_u16(), reply.json::<Value>().await.unwrap())),
            other => Err(format!("{other:?}")),
        })
        .await
    }
}

type Answer = (u16, Value);

async fn send(request: RequestBuilder) -> Answer {
    let reply = request.send().await.unwrap();
    (reply.status().as_u16(), reply.json().await.unwrap())
}

fn bearer(request: RequestBuilder) -> RequestBuilder {
    request.bearer_auth(TOKEN)
}

async fn with_secret() -> Namespace {
    let namespace = Namespace::create("triggers").await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hooks"},
        "stringData": {"github": KEY, "alertmanager": TOKEN}});
    namespace.apply(&secret.to_string()).await;
    namespace
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_samples_deliveries_give_one_run_each_whichever_replica_gets_them() {
    let namespace = with_secret().await;
    namespace.apply(&std::fs::read_to_string(repository("config/samples/triggers.yaml")).unwrap()).await;
    let replicas = Replica::all(&namespace).await;
    let trigger = namespace.wait_for("triggers", "github", |it| condition(it, "Ready")["status"] == "True").await;
    let url = format!("http://weir-triggers.weir-system.svc/triggers/{}/github", namespace.name);
    assert_eq!(trigger["status"]["url"], url);

    let issue = json!({"action": "opened", "issue": {"id": 17, "title": "Export crashes"}});
    let mac = Hmac::<sha2::Sha256>::new_from_slice(KEY.as_bytes()).unwrap().chain_update(issue.to_string());
    let hex: String = mac.finalize().into_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    let github = |request: RequestBuilder, event: &str| {
        request.header("X-Hub-Signature-256", format!("sha256={hex}")).header("X-GitHub-Event", event)
    };
    let ignored = replicas[0].admitted("github", &issue, |request| github(request, "ping")).await;
    assert_eq!(ignored, (200, json!({"filtered": true})));
    let (status, first) = send(github(replicas[0].post("github", &issue), "issues")).await;
    assert_eq!((status, &first["duplicate"]), (202, &json!(false)), "{first}");
    for replica in &replicas {
        let again = replica.admitted("github", &issue, |request| github(request, "issues")).await;
        assert_eq!(again, (202, json!({"run": first["run"], "duplicate": true})));
    }
    let forged = send(github(replicas[0].post("github", &json!({"action": "opened"})), "issues")).await;
    assert_eq!(forged.0, 401);
    assert_eq!(send(github(replicas[0].post("absent", &issue), "issues")).await, forged);

    let alert = json!({"status": "firing", "groupKey": "{}:{}", "commonLabels": {"alertname": "DiskFull"},
        "alerts": [{"startsAt": "2027-03-14T10:00:00Z"}]});
    let (status, second) = replicas[0].admitted("alerts", &alert, bearer).await;
    assert_eq!(status, 202, "{second}");
    for (answer, output) in [(first, "GitHub: Export crashes"), (second, "Alertmanager: DiskFull")] {
        assert_eq!(namespace.finished(answer["run"].as_str().unwrap()).await["status"]["output"], output);
    }
    assert_eq!(namespace.list("runs").await.len(), 2);
    let role = namespace.api::<Role>().get("weir-executor").await.unwrap();
    assert!(!json!(role.rules).to_string().contains("secrets"), "executors may read a Trigger's Secret");
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_trigger_waits_for_its_run_and_keeps_its_limits() {
    let namespace = with_secret().await;
    let trigger = |name, mut spec: Value| {
        spec["auth"] = json!({"bearer": {"tokenFrom": {"secretKeyRef": {"name": "hooks", "key": "alertmanager"}}}});
        resource("Trigger", name, spec)
    };
    let greet = json!({"flow": {"nodes": [{"name": "say", "template": {"text": "Hello, {{ input.name }}"}}]}});
    let stuck = json!({"flowRef": {"name": "absent"}});
    let triggers = [
        trigger("ask", json!({"wait": "80s", "run": greet})),
        trigger("paused", json!({"suspend": true, "run": stuck})),
        trigger("slow", json!({"wait": "100ms", "limits": {"perMinute": 1, "bodyBytes": 8}, "run": stuck})),
    ];
    namespace.apply(&manifests(&triggers)).await;
    let replica = Replica::all(&namespace).await.remove(0);

    let (status, answer) = replica.admitted("ask", &json!({"name": "Ada"}), bearer).await;
    assert_eq!((status, &answer["output"]), (200, &json!("Hello, Ada")), "{answer}");
    let (status, answer) = send(bearer(replica.post("ask", &json!({})))).await;
    assert!(status == 502 && answer["error"].as_str().unwrap().contains("input.name"), "{answer}");
    assert_eq!(replica.admitted("paused", &json!({}), bearer).await.0, 503);

    assert_eq!(send(replica.post("slow", &json!({})).bearer_auth("wrong")).await.0, 401);
    let (status, answer) = replica.admitted("slow", &json!({}), bearer).await;
    assert!(status == 202 && answer["run"].is_string(), "{answer}");
    let limited = bearer(replica.post("slow", &json!({}))).send().await.unwrap();
    assert!(limited.status() == 429 && limited.headers().contains_key("retry-after"), "{limited:?}");
    assert_eq!(send(bearer(replica.post("slow", &json!("too large")))).await.0, 413);
    assert_eq!(namespace.list("runs").await.len(), 3);

    namespace.kubectl(&["delete", "triggers.weir.dev", "paused"]).succeed().await;
    eventually("the Trigger to be forgotten", async || {
        let (status, _) = send(bearer(replica.post("paused", &json!({})))).await;
        (status == 401).then_some(()).ok_or(status)
    })
    .await;
}
