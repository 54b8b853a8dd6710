//! Whole Python programs, checked and prepared for a worker. No Python runs here.

use std::sync::Arc;

use ruff_python_ast::token::TokenKind;
use ruff_python_parser::{Mode, parse_module};
use ruff_text_size::Ranged;

use super::Error;
use super::expression::nesting;

const MAX_SOURCE: usize = 256 << 10;

/// A checked program that reads `INPUT` and sets `RESULT`. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Code(pub(super) Arc<str>);

impl Code {
    /// Checks a program's syntax.
    pub fn compile(source: &str) -> Result<Self, Error> {
        if source.len() > MAX_SOURCE {
            return Err(Error::new("the program is longer than 256 KiB"));
        }
        nesting(source, Mode::Module).parse(|| {
            let parsed = parse_module(source).map_err(|error| {
                Error::at(format!("syntax error: {}", error.error), source, error.location.start().into())
            })?;
            let mut names = parsed.tokens().iter().filter(|token| token.kind() == TokenKind::Name);
            match names.any(|name| &source[name.range()] == "RESULT") {
                true => Ok(Self(source.into())),
                false => Err(Error::new("the program never sets `RESULT`, which is its output")),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_flat_program_is_accepted_and_a_deep_or_broken_one_is_refused() {
        assert!(Code::compile(&"RESULT = 1 + 2\n".repeat(5000)).is_ok());
        let refusal = |source: &str| Code::compile(source).unwrap_err().to_string();
        assert!(refusal("x = 1\nRESULT = = 2").contains("line 2"));
        assert!(refusal("result = 'RESULT'").contains("never sets"));
        assert!(refusal(&format!("RESULT = 1{}", "+1".repeat(50_000))).contains("too deeply"));
        let stairs: String = (0..600).map(|depth| format!("{}if 1:\n", " ".repeat(depth))).collect();
        assert!(refusal(&stairs).contains("too deeply"));
    }
}
