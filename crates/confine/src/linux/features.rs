//! Finds out what this kernel, and any container around us, allows.

use std::os::fd::AsRawFd;

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use rustix::thread::SecureComputingMode;

use super::{procfs, sys};

/// From this [`ptrace_scope`], tracing even one's own child needs `CAP_SYS_PTRACE`.
pub(crate) const PTRACE_NEEDS_CAPABILITY: u8 = 2;
/// At this [`ptrace_scope`], nobody may trace anything.
pub(crate) const PTRACE_FORBIDDEN: u8 = 3;

/// How far Yama restricts tracing, from 0 to 3. It is 0 on a kernel without Yama.
pub(crate) fn ptrace_scope() -> u8 {
    procfs::sysctl("kernel.yama.ptrace_scope").and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Whether a process may copy another's descriptors. Docker's default profile forbids it.
pub(crate) fn can_copy_descriptors() -> bool {
    let Ok(this_process) = pidfd_open(getpid(), PidfdFlags::empty()) else { return false };
    pidfd_getfd(&this_process, this_process.as_raw_fd(), PidfdGetfdFlags::empty()).is_ok()
}

/// Whether a sandbox can be given a seccomp supervisor. That needs Linux 5.19, and no supervisor
/// above us, such as WSL2 and some container managers have.
pub(crate) fn can_install_supervisor() -> bool {
    if !sys::has_notifying_filters() {
        return false;
    }
    if rustix::thread::secure_computing_mode() == Ok(SecureComputingMode::Disabled) {
        return true;
    }
    // We are under a filter, and only a trial shows whether it has a supervisor. The trial has a
    // thread of its own, because a filter stays with the thread that installs it.
    let Ok(trial) = std::thread::Builder::new().spawn(install_trial_filter) else { return false };
    matches!(trial.join(), Ok(Ok(())))
}

fn install_trial_filter() -> rustix::io::Result<()> {
    let code = (libc::BPF_RET | libc::BPF_K) as u16;
    let allow_all = seccompiler::sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
    rustix::thread::set_no_new_privs(true)?;
    sys::install_notifying_filter(&[allow_all])?;
    Ok(())
}
