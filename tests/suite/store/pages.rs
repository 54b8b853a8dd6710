//! What every store promises of agents' memory.

use std::time::Duration;

use futures::future::join_all;
use weir::api::Time;
use weir::store::{Error, Facts, Transcript};

use super::conformance::Subject;

fn in_hours(hours: u64) -> Time {
    Time::now() + Duration::from_secs(hours * 3_600)
}

/// Large enough that a few fill a page.
fn turn(number: usize) -> String {
    format!("{number:02} {}", "words ".repeat(1_500))
}

pub async fn racing_runs_each_add_their_turn_once(subject: &impl Subject) {
    let pages = subject.stores().map(|store| store.pages());
    let appends = (0..20).map(async |attempt| {
        let (number, chat) = (attempt / 2, Transcript::new(&*pages[attempt % 2], "chat"));
        chat.append(&number.to_string(), 0, &turn(number), in_hours(1)).await.unwrap();
    });
    join_all(appends).await;
    let (mut turns, _) = Transcript::new(&*pages[0], "chat").recall(100, None, Time::now()).await.unwrap();
    turns.sort();
    assert!(turns == (0..10).map(turn).collect::<Vec<_>>(), "{} turns", turns.len());
    assert_eq!(Transcript::new(&*pages[0], "other").recall(100, None, Time::now()).await, Ok((vec![], 0)));
}

pub async fn a_long_conversation_is_read_by_window_and_position(subject: &impl Subject) {
    let pages = subject.stores()[0].pages();
    let (chat, mut positions) = (Transcript::new(&*pages, "Ann / ☕"), vec![]);
    for number in 0..14 {
        positions.push(chat.recall(0, None, Time::now()).await.unwrap().1);
        chat.append(&number.to_string(), positions[number], &turn(number), in_hours(1)).await.unwrap();
    }
    chat.append("2", positions[2], &turn(2), in_hours(1)).await.unwrap();
    for (window, until, expected) in [(6, None, 8..14), (3, Some(positions[5]), 2..5), (9, Some(positions[0]), 0..0)] {
        let (turns, _) = chat.recall(window, until, Time::now()).await.unwrap();
        assert!(turns == expected.clone().map(turn).collect::<Vec<_>>(), "{expected:?}");
    }
}

pub async fn turns_expire_and_the_conversation_goes_on(subject: &impl Subject) {
    let pages = subject.stores()[0].pages();
    let chat = Transcript::new(&*pages, "chat");
    for (turn, expires) in [("gone", Time::from_millis(1)), ("brief", in_hours(1)), ("lasting", in_hours(3))] {
        chat.append(turn, 0, turn, expires).await.unwrap();
    }
    assert_eq!(chat.recall(9, None, Time::now()).await.unwrap().0, ["brief", "lasting"]);
    assert_eq!(chat.recall(9, None, in_hours(2)).await.unwrap().0, ["lasting"]);
}

pub async fn racing_writers_keep_every_fact_up_to_the_limit(subject: &impl Subject) {
    let pages = subject.stores().map(|store| store.pages());
    join_all((0..6).map(async |n| Facts::new(&*pages[n % 2], "flow").set(&n.to_string(), Some("so")).await.unwrap()))
        .await;
    let facts = Facts::new(&*pages[0], "flow");
    facts.set("0", None).await.unwrap();
    assert!(matches!(facts.set("1", Some(&"x".repeat(Facts::BYTES))).await, Err(Error::Full(_))));
    assert_eq!(facts.all().await.unwrap().into_keys().collect::<Vec<_>>(), ["1", "2", "3", "4", "5"]);
    assert!(Facts::new(&*pages[0], "other").all().await.unwrap().is_empty());
}
