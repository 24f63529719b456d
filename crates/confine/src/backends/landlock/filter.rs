//! What this backend adds to the common seccomp filter: one table for each verdict, with reasons.

use std::ffi::c_long;

use seccompiler::BpfProgram;

use super::metadata::SYS_FCHMODAT2;
use super::network::SocketAccess;
use super::processes::{SCHEDULING_CALLS, SIGNALLING_CALLS};
use crate::Error;
use crate::landlock_abi::LandlockAbi;
use crate::linux::bpf::{self, Pattern, Verdict};
use crate::linux::seccomp;

// These calls have the same number on every architecture.
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;

const F_SETOWN_EX: i32 = 15;
const FIOSETOWN: i32 = 0x8901;
const SIOCSPGRP: i32 = 0x8902;
const IOPRIO_WHO_PROCESS: i32 = 1;

/// These change a file's flags or contents through a descriptor that is open only for reading.
const FILE_CHANGING_IOCTLS: [u32; 6] = [
    0x4008_6602, // FS_IOC_SETFLAGS
    0x4004_6602, // FS_IOC32_SETFLAGS
    0x401c_5820, // FS_IOC_FSSETXATTR
    0x4008_7602, // FS_IOC_SETVERSION
    0x4080_6685, // FS_IOC_ENABLE_VERITY
    0x800c_6613, // FS_IOC_SET_ENCRYPTION_POLICY
];

/// The level and name of each socket option that chooses a packet's route, whatever its destination.
const ROUTING_OPTIONS: [(i32, i32); 6] = [
    (libc::IPPROTO_IP, libc::IP_OPTIONS),
    (libc::IPPROTO_IPV6, libc::IPV6_RTHDR),
    (libc::IPPROTO_IPV6, libc::IPV6_2292RTHDR),
    (libc::IPPROTO_IPV6, libc::IPV6_2292PKTOPTIONS),
    (libc::SOL_SOCKET, libc::SO_BINDTODEVICE),
    (libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX),
];

/// The whole filter. The first table that matches a call decides.
pub(super) fn compile(abi: LandlockAbi, socket_access: SocketAccess) -> Result<BpfProgram, Error> {
    let mut program = seccomp::base_filter()?;
    bpf::append_table(&mut program, denied(abi), Verdict::Fail(libc::EPERM))?;
    bpf::append_table(&mut program, absent(abi), Verdict::Fail(libc::ENOSYS))?;
    bpf::append_table(&mut program, unsupported(), Verdict::Fail(libc::EOPNOTSUPP))?;
    bpf::append_table(&mut program, ignored(), Verdict::Ignore)?;
    bpf::append_table(&mut program, supervised(abi, socket_access), Verdict::Supervise)?;
    Ok(program)
}

/// These fail with `EPERM`.
fn denied(abi: LandlockAbi) -> Vec<Pattern> {
    let mut patterns = seccomp::supervisor_bypasses();
    patterns.extend(denied_networking());
    for request in FILE_CHANGING_IOCTLS {
        patterns.push(ioctl(request.cast_signed()));
    }

    // With any other target, these would reach every process of the user, or of a group.
    patterns.push(Pattern::call(libc::SYS_setpriority).arg_is_not(0, libc::PRIO_PROCESS as i32));
    patterns.push(Pattern::call(libc::SYS_ioprio_set).arg_is_not(0, IOPRIO_WHO_PROCESS));

    if !abi.scopes_signals() {
        // These name, in memory, a process to be signalled.
        patterns.push(Pattern::call(libc::SYS_fcntl).arg_is(1, F_SETOWN_EX));
        patterns.push(ioctl(FIOSETOWN));
        patterns.push(ioctl(SIOCSPGRP));
    }

    if !abi.restricts_truncation() {
        // An open that is not for writing truncates all the same.
        let mask = (libc::O_TRUNC | libc::O_ACCMODE).cast_unsigned();
        for access_mode in [libc::O_RDONLY, libc::O_ACCMODE] {
            let flags = access_mode | libc::O_TRUNC;
            patterns.push(Pattern::call(libc::SYS_openat).masked_arg_is(2, mask, flags));
            #[cfg(target_arch = "x86_64")]
            patterns.push(Pattern::call(libc::SYS_open).masked_arg_is(1, mask, flags));
        }
    }
    patterns
}

/// The ways to reach a peer without a `connect` that the supervisor can check.
fn denied_networking() -> Vec<Pattern> {
    let socket = |family| Pattern::call(libc::SYS_socket).arg_is(0, family);
    let mut patterns = Vec::new();

    // Only TCP is allowed, whose every peer is named in a `connect`. A datagram names its own.
    for family in [libc::AF_INET, libc::AF_INET6] {
        // A stream's type is 1, so any other has one of the higher bits, or is 0, which is invalid.
        for type_bit in [2, 4, 8] {
            patterns.push(socket(family).arg_has(1, type_bit));
        }
        // Protocol 0 is the default, which for a stream is TCP.
        patterns.push(socket(family).arg_is_not(2, 0).arg_is_not(2, libc::IPPROTO_TCP));
    }

    // Programs list the interfaces with NETLINK_ROUTE. Other protocols reach the host's daemons.
    patterns.push(socket(libc::AF_NETLINK).arg_is_not(2, libc::NETLINK_ROUTE));

    // TCP Fast Open connects without `connect`.
    patterns.push(Pattern::call(libc::SYS_sendto).arg_has(3, libc::MSG_FASTOPEN));
    patterns.push(Pattern::call(libc::SYS_sendmsg).arg_has(2, libc::MSG_FASTOPEN));
    patterns.push(Pattern::call(libc::SYS_sendmmsg).arg_has(3, libc::MSG_FASTOPEN));

    for (level, name) in ROUTING_OPTIONS {
        patterns.push(set_socket_option(level, name));
    }
    patterns
}

/// These fail with `ENOSYS`, so that programs do without, or fall back to calls that can be checked.
fn absent(abi: LandlockAbi) -> Vec<Pattern> {
    let mut calls = vec![
        // The host's programs share these objects, and their ids can be guessed.
        libc::SYS_shmget,
        libc::SYS_shmat,
        libc::SYS_shmctl,
        libc::SYS_semget,
        libc::SYS_semop,
        libc::SYS_semtimedop,
        libc::SYS_semctl,
        libc::SYS_msgget,
        libc::SYS_msgsnd,
        libc::SYS_msgrcv,
        libc::SYS_msgctl,
        libc::SYS_mq_open,
        libc::SYS_mq_unlink,
        // Each of these has an older equivalent that is checked.
        SYS_SETXATTRAT,
        SYS_REMOVEXATTRAT,
        SYS_FILE_SETATTR,
    ];
    // `utimensat` does the work of these, and is checked.
    #[cfg(target_arch = "x86_64")]
    calls.extend([libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat]);
    if !abi.scopes_signals() {
        // A descriptor can be swapped after it has been checked.
        calls.extend([libc::SYS_pidfd_open, libc::SYS_pidfd_send_signal]);
    }
    if !abi.restricts_truncation() {
        // Its flags are in memory, where the filter cannot look for O_TRUNC.
        calls.push(libc::SYS_openat2);
    }
    Pattern::calls(&calls)
}

/// These fail with `EOPNOTSUPP`. An extended attribute can hold an access control list, which is as
/// good as a mode. Programs that copy attributes do without.
fn unsupported() -> Vec<Pattern> {
    Pattern::calls(&[
        libc::SYS_setxattr,
        libc::SYS_lsetxattr,
        libc::SYS_fsetxattr,
        libc::SYS_removexattr,
        libc::SYS_lremovexattr,
        libc::SYS_fremovexattr,
    ])
}

/// These succeed, and do nothing.
fn ignored() -> Vec<Pattern> {
    vec![
        // It would keep the supervisor from reading the process's calls.
        Pattern::call(libc::SYS_prctl).arg_is(0, libc::PR_SET_DUMPABLE),
        // It would let a listener share the port of one on the host.
        set_socket_option(libc::SOL_SOCKET, libc::SO_REUSEPORT),
    ]
}

/// These wait for the supervisor.
fn supervised(abi: LandlockAbi, socket_access: SocketAccess) -> Vec<Pattern> {
    // `network` handles these.
    let mut patterns = Pattern::calls(&[libc::SYS_connect, libc::SYS_listen]);
    if socket_access == SocketAccess::Create {
        patterns.extend(Pattern::calls(&[libc::SYS_socket, libc::SYS_bind]));
    }

    // `supervisor` handles these itself.
    patterns.push(seccomp::datagram_socket_pair());
    patterns.push(ioctl(libc::TIOCGPTPEER as i32));

    // `metadata` handles these.
    patterns.extend(Pattern::calls(&[
        libc::SYS_utimensat,
        libc::SYS_fchmod,
        libc::SYS_fchmodat,
        SYS_FCHMODAT2,
        libc::SYS_fchown,
        libc::SYS_fchownat,
    ]));
    #[cfg(target_arch = "x86_64")]
    patterns.extend(Pattern::calls(&[libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown]));
    if !abi.restricts_truncation() {
        patterns.push(Pattern::call(libc::SYS_truncate));
    }

    // `processes` handles these.
    for call in SCHEDULING_CALLS {
        // Process 0 is the calling one, which needs no check.
        patterns.push(Pattern::call(call.syscall).arg_is_not(call.target_argument, 0));
    }
    if !abi.scopes_signals() {
        for call in SIGNALLING_CALLS {
            patterns.push(Pattern::call(call.syscall));
        }
        patterns.push(Pattern::call(libc::SYS_fcntl).arg_is(1, libc::F_SETOWN));
    }
    patterns
}

fn ioctl(request: i32) -> Pattern {
    Pattern::call(libc::SYS_ioctl).arg_is(1, request)
}

fn set_socket_option(level: i32, name: i32) -> Pattern {
    Pattern::call(libc::SYS_setsockopt).arg_is(1, level).arg_is(2, name)
}
