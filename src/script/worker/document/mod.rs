//! The text of documents. Their parsers can panic, loop or take any memory, which is why they run in a worker.

mod docx;
pub mod image;
mod sheets;

use std::io::Cursor;

use serde::{Deserialize, Serialize};

/// The kinds of document that need a parser.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Format {
    Pdf,
    /// A word processor's or a spreadsheet's file.
    Office,
    Html,
}

impl Format {
    /// The format of a file, by its first bytes or else by its name. Plain text has none.
    pub fn of(name: &str, bytes: &[u8]) -> Option<Self> {
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(64)]).to_ascii_lowercase();
        let head = head.trim_start_matches('\u{feff}').trim_start();
        match &*name.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase() {
            _ if head.starts_with("%pdf-") => Some(Self::Pdf),
            _ if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") => Some(Self::Office),
            "pdf" => Some(Self::Pdf),
            "docx" | "xlsx" | "xlsm" | "ods" => Some(Self::Office),
            "html" | "htm" | "xhtml" => Some(Self::Html),
            _ => (head.starts_with("<!doctype html") || head.starts_with("<html")).then_some(Self::Html),
        }
    }
}

/// A document's text, and what its reader should know of it.
#[derive(Debug, Default)]
pub struct Document {
    /// The text.
    pub text: String,
    /// What was left out, if anything was.
    pub warning: String,
}

/// HTML must already be UTF-8.
pub fn read(format: Format, bytes: &[u8]) -> Result<Document, String> {
    let text = match format {
        _ if bytes.is_empty() && format != Format::Html => return Err("it is empty".into()),
        Format::Pdf => return pdf(bytes),
        Format::Office => office(bytes)?,
        Format::Html => {
            let converter = htmd::HtmlToMarkdown::builder().skip_tags(vec!["head", "script", "style", "template"]);
            converter.build().convert(&*String::from_utf8_lossy(bytes)).map_err(|error| error.to_string())?
        }
    };
    Ok(Document { text, ..Document::default() })
}

fn pdf(bytes: &[u8]) -> Result<Document, String> {
    let document = pdf_extract::Document::load_mem(bytes).map_err(|error| format!("it is a damaged PDF: {error}"))?;
    // Loading has already tried the empty password.
    if document.is_encrypted() {
        return Err("it is a PDF that needs a password".into());
    }
    let mut pages = Pages::default();
    pdf_extract::output_doc(&document, &mut pages).map_err(|error| format!("it is a damaged PDF: {error}"))?;
    let blank: Vec<_> = pages.done.iter().zip(1..).filter(|(page, _)| page.is_empty()).map(|(_, n)| n).collect();
    let warning = match (blank.first(), pages.done.len()) {
        (_, 0) => return Err("it is a damaged PDF: it has no pages".into()),
        (_, all) if all == blank.len() => {
            return Err("it is a PDF with no text, such as a scan; Weir does no OCR".into());
        }
        (Some(first), all) => {
            format!("{} of its {all} pages have no text, and may be scans; the first is page {first}", blank.len())
        }
        (None, _) => String::new(),
    };
    pages.done.retain(|page| !page.is_empty());
    Ok(Document { text: pages.done.join("\n\n"), warning })
}

/// Collects each page's text. The library's own way to do that walks the whole document for every page.
#[derive(Default)]
struct Pages {
    done: Vec<String>,
    text: String,
    /// Where the last character ended, and its baseline.
    pen: Option<(f64, f64)>,
}

type Drawn = Result<(), pdf_extract::OutputError>;

impl pdf_extract::OutputDev for Pages {
    fn begin_page(&mut self, _: u32, _: &pdf_extract::MediaBox, _: Option<(f64, f64, f64, f64)>) -> Drawn {
        self.pen = None;
        Ok(())
    }

    fn end_page(&mut self) -> Drawn {
        self.done.push(std::mem::take(&mut self.text).trim().into());
        Ok(())
    }

    fn output_character(&mut self, at: &pdf_extract::Transform, width: f64, _: f64, size: f64, text: &str) -> Drawn {
        let (x, y, size) = (at.m31, at.m32, size * at.m11.hypot(at.m12));
        self.text += match self.pen.replace((x + width * size, y)) {
            Some((_, line)) if (y - line).abs() > 2.0 * size => "\n\n",
            Some((_, line)) if (y - line).abs() > 0.6 * size => "\n",
            Some((end, _)) if (x - end > 0.15 * size || end - x > size) && !self.text.ends_with(' ') && text != " " => {
                " "
            }
            _ => "",
        };
        self.text += text;
        Ok(())
    }

    fn begin_word(&mut self) -> Drawn {
        Ok(())
    }

    fn end_word(&mut self) -> Drawn {
        Ok(())
    }

    fn end_line(&mut self) -> Drawn {
        Ok(())
    }
}

fn office(bytes: &[u8]) -> Result<String, String> {
    if let Ok(mut archive) = zip::ZipArchive::new(Cursor::new(bytes))
        && let Some(body) = ["word/document.xml", "word/document2.xml"].iter().find_map(|n| archive.index_for_name(n))
    {
        let damaged = |cause: &dyn std::fmt::Display| format!("it is a damaged docx: {cause}");
        let body = archive.by_index(body).map_err(|error| damaged(&error))?;
        return docx::text(std::io::BufReader::new(body)).map_err(|error| damaged(&error));
    }
    sheets::text(bytes)
}
