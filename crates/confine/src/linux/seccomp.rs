//! The seccomp rules that both backends use, as tables with a reason for each entry.

use std::ffi::c_long;

use seccompiler::{BpfProgram, sock_filter};

use super::bpf::{self, Pattern, Verdict};
use super::notification::SOCKET_TYPE_MASK;
use crate::{Error, Policy};

/// The highest system call that these tables were written against (`file_setattr`, Linux 6.17).
/// Later ones, and the whole x32 range, fail with `ENOSYS`.
const LAST_REVIEWED: u32 = 469;

/// `open_tree_attr`, which has this number on every architecture.
const SYS_OPEN_TREE_ATTR: c_long = 467;

/// These fail with `ENOSYS`, so that programs fall back to calls that can be checked.
const ABSENT: &[c_long] = &[
    // Its flags are behind a pointer, where a filter cannot see them.
    libc::SYS_clone3,
    // A ring opens sockets without passing the filter.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
];

/// These fail with `EPERM`.
const DENIED: &[c_long] = &[
    // The kernel's keyrings are the user's own, in every namespace.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // The kernel's log describes the host.
    libc::SYS_syslog,
    // Open to unprivileged users on some hosts, and favourites of kernel exploits.
    libc::SYS_bpf,
    libc::SYS_userfaultfd,
    // The rest need a capability that the sandbox lacks; denying them is defence in depth.
    libc::SYS_setns,
    libc::SYS_chroot,
    libc::SYS_pivot_root,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_move_mount,
    libc::SYS_open_tree,
    SYS_OPEN_TREE_ATTR,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_kexec_load,
];

/// The only families that a socket may have. The others either reach past a network namespace,
/// as vsock does, or are only attack surface.
const SOCKET_FAMILIES: &[i32] = &[libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

/// These type into a terminal.
const DENIED_IOCTLS: &[i32] = &[libc::TIOCSTI as i32, libc::TIOCLINUX as i32];

/// The filter that every sandbox has.
pub(crate) fn base_filter(policy: &Policy) -> Result<BpfProgram, Error> {
    let mut program = absent_calls_prelude();
    let mut denied = denied_calls();
    denied.extend(denied_profiling(policy));
    bpf::append_table(&mut program, denied, Verdict::Fail(libc::EPERM))?;
    Ok(program)
}

/// `perf_event_open` is a favourite of kernel exploits too. Where it is allowed, the kernel checks
/// that the process to be measured could be traced, which none outside the sandbox can.
fn denied_profiling(policy: &Policy) -> Vec<Pattern> {
    const EVERY_PROCESS: i32 = -1;
    const PERF_FLAG_PID_CGROUP: i32 = 4;

    let call = || Pattern::call(libc::SYS_perf_event_open);
    if !policy.allows_profiling {
        return vec![call()];
    }
    vec![call().arg_is(1, EVERY_PROCESS), call().arg_has(4, PERF_FLAG_PID_CGROUP)]
}

fn denied_calls() -> Vec<Pattern> {
    let mut patterns = Pattern::calls(DENIED);

    // A new user namespace would bring back capabilities. Every other kind needs one first.
    for syscall in [libc::SYS_clone, libc::SYS_unshare] {
        patterns.push(Pattern::call(syscall).arg_has(0, libc::CLONE_NEWUSER));
    }

    for syscall in [libc::SYS_socket, libc::SYS_socketpair] {
        let mut other_family = Pattern::call(syscall);
        for &family in SOCKET_FAMILIES {
            other_family = other_family.arg_is_not(0, family);
        }
        patterns.push(other_family);
    }

    for &request in DENIED_IOCTLS {
        patterns.push(Pattern::call(libc::SYS_ioctl).arg_is(1, request));
    }
    patterns
}

/// Fails the [`ABSENT`] calls, and all after [`LAST_REVIEWED`], with `ENOSYS`.
///
/// It is written by hand because seccompiler has no ranges. It only ever refuses a call, and
/// whatever it passes meets the architecture check next.
fn absent_calls_prelude() -> BpfProgram {
    let statement = |code: u32, k| sock_filter { code: code as u16, jt: 0, jf: 0, k };
    // The number of the call is the first field of `struct seccomp_data`.
    let mut program = vec![statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0)];

    let mut refuse_if = |comparison: u32, number: u32| {
        // If the comparison is false, this skips the instruction that refuses.
        program.push(sock_filter { jf: 1, ..statement(libc::BPF_JMP | comparison, number) });
        program.push(statement(libc::BPF_RET, Verdict::Fail(libc::ENOSYS).return_value()));
    };
    for &syscall in ABSENT {
        refuse_if(libc::BPF_JEQ, syscall as u32);
    }
    refuse_if(libc::BPF_JGT, LAST_REVIEWED);
    program
}

/// The calls that would get around a supervisor. Every filter that has one denies them.
pub(crate) fn supervisor_bypasses() -> Vec<Pattern> {
    vec![
        // These are datagram sockets by another name.
        unix_socket(libc::SYS_socket, libc::SOCK_RAW),
        unix_socket(libc::SYS_socketpair, libc::SOCK_RAW),
        // Once our supervisor had gone, one of the sandbox's own could answer in its place.
        Pattern::call(libc::SYS_seccomp).arg_has(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32),
    ]
}

/// A request for a Unix datagram socket. Each of its messages names a peer in memory, so a supervisor
/// must either send them all, or have this denied.
pub(crate) fn unix_datagram_socket() -> Pattern {
    unix_socket(libc::SYS_socket, libc::SOCK_DGRAM)
}

/// A request for a pair of Unix datagram sockets. The supervisor answers it with a
/// [`seqpacket_pair`](super::unix_sockets::seqpacket_pair).
pub(crate) fn datagram_socket_pair() -> Pattern {
    unix_socket(libc::SYS_socketpair, libc::SOCK_DGRAM)
}

fn unix_socket(syscall: c_long, socket_type: i32) -> Pattern {
    Pattern::call(syscall).arg_is(0, libc::AF_UNIX).masked_arg_is(1, SOCKET_TYPE_MASK, socket_type)
}
