//! A conversation's log: whole turns, from any number of Runs at once.
//!
//! The newest turns are in the *head* page. The writer that finds it full copies it to a page that never changes, and
//! begins a new head that points there. So an append costs the same however long the conversation is, and a read costs
//! what its window holds.

use serde::{Deserialize, Serialize};

use super::pages::{TRIES, contended, encode, give_way};
use super::{Error, Pages};
use crate::api::{Time, names};

/// A head is full with this many bytes of turns, because each append writes all of it again.
const FULL_BYTES: usize = 32 << 10;

#[derive(Default, Serialize, Deserialize)]
struct Segment {
    /// The position of the first turn of the page before.
    previous: Option<u64>,
    /// When every turn here, and in the pages before, has expired.
    expires: Time,
    entries: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    /// Rises with each turn, even across the expiry of the whole log, since it is never behind the clock.
    position: u64,
    id: String,
    expires: Time,
    turn: String,
}

/// One conversation.
pub struct Transcript<'a> {
    pages: &'a dyn Pages,
    head: String,
}

impl<'a> Transcript<'a> {
    /// The largest turn.
    pub const TURN_BYTES: usize = 256 << 10;

    /// The conversation with that name, which may be any text.
    pub fn new(pages: &'a dyn Pages, conversation: &str) -> Self {
        Self { pages, head: format!("turns-{}", names::digest(&[conversation], 32)) }
    }

    fn page_at(&self, position: u64) -> String {
        format!("{}-{position}", self.head)
    }

    /// Shows `wants_more` each entry, newest first, until it has had enough.
    async fn walk(&self, head: &Segment, mut wants_more: impl FnMut(&Entry) -> bool) -> Result<(), Error> {
        let mut before =
            |segment: &Segment| segment.entries.iter().rev().all(&mut wants_more).then_some(segment.previous)?;
        let mut previous = before(head);
        while let Some(position) = previous {
            previous = before(&self.pages.load(&self.page_at(position)).await?.0);
        }
        Ok(())
    }

    /// The last `window` turns that have not expired, oldest first, and the position at which they end. Given that
    /// position as `until`, it leaves out the turns that have come since.
    pub async fn recall(&self, window: usize, until: Option<u64>, now: Time) -> Result<(Vec<String>, u64), Error> {
        let (head, _) = self.pages.load::<Segment>(&self.head).await?;
        let (until, mut turns) = (until.or(head.entries.last().map(|last| last.position)).unwrap_or(0), vec![]);
        let gather = |entry: &Entry| {
            if turns.len() < window && entry.position <= until && entry.expires > now {
                turns.push(entry.turn.clone());
            }
            turns.len() < window
        };
        self.walk(&head, gather).await?;
        turns.reverse();
        Ok((turns, until))
    }

    /// Adds a turn, unless one with this `id` is among those after the position `since`.
    pub async fn append(&self, id: &str, since: u64, turn: &str, expires: Time) -> Result<(), Error> {
        if turn.len() > Self::TURN_BYTES {
            return Err(Error::Full(format!("a turn of memory is limited to {} KiB", Self::TURN_BYTES >> 10)));
        }
        for lost in 0..TRIES {
            let ((mut head, version), mut there) = (self.pages.load::<Segment>(&self.head).await?, false);
            let search = |entry: &Entry| {
                there |= entry.id == id;
                !there && entry.position > since
            };
            self.walk(&head, search).await?;
            if there {
                return Ok(());
            }
            let now = Time::now();
            let next = head.entries.last().map_or(since, |last| last.position) + 1;
            if head.entries.iter().map(|entry| entry.turn.len() + entry.id.len()).sum::<usize>() >= FULL_BYTES {
                // A full head never changes, so whoever else has made this page wrote the same.
                let first = head.entries[0].position;
                self.pages.swap(&self.page_at(first), None, encode(&head), Some(head.expires)).await?;
                (head.previous, head.entries) = (Some(first), vec![]);
            }
            head.entries.retain(|entry| entry.expires > now);
            let position = next.max(now.0.as_microsecond().unsigned_abs());
            head.entries.push(Entry { position, id: id.into(), expires, turn: turn.into() });
            head.expires = head.expires.max(expires);
            if self.pages.swap(&self.head, version.as_deref(), encode(&head), Some(head.expires)).await? {
                return Ok(());
            }
            give_way(lost).await;
        }
        Err(contended())
    }
}
