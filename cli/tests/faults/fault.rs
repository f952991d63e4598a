//! Faults that a child process brings on itself, between `fork` and `exec`.

// Only system calls can set limits and filters, and only in `pre_exec`.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    None,
    /// `mprotect` refuses `PROT_EXEC`, as under systemd's `MemoryDenyWriteExecute`.
    NoExecutableMemory,
    /// A write past this size of a file fails.
    FullAt(u64),
    /// A write past this size of a file kills the process, which cleans nothing up.
    KilledAt(u64),
    /// The disk proves full only when a file is flushed, as over NFS.
    FullAtFlush,
    /// The process is killed when all is written, and nothing renamed.
    KilledAtFlush,
}

/// Runs `vaterite` in `folder`.
pub fn run(fault: Fault, folder: &Path, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vaterite"));
    command.current_dir(folder).args(arguments);
    // SAFETY: the closure makes system calls only. It neither allocates nor locks.
    unsafe { command.pre_exec(move || bring_on(fault)) };
    command.output().unwrap()
}

fn bring_on(fault: Fault) -> io::Result<()> {
    let fail_with = |errno: i32| libc::SECCOMP_RET_ERRNO | errno as u32;
    limit(Limit::CoreDump, 0)?;
    match fault {
        Fault::None => Ok(()),
        Fault::NoExecutableMemory => filter(libc::SYS_mprotect, Some(libc::PROT_EXEC as u32), fail_with(libc::EACCES)),
        Fault::FullAt(bytes) => limit_files(bytes, libc::SIG_IGN),
        Fault::KilledAt(bytes) => limit_files(bytes, libc::SIG_DFL),
        Fault::FullAtFlush => filter(libc::SYS_fsync, None, fail_with(libc::ENOSPC)),
        Fault::KilledAtFlush => filter(libc::SYS_fsync, None, libc::SECCOMP_RET_KILL_PROCESS),
    }
}

enum Limit {
    CoreDump,
    FileSize,
}

fn limit(limit: Limit, bytes: u64) -> io::Result<()> {
    let resource = match limit {
        Limit::CoreDump => libc::RLIMIT_CORE,
        Limit::FileSize => libc::RLIMIT_FSIZE,
    };
    // SAFETY: the pointer is to a whole `rlimit`, which outlives the call.
    checked(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes }) })
}

fn limit_files(bytes: u64, disposition: libc::sighandler_t) -> io::Result<()> {
    // SAFETY: the disposition is to ignore the signal or the default, so no handler is installed.
    unsafe { libc::signal(libc::SIGXFSZ, disposition) };
    limit(Limit::FileSize, bytes)
}

/// Meets `call` with `action`: always, or if its third argument has one of `flags`.
fn filter(call: c_long, flags: Option<u32>, action: u32) -> io::Result<()> {
    // Offsets in `seccomp_data`.
    const NUMBER: u32 = 0;
    const THIRD_ARGUMENT: u32 = 32;
    let step = |code: u32, k, skip_if_false| sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, NUMBER, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, THIRD_ARGUMENT, 0),
        step(BPF_JMP | BPF_JSET | BPF_K, flags.unwrap_or(0), flags.is_some().into()),
        step(BPF_RET | BPF_K, action, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: this option takes four numbers, and no pointer.
    checked(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64) })?;
    // SAFETY: the program and its steps outlive the call, which copies them.
    checked(unsafe { libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &raw const program) })
}

fn checked(status: i32) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
