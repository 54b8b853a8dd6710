//! `weir lint`.

use std::path::PathBuf;

use clap::Args;

use super::exit::{Exit, refusal};
use super::manifest::Manifests;
use super::terminal::{self, count};

#[derive(Args)]
pub struct Lint {
    /// Manifests: files, folders, or `-` for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Treat warnings as errors
    #[arg(long)]
    strict: bool,
}

impl Lint {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let Manifests { objects, diagnostics } = Manifests::read(&self.paths).await?;
        let (errors, warnings) = (diagnostics.errors(), diagnostics.warnings());
        if objects.is_empty() && errors == 0 {
            return Err(refusal("these paths hold none of Weir's objects"));
        }
        let counts = [count(objects.len(), "object"), count(errors, "error"), count(warnings, "warning")];
        terminal::show(&format!("{}{}\n", diagnostics.render(), counts.join(", ")))?;
        Ok(if errors > 0 || (self.strict && warnings > 0) { Exit::Refused } else { Exit::Success })
    }
}
