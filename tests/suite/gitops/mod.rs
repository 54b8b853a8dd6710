//! What Flux, Argo CD and Helm rely on.

mod cluster;
mod lua;

use serde_json::Value;

use crate::support::repository;

const SAMPLE: &str = "config/samples/gitops";

/// The sample's objects, each after those that it needs.
fn sample() -> Vec<Value> {
    let read = |name| std::fs::read_to_string(repository(&format!("{SAMPLE}/resources/{name}.yaml"))).unwrap();
    serde_saphyr::from_multiple(&["services", "flows", "starts"].map(read).join("---\n")).unwrap()
}

mod helm {
    use super::*;
    use crate::support::Command;

    #[tokio::test]
    #[ignore = "needs helm"]
    async fn a_chart_that_reads_manifests_as_files_keeps_their_braces() {
        let text = Command::new("helm", &["template"]).args([repository(SAMPLE)]).succeed().await;
        let rendered: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
        assert!(text.contains("{{ input }}"), "{text}");
        assert!(sample().iter().all(|object| rendered.contains(object)), "{text}");
    }
}
