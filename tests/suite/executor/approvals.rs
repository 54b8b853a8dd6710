//! Asking people: parking, edits, expiry, handing on, withdrawing, crashes and retries.

use kube::ResourceExt;
use serde_json::{Value, json};
use weir::api::ApprovalPhase::{Approved, Delegated, Expired, Pending, Rejected, Withdrawn};
use weir::api::{Approval, ApprovalPhase, Kind, ObjectRef, Run, RunPhase, RunStatus};
use weir::executor::Signals;

use super::rig::{Crash, Rig, node, output};

async fn asked(rig: &Rig, run: &Run) -> Vec<Approval> {
    rig.approvals.list_approvals(&run.uid().unwrap()).await.unwrap()
}

async fn phases(rig: &Rig, run: &Run) -> Vec<ApprovalPhase> {
    asked(rig, run).await.iter().map(Approval::phase).collect()
}

/// Decides the Run's newest Approval, and binds the Run again.
async fn decide(rig: &Rig, run: &mut Run, decision: Value) -> RunStatus {
    let mut approval = asked(rig, run).await.pop().unwrap();
    approval.spec.decision = serde_json::from_value(decision).unwrap();
    rig.approvals.settle_approval(approval, Pending).await.unwrap();
    rig.resume(run).await
}

fn yes() -> Value {
    json!({"verdict": "approved", "by": "ann"})
}

/// A Run of `flow` after its first binding.
async fn begin(script: Value, flow: &str, input: Value) -> (Rig, Run, RunStatus) {
    let rig = Rig::new(script).await;
    rig.flow("main", flow);
    let mut run = rig.run("one", json!({"input": input}));
    let status = rig.resume(&mut run).await;
    (rig, run, status)
}

#[tokio::test]
async fn a_run_parks_on_one_approval_however_often_it_is_bound() {
    let flow = r#"
nodes:
  - {name: review, approval: {prompt: "Pay {{ input.sum }}?", reviewers: {users: ["{{ input.boss }}"]}, editable: [sum],
      expiresAfter: 1h}}
  - {name: say, template: {text: "{{ input.sum }} {{ nodes.review.decidedBy }} {{ nodes.review.note }}"}}
edges: [{from: review, to: say}]"#;
    let (rig, mut run, _) = begin(json!({}), flow, json!({"sum": 9, "boss": "ann"})).await;
    let status = rig.resume(&mut run).await;
    let [approval] = &asked(&rig, &run).await[..] else { panic!("not exactly one Approval") };
    assert_eq!((&*approval.spec.prompt, &*approval.spec.reviewers.to_string()), ("Pay 9?", "ann"));
    assert_eq!((status.phase, status.wake_at), (RunPhase::Waiting, approval.spec.expires_at));
    assert_eq!(status.waiting_for, [ObjectRef::new(Kind::Approval, &approval.name_any())]);
    let edited = json!({"verdict": "approved", "by": "ann", "note": "less", "edits": {"sum": 7}});
    assert_eq!(output(&decide(&rig, &mut run, edited).await), "7 ann less");
}

#[tokio::test]
async fn a_required_approval_is_asked_once_for_all_attempts_and_before_the_timeout_begins() {
    let flow = r#"
nodes:
  - {name: outer, requireApproval: {editable: [value]}, timeout: 1h, retry: {attempts: 2, backoff: 1ms},
     forEach: {items: ["{{ input }}"], node: get}}
  - {name: get, http: {connection: api, method: GET, path: "/{{ input }}"}}"#;
    let (rig, mut run, status) = begin(json!({"/new": [{"status": 400}, {"text": "ok"}]}), flow, json!("old")).await;
    assert_eq!((status.phase, status.wake_at), (RunPhase::Waiting, None));
    let status = decide(&rig, &mut run, json!({"verdict": "approved", "edits": {"value": "new"}})).await;
    assert_eq!((output(&status), node(&status, "outer").attempts), (&json!(["ok"]), 2));
    assert_eq!((phases(&rig, &run).await, rig.mock.calls("/old")), (vec![Approved], 0));
}

#[tokio::test]
async fn work_that_is_sent_back_is_asked_about_again_in_the_next_turn() {
    let flow = r#"
nodes:
  - {name: again, while: {condition: "True"}}
  - {name: review, approval: {}}
  - {name: mend, template: {text: "{{ input }}, {{ nodes.review.note }}"}}
  - {name: done, end: {}}
edges:
  - {from: again, outcome: continue, to: review}
  - {from: review, outcome: changes_requested, to: mend}
  - {from: mend, to: again}
  - {from: review, to: done}"#;
    let (rig, mut run, _) = begin(json!({}), flow, json!("draft")).await;
    decide(&rig, &mut run, json!({"verdict": "changes_requested", "note": "shorter"})).await;
    assert_eq!(asked(&rig, &run).await[1].spec.path, "review#2");
    assert_eq!(output(&decide(&rig, &mut run, yes()).await), "draft, shorter");
}

#[tokio::test]
async fn an_expiry_rejects_approves_or_escalates_and_a_later_decision_does_nothing() {
    let escalate = "escalate, escalateTo: {groups: [leads]}";
    for (action, outcome, rounds) in [("reject", "rejected", 1), ("approve", "approved", 1), (escalate, "rejected", 2)]
    {
        let flow = format!(
            "nodes: [{{name: review, approval: {{expiresAfter: 20ms, notify: tell, onExpiry: {action}}}}},
                {{name: tell, http: {{connection: api, path: /tell, body: '{{{{ input.event }}}} {{{{ input.groups }}}}'}}}}]"
        );
        let (rig, mut run, status) = begin(json!({"/tell": {}}), &flow, json!("x")).await;
        assert_eq!(node(&status, "review").outcome.as_deref(), Some(outcome));
        assert_eq!(rig.mock.bodies("/tell"), [json!("asked []"), json!(r#"escalated ["leads"]"#)][..rounds]);
        assert_eq!(decide(&rig, &mut run, yes()).await.phase, status.phase);
        assert_eq!(phases(&rig, &run).await, vec![Expired; rounds]);
    }
}

#[tokio::test]
async fn a_delegated_question_goes_to_others_with_the_same_expiry_even_if_nobody_can_be_told() {
    let flow = "nodes: [{name: review, approval: {expiresAfter: 1h, notify: tell}},
        {name: tell, http: {connection: api, path: /tell}}]";
    let (rig, mut run, _) = begin(json!({"/tell": {"status": 400}}), flow, json!("x")).await;
    decide(&rig, &mut run, json!({"verdict": "delegated", "by": "ann", "delegateTo": {"users": ["bo"]}})).await;
    let [first, second] = &asked(&rig, &run).await[..] else { panic!("not exactly two Approvals") };
    assert_eq!(
        (second.spec.history.as_deref(), second.spec.expires_at),
        (Some("delegated to bo by ann"), first.spec.expires_at)
    );
    let status = decide(&rig, &mut run, json!({"verdict": "rejected", "by": "bo", "note": "no"})).await;
    assert!(status.message.ends_with("rejected by bo: no"), "{}", status.message);
    assert_eq!((node(&status, "review").warnings.len(), rig.mock.calls("/tell")), (2, 2));
    assert_eq!(phases(&rig, &run).await, [Delegated, Rejected]);
}

#[tokio::test]
async fn a_reviewer_whose_name_comes_out_empty_fails_the_node_and_does_not_mean_anyone() {
    let flow = "nodes: [{name: review, approval: {reviewers: {users: ['{{ input }}']}}}]";
    let (rig, run, status) = begin(json!({}), flow, json!("")).await;
    assert!(status.message.contains("must give a name"), "{}", status.message);
    assert_eq!(phases(&rig, &run).await, []);
}

#[tokio::test]
async fn a_question_is_withdrawn_when_its_node_times_out_its_flow_fails_or_its_run_is_cancelled() {
    let timed = "nodes: [{name: each, timeout: 500ms, onError: skip, forEach: {items: [1], node: review}},
        {name: review, approval: {}}, {name: then, wait: {for: 1h}}]\nedges: [{from: each, to: then}]";
    let (rig, run, status) = begin(json!({}), timed, json!("")).await;
    assert_eq!((status.phase, phases(&rig, &run).await), (RunPhase::Waiting, vec![Withdrawn]));

    let two = "nodes: [{name: a, approval: {}}, {name: b, approval: {}}]";
    let (rig, mut run, _) = begin(json!({}), two, json!("")).await;
    assert_eq!(decide(&rig, &mut run, json!({"verdict": "rejected"})).await.reason, "NodeRejected");
    assert_eq!(phases(&rig, &run).await, [Withdrawn, Rejected]);

    let (rig, mut run, _) = begin(json!({}), two, json!("")).await;
    run.spec.cancel = true;
    assert_eq!(decide(&rig, &mut run, yes()).await.phase, RunPhase::Cancelled);
    assert_eq!(phases(&rig, &run).await, [Withdrawn, Approved]);
}

#[tokio::test]
async fn a_crash_at_any_write_asks_once_and_pays_at_most_once() {
    let flow = "nodes: [{name: pay, requireApproval: true, http: {connection: api, path: /pay}}]";
    for crash in (0..5).flat_map(|at| [true, false].map(|written| Crash { at, written })) {
        let rig = Rig::new(json!({"/pay": {}})).await;
        rig.flow("main", flow);
        *rig.store.crash.lock() = Some(crash);
        let mut run = rig.run("one", json!({}));
        while !run.phase().is_final() {
            if rig.bind(&mut run, &Signals::default()).await.is_ok_and(|status| status.phase == RunPhase::Waiting) {
                assert_eq!(rig.mock.calls("/pay"), 0);
                let mut approval = asked(&rig, &run).await.remove(0);
                approval.spec.decision = serde_json::from_value(yes()).unwrap();
                rig.approvals.settle_approval(approval, Pending).await.unwrap();
            }
        }
        assert_eq!(phases(&rig, &run).await, [Approved], "{crash:?}");
        let (status, paid) = (run.status.unwrap(), rig.mock.calls("/pay"));
        assert!(
            (paid == 1 && status.phase == RunPhase::Succeeded) || (paid <= 1 && status.reason == "NodeInterrupted")
        );
    }
}

#[tokio::test]
async fn a_retry_inherits_a_yes_only_for_the_same_question_and_can_assume_none() {
    let flow = "nodes: [{name: review, approval: {prompt: Pay?}}, {name: pay, http: {connection: api, path: /pay}}]
edges: [{from: review, to: pay}]";
    let (rig, mut run, _) = begin(json!({"/pay": [{"status": 400}, {}]}), flow, json!("x")).await;
    assert_eq!(decide(&rig, &mut run, yes()).await.phase, RunPhase::Failed);
    assert_eq!(rig.finish("same", json!({"retryOf": {"run": "one"}})).await.phase, RunPhase::Succeeded);

    for edit in ["prompt: Pay?, reviewers: {users: [bo]}}", "prompt: Pay twice?}", "prompt: Pay?}, input: z"] {
        rig.flow("main", &flow.replace("prompt: Pay?}", edit));
        run = rig.run("other", json!({"retryOf": {"run": "one", "flow": "latest"}}));
        assert_eq!(rig.resume(&mut run).await.phase, RunPhase::Waiting, "{edit}");
    }
    decide(&rig, &mut run, json!({"verdict": "rejected"})).await;
    let assumed = rig.finish("assumed", json!({"retryOf": {"run": "other", "assume": {"review": "x"}}})).await;
    assert_eq!((assumed.phase, rig.mock.calls("/pay")), (RunPhase::Waiting, 2));
}
