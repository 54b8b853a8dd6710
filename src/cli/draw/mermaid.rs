//! A picture as a Mermaid flowchart.

use std::collections::BTreeMap;

use super::{Picture, Tone};

pub fn mermaid(picture: &Picture) -> String {
    let mut lines = Vec::new();
    let (mut shapes, mut arrows) = (BTreeMap::<Tone, Vec<_>>::new(), BTreeMap::<Tone, Vec<_>>::new());
    for (index, shape) in picture.shapes.iter().enumerate() {
        let (open, close) = if shape.rounded { ("([", "])") } else { ("[", "]") };
        lines.push(format!("n{index}{open}{}{close}", quoted([&shape.name].into_iter().chain(&shape.details))));
        shapes.entry(shape.tone).or_default().push(format!("n{index}"));
    }
    for (index, note) in picture.notes.iter().enumerate() {
        lines.push(format!("note{index}>{}]", quoted(&note.lines)));
        lines.push(format!("style note{index} fill:{},color:{}", note.color, Tone::Neutral.ink()));
    }
    for (index, arrow) in picture.arrows.iter().enumerate() {
        let label = if arrow.label.is_empty() { String::new() } else { format!("|{}|", quoted([&arrow.label])) };
        lines.push(format!("n{} {}{label} n{}", arrow.from, if arrow.dashed { "-.->" } else { "-->" }, arrow.to));
        arrows.entry(arrow.tone).or_default().push(index.to_string());
    }
    for (tone, members) in shapes.iter().filter(|(tone, _)| **tone != Tone::Neutral) {
        let (fill, stroke) = tone.colors();
        lines.push(format!("classDef {tone:?} fill:{fill},stroke:{stroke},color:{}", tone.ink()));
        lines.push(format!("class {} {tone:?}", members.join(",")));
    }
    for (tone, members) in arrows.iter().filter(|(tone, _)| **tone != Tone::Neutral) {
        let width = if *tone == Tone::Skipped { 1 } else { 2 };
        lines.push(format!("linkStyle {} stroke:{},stroke-width:{width}px", members.join(","), tone.colors().1));
    }
    lines.iter().fold("flowchart TD\n".into(), |chart, line| chart + "    " + line + "\n")
}

/// Lines as one label. Mermaid reads HTML, Markdown and its own directives there, so nearly all punctuation is coded.
fn quoted<'a>(lines: impl IntoIterator<Item = &'a String>) -> String {
    let coded = |line: &String| {
        let mut coded = String::new();
        let mut in_word = false;
        for c in line.chars() {
            if c.is_ascii_punctuation() && !(in_word && "-_,".contains(c)) {
                coded += &format!("#{};", c as u32);
            } else {
                coded.push(c);
            }
            in_word = c.is_alphanumeric();
        }
        coded
    };
    let text = lines.into_iter().map(coded).collect::<Vec<_>>().join("<br>");
    format!("\"{}\"", if text.is_empty() { " " } else { &text })
}
