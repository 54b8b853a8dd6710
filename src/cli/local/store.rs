//! Which store holds this machine's Runs.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use crate::cli::exit::refusal;
use crate::store::Sql;

/// The store that was given, or else `WEIR_STORE`, or else a file in the user's data folder.
pub fn target(given: Option<&str>) -> anyhow::Result<String> {
    match chosen(given) {
        Some(target) => Ok(target),
        None => Ok(data_folder()?.join("runs.db").to_string_lossy().into_owned()),
    }
}

/// Opens the store that [`target`] names, and makes it if need be.
pub async fn create(given: Option<&str>) -> anyhow::Result<Sql> {
    if chosen(given).is_none() {
        // Inputs and outputs are nobody else's business.
        let folder = data_folder()?;
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        made.map_err(|error| refusal(format!("cannot create {}: {error}; use --store", folder.display())))?;
    }
    Sql::connect(&target(given)?).await.map_err(refusal)
}

pub fn is_url(target: &str) -> bool {
    target.contains("://")
}

fn chosen(given: Option<&str>) -> Option<String> {
    given.map(String::from).or_else(|| std::env::var("WEIR_STORE").ok().filter(|target| !target.is_empty()))
}

fn data_folder() -> anyhow::Result<PathBuf> {
    let chosen = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let data = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    Ok(data.ok_or_else(|| refusal("there is no home folder to keep Runs in; use --store"))?.join("weir"))
}
