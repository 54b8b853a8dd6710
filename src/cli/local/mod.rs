//! `weir run`: Runs in this process.

mod batch;
mod prompt;
mod session;
pub mod store;

use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::Args;
use kube::ResourceExt;

pub use session::Session;

use super::exit::{Exit, refusal};
use super::input::{self, Input};
use super::manifest::{Files, Manifests};
use super::report::{Format, Report};
use super::{text, upload};
use crate::api::names::{FLOW_LABEL, label_value};
use crate::api::{Kind, ObjectRef, RunSpec, Time};

#[derive(Args)]
pub struct RunHere {
    /// Manifests: files, folders, or `-` for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The Flow to run, if there are several
    #[arg(long, value_name = "NAME")]
    flow: Option<String>,
    /// The Run's name. The same name and store resumes it; without one, each time is a new Run
    #[arg(long, value_name = "RUN", value_parser = input::name)]
    name: Option<String>,
    /// A SQLite file or a postgres:// URL. Defaults to $WEIR_STORE, or else ~/.local/share/weir/runs.db
    #[arg(long, value_name = "PATH_OR_URL")]
    store: Option<String>,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    folders: upload::Folders,
    /// Run once for each line, which is a JSON value, and print one Run a line, in order
    #[arg(long, value_name = "FILE.jsonl", group = "given", help_heading = "Batch")]
    inputs: Option<PathBuf>,
    /// The most Runs of the batch under way at once
    #[arg(long, value_name = "N", default_value = "10", requires = "inputs", help_heading = "Batch")]
    concurrency: NonZeroU16,
}

impl RunHere {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let paths = self.paths.iter().chain(&self.inputs).chain(&self.input.input_file);
        let paths = paths.chain(self.input.files.iter().map(|(_, path)| path));
        if paths.filter(|path| text::is_stdin(path)).count() > 1 {
            return Err(refusal("standard input can be read only once"));
        } else if self.inputs.is_some() && self.report.format == Some(Format::Yaml) {
            return Err(refusal("a batch prints JSON, one Run a line"));
        }
        let manifests = Manifests::accept(&self.paths).await?;
        let mut run = manifests.choose(self.flow.as_deref(), self.name.as_deref())?;
        let mut files = Files::new(&manifests, run.metadata.namespace.as_deref());
        drop(manifests);
        self.input.apply(&mut run.spec)?;
        for part in upload::attach(&self.input.files, &mut run.spec, "").map_err(refusal)? {
            files.add(ObjectRef::new(Kind::ConfigMap, &part.name_any()), serde_json::to_value(part)?);
        }
        let inputs = self.inputs.as_deref().map(batch::Inputs::open).transpose().map_err(refusal)?;

        let flow = label_value(&run.flow_name());
        run.labels_mut().insert(FLOW_LABEL.into(), flow);
        // A name that the user chose must go on meaning the same Run, so only the others expire by default.
        run.spec.ttl = run.spec.ttl.or(self.name.is_none().then_some(RunSpec::CREATED_TTL));
        run.metadata.name = Some(self.name.unwrap_or_else(|| input::fresh_name(&run.name_any())));
        run.status = None;

        let sql = store::create(self.store.as_deref()).await?;
        let session = Session::new(files, sql.clone(), self.folders.open()?)?;
        let exit = match inputs {
            Some(inputs) => batch::run(session, run, inputs, self.concurrency.get().into(), self.report.quiet).await?,
            None => session.follow(run, &self.report).await?,
        };
        if !store::is_url(&store::target(self.store.as_deref())?) {
            // What is not swept now is swept next time.
            sql.sweep(Time::now()).await.ok();
        }
        sql.close().await;
        Ok(exit)
    }
}
