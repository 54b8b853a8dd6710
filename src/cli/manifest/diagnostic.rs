//! Problems, shown where they are written.

use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

use crate::cli::terminal;

/// How many diagnostics are shown. The rest are counted.
const SHOWN: usize = 200;
/// A longer line, as in minified JSON, is not worth quoting.
const LONGEST_LINE: usize = 2_000;

/// A file that was read.
pub struct Source {
    pub name: String,
    pub text: String,
}

/// A problem at some bytes of a file.
#[derive(Debug)]
pub struct Remark {
    pub at: Range<usize>,
    pub is_error: bool,
    pub message: String,
}

impl Remark {
    pub fn error(at: Range<usize>, message: impl Into<String>) -> Self {
        Self { at, is_error: true, message: message.into() }
    }

    pub fn warning(at: Range<usize>, message: impl Into<String>) -> Self {
        Self { at, is_error: false, message: message.into() }
    }
}

/// The document that a remark is about.
#[derive(Clone)]
pub struct Context {
    pub source: Arc<Source>,
    /// Whether the document may hold a Secret, so that none of it may be quoted.
    pub confidential: bool,
}

/// Everything that there is to say about some manifests.
#[derive(Default)]
pub struct Diagnostics(Vec<(Context, Remark)>);

impl Diagnostics {
    pub fn add(&mut self, context: &Context, remark: Remark) {
        self.0.push((context.clone(), remark));
    }

    pub fn errors(&self) -> usize {
        self.0.iter().filter(|(_, remark)| remark.is_error).count()
    }

    pub fn warnings(&self) -> usize {
        self.0.len() - self.errors()
    }

    /// All of them in the order of their places, with styles. Warnings never crowd out an error.
    pub fn render(&self) -> String {
        let mut shown: Vec<_> = self.0.iter().collect();
        shown.sort_by_key(|(_, remark)| !remark.is_error);
        shown.truncate(SHOWN);
        shown.sort_by_key(|(context, remark)| (&context.source.name, remark.at.start));
        let mut text: String = shown.iter().map(|(context, remark)| render(context, remark) + "\n\n").collect();
        if self.0.len() > SHOWN {
            text += &format!("… and {} more\n", self.0.len() - SHOWN);
        }
        text
    }
}

fn render(Context { source, confidential }: &Context, remark: &Remark) -> String {
    let text = &source.text;
    let at = text.floor_char_boundary(remark.at.start.min(text.trim_end().len()));
    let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    let end = text[at..].find('\n').map_or(text.len(), |newline| at + newline);
    let line = text[..start].bytes().filter(|byte| *byte == b'\n').count() + 1;

    let level = if remark.is_error { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(terminal::plain(&remark.message));
    let path = terminal::plain(&source.name);
    let group = if *confidential || end - start > LONGEST_LINE {
        title.element(Origin::path(path).line(line).char_column(text[start..at].chars().count() + 1))
    } else {
        let offset = |at: usize| terminal::plain(&text[start..text.floor_char_boundary(at)]).len();
        let marked = AnnotationKind::Primary.span(offset(at)..offset(remark.at.end.clamp(at, end)));
        title
            .element(Snippet::source(terminal::plain(&text[start..end])).path(path).line_start(line).annotation(marked))
    };
    Renderer::styled().render(&[group])
}
