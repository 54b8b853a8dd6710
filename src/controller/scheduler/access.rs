//! When the executors' ServiceAccount, Role and RoleBinding are made, changed and removed.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::{Cause, Command, Plan};
use crate::api::{ObjectRef, Time};
use crate::controller::time::{Backoff, Retry};

const RETRY: Backoff = Backoff { first: Duration::from_millis(250), most: Duration::from_secs(30) };
/// How long the watches have to show a write, before a difference is taken for someone else's edit.
const ECHO: Duration = Duration::from_secs(2);

/// The `resourceVersion` of each of the three objects, or `None` where there is none.
pub type Versions = [Option<String>; 3];

/// What has been written.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub account_uid: String,
    pub secrets: BTreeSet<String>,
    pub versions: Versions,
}

/// The access of one namespace's executors.
#[derive(Default)]
pub struct Access {
    /// The Secrets that each Model and Connection names.
    named: HashMap<ObjectRef, Vec<String>>,
    /// All of them together; `None` until worked out again.
    wanted: Option<BTreeSet<String>>,
    granted: Option<Grant>,
    seen: Versions,
    written_at: Time,
    under_way: bool,
    retry: Retry,
    pub failure: Option<Cause>,
}

impl Access {
    /// Notes the Secrets that an object now names.
    pub fn name(&mut self, object: &ObjectRef, secrets: Vec<String>) {
        let earlier =
            if secrets.is_empty() { self.named.remove(object) } else { self.named.insert(object.clone(), secrets) };
        if earlier.as_ref() != self.named.get(object) {
            self.wanted = None;
        }
    }

    /// Notes what a watch shows of one of the three objects.
    pub fn see(&mut self, part: usize, version: Option<String>) {
        if version.is_none() {
            self.granted = None;
        }
        self.seen[part] = version;
    }

    /// Notes how a grant, or with `None` a removal, went.
    pub fn finish(&mut self, result: Result<Option<Grant>, Cause>, now: Time) {
        (self.under_way, self.written_at) = (false, now);
        match result {
            Ok(granted) => (self.granted, self.failure, self.retry) = (granted, None, Retry::default()),
            Err(cause) => {
                (self.granted, self.failure) = (None, Some(cause));
                self.retry.fail(RETRY, now);
            }
        }
    }

    /// The ServiceAccount's UID, if executors can do all that a Run may need of them.
    pub fn account(&self) -> Option<&str> {
        let granted = self.granted.as_ref()?;
        self.wanted.as_ref()?.is_subset(&granted.secrets).then_some(&granted.account_uid)
    }

    /// Whether nothing is left of it.
    pub fn is_gone(&self) -> bool {
        !self.under_way && self.granted.is_none() && self.seen.iter().all(Option::is_none)
    }

    /// Grants access if it is `needed`, keeps what exists exact, and removes it from a `deserted` namespace.
    pub fn plan(&mut self, needed: bool, deserted: bool, plan: &mut Plan) {
        let idle = self.under_way || (!needed && self.is_gone());
        let wanted = self.wanted.get_or_insert_with(|| self.named.values().flatten().cloned().collect());
        if idle || !plan.clock.reached(self.retry.at) {
            return;
        }
        let due = match &self.granted {
            _ if deserted => plan.clock.reached(self.written_at + ECHO),
            // Pieces are not put back for nobody: the namespace is most likely being deleted.
            None => needed || self.seen.iter().all(Option::is_some),
            Some(grant) if grant.secrets != *wanted => true,
            Some(grant) => grant.versions != self.seen && plan.clock.reached(self.written_at + ECHO),
        };
        if deserted && due {
            self.granted = None;
            plan.commands.push(Command::Revoke);
        } else if due {
            plan.commands.push(Command::Grant(wanted.clone()));
        }
        self.under_way = due;
    }
}
