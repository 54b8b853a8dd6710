use weir::script;

#[global_allocator]
static ALLOCATOR: script::Allocator = script::Allocator;

fn main() -> std::process::ExitCode {
    // A worker must confine itself before there is any thread, runtime or log.
    if std::env::args_os().nth(1).is_some_and(|argument| argument == script::WORKER_ARGUMENT) {
        return script::worker_main();
    }
    weir::cli::main()
}
