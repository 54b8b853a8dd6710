//! The stores: one set of promises that all of them keep, and then what is particular to each.

#[macro_use]
mod conformance;
#[macro_use]
mod runs;

mod memory;
mod sqlite;

use bytes::Bytes;
use weir::store::{Appender, LogId, Owner, Store};

/// A log of a Run that exists nowhere else.
fn new_log() -> LogId {
    let uid = uuid::Uuid::new_v4().to_string();
    LogId { id: uid.clone(), owner: Some(Owner { name: "ticket-17".into(), uid, flow: "triage".into() }) }
}

fn uid(log: &LogId) -> &str {
    &log.owner.as_ref().expect("a Run owns the log").uid
}

/// Bytes that do not compress.
fn noise(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes.into()
}

/// Begins a log at epoch 1 with these entries.
async fn write(store: &dyn Store, log: &LogId, entries: &[Bytes]) -> Box<dyn Appender> {
    let mut appender = store.create(log, 1);
    for entry in entries {
        appender.append(entry.clone()).await.unwrap();
    }
    appender
}

/// Compares without printing megabytes.
#[track_caller]
fn assert_same(found: &[Bytes], expected: &[Bytes]) {
    let lengths = |entries: &[Bytes]| entries.iter().map(Bytes::len).collect::<Vec<_>>();
    assert!(found == expected, "found entries of {:?} bytes, and not {:?}", lengths(found), lengths(expected));
}
