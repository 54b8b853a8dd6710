//! The parts of what a tool or a remote agent answers, as one JSON value.

use serde_json::{Map, Value};

/// Parts by their kind, each in the order in which they came.
#[derive(Default)]
pub struct Content {
    pub texts: Vec<String>,
    pub data: Vec<Value>,
    images: Vec<Value>,
    files: Vec<Value>,
}

impl Content {
    /// Adds a file that is given as base64 `data`, or only by its `url`, which is never fetched.
    pub fn file(&mut self, media_type: &Value, data: &Value, name: &Value, url: &Value) {
        let is_image = data.is_string() && media_type.as_str().is_some_and(|kind| kind.starts_with("image/"));
        let fields = [("mediaType", media_type), ("data", data), ("name", name), ("url", url)];
        let file = fields.into_iter().filter(|(_, value)| value.is_string()).map(|(key, value)| (key, value.clone()));
        if is_image { &mut self.images } else { &mut self.files }.push(file.collect());
    }

    pub fn has_files(&self) -> bool {
        !self.images.is_empty() || !self.files.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty() && self.data.is_empty() && !self.has_files()
    }

    pub fn text(&self) -> String {
        self.texts.join("\n")
    }

    /// Text alone is text, and data alone is that data. Anything else is `{text, data, images, files}`, with only
    /// `text` always there.
    pub fn into_value(mut self) -> Value {
        let (text, has_files) = (self.text(), self.has_files());
        let data = if self.data.len() > 1 { Some(self.data.into()) } else { self.data.pop() };
        match data {
            None if !has_files => text.into(),
            Some(data) if !has_files && text.is_empty() => data,
            data => {
                let mut fields = Map::from_iter([("text".to_owned(), text.into())]);
                fields.extend(data.map(|data| ("data".to_owned(), data)));
                let lists = [("images", self.images), ("files", self.files)];
                fields.extend(
                    lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(key, list)| (key.into(), list.into())),
                );
                fields.into()
            }
        }
    }
}

/// The items of a list; none if it is not one.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
