//! Labels, and the names of the objects that Weir creates.

use sha2::{Digest, Sha256};

/// On everything that Weir creates for a Run: the [`label_value`] of its Flow's name.
pub const FLOW_LABEL: &str = "weir.dev/flow";
/// On the Runs that a Trigger creates: the [`label_value`] of its name.
pub const TRIGGER_LABEL: &str = "weir.dev/trigger";
/// On everything that belongs to one Run: that Run's UID.
pub const RUN_LABEL: &str = "weir.dev/run-uid";
/// On the Journals that hold memory: the second, counted from 1970, after which they are deleted.
pub const EXPIRES_LABEL: &str = "weir.dev/expires";
/// On the Runs of a Schedule or ClusterSchedule: the [`label_value`] of its name.
pub const SCHEDULE_LABEL: &str = "weir.dev/schedule";
/// On the Runs of its slots: its UID.
pub const SCHEDULE_UID_LABEL: &str = "weir.dev/schedule-uid";
/// On executor pods and their Leases: the [`label_value`] of their pool's name.
pub const POOL_LABEL: &str = "weir.dev/pool";
/// On a ConfigMap, with the value `true`: flows may read its keys as files.
pub const FILES_LABEL: &str = "weir.dev/files";

/// The longest label value, and the longest name that is also a valid host name.
const LONGEST: usize = 63;

/// `length` hex digits, at most 64, that stand for `parts`.
pub fn digest(parts: &[&str], length: usize) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    let mut hex: String = hasher.finalize().iter().take(length.div_ceil(2)).map(|byte| format!("{byte:02x}")).collect();
    hex.truncate(length);
    hex
}

/// A name of at most 63 characters that begins like `stem` and differs for each `stem` and `identity`.
pub fn child(stem: &str, identity: &[&str]) -> String {
    let suffix = digest(&[&[stem], identity].concat(), 12);
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = stem.chars().map(plain).take(LONGEST - suffix.len() - 1).collect();
    format!("{}-{suffix}", stem.trim_matches('-')).trim_start_matches('-').into()
}

/// An object's name as a label value: itself if it fits, and otherwise shortened but still distinct.
pub fn label_value(name: &str) -> String {
    if name.len() <= LONGEST { name.into() } else { child(name, &[]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_any_length_give_valid_and_distinct_children() {
        let valid = regex::Regex::new("^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$").unwrap();
        let long = "a".repeat(49) + "." + &"b".repeat(200);
        let stems = [format!("{long}x"), format!("{long}y"), "a.b".into(), "a-b".into(), "É".into(), String::new()];
        let names: std::collections::BTreeSet<_> =
            stems.iter().flat_map(|stem| [child(stem, &["1", "23"]), child(stem, &["12", "3"])]).collect();
        assert_eq!(names.len(), stems.len() * 2);
        assert!(names.iter().all(|name| valid.is_match(name)), "{names:?}");
        assert_eq!(label_value("a.b"), "a.b");
        assert!(valid.is_match(&label_value(&stems[0])));
        assert_ne!(label_value(&stems[0]), label_value(&stems[1]));
    }
}
