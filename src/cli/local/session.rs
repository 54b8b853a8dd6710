//! This process as an executor, with a person watching.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use indicatif::ProgressBar;
use kube::ResourceExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::prompt::Prompt;
use crate::api::{Run, RunPhase, RunStatus};
use crate::cli::exit::{Exit, refusal};
use crate::cli::manifest::Files;
use crate::cli::progress::Progress;
use crate::cli::report::Report;
use crate::cli::runs::Runs;
use crate::cli::terminal;
use crate::executor::local::{Error, Local};
use crate::executor::{self, Plans, Unresolved};
use crate::graph::Program;
use crate::store::Sql;
use crate::store::files::Folder;

pub struct Session {
    local: Local,
    files: Arc<Files>,
    runs: Runs,
    draining: CancellationToken,
}

impl Session {
    pub fn new(files: Files, sql: Sql, folders: BTreeMap<String, Folder>) -> anyhow::Result<Arc<Self>> {
        let program = std::env::current_exe().context("cannot find this program, which is also its own worker")?;
        let files = Arc::new(files);
        let local = Local::new(program, files.clone(), sql.clone()).with_folders(folders);
        Ok(Arc::new(Self { local, files, runs: Runs::Store(sql), draining: CancellationToken::new() }))
    }

    /// Runs one Run with its progress shown, and prints its result.
    pub async fn follow(self: &Arc<Self>, run: Run, report: &Report) -> anyhow::Result<Exit> {
        let name = run.name_any();
        let mut prompt = Prompt::on_terminal();
        let run = loop {
            let progress = Progress::new(&name, report.quiet);
            let _signals = self.drain_on_signal(progress.bar(), &name)?;
            let mut left = self.run(run.clone(), &|status| progress.update(status)).await?;
            progress.finish(left.status.get_or_insert_default());
            let Some(prompt) = prompt.as_mut().filter(|_| left.phase() == RunPhase::Waiting) else { break left };
            if !self.draining.run_until_cancelled(prompt.attend(&self.runs, &left)).await.unwrap_or(Ok(false))? {
                break left;
            }
        };
        if run.phase() == RunPhase::Waiting {
            let program = terminal::program();
            terminal::say(&format!("Decide with `{program} approve {name}` or `reject`, and --local or this --store."));
        }
        if !run.phase().is_final() {
            terminal::say(&Self::resuming(&name));
        }
        if run.phase() == RunPhase::Pending { Ok(Exit::Interrupted) } else { report.conclude(&run) }
    }

    pub async fn run(&self, run: Run, progress: &(dyn Fn(&RunStatus) + Sync)) -> anyhow::Result<Run> {
        match self.local.run(run.clone(), progress).await {
            Ok(run) => Ok(run),
            Err(Error::Aborted(why)) => Err(anyhow!("the Run `{}` could not go on: {why}", run.name_any())),
            Err(Error::Refused(why)) => match executor::admit(&*self.files, &Plans::default(), &run).await {
                Err(Unresolved::Missing(objects, same)) if same == why => Err(self.files.lack(objects)),
                _ => Err(refusal(why)),
            },
        }
    }

    /// Refuses pinned Flows whose Models, Connections or Secrets are not at hand.
    pub async fn require(&self, program: &Program) -> anyhow::Result<()> {
        let needs = program.flows.values().chain([&program.root]).flat_map(|plan| plan.needs());
        let mut missing = Vec::new();
        for need in needs.filter(|need| !need.kind.is_flow()) {
            if let Err(Unresolved::Missing(objects, _)) = executor::check_object(&*self.files, need).await {
                missing.extend(objects);
            }
        }
        if missing.is_empty() { Ok(()) } else { Err(self.files.lack(missing)) }
    }

    pub async fn cancel(&self, name: &str) -> anyhow::Result<Run> {
        Ok(self.local.cancel(name).await?)
    }

    pub fn drain(&self) {
        self.draining.cancel();
        self.local.drain();
    }

    pub fn draining(&self) -> &CancellationToken {
        &self.draining
    }

    /// While the handle lives, a first signal drains and a second ends the process.
    pub fn drain_on_signal(self: &Arc<Self>, bar: &ProgressBar, name: &str) -> anyhow::Result<AbortOnDropHandle<()>> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (session, bar, resuming) = (self.clone(), bar.downgrade(), Self::resuming(name));
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            let say = |text: &str| bar.upgrade().unwrap_or_else(ProgressBar::hidden).suspend(|| terminal::say(text));
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            session.drain();
            say("Stopping once the calls in flight have finished. Interrupt again to stop at once.");
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            say(&format!(
                "Stopped. A call that was in flight and is not safe to repeat will be `interrupted`. {resuming}"
            ));
            std::process::exit(Exit::Interrupted as i32);
        })))
    }

    pub fn resuming(name: &str) -> String {
        format!("To resume, give the same command with `--name {name}`.")
    }
}
