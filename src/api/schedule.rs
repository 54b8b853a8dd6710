//! Schedule and ClusterSchedule: Runs at set times.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use kube::core::Selector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Calendar, Condition, Duration, RunSpec, Time, is_default, time_zone};

/// When to run what.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "Schedule",
    namespaced,
    category = "weir",
    status = "ScheduleStatus",
    doc = "Creates one Run for each slot of a cron expression.",
    printcolumn(name = "Cron", type_ = "string", json_path = ".spec.cron"),
    printcolumn(name = "Zone", type_ = "string", json_path = ".spec.timeZone"),
    printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Active", type_ = "integer", json_path = ".status.active"),
    printcolumn(name = "Last", type_ = "date", json_path = ".status.latest.slot"),
    printcolumn(name = "Next", type_ = "string", json_path = ".status.nextSlot"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleSpec {
    /// Minute, hour, day of the month, month and day of the week; or `@hourly`, `@daily`, `@weekly`, `@monthly` or
    /// `@yearly`. Each time that it names is a slot.
    #[schemars(length(max = 1_000))]
    pub cron: String,
    /// The IANA zone whose clocks `cron` reads. Defaults to UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 100))]
    pub time_zone: Option<String>,
    /// The spec of each Run. Its `ttl` defaults to 7d.
    pub run: RunSpec,
    /// While an earlier slot's Run has not ended, a slot runs beside it (`allow`, the default), is skipped (`skip`),
    /// waits its turn (`queue`), or cancels it and then runs (`replace`).
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlap: Overlap,
    /// Which slots still run when the controller finds them over a minute late: `none`, the `latest` (the default)
    /// or `all`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub catch_up: CatchUp,
    /// How old a slot may be and still be caught up. Defaults to 1d.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catch_up_window: Option<Duration>,
    /// Skips every slot while it is set. Runs under way go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// How many Runs that have ended are kept in a namespace, until their `ttl`. Defaults to 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<u32>,
    /// Delays each Run by a random time up to this. `run.scheduledAt` is still the slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jitter: Option<Duration>,
}

impl ScheduleSpec {
    /// The name of its zone.
    pub fn zone(&self) -> &str {
        self.time_zone.as_deref().unwrap_or("UTC")
    }

    /// Its slots, or what is wrong with `cron` and `timeZone`.
    pub fn calendar(&self) -> Result<Calendar, Vec<String>> {
        let cron = self.cron.parse().map_err(|why| format!("cron: {why}"));
        match (cron, time_zone(self.zone()).map_err(|why| format!("timeZone: {why}"))) {
            (Ok(cron), Ok(zone)) => Ok(Calendar { cron, zone }),
            (cron, zone) => Err(cron.err().into_iter().chain(zone.err()).collect()),
        }
    }

    /// Every mistake that the schema cannot catch, those of an inline `flow` aside.
    pub fn problems(&self) -> Vec<String> {
        let run = &self.run;
        let mut problems = self.calendar().err().unwrap_or_default();
        problems.extend(run.problems().iter().map(|problem| format!("run: {problem}")));
        let unfit = [
            ("cancel", run.cancel),
            ("parent", run.parent.is_some()),
            ("retryOf", run.retry_of.is_some()),
            ("scheduledAt", run.scheduled_at.is_some()),
        ];
        let unfit = unfit.iter().filter(|(_, set)| *set);
        problems.extend(unfit.map(|(field, _)| format!("run.{field}: a schedule cannot set this")));
        problems
    }

    /// The spec of the Run of one slot.
    pub fn run_at(&self, slot: Time) -> RunSpec {
        RunSpec { scheduled_at: Some(slot), ttl: self.run.ttl.or(Some(RunSpec::CREATED_TTL)), ..self.run.clone() }
    }
}

/// When to run what, and in which namespaces.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "ClusterSchedule",
    status = "ScheduleStatus",
    doc = "Creates one Run in each selected namespace for each slot of a cron expression.",
    printcolumn(name = "Cron", type_ = "string", json_path = ".spec.cron"),
    printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Namespaces", type_ = "integer", json_path = ".status.namespaces"),
    printcolumn(name = "Active", type_ = "integer", json_path = ".status.active"),
    printcolumn(name = "Succeeded", type_ = "integer", json_path = ".status.latest.succeeded"),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.latest.failed"),
    printcolumn(name = "Next", type_ = "string", json_path = ".status.nextSlot"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct ClusterScheduleSpec {
    #[serde(flatten)]
    pub schedule: ScheduleSpec,
    #[serde(flatten)]
    pub spread: Spread,
}

/// What a ClusterSchedule adds to a Schedule.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spread {
    /// The namespaces that get Runs, by their labels. `{}` selects all.
    pub namespace_selector: LabelSelector,
    /// The most Runs that are created in a second, since each may start a pod. Defaults to 5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000))]
    pub starts_per_second: Option<u32>,
}

impl Spread {
    /// Its selector, or what is wrong with that.
    pub fn selector(&self) -> Result<Selector, String> {
        self.namespace_selector.clone().try_into().map_err(|why| format!("namespaceSelector: {why}"))
    }
}

/// What a slot does while an earlier one's Run has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Overlap {
    #[default]
    Allow,
    Skip,
    Queue,
    Replace,
}

/// Which missed slots still run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum CatchUp {
    None,
    #[default]
    Latest,
    All,
}

/// What has become of the slots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ScheduleStatus {
    /// Every slot up to this time has run, is `pending` or was skipped, and is never considered again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_until: Option<Time>,
    /// The `cron` and zone that those slots came from. New ones count from when they are first seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calendar: Option<String>,
    /// The coming slot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_slot: Option<Time>,
    /// The slots that have come and have no Run yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<Backlog>,
    /// The last 20 stretches of slots that got no Run, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// How many namespaces are selected.
    pub namespaces: u32,
    /// How many of its Runs have not ended.
    pub active: u32,
    /// The Runs of the newest slot that has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest: Option<SlotResults>,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is true if the spec is valid and Runs can be created.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// The slots that one namespace is owed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Backlog {
    /// The namespace.
    pub namespace: String,
    /// The slots, oldest first.
    pub slots: Vec<Time>,
}

/// Slots that got no Run for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    /// The first of them.
    pub from: Time,
    /// The last of them.
    pub to: Time,
    /// `Missed`, `Suspended`, `Overlap`, `Replaced`, `QueueFull` or `Deselected`.
    pub reason: SkipReason,
    /// Up to 20 of the namespaces in which they were skipped. None are named if it was all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
}

/// Why a slot got no Run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum SkipReason {
    Missed,
    Suspended,
    Overlap,
    Replaced,
    QueueFull,
    Deselected,
}

/// The Runs of one slot that are still kept, counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SlotResults {
    /// The slot.
    pub slot: Time,
    /// Those that have not ended.
    pub active: u32,
    /// Those that Succeeded.
    pub succeeded: u32,
    /// Those that Failed.
    pub failed: u32,
    /// Those that were Cancelled.
    pub cancelled: u32,
    /// Up to 20 of those that Failed, as `namespace/name`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
}
