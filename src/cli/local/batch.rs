//! `weir run --inputs`: a Run for each line of a file.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use kube::ResourceExt;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinHandle;

use super::Session;
use crate::api::{Json, Run, RunPhase, limits};
use crate::cli::exit::{Exit, refusal};
use crate::cli::{input, progress, terminal, text};

/// How many Runs may have ended, beyond those under way, while an earlier one keeps them from being printed.
const AHEAD: usize = 256;

/// The values of a JSON Lines file, read as they are needed.
pub struct Inputs {
    reader: Box<dyn BufRead + Send>,
    path: PathBuf,
    line: usize,
    /// How many there are, unless they come through a pipe.
    total: Option<u64>,
}

impl Inputs {
    /// A file is checked whole first, so that a bad line is found before anything has run.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = |total| {
            anyhow::Ok(Self { reader: Box::new(BufReader::new(text::open(path)?)), path: path.into(), line: 0, total })
        };
        let is_file = !text::is_stdin(path) && path.is_file();
        open(is_file.then(|| open(None)?.try_fold(0, |count, input| input.map(|_| count + 1))).transpose()?)
    }

    fn read(&mut self) -> anyhow::Result<Option<Json>> {
        loop {
            self.line += 1;
            let place = format!("{}:{}", text::name(&self.path), self.line);
            let mut bytes = Vec::new();
            let mut bounded = self.reader.by_ref().take(limits::VALUE_BYTES as u64 + 3);
            if bounded.read_until(b'\n', &mut bytes).with_context(|| format!("cannot read {place}"))? == 0 {
                return Ok(None);
            }
            ensure!(bounded.limit() > 0, "{place}: the line is over the limit of {} MiB", limits::VALUE_BYTES >> 20);
            let line = text::decode(bytes, &self.path, self.line)?;
            // Files that were joined end to end have a byte order mark in the middle.
            let line = line.trim_end().trim_start_matches('\u{feff}');
            if !line.is_empty() {
                let explain = |error: anyhow::Error| error.to_string().replace("at line 1 column", "at column");
                let hint = "each line holds one whole JSON value, and text needs double quotes";
                return input::json(line).map(Some).map_err(|e| anyhow::anyhow!("{place}: {}; {hint}", explain(e)));
            }
        }
    }
}

impl Iterator for Inputs {
    type Item = anyhow::Result<Json>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Runs `template` on each input. The Runs are named after it and numbered from 1, so the same name resumes them.
pub async fn run(
    session: Arc<Session>,
    template: Run,
    inputs: Inputs,
    concurrency: usize,
    quiet: bool,
) -> anyhow::Result<Exit> {
    let (name, total) = (template.name_any(), inputs.total);
    if input::name(&format!("{name}-{}", u32::MAX)).is_err() {
        return Err(refusal("the name of a batch must leave room for a number"));
    }
    let bar = match total {
        Some(_) => progress::bar("{wide_bar} {pos}/{len} · {eta} left{msg}", total, quiet),
        None => progress::bar("{spinner} {pos} Runs · {elapsed}{msg}", None, quiet),
    };
    let _signals = session.drain_on_signal(&bar, &name)?;
    let (started, mut in_order) = mpsc::channel(concurrency + AHEAD);
    let starter = tokio::spawn(start(session.clone(), template, inputs, concurrency, started, bar.clone()));

    let (mut tally, mut error, mut is_read) = (Tally::default(), None, true);
    while let Some(task) = in_order.recv().await {
        let line = task.await?.and_then(|run| Ok((run.phase(), serde_json::to_string(&run)? + "\n")));
        match line {
            // Printing stops at the first Run without a result, so that line N is always the result of input N.
            _ if error.is_some() || tally.unfinished => {}
            Ok((RunPhase::Pending | RunPhase::Running, _)) => tally.unfinished = true,
            Ok((phase, line)) => {
                tally.count(phase);
                if tally.failed > 0 {
                    bar.set_message(format!(" · {} failed", tally.failed));
                }
                match print(&bar, &line) {
                    Ok(still) => is_read &= still,
                    Err(cause) => error = Some(cause.into()),
                }
            }
            Err(cause) => error = Some(cause),
        }
        if error.is_some() || !is_read {
            session.drain();
        }
    }
    let (complete, unreadable) = starter.await?.map_or_else(|cause| (false, Some(refusal(cause))), |all| (all, None));
    bar.finish_and_clear();
    let error = error.or(unreadable);
    if error.is_some() || tally.unfinished || !complete {
        if error.is_none() || tally.printed() > 0 {
            terminal::say(&format!("{}, and then it stopped. {}", tally.summary(&name), Session::resuming(&name)));
        }
        return error.map_or(Ok(Exit::Interrupted), Err);
    }
    if !quiet || tally.printed() == 0 || tally.exit() != Exit::Success {
        terminal::say(&format!("{}.", tally.summary(&name)));
    }
    Ok(tally.exit())
}

fn print(bar: &indicatif::ProgressBar, line: &str) -> std::io::Result<bool> {
    // Hiding the bar redraws it, which is only worth the time if both share the screen.
    match std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        true => bar.suspend(|| terminal::print(line)),
        false => tokio::task::block_in_place(|| terminal::print(line)),
    }
}

/// Starts the Runs in order, and gives whether it started them all.
async fn start(
    session: Arc<Session>,
    template: Run,
    inputs: Inputs,
    concurrency: usize,
    started: mpsc::Sender<JoinHandle<anyhow::Result<Run>>>,
    bar: indicatif::ProgressBar,
) -> anyhow::Result<bool> {
    // Reading a pipe blocks, and must not keep a signal from ending the batch.
    let (sender, mut values) = mpsc::channel(16);
    std::thread::spawn(move || inputs.into_iter().try_for_each(|input| sender.blocking_send(input).ok()));
    let slots = Arc::new(Semaphore::new(concurrency));
    for number in 1_u64.. {
        let ready = async {
            let Some(input) = values.recv().await.transpose()? else { return Ok(None) };
            anyhow::Ok(Some((input, started.reserve().await?, slots.clone().acquire_owned().await?)))
        };
        let Some(ready) = session.draining().run_until_cancelled(ready).await else { return Ok(false) };
        let Some((input, place, slot)) = ready? else { break };
        let mut run = template.clone();
        run.metadata.name = Some(format!("{}-{number}", template.name_any()));
        run.spec.input = Some(input);
        let (session, bar) = (session.clone(), bar.clone());
        place.send(tokio::spawn(async move {
            let result = session.run(run, &|_| {}).await;
            if result.is_err() {
                session.drain();
            }
            bar.inc(1);
            drop(slot);
            result
        }));
    }
    Ok(true)
}

#[derive(Default)]
struct Tally {
    succeeded: usize,
    failed: usize,
    waiting: usize,
    unfinished: bool,
}

impl Tally {
    fn count(&mut self, phase: RunPhase) {
        *match phase {
            RunPhase::Succeeded => &mut self.succeeded,
            RunPhase::Waiting => &mut self.waiting,
            _ => &mut self.failed,
        } += 1;
    }

    fn printed(&self) -> usize {
        self.succeeded + self.failed + self.waiting
    }

    fn summary(&self, name: &str) -> String {
        let waiting = if self.waiting > 0 { format!(", {} waiting", self.waiting) } else { String::new() };
        format!("Batch {name}: {} succeeded, {} failed{waiting}", self.succeeded, self.failed)
    }

    fn exit(&self) -> Exit {
        match self {
            Self { failed: 1.., .. } => Exit::Failed,
            Self { waiting: 1.., .. } => Exit::Waiting,
            _ => Exit::Success,
        }
    }
}
