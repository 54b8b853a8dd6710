//! The `verify` node.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::score::{Request, Review};
use crate::api::nodes::{Domains, Judge, PASS, THRESHOLD, Verify};
use crate::api::{Fault, FaultKind};
use crate::nodes::control::{conform, contains, holds};
use crate::nodes::{Context, Evidence, Execute, Output, Stop};
use crate::script::text;

impl Execute for Verify {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let evidence = cx.host.evidence();
        let mut failures = of_input(self, cx).await?;
        failures.extend(of_evidence(self, &evidence, &text(cx.input())));
        if let Some(judge) = self.judge.as_ref().filter(|_| failures.is_empty()) {
            failures.extend(of_judge(judge, cx).await.map_err(|stop| stop.within("judge"))?);
        }
        let marked = evidence.iter().map(|item| {
            let mut item = json!(item);
            item["verified"] = failures.is_empty().into();
            item
        });
        cx.extra("evidence", marked.collect::<Value>());
        cx.extra("failures", failures.clone());
        if failures.is_empty() {
            return Ok(cx.pass(PASS));
        }
        Err(Fault::new(FaultKind::VerifyFailed, failures.join("; ")).into())
    }
}

async fn of_input(config: &Verify, cx: &Context<'_>) -> Result<Vec<String>, Stop> {
    let (input, mut failures) = (cx.input(), vec![]);
    if let Some(wanted) = &config.contains {
        let wanted = cx.json(wanted)?;
        let parts = wanted.as_array().map_or(std::slice::from_ref(&*wanted), Vec::as_slice);
        let missing = parts.iter().filter(|part| !contains(input, part));
        failures.extend(missing.map(|part| format!("contains: `{:.200}` is missing", text(part))));
    }
    if let Some(wanted) = &config.equals {
        let wanted = cx.json(wanted)?;
        failures.extend((text(input) != text(&wanted)).then(|| format!("equals: it is not `{:.200}`", text(&wanted))));
    }
    let conformed = conform(cx, input.clone(), config.schema.as_ref(), "input");
    failures.extend(conformed.as_ref().err().map(Fault::to_string));
    // Assertions may rely on the shape that the schema promises.
    let Ok(value) = conformed else { return Ok(failures) };
    let cx = cx.with_input(value);
    for (index, assertion) in config.assertions.iter().enumerate() {
        let place = format!("assertions.{index}");
        if !holds(assertion, &cx).await.map_err(|fault| Stop::from(fault).within(&place))? {
            let written = assertion.expression.as_ref().map_or_else(|| json!(assertion).to_string(), |e| e.to_string());
            failures.push(format!("{place}: `{written:.200}` is false"));
        }
    }
    Ok(failures)
}

fn of_evidence(config: &Verify, evidence: &[Arc<Evidence>], answer: &str) -> Vec<String> {
    let sources: BTreeSet<&str> = evidence.iter().map(|item| &*item.source).collect();
    let (count, mut failures) = (sources.len(), vec![]);
    if let Some(least) = config.minimum_evidence.filter(|&least| count < least as usize) {
        failures.push(format!("minimumEvidence: the Run has {count} of {least} sources"));
    }
    if let Some(least) = config.citation_coverage {
        let cited = cited(evidence, answer).len();
        if (cited as f64 / count.max(1) as f64) < least {
            failures.push(format!("citationCoverage: it cites {cited} of {count} sources, a share under {least}"));
        }
    }
    if let Some(domains) = config.allowed_domains.as_deref().map(Domains::new) {
        let is_web = |source: &str| url::Url::parse(source).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let foreign = sources.iter().filter(|source| is_web(source) && !domains.allow(source));
        failures.extend(foreign.take(5).map(|source| format!("allowedDomains: evidence comes from {source:.200}")));
    }
    failures
}

/// The sources that the answer names whole, or whose marks it has in square brackets.
fn cited<'a>(evidence: &'a [Arc<Evidence>], answer: &str) -> BTreeSet<&'a str> {
    let bracketed = answer.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
    let marks: BTreeSet<&str> = bracketed.flat_map(|marks| marks.split(',')).map(str::trim).collect();
    let around = |c: char| c.is_whitespace() || "()[]<>\"'`*,;".contains(c);
    let bare = |word| str::trim_end_matches(word, ['.', ':', '!', '?', '/']);
    let words: BTreeSet<&str> =
        answer.split(around).flat_map(|word| [word, word.split('#').next().unwrap_or(word)]).map(bare).collect();
    let is_cited = |item: &&Arc<Evidence>| {
        let named = if item.source.contains(around) {
            answer.contains(&item.source)
        } else {
            words.contains(item.source.trim_end_matches('/'))
        };
        named || item.mark.as_deref().is_some_and(|mark| marks.contains(mark))
    };
    evidence.iter().filter(is_cited).map(|item| &*item.source).collect()
}

async fn of_judge(judge: &Judge, cx: &Context<'_>) -> Result<Option<String>, Stop> {
    let task = cx.text(judge.criteria.as_deref().unwrap_or("{{ run.input }}"))?;
    let request = Request { task: &task, work: cx.input(), threshold: judge.threshold.unwrap_or(THRESHOLD) };
    let Review { score, said } = match &judge.node {
        Some(node) => request.by_node(cx, "judge", node).await?,
        None => request.by_model(cx, "judge", judge.model.as_deref()).await?,
    };
    cx.extra("score", score.clone());
    let failure = || format!("judge: the score {score} is under {}: {:.500}", request.threshold, text(&said));
    Ok((!request.is_met_by(&score)).then(failure))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failures(config: Value, answer: &str) -> Vec<String> {
        let evidence: Vec<Arc<Evidence>> = serde_json::from_value(json!([
            {"source": "https://example.com/a", "mark": "1"},
            {"source": "https://example.com/a", "mark": "2"},
            {"source": "https://example.com.other.test/", "mark": "3"},
            {"source": "Staff handbook.pdf"},
            {"source": "s3://docs/faq.md"},
        ]))
        .unwrap();
        of_evidence(&serde_json::from_value(config).unwrap(), &evidence, answer)
    }

    #[test]
    fn passages_of_one_source_count_once() {
        assert!(failures(json!({"minimumEvidence": 4}), "").is_empty());
        assert_eq!(failures(json!({"minimumEvidence": 5}), ""), ["minimumEvidence: the Run has 4 of 5 sources"]);
    }

    #[test]
    fn a_source_is_cited_by_its_mark_or_its_whole_name() {
        let passes = |answer| failures(json!({"citationCoverage": 0.5}), answer).is_empty();
        assert!(passes("So [2, 3]."));
        assert!(passes("See [this](https://example.com/a#top) and Staff handbook.pdf."));
        assert!(!passes("So [1][2], [9] and 3."));
        assert!(!passes("See https://example.com/about and s3://docs/faq.md."));
    }

    #[test]
    fn only_evidence_from_the_web_has_a_domain() {
        let wanted = ["allowedDomains: evidence comes from https://example.com.other.test/"];
        assert_eq!(failures(json!({"allowedDomains": ["example.com"]}), ""), wanted);
    }
}
