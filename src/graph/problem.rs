//! What the checks report.

use std::fmt;

/// Whether a problem stops a Flow from running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Warning,
}

/// One finding.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// Whether it stops the Flow from running.
    pub severity: Severity,
    /// The dotted path of the field at fault, under the Flow's spec: `nodes.3.http.path`.
    pub path: String,
    /// What is wrong. It names the node or edge, so it also makes sense without `path`.
    pub message: String,
}

impl Problem {
    /// Whether it stops the Flow from running.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Collects problems.
#[derive(Default)]
pub(super) struct Problems(pub Vec<Problem>);

impl Problems {
    /// Looking for a near miss costs time for each node, so only this many problems get a suggestion.
    const SUGGESTIONS: usize = 200;

    pub fn error(&mut self, path: impl Into<String>, message: String) {
        self.0.push(Problem { severity: Severity::Error, path: path.into(), message });
    }

    pub fn warning(&mut self, path: impl Into<String>, message: String) {
        self.0.push(Problem { severity: Severity::Warning, path: path.into(), message });
    }

    pub fn suggest<'a>(&self, word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
        if self.0.len() < Self::SUGGESTIONS { did_you_mean(word, candidates) } else { String::new() }
    }
}

/// ``; did you mean `x`?`` if one of `candidates` is close to `word`, and otherwise nothing.
pub fn did_you_mean(word: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let (word, allowed) = (word.to_lowercase(), word.len().div_ceil(3).min(3));
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(word.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| format!("; did you mean `{}`?", candidate.as_ref()))
        .unwrap_or_default()
}
