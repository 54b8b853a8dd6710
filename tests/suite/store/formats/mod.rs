//! One log in each stored format, which every later version must read and go on with.

use weir::api::RunPhase;
use weir::store::{Error, LogId, Sql, Store};

use super::runs::{epoch, new_run};

pub const SQL: &str = include_str!("1.sql");
pub const JOURNALS: &str = include_str!("1.yaml");

/// The entry `third` in a bucket: its pointer, and its chunks with their paths below a namespace's folder.
pub const POINTER: &str = r#"{"weirBlob":1,"id":"0123456789abcdef0123456789abcdef","chunks":2,"sha256":"7d8f49ed1e9aabe3d529d98fbb5e42de290b31d30c5f52f1bd33ba9692cd7833"}"#;
pub const CHUNKS: [(&str, &[u8]); 2] = [
    ("runs/golden/0123456789abcdef0123456789abcdef/0", b"\x05\0\0\0\x50t"),
    ("runs/golden/0123456789abcdef0123456789abcdef/1", b"hird"),
];

pub async fn check_log(store: &dyn Store) {
    let log = LogId { id: "golden".into(), owner: None };
    assert_eq!(store.open(&log, 1).await.err(), Some(Error::Fenced));
    store.open(&log, 3).await.unwrap().1.append("fourth".into()).await.unwrap();
    assert_eq!(store.read(&log).await.unwrap(), ["first", "second", "third", "fourth"]);
}

pub async fn check_database(sql: &Sql) {
    let run = sql.claim(&new_run("ticket-17")).await.unwrap().run;
    assert_eq!((run.metadata.uid.as_deref(), run.flow_name().as_str()), (Some("golden"), "triage"));
    assert_eq!((run.phase(), epoch(&run), run.spec.cancel), (RunPhase::Waiting, 3, true));
    check_log(sql).await;
}
