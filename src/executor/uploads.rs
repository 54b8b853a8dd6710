//! A Run's uploads, which are copied from their ConfigMaps into its journal when it begins.

use super::Unresolved;
use super::journal::Record;
use crate::api::{Kind, ObjectRef, Time, Upload};
use crate::clients::Catalog;
use crate::store::files::{Content, Edit, Workspace, clean_file};

/// The records that put the uploads in the workspace.
pub async fn records(catalog: &dyn Catalog, uploads: &[Upload]) -> Result<Vec<Record>, Unresolved> {
    let (mut workspace, mut records) = (Workspace::default(), vec![]);
    for upload in uploads {
        let invalid = |why: String| Unresolved::Invalid(format!("the upload `{:.200}`: {why}", upload.name));
        let path = clean_file(&upload.name).map_err(|fault| invalid(fault.message))?;
        if workspace.read(&path).is_ok() {
            return Err(invalid("another has the same name".into()));
        }
        for name in upload.config_maps.iter().map(|name| ObjectRef::new(Kind::ConfigMap, name)) {
            let found = catalog.get(&name).await.map_err(|error| Unresolved::Unavailable(error.0))?;
            let keys = found.ok_or("it does not exist".into()).and_then(|found| Workspace::of_config_map(&found));
            let keys = keys.map_err(|why| invalid(format!("{name}: {why}")))?;
            let only = keys.paths().next().filter(|_| keys.paths().count() == 1);
            let bytes = keys.read(upload.key.as_deref().or(only).unwrap_or(&path));
            let edit = Edit::Append(path.clone(), Content(bytes.map_err(|why| invalid(format!("{name}: {why}")))?));
            workspace.check(&edit).map_err(|fault| invalid(fault.message))?;
            workspace.apply(edit.clone());
            records.push(Record::Edit { id: None, at: Time::now(), trail: String::new(), edit });
        }
    }
    Ok(records)
}
