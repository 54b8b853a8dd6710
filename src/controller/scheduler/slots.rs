//! A Flow's `concurrency`: who holds each slot, and who is next.
//!
//! Nothing here outlives the process. It is derived from `status.slot` of the Runs that have started and the order of
//! those that have not, so a new leader arrives at the same answer and no slot can leak.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Ticket;
use crate::api::{Concurrency, ConcurrencyPolicy};

/// What a Run wants of a slot.
pub enum Claim<'a> {
    /// It has started in this slot.
    Held(&'a str),
    /// It would like to, under this rule.
    Wanted(&'a str, &'a Concurrency),
}

/// Where a Run stands in its slot.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// It may start, or has.
    Holding,
    /// The slot is full, at this limit.
    Behind(u32),
    /// It came when the slot was full, at this limit.
    Dropped(u32),
    /// The Run with this name came when the slot was full.
    Replaced(String),
}

#[derive(Default)]
struct Slot {
    /// Those that were replaced stay here until they have ended.
    holders: BTreeSet<Ticket>,
    waiting: BTreeSet<Ticket>,
    rule: Concurrency,
}

struct Member {
    slot: String,
    ticket: Ticket,
    standing: Standing,
}

/// The slots of one namespace.
#[derive(Default)]
pub struct Slots {
    slots: HashMap<String, Slot>,
    members: HashMap<String, Member>,
    unsettled: HashSet<String>,
}

impl Slots {
    /// Where a Run stands, if it has a claim.
    pub fn standing(&self, run: &str) -> Option<&Standing> {
        self.members.get(run).map(|member| &member.standing)
    }

    /// Replaces a Run's claim.
    pub fn claim(&mut self, ticket: &Ticket, claim: Option<Claim>) {
        let name = claim.as_ref().map(|(Claim::Held(slot) | Claim::Wanted(slot, _))| *slot);
        if self.members.get(&ticket.run).is_some_and(|member| Some(&*member.slot) != name) {
            self.withdraw(&ticket.run);
        }
        let (Some(claim), Some(name)) = (claim, name) else { return };
        let slot = self.slots.entry(name.into()).or_default();
        self.unsettled.insert(name.into());
        let member = self.members.entry(ticket.run.clone()).or_insert_with(|| {
            slot.waiting.insert(ticket.clone());
            Member { slot: name.into(), ticket: ticket.clone(), standing: Standing::Behind(0) }
        });
        match claim {
            Claim::Held(_) => {
                slot.waiting.remove(ticket);
                slot.holders.insert(ticket.clone());
                if !matches!(member.standing, Standing::Replaced(_)) {
                    member.standing = Standing::Holding;
                }
            }
            Claim::Wanted(_, rule) => {
                slot.rule = rule.clone();
                if let Standing::Behind(limit) = &mut member.standing {
                    *limit = rule.limit;
                }
            }
        }
    }

    /// Takes a Run out of its slot.
    pub fn withdraw(&mut self, run: &str) {
        let Some(member) = self.members.remove(run) else { return };
        if let Some(slot) = self.slots.get_mut(&member.slot) {
            slot.holders.remove(&member.ticket);
            slot.waiting.remove(&member.ticket);
            self.unsettled.insert(member.slot);
        }
    }

    /// Applies the rule of each slot that has changed, and gives the Runs whose standing is new.
    pub fn settle(&mut self) -> Vec<String> {
        let mut moved = Vec::new();
        for name in std::mem::take(&mut self.unsettled) {
            let Some(slot) = self.slots.get_mut(&name) else { continue };
            for (run, standing) in slot.settle() {
                if let Some(member) = self.members.get_mut(&run)
                    && !matches!(member.standing, Standing::Replaced(_))
                {
                    member.standing = standing;
                    moved.push(run);
                }
            }
            if slot.holders.is_empty() && slot.waiting.is_empty() {
                self.slots.remove(&name);
            }
        }
        moved
    }
}

impl Slot {
    fn settle(&mut self) -> Vec<(String, Standing)> {
        let (limit, mut moves) = (self.rule.limit as usize, Vec::new());
        if let (ConcurrencyPolicy::Replace, Some(newest)) = (self.rule.policy, self.waiting.last().cloned()) {
            let excess = (self.holders.len() + self.waiting.len()).saturating_sub(limit);
            let mut oldest: Vec<_> = self.holders.iter().take(excess).cloned().collect();
            oldest.extend((oldest.len()..excess).filter_map(|_| self.waiting.pop_first()));
            moves.extend(oldest.into_iter().map(|ticket| (ticket.run, Standing::Replaced(newest.run.clone()))));
        }
        while self.holders.len() < limit
            && let Some(next) = self.waiting.pop_first()
        {
            moves.push((next.run.clone(), Standing::Holding));
            self.holders.insert(next);
        }
        if self.rule.policy == ConcurrencyPolicy::Drop {
            let dropped = std::mem::take(&mut self.waiting);
            moves.extend(dropped.into_iter().map(|ticket| (ticket.run, Standing::Dropped(self.rule.limit))));
        }
        moves
    }
}
