//! Takes from this process all that a worker does not need.
//!
//! The interpreter itself offers no files, network or environment. This is for the day that it has a bug. Every step
//! only gives something up, so none needs a privilege.

use std::io;

use super::limits::MAX_MEMORY;

pub fn confine() -> Result<(), String> {
    // The interpreter's hash maps are seeded once. In a static binary that reads /dev/urandom, which is about to go.
    ahash::RandomState::new();
    close_inherited_files();
    #[cfg(target_os = "linux")]
    linux::hide().map_err(|error| format!("landlock: {error}"))?;
    for resource in [libc::RLIMIT_CORE, libc::RLIMIT_FSIZE, libc::RLIMIT_NPROC, libc::RLIMIT_NOFILE] {
        // SAFETY: the pointer is valid.
        if unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) } != 0 {
            return Err(format!("setrlimit: {}", io::Error::last_os_error()));
        }
    }
    // This only backs the allocator's cap up. It fails where the limit is lower already, and on macOS.
    let address_space = 2 * MAX_MEMORY as libc::rlim_t;
    // SAFETY: the pointer is valid.
    unsafe { libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: address_space, rlim_max: address_space }) };
    #[cfg(target_os = "linux")]
    linux::filter_system_calls().map_err(|error| format!("seccomp: {error}"))?;
    Ok(())
}

/// Rust opens files with close-on-exec, but C libraries and the parent's own parent may not.
fn close_inherited_files() {
    let listed = ["/proc/self/fd", "/dev/fd"].into_iter().find_map(|folder| std::fs::read_dir(folder).ok());
    let open: Vec<i32> = match listed {
        Some(entries) => entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect(),
        None => (0..1 << 16).collect(),
    };
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::BTreeMap;

    use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetError, Scope};
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };

    /// Talk on the open socket, allocate, seed hash maps, keep time and end.
    const ALLOWED: [libc::c_long; 19] = [
        libc::SYS_read,
        libc::SYS_write,
        libc::SYS_recvfrom,
        libc::SYS_sendto,
        libc::SYS_brk,
        libc::SYS_madvise,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_futex,
        libc::SYS_getrandom,
        libc::SYS_clock_gettime,
        libc::SYS_setitimer,
        libc::SYS_restart_syscall,
        libc::SYS_rt_sigprocmask,
        libc::SYS_rt_sigreturn,
        libc::SYS_sigaltstack,
        libc::SYS_close,
        libc::SYS_exit,
        libc::SYS_exit_group,
    ];

    /// Hides files, the network and other processes where the kernel has Landlock, and this process from core dumps.
    pub fn hide() -> Result<(), RulesetError> {
        // When memory runs out, the kernel should end a worker before its executor.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        // SAFETY: this option takes only integers.
        unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0) };
        let abi = ABI::V6;
        let ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
        ruleset.handle_access(AccessNet::from_all(abi))?.scope(Scope::from_all(abi))?.create()?.restrict_self()?;
        Ok(())
    }

    /// Sets `no_new_privs`, and makes every other system call of this thread fail.
    pub fn filter_system_calls() -> Result<(), seccompiler::Error> {
        let executable = SeccompCmpOp::MaskedEq(libc::PROT_EXEC as u64);
        let data_only = SeccompRule::new(vec![SeccompCondition::new(2, SeccompCmpArgLen::Dword, executable, 0)?])?;
        let mut rules: BTreeMap<_, _> = ALLOWED.into_iter().map(|call| (call, Vec::new())).collect();
        rules.extend([libc::SYS_mmap, libc::SYS_mprotect].map(|call| (call, vec![data_only.clone()])));
        // An error, not a kill: C libraries probe for files and features, each version differently, and do without.
        let otherwise = SeccompAction::Errno(libc::EPERM as u32);
        let filter = SeccompFilter::new(rules, otherwise, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
    }

    #[cfg(test)]
    mod tests {
        use std::io;
        use std::os::unix::net::UnixStream;

        /// Tries what a worker must not do, on this test's own file and process, and gives each error number.
        fn attempts(file: &std::path::Path, process: libc::pid_t) -> [Option<i32>; 5] {
            let checked = |result: isize| if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) };
            let mut bytes = [1_u8, 0];
            let [from, to] = bytes.each_mut().map(|byte| libc::iovec { iov_base: (&raw mut *byte).cast(), iov_len: 1 });
            let (code, private) = (libc::PROT_READ | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            // SAFETY: the pointers are valid, signal 0 is never delivered, and the new page is never used.
            let results = unsafe {
                [
                    std::fs::File::open(file).map(drop),
                    UnixStream::pair().map(drop),
                    checked(libc::kill(process, 0) as isize),
                    checked(libc::process_vm_readv(process, &to, 1, &from, 1, 0)),
                    checked(libc::mmap(std::ptr::null_mut(), 4096, code, private, -1, 0) as isize),
                ]
            };
            results.map(|result| result.err()?.raw_os_error())
        }

        #[test]
        fn under_the_filter_there_are_no_files_sockets_other_processes_or_new_code() {
            let (file, process) = (tempfile::NamedTempFile::new().unwrap(), std::process::id() as libc::pid_t);
            assert_eq!(attempts(file.path(), process)[..3], [None; 3]);
            let filtered = std::thread::scope(|scope| {
                let thread = scope.spawn(|| {
                    super::filter_system_calls().unwrap();
                    attempts(file.path(), process)
                });
                thread.join().unwrap()
            });
            assert_eq!(filtered, [Some(libc::EPERM); 5]);
        }
    }
}
