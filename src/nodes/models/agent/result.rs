//! What a model is told of a tool call.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::{Fault, FaultKind};
use crate::clients::models::{Image, Part, ToolCall, ToolResult};
use crate::nodes::models::trim::clip;
use crate::script::text;

/// The most text of one result that a model sees.
const RESULT_BYTES: usize = 32 << 10;
const RESULT_IMAGES: usize = 8;

/// The message for the model, and the entry for the extra `toolCalls`. With `whole`, the text is not clipped.
pub fn tell(call: &ToolCall, result: &Result<Arc<Value>, Fault>, whole: bool) -> (ToolResult, Value) {
    let (mut words, images) = match result {
        Ok(value) => split(value),
        Err(Fault { kind: FaultKind::Rejected | FaultKind::ChangesRequested, message }) => {
            (format!("Error: a person did not approve this call: {message}"), vec![])
        }
        Err(Fault { kind, message }) => (format!("Error ({}): {message}", kind.name()), vec![]),
    };
    clip(&mut words, if whole { usize::MAX / 2 } else { RESULT_BYTES });
    let outcome = result.as_ref().map_or_else(|fault| fault.kind.name(), |_| "success");
    let entry = json!({"name": call.name, "arguments": call.arguments, "outcome": outcome, "result": words});
    if words.trim().is_empty() {
        words = "(no text)".into();
    }
    let content = [Part::Text(words)].into_iter().chain(images.into_iter().map(Part::Image)).collect();
    (ToolResult { call_id: call.id.clone(), name: call.name.clone(), content, is_error: result.is_err() }, entry)
}

/// Takes the images out of a value that is one, or that lists some under `images`.
fn split(value: &Value) -> (String, Vec<Image>) {
    let image = |value: &Value| value.get("mediaType").and_then(|_| Image::from_base64(value["data"].as_str()?).ok());
    if let Some(image) = image(value) {
        return ("An image.".into(), vec![image]);
    }
    let images: Vec<_> =
        value["images"].as_array().into_iter().flatten().filter_map(image).take(RESULT_IMAGES).collect();
    match value.as_object().filter(|_| !images.is_empty()) {
        Some(fields) => {
            let rest = fields.iter().filter(|(key, _)| *key != "images").map(|(key, value)| (key, value.clone()));
            (text(&rest.collect()).into(), images)
        }
        None => (text(value).into(), images),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn content(value: Value) -> Vec<Part> {
        tell(&ToolCall::default(), &Ok(value.into()), false).0.content
    }

    #[test]
    fn an_image_is_shown_and_not_spelt_out() {
        let image = json!({"mediaType": "image/png", "data": "iVBORw0KGgo="});
        assert!(matches!(&content(image.clone())[..], [Part::Text(_), Part::Image(_)]));
        let mixed = content(json!({"text": "a chart", "images": [image]}));
        assert!(matches!(&mixed[..], [Part::Text(text), Part::Image(_)] if text == r#"{"text":"a chart"}"#));
        assert_eq!(content(json!({"images": ["nginx"]})), [Part::Text(r#"{"images":["nginx"]}"#.into())]);
    }

    #[test]
    fn a_long_result_is_clipped_and_says_so() {
        let long = content("€".repeat(RESULT_BYTES).into());
        assert!(
            matches!(&long[..], [Part::Text(text)] if text.len() < RESULT_BYTES + 50 && text.ends_with("left out.]"))
        );
    }
}
