//! Running `weir` and other programs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::PATIENCE;

/// The `weir` under test, blind to the developer's cluster, keys, proxies and home folder.
pub fn weir(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir"), arguments);
    command.inner.env_clear();
    command.env("HOME", env!("CARGO_TARGET_TMPDIR"))
}

/// A program to run. It is killed if the test ends first.
#[must_use]
pub struct Command {
    inner: tokio::process::Command,
    stdin: String,
}

impl Command {
    pub fn new(program: impl AsRef<OsStr>, arguments: &[&str]) -> Self {
        let mut inner = tokio::process::Command::new(program);
        inner.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        Self { inner, stdin: String::new() }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.inner.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.inner.env(name, value);
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.inner.current_dir(folder);
        self
    }

    pub fn stdin(mut self, text: impl Into<String>) -> Self {
        self.stdin = text.into();
        self
    }

    /// Starts it. What it prints is collected meanwhile, so it never blocks on a full pipe.
    pub fn spawn(mut self) -> Process {
        let plain = self.inner.as_std();
        let words: Vec<_> = [plain.get_program()].into_iter().chain(plain.get_args()).collect();
        let line = words.join(OsStr::new(" ")).to_string_lossy().into_owned();
        let mut child = self.inner.spawn().unwrap_or_else(|error| panic!("cannot start `{line}`: {error}"));
        let id = child.id().expect("it has not been waited for");
        let mut pipe = child.stdin.take().expect("standard input is a pipe");
        let ended: JoinHandle<_> = tokio::spawn(async move {
            // A program is free to exit without reading its input.
            let feed = async move { pipe.write_all(self.stdin.as_bytes()).await.ok() };
            tokio::join!(feed, child.wait_with_output()).1
        });
        Process { line, id, ended: AbortOnDropHandle::new(ended) }
    }

    /// Runs it to its end, whatever its exit code.
    pub async fn output(self) -> Output {
        self.spawn().output().await
    }

    /// Runs it, insists that it succeeds, and gives its standard output.
    pub async fn succeed(self) -> String {
        let output = self.output().await;
        assert_eq!(output.code, Some(0), "`{}` failed:\n{}", output.line, output.printed());
        output.stdout
    }

    /// Runs it from where nothing can be awaited, such as `drop`, and gives whatever it printed.
    pub fn blocking(mut self) -> String {
        match self.inner.as_std_mut().output() {
            Ok(output) => String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
            Err(error) => error.to_string(),
        }
    }
}

/// A running program. It is killed when this is dropped.
pub struct Process {
    line: String,
    id: u32,
    ended: AbortOnDropHandle<std::io::Result<std::process::Output>>,
}

impl Process {
    /// Sends it a signal, such as `"KILL"` or `"TERM"`, unless it has ended.
    pub async fn signal(&self, name: &str) {
        if !self.ended.is_finished() {
            Command::new("sh", &["-c", &format!("kill -s {name} {}", self.id)]).output().await;
        }
    }

    /// Waits for its end, once. The wait can be abandoned in a `select!` and taken up again.
    pub async fn output(&mut self) -> Output {
        let line = self.line.clone();
        let ended = timeout(PATIENCE, &mut self.ended).await;
        let output = ended.unwrap_or_else(|_| panic!("`{line}` is not over after {PATIENCE:?}"));
        let output = output.expect("the collector does not panic").expect("its output can be read");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Output { line, code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

/// How a program ended.
#[derive(Debug)]
pub struct Output {
    line: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Both streams.
    pub fn printed(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Standard output, which must be one JSON value.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("no JSON ({error}) in {self:#?}"))
    }
}

/// A temporary folder to run `weir` in.
pub struct Folder(TempDir);

impl Folder {
    /// Creates it with these `(name, text)` files.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::with_prefix("weir-").expect("a temporary folder"));
        for (name, text) in files {
            folder.write(name, text);
        }
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, and the folders that lead to it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().expect("it is inside this folder")).expect("its folder can be made");
        std::fs::write(&path, contents).expect("the file can be written");
        path
    }

    /// [`weir`], with this as its working and home folder.
    pub fn weir(&self, arguments: &[&str]) -> Command {
        weir(arguments).current_dir(self.path()).env("HOME", self.path())
    }
}
