//! Keeps each Run in the queues, pods and timers where its state puts it, and carries out what is decided for it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::decide::{Facts, Step, decide};
use super::lookups::{AGAIN, QUIET_FAILURES};
use super::pod::Loss;
use super::pool::ALONE;
use super::run::{Edit, Named, RunId, RunView, Start, Ticket, Write};
use super::slots::Claim;
use super::{Admitted, Candidate, Command, Plan, Refusal, Sample, Scheduler, Stamp, run_ref};
use crate::api::{DEFAULT, Kind, ObjectRef, RunPhase, Time};
use crate::controller::time::{Backoff, Clock, Retry, Timers};
use crate::executor::Admission;

/// The most Runs that are admitted from one set of reads.
const ADMISSIONS: usize = 256;
/// The most writes under way that only say why a Run waits, so that a burst of them cannot crowd out binds.
const NOTES: usize = 4;
/// The most Runs whose Journals are deleted in one request.
const DELETIONS: usize = 100;
const REWRITE: Backoff = Backoff { first: Duration::from_millis(100), most: Duration::from_secs(60) };

/// A Run, and what is being done about it.
pub struct Entry {
    pub view: RunView,
    ticket: Ticket,
    place: Place,
    /// Set by a write, and cleared when the watch shows a later version or the write fails. Every write names the
    /// version that it follows from, so by then it has either happened or never will.
    writing: Option<Writing>,
    rewrite: Retry,
    /// Since when it has waited with no status that says so.
    waiting_since: Option<Time>,
    /// Until it has started or ended.
    vetting: Option<Box<Vetting>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Writing {
    Note,
    Other,
}

#[derive(Clone, Default, PartialEq)]
enum Place {
    #[default]
    Nowhere,
    Queue {
        pool: String,
        level: usize,
    },
    Pod {
        pool: String,
        pod: String,
    },
}

#[derive(Default)]
struct Vetting {
    verdict: Option<Result<Admission, Refusal>>,
    /// Whether the verdict may be acted on. One that may not still keeps the Run's place in its slot.
    current: bool,
    under_way: bool,
    /// When it is to be admitted again.
    again: Option<Retry>,
    deadline: Option<Time>,
    blocked_since: Option<Time>,
}

impl Entry {
    fn admission(&self) -> Option<&Admission> {
        self.vetting.as_ref()?.verdict.as_ref()?.as_ref().ok()
    }

    fn deadline(&self) -> Option<Time> {
        self.vetting.as_ref().map_or(self.view.status.deadline, |vetting| vetting.deadline)
    }

    fn pool(&self) -> Option<&str> {
        let started = || self.view.status.pool.as_deref().unwrap_or(DEFAULT);
        if self.view.has_started() { Some(started()) } else { self.admission().map(|admission| &*admission.pool) }
    }

    fn claim(&self) -> Option<Claim<'_>> {
        match &self.view {
            view if view.has_ended() => None,
            view if view.has_started() => view.status.slot.as_deref().map(Claim::Held),
            view if view.spec.cancel || view.deleting => None,
            _ => self.admission()?.concurrency.as_ref().map(|(rule, slot)| Claim::Wanted(slot, rule)),
        }
    }
}

/// The Runs of one namespace, and the indexes that keep the work for an event independent of their number.
#[derive(Default)]
pub struct Runs {
    pub entries: HashMap<String, Box<Entry>>,
    pub phases: HashMap<RunPhase, u32>,
    /// Those that have to be looked at again.
    pub dirty: HashSet<String>,
    pub timers: Timers<String>,
    /// Each object with each Run that follows it.
    followers: BTreeSet<(ObjectRef, String)>,
    /// Each Run with each of its retries that is under way.
    retries: BTreeSet<(String, String)>,
    unadmitted: BTreeSet<Ticket>,
    untold: BTreeSet<Ticket>,
    expired: BTreeSet<Ticket>,
    notes: usize,
    last_ticket: Time,
    pub admitting: bool,
    pub deleting: bool,
    /// For each Flow, what its last Run's admission read.
    pub hints: HashMap<String, Vec<ObjectRef>>,
}

impl Runs {
    pub fn stamp(&self, name: &str) -> Stamp {
        let run = self.entries.get(name).map(|entry| &entry.view);
        run.map_or_else(Stamp::default, |run| Stamp::of_run(&run.id.uid, run.has_ended()))
    }

    /// Has the Runs that follow an object looked at again.
    pub fn alert(&mut self, object: &ObjectRef) {
        let followers = self.followers.range((object.clone(), String::new())..).take_while(|(o, _)| o == object);
        self.dirty.extend(followers.map(|(_, run)| run.clone()));
    }

    /// Has a Run admitted again, because something that it read has changed.
    pub fn doubt(&mut self, name: &str) {
        if let Some(vetting) = self.entries.get_mut(name).and_then(|entry| entry.vetting.as_mut()) {
            (vetting.current, vetting.again) = (false, None);
            self.dirty.insert(name.into());
        }
    }

    /// Notes that a write about this version of a Run failed, or may have.
    pub fn fail(&mut self, run: &RunId, now: Time) {
        if let Some(entry) = self.entries.get_mut(&run.name).filter(|entry| entry.view.id == *run) {
            self.notes -= usize::from(entry.writing.take() == Some(Writing::Note));
            entry.rewrite.fail(REWRITE, now);
            self.dirty.insert(run.name.clone());
        }
    }

    fn index(&mut self, run: &RunView) {
        *self.phases.entry(run.status.phase).or_default() += 1;
        self.followers.extend(run.follows().map(|object| (object, run.id.name.clone())));
        self.retries.extend(run.retries().map(|original| (original.into(), run.id.name.clone())));
    }

    fn unindex(&mut self, entry: &Entry) {
        let run = &entry.view;
        *self.phases.entry(run.status.phase).or_default() -= 1;
        self.notes -= usize::from(entry.writing == Some(Writing::Note));
        for object in run.follows() {
            self.followers.remove(&(object, run.id.name.clone()));
        }
        if let Some(original) = run.retries() {
            self.retries.remove(&(original.into(), run.id.name.clone()));
            self.dirty.insert(original.into());
        }
        self.unlist(&entry.ticket);
    }

    fn unlist(&mut self, ticket: &Ticket) {
        for list in [&mut self.unadmitted, &mut self.untold, &mut self.expired] {
            list.remove(ticket);
        }
    }
}

impl Scheduler {
    /// Takes a Run as the watch now shows it.
    pub(super) fn see_run(&mut self, name: &str, view: Option<RunView>, now: Time) {
        let known = self.runs.entries.get(name).map(|entry| &entry.view.id);
        if known == view.as_ref().map(|view| &view.id) {
            return;
        }
        let stamp = self.runs.stamp(name);
        let mut earlier = self.runs.entries.remove(name).inspect(|entry| self.runs.unindex(entry));
        // A new Run of the same name inherits nothing.
        if let Some(gone) = earlier.take_if(|entry| view.as_ref().is_none_or(|view| view.id.uid != entry.view.id.uid)) {
            self.shift(&gone.ticket, &gone.place, &Place::Nowhere, now);
            self.slots.withdraw(name);
            self.readers.record(&run_ref(name), &[], now);
            self.runs.timers.set(&name.into(), None);
        }
        if let Some(view) = view {
            let entry = self.carry_over(earlier, view, now);
            self.runs.index(&entry.view);
            self.slots.claim(&entry.ticket, entry.claim());
            self.runs.entries.insert(name.into(), entry);
            self.runs.dirty.insert(name.into());
        }
        if self.runs.stamp(name) != stamp {
            self.announce(&run_ref(name), self.runs.stamp(name));
        }
    }

    fn carry_over(&mut self, earlier: Option<Box<Entry>>, view: RunView, now: Time) -> Box<Entry> {
        let status = &view.status;
        let mut entry = match earlier {
            Some(earlier) => {
                if view.has_ended() && !earlier.view.has_ended() {
                    self.samples.push(Sample::Ended(status.phase));
                }
                Box::new(Entry { view, writing: None, rewrite: Retry::default(), waiting_since: None, ..*earlier })
            }
            None => {
                let ticket = Ticket::issue(&view, now, &mut self.runs.last_ticket);
                // An earlier leader knew since when; a restart must not put the timeout off.
                let blocked = !matches!(&*status.reason, "" | "Queued" | "ConcurrencyLimit");
                let (deadline, blocked_since) = (status.deadline, blocked.then_some(ticket.at));
                let vetting =
                    view.whole.is_some().then(|| Box::new(Vetting { deadline, blocked_since, ..Default::default() }));
                let (place, rewrite) = (Place::Nowhere, Retry::default());
                Box::new(Entry { view, ticket, place, writing: None, rewrite, waiting_since: None, vetting })
            }
        };
        match (&entry.view.whole, &entry.vetting) {
            (None, Some(_)) => {
                entry.vetting = None;
                self.readers.record(&run_ref(&entry.ticket.run), &[], now);
            }
            (Some(_), None) => entry.vetting = Some(Box::default()),
            (Some(_), Some(vetting)) if vetting.current => entry.view.raw = None,
            _ => {}
        }
        entry
    }

    /// Takes what a Run's admission found.
    pub(super) fn admitted(&mut self, Admitted { run, timeout, lookup }: Admitted, now: Time) {
        let confirmed = self.confirms(&lookup.read);
        let entry = self.runs.entries.get_mut(&run.name).filter(|entry| entry.view.id.uid == run.uid);
        let Some(entry) = entry else { return };
        let Some(vetting) = &mut entry.vetting else { return };
        self.runs.dirty.insert(run.name.clone());
        let unavailable = matches!(lookup.verdict, Err(Refusal::Unavailable(_)));
        let mut retry = vetting.again.unwrap_or_default();
        retry.fail(AGAIN, now);
        vetting.under_way = false;
        vetting.again = (unavailable || !confirmed).then_some(retry);
        if unavailable && retry.failures <= QUIET_FAILURES {
            return;
        }
        (vetting.current, vetting.verdict) = (confirmed || unavailable, Some(lookup.verdict));
        if !unavailable {
            vetting.deadline = timeout.map(|timeout| entry.ticket.at + timeout.0);
        }
        self.readers.record(&run_ref(&run.name), &lookup.read, now);
        self.slots.claim(&entry.ticket, entry.claim());
        let exists = |flow: &&Named| self.objects.contains_key(&ObjectRef::new(Kind::Flow, &flow.name));
        if let Some(flow) = entry.view.spec.flow_ref.as_ref().filter(exists) {
            let lasting = lookup.read.into_iter().map(|(object, _)| object).filter(|object| object.kind != Kind::Run);
            self.runs.hints.insert(flow.name.clone(), lasting.collect());
        }
    }

    /// Decides about a Run. It is told why it waits only if `tell`, which is once no pod has been found for it.
    pub(super) fn examine(&mut self, name: &str, tell: bool, plan: &mut Plan) {
        let Some(entry) = self.runs.entries.get(name).filter(|entry| entry.writing.is_none()) else { return };
        let (ticket, mut clock) = (entry.ticket.clone(), Clock::at(plan.clock.now));
        let ready = clock.reached(entry.rewrite.at);
        let step = if ready { self.judge(entry, &mut clock) } else { Step::Nothing };
        let status = &entry.view.status;
        let level = (status.crashes as usize).min(ALONE);
        let place = match (&step, status.phase, &status.pool, &status.executor) {
            (Step::Wait { pool: Some(pool), .. }, ..) => Place::Queue { pool: pool.clone(), level },
            (_, RunPhase::Running, Some(pool), Some(pod)) => Place::Pod { pool: pool.clone(), pod: pod.clone() },
            _ => Place::Nowhere,
        };
        self.relocate(name, place, clock.now);
        self.runs.unlist(&ticket);

        let Some(entry) = self.runs.entries.get_mut(name) else { return };
        if let Some(vetting) = entry.vetting.as_mut().filter(|_| ready) {
            if let Step::Wait { blocked, .. } = step {
                vetting.blocked_since = blocked.then(|| vetting.blocked_since.unwrap_or(clock.now));
            }
            let due = vetting.again.map_or(step == Step::Admit, |again| clock.reached(again.at));
            if due && !vetting.under_way && matches!(step, Step::Admit | Step::Wait { .. }) {
                self.runs.unadmitted.insert(ticket.clone());
            }
        }
        match step {
            Step::Nothing | Step::Admit => {}
            Step::Write(edit) => self.write(name, edit, plan),
            Step::Wait { why, blocked, .. } => {
                let RunView { id, status, .. } = &entry.view;
                let said = (&*status.reason, &status.message, &status.waiting_for, status.observed_generation);
                let truth = (why.cause.reason, &why.cause.message, &why.objects, id.generation);
                let told = status.phase == RunPhase::Pending && said == truth && status.deadline == entry.deadline();
                let delay = silence(status.phase, blocked);
                if !told && clock.reached(*entry.waiting_since.get_or_insert(clock.now) + delay) {
                    if tell {
                        self.write(name, Edit::Hold { cause: why.cause, waiting_for: why.objects, blocked }, plan);
                    } else {
                        self.runs.untold.insert(ticket.clone());
                    }
                }
            }
            Step::Cancel => {
                entry.writing = Some(Writing::Other);
                plan.commands.push(Command::Cancel(entry.view.id.clone()));
            }
            Step::Delete => drop(self.runs.expired.insert(ticket.clone())),
        }
        self.runs.timers.set(&ticket.run, clock.wake);
    }

    fn judge(&self, entry: &Entry, clock: &mut Clock) -> Step {
        let (run, vetting) = (&entry.view, entry.vetting.as_deref());
        let name = &run.id.name;
        let pool = entry.pool().and_then(|pool| self.pools.get(pool));
        let pod = pool.zip(run.status.executor.as_ref()).and_then(|(pool, pod)| pool.pods.get(pod));
        let gone = (pod.is_none() && run.status.phase == RunPhase::Running).then(Loss::gone);
        let parent = run.spec.parent.as_ref();
        let first_retry = self.runs.retries.range((name.clone(), String::new())..).next();
        let facts = Facts {
            orphaned: parent.is_some_and(|parent| self.runs.stamp(&parent.name) != Stamp::of_run(&parent.uid, false)),
            retried: first_retry.is_some_and(|(original, _)| original == name),
            woken: run.status.waiting_for.iter().any(|object| self.has_ended(object)),
            loss: pod.map_or(gone.as_ref(), |pod| pod.loss.as_ref()),
            standing: self.slots.standing(name),
            admission: vetting.filter(|vetting| vetting.current).and_then(|vetting| vetting.verdict.as_ref()),
            obstacle: pool.and_then(|pool| pool.obstacle.as_ref()),
            deadline: entry.deadline(),
            blocked_since: vetting.and_then(|vetting| vetting.blocked_since),
        };
        decide(run, &facts, clock)
    }

    fn relocate(&mut self, name: &str, place: Place, now: Time) {
        let Some(entry) = self.runs.entries.get_mut(name).filter(|entry| entry.place != place) else { return };
        let (ticket, crashes) = (entry.ticket.clone(), entry.view.status.crashes as usize);
        let earlier = std::mem::replace(&mut entry.place, place.clone());
        self.shift(&ticket, &earlier, &place, now);
        if let Place::Pod { pool, pod } = &place
            && let Some(pod) = self.pools.get_mut(pool).and_then(|pool| pool.pods.get_mut(pod))
        {
            (pod.level, pod.used) = (crashes.min(ALONE), true);
            pod.runs.insert(ticket.run);
        }
    }

    fn shift(&mut self, ticket: &Ticket, from: &Place, to: &Place, now: Time) {
        match from {
            Place::Nowhere => {}
            Place::Queue { pool, level } => drop(self.pool(pool).queues[*level].remove(ticket)),
            Place::Pod { pool, pod } => {
                if let Some(pod) = self.pools.get_mut(pool).and_then(|pool| pool.pods.get_mut(pod)) {
                    pod.runs.remove(&ticket.run);
                    pod.idle_since = now;
                }
            }
        }
        if let Place::Queue { pool, level } = to {
            self.pool(pool).queues[*level].insert(ticket.clone());
        }
    }

    fn write(&mut self, name: &str, edit: Edit, plan: &mut Plan) {
        let Some(entry) = self.runs.entries.get_mut(name) else { return };
        let note = matches!(edit, Edit::Hold { .. });
        entry.writing = Some(if note { Writing::Note } else { Writing::Other });
        self.runs.notes += usize::from(note);
        let (run, status) = (entry.view.id.clone(), entry.view.whole.clone());
        let write = Write { run, status, queued_at: entry.ticket.at, deadline: entry.deadline(), edit };
        plan.commands.push(Command::Write(write.into()));
    }

    /// Binds every queued Run that a pod has room for.
    pub(super) fn bind(&mut self, plan: &mut Plan) {
        let free = |run: &str| self.runs.entries.get(run).is_some_and(|entry| entry.writing.is_none());
        let mut binds = Vec::new();
        for (name, pool) in &mut self.pools {
            let Some(storage) = pool.spec().map(|spec| spec.storage()) else { continue };
            binds
                .extend(pool.place(free).into_iter().map(|(ticket, pod)| (ticket, name.clone(), pod, storage.clone())));
        }
        for (ticket, pool, pod, storage) in binds {
            let Some(entry) = self.runs.entries.get_mut(&ticket.run) else { continue };
            entry.place = Place::Pod { pool: pool.clone(), pod: pod.clone() };
            let start = entry.admission().map(|admission| {
                let slot = admission.concurrency.as_ref().map(|(_, slot)| slot.clone());
                Start { storage, slot, uses: admission.uses.clone() }
            });
            self.runs.unlist(&ticket);
            self.write(&ticket.run, Edit::Bind { pool, pod, start }, plan);
        }
    }

    /// Begins the next batch of admissions, of notes and of deletions, each if the last is out of the way.
    pub(super) fn dispatch(&mut self, plan: &mut Plan) {
        while self.runs.notes < NOTES
            && let Some(ticket) = self.runs.untold.pop_first()
        {
            self.examine(&ticket.run, true, plan);
        }
        let Runs { entries, unadmitted, expired, hints, admitting, deleting, .. } = &mut self.runs;
        if !*admitting && !unadmitted.is_empty() {
            let (mut runs, mut likely) = (Vec::new(), BTreeSet::new());
            for ticket in std::iter::from_fn(|| unadmitted.pop_first()).take(ADMISSIONS) {
                let Some(Entry { view, vetting: Some(vetting), .. }) = entries.get_mut(&ticket.run).map(|e| &mut **e)
                else {
                    continue;
                };
                vetting.under_way = true;
                likely.extend(view.spec.flow_ref.iter().filter_map(|flow| hints.get(&flow.name)).flatten());
                runs.push(Candidate { run: view.id.clone(), raw: view.raw.take() });
            }
            *admitting = true;
            plan.commands.push(Command::Admit { runs, likely: likely.into_iter().cloned().collect() });
        }
        if !*deleting && !expired.is_empty() {
            let (mut runs, mut journals) = (Vec::new(), Vec::new());
            for ticket in std::iter::from_fn(|| expired.pop_first()).take(DELETIONS) {
                let Some(entry) = entries.get_mut(&ticket.run) else { continue };
                entry.writing = Some(Writing::Other);
                let RunView { id, status, .. } = &entry.view;
                journals.extend((entry.view.has_started() && status.storage.store.is_none()).then(|| id.uid.clone()));
                runs.push(id.clone());
            }
            *deleting = true;
            plan.commands.push(Command::Delete { runs, journals });
        }
    }
}

/// How long a Run waits before its status says so. Most waits end sooner, and then cost no write.
fn silence(phase: RunPhase, blocked: bool) -> Duration {
    match (phase, blocked) {
        // The rest of a folder that is being applied may be on its way.
        (_, true) => Duration::from_millis(250),
        // Once it is Pending, its deadline is no longer its executor's to handle, so this outlasts a pod's start.
        (RunPhase::Waiting, false) => Duration::from_secs(10),
        (_, false) => Duration::from_millis(500),
    }
}
