//! Checks a Trigger, and turns a request to it into a Run. Pure, so that any server can use it.

mod credential;
mod rate;
mod request;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use http::StatusCode;
use kube::ResourceExt;
use serde_json::Value;

use crate::api::{Json, Run, RunSpec, SecretKeyRef, Text, TriggerSpec, limits, names};
use crate::graph::{self, Problem, Severity, did_you_mean};
use crate::script::{Scope, Template, text};
use credential::Credential;
pub use rate::Rate;
pub use request::{Refusal, Request};

/// The largest spec of a Run, which leaves room for its status in one object of the API server.
const RUN_BYTES: usize = 1 << 20;

/// A Trigger with no mistakes, ready for requests.
pub struct Hook {
    /// As it was written.
    pub spec: TriggerSpec,
    credential: Credential,
    when: Option<Template>,
    /// By their source.
    templates: HashMap<String, Template>,
}

/// Every mistake and warning that the schema cannot catch, with paths under the Trigger's spec.
pub fn check(spec: &TriggerSpec) -> Vec<Problem> {
    Compiler::run(spec).problems
}

#[derive(Default)]
struct Compiler {
    problems: Vec<Problem>,
    when: Option<Template>,
    templates: HashMap<String, Template>,
}

impl Compiler {
    fn run(spec: &TriggerSpec) -> Self {
        let (mut this, run) = (Self::default(), &spec.run);
        if let Err(why) = Credential::of(&spec.auth) {
            this.error("auth", &why);
        }
        this.when = spec.when.as_ref().and_then(|when| this.template("when", condition(when)));
        if let Some(key) = &spec.dedupe_key {
            this.mapping("dedupeKey", &Value::from(&**key));
            if this.templates.get(&**key).is_some_and(Template::is_constant) {
                this.error("dedupeKey", "with no `{{ … }}` in it, every request would get the same Run");
            }
        }
        if spec.wait.is_some_and(|wait| wait > TriggerSpec::LONGEST_WAIT) {
            this.error("wait", &format!("the longest is {}", TriggerSpec::LONGEST_WAIT));
        }
        if run.flow.is_some() == run.flow_ref.is_some() {
            this.error("run", "it needs exactly one of `flowRef` and `flow`");
        }
        let unfit = [("cancel", run.cancel), ("retryOf", run.retry_of.is_some()), ("parent", run.parent.is_some())];
        for (field, _) in unfit.into_iter().filter(|(_, set)| *set) {
            this.error(&format!("run.{field}"), "a Trigger's Runs cannot have this");
        }
        run.input.iter().for_each(|input| this.mapping("run.input", input));
        run.state.iter().for_each(|(key, value)| this.mapping(&format!("run.state.{key}"), value));
        run.conversation.iter().for_each(|id| this.mapping("run.conversation", &Value::from(&**id)));
        let of_flow = run.flow.iter().flat_map(|flow| graph::compile(flow).problems);
        this.problems.extend(of_flow.map(|problem| {
            let path = format!("run.flow.{}", problem.path).trim_end_matches('.').into();
            Problem { path, ..problem }
        }));
        this
    }

    fn error(&mut self, path: &str, why: &str) {
        self.problems.push(Problem { severity: Severity::Error, path: path.into(), message: format!("{path}: {why}") });
    }

    fn mapping(&mut self, path: &str, value: &Value) {
        match value {
            Value::String(source) => {
                let template = self.template(path, Template::compile(source).map_err(|error| error.to_string()));
                self.templates.extend(template.map(|template| (source.clone(), template)));
            }
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, item)| self.mapping(&format!("{path}.{index}"), item));
            }
            Value::Object(fields) => fields.iter().for_each(|(key, it)| self.mapping(&format!("{path}.{key}"), it)),
            _ => {}
        }
    }

    fn template(&mut self, path: &str, compiled: Result<Template, String>) -> Option<Template> {
        let template = compiled.map_err(|why| self.error(path, &why)).ok()?;
        let reads = template.reads();
        let unknown = reads.unknown.iter().map(String::as_str).filter(|name| !Request::NAMES.contains(name));
        for name in unknown.chain(reads.nodes.first().map(|_| "nodes")) {
            let hint = did_you_mean(name, Request::NAMES);
            self.error(path, &format!("a Trigger reads `body`, `headers` and `query`, not `{name}`{hint}"));
        }
        Some(template)
    }
}

/// `when` as a template that gives a boolean. Anything but one expression is a syntax error, so text such as "false"
/// can never be taken for true.
fn condition(when: &str) -> Result<Template, String> {
    let when = when.trim();
    let expression = when.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).unwrap_or(when);
    Template::compile(&format!("{{{{ true if ({expression}) else false }}}}")).map_err(unplaced)
}

/// An error of `when` without its position, which is in text that nobody wrote.
fn unplaced(error: crate::script::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" (line ").map_or(&*message, |(cause, _)| cause).into()
}

impl Hook {
    /// Compiles a Trigger, or gives its mistakes, one a line.
    pub fn compile(spec: TriggerSpec) -> Result<Self, String> {
        let Compiler { problems, when, templates } = Compiler::run(&spec);
        let errors: Vec<_> = problems.into_iter().filter(Problem::is_error).map(|error| error.message).collect();
        if !errors.is_empty() {
            return Err(errors.join("\n"));
        }
        Ok(Self { credential: Credential::of(&spec.auth)?, spec, when, templates })
    }

    /// Where the value is that [`Self::receive`] needs.
    pub fn secret(&self) -> &SecretKeyRef {
        &self.credential.secret
    }

    /// The Run that a request to the Trigger `name` asks for, or `None` if `when` is false.
    ///
    /// Nothing is parsed until the sender has proved that it knows `secret`. `nonce` tells apart the Runs of a Trigger
    /// that has no `dedupeKey`.
    pub fn receive(&self, name: &str, secret: &str, request: &Request, nonce: &str) -> Result<Option<Run>, Refusal> {
        if !self.credential.is_shown(secret, request) {
            return Err(Refusal::unauthorized());
        }
        if self.spec.suspend {
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "this Trigger is suspended"));
        }
        let scope = request.scope(&self.credential.header)?;
        if let Some(when) = &self.when
            && *when.render(&scope).map_err(|error| unfit("when", &unplaced(error)))? != Value::Bool(true)
        {
            return Ok(None);
        }
        let key = self.spec.dedupe_key.as_ref().map(|key| self.identifier("dedupeKey", key, &scope)).transpose()?;
        let run_name = names::child(name, &["Trigger", key.as_deref().unwrap_or(nonce)]);
        let mut run = Run::new(&run_name, self.run_spec(&scope)?);
        let flow = run.spec.flow_ref.as_ref().map_or(name, |flow| &flow.name);
        let labels = [(names::FLOW_LABEL, flow), (names::TRIGGER_LABEL, name)];
        let labels = labels.map(|(label, value)| (label.to_owned(), names::label_value(value)));
        run.labels_mut().extend(labels);
        Ok(Some(run))
    }

    fn run_spec(&self, scope: &Scope) -> Result<RunSpec, Refusal> {
        let mut spec = self.spec.run.clone();
        let input = spec.input.as_ref().map(|input| self.render("run.input", input, scope)).transpose()?;
        spec.input = Some(input.map_or_else(|| Json(scope.input.clone()), Json::from));
        for (key, value) in &mut spec.state {
            *value = self.render(&format!("run.state.{key}"), value, scope)?.into();
        }
        if let Some(id) = &mut spec.conversation {
            *id = Text(self.identifier("run.conversation", id, scope)?);
        }
        spec.ttl.get_or_insert(RunSpec::CREATED_TTL);

        if spec.input.iter().chain(spec.state.values()).any(|value| nests_past(value, limits::VALUE_DEPTH)) {
            return Err(unfit("run", &format!("a value nests deeper than {} levels", limits::VALUE_DEPTH)));
        }
        if serde_json::to_vec(&spec).is_ok_and(|json| json.len() <= RUN_BYTES) {
            return Ok(spec);
        }
        let message = "the Run would be larger than 1 MiB; have `run.input` pick what the Flow needs";
        Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message))
    }

    /// Text that tells requests apart. An empty one would lump together all that lack it.
    fn identifier(&self, field: &str, source: &str, scope: &Scope) -> Result<String, Refusal> {
        match self.render(field, &source.into(), scope)? {
            value if value.is_null() || text(&value).trim().is_empty() => Err(unfit(field, "it is empty")),
            value => Ok(text(&value).into_owned()),
        }
    }

    fn render(&self, field: &str, mapping: &Value, scope: &Scope) -> Result<Value, Refusal> {
        let inner = |value| self.render(field, value, scope);
        match mapping {
            Value::String(source) => {
                let rendered = self.templates[source].render(scope);
                rendered.map(Arc::unwrap_or_clone).map_err(|error| unfit(field, &error.to_string()))
            }
            Value::Array(items) => items.iter().map(inner).collect(),
            Value::Object(fields) => fields.iter().map(|(key, it)| inner(it).map(|it| (key.clone(), it))).collect(),
            fixed => Ok(fixed.clone()),
        }
    }
}

fn unfit(field: &str, why: &str) -> Refusal {
    Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, format!("{field}: {why}"))
}

fn nests_past(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| nests_past(item, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|field| nests_past(field, levels - 1)),
        _ => false,
    }
}
