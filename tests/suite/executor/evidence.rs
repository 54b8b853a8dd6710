//! The Run's evidence, as `verify` sees it after a resume and in a retry.

use serde_json::json;
use weir::api::{Run, RunPhase};
use weir::executor::journal_of;
use weir::store::Store;

use super::rig::{Rig, node, output};

/// `early` starts beside the research, and is still under way when the executor is lost.
const MAIN: &str = r#"
nodes:
  - {name: research, flow: {name: research}}
  - {name: early, verify: {citationCoverage: 0, judge: {node: judge}}}
  - {name: judge, http: {connection: api, method: GET, path: /judge}}
  - {name: write, http: {connection: api, method: GET, path: /write}}
  - {name: late, verify: {minimumEvidence: 1, citationCoverage: 1, allowedDomains: [example.com]}}
  - {name: show, end: {value: ["{{ nodes.early.evidence }}", "{{ nodes.late.evidence }}"]}}
edges: [{from: research, to: write}, {from: write, to: late}, {from: late, to: show}, {from: early, to: show}]
"#;

/// A Run with the journal of `run`, in which the node that gave `found` also reported a source.
async fn with_evidence(rig: &Rig, run: &Run) -> Run {
    let mut copy = rig.run("copy", json!({}));
    copy.status = run.status.clone();
    let journal = String::from_utf8(rig.journal(run).await.concat()).unwrap();
    let evidence = r#""output":"found","evidence":[{"source":"https://example.com/a","mark":"1"}]"#;
    let journal = journal.replacen(r#""output":"found""#, evidence, 1);
    rig.store.create(&journal_of(&copy), 1).append(journal.into()).await.unwrap();
    copy
}

#[tokio::test]
async fn a_node_sees_the_evidence_from_before_its_start_after_a_resume_and_in_a_retry() {
    let rig = Rig::new(json!({
        "/find": {"text": "found"},
        "/judge": [{"delay": 60}, {"text": "SCORE: 9"}],
        "/write": [{"delay": 60}, {"status": 400, "delay": 0.2}, {"text": "It is so [1]."}],
    }))
    .await;
    rig.flow("research", "nodes: [{name: find, http: {connection: api, path: /find}}]");
    rig.flow("main", MAIN);
    let mut run = rig.run("first", json!({}));
    rig.crash_at(&mut run, "/write", 1).await;

    let resumed = rig.resume(&mut with_evidence(&rig, &run).await).await;
    assert_eq!(resumed.phase, RunPhase::Failed);
    assert_eq!(node(&resumed, "early").outcome.as_deref(), Some("pass"));
    let retried = rig.finish("retry", json!({"retryOf": {"run": "copy"}})).await;
    assert_eq!(*output(&retried), json!([[], [{"source": "https://example.com/a", "mark": "1", "verified": true}]]));
    assert_eq!(rig.mock.calls("/find"), 1);
}
