//! What every store promises.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use weir::store::{Error, LogId, Store};

use super::{assert_same, new_log, noise, uid, write};

/// Two ways in to one store, as two processes would have.
pub trait Subject {
    fn stores(&self) -> [Arc<dyn Store>; 2];

    /// A new log, of a new Run.
    async fn log(&self) -> LogId {
        new_log()
    }
}

/// One test for each of a module's functions, which are given what `$setup` makes.
macro_rules! tests_of {
    ($module:ident, $attributes:tt $setup:expr; $($test:ident)*) => {
        $(tests_of!(@one $module, $attributes $setup; $test);)*
    };
    (@one $module:ident, [$(#[$attribute:meta])*] $setup:expr; $test:ident) => {
        #[tokio::test]
        $(#[$attribute])*
        async fn $test() {
            $crate::store::$module::$test(&$setup).await;
        }
    };
}

macro_rules! conformance {
    ($subject:expr $(, #[$attribute:meta])?) => {
        tests_of!(conformance, [$(#[$attribute])?] $subject;
            entries_of_any_size_come_back_whole_and_in_order
            a_log_that_nobody_wrote_is_empty
            an_opener_shuts_out_the_writer_wherever_the_log_ends
            an_earlier_epoch_cannot_open_or_create
            of_two_openers_in_one_epoch_the_last_wins
            of_two_creators_one_wins
            of_racing_openers_the_latest_epoch_wins
            a_takeover_from_a_busy_writer_loses_nothing_that_was_acknowledged
            a_fenced_or_large_append_leaves_its_neighbours_alone
            deleting_a_run_deletes_its_logs_for_good_and_no_others
        );
        tests_of!(pages, [$(#[$attribute])?] $subject;
            racing_runs_each_add_their_turn_once
            a_long_conversation_is_read_by_window_and_position
            turns_expire_and_the_conversation_goes_on
            racing_writers_keep_every_fact_up_to_the_limit
        );
    };
}

pub async fn entries_of_any_size_come_back_whole_and_in_order(subject: &impl Subject) {
    let ([a, b], log) = (subject.stores(), subject.log().await);
    let mut entries = vec![Bytes::new(), "{}\n".into(), "\0\u{ff}".into(), "line\n".repeat(400_000).into()];
    entries.extend([1024, 1025, 65_536, 65_537, 262_144, 262_145, 1_500_000, 7].map(noise));
    let mut appender = write(&*a, &log, &entries).await;
    assert_same(&b.read(&log).await.unwrap(), &entries);

    entries.push("reading did not disturb the writer".into());
    appender.append(entries[entries.len() - 1].clone()).await.unwrap();
    assert_same(&b.open(&log, 2).await.unwrap().0, &entries);
}

pub async fn a_log_that_nobody_wrote_is_empty(subject: &impl Subject) {
    let ([a, b], log) = (subject.stores(), subject.log().await);
    assert_same(&a.read(&log).await.unwrap(), &[]);
    a.delete(uid(&log)).await.unwrap();
    let (entries, mut appender) = a.open(&log, 3).await.unwrap();
    assert_same(&entries, &[]);
    appender.append("first".into()).await.unwrap();
    assert_eq!(b.read(&log).await.unwrap(), ["first"]);
}

pub async fn an_opener_shuts_out_the_writer_wherever_the_log_ends(subject: &impl Subject) {
    let [a, b] = subject.stores();
    // Before the first segment, inside one, between two, inside the second, and after a blob.
    for lengths in [&[][..], &[10], &[40_000], &[40_000, 10], &[300_000]] {
        for late in [10, 300_000] {
            let (log, mut entries) = (subject.log().await, lengths.iter().copied().map(noise).collect::<Vec<_>>());
            let mut stale = write(&*a, &log, &entries).await;
            let (found, mut owner) = b.open(&log, 2).await.unwrap();
            assert_same(&found, &entries);

            assert_eq!(stale.append(noise(late)).await, Err(Error::Fenced), "after {lengths:?}");
            assert_eq!(stale.append(noise(late)).await, Err(Error::Fenced), "after {lengths:?}, again");
            owner.append("mine".into()).await.unwrap();
            entries.push("mine".into());
            assert_same(&a.read(&log).await.unwrap(), &entries);
        }
    }
}

pub async fn an_earlier_epoch_cannot_open_or_create(subject: &impl Subject) {
    let ([a, b], log) = (subject.stores(), subject.log().await);
    let (_, mut owner) = a.open(&log, 5).await.unwrap();
    for entry in [noise(10), noise(40_000), noise(10)] {
        assert_eq!(b.open(&log, 4).await.err(), Some(Error::Fenced));
        assert_eq!(b.create(&log, 4).append("late".into()).await, Err(Error::Fenced));
        owner.append(entry).await.unwrap();
    }
    assert_eq!(b.create(&log, 6).append("unread".into()).await, Err(Error::Fenced));
    assert_eq!(b.read(&log).await.unwrap().len(), 3);
}

pub async fn of_two_openers_in_one_epoch_the_last_wins(subject: &impl Subject) {
    let ([a, b], log) = (subject.stores(), LogId { owner: None, ..new_log() });
    let (_, mut first) = a.open(&log, 0).await.unwrap();
    first.append("one".into()).await.unwrap();
    let (_, mut second) = b.open(&log, 0).await.unwrap();
    second.append("two".into()).await.unwrap();
    assert_eq!(first.append("two".into()).await, Err(Error::Fenced));
    assert_eq!(a.read(&log).await.unwrap(), ["one", "two"]);
}

pub async fn of_two_creators_one_wins(subject: &impl Subject) {
    let [a, b] = subject.stores();
    for other in [&a, &b] {
        let log = subject.log().await;
        let (mut one, mut two) = (a.create(&log, 1), other.create(&log, 1));
        let results = tokio::join!(one.append("same".into()), two.append("same".into()));
        assert!(matches!(results, (Ok(()), Err(Error::Fenced)) | (Err(Error::Fenced), Ok(()))), "{results:?}");
        assert_eq!(b.read(&log).await.unwrap(), ["same"]);
    }
}

pub async fn of_racing_openers_the_latest_epoch_wins(subject: &impl Subject) {
    let stores = subject.stores();
    let mut random = fastrand::Rng::with_seed(1);
    for lengths in [&[][..], &[10], &[40_000]].repeat(3) {
        let (log, mut entries) = (subject.log().await, lengths.iter().copied().map(noise).collect::<Vec<_>>());
        write(&*stores[0], &log, &entries).await;
        let mut epochs = [2, 3, 4, 5];
        random.shuffle(&mut epochs);
        let opened = join_all(epochs.map(|epoch| stores[epoch as usize % 2].open(&log, epoch))).await;
        for (epoch, opened) in epochs.into_iter().zip(opened) {
            let result = async { opened?.1.append("won".into()).await }.await;
            assert_eq!(result, if epoch == 5 { Ok(()) } else { Err(Error::Fenced) }, "epoch {epoch} of {epochs:?}");
        }
        entries.push("won".into());
        assert_same(&stores[1].read(&log).await.unwrap(), &entries);
    }
}

pub async fn a_takeover_from_a_busy_writer_loses_nothing_that_was_acknowledged(subject: &impl Subject) {
    let [a, b] = subject.stores();
    for length in [10, 3_000, 9_000, 40_000] {
        let (log, mut acknowledged) = (subject.log().await, vec![noise(length)]);
        let mut busy = write(&*a, &log, &acknowledged).await;
        let writing = async {
            loop {
                let entry = noise(length + acknowledged.len());
                match busy.append(entry.clone()).await {
                    Ok(()) => acknowledged.push(entry),
                    Err(error) => break error,
                }
                tokio::task::yield_now().await;
            }
        };
        let (error, opened) = tokio::join!(writing, b.open(&log, 2));
        assert_eq!(error, Error::Fenced);
        assert_same(&opened.unwrap().0, &acknowledged);
        assert_same(&a.read(&log).await.unwrap(), &acknowledged);
    }
}

pub async fn a_fenced_or_large_append_leaves_its_neighbours_alone(subject: &impl Subject) {
    let [a, b] = subject.stores();
    let mut writers = Vec::new();
    for number in 0..40 {
        let (log, fenced) = (subject.log().await, number % 7 == 3);
        if fenced {
            b.open(&log, 2).await.unwrap();
        }
        let entries = [number, if number == 20 { 1_000_000 } else { 500 }, number + 1].map(noise);
        writers.push((log, fenced, entries));
    }
    join_all(writers.iter().map(async |(log, fenced, entries)| {
        let mut appender = a.create(log, 1);
        for entry in entries {
            assert_eq!(appender.append(entry.clone()).await, if *fenced { Err(Error::Fenced) } else { Ok(()) });
        }
        assert_same(&b.read(log).await.unwrap(), if *fenced { &[] } else { entries });
    }))
    .await;
}

pub async fn deleting_a_run_deletes_its_logs_for_good_and_no_others(subject: &impl Subject) {
    let [a, b] = subject.stores();
    let (run, other, unowned) = (subject.log().await, subject.log().await, LogId { owner: None, ..new_log() });
    let kept = [noise(300_000)];
    write(&*a, &other, &kept).await;
    write(&*a, &unowned, &kept).await;
    let mut doomed = Vec::new();
    for (last, next) in [(10, 10), (40_000, 10), (300_000, 10), (10, 300_000), (40_000, 300_000)] {
        let log = LogId { id: format!("{}/{last}/{next}", run.id), ..run.clone() };
        doomed.push((write(&*a, &log, &[noise(last)]).await, log, next));
    }

    b.delete(uid(&run)).await.unwrap();
    for (mut appender, log, next) in doomed {
        assert_eq!(appender.append(noise(next)).await, Err(Error::Fenced), "{}", log.id);
        assert_same(&b.read(&log).await.unwrap(), &[]);
    }
    assert_same(&b.read(&other).await.unwrap(), &kept);
    assert_same(&b.read(&unowned).await.unwrap(), &kept);
}
