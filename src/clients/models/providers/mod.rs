//! One adapter for each protocol. They only translate: none does I/O.

mod anthropic;
mod bedrock;
mod completions;
mod gemini;
mod ollama;
mod responses;
pub(super) mod schema;
#[cfg(test)]
mod tests;

use percent_encoding::utf8_percent_encode;
use serde_json::Value;
use url::Url;

use self::completions::Completions;
use super::Purpose;
use super::draft::Draft;
use super::wire::Wire;
use crate::api::{ModelSpec, Provider};
use crate::clients::mask::COMPONENT;

const BEARER: (&str, &str) = ("authorization", "Bearer ");

pub(super) trait Protocol: Sync {
    /// The URL that paths go under: the Model's, or else the provider's public one.
    fn base_url(&self, spec: &ModelSpec) -> String;

    /// The header that carries the API key, and what goes before the key.
    fn key_header(&self) -> (&'static str, &'static str) {
        BEARER
    }

    /// Other headers that every request needs.
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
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

    /// Completes the draft once all has been read. It leaves in `draft.opaque` only what has to go back with the turn,
    /// since that is journaled. Unsigned reasoning has to only if the turn has tool calls.
    fn conclude(&self, draft: &mut Draft) {
        if draft.calls.is_empty() {
            draft.opaque = Value::Null;
        }
    }

    /// Its embeddings, if it has any.
    fn embedder(&self) -> Option<&dyn Embedder>;
}

pub(super) trait Embedder: Sync {
    /// The most texts in one request.
    fn batch(&self, _: &ModelSpec) -> usize {
        64
    }

    /// The path and body that ask for the vectors of these texts.
    fn request(&self, spec: &ModelSpec, texts: &[&str], purpose: Purpose) -> (String, Value);

    /// The vectors in an answer, in the order of their texts, and the tokens that were counted.
    fn read<'a>(&self, body: &'a Value) -> (Vec<&'a Value>, Option<u64>);
}

pub(super) fn protocol(provider: Provider) -> &'static dyn Protocol {
    match provider {
        Provider::Openai => &Completions::Openai,
        Provider::OpenaiResponses => &responses::Responses,
        Provider::Azure => &Completions::Azure,
        Provider::Anthropic => &anthropic::Anthropic,
        Provider::Gemini => &gemini::Gemini,
        Provider::Mistral => &Completions::Mistral,
        Provider::Ollama => &ollama::Ollama,
        Provider::Bedrock => &bedrock::Bedrock,
    }
}

/// The URL with `ending` in place of those of `optional` that end its path. Each provider's own clients disagree on
/// whether a base URL includes the version, so both ways of writing it work.
fn under(url: &str, optional: &[&str], ending: &str) -> String {
    let Ok(mut url) = Url::parse(url) else { return url.into() };
    let root =
        optional.iter().fold(url.path().trim_end_matches('/'), |path, end| path.strip_suffix(end).unwrap_or(path));
    url.set_path(&format!("{root}{ending}"));
    url.into()
}

fn segment(text: &str) -> String {
    utf8_percent_encode(text, COMPONENT).to_string()
}
