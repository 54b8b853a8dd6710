//! The facts that the agents of one Flow keep for good.

use std::collections::BTreeMap;

use super::pages::{TRIES, contended, encode, give_way};
use super::{Error, Pages};
use crate::api::names;

/// One Flow's facts, by name.
pub struct Facts<'a> {
    pages: &'a dyn Pages,
    page: String,
}

impl<'a> Facts<'a> {
    /// What all of them may add up to, since a model is shown them all.
    pub const BYTES: usize = 32 << 10;

    /// The facts of the Flow with that name.
    pub fn new(pages: &'a dyn Pages, flow: &str) -> Self {
        Self { pages, page: format!("facts-{}", names::digest(&[flow], 32)) }
    }

    /// All of them.
    pub async fn all(&self) -> Result<BTreeMap<String, String>, Error> {
        Ok(self.pages.load(&self.page).await?.0)
    }

    /// Keeps a fact under a name, or with none forgets that name.
    pub async fn set(&self, name: &str, fact: Option<&str>) -> Result<(), Error> {
        for lost in 0..TRIES {
            let (mut facts, version) = self.pages.load::<BTreeMap<String, String>>(&self.page).await?;
            if facts.remove(name).as_deref() == fact {
                return Ok(());
            }
            facts.extend(fact.map(|fact| (name.into(), fact.into())));
            if facts.iter().map(|(name, fact)| name.len() + fact.len()).sum::<usize>() > Self::BYTES {
                return Err(Error::Full(format!("the facts are limited to {} KiB: forget some", Self::BYTES >> 10)));
            }
            if self.pages.swap(&self.page, version.as_deref(), encode(&facts), None).await? {
                return Ok(());
            }
            give_way(lost).await;
        }
        Err(contended())
    }
}
