//! One adapter for each protocol. They only translate: none does I/O.

mod completions;
mod schema;

use serde_json::Value;

use super::draft::Draft;
use super::wire::Wire;
use crate::api::{ModelSpec, Provider};

pub(super) trait Protocol: Sync {
    /// The URL that paths go under: the Model's, or else the provider's public one.
    fn base_url(&self, spec: &ModelSpec) -> String;

    /// The header that carries the API key, and what goes before the key.
    fn key_header(&self) -> (&'static str, &'static str) {
        ("authorization", "Bearer ")
    }

    /// The path and body that ask for the next turn.
    fn request(&self, wire: &Wire) -> (String, Value);

    /// Reads an answer that was not streamed. If the body is not an answer, `draft.stop` stays unset.
    fn read_whole(&self, body: &Value, draft: &mut Draft);

    /// Reads one event of a stream.
    fn read_event(&self, event: &Value, draft: &mut Draft);

    /// Reads the `[DONE]` with which many servers end a stream.
    fn read_done(&self, draft: &mut Draft) {
        draft.closed = true;
    }

    /// Whether what was gathered in `draft.opaque` has to go back with this turn, and so be journaled.
    fn keeps_opaque(&self, draft: &Draft) -> bool;
}

pub(super) fn protocol(provider: Provider) -> &'static dyn Protocol {
    match provider {
        Provider::Openai => &completions::Completions,
    }
}
