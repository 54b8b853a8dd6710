//! Files and `code` in real pods.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use weir::store::Bucket;
use weir::store::files::{Content, Edit};

use super::fixtures::pdf;
use super::roots::bucket;
use crate::support::{CANARY, Folder, Mock, Namespace, Reach, manifests, named, repository, resource, tier, unique};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a cluster and S3"]
async fn the_sample_reads_500_pdfs_from_s3_and_reports_the_damaged_ones() {
    let (service, prefix, namespace) = (tier::s3(), unique("invoices-"), Namespace::create("invoices").await);
    let spec = serde_json::from_value(bucket("invoices", &service.url, &prefix)[1]["spec"]["s3"].clone()).unwrap();
    let s3 = &Bucket::new("invoices", &spec, Some((&service.access_key, &service.secret_key)), "").unwrap();
    let is_damaged = |number: &usize| number % 100 == 7;
    let put = async |number: usize| {
        let mut bytes = pdf(&[&[&format!("Invoice A-{number}"), &format!("Total: {number}.25")]]);
        bytes.truncate(if is_damaged(&number) { 300 } else { bytes.len() });
        s3.edit(&Edit::Write(format!("2026/{number:03}.pdf"), Content(bytes.into()))).await
    };
    stream::iter(0..500).map(put).buffer_unordered(16).try_collect::<()>().await.unwrap();

    namespace.apply(&std::fs::read_to_string(repository("config/samples/invoices.yaml")).unwrap()).await;
    namespace.kubectl(&["delete", "connections.weir.dev", "invoices"]).succeed().await;
    namespace.apply(&manifests(&bucket("invoices", &service.pod_url(), &prefix))).await;
    let summary = namespace.weir(&["submit", "invoices", "--name", "march", "--watch"]).output().await.json();

    assert_eq!(summary["read"], 495);
    let failures = summary["failures"].as_array().unwrap();
    let damaged: Vec<_> = (0..500).filter(is_damaged).map(|number| json!(format!("2026/{number:03}.pdf"))).collect();
    assert_eq!(failures.iter().map(|failure| failure["file"].clone()).collect::<Vec<_>>(), damaged);
    assert!(failures.iter().all(|failure| failure["error"].to_string().contains("damaged PDF")), "{summary}");
    let rows: String = (0..500).filter(|n| !is_damaged(n)).map(|n| format!("2026/{n:03}.pdf,A-{n},{n}.25\n")).collect();
    let csv = namespace.weir(&["output", "march", "--file", "invoices.csv"]).succeed().await;
    assert_eq!(csv, format!("file,number,total\n{rows}"));
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn an_upload_arrives_whole_and_a_run_waits_for_its_config_map() {
    let namespace = Namespace::create("upload").await;
    let flow = json!({"nodes": [{"name": "note", "file": {"configMap": "docs", "source": "note"}}]});
    namespace.apply(&manifests(&[resource("Flow", "main", flow)])).await;
    let text: String = (0..200_000).map(|line| format!("{line}\n")).collect();
    let home = Folder::with(&[("lines", &text)]);
    let file = format!("in/lines.txt={}", home.path().join("lines").display());
    namespace.weir(&["submit", "main", "--name", "run", "--file", &file]).succeed().await;

    let says = |part: &'static str| move |run: &Value| run["status"]["message"].to_string().contains(part);
    let run = namespace.wait_for("runs", "run", says("waiting for ConfigMap `docs`")).await;
    assert_eq!(run["status"]["phase"], "Pending");
    namespace.kubectl(&["create", "configmap", "docs", "--from-literal", "note=hello"]).succeed().await;
    namespace.wait_for("runs", "run", says("without the label")).await;
    namespace.kubectl(&["label", "configmap", "docs", "weir.dev/files=true"]).succeed().await;
    assert_eq!(namespace.finished("run").await["status"]["output"], "hello");

    assert!(namespace.weir(&["output", "run", "--file", "in/lines.txt"]).succeed().await == text);
    let parts = run["spec"]["files"][0]["configMaps"].as_array().unwrap();
    assert_eq!(parts.len(), 2);
    for part in parts {
        let part = namespace.api::<ConfigMap>().get_metadata(part.as_str().unwrap()).await.unwrap();
        assert_eq!(part.metadata.owner_references.unwrap()[0].uid, run["metadata"]["uid"]);
    }
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn code_reads_no_secret_or_token_of_its_pod_and_a_pool_can_switch_it_off() {
    let (namespace, mock) = (Namespace::create("code").await, Mock::start(Reach::Pods, json!({"/a": {}})).await);
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}, "stringData": {"key": CANARY}});
    let executor = json!({
        "name": "executor",
        "env": [{"name": "OWN", "valueFrom": {"secretKeyRef": {"name": "own", "key": "key"}}}],
        "volumeMounts": [{"name": "own", "mountPath": "/own"}],
    });
    let pod =
        json!({"spec": {"containers": [executor], "volumes": [{"name": "own", "secret": {"secretName": "own"}}]}});
    let tries = [
        ("mounted", "RESULT = open('/own/key').read()"),
        (
            "token",
            "from pathlib import Path\nRESULT = Path('/var/run/secrets/kubernetes.io/serviceaccount/token').read_text()",
        ),
        ("variable", "import os\nRESULT = os.getenv('OWN')"),
        ("variables", "import os\nRESULT = dict(os.environ)"),
    ];
    // The first node has the executor read a Secret, and the second shows all that a program is given.
    let mut nodes = vec![
        json!({"name": "call", "http": {"connection": "api", "path": "/a"}}),
        json!({"name": "given", "input": "x", "code": {"source": "RESULT = INPUT"}}),
    ];
    nodes.extend(tries.map(|(name, source)| json!({"name": name, "onError": "skip", "code": {"source": source}})));
    let edges: Vec<_> = nodes[1..].iter().map(|node| json!({"from": "call", "to": node["name"]})).collect();
    let mut documents = mock.resources();
    documents.extend([
        secret,
        resource("ExecutorPool", "default", json!({"podTemplate": pod})),
        resource("ExecutorPool", "strict", json!({"allowCode": false})),
        resource("Run", "open", json!({"flow": {"nodes": nodes, "edges": edges}})),
        resource("Run", "strict", json!({"pool": "strict", "flow": {"nodes": [nodes[1]]}})),
    ]);
    namespace.apply(&manifests(&documents)).await;

    let run = namespace.finished("open").await;
    assert_eq!(named(&run["status"]["nodes"], "given")["output"], json!({"input": "x", "state": {}}));
    for (name, _) in tries {
        let node = named(&run["status"]["nodes"], name);
        assert!(node["error"].to_string().contains("no files, network, environment"), "{node}");
    }
    assert!(!(namespace.weir(&["logs", "open"]).succeed().await + &run.to_string()).contains(CANARY));
    assert_eq!(namespace.finished("strict").await["status"]["reason"], "NodeDenied");
}
