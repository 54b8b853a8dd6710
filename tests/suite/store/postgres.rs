//! The store in PostgreSQL.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use sqlx::{Connection, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use url::Url;
use weir::api::{RunPhase, Storage};
use weir::store::{Error, Saved, Sql, Store};

use super::runs::{Database, entered, epoch, log_of, new_run};
use super::{Manifests, Mishap, assert_same, formats, new_log, noise, stores, write};
use crate::support::tier::Postgres;
use crate::support::{CANARY, eventually};

async fn database() -> Database<Postgres> {
    let postgres = Postgres::create().await;
    Database::connect(&postgres.url(), postgres).await
}

async fn administrator(postgres: &Postgres) -> PgConnection {
    PgConnection::connect(&postgres.url()).await.unwrap()
}

/// Stands between a store and a new database, and loses what it is told to.
#[derive(Default)]
struct Relay {
    /// What happens to the next request.
    next: Mutex<Option<Mishap>>,
    /// How many more connections are turned away.
    refusals: AtomicUsize,
    requests: AtomicUsize,
    connections: AtomicUsize,
}

impl Relay {
    /// Also gives the URL that leads through it.
    async fn start() -> (Arc<Self>, String) {
        let (relay, listener) = (Arc::new(Self::default()), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let mut url = Url::parse(&Postgres::create().await.url()).unwrap();
        let server = url.socket_addrs(|| None).unwrap()[0];
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let serving = relay.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                if serving
                    .refusals
                    .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1))
                    .is_err()
                {
                    serving.connections.fetch_add(1, Ordering::SeqCst);
                    tokio::spawn(serving.clone().carry(client, TcpStream::connect(server).await.unwrap()));
                }
            }
        });
        (relay, url.into())
    }

    async fn carry(self: Arc<Self>, mut client: TcpStream, mut server: TcpStream) -> std::io::Result<()> {
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let (mut request, mut reply, mut losing) = (vec![0; 1 << 20], vec![0; 1 << 20], false);
        loop {
            tokio::select! {
                length = client.read(&mut request) => {
                    let (request, mishap) = (&request[..length?], self.next.lock().take());
                    if request.is_empty() || mishap == Some(Mishap::LostRequest) {
                        return Ok(());
                    }
                    losing |= mishap == Some(Mishap::LostReply);
                    self.requests.fetch_add(1, Ordering::SeqCst);
                    server.write_all(request).await?;
                }
                length = server.read(&mut reply) => {
                    let reply = &reply[..length?];
                    // The server says that it is ready for more only once it has committed.
                    if reply.is_empty() || losing && reply.ends_with(b"Z\0\0\0\x05I") {
                        return Ok(());
                    } else if !losing {
                        client.write_all(reply).await?;
                    }
                }
            }
        }
    }

    /// Does something twice: first so that its statement is prepared, and then with a mishap to its execution.
    async fn second_time<T>(&self, mishap: Mishap, mut act: impl AsyncFnMut() -> T) -> T {
        act().await;
        *self.next.lock() = Some(mishap);
        let result = act().await;
        assert_eq!(*self.next.lock(), None);
        result
    }
}

sql_conformance!(database().await, #[ignore = "needs PostgreSQL"]);

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn format_1_is_read_and_resumed() {
    let postgres = Postgres::create().await;
    let script = formats::SQL.replace("X'", r"'\x").replace("BLOB", "BYTEA");
    sqlx::raw_sql(sqlx::AssertSqlSafe(script)).execute(&mut administrator(&postgres).await).await.unwrap();
    formats::check_database(&Sql::connect(&postgres.url()).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_that_is_lost_or_whose_reply_is_happens_exactly_once() {
    let (relay, url) = Relay::start().await;
    let sql = Sql::connect(&url).await.unwrap();
    for mishap in [Mishap::LostRequest, Mishap::LostReply] {
        let fresh = relay.second_time(mishap, async || sql.claim(&new_run(&new_log().id)).await.unwrap()).await;
        assert_eq!((fresh.fresh, epoch(&fresh.run)), (true, 1));
        let run = relay.second_time(mishap, async || sql.claim(&fresh.run).await.unwrap().run).await;
        assert_eq!(epoch(&run), 3);

        let log = log_of(&run);
        let mut stale = sql.create(&log, 1);
        relay.second_time(mishap, async || stale.append("same".into()).await.unwrap()).await;
        let (entries, mut owner) = relay.second_time(mishap, async || sql.open(&log, 3).await.unwrap()).await;
        assert_eq!(entries, ["same", "same"]);
        relay.second_time(mishap, async || owner.append("mine".into()).await.unwrap()).await;
        let late = relay.second_time(mishap, async || sql.create(&log, 1).append("same".into()).await).await;
        assert_eq!(late, Err(Error::Fenced));
        assert_eq!(sql.read(&log).await.unwrap(), ["same", "same", "mine", "mine"]);

        let mut statuses = [RunPhase::Running, RunPhase::Succeeded].map(|phase| entered(&run, phase, 1)).into_iter();
        let saved = relay.second_time(mishap, async || sql.save_status(&statuses.next().unwrap()).await).await;
        assert_eq!(saved, Ok(Saved { cancel: false }));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_append_takes_one_round_trip_and_hundreds_share_one() {
    let (relay, url) = Relay::start().await;
    let sql = Sql::connect(&url).await.unwrap();
    write(&sql, &new_log(), &[noise(1)]).await;
    let entries = vec![noise(100); 10];
    for (runs, most) in [(1, 10), (300, 60)] {
        relay.requests.store(0, Ordering::SeqCst);
        join_all((0..runs).map(async |_| write(&sql, &new_log(), &entries).await)).await;
        let requests = relay.requests.load(Ordering::SeqCst);
        assert!((10..=most).contains(&requests), "{runs} Runs took {requests} requests");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_that_the_database_refuses_fails_alone() {
    let database = database().await;
    let names = ["before", "no\0text", "after"];
    let claims =
        join_all(names.map(async |name| database.a.claim(&new_run(name)).await.map(|claim| claim.fresh))).await;
    assert!(matches!(claims[..], [Ok(true), Err(Error::Broken(_)), Ok(true)]), "{claims:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn writers_outlast_the_end_of_their_sessions() {
    let Database { a, place, .. } = &database().await;
    let mut administrator = administrator(place).await;
    let (log, entries) = (new_log(), (0..30).map(noise).collect::<Vec<_>>());
    let mut appender = a.create(&log, 1);
    let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'weir'";
    for entry in &entries {
        let (ended, appended) =
            tokio::join!(sqlx::raw_sql(end).execute(&mut administrator), appender.append(entry.clone()));
        assert_eq!((ended.is_ok(), appended), (true, Ok(())));
    }
    assert_same(&a.read(&log).await.unwrap(), &entries);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_outage_is_waited_out_but_not_for_ever() {
    let (relay, url) = Relay::start().await;
    let (sql, log) = (Sql::connect(&url).await.unwrap(), new_log());
    let mut appender = sql.create(&log, 1);
    let outage = |refusals| {
        relay.refusals.store(refusals, Ordering::SeqCst);
        *relay.next.lock() = Some(Mishap::LostRequest);
    };
    outage(4);
    appender.append("during".into()).await.unwrap();

    outage(usize::MAX);
    tokio::time::pause();
    let error = appender.append("never".into()).await.unwrap_err();
    tokio::time::resume();
    assert!(matches!(&error, Error::Unavailable(why) if why.starts_with("PostgreSQL at 127.0.0.1:")), "{error:?}");

    relay.refusals.store(0, Ordering::SeqCst);
    assert_eq!(appender.append("after".into()).await, Err(error));
    assert_eq!(sql.open(&log, 2).await.unwrap().0, ["during"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_first_connection_that_fails_says_why_at_once_and_without_the_password() {
    let (relay, url) = Relay::start().await;
    let mut url = Url::parse(&url).unwrap();
    url.set_password(Some(CANARY)).unwrap();
    let refused = Sql::connect(url.as_str()).await.err().unwrap();
    assert!(matches!(&refused, Error::Broken(why) if why.contains("password authentication failed")), "{refused:?}");

    relay.refusals.store(1, Ordering::SeqCst);
    let absent = Sql::connect(url.as_str()).await.err().unwrap();
    assert!(matches!(&absent, Error::Unavailable(why) if why.contains(url.path())), "{absent:?}");
    assert!(!format!("{refused} {absent}").contains(CANARY));
    assert_eq!(relay.connections.load(Ordering::SeqCst), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_statement_scans_a_table_even_if_it_was_planned_while_that_was_empty() {
    let Database { a, b, place } = database().await;
    let mut administrator = administrator(&place).await;
    sqlx::raw_sql("VACUUM ANALYZE weir_entries, weir_runs").execute(&mut administrator).await.unwrap();
    const RUNS: i64 = 200;
    for number in 0..RUNS {
        let mut run = new_run(&format!("run-{number}"));
        run.spec.ttl = Some(weir::api::Duration::seconds(1));
        let run = a.claim(&run).await.unwrap().run;
        write(&a, &log_of(&run), &[noise(1), noise(2)]).await;
        a.open(&log_of(&run), 2).await.unwrap();
        a.cancel_requested(&[""]).await.unwrap();
        a.request_cancel(&format!("run-{number}")).await.unwrap();
        a.get_run(&format!("run-{number}")).await.unwrap();
        a.save_status(&entered(&run, RunPhase::Succeeded, RUNS - number)).await.unwrap();
        a.delete("none").await.unwrap();
    }
    a.owners("", 10).await.unwrap();
    assert_eq!(a.sweep(weir::api::Time::from_millis(3000)).await, Ok(2));
    tokio::join!(a.close(), b.close());

    // A session reports what it did as it ends.
    let counts = "SELECT (SELECT SUM(n_tup_del) FROM pg_stat_user_tables)::BIGINT,
        ((SELECT SUM(seq_tup_read) FROM pg_stat_user_tables) + (SELECT SUM(idx_tup_read) FROM pg_stat_user_indexes))::BIGINT";
    let read = eventually("the sessions' counts", async || {
        let (deleted, read): (i64, i64) = sqlx::query_as(counts).fetch_one(&mut administrator).await.unwrap();
        if deleted > 0 { Ok(read) } else { Err("none yet") }
    })
    .await;
    assert!(read < 40 * RUNS, "{read} rows were read");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_pool_keeps_its_connections_until_its_secret_changes() {
    let (relay, url) = Relay::start().await;
    let mut url = Url::parse(&url).unwrap();
    let password = format!("{}\n", url.password().unwrap());
    url.set_password(None).unwrap();
    let spec = json!({"postgres": {"url": url.as_str(), "passwordFrom": Manifests::secret_source()}});
    let (stores, storage) = (stores("team-a"), Storage { store: Some("it".into()), artifacts: None });

    let wrong = stores.open(&storage, &Manifests::new(&spec, CANARY)).await.err().unwrap();
    assert!(wrong.to_string().contains("password authentication failed"), "{wrong}");
    let (catalog, log) = (Manifests::new(&spec, &password), new_log());
    relay.refusals.store(1, Ordering::SeqCst);
    assert!(matches!(stores.open(&storage, &catalog).await.err(), Some(Error::Unavailable(_))));

    let opened = join_all((0..20).map(async |_| stores.open(&storage, &catalog).await.unwrap())).await;
    write(&*opened[0].store, &log, &["x".into()]).await;
    let sql = stores.open(&storage, &catalog).await.unwrap().sql.unwrap();
    assert_eq!((sql.read(&log).await.unwrap().len(), sql.namespace("default").read(&log).await.unwrap().len()), (1, 0));
    assert_eq!(relay.connections.load(Ordering::SeqCst), 2);
}
