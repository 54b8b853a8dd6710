//! Python expressions, checked and prepared for a worker. No Python runs here.

mod arithmetic;
mod rewrite;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ruff_python_ast::token::TokenKind;
use ruff_python_parser::{Mode, lexer, parse_parenthesized_expression_range};
use ruff_text_size::{TextRange, TextSize};

use super::nesting::Nesting;
use super::reads::{MAX_CANDIDATES, Parent, Path, Step, analyse, missing};
use super::selection::{Selected, Selection, View};
use super::worker::protocol::Failure;
use super::worker::python;
use super::{Error, Reads, Scope};

const MAX_SOURCE: usize = 64 << 10;

/// A checked expression. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Expression(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    reads: Reads,
    paths: Vec<Path>,
    selection: Selection,
    value_program: String,
    truth_program: String,
}

/// What is asked of an expression.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Value,
    Truth,
}

impl Expression {
    /// Checks an expression's syntax. It is read as if in parentheses, so it may be indented and span lines.
    pub fn compile(source: &str) -> Result<Self, Error> {
        if source.len() > MAX_SOURCE {
            return Err(Error::new("the expression is longer than 64 KiB"));
        }
        if source.trim().is_empty() {
            return Err(Error::new("the expression is empty"));
        }
        let rewritten = nesting(source, Mode::ParenthesizedExpression).parse(|| {
            let parsed = parse_parenthesized_expression_range(source, TextRange::up_to(TextSize::of(source)));
            let parsed = parsed.map_err(|error| {
                let hint = if source.trim_start().starts_with("{{") { "; an expression needs no `{{ }}`" } else { "" };
                Error::at(format!("syntax error: {}{hint}", error.error), source, error.location.start().into())
            })?;
            rewrite::rewrite(&parsed, source)
        })?;
        let rewrite::Rewritten { prelude, body, paths, assigned } = rewritten;
        let (reads, selection) = analyse(&paths, |name| {
            python::is_builtin(name) || python::MODULES.contains(&name) || assigned.contains(name)
        });
        let value_program = format!("{prelude}(\n{body}\n)");
        let truth_program = format!("{prelude}True if (\n{body}\n) else False");
        Ok(Self(Arc::new(Prepared { reads, paths, selection, value_program, truth_program })))
    }

    /// The names that it reads.
    pub fn reads(&self) -> &Reads {
        &self.0.reads
    }

    /// A Python module that ends in the expression.
    pub(super) fn program(&self, wanted: Wanted) -> &str {
        match wanted {
            Wanted::Value => &self.0.value_program,
            Wanted::Truth => &self.0.truth_program,
        }
    }

    /// The program's variables, with no more in them than it can reach.
    pub(super) fn variables<'a>(&'a self, scope: &'a Scope) -> Selected<'a> {
        self.0.selection.of(scope)
    }

    /// Says why an evaluation failed. A missing key is named by its whole path, if the expression writes that out.
    pub(super) fn explain(&self, failure: Failure, scope: &Scope) -> Error {
        let Failure::MissingKey(key) = &failure else { return Error::new(failure.to_string()) };
        let explain = |path: &Path| {
            let mut parent = View::Scope(scope).get(&path[0])?;
            for (index, step) in path[1..].iter().enumerate() {
                match parent.get(step) {
                    Some(member) => parent = member,
                    None if step == key && parent.is_object() => {
                        let keys = parent.members().take(MAX_CANDIDATES).map(|(key, _)| key.to_owned()).collect();
                        let steps: Vec<_> = path[1..].iter().map(|key| Step::Key(key)).collect();
                        return Some(missing(&path[0], &steps, index, &Parent::Object(keys)));
                    }
                    None => break,
                }
            }
            None
        };
        Error::new(self.0.paths.iter().find_map(explain).unwrap_or_else(|| failure.to_string()))
    }
}

/// How deep some Python nests.
pub(super) fn nesting(source: &str, mode: Mode) -> Nesting {
    let mut nesting = Nesting::default();
    let mut tokens = lexer::lex(source, mode);
    loop {
        match tokens.next_token() {
            TokenKind::EndOfFile => return nesting,
            TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace | TokenKind::Indent => nesting.open(),
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace | TokenKind::Dedent => nesting.close(),
            TokenKind::Comma | TokenKind::Newline | TokenKind::Semi => nesting.separator(),
            // The commas between its parameters do not end it.
            TokenKind::Lambda | TokenKind::Yield => nesting.recursion(),
            kind if kind.is_operator() || kind.is_keyword() => nesting.operator(),
            _ => {}
        }
    }
}
