//! Small named documents that no Run owns, and that many writers change at once by compare-and-swap.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Error;
use super::blob::{compress, decompress};
use crate::api::Time;

/// The first byte of a page, which is the version of its layout.
const FORMAT: u8 = 1;
/// How often a writer may lose the race for one page.
pub(super) const TRIES: u32 = 200;

/// One version of a page.
pub struct Page {
    /// Differs after every write.
    pub version: String,
    /// Its contents.
    pub data: Bytes,
}

/// The pages of one namespace.
#[async_trait]
pub trait Pages: Send + Sync {
    /// A page, if it exists. One that has expired may still be there.
    async fn page(&self, name: &str) -> Result<Option<Page>, Error>;

    /// Writes a page of at most 768 KiB unless it has another version than `over`, and says whether it did. After a
    /// lost reply it may say that it did not. The page is deleted some time after `expires`.
    async fn swap(&self, name: &str, over: Option<&str>, data: Bytes, expires: Option<Time>) -> Result<bool, Error>;
}

impl dyn Pages + '_ {
    /// What a page holds, and its version.
    pub(super) async fn load<T: DeserializeOwned + Default>(&self, name: &str) -> Result<(T, Option<String>), Error> {
        let Some(Page { version, data }) = self.page(name).await? else { return Ok(Default::default()) };
        let contents = match data.split_first() {
            Some((&FORMAT, packed)) => decompress(packed).and_then(|json| serde_json::from_slice(&json).ok()),
            Some((later @ FORMAT.., _)) => return Err(Error::newer("a page of memory", later, FORMAT)),
            _ => None,
        };
        Ok((contents.ok_or_else(|| Error::Broken("a page of memory is damaged".into()))?, Some(version)))
    }
}

pub(super) fn encode(contents: &impl Serialize) -> Bytes {
    [&[FORMAT], &compress(&serde_json::to_vec(contents).expect("a page is plain data"))[..]].concat().into()
}

/// Spreads out the writers that lost a race, so that they do not all lose the next.
pub(super) async fn give_way(lost: u32) {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..2 << lost.min(7)))).await;
}

pub(super) fn contended() -> Error {
    Error::Unavailable(format!("other Runs wrote to the same memory first, {TRIES} times in a row"))
}
