//! Keeps parsers from overflowing the stack.
//!
//! Both parsers read `a + a + a + …` in a loop, but into a tree as deep as the chain is long, which is then walked and
//! dropped recursively. So the depth is estimated from the tokens, before there is a tree.

use super::Error;

/// The greatest depth, in operators.
const MAX_DEPTH: usize = 600;
/// A bracket sends a parser through every level of precedence, so it counts as this many operators.
const BRACKET: usize = 10;
/// The parsers stop their own recursion by this level.
const MAX_RECURSION: usize = 200;
/// Enough for an unoptimised build.
const STACK_PER_OPERATOR: usize = 16 << 10;

/// The depth of a script's syntax tree, estimated from above.
#[derive(Default)]
pub(super) struct Nesting {
    current: Level,
    outer: Vec<Level>,
    recursions: usize,
}

/// What has been seen inside one pair of brackets.
#[derive(Default)]
struct Level {
    /// The depth of the deepest finished item.
    deepest: usize,
    /// The operators in the current item.
    operators: usize,
    /// The depth of the deepest pair of brackets in the current item.
    inner: usize,
    /// How many of the items hold all that follow them.
    links: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.deepest.max(self.links + self.operators + self.inner)
    }
}

impl Nesting {
    pub fn operator(&mut self) {
        self.current.operators += 1;
    }

    /// Ends an item, such as an argument, whose siblings add no depth to it.
    pub fn separator(&mut self) {
        self.current = Level { deepest: self.current.depth(), links: self.current.links, ..Level::default() };
    }

    /// Makes all that follows, up to the closing bracket, one level deeper.
    pub fn link(&mut self) {
        self.current.links += 1;
    }

    pub fn open(&mut self) {
        self.operator();
        self.outer.push(std::mem::take(&mut self.current));
    }

    pub fn close(&mut self) {
        if let Some(outer) = self.outer.pop() {
            let inner = std::mem::replace(&mut self.current, outer).depth() + BRACKET;
            self.current.inner = self.current.inner.max(inner);
        }
    }

    /// Notes a construct that nests without brackets, and whose nesting the parser bounds itself.
    pub fn recursion(&mut self) {
        self.recursions += 1;
    }

    /// Runs `parse` on a stack that is large enough, or refuses the script.
    pub fn parse<T>(mut self, parse: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        while !self.outer.is_empty() {
            self.close();
        }
        let depth = self.current.depth();
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let stack = (depth + (1 + self.recursions.min(MAX_RECURSION)) * BRACKET) * STACK_PER_OPERATOR;
        stacker::maybe_grow(stack, stack, parse)
    }
}

pub(super) fn too_deep() -> Error {
    Error::new("too deeply nested, or too long a chain of operators: split it into steps")
}
