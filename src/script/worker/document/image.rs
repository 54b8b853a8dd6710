//! Checks an image by decoding it, and converts one that a model's provider may refuse.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};
use serde_json::{Value, json};

const MOST_PIXELS: u64 = 64_000_000;

/// Gives `{mediaType, data, width, height}`.
pub fn read(bytes: &[u8]) -> Result<Value, String> {
    let format = image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled);
    let format = format.ok_or("it is not a PNG, JPEG, GIF, WEBP, BMP or TIFF image")?;
    let damaged = |error: ImageError| format!("it cannot be read as {}: {error}", format.to_mime_type());
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MOST_PIXELS {
        return Err(format!("it has {width} by {height} pixels, and the limit is {} million", MOST_PIXELS / 1_000_000));
    }
    let orientation = decoder.orientation().map_err(damaged)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;

    let mut png = Cursor::new(vec![]);
    let (format, bytes) = if matches!(format, ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::WebP) {
        (format, bytes)
    } else {
        image.apply_orientation(orientation);
        image = if image.color().has_alpha() { image.into_rgba8().into() } else { image.into_rgb8().into() };
        image.write_to(&mut png, ImageFormat::Png).map_err(damaged)?;
        (ImageFormat::Png, &png.get_ref()[..])
    };
    let (media_type, data) = (format.to_mime_type(), BASE64_STANDARD.encode(bytes));
    Ok(json!({"mediaType": media_type, "data": data, "width": image.width(), "height": image.height()}))
}
