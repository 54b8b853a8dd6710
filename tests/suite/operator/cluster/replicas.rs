//! Leader election, among controllers of the test's own that serve no namespace that exists.

use k8s_openapi::api::coordination::v1::Lease;
use tokio::net::TcpListener;

use crate::support::{Namespace, Process, eventually, tier, unique, weir};

struct Replica {
    process: Process,
    url: String,
}

impl Replica {
    async fn start(namespace: &Namespace, name: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap().to_string();
        let command = weir(&["controller", "--executor-image=none", "--identity", name, "--home", &namespace.name]);
        let command = command.args(["--listen", &address, "--namespace", &unique("none-")]);
        let process = command.env("KUBECONFIG", tier::kubeconfig()).spawn();
        let replica = Self { process, url: format!("http://{address}") };
        eventually("a replica to be ready", async || replica.get("readyz").await).await;
        replica
    }

    async fn get(&self, path: &str) -> reqwest::Result<String> {
        let client = reqwest::Client::builder().no_proxy().build()?;
        client.get(format!("{}/{path}", self.url)).send().await?.error_for_status()?.text().await
    }

    async fn until_leading(&self, leading: bool) {
        let line = format!("\nweir_controller_leader {}\n", u8::from(leading));
        eventually(&line, async || {
            let metrics = self.get("metrics").await.unwrap();
            if metrics.contains(&line) { Ok(()) } else { Err(metrics) }
        })
        .await;
    }
}

async fn holder(namespace: &Namespace) -> Option<String> {
    namespace.api::<Lease>().get("weir-leader").await.unwrap().spec.unwrap().holder_identity
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_silent_leader_is_replaced_and_stands_down_and_one_that_is_told_to_stop_hands_over() {
    let namespace = Namespace::create("election").await;
    let mut first = Replica::start(&namespace, "first").await;
    first.until_leading(true).await;
    let mut second = Replica::start(&namespace, "second").await;
    assert_eq!(holder(&namespace).await.as_deref(), Some("first"));

    first.process.signal("STOP").await;
    second.until_leading(true).await;
    first.process.signal("CONT").await;
    first.until_leading(false).await;
    assert_eq!(holder(&namespace).await.as_deref(), Some("second"));

    second.process.signal("TERM").await;
    assert_eq!(second.process.output().await.code, Some(0));
    first.until_leading(true).await;
    first.process.signal("TERM").await;
    assert_eq!(first.process.output().await.code, Some(0));
    assert_eq!(holder(&namespace).await, None);
}
