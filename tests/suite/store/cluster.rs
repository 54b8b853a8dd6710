//! The store in Journal objects.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{Method, StatusCode, request};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use kube::api::{Patch, PatchParams};
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use weir::api::{Journal, Run};
use weir::store::{Error, LogId, Objects, Store, delete_journals};

use super::conformance::Subject;
use super::runs::log_of;
use super::{Mishap, assert_same, client, formats, noise, serve, uid, write};
use crate::support::{Namespace, resource, unique};

async fn namespace() -> Namespace {
    Namespace::create("store").await
}

fn objects(namespace: &Namespace) -> Objects {
    Objects::new(namespace.client.clone(), &namespace.name)
}

impl Subject for Namespace {
    fn stores(&self) -> [Arc<dyn Store>; 2] {
        [Arc::new(objects(self)), Arc::new(objects(self))]
    }

    /// The Run is real, or the garbage collector would take its log. Its Flow is not, so it never starts.
    async fn log(&self) -> LogId {
        let run = resource("Run", &unique("run-"), json!({"flowRef": {"name": "triage"}}));
        log_of(&self.api::<Run>().create(&Default::default(), &serde_json::from_value(run).unwrap()).await.unwrap())
    }
}

/// What the relay does with a request in place of passing it on.
enum Trouble {
    Mishap(Mishap),
    Refusal(StatusCode),
}

/// Stands between a store and the API server.
struct Relay {
    client: Client,
    /// What happens to the next requests; `None` passes one on.
    script: Mutex<VecDeque<Option<Trouble>>>,
    methods: Mutex<Vec<Method>>,
}

impl Relay {
    /// Also gives a store that leads through it.
    async fn start(namespace: &Namespace) -> (Arc<Self>, Objects) {
        let relay =
            Arc::new(Self { client: namespace.client.clone(), script: Mutex::default(), methods: Mutex::default() });
        let router = axum::Router::new().fallback(Self::carry).layer(DefaultBodyLimit::disable());
        let url = serve(router.with_state(relay.clone())).await;
        (relay, Objects::new(client(&url), &namespace.name))
    }

    async fn carry(State(relay): State<Arc<Self>>, mut head: request::Parts, body: Bytes) -> Response {
        relay.methods.lock().push(head.method.clone());
        let trouble = relay.script.lock().pop_front().flatten();
        match trouble {
            Some(Trouble::Refusal(status)) => return (status, "not now").into_response(),
            Some(Trouble::Mishap(Mishap::LostRequest)) => return StatusCode::BAD_GATEWAY.into_response(),
            Some(Trouble::Mishap(Mishap::LostReply)) | None => {}
        }
        head.headers.remove("host");
        let reply = relay.client.send(http::Request::from_parts(head, body.into())).await.unwrap();
        let (status, body) = (reply.status(), reply.into_body().collect_bytes().await.unwrap());
        if trouble.is_some() { StatusCode::BAD_GATEWAY.into_response() } else { (status, body).into_response() }
    }

    fn take_methods(&self) -> String {
        std::mem::take(&mut *self.methods.lock()).iter().map(Method::as_str).collect::<Vec<_>>().join(" ")
    }
}

/// What the namespace's Journal objects take as JSON.
async fn stored_bytes(namespace: &Namespace) -> u64 {
    namespace.list("journals").await.iter().map(|journal| journal.to_string().len() as u64).sum()
}

conformance!(namespace().await, #[ignore = "needs a cluster"]);

#[tokio::test]
#[ignore = "needs a cluster"]
async fn format_1_is_read_and_resumed() {
    let namespace = namespace().await;
    namespace.apply(formats::JOURNALS).await;
    formats::check_log(&objects(&namespace)).await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn ten_calls_cost_eleven_writes_of_one_object_that_its_run_owns() {
    let namespace = namespace().await;
    let ((relay, store), log) = (Relay::start(&namespace).await, namespace.log().await);
    write(&store, &log, &(1500..1511).map(noise).collect::<Vec<_>>()).await;
    assert_eq!(relay.take_methods(), format!("POST{}", " PUT".repeat(10)));

    let [journal] = &namespace.list("journals").await[..] else { panic!("there should be one segment") };
    let run = log.owner.unwrap();
    assert_eq!(journal["metadata"]["labels"], json!({"weir.dev/run-uid": run.uid, "weir.dev/flow": "triage"}));
    let owner = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "Run", "name": run.name, "uid": run.uid});
    assert_eq!(journal["metadata"]["ownerReferences"], json!([owner]));
    assert_eq!(journal["metadata"]["managedFields"], Value::Null);
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_long_log_is_small_segments_of_which_all_but_the_last_are_sealed() {
    let namespace = namespace().await;
    let (log, entries) = (namespace.log().await, (2000..2050).map(noise).collect::<Vec<_>>());
    write(&objects(&namespace), &log, &entries).await;
    let segments = namespace.api::<Journal>().list(&Default::default()).await.unwrap().items;
    assert_eq!(
        segments.iter().map(|segment| segment.spec.sealed).collect::<Vec<_>>(),
        [true, true, true, true, true, false]
    );
    assert!(segments.iter().all(|segment| segment.spec.data.len() < 32 << 10));
    assert_same(&objects(&namespace).read(&log).await.unwrap(), &entries);
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn whichever_request_or_reply_is_lost_each_entry_is_written_once() {
    let namespace = namespace().await;
    let (relay, store) = Relay::start(&namespace).await;
    let entries = [noise(10), noise(10), noise(30_000), noise(10), Bytes::from("x".repeat(300_000)), noise(30_000)];
    for mishap in [Mishap::LostRequest, Mishap::LostReply] {
        for place in 0.. {
            let log = namespace.log().await;
            relay.script.lock().extend((0..place).map(|_| None).chain([Some(Trouble::Mishap(mishap))]));
            write(&store, &log, &entries[..1]).await;
            let (_, mut appender) = store.open(&log, 2).await.unwrap();
            for entry in &entries[1..] {
                appender.append(entry.clone()).await.unwrap();
            }
            assert_same(&store.open(&log, 3).await.unwrap().0, &entries);
            if relay.script.lock().drain(..).count() > 0 {
                assert!(place > 10);
                break;
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_refusal_is_believed_at_first_but_waited_out_once_the_server_has_answered() {
    let namespace = namespace().await;
    let ((relay, store), log) = (Relay::start(&namespace).await, namespace.log().await);
    let refuse = |codes: &[u16]| {
        relay
            .script
            .lock()
            .extend(codes.iter().map(|code| Some(Trouble::Refusal(StatusCode::from_u16(*code).unwrap()))));
    };
    for code in [403, 404] {
        refuse(&[503, code]);
        assert!(matches!(store.read(&log).await, Err(Error::Broken(why)) if why.ends_with("not now")));
    }
    write(&store, &log, &["x".into()]).await;
    refuse(&[429, 401, 403, 404]);
    assert_eq!(store.read(&log).await.unwrap(), ["x"]);
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_tool_that_labels_the_tail_does_not_fence_its_writer() {
    let namespace = namespace().await;
    let log = namespace.log().await;
    let mut appender = write(&objects(&namespace), &log, &["before".into()]).await;
    let journals = namespace.api::<Journal>();
    let name = journals.list(&Default::default()).await.unwrap().items[0].name_any();
    let label = Patch::Merge(json!({"metadata": {"labels": {"backup": "nightly"}}}));
    journals.patch(&name, &PatchParams::default(), &label).await.unwrap();
    appender.append("after".into()).await.unwrap();
    assert_eq!(objects(&namespace).read(&log).await.unwrap(), ["before", "after"]);
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_run_is_refused_what_would_take_it_past_32_mib_before_any_of_it_is_written() {
    let namespace = namespace().await;
    let ((relay, store), log) = (Relay::start(&namespace).await, namespace.log().await);
    let second = LogId { id: format!("{}/second", log.id), ..log.clone() };
    // The first of these counts for little, since it compresses; base64 makes the second 16 MiB.
    let mut first_owner = write(&objects(&namespace), &log, &[vec![b'x'; 40 << 20].into(), noise(12 << 20)]).await;
    first_owner.append("small".into()).await.unwrap();

    let (_, mut appender) = store.open(&log, 2).await.unwrap();
    relay.take_methods();
    for refused in [appender.append(noise(12 << 20)).await, store.create(&second, 2).append(noise(12 << 20)).await] {
        let Err(Error::Full(message)) = refused else { panic!("{refused:?}") };
        assert!(["32 MiB", "PostgreSQL", "`store`", "S3", "`artifacts`"].iter().all(|word| message.contains(word)));
    }
    assert_eq!(relay.take_methods(), "");

    appender.append(noise(11 << 20)).await.unwrap();
    while appender.append(noise(100_000)).await.is_ok() {}
    let stored = stored_bytes(&namespace).await;
    assert!((Objects::RUN_BYTES * 99 / 100..=Objects::RUN_BYTES).contains(&stored), "{stored}");
    store.delete(uid(&log)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_journals_of_several_runs_are_deleted_at_once_and_their_writers_leave_none() {
    let namespace = namespace().await;
    let (logs, store) = ([namespace.log().await, namespace.log().await, namespace.log().await], objects(&namespace));
    let sealed = write(&store, &logs[0], &[noise(300_000), noise(30_000)]).await;
    let open = write(&store, &logs[1], &[noise(10)]).await;
    write(&store, &logs[2], &[noise(10)]).await;

    delete_journals(&namespace.client, &namespace.name, &[]).await.unwrap();
    delete_journals(&namespace.client, &namespace.name, &[uid(&logs[0]), uid(&logs[1])]).await.unwrap();
    for mut appender in [sealed, open] {
        assert_eq!(appender.append(noise(300_000)).await, Err(Error::Fenced));
    }
    let left = namespace.list("journals").await;
    assert_eq!(
        left.iter().map(|journal| &journal["metadata"]["labels"]["weir.dev/run-uid"]).collect::<Vec<_>>(),
        [uid(&logs[2])]
    );
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn only_the_pages_that_have_expired_are_deleted() {
    let (namespace, now) = (namespace().await, weir::api::Time::now());
    let (pages, hours) =
        (objects(&namespace).pages(), |hours: u64| now + std::time::Duration::from_secs(hours * 3_600));
    for (name, expires) in [("soon", Some(hours(1))), ("late", Some(hours(3))), ("never", None)] {
        assert_eq!(pages.swap(name, None, "data".into(), expires).await, Ok(true));
    }
    weir::store::delete_expired_pages(&namespace.client, Some(&namespace.name), hours(2)).await.unwrap();
    let left = namespace.list("journals").await;
    assert_eq!(left.iter().map(|page| &page["metadata"]["name"]).collect::<Vec<_>>(), ["late", "never"]);
}
