//! Each kind of file gives its content, or a fault of its own node that says why not.

use base64::prelude::{BASE64_STANDARD, Engine};
use image::ImageFormat;
use serde_json::{Value, json};

use super::fixtures::{docx, image, pdf, utf16, xlsx};
use super::{check, each, home};
use crate::support::Mock;

async fn read(node: &str, files: Vec<(&str, Vec<u8>, Value)>) {
    let home = home(&each(node), &[]);
    files.iter().for_each(|(name, bytes, _)| drop(home.write(&format!("in/{name}"), bytes)));
    let pairs: Vec<_> = files.into_iter().map(|(name, _, expected)| (json!(name), expected)).collect();
    check(&home, &["--folder", "in"], &pairs).await;
}

#[tokio::test]
async fn a_document_gives_its_text_and_a_damaged_one_fails_alone() {
    let report = pdf(&[&["Invoice 7", "Total: 9.50"], &[], &["Thanks"]]);
    let no_font = String::from_utf8(report.clone()).unwrap().replace("/F1 3 0 R", "/F2 3 0 R");
    let page = "<html><head><title>T</title><script>x()</script></head><h1>Zoë</h1><p>a &amp; b</p></html>";
    let files = vec![
        ("cut.pdf", report[..200].to_vec(), json!("~`cut.pdf`: it is a damaged PDF")),
        ("font.pdf", no_font.into(), json!("~damaged")),
        ("scan.pdf", pdf(&[&[]]), json!("~no text, such as a scan")),
        ("empty.pdf", vec![], json!("~it is empty")),
        ("report", report, json!("Invoice 7\nTotal: 9.50\n\nThanks")),
        ("cut.docx", docx("Zoë")[..60].to_vec(), json!("~damaged")),
        ("a.docx", docx("Zoë"), json!("Zoë")),
        ("vast.xlsx", xlsx("XFD1000000"), json!("~more memory than the limit")),
        ("a.xlsx", xlsx("B3"), json!("## Sales\n007\t0.3\n\t2026-04-13")),
        ("a.html", utf16(page), json!("# Zoë\n\na \\& b")),
        ("a.md", "\u{feff}# Zoë\r\n".into(), json!("# Zoë\n")),
        ("a.json", utf16(r#"{"a": 1}"#), json!(r#"{"a": 1}"#)),
        ("old.txt", b"a\nZo\xeb\n".into(), json!("~line 2 is not UTF-8: set `encoding`")),
        ("a.png", image(ImageFormat::Png), json!("~use the `image` node")),
    ];
    read("file: {folder: in}", files).await;
}

#[tokio::test]
async fn csv_is_decoded_by_its_mark_or_else_by_its_encoding() {
    let rows = json!([{"id": "01", "name": "Zoë"}]);
    let files = vec![
        ("unicode.txt", utf16("id\tname\r\n01\tZoë\r\n"), rows.clone()),
        ("old.csv", b"id;name\n01;Zo\xeb".into(), rows),
        ("book.csv", xlsx("B3"), json!("~not CSV")),
    ];
    read("csv: {folder: in, encoding: windows-1252}", files).await;
}

#[tokio::test]
async fn an_image_is_checked_and_converted_only_if_a_provider_may_refuse_it() {
    let given = |format: ImageFormat| {
        let data = BASE64_STANDARD.encode(image(format));
        json!({"mediaType": format.to_mime_type(), "data": data, "width": 3, "height": 2})
    };
    let same = |name, format| (name, image(format), given(format));
    let files = vec![
        same("a.png", ImageFormat::Png),
        same("named-wrongly.png", ImageFormat::Jpeg),
        same("a.webp", ImageFormat::WebP),
        ("a.bmp", image(ImageFormat::Bmp), given(ImageFormat::Png)),
        ("a.tiff", image(ImageFormat::Tiff), given(ImageFormat::Png)),
        ("cut.png", image(ImageFormat::Png)[..45].to_vec(), json!("~cannot be read as image/png")),
        ("a.svg", "<svg/>".into(), json!("~it is not a PNG")),
    ];
    read("image: {folder: in}", files).await;
}

#[tokio::test]
async fn an_uploaded_image_reaches_the_model() {
    let mock = Mock::start(crate::support::Reach::Loopback, json!({"model": "red"})).await;
    let flow =
        "nodes: [{name: see, image: {source: a.gif}}, {name: ask, llm: {prompt: Colour, images: ['{{ input }}']}}]
edges: [{from: see, to: ask}]";
    let home = home(flow, &mock.resources());
    home.write("a.gif", image(ImageFormat::Gif));
    assert_eq!(home.weir(&["run", "flow.yaml", "--file", "a.gif"]).succeed().await, "red\n");
    assert!(mock.bodies("model")[0].to_string().contains("data:image/png;base64,iVBOR"));
}
