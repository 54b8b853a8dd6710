//! Writing to standard output and standard error.

use std::io::{ErrorKind, Write};
use std::path::Path;

/// How the user calls this program.
pub fn program() -> &'static str {
    let called = std::env::args_os().next().unwrap_or_default();
    if Path::new(&called).file_stem().is_some_and(|stem| stem == "kubectl-weir") { "kubectl weir" } else { "weir" }
}

/// Writes to standard output. A reader that has seen enough and left is not an error.
pub fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes a line to standard error, where a failure has nowhere to be reported.
pub fn say(line: &str) {
    writeln!(anstream::stderr(), "{line}").ok();
}
