//! Writing to standard output and standard error.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// How the user calls this program.
pub fn program() -> &'static str {
    let called = std::env::args_os().next().unwrap_or_default();
    if Path::new(&called).file_stem().is_some_and(|stem| stem == "kubectl-weir") { "kubectl weir" } else { "weir" }
}

/// Writes data to standard output: exactly, unless that is a terminal, which must not obey it.
///
/// Gives whether anybody still reads. A reader that has seen enough and left is not an error.
pub fn print(data: &str) -> io::Result<bool> {
    let stdout = io::stdout();
    let data = if stdout.is_terminal() { plain(data) } else { data.into() };
    write(stdout.lock(), &*data)
}

/// Like [`print`], for a file's bytes, which only a terminal does not get as they are.
pub fn print_bytes(data: &[u8]) -> io::Result<bool> {
    if io::stdout().is_terminal() { print(&String::from_utf8_lossy(data)) } else { write(io::stdout().lock(), data) }
}

/// Like [`print`], for text with styles, in which everything untrusted is already [`plain`].
pub fn show(styled: &str) -> io::Result<bool> {
    write(anstream::stdout().lock(), styled)
}

fn write(mut stream: impl Write, data: impl AsRef<[u8]>) -> io::Result<bool> {
    match stream.write_all(data.as_ref()).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true),
    }
}

/// Writes lines with styles to standard error, where a failure has nowhere to be reported.
pub fn say(styled: &str) {
    if !styled.is_empty() {
        write(anstream::stderr().lock(), format!("{}\n", styled.strip_suffix('\n').unwrap_or(styled))).ok();
    }
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Text with whatever could steer a terminal, or reorder what it shows, written as JSON's escapes.
pub fn plain(text: &str) -> Cow<'_, str> {
    let steers = |c: char| match c {
        '\n' | '\t' => false,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        _ => c.is_control(),
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.replace("\r\n", "\n").chars() {
        if steers(c) { shown += &format!("\\u{:04x}", c as u32) } else { shown.push(c) }
    }
    shown.into()
}

/// The beginning of a text, [`plain`] and on one line.
pub fn brief(text: &str, most: usize) -> String {
    let mut spaced = text.trim().chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    let kept: String = spaced.by_ref().take(most).collect();
    let words: Vec<_> = kept.split_whitespace().collect();
    format!("{}{}", plain(&words.join(" ")), if spaced.next().is_some() { "…" } else { "" })
}

/// `1 error`, `2 errors`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_character_survives() {
        assert_eq!(plain("a\x1b[2J\u{9b}\u{202e}\rb\r\n\té"), "a\\u001b[2J\\u009b\\u202e\\u000db\n\té");
        assert_eq!(brief(" one\n\ntwo\x07 three", 9), "one two\\u0007…");
    }
}
