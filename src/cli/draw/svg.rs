//! A picture as a self-contained SVG image.

use unicode_width::UnicodeWidthStr;

use super::layout::{Link, Rect, layout};
use super::{Arrow, Note, Picture, Shape, Tone};

const MARGIN: f64 = 20.0;
const LINE: f64 = 16.0;
const PADDING: f64 = 10.0;
const HEAD: f64 = 8.0;
/// The width of a character. The font is monospaced, so that text can be measured without it.
const COLUMN: f64 = 7.3;

pub fn svg(picture: &Picture) -> anyhow::Result<String> {
    let size = |shape: &Shape| {
        let rect = measure([&shape.name].into_iter().chain(&shape.details));
        Rect::sized((rect.width + 3.0 * PADDING).max(88.0), rect.height + 2.0 * PADDING)
    };
    let link = |arrow: &Arrow| {
        let label = if arrow.label.is_empty() { Rect::default() } else { measure([&arrow.label]) };
        Link { from: arrow.from, to: arrow.to, label }
    };
    let boxes: Vec<_> = picture.shapes.iter().map(size).collect();
    let placed = layout(&boxes, &picture.arrows.iter().map(link).collect::<Vec<_>>())?;

    let mut body = String::new();
    for (arrow, route) in picture.arrows.iter().zip(&placed.routes) {
        body += &line(arrow, &route.points);
    }
    for (arrow, route) in picture.arrows.iter().zip(&placed.routes).filter(|(arrow, _)| !arrow.label.is_empty()) {
        body += &rectangle(route.label, r##"fill="#ffffff""##);
        body += &text(route.label.x, route.label.top, &format!(r#"fill="{}""#, arrow.tone.ink()), &arrow.label);
    }
    for (shape, rect) in picture.shapes.iter().zip(&placed.boxes) {
        body += &node(shape, *rect);
    }
    let (mut width, mut bottom) = (placed.width, 0.0);
    for note in &picture.notes {
        let size = measure(&note.lines);
        let mut rect = Rect::sized(size.width + 2.0 * PADDING, size.height + 2.0 * PADDING);
        (rect.x, rect.top) = (placed.width + 2.0 * MARGIN + rect.width / 2.0, bottom);
        body += &sticky(note, rect);
        (width, bottom) = (width.max(rect.left() + rect.width), rect.bottom() + MARGIN);
    }
    let (width, height) = ((width + 2.0 * MARGIN).ceil(), (placed.height.max(bottom - MARGIN) + 2.0 * MARGIN).ceil());
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="12" text-anchor="middle">
<title>{}</title>
<rect width="{width}" height="{height}" fill="#ffffff"/>
<g transform="translate({MARGIN} {MARGIN})">
{body}</g>
</svg>
"##,
        escaped(&picture.title)
    ))
}

fn measure<'a>(lines: impl IntoIterator<Item = &'a String>) -> Rect {
    let grow =
        |rect: Rect, line: &String| Rect::sized(rect.width.max(line.width() as f64 * COLUMN), rect.height + LINE);
    lines.into_iter().fold(Rect::default(), grow)
}

fn node(shape: &Shape, rect: Rect) -> String {
    let ((fill, stroke), ink) = (shape.tone.colors(), shape.tone.ink());
    let radius = if shape.rounded { rect.height / 2.0 } else { 6.0 };
    let mut drawn = rectangle(rect, &format!(r#"rx="{radius}" fill="{fill}" stroke="{stroke}" stroke-width="1.5""#));
    drawn += &text(rect.x, rect.top + PADDING, &format!(r#"fill="{ink}" font-weight="bold""#), &shape.name);
    for (index, detail) in shape.details.iter().enumerate() {
        drawn += &text(rect.x, rect.top + PADDING + LINE * (index + 1) as f64, &format!(r#"fill="{ink}""#), detail);
    }
    drawn
}

fn sticky(note: &Note, rect: Rect) -> String {
    // The colour is thinned, so that the text can be read on any.
    let mut drawn = rectangle(rect, &format!(r#"fill="{0}" fill-opacity="0.3" stroke="{0}""#, note.color));
    let style = format!(r#"fill="{}" text-anchor="start""#, Tone::Neutral.ink());
    for (index, line) in note.lines.iter().enumerate() {
        drawn += &text(rect.left() + PADDING, rect.top + PADDING + LINE * index as f64, &style, line);
    }
    drawn
}

fn line(arrow: &Arrow, points: &[(f64, f64)]) -> String {
    let [(x0, y0), .., (x, y)] = *points else { return String::new() };
    let (_, before) = points[points.len() - 2];
    let base = y - HEAD.copysign(y - before);
    let mut path = format!("M{x0:.1} {y0:.1}");
    let mut from = (x0, y0);
    // The line stops at the head's base, so that it meets the head squarely.
    let short = |&&(_, on): &&(f64, f64)| (on - y).abs() > HEAD;
    for &to in points[1..points.len() - 1].iter().filter(short).chain([&(x, base)]) {
        let middle = f64::midpoint(from.1, to.1);
        path += &format!("C{:.1} {middle:.1} {x1:.1} {middle:.1} {x1:.1} {:.1}", from.0, to.1, x1 = to.0);
        from = to;
    }
    let color = arrow.tone.colors().1;
    let width = if arrow.tone == Tone::Succeeded { 2.0 } else { 1.25 };
    let dashes = if arrow.dashed { r#" stroke-dasharray="5 4""# } else { "" };
    format!(
        "<path d=\"{path}\" fill=\"none\" stroke=\"{color}\" stroke-width=\"{width}\"{dashes}/>\n\
         <path d=\"M{x:.1} {y:.1}L{:.1} {base:.1}h{HEAD}z\" fill=\"{color}\"/>\n",
        x - HEAD / 2.0
    )
}

fn rectangle(rect: Rect, style: &str) -> String {
    let Rect { top, width, height, .. } = rect;
    format!("<rect x=\"{:.1}\" y=\"{top:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" {style}/>\n", rect.left())
}

fn text(x: f64, top: f64, style: &str, words: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{:.1}\" {style}>{}</text>\n", top + 12.0, escaped(words))
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
