//! The body of a Word document: a line for each paragraph or row of a table, with tabs between cells.

use std::io::BufRead;

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;

pub fn text(xml: impl BufRead) -> Result<String, quick_xml::Error> {
    let mut reader = quick_xml::Reader::from_reader(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut text, mut buffer) = (String::new(), vec![]);
    let (mut in_text, mut cells, mut hidden) = (false, 0_usize, 0_usize);
    // Tab stops, text that a tracked change has moved away, and the second copy of a text box.
    let hides = |name: &str| matches!(name, "pPr" | "moveFrom" | "Fallback");
    let end_with = |text: &mut String, old: char, new: char| {
        text.truncate(text.strip_suffix(old).map_or(text.len(), str::len));
        text.push(new);
    };
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) => match element.local_name().into_inner() {
                name if hides(name) => hidden += 1,
                _ if hidden > 0 => {}
                "t" => in_text = true,
                "tc" => cells += 1,
                "tab" => text.push('\t'),
                "br" | "cr" => text.push(if cells > 0 { ' ' } else { '\n' }),
                "noBreakHyphen" => text.push('-'),
                _ => {}
            },
            Event::End(element) => match element.local_name().into_inner() {
                name if hides(name) => hidden = hidden.saturating_sub(1),
                _ if hidden > 0 => {}
                "t" => in_text = false,
                "p" => text.push(if cells > 0 { ' ' } else { '\n' }),
                "tc" => {
                    cells = cells.saturating_sub(1);
                    end_with(&mut text, ' ', '\t');
                }
                "tr" => end_with(&mut text, '\t', '\n'),
                _ => {}
            },
            Event::Text(part) if in_text => text += &part.xml10_content(),
            Event::CData(part) if in_text => text += &part.xml10_content(),
            Event::GeneralRef(entity) if in_text => match entity.resolve_char_ref()? {
                Some(character) => text.push(character),
                None => text += resolve_xml_entity(&entity).unwrap_or_default(),
            },
            Event::Eof => return Ok(text.trim_end().into()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn paragraphs_and_tables_are_read_without_deleted_text() {
        let cell = |text| format!("<w:tc><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>");
        let xml = format!(
            "<w:body><w:p><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr><w:r><w:t>R&amp;D</w:t><w:tab/><w:t>&#233;</w:t></w:r>\
             <w:del><w:r><w:delText>old</w:delText></w:r></w:del></w:p><w:tbl><w:tr>{}{}{}</w:tr></w:tbl></w:body>",
            cell("a"),
            cell(""),
            cell("c")
        );
        assert_eq!(super::text(xml.as_bytes()).unwrap(), "R&D\té\na\t\tc");
    }
}
