//! Masks text that arrives in pieces.

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::primitives::StateID;

use super::scan::{Findings, Scanner};
use crate::api::Fault;
use crate::api::nodes::Guardrails;
use crate::graph::Scripts;

/// Gives, over all its calls, exactly what masking the whole text gives, however the text is cut.
///
/// It follows every match that could be under way, and lets text go only up to a character that can be part of none.
/// In prose that is the last space.
pub struct Masker {
    scanner: Scanner,
    matches: Matches,
    /// The text that is held back, after the last character that was let go: a match may look behind at that.
    held: String,
    context: usize,
}

impl Masker {
    /// A masker for the checks, unless they can block: then nothing may be shown before the whole text has passed.
    pub fn new(config: &Guardrails, scripts: &Scripts) -> Result<Option<Self>, Fault> {
        if !config.masks() || config.asks_model() {
            return Ok(None);
        }
        let scanner = Scanner::new(config, scripts)?;
        let nfa = NFA::new_many(&scanner.patterns()).map_err(Fault::failed)?;
        let matches = Matches { visited: vec![0; nfa.states().len()], nfa, under_way: vec![], stack: vec![], step: 0 };
        Ok(Some(Self { scanner, matches, held: String::new(), context: 0 }))
    }

    /// Takes the next piece, and gives what can now be shown.
    pub fn push(&mut self, piece: &str) -> Result<String, Fault> {
        let mut cut = None;
        for (index, byte) in piece.bytes().enumerate() {
            if !self.matches.survive(byte) && piece.is_char_boundary(index + 1) {
                cut = Some(self.held.len() + index + 1);
            }
        }
        self.held.push_str(piece);
        let Some(cut) = cut else { return Ok(String::new()) };
        let shown = self.scanner.text(&self.held[..cut], self.context, &mut Findings::default())?;
        let last = self.held.floor_char_boundary(cut - 1);
        self.held.drain(..last);
        self.context = cut - last;
        Ok(shown)
    }

    /// Gives the rest, once the text is whole. After a stream that broke, drop the masker instead.
    pub fn finish(self) -> Result<String, Fault> {
        self.scanner.text(&self.held, self.context, &mut Findings::default())
    }
}

/// The matches that may be under way. Assertions such as `\b` are taken to hold, which can only hold more text back.
struct Matches {
    nfa: NFA,
    under_way: Vec<StateID>,
    stack: Vec<StateID>,
    /// The last step at which each state was visited.
    visited: Vec<u64>,
    step: u64,
}

impl Matches {
    /// Whether the next byte can be part of any match.
    fn survive(&mut self, byte: u8) -> bool {
        self.step += 1;
        self.stack.append(&mut self.under_way);
        self.stack.push(self.nfa.start_anchored());
        while let Some(id) = self.stack.pop() {
            if std::mem::replace(&mut self.visited[id.as_usize()], self.step) == self.step {
                continue;
            }
            match self.nfa.state(id) {
                State::ByteRange { trans } => self.under_way.extend(trans.matches_byte(byte).then_some(trans.next)),
                State::Sparse(transitions) => self.under_way.extend(transitions.matches_byte(byte)),
                State::Dense(transitions) => self.under_way.extend(transitions.matches_byte(byte)),
                State::Look { next, .. } | State::Capture { next, .. } => self.stack.push(*next),
                State::Union { alternates } => self.stack.extend(alternates.iter()),
                State::BinaryUnion { alt1, alt2 } => self.stack.extend([alt1, alt2]),
                State::Fail | State::Match { .. } => {}
            }
        }
        !self.under_way.is_empty()
    }
}
