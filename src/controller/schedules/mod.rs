//! Schedules and ClusterSchedules. The watches here only say when one is due for a `pass`, which follows a pure `plan`.

mod pass;
mod plan;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, SelectAll};
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Namespace;
use kube::runtime::watcher::Config;
use kube::{Api, Resource, ResourceExt};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Context;
use super::time::{Clock, Timers};
use super::watch::{Change, Key, Raw, watch};
use crate::api::{ClusterSchedule, Run, Schedule, Time, names};
use crate::clients::kubernetes::{explain, is_stale};
use pass::Pass;
pub use pass::check;
use plan::Fired;

/// The most passes at once.
const WIDTH: usize = 16;
/// The longest sleep, which bounds how late a slot is if the wall clock is set forward.
const NAP: Duration = Duration::from_secs(10);
/// The pause after a pass that failed, and the longest after any.
const REST: Duration = Duration::from_secs(2);

enum News {
    Listing(usize),
    Listed(usize),
    /// A schedule's UID, unless it is gone.
    Schedule(Key, Option<String>),
    /// The UID of a Run's schedule, and the Run, unless it is gone.
    Run(Key, Option<(String, Fired)>),
    Namespace,
}

/// Reconciles schedules. It returns only if a task panics.
pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let mut watches = Watches { context: context.clone(), all: SelectAll::new() };
    for api in context.scopes::<Schedule>() {
        watches.add(api, Config::default(), |key, it| News::Schedule(key, it.and_then(|it| it.uid())));
    }
    for api in context.scopes::<Run>() {
        watches.add(api, Config::default().labels(names::SCHEDULE_UID_LABEL), |key, run| {
            News::Run(
                key,
                run.and_then(|run| run.labels().get(names::SCHEDULE_UID_LABEL).cloned().zip(pass::fired(&run))),
            )
        });
    }
    if context.is_cluster_wide() {
        let schedules = Api::<Raw<ClusterSchedule>>::all(context.client.clone());
        watches.add(schedules, Config::default(), |key, it| News::Schedule(key, it.and_then(|it| it.uid())));
        watches.add(Api::<Raw<Namespace>>::all(context.client.clone()), Config::default(), |_, _| News::Namespace);
    }
    let mut agenda = Agenda { listing: (0..watches.all.len()).collect(), ..Agenda::default() };
    let (mut passes, turns) = (JoinSet::new(), Arc::new(Semaphore::new(WIDTH)));
    loop {
        let mut clock = Clock::at(Time::now());
        while let Some(uid) = agenda.take_due(&mut clock) {
            let key = agenda.keys.get(&uid).cloned();
            passes.spawn(reconcile(context.clone(), turns.clone(), uid, key));
        }
        tokio::select! {
            Some(news) = watches.all.next() => agenda.follow(news),
            Some(done) = passes.join_next() => {
                let (uid, wake) = done?;
                let changed = agenda.busy.remove(&uid) == Some(true);
                agenda.alarms.set(&uid, if changed { Some(Time::default()) } else { wake });
            }
            () = sleep(clock.wake.map_or(NAP, |wake| wake.since(Time::now()).min(NAP))) => {}
        }
    }
}

/// Makes one pass, and gives when the next is due.
async fn reconcile(
    context: Arc<Context>,
    turns: Arc<Semaphore>,
    uid: String,
    key: Option<Key>,
) -> (String, Option<Time>) {
    let turn = turns.acquire().await;
    let (pass, began) = (Pass { context: &context, uid: &uid }, Instant::now());
    let work = match &key {
        Some(key) if key.namespace.is_empty() => {
            pass.over::<ClusterSchedule>(key, Api::all(context.client.clone())).boxed()
        }
        Some(key) => pass.over::<Schedule>(key, context.api(&key.namespace)).boxed(),
        None => async { pass.orphans().await.map(|()| None) }.boxed(),
    };
    let result = work.await;
    drop(turn);
    // Resting as long as it worked gathers the news of many Runs into one pass.
    let (rest, wake) = match result {
        Ok(wake) => (began.elapsed().min(REST), wake),
        Err(error) if is_stale(&error) => (began.elapsed().min(REST), Some(Time::now() + REST)),
        Err(error) => {
            context.metrics.failed("reconcile a schedule");
            tracing::warn!(schedule = ?key, error = explain(&error), "cannot reconcile a schedule");
            (REST, Some(Time::default()))
        }
    };
    sleep(rest).await;
    (uid, wake)
}

struct Watches {
    context: Arc<Context>,
    all: SelectAll<BoxStream<'static, News>>,
}

impl Watches {
    fn add<K>(&mut self, api: Api<Raw<K>>, config: Config, news: fn(Key, Option<Raw<K>>) -> News)
    where
        K: Resource<DynamicType = ()> + 'static,
    {
        let id = self.all.len();
        let changes = watch(&self.context, api, config).map(move |change| match change {
            Change::Listing => News::Listing(id),
            Change::Listed => News::Listed(id),
            Change::Object(key, object) => news(key, object),
        });
        self.all.push(changes.boxed());
    }
}

/// Which schedules are due, by their UIDs.
#[derive(Default)]
struct Agenda {
    /// The watches that are listing. Until none is, a Run that seems to have no schedule may have one.
    listing: HashSet<usize>,
    uids: HashMap<Key, String>,
    keys: HashMap<String, Key>,
    runs: HashMap<Key, (String, Fired)>,
    alarms: Timers<String>,
    /// Those with a pass under way, and whether there has been news since it began.
    busy: HashMap<String, bool>,
}

impl Agenda {
    fn follow(&mut self, news: News) {
        let touched: Vec<String> = match news {
            News::Listing(watch) => {
                self.listing.insert(watch);
                return;
            }
            News::Listed(watch) => {
                self.listing.remove(&watch);
                return;
            }
            News::Schedule(key, uid) => {
                let earlier = self.uids.remove(&key).inspect(|earlier| drop(self.keys.remove(earlier)));
                if let Some(uid) = &uid {
                    self.keys.insert(uid.clone(), key.clone());
                    self.uids.insert(key, uid.clone());
                }
                earlier.into_iter().chain(uid).collect()
            }
            News::Run(key, run) if self.runs.get(&key) == run.as_ref() => return,
            News::Run(key, run) => {
                let earlier = self.runs.remove(&key);
                self.runs.extend(run.clone().map(|run| (key, run)));
                let matters = |(uid, run): &(String, Fired)| run.hold.is_some() || self.keys.contains_key(uid);
                earlier.into_iter().chain(run).filter(matters).map(|(uid, _)| uid).collect()
            }
            News::Namespace => {
                self.uids.iter().filter(|(key, _)| key.namespace.is_empty()).map(|(_, uid)| uid.clone()).collect()
            }
        };
        for uid in touched {
            match self.busy.get_mut(&uid) {
                Some(changed) => *changed = true,
                None => self.alarms.set(&uid, Some(Time::default())),
            }
        }
    }

    fn take_due(&mut self, clock: &mut Clock) -> Option<String> {
        let uid = self.listing.is_empty().then(|| self.alarms.pop(clock))??;
        self.busy.insert(uid.clone(), false);
        Some(uid)
    }
}
