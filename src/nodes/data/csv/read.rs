//! Reads CSV as people and spreadsheets save it. What could be read in two ways is a fault or a warning.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use ::csv::{ReaderBuilder, StringRecord};
use serde_json::Value;

use crate::api::Fault;
use crate::nodes::data::aside::fits;

/// A comma comes first, and so loses a tie: it is also a decimal mark and a part of names.
const DELIMITERS: [u8; 4] = *b",|;\t";
/// How many rows, and at most how many bytes, show what a file's shape is.
const SAMPLE: (usize, usize) = (200, 1 << 20);
/// A last line that is added to the text. If it is not read as a row, a quote was left open.
const END: &str = "\n\0";

#[derive(Debug, Default)]
pub struct Table {
    pub rows: Vec<Value>,
    pub warnings: Vec<String>,
}

/// A row with something in it.
struct Row {
    cells: StringRecord,
    /// The byte at which it begins.
    start: usize,
    /// The cells up to the last that is not blank.
    extent: usize,
    follows_blank: bool,
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let source = text.as_bytes().chain(END.as_bytes());
    let reader = ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(source);
    let mut blank = false;
    // Reading cannot fail: the text is in memory, rows may be ragged, and an ASCII delimiter splits no character.
    reader.into_records().map_while(Result::ok).filter_map(move |cells| {
        let at = cells.position().map_or(0, |position| position.byte() as usize).min(text.len());
        let start = text.len() - text[at..].trim_start_matches(['\r', '\n']).len();
        let is_rest_of_crlf = &text[at..start] == "\n" && text[..at].ends_with('\r');
        blank |= start > at && !is_rest_of_crlf;
        let extent = cells.len() - cells.iter().rev().take_while(|cell| cell.trim().is_empty()).count();
        let follows_blank = std::mem::replace(&mut blank, extent == 0);
        (extent > 0 && cells != [&END[1..]][..]).then_some(Row { cells, start, extent, follows_blank })
    })
}

fn sample(text: &str, delimiter: u8) -> Vec<Row> {
    rows(&text[..text.floor_char_boundary(SAMPLE.1)], delimiter).take(SAMPLE.0).collect()
}

/// How often the commonest number occurs, and that number; of several, the largest.
fn commonest(numbers: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = HashMap::new();
    numbers.for_each(|number| *counts.entry(number).or_default() += 1);
    counts.into_iter().map(|(number, count)| (count, number)).max().unwrap_or_default()
}

/// The delimiter that splits the most rows, and the most evenly. A file of one column has none.
fn detect(text: &str) -> Option<u8> {
    let score = |delimiter| {
        let sample = sample(text, delimiter);
        let titles = sample.iter().position(|row| row.cells.len() > 1)?;
        let widths = || sample.iter().map(|row| row.cells.len()).filter(|width| *width > 1);
        let split = widths().count();
        let is_table = titles == 0 || (split > 1 && 2 * split > sample.len() - titles);
        is_table.then(|| ((split, commonest(widths())), delimiter))
    };
    DELIMITERS.into_iter().filter_map(score).max_by_key(|(score, _)| *score).map(|(_, delimiter)| delimiter)
}

/// How many rows come before the header: those that fill little of the table's width, or that a blank row sets apart.
fn titles(sample: &[Row]) -> usize {
    let (_, width) = commonest(sample.iter().map(|row| row.extent).filter(|extent| *extent > 1));
    let narrow = sample.iter().take_while(|row| row.extent < width).count();
    let apart = sample.iter().take(narrow + 1).rposition(|row| row.follows_blank).unwrap_or(0);
    apart + sample[apart..narrow].iter().take_while(|row| 2 * row.extent <= width).count()
}

/// A distinct key for each column.
fn keys(header: &StringRecord) -> Vec<String> {
    let written: HashSet<_> = header.iter().map(str::trim).collect();
    let (mut taken, mut repeats) = (HashSet::new(), HashMap::new());
    let key = |(name, number): (&str, usize)| {
        let stem = if name.is_empty() { format!("column{number}") } else { name.to_owned() };
        let mut key = stem.clone();
        while (key != name && written.contains(&*key)) || !taken.insert(key.clone()) {
            let repeat = repeats.entry(stem.clone()).or_insert(1);
            *repeat += 1;
            key = format!("{stem}_{repeat}");
        }
        key
    };
    header.iter().map(str::trim).zip(1..).map(key).collect()
}

pub fn read(whole: &str, delimiter: Option<u8>, header_line: Option<u32>) -> Result<Table, Fault> {
    let mut text = whole.trim_start_matches('\u{feff}');
    // A model's answer is often in a code fence. Only the end of `whole` is cut, so that lines keep their numbers.
    let fenced = text.trim_start().starts_with("```") && text.trim_end().ends_with("\n```");
    let whole = if fenced { whole.trim_end().trim_end_matches('`') } else { whole };
    if fenced {
        text = whole.trim_start_matches('\u{feff}').trim_start().split_once('\n').unwrap_or_default().1;
    }
    // Excel's way to name the delimiter.
    let hint = text.lines().next().and_then(|line| match line.trim_matches('"').as_bytes() {
        [b's', b'e', b'p', b'=', byte] if *byte != 0 => Some(*byte),
        _ => None,
    });
    let skipped = header_line.map_or(hint.is_some().into(), |line| line.saturating_sub(1) as usize);
    text = &text[text.split_inclusive('\n').take(skipped).map(str::len).sum()..];
    let line = |row: &Row| 1 + whole[..whole.len() - text.len() + row.start].matches('\n').count();
    if text.contains('\0') {
        return Err(Fault::failed("this is not CSV: it is binary, or UTF-16 that was read as UTF-8"));
    }

    // With no delimiter, one that the text cannot have keeps each line whole.
    let delimiter = delimiter.or(hint).or_else(|| detect(text)).unwrap_or(b'\x1f');
    let titles = if header_line.is_some() { 0 } else { titles(&sample(text, delimiter)) };
    let mut rows = rows(text, delimiter).skip(titles).map(|row| match row.cells.as_slice().ends_with(END) {
        true => Err(Fault::failed(format!("line {}: a quote is opened and never closed", line(&row)))),
        false => Ok(row),
    });
    let mut table = Table::default();
    let Some(header) = rows.next().transpose()? else { return Ok(table) };
    if titles > 0 {
        let line = line(&header);
        table.warnings.push(format!("line {line} was taken for the header; if it is not, set `headerLine`"));
    }

    // Spaces around values are data, unless the header has them too.
    let is_padded = header.cells.iter().skip(1).all(|name| name.starts_with(' ')) && header.cells.len() > 1
        || header.cells.iter().all(|name| name.ends_with(' '));
    let keys = keys(&header.cells);
    let mut unused: HashSet<_> = (0..keys.len()).filter(|column| header.cells[*column].trim().is_empty()).collect();
    let (mut bytes, key_bytes, mut short) = (0, keys.iter().map(|key| key.len() + 4).sum::<usize>(), None);
    for row in rows {
        let row = row?;
        if row.extent > keys.len() {
            return Err(Fault::failed(format!(
                "line {} has {} values, but the header on line {} has {}: put quotes around a value with {:?} in it, \
                 or set `delimiter` or `headerLine`",
                line(&row),
                row.extent,
                line(&header),
                keys.len(),
                char::from(delimiter)
            )));
        } else if row.cells.len() < header.extent {
            short.get_or_insert_with(|| (line(&row), 0)).1 += 1;
        }
        bytes += key_bytes + row.cells.as_slice().len();
        fits(bytes)?;
        let cell = |column| row.cells.get(column).map_or("", |cell| if is_padded { cell.trim() } else { cell });
        unused.retain(|column| cell(*column).trim().is_empty());
        let field = |(column, key): (usize, &String)| (key.clone(), Value::from(cell(column).replace("\r\n", "\n")));
        table.rows.push(Value::Object(keys.iter().enumerate().map(field).collect()));
    }
    for row in table.rows.iter_mut().filter_map(Value::as_object_mut) {
        unused.iter().for_each(|column| drop(row.remove(&keys[*column])));
    }
    table.warnings.extend(short.map(|(line, count)| {
        format!(
            "{count} rows have fewer values than the header, and were filled with empty text; the first is line {line}"
        )
    }));
    Ok(table)
}
