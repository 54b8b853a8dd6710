//! Expressions in real worker processes.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use weir::script::{Expression, Scope, Workers};

const ENDLESS: &str = "sum(1 for a in range(10**6) for b in range(10**6) if b < 0)";

fn workers() -> Workers {
    Workers::new(env!("CARGO_BIN_EXE_weir").into())
}

fn scope(input: Value) -> Scope {
    Scope { input: Arc::new(input), ..Scope::default() }
}

async fn evaluate(workers: &Workers, source: &str, input: Value) -> Result<Value, String> {
    let value = workers.evaluate(&Expression::compile(source).unwrap(), &scope(input)).await;
    value.map(Arc::unwrap_or_clone).map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_loop_of_expressions_counts_up() {
    let workers = workers();
    workers.warm();
    let [more, bump] = ["state.count < 1000", "state['count'] + 1"].map(|source| Expression::compile(source).unwrap());
    let mut scope = Scope { state: Arc::new([("count".into(), Arc::new(json!(0)))].into()), ..Scope::default() };
    while workers.test(&more, &scope).await.unwrap() {
        let count = workers.evaluate(&bump, &scope).await.unwrap();
        Arc::make_mut(&mut scope.state).insert("count".into(), count);
    }
    assert_eq!(*scope.state["count"], 1000);
}

#[tokio::test]
async fn a_test_follows_pythons_rules_and_an_error_is_never_false() {
    let (workers, scope) = (workers(), scope(json!("a1")));
    let test = async |source| workers.test(&Expression::compile(source).unwrap(), &scope).await;
    for (source, truth) in [("[]", false), ("'false'", true), ("re.search('[0-9]', input)", true), ("range(0)", false)]
    {
        assert_eq!(test(source).await, Ok(truth), "{source}");
    }
    assert!(test("state['score'] > 1").await.unwrap_err().to_string().contains("`state.score` does not exist"));
}

#[tokio::test]
async fn endless_and_huge_expressions_fail_alone() {
    let workers = workers();
    let cases = [
        (ENDLESS, "longer than its limit of 2s"),
        ("len([str(i) * 10**6 for i in range(10**6)])", "more memory than its limit of 256 MiB"),
        ("'x' * 10**10", "more memory"),
        ("functools.reduce(lambda a, _: [a, a], range(40), 'x' * 10**6)", "more memory"),
        ("'x' * (64 * 2**20 + 1)", "larger than 64 MiB"),
        ("(f := lambda: f())()", "RecursionError"),
    ];
    for (source, expected) in cases {
        let message = evaluate(&workers, source, json!(0)).await.map(drop).unwrap_err();
        assert!(message.contains(expected), "{source}: {message}");
        assert_eq!(evaluate(&workers, "len([str(i) for i in range(2)])", json!(0)).await, Ok(json!(2)));
    }
}

#[tokio::test]
async fn an_endless_expression_holds_up_no_other_and_can_be_cancelled() {
    let workers = workers();
    // More often than there are workers, so that one which was never freed would be missed.
    for turn in 0..10 {
        tokio::select! {
            biased;
            result = evaluate(&workers, ENDLESS, json!(0)) => panic!("it ended first: {result:?}"),
            result = evaluate(&workers, "input", json!(turn)) => assert_eq!(result, Ok(json!(turn))),
        }
    }
}

#[tokio::test]
async fn a_cancelled_evaluation_never_answers_the_next() {
    let workers = workers();
    for turn in 0..10 {
        let slow = evaluate(&workers, "[sum(range(10**5)), len(input)]", json!("x".repeat(turn * 25_000)));
        let _ = tokio::time::timeout(Duration::from_millis(turn as u64), slow).await;
        assert_eq!(evaluate(&workers, "input", json!(turn)).await, Ok(json!(turn)));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_evaluations_each_get_their_own_answer() {
    let workers = workers();
    let tasks = (0..300).map(|number| {
        let workers = workers.clone();
        tokio::spawn(async move { evaluate(&workers, "input * 2", json!(number)).await })
    });
    for (number, result) in join_all(tasks).await.into_iter().enumerate() {
        assert_eq!(result.unwrap(), Ok(json!(number * 2)));
    }
}

#[tokio::test]
async fn nothing_is_left_for_the_next_evaluation() {
    let workers = workers();
    assert_eq!(evaluate(&workers, "(kept := input)", json!("secret")).await, Ok(json!("secret")));
    assert!(evaluate(&workers, "kept", json!(0)).await.unwrap_err().contains("not defined"));
    let collect = "(lambda seen=[]: seen.append(input) or seen)()";
    for input in ["first", "second"] {
        assert_eq!(evaluate(&workers, collect, json!(input)).await, Ok(json!([input])));
    }
}

#[tokio::test]
async fn a_value_of_64_mib_goes_there_and_back() {
    let text = evaluate(&workers(), "input.upper()", json!("x".repeat(64 << 20))).await.unwrap();
    assert!(text == "X".repeat(64 << 20));
}

#[tokio::test]
async fn a_program_that_cannot_start_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let message = evaluate(&Workers::new(folder.path().join("absent")), "1", json!(0)).await.unwrap_err();
    assert!(message.contains("cannot start") && message.contains("absent"), "{message}");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;

    use super::*;

    /// The last worker that this thread has started.
    fn worker() -> libc::pid_t {
        fs::read_to_string("/proc/thread-self/children").unwrap().split_whitespace().last().unwrap().parse().unwrap()
    }

    fn kill_worker() {
        // SAFETY: it takes only integers, and the process is this test's own child.
        assert_eq!(unsafe { libc::kill(worker(), libc::SIGKILL) }, 0);
    }

    #[tokio::test]
    async fn a_worker_is_confined_and_inherits_nothing() {
        let file = tempfile::tempfile().unwrap();
        // SAFETY: the descriptor is open. Clearing close-on-exec is what a careless library would do.
        unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&file), libc::F_SETFD, 0) };
        let workers = workers();
        evaluate(&workers, "1", json!(0)).await.unwrap();
        let about = |name: &str| format!("/proc/{}/{name}", worker());
        let status = fs::read_to_string(about("status")).unwrap();
        assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"), "{status}");
        match fs::read(about("environ")) {
            Ok(environment) => assert_eq!((environment.len(), fs::read_dir(about("fd")).unwrap().count()), (0, 3)),
            // Only root can look into a process that cannot be dumped.
            Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::PermissionDenied),
        }
    }

    #[tokio::test]
    async fn a_worker_that_is_killed_while_idle_fails_nothing() {
        let workers = workers();
        workers.warm();
        kill_worker();
        assert_eq!(evaluate(&workers, "1", json!(0)).await, Ok(json!(1)));
    }

    #[tokio::test]
    async fn a_worker_that_is_killed_at_work_fails_only_that() {
        let workers = workers();
        let (result, ()) = tokio::join!(biased; evaluate(&workers, ENDLESS, json!(0)), async { kill_worker() });
        assert!(result.unwrap_err().contains("SIGKILL"));
        assert_eq!(evaluate(&workers, "1", json!(0)).await, Ok(json!(1)));
    }
}
