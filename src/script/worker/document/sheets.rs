//! A workbook as text: each sheet's name, and then its rows with tabs between cells.

use std::io::Cursor;

use calamine::{Data, Reader};

pub fn text(bytes: &[u8]) -> Result<String, String> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes))
        .map_err(|_| "it is damaged, needs a password, or is neither a docx nor a spreadsheet")?;
    let mut text = String::new();
    for name in workbook.sheet_names() {
        let sheet =
            workbook.worksheet_range(&name).map_err(|error| format!("its sheet `{name}` is damaged: {error}"))?;
        text += &format!("## {name}\n");
        for row in sheet.rows().filter(|row| row.iter().any(|value| *value != Data::Empty)) {
            text += row.iter().map(cell).collect::<Vec<_>>().join("\t").trim_end_matches('\t');
            text.push('\n');
        }
        text.push('\n');
    }
    Ok(text.trim_end().into())
}

fn cell(value: &Data) -> String {
    match value {
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let seconds = (time.as_f64() * 86_400.0).round().abs() as u64;
            let sign = if time.as_f64() < 0.0 { "-" } else { "" };
            format!("{sign}{:02}:{:02}:{:02}", seconds / 3_600, seconds / 60 % 60, seconds % 60)
        }
        Data::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            let whole = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}");
            whole.trim_end_matches(" 00:00:00").into()
        }
        // Spreadsheets show 15 digits, so that 0.1 + 0.2 is 0.3.
        Data::Float(number) => format!("{number:.14e}").parse().unwrap_or(*number).to_string(),
        other => other.to_string().replace("\r\n", " ").replace(['\t', '\n'], " "),
    }
}
