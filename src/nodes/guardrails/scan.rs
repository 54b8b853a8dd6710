//! Finds and masks what the checks that need no model forbid.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use regex::Regex;
use serde_json::{Map, Value};

use super::detectors::{self, DETECTORS, Detector, URLS};
use crate::api::Fault;
use crate::api::nodes::{Check, Domains, Guardrails};
use crate::graph::Scripts;

/// One search is linear, but a pattern such as `.*x|a` searches to the end again for each of its matches.
const PATIENCE: Duration = Duration::from_secs(10);

/// How often each kind of thing was found, and never the thing itself.
#[derive(Default)]
pub(super) struct Findings {
    counts: BTreeMap<&'static str, usize>,
    spent_on_patterns: Duration,
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    fn mask(&mut self, label: &'static str) -> String {
        *self.counts.entry(label).or_default() += 1;
        format!("<{label}>")
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.counts.iter().map(|(label, count)| format!("{count} {label}")).collect::<Vec<_>>().join(", "))
    }
}

enum Finder {
    BuiltIn(&'static Detector),
    Urls(Domains),
    Keywords(Arc<Regex>),
    Pattern(Arc<Regex>),
}

impl Finder {
    fn parts(&self) -> (&'static str, &Regex) {
        match self {
            Self::BuiltIn(detector) => (detector.label, &detector.candidates),
            Self::Urls(_) => ("URL", &URLS),
            Self::Keywords(regex) => ("KEYWORD", regex),
            Self::Pattern(regex) => ("PATTERN", regex),
        }
    }

    /// The real matches in a candidate, as places in the whole text.
    fn pick(&self, found: regex::Match<'_>) -> impl Iterator<Item = Range<usize>> {
        let is_escape = ["\\n", "\\r", "\\t"].iter().any(|escape| found.as_str().starts_with(escape));
        let skip = if is_escape && matches!(self, Self::BuiltIn(_) | Self::Urls(_)) { 2 } else { 0 };
        let (candidate, start) = (&found.as_str()[skip..], found.start() + skip);
        let spans = match self {
            Self::BuiltIn(detector) => (detector.pick)(candidate),
            Self::Urls(domains) => detectors::foreign_url(candidate, domains),
            Self::Keywords(_) | Self::Pattern(_) => detectors::whole(candidate),
        };
        spans.into_iter().filter(|span| !span.is_empty()).map(move |span| start + span.start..start + span.end)
    }
}

/// The checks of one configuration that need no model.
pub(super) struct Scanner {
    finders: Vec<Finder>,
    secrets: bool,
}

impl Scanner {
    pub fn new(config: &Guardrails, scripts: &Scripts) -> Result<Self, Fault> {
        let has = |check| config.checks.contains(&check);
        let wanted = |detector: &&Detector| has(detector.check) || detector.check != Check::Secrets && has(Check::Pii);
        let mut finders: Vec<_> = DETECTORS.iter().filter(wanted).map(Finder::BuiltIn).collect();
        finders.extend(config.allowed_domains.as_deref().map(Domains::new).map(Finder::Urls));
        if let Some(pattern) = config.keyword_pattern() {
            finders.push(Finder::Keywords(scripts.pattern(&pattern).map_err(Fault::failed)?));
        }
        for pattern in &config.patterns {
            finders.push(Finder::Pattern(scripts.pattern(pattern).map_err(Fault::failed)?));
        }
        Ok(Self { finders, secrets: has(Check::Secrets) })
    }

    /// Expressions whose matches cover all that can be masked in text, with all that decides it but one character on
    /// each side.
    pub fn patterns(&self) -> Vec<&str> {
        self.finders.iter().map(|finder| finder.parts().1.as_str()).collect()
    }

    /// `text[from..]`, masked. Matches that overlap become one mask.
    pub fn text(&self, text: &str, from: usize, findings: &mut Findings) -> Result<String, Fault> {
        let mut spans = vec![];
        for finder in &self.finders {
            let ((label, regex), mut at) = (finder.parts(), from);
            let began = matches!(finder, Finder::Pattern(_)).then(Instant::now);
            while let Some(found) = regex.find_at(text, at).filter(|found| found.start() < text.len()) {
                spans.extend(finder.pick(found).map(|span| (span, label)));
                at = text.ceil_char_boundary(found.end().max(found.start() + 1));
                if began.is_some_and(|began| findings.spent_on_patterns + began.elapsed() > PATIENCE) {
                    let pattern = regex.as_str();
                    return Err(Fault::failed(format!("the pattern `{pattern:.200}` took more than {PATIENCE:?}")));
                }
            }
            findings.spent_on_patterns += began.map(|began| began.elapsed()).unwrap_or_default();
        }
        spans.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
        let (mut masked, mut done) = (String::with_capacity(text.len() - from), from);
        for (span, label) in spans {
            if span.start >= done {
                masked.extend([&text[done..span.start], &findings.mask(label)]);
            }
            done = done.max(span.end);
        }
        Ok(masked + &text[done..])
    }

    /// The value with the same lists and objects, and its text, keys and numbers masked.
    pub fn value(&self, value: &Value, findings: &mut Findings) -> Result<Value, Fault> {
        Ok(match value {
            Value::String(text) => self.text(text, 0, findings)?.into(),
            Value::Number(number) => {
                let written = number.to_string();
                let masked = self.text(&written, 0, findings)?;
                if masked == written { value.clone() } else { masked.into() }
            }
            Value::Array(items) => items.iter().map(|item| self.value(item, findings)).collect::<Result<_, _>>()?,
            Value::Object(fields) => self.object(fields, findings)?.into(),
            Value::Null | Value::Bool(_) => value.clone(),
        })
    }

    fn object(&self, fields: &Map<String, Value>, findings: &mut Findings) -> Result<Map<String, Value>, Fault> {
        let (mut object, mut repeats) = (Map::new(), HashMap::<String, usize>::new());
        for (key, value) in fields {
            let value = match value.as_str() {
                Some(text) if self.secrets && detectors::is_secret_field(key, text) => findings.mask("SECRET").into(),
                _ => self.value(value, findings)?,
            };
            let masked = self.text(key, 0, findings)?;
            let mut name = masked.clone();
            // Two keys can have the same mask, and neither's value may be lost.
            while masked != *key && (object.contains_key(&name) || fields.contains_key(&name)) {
                name = format!("{masked}{}", repeats.entry(masked.clone()).and_modify(|n| *n += 1).or_insert(2));
            }
            object.insert(name, value);
        }
        Ok(object)
    }
}
