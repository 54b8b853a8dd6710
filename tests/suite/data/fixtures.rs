//! The smallest files of each kind.

use std::io::{Cursor, Write};

/// A PDF with these pages of lines.
pub fn pdf(pages: &[&[&str]]) -> Vec<u8> {
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 4 + 2 * page)).collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} /MediaBox [0 0 595 842] >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".to_owned(),
    ];
    for lines in pages {
        let shown: String = lines.iter().map(|line| format!("({line}) Tj 0 -14 Td ")).collect();
        let (stream, next) = (format!("BT /F1 12 Tf 50 800 Td {shown}ET"), objects.len() + 2);
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /Resources << /Font << /F1 3 0 R >> >> /Contents {next} 0 R >>"
        ));
        objects.push(format!("<< /Length {} >>\nstream\n{stream}\nendstream", stream.len()));
    }
    let (mut file, mut table, size) = ("%PDF-1.4\n".to_owned(), String::new(), objects.len() + 1);
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let trailer = format!("trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", file.len());
    format!("{file}xref\n0 {size}\n0000000000 65535 f \n{table}{trailer}").into()
}

fn zip(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(vec![]));
    for (name, text) in parts {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A Word document of one paragraph.
pub fn docx(text: &str) -> Vec<u8> {
    zip(&[("word/document.xml", &format!("<w:document><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:document>"))])
}

/// A workbook whose sheet `Sales` has text in A1, a sum in B1, and a date in the cell that is named.
pub fn xlsx(cell: &str) -> Vec<u8> {
    let kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |to, path| {
        format!(r#"<Relationships><Relationship Id="r1" Type="{kind}/{to}" Target="{path}"/></Relationships>"#)
    };
    let sheet = format!(
        r#"<worksheet><sheetData><row><c r="A1" t="inlineStr"><is><t>007</t></is></c>
        <c r="B1"><v>0.30000000000000004</v></c></row><row><c r="{cell}" s="1"><v>46125</v></c></row></sheetData></worksheet>"#
    );
    zip(&[
        ("_rels/.rels", &link("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", &link("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/workbook.xml",
            &format!(r#"<workbook xmlns:r="{kind}"><sheets><sheet name="Sales" r:id="r1"/></sheets></workbook>"#),
        ),
        ("xl/styles.xml", r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#),
        ("xl/worksheets/sheet1.xml", &sheet),
    ])
}

/// An image of 3 by 2 pixels.
pub fn image(format: image::ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(vec![]);
    image::RgbImage::from_pixel(3, 2, image::Rgb([200, 30, 30])).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

/// Text as UTF-16, with a byte order mark.
pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
