//! What this backend adds to the common seccomp filter: one table for each verdict, with reasons.

use std::ffi::c_long;

use seccompiler::BpfProgram;

use super::network::SocketAccess;
use super::processes::{SCHEDULING_CALLS, SIGNALLING_CALLS};
use super::shared_memory;
use crate::landlock_abi::LandlockAbi;
use crate::linux::bpf::{self, Pattern, Verdict};
use crate::linux::metadata_calls::SYS_FCHMODAT2;
use crate::linux::notification::SOCKET_TYPE_MASK;
use crate::linux::seccomp;
use crate::{Error, Policy};

// These calls have the same number on every architecture.
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;

const SO_ZEROCOPY: i32 = 60;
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
const ROUTING_OPTIONS: [(i32, i32); 8] = [
    // With a source on another machine, the kernel's answer goes there, and quotes the packet.
    (libc::IPPROTO_IP, libc::IP_FREEBIND),
    (libc::IPPROTO_IPV6, libc::IPV6_FREEBIND),
    (libc::IPPROTO_IP, libc::IP_OPTIONS),
    (libc::IPPROTO_IPV6, libc::IPV6_RTHDR),
    (libc::IPPROTO_IPV6, libc::IPV6_2292RTHDR),
    (libc::IPPROTO_IPV6, libc::IPV6_2292PKTOPTIONS),
    (libc::SOL_SOCKET, libc::SO_BINDTODEVICE),
    (libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX),
];

/// The socket options that make a datagram socket send packets of its own accord, hold one back, or
/// hand its packets to another part of the kernel.
const DATAGRAM_OPTIONS: [(i32, i32); 11] = [
    (libc::IPPROTO_IP, libc::IP_ADD_MEMBERSHIP),
    (libc::IPPROTO_IP, libc::IP_ADD_SOURCE_MEMBERSHIP),
    (libc::IPPROTO_IP, libc::MCAST_JOIN_GROUP),
    (libc::IPPROTO_IP, libc::MCAST_JOIN_SOURCE_GROUP),
    (libc::IPPROTO_IPV6, libc::IPV6_ADD_MEMBERSHIP),
    (libc::IPPROTO_IPV6, libc::IPV6_JOIN_ANYCAST),
    (libc::IPPROTO_IPV6, libc::MCAST_JOIN_GROUP),
    (libc::IPPROTO_IPV6, libc::MCAST_JOIN_SOURCE_GROUP),
    // It turns an IPv6 socket into an IPv4 one.
    (libc::IPPROTO_IPV6, libc::IPV6_ADDRFORM),
    (libc::IPPROTO_UDP, libc::UDP_CORK),
    (libc::IPPROTO_UDP, libc::UDP_ENCAP),
];

/// The whole filter. The first table that matches a call decides.
pub(super) fn compile(
    policy: &Policy,
    abi: LandlockAbi,
    socket_access: SocketAccess,
) -> Result<BpfProgram, Error> {
    let mut program = seccomp::base_filter(policy)?;
    bpf::append_table(&mut program, denied(abi, socket_access), Verdict::Fail(libc::EPERM))?;
    bpf::append_table(&mut program, absent(abi), Verdict::Fail(libc::ENOSYS))?;
    bpf::append_table(&mut program, unsupported(), Verdict::Fail(libc::EOPNOTSUPP))?;
    bpf::append_table(&mut program, ignored(), Verdict::Ignore)?;
    bpf::append_table(&mut program, supervised(abi, socket_access), Verdict::Supervise)?;
    Ok(program)
}

/// These fail with `EPERM`.
fn denied(abi: LandlockAbi, socket_access: SocketAccess) -> Vec<Pattern> {
    let mut patterns = seccomp::supervisor_bypasses();
    patterns.extend(denied_networking());
    if socket_access == SocketAccess::Create {
        patterns.push(seccomp::unix_datagram_socket());
        patterns.extend(ip_datagram_sockets());
    }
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

/// The ways to reach a peer without a call that the supervisor can check.
fn denied_networking() -> Vec<Pattern> {
    let socket = |family| Pattern::call(libc::SYS_socket).arg_is(0, family);
    let mut patterns = Vec::new();

    // Only TCP, UDP and the echo requests of `ping` are allowed.
    for (family, icmp) in
        [(libc::AF_INET, libc::IPPROTO_ICMP), (libc::AF_INET6, libc::IPPROTO_ICMPV6)]
    {
        // A stream's type is 1 and a datagram's 2. Any other has both bits or a higher one.
        for type_bits in [3, 4, 8] {
            patterns.push(socket(family).arg_has(1, type_bits));
        }
        // Protocol 0 is the type's default.
        let not_default = socket(family).arg_is_not(2, 0).arg_is_not(2, libc::IPPROTO_TCP);
        patterns.push(not_default.arg_is_not(2, libc::IPPROTO_UDP).arg_is_not(2, icmp));
    }

    // Programs list the interfaces with NETLINK_ROUTE. Other protocols reach the host's daemons.
    patterns.push(socket(libc::AF_NETLINK).arg_is_not(2, libc::NETLINK_ROUTE));

    // TCP Fast Open connects without `connect`.
    patterns.push(Pattern::call(libc::SYS_sendto).arg_has(3, libc::MSG_FASTOPEN));
    patterns.push(Pattern::call(libc::SYS_sendmsg).arg_has(2, libc::MSG_FASTOPEN));
    patterns.push(Pattern::call(libc::SYS_sendmmsg).arg_has(3, libc::MSG_FASTOPEN));

    for (level, name) in ROUTING_OPTIONS.into_iter().chain(DATAGRAM_OPTIONS) {
        patterns.push(set_socket_option(level, name));
    }
    patterns
}

fn ip_datagram_sockets() -> [Pattern; 2] {
    [libc::AF_INET, libc::AF_INET6].map(|family| {
        let socket = Pattern::call(libc::SYS_socket).arg_is(0, family);
        socket.masked_arg_is(1, SOCKET_TYPE_MASK, libc::SOCK_DGRAM)
    })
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

/// These fail with `EOPNOTSUPP`, so that programs do without.
fn unsupported() -> Vec<Pattern> {
    // The supervisor sends from a copy, so the kernel would never say that a buffer is free again.
    vec![set_socket_option(libc::SOL_SOCKET, SO_ZEROCOPY)]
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
    let mut patterns = Pattern::calls(&[libc::SYS_connect, libc::SYS_listen, libc::SYS_bind]);
    match socket_access {
        SocketAccess::Create => patterns.push(Pattern::call(libc::SYS_socket)),
        SocketAccess::Copy => patterns.extend(datagram_calls()),
    }
    patterns.extend(shared_memory::supervised_calls());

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
        // An extended attribute can hold an access control list, which is as good as a mode.
        libc::SYS_setxattr,
        libc::SYS_lsetxattr,
        libc::SYS_fsetxattr,
        libc::SYS_removexattr,
        libc::SYS_lremovexattr,
        libc::SYS_fremovexattr,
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

/// What the supervisor must see where the sandbox may have datagram sockets.
fn datagram_calls() -> Vec<Pattern> {
    let mut patterns = Pattern::calls(&[libc::SYS_sendmsg, libc::SYS_sendmmsg]);
    // `send` is `sendto` with an address of length 0.
    patterns.push(Pattern::call(libc::SYS_sendto).arg_is_not(5, 0));
    patterns.extend(ip_datagram_sockets());

    let sharing = (libc::CLONE_FILES | libc::CLONE_THREAD).cast_unsigned();
    patterns.push(Pattern::call(libc::SYS_clone).masked_arg_is(0, sharing, libc::CLONE_FILES));
    patterns
}

fn ioctl(request: i32) -> Pattern {
    Pattern::call(libc::SYS_ioctl).arg_is(1, request)
}

fn set_socket_option(level: i32, name: i32) -> Pattern {
    Pattern::call(libc::SYS_setsockopt).arg_is(1, level).arg_is(2, name)
}
