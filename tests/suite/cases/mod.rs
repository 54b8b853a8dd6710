//! The acceptance cases in `tests/cases/`, each run from the outside: through `weir run`, and through `kubectl apply`.
//!
//! `WEIR_TEST_CASE=TEXT` keeps only the cases that have the text in their names.

mod case;
mod judge;
mod run;

use std::panic::AssertUnwindSafe;
use std::time::Instant;

use futures::FutureExt;
use futures::future::join_all;
use tokio::sync::Semaphore;

use self::case::Case;
use crate::support::{Mock, Reach, manifests, repository};

/// Gives each file of cases a test in `local` and one in `cluster`.
macro_rules! files {
    ($($file:ident),* $(,)?) => {
        const FILES: &[&str] = &[$(stringify!($file)),*];

        mod local {
            $(
                #[tokio::test(flavor = "multi_thread")]
                async fn $file() {
                    super::check_file(stringify!($file), super::Reach::Loopback).await;
                }
            )*
        }

        mod cluster {
            $(
                #[tokio::test(flavor = "multi_thread")]
                #[ignore = "needs a cluster"]
                async fn $file() {
                    super::check_file(stringify!($file), super::Reach::Pods).await;
                }
            )*
        }
    };
}

files!(agents, approvals, data, durable, graph, guards, http, models, protocols);

/// Cases in progress, over all files. Many more would starve those that count overlapping requests.
static SLOTS: Semaphore = Semaphore::const_new(5);

async fn check_file(file: &str, reach: Reach) {
    let only = std::env::var("WEIR_TEST_CASE").unwrap_or_default();
    let cases = Case::read(file);
    let checks = cases.iter().filter(|case| case.name.contains(&only)).map(async |case| {
        let _slot = SLOTS.acquire().await;
        let problems = AssertUnwindSafe(check(case, reach)).catch_unwind().await.unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            vec![message.unwrap_or("panicked").to_owned()]
        });
        (!problems.is_empty()).then(|| format!("FAIL {}\n     {}\n", case.name, problems.join("\n     ")))
    });
    let results = join_all(checks).await;
    let total = results.len();
    let failures: Vec<String> = results.into_iter().flatten().collect();
    assert!(failures.is_empty(), "{} of {total} cases in {file}.yaml failed:\n{}", failures.len(), failures.concat());
}

/// Runs a case, and says how it differed from what it expects.
async fn check(case: &Case, reach: Reach) -> Vec<String> {
    let began = Instant::now();
    let mock = Mock::start(reach, case.script()).await;
    let manifests = manifests(&case.documents(&mock));
    let ending = match reach {
        Reach::Loopback => run::locally(case, &manifests, &mock).await,
        Reach::Pods => run::in_cluster(case, &manifests, &mock).await,
    };
    judge::differences(&case.expect, &ending, &mock, began.elapsed())
}

#[test]
fn every_file_of_cases_is_listed_and_has_cases() {
    for entry in std::fs::read_dir(repository("tests/cases")).unwrap() {
        let path = entry.unwrap().path();
        let file = path.file_stem().unwrap().to_str().unwrap();
        assert!(FILES.contains(&file), "add `{file}` to `files!` in {}", file!());
        assert!(!Case::read(file).is_empty(), "{file}.yaml has no cases");
    }
}
