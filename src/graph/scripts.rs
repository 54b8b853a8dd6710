//! The compiled forms of a Flow's templates, expressions, patterns and schemas.

use std::collections::HashMap;
use std::sync::Arc;

use regex::Regex;

use super::Schema;
use crate::api::Json;
use crate::script::{Code, Expression, Template};

/// Compiled parts by their source, so that a node's code can use its configuration as it was written. A source that
/// was not in the Flow, such as a rendered pattern, is compiled when asked for.
#[derive(Default)]
pub struct Scripts {
    templates: HashMap<String, Arc<Template>>,
    expressions: HashMap<String, Arc<Expression>>,
    programs: HashMap<String, Arc<Code>>,
    patterns: HashMap<String, Arc<Regex>>,
    schemas: HashMap<Json, Arc<Schema>>,
}

fn compiled<T, E: ToString>(known: Option<&Arc<T>>, compile: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, String> {
    known.cloned().map_or_else(|| compile().map(Arc::new).map_err(|error| error.to_string()), Ok)
}

impl Scripts {
    /// The template with that source.
    pub fn template(&self, source: &str) -> Result<Arc<Template>, String> {
        compiled(self.templates.get(source), || Template::compile(source))
    }

    /// The expression with that source.
    pub fn expression(&self, source: &str) -> Result<Arc<Expression>, String> {
        compiled(self.expressions.get(source), || Expression::compile(source))
    }

    /// The program with that source.
    pub fn code(&self, source: &str) -> Result<Arc<Code>, String> {
        compiled(self.programs.get(source), || Code::compile(source))
    }

    /// The regular expression with that source. Matching takes linear time.
    pub fn pattern(&self, source: &str) -> Result<Arc<Regex>, String> {
        compiled(self.patterns.get(source), || {
            Regex::new(source).map_err(|error| {
                let text = error.to_string();
                let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!("`{source:.200}` is not a valid regular expression: {cause}")
            })
        })
    }

    /// That JSON Schema.
    pub fn schema(&self, source: &Json) -> Result<Arc<Schema>, String> {
        compiled(self.schemas.get(source), || Schema::compile(&source.0))
    }

    pub(super) fn add_template(&mut self, source: &str) -> Result<Arc<Template>, String> {
        self.template(source).inspect(|template| drop(self.templates.insert(source.into(), template.clone())))
    }

    pub(super) fn add_expression(&mut self, source: &str) -> Result<Arc<Expression>, String> {
        self.expression(source).inspect(|code| drop(self.expressions.insert(source.into(), code.clone())))
    }

    pub(super) fn add_code(&mut self, source: &str) -> Result<(), String> {
        self.programs.insert(source.into(), self.code(source)?);
        Ok(())
    }

    /// A source that is also a template with something to render gives its pattern only when the node runs.
    pub(super) fn add_pattern(&mut self, source: &str) -> Result<(), String> {
        if self.templates.get(source).is_none_or(|template| template.is_constant()) {
            self.patterns.insert(source.into(), self.pattern(source)?);
        }
        Ok(())
    }

    pub(super) fn add_schema(&mut self, source: &Json) -> Result<(), String> {
        self.schemas.insert(source.clone(), self.schema(source)?);
        Ok(())
    }
}
