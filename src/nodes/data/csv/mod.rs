//! The `csv` node, and the CSV that Weir writes.

mod read;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::aside::{aside, fits, is_large};
use super::document::{decode, load};
use crate::api::nodes::{Csv, File};
use crate::api::{Fault, Text};
use crate::nodes::{Context, Execute, Output, Stop};
use crate::script::{Format, text};

impl Execute for Csv {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let (delimiter, header_line) = (self.delimiter().map_err(Fault::failed)?, self.header_line);
        let table = |input: Arc<Value>| {
            aside(is_large(&input), move || {
                let not_text = || Fault::failed(format!("the input is not text: `{:.80}`", text(&input)));
                read::read(input.as_str().ok_or_else(not_text)?, delimiter, header_line)
            })
        };
        let File { source, root, encoding } = &self.file;
        if source.is_none() && root.is_own() {
            let read::Table { rows, warnings } = table(cx.input().clone()).await?;
            warnings.into_iter().for_each(|warning| cx.warn(warning));
            return Ok(Output::success(Value::Array(rows)));
        }
        let table = &table;
        let parse = |path: String, bytes: Bytes| async move {
            if Format::of(&path, &bytes).is_some() {
                return Err(Fault::failed("it is a document or a workbook, not CSV: the `file` node gives its text"));
            }
            let read::Table { rows, warnings } =
                table(Arc::new(decode(bytes, encoding.as_deref()).await?.into())).await?;
            Ok((rows.into(), warnings.join("\n")))
        };
        Ok(Output::success(load(cx, root, source.as_ref(), parse).await?))
    }
}

/// Writes objects as CSV with a header. Without `columns`, there is one for every key.
pub fn write(rows: &[Value], columns: &[Text]) -> Result<String, Fault> {
    let mut columns: Vec<&str> = columns.iter().map(|column| &**column).collect();
    if columns.is_empty() {
        let keys = rows.iter().filter_map(Value::as_object).flat_map(|row| row.keys().map(String::as_str));
        columns.extend(keys.collect::<BTreeSet<_>>());
    }
    fits(columns.len().saturating_mul(rows.len()))?;
    if columns.is_empty() {
        return Ok(String::new());
    }
    let mut writer = ::csv::Writer::from_writer(vec![]);
    writer.write_record(columns.iter().map(|column| inert(column))).map_err(Fault::failed)?;
    for row in rows {
        let cells = columns.iter().map(|column| row.get(column).filter(|cell| !cell.is_null()));
        writer.write_record(cells.map(|cell| inert(&cell.map(text).unwrap_or_default()))).map_err(Fault::failed)?;
        fits(writer.get_ref().len())?;
    }
    String::from_utf8(writer.into_inner().map_err(Fault::failed)?).map_err(Fault::failed)
}

/// Puts an apostrophe before what a spreadsheet would take for a formula.
fn inert(cell: &str) -> String {
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !cell.parse().is_ok_and(f64::is_finite) { format!("'{cell}") } else { cell.into() }
}
