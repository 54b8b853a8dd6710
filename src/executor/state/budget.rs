//! What model calls have used, against the budgets of the flows that they are inside of.

use std::collections::BTreeSet;

use super::State;
use crate::api::{Budget, Fault, FaultKind, Usage};
use crate::executor::journal::{Id, ROOT};

/// The budget of one execution of one flow.
#[derive(Default)]
pub struct Account {
    budget: Budget,
    used: Usage,
    /// Whether a call had no price, as when one is taken off a Model after the Run was admitted.
    unpriced: bool,
}

impl Account {
    pub(super) fn of(budget: Budget) -> Self {
        Self { budget, ..Self::default() }
    }
}

impl State {
    /// The flows that an open execution is inside of.
    fn enclosing(&self, id: Id) -> BTreeSet<Id> {
        self.lineage(id).map(|(_, execution)| execution.frame).collect()
    }

    pub(super) fn charge(&mut self, id: Id, usage: Usage) {
        for flow in self.enclosing(id) {
            self.frames.entry(flow).and_modify(|frame| {
                frame.account.used += usage;
                frame.account.unpriced |= usage.cost.is_none();
            });
        }
    }

    /// Refuses a model call of this execution if any of its budgets is spent.
    pub fn afford(&self, id: Id) -> Result<(), Fault> {
        self.enclosing(id).into_iter().try_for_each(|flow| {
            let Account { budget, used, unpriced } = &self.frames[&flow].account;
            let whose = if flow == ROOT { "the budget" } else { "the sub-flow's budget" };
            let message = match budget.reached(used) {
                Some(spent) => format!("{whose} is spent: {spent} used"),
                None if *unpriced && budget.cost.is_some() => format!("{whose} is a cost, but a Model had no `price`"),
                None => return Ok(()),
            };
            Err(Fault::new(FaultKind::OverBudget, message))
        })
    }

    /// What this execution may still use.
    pub fn remainder(&self, id: Id) -> Budget {
        let accounts = self.enclosing(id).into_iter().map(|flow| &self.frames[&flow].account);
        accounts.fold(Budget::default(), |least, account| least.least(account.budget.less(&account.used)))
    }
}
