//! Checks on what text says: the `guardrails` node, and an agent's slots.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Describe, Description, Part, Role};
use crate::api::Text;

/// The ordinary outcome of `guardrails` and `verify`.
pub const PASS: &str = "pass";

/// Screens text: ends in `pass` with it, masked if asked, or in `blocked`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Guardrails {
    /// Built-in checks. `pii` is the six after it; `jailbreak` and `nsfw` ask the model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub checks: Vec<Check>,
    /// Forbidden words and phrases, in any case.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub keywords: Vec<Text>,
    /// Forbidden regular expressions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub patterns: Vec<Text>,
    /// The only domains, with their subdomains, that URLs may name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000))]
    pub allowed_domains: Option<Vec<String>>,
    /// What the text must be about. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Text>,
    /// Rules in plain words. Templates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub rules: Vec<Text>,
    /// The Model that judges. Defaults to `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What a match does. Defaults to `block`, or `mask` on an agent's answer. A model's no always blocks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<GuardAction>,
}

/// The built-in checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Check {
    Pii,
    Email,
    Phone,
    Card,
    Iban,
    Ssn,
    Ip,
    Secrets,
    Jailbreak,
    Nsfw,
}

/// What is done with a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum GuardAction {
    Block,
    Mask,
}

impl Check {
    fn needs_model(&self) -> bool {
        matches!(self, Self::Jailbreak | Self::Nsfw)
    }
}

impl Guardrails {
    /// Whether a model has a say.
    pub fn asks_model(&self) -> bool {
        self.checks.iter().any(Check::needs_model) || self.topic.is_some() || !self.rules.is_empty()
    }

    /// Whether anything is looked for without a model.
    pub fn scans(&self) -> bool {
        let lists = !self.keywords.is_empty() || !self.patterns.is_empty() || self.allowed_domains.is_some();
        lists || !self.checks.iter().all(Check::needs_model)
    }

    /// Whether a match is masked, and does not block.
    pub fn masks(&self) -> bool {
        self.action == Some(GuardAction::Mask)
    }

    /// The same checks as they apply to an agent's answer, where the default is to mask.
    pub fn outbound(&self) -> Self {
        Self { action: self.action.or(Some(GuardAction::Mask)), ..self.clone() }
    }

    /// One regular expression for all the keywords, which prefers the longest.
    pub fn keyword_pattern(&self) -> Option<String> {
        // Scripts without case mostly put nothing between words, so there a keyword may begin anywhere.
        let edge = |letter: Option<char>, side| match letter {
            Some(c) if c.is_ascii_alphanumeric() => format!(r"(?-u:\b{{{side}-half}})"),
            Some(c) if c.is_lowercase() || c.is_uppercase() => format!(r"\b{{{side}-half}}"),
            _ => String::new(),
        };
        let mut keywords: Vec<&str> = self.keywords.iter().map(|keyword| keyword.trim()).collect();
        keywords.sort_by_key(|keyword| std::cmp::Reverse(keyword.len()));
        let choices = keywords.iter().map(|keyword| {
            let words = keyword.split_whitespace().map(regex::escape).collect::<Vec<_>>().join(r"\s+");
            format!("{}{words}{}", edge(keyword.chars().next(), "start"), edge(keyword.chars().next_back(), "end"))
        });
        (!keywords.is_empty()).then(|| format!("(?i){}", choices.collect::<Vec<_>>().join("|")))
    }

    /// Describes the checks, whose fields' paths begin with `prefix`.
    pub fn describe_at(&self, prefix: &str, node: &mut Description) {
        let field = |name: &str| format!("{prefix}{name}");
        if self.asks_model() {
            node.model(&field("model"), self.model.as_deref());
        } else if !self.scans() {
            let message =
                "checks nothing; give it `checks`, `keywords`, `patterns`, `allowedDomains`, `topic` or `rules`";
            node.problem(prefix.trim_end_matches('.'), message);
        }
        if self.masks() && self.asks_model() && !self.scans() {
            node.part(&field("action"), Part::Warning("nothing here can mask, and a model's no blocks".into()));
        }
        for (name, texts) in [("keywords", &self.keywords), ("patterns", &self.patterns), ("rules", &self.rules)] {
            for (index, _) in texts.iter().enumerate().filter(|(_, text)| text.trim().is_empty()) {
                node.problem(&field(&format!("{name}.{index}")), "is empty");
            }
        }
        if let Some(pattern) = self.keyword_pattern() {
            node.part(&field("keywords"), Part::Pattern(pattern));
        }
        for (index, pattern) in self.patterns.iter().enumerate() {
            node.part(&field(&format!("patterns.{index}")), Part::Pattern(pattern.to_string()));
        }
        for (index, rule) in self.rules.iter().enumerate() {
            node.template(&field(&format!("rules.{index}")), rule);
        }
        node.template(&field("topic"), &self.topic);
        Domains::describe(&field("allowedDomains"), self.allowed_domains.as_deref(), node);
    }
}

impl Describe for Guardrails {
    fn describe(&self, node: &mut Description) {
        node.role = Role::Gate;
        node.outcomes([PASS]);
        self.describe_at("", node);
    }
}

/// An `allowedDomains` list, in the form in which URLs give their hosts.
#[derive(Clone, Debug)]
pub struct Domains(Vec<String>);

impl Domains {
    /// Reads the list. An entry that is no domain, which the checks refuse, allows nothing.
    pub fn new(written: &[String]) -> Self {
        Self(written.iter().filter_map(|domain| Self::host(domain)).collect())
    }

    fn host(written: &str) -> Option<String> {
        let host = url::Host::parse(written.strip_suffix('.').unwrap_or(written)).ok()?.to_string();
        (!host.contains('*') && !host.starts_with('.')).then_some(host)
    }

    pub(super) fn describe(field: &str, written: Option<&[String]>, node: &mut Description) {
        for (index, domain) in written.into_iter().flatten().enumerate().filter(|(_, d)| Self::host(d).is_none()) {
            let message = format!("`{domain}` is not a domain such as example.com, which covers its subdomains too");
            node.problem(&format!("{field}.{index}"), message);
        }
    }

    /// Whether this is an HTTP or HTTPS URL that every client would take to one of the domains.
    pub fn allow(&self, url: &str) -> bool {
        // Clients disagree about where the host is when these come before the path.
        let authority = url.split_once("//").map_or(url, |(_, rest)| rest).split(['/', '?', '#']).next();
        let plain = authority.is_some_and(|authority| !authority.contains(['@', '\\']));
        let url = url::Url::parse(url).ok().filter(|url| plain && matches!(url.scheme(), "http" | "https"));
        let Some(host) = url.as_ref().and_then(url::Url::host_str) else { return false };
        let mut rests = self.0.iter().filter_map(|domain| host.trim_end_matches('.').strip_suffix(domain));
        rests.any(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}
