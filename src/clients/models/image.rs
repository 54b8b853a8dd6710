//! Images for models. They are always sent as data: given a URL, a model's server would fetch it past the guard.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

/// A PNG, JPEG, GIF or WebP image. As JSON it is what `http` gives for one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// Its bytes, in base64.
    pub data: Arc<str>,
}

impl Image {
    /// The image that these bytes are. Its type is read from them, because providers refuse a wrong label.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let media_type = match bytes {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', ..] => "image/gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            _ => return Err("it is not a PNG, JPEG, GIF or WebP image".into()),
        };
        Ok(Self { media_type: media_type.into(), data: BASE64_STANDARD.encode(bytes).into() })
    }

    /// The image in base64 text, or in a `data:` URL.
    pub fn from_base64(text: &str) -> Result<Self, String> {
        let data = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,")).map_or(text, |(_, data)| data);
        let data: String = data.split_ascii_whitespace().collect();
        Self::from_bytes(&BASE64_STANDARD.decode(data).map_err(|_| "it is not an image in base64")?)
    }

    pub(super) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_decide_the_type_and_not_the_label() {
        let image = Image::from_base64("data:image/jpeg;base64,iVBORw0K\nGgo=").unwrap();
        assert_eq!(image.data_url(), "data:image/png;base64,iVBORw0KGgo=");
        assert!(Image::from_base64("PGh0bWw+").unwrap_err().contains("PNG"));
        assert!(Image::from_base64("cat.png").unwrap_err().contains("base64"));
    }
}
