//! Reading the text of files that people have saved.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Whether a path stands for standard input.
pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// What messages call a path.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".into() } else { path.display().to_string() }
}

/// A file's bytes without their byte order mark, and as UTF-8 if that mark says UTF-16.
pub fn open(path: &Path) -> anyhow::Result<impl Read + Send + use<>> {
    let bytes: Box<dyn Read + Send> = match is_stdin(path) {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).with_context(|| format!("cannot read {}", name(path)))?),
    };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// All the bytes that [`open`] gives, which may be at most `limit`.
pub fn bytes(path: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {}", name(path)))?;
    ensure!(bytes.len() <= limit, "{} is larger than the limit of {} MiB", name(path), limit >> 20);
    Ok(bytes)
}

/// Bytes that begin at `first_line` of a file, as text.
pub fn decode(bytes: Vec<u8>, path: &Path, first_line: usize) -> anyhow::Result<String> {
    let lines = |before: &[u8]| first_line + before.iter().filter(|byte| **byte == b'\n').count();
    let line = match String::from_utf8(bytes) {
        Ok(text) => match text.find('\0') {
            None => return Ok(text),
            Some(nul) => lines(&text.as_bytes()[..nul]),
        },
        Err(error) => lines(&error.as_bytes()[..error.utf8_error().valid_up_to()]),
    };
    Err(anyhow!("{}:{line}: this is not UTF-8 text; save the file as UTF-8", name(path)))
}
