//! What SQLite and PostgreSQL both promise beyond what every store does.

use std::sync::Arc;

use futures::future::join_all;
use kube::ResourceExt;
use serde_json::json;
use weir::api::{Duration, Run, RunPhase, Time};
use weir::store::{Error, LogId, Owner, Saved, Sql, Store};

use super::conformance::Subject;
use super::{assert_same, new_log, noise, uid, write};
use crate::support::resource;

/// Two connections to a new database, and whatever keeps it in being.
pub struct Database<T> {
    pub a: Sql,
    pub b: Sql,
    pub place: T,
}

impl<T> Database<T> {
    pub async fn connect(target: &str, place: T) -> Self {
        let (a, b) = tokio::join!(Sql::connect(target), Sql::connect(target));
        Self { a: a.unwrap(), b: b.unwrap(), place }
    }
}

impl<T> Subject for Database<T> {
    fn stores(&self) -> [Arc<dyn Store>; 2] {
        [Arc::new(self.a.clone()), Arc::new(self.b.clone())]
    }
}

macro_rules! sql_conformance {
    ($database:expr $(, #[$attribute:meta])?) => {
        conformance!($database $(, #[$attribute])?);
        tests_of!(runs, [$(#[$attribute])?] $database;
            claiming_a_name_again_resumes_its_run_and_fences_the_last_claim
            racing_claims_get_one_run_and_an_epoch_each
            a_final_phase_is_final
            a_request_to_cancel_reaches_the_owner
            a_large_input_is_kept_and_leaves_nothing_behind_when_claimed_again
            the_archive_keeps_runs_of_one_name_apart_and_lists_the_newest_first
            a_sweep_deletes_expired_runs_with_their_logs
            owners_lists_the_logs_of_runs_that_are_not_stored
            namespaces_do_not_see_each_other
            hundreds_of_runs_share_commits_of_every_kind
            a_log_longer_than_a_page_is_read_and_deleted_whole
        );
    };
}

pub fn new_run(name: &str) -> Run {
    let mut run: Run = serde_json::from_value(resource("Run", name, json!({"flowRef": {"name": "triage"}}))).unwrap();
    run.metadata.uid = Some(uuid::Uuid::new_v4().to_string());
    run
}

pub fn log_of(run: &Run) -> LogId {
    let uid = run.uid().unwrap();
    LogId { id: uid.clone(), owner: Some(Owner { name: run.name_any(), uid, flow: run.flow_name() }) }
}

/// The Run, having entered `phase` that many seconds after 1970 began.
pub fn entered(run: &Run, phase: RunPhase, seconds: i64) -> Run {
    let mut run = run.clone();
    run.status.get_or_insert_default().enter(phase, "", "", None, Time::from_millis(seconds * 1000));
    run
}

pub fn epoch(run: &Run) -> u64 {
    run.status.as_ref().unwrap().epoch
}

pub async fn claiming_a_name_again_resumes_its_run_and_fences_the_last_claim<T>(Database { a, b, .. }: &Database<T>) {
    let first = a.claim(&new_run("r")).await.unwrap();
    assert_eq!((first.fresh, epoch(&first.run)), (true, 1));
    let waiting = entered(&first.run, RunPhase::Waiting, 1);
    assert_eq!(a.save_status(&waiting).await, Ok(Saved { cancel: false }));

    let second = b.claim(&new_run("r")).await.unwrap();
    assert_eq!((second.fresh, epoch(&second.run), second.run.phase()), (false, 2, RunPhase::Waiting));
    assert_eq!((second.run.uid(), &second.run.spec), (first.run.uid(), &first.run.spec));
    assert_eq!(a.save_status(&waiting).await, Err(Error::Fenced));
    assert_eq!(a.get_run("r").await.unwrap().unwrap().status, second.run.status);

    let same = a.claim(&first.run).await.unwrap();
    assert_eq!((same.fresh, epoch(&same.run)), (false, 3));
    assert!(a.get_run("other").await.unwrap().is_none());
}

pub async fn racing_claims_get_one_run_and_an_epoch_each<T>(Database { a, b, .. }: &Database<T>) {
    let claims = join_all([a, b].repeat(4).into_iter().map(async |sql| sql.claim(&new_run("r")).await.unwrap())).await;
    let mut epochs: Vec<_> = claims.iter().map(|claim| epoch(&claim.run)).collect();
    epochs.sort_unstable();
    assert_eq!(epochs, [1, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(claims.iter().filter(|claim| claim.fresh).count(), 1);
    assert!(claims.iter().all(|claim| claim.run.uid() == claims[0].run.uid()));
}

pub async fn a_final_phase_is_final<T>(Database { a, b, .. }: &Database<T>) {
    let run = a.claim(&new_run("r")).await.unwrap().run;
    let done = entered(&run, RunPhase::Succeeded, 1);
    a.save_status(&done).await.unwrap();
    a.save_status(&done).await.unwrap();
    for phase in [RunPhase::Running, RunPhase::Failed] {
        assert_eq!(a.save_status(&entered(&run, phase, 2)).await, Err(Error::Fenced));
    }
    assert_eq!(b.request_cancel("r").await, Ok(false));
    let again = b.claim(&run).await.unwrap();
    assert_eq!((again.fresh, again.run.status), (false, done.status));
}

pub async fn a_request_to_cancel_reaches_the_owner<T>(Database { a, b, .. }: &Database<T>) {
    let (one, two) = (a.claim(&new_run("one")).await.unwrap().run, a.claim(&new_run("two")).await.unwrap().run);
    let uids = [one.uid().unwrap(), two.uid().unwrap()];
    assert_eq!((b.request_cancel("two").await, b.request_cancel("three").await), (Ok(true), Ok(false)));
    assert_eq!(a.cancel_requested(&uids).await.unwrap(), uids[1..]);
    assert!(a.cancel_requested(&uids[..1]).await.unwrap().is_empty());
    assert_eq!(a.save_status(&one).await, Ok(Saved { cancel: false }));
    assert_eq!(a.save_status(&two).await, Ok(Saved { cancel: true }));
    assert!(a.claim(&new_run("two")).await.unwrap().run.spec.cancel);
}

pub async fn a_large_input_is_kept_and_leaves_nothing_behind_when_claimed_again<T>(
    Database { a, b, .. }: &Database<T>,
) {
    let input = Some(serde_json::from_value(json!("\0é".repeat(100_000))).unwrap());
    for sql in [a, b] {
        let mut run = new_run("r");
        run.spec.input = input.clone();
        assert!(sql.claim(&run).await.unwrap().run.spec.input == input);
    }
    assert!(a.get_run("r").await.unwrap().unwrap().spec.input == input);
    assert_eq!(a.owners("", 10).await.unwrap(), []);
}

pub async fn the_archive_keeps_runs_of_one_name_apart_and_lists_the_newest_first<T>(
    Database { a, b, .. }: &Database<T>,
) {
    let runs = [("nightly", 30), ("nightly", 10), ("other", 20)].map(|(name, second)| {
        let mut run = entered(&new_run(name), RunPhase::Succeeded, 60);
        run.metadata.creation_timestamp = serde_json::from_value(json!(format!("2030-01-01T00:00:{second}Z"))).unwrap();
        run
    });
    let mut edited = runs[0].clone();
    edited.spec.ttl = Some(Duration::seconds(5));
    for run in runs.iter().chain([&edited]) {
        a.archive(run).await.unwrap();
    }
    assert_eq!(json!(b.get_run("nightly").await.unwrap()), json!(edited));
    assert_eq!(json!(b.list_runs(usize::MAX).await.unwrap()), json!([edited, runs[2], runs[1]]));
    assert_eq!(b.list_runs(2).await.unwrap().len(), 2);
}

pub async fn a_sweep_deletes_expired_runs_with_their_logs<T>(Database { a, b, .. }: &Database<T>) {
    let store = async |name: &str, ttl: Option<u64>, phase, entry| {
        let mut run = new_run(name);
        run.spec.ttl = ttl.map(Duration::seconds);
        let run = a.claim(&run).await.unwrap().run;
        write(a, &log_of(&run), &[noise(entry)]).await;
        a.save_status(&entered(&run, phase, 100)).await.unwrap();
    };
    join_all((0..130).map(async |n| store(&format!("old-{n}"), Some(60), RunPhase::Failed, 10).await)).await;
    store("large", Some(60), RunPhase::Succeeded, 300_000).await;
    store("young", Some(61), RunPhase::Succeeded, 10).await;
    store("for-ever", None, RunPhase::Succeeded, 10).await;
    store("waiting", Some(1), RunPhase::Waiting, 10).await;

    assert_eq!(b.sweep(Time::from_millis(160_000)).await, Ok(131));
    let left = a.list_runs(10).await.unwrap();
    assert_eq!(left.iter().map(Run::name_any).collect::<Vec<_>>(), ["waiting", "for-ever", "young"]);
    for run in &left {
        assert_same(&a.read(&log_of(run)).await.unwrap(), &[noise(10)]);
    }
    assert_eq!(a.owners("", 10).await.unwrap(), []);
    assert!(a.claim(&new_run("large")).await.unwrap().fresh);
}

pub async fn owners_lists_the_logs_of_runs_that_are_not_stored<T>(Database { a, b, .. }: &Database<T>) {
    // More than a page of these come first.
    join_all((0..300).map(async |number| {
        let mut archived = entered(&new_run(&format!("archived-{number}")), RunPhase::Succeeded, 1);
        archived.metadata.uid = Some(format!("0-{number}"));
        a.archive(&archived).await.unwrap();
        write(a, &log_of(&archived), &[noise(1)]).await;
    }))
    .await;
    write(a, &LogId { owner: None, ..new_log() }, &[noise(1)]).await;
    let mut logs = [new_log(), new_log(), new_log()];
    logs.sort_by(|one, other| one.id.cmp(&other.id));
    let mut appenders = join_all(logs.iter().map(async |log| write(a, log, &[noise(1)]).await)).await;
    let before = Time(jiff::Timestamp::from_microsecond(jiff::Timestamp::now().as_microsecond()).unwrap());
    appenders[1].append(noise(2)).await.unwrap();

    let page = b.owners("", 2).await.unwrap();
    let seen: Vec<_> = page.iter().map(|owner| (&*owner.uid, &*owner.name, owner.last_write >= before)).collect();
    assert_eq!(seen, [(uid(&logs[0]), "ticket-17", false), (uid(&logs[1]), "ticket-17", true)]);
    let rest = b.owners(&page[1].uid, 2).await.unwrap();
    assert_eq!(rest.iter().map(|owner| &owner.uid).collect::<Vec<_>>(), [uid(&logs[2])]);
}

pub async fn namespaces_do_not_see_each_other<T>(Database { a, b, .. }: &Database<T>) {
    let (team, mut run) = (a.namespace("team-a"), new_run("r"));
    run.spec.ttl = Some(Duration::seconds(1));
    let log = log_of(&run);
    for (sql, entry) in [(a, "default's"), (&team, "team's")] {
        assert!(sql.claim(&run).await.unwrap().fresh);
        write(sql, &log, &[entry.into()]).await;
    }
    assert_eq!(b.request_cancel("r").await, Ok(true));
    let run = b.namespace("default").get_run("r").await.unwrap().unwrap();
    b.save_status(&entered(&run, RunPhase::Cancelled, 1)).await.unwrap();
    assert_eq!((team.sweep(Time::now()).await, b.sweep(Time::now()).await), (Ok(0), Ok(1)));

    assert!(b.list_runs(10).await.unwrap().is_empty());
    assert_eq!(team.read(&log).await.unwrap(), ["team's"]);
    let kept = team.get_run("r").await.unwrap().unwrap();
    assert_eq!((kept.phase(), kept.spec.cancel), (RunPhase::Pending, false));
}

pub async fn hundreds_of_runs_share_commits_of_every_kind<T>(Database { a, b, .. }: &Database<T>) {
    join_all((0..300).map(async |number| {
        let run = a.claim(&new_run(&format!("run-{number}"))).await.unwrap().run;
        let entries: Vec<_> = (0..number % 4).map(|step| noise(number + step)).collect();
        write(a, &log_of(&run), &entries).await;
        assert_same(&a.open(&log_of(&run), 2).await.unwrap().0, &entries);
        a.save_status(&entered(&run, RunPhase::Succeeded, 1)).await.unwrap();
        a.archive(&entered(&new_run(&run.name_any()), RunPhase::Succeeded, 1)).await.unwrap();
    }))
    .await;
    let runs = b.list_runs(1000).await.unwrap();
    assert_eq!(runs.iter().filter(|run| run.phase() == RunPhase::Succeeded).count(), 600);
}

pub async fn a_log_longer_than_a_page_is_read_and_deleted_whole<T>(Database { a, b, .. }: &Database<T>) {
    let (log, entries) = (new_log(), (0..520).map(noise).collect::<Vec<_>>());
    write(a, &log, &entries).await;
    assert_same(&b.read(&log).await.unwrap(), &entries);
    b.delete(uid(&log)).await.unwrap();
    assert_eq!(a.owners("", 1).await.unwrap(), []);
}
