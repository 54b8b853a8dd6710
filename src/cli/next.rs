//! `weir next`.

use std::path::PathBuf;

use clap::Args;

use super::exit::{Exit, refusal};
use super::manifest::Manifests;
use super::terminal;
use crate::api::nodes::Wait;
use crate::api::{ScheduleSpec, Time};

#[derive(Args)]
pub struct Next {
    /// Manifests with Schedules or ClusterSchedules: files, folders, or `-` for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print the slots after this time, such as 2027-03-14T00:00:00Z. Defaults to now
    #[arg(long, value_name = "TIME", value_parser = Wait::instant)]
    from: Option<Time>,
    /// How many slots to print
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    count: u32,
}

impl Next {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let manifests = Manifests::accept(&self.paths).await?;
        let (from, count) = (self.from.unwrap_or_else(Time::now), self.count as usize);
        let schedules: Vec<_> = manifests.of("Schedule").chain(manifests.of("ClusterSchedule")).collect();
        if schedules.is_empty() {
            return Err(refusal("the manifests have no Schedule and no ClusterSchedule"));
        }
        let mut lines = Vec::new();
        for schedule in schedules {
            let spec: ScheduleSpec = schedule.object.spec().map_err(refusal)?;
            let calendar = spec.calendar().map_err(|problems| refusal(problems.join("\n")))?;
            let remark = if spec.suspend { " (suspended)" } else { "" };
            lines.extend(calendar.after(from).take(count).map(|slot| {
                let local = slot.0.to_zoned(calendar.zone.clone());
                format!("{slot}  {}  {}{remark}\n", local.strftime("%a %Y-%m-%d %H:%M %Z"), schedule.name)
            }));
            lines.sort();
            lines.truncate(count);
        }
        terminal::print(&lines.concat())?;
        Ok(Exit::Success)
    }
}
