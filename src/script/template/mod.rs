//! Jinja templates.
//!
//! MiniJinja parses and runs them. In between, `lower` rewrites the syntax tree so that every read and every operation
//! on a list or an object passes through `guard`, which names what is missing and keeps the work on a budget.

mod budget;
mod data;
mod filters;
mod from_ai;
mod guard;
mod lower;
#[cfg(test)]
mod tests;
mod url;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, OnceLock};

use minijinja::machinery::{self, Instructions, Token};
use minijinja::{AutoEscape, Environment, ErrorKind, State};
use serde_json::Value;

use self::lower::Purpose;
use super::json::{MAX_OUTPUT, TOO_LARGE};
use super::nesting::Nesting;
use super::reads::{Path, analyse};
use super::selection::{ARGUMENTS, Selection, View};
use super::{Error, Reads, Scope, text};

/// The longest source that has any Jinja in it.
const MAX_SOURCE: usize = 1 << 20;
/// Looking a name up takes time by its length, for which no fuel is charged.
const MAX_NAME: usize = 256;
/// The stack for one render, at the deepest recursion of macros, in an unoptimised build.
const STACK: usize = if cfg!(debug_assertions) { 8 << 20 } else { 512 << 10 };

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(guard::environment);

/// A checked and compiled template. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Template(Kind);

#[derive(Clone, Debug)]
enum Kind {
    /// Text with no Jinja in it.
    Plain(Arc<Value>),
    Jinja(Arc<Jinja>),
}

#[derive(Debug)]
struct Jinja {
    reads: Reads,
    selection: Selection,
    /// Whether it is exactly one `{{ … }}`, whose program leaves a value and writes nothing.
    lone: bool,
    /// The path that is all there is inside a lone `{{ … }}`.
    lone_path: Option<Path>,
    program: Program,
    /// Few templates are URLs, so this one is compiled when it is first needed.
    url_program: OnceLock<Result<Program, Error>>,
}

self_cell::self_cell!(
    struct Program {
        owner: Arc<str>,
        #[covariant]
        dependent: Instructions,
    }

    impl {Debug}
);

impl Template {
    /// Checks a template's syntax, filters and tests.
    pub fn compile(source: &str) -> Result<Self, Error> {
        if !source.contains('{') || !["{{", "{%", "{#"].iter().any(|opening| source.contains(opening)) {
            return Ok(Self(Kind::Plain(Arc::new(source.into()))));
        }
        if source.len() > MAX_SOURCE {
            return Err(Error::new("the template is longer than 1 MiB"));
        }
        let (program, found) = Program::compile(source.into(), Purpose::Value)?;
        let is_known = |name: &str| found.bound.contains(name) || guard::FUNCTIONS.contains(&name);
        let (mut reads, mut selection) = analyse(&found.paths, is_known);
        if found.bound.contains("nodes") {
            reads.nodes.clear();
        }
        found.parameters.iter().for_each(|parameter| selection.add(&[ARGUMENTS.into(), parameter.name.clone()]));
        reads.parameters = found.parameters;
        let (lone, lone_path) = (found.lone, found.lone_path);
        Ok(Self(Kind::Jinja(Arc::new(Jinja {
            reads,
            selection,
            lone,
            lone_path,
            program,
            url_program: OnceLock::new(),
        }))))
    }

    /// The names that it reads.
    pub fn reads(&self) -> &Reads {
        static NOTHING: Reads = Reads { nodes: Vec::new(), unknown: Vec::new(), parameters: Vec::new() };
        match &self.0 {
            Kind::Plain(_) => &NOTHING,
            Kind::Jinja(jinja) => &jinja.reads,
        }
    }

    /// Whether it is plain text, with no Jinja in it, and so renders as its source.
    pub fn is_constant(&self) -> bool {
        matches!(self.0, Kind::Plain(_))
    }

    /// Gives text, or the value itself if the template is exactly one `{{ … }}`, with or without a final newline.
    pub fn render(&self, scope: &Scope) -> Result<Arc<Value>, Error> {
        let jinja = match &self.0 {
            Kind::Plain(text) => return Ok(text.clone()),
            Kind::Jinja(jinja) => jinja,
        };
        let scope_view = View::Scope(scope);
        match jinja.lone_path.as_ref().and_then(|path| path.iter().try_fold(scope_view, |view, key| view.get(key))) {
            Some(View::Shared(value)) => Ok(value.clone()),
            Some(View::Inner(value)) => Ok(Arc::new(value.clone())),
            _ => jinja.run(&jinja.program, scope, |state, value, output| match value.filter(|_| jinja.lone) {
                Some(value) => data::shared(&budget::settle(state, &value)?),
                None => Ok(Arc::new(output.into())),
            }),
        }
    }

    /// Gives text, in which values other than strings are compact JSON.
    pub fn render_text(&self, scope: &Scope) -> Result<String, Error> {
        Ok(match Arc::try_unwrap(self.render(scope)?) {
            Ok(Value::String(text)) => text,
            Ok(value) => text(&value).into_owned(),
            Err(shared) => text(&shared).into_owned(),
        })
    }

    /// Gives a URL or a path, in which each placed value is percent-encoded.
    ///
    /// With `base_allowed`, a value at the very start is placed as it is. A value in the path that is `.` or `..` is
    /// an error that [`Error::is_denied`].
    pub fn render_url(&self, scope: &Scope, base_allowed: bool) -> Result<String, Error> {
        let Kind::Jinja(jinja) = &self.0 else { return self.render_text(scope) };
        let compile = || Ok(Program::compile(jinja.program.borrow_owner().clone(), Purpose::Url)?.0);
        let program = jinja.url_program.get_or_init(compile).as_ref().map_err(Error::clone)?;
        jinja.run(program, scope, |state, _, output| Ok(url::assemble(state, &output, base_allowed)))?
    }
}

impl Jinja {
    /// Runs a program, and passes the value that it left and the text that it wrote to `finish`.
    fn run<T>(
        &self,
        program: &Program,
        scope: &Scope,
        finish: impl Fn(&State, Option<minijinja::Value>, String) -> Result<T, minijinja::Error>,
    ) -> Result<T, Error> {
        let attempt = |environment: &Environment<'static>| {
            let (mut output, blocks) = (String::new(), BTreeMap::new());
            let (value, state) = machinery::eval(
                environment,
                program.borrow_dependent(),
                data::root(scope),
                &blocks,
                &mut machinery::make_string_output(&mut output),
                AutoEscape::None,
            )?;
            if output.len() > MAX_OUTPUT {
                return Err(guard::failure(TOO_LARGE));
            }
            finish(&state, value, output)
        };
        // Weighing the data takes a pass over it, which only a template that needs the larger budget should pay for.
        let attempts = || match attempt(&ENVIRONMENT) {
            Err(error) if is_out_of_fuel(&error) => match budget::for_data(self.selection.of(scope).weight()) {
                Some(fuel) => {
                    let mut environment = ENVIRONMENT.clone();
                    environment.set_fuel(Some(fuel));
                    attempt(&environment)
                }
                None => Err(error),
            },
            result => result,
        };
        contain(|| stacker::maybe_grow(STACK, STACK, attempts).map_err(|error| explain(&error, program.borrow_owner())))
    }
}

impl Program {
    fn compile(source: Arc<str>, purpose: Purpose) -> Result<(Self, lower::Found), Error> {
        let mut found = lower::Found::default();
        let program = Self::try_new(source, |source| {
            nesting(source)?.parse(|| {
                contain(|| {
                    let syntax = ENVIRONMENT.syntax().clone();
                    let tree = machinery::parse(source, "template", syntax).map_err(|error| explain(&error, source))?;
                    lower::compile(&tree, source, purpose, &mut found)
                })
            })
        })?;
        Ok((program, found))
    }
}

fn nesting(source: &str) -> Result<Nesting, Error> {
    let mut nesting = Nesting::default();
    let mut in_block = false;
    for (token, span) in machinery::tokenize(source, false, ENVIRONMENT.syntax().clone()).map_while(Result::ok) {
        match token {
            Token::Ident(name) if name.len() > MAX_NAME => {
                return Err(Error::at("a name is longer than 256 characters", source, span.start_offset as usize));
            }
            Token::Ident("if") if in_block => nesting.open(),
            // An `elif` is an `if` inside an `else`, so a chain of them is as deep as it is long.
            Token::Ident("elif") if in_block => nesting.link(),
            Token::Ident("endif") if in_block => nesting.close(),
            Token::Ident("for" | "with" | "set" | "filter" | "macro" | "call" | "block" | "autoescape") if in_block => {
                nesting.recursion();
            }
            Token::Ident("not" | "and" | "or" | "if" | "in" | "is") => nesting.operator(),
            Token::Comma | Token::VariableEnd | Token::BlockEnd => nesting.separator(),
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => nesting.open(),
            Token::ParenClose | Token::BracketClose | Token::BraceClose => nesting.close(),
            Token::TemplateData(_) | Token::Ident(_) | Token::Str(_) | Token::String(_) => {}
            Token::Int(_) | Token::Int128(_) | Token::Float(_) => {}
            _ => nesting.operator(),
        }
        in_block = matches!(token, Token::BlockStart);
    }
    Ok(nesting)
}

/// Keeps a bug in the template engine from taking other Runs with it.
fn contain<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::new("the template engine cannot handle this")))
}

fn is_out_of_fuel(error: &minijinja::Error) -> bool {
    std::iter::successors(Some(error), |&error| std::error::Error::source(error)?.downcast_ref())
        .any(|error: &minijinja::Error| error.kind() == ErrorKind::OutOfFuel)
}

fn explain(error: &minijinja::Error, source: &str) -> Error {
    if is_out_of_fuel(error) {
        return Error::new("the template does too much work or makes too much data: use an expression or `code`");
    }
    let message = match (error.kind(), error.detail()) {
        (ErrorKind::UndefinedError, Some(path)) => return Error::new(path),
        (ErrorKind::SyntaxError, Some(detail)) => format!("syntax error: {detail}"),
        (_, Some(detail)) => detail.to_owned(),
        (kind, None) => kind.to_string(),
    };
    match error.range() {
        Some(range) => Error::at(message, source, range.start),
        None => Error::new(message),
    }
}
