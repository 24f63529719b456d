//! Linux's own system calls that no safe library wraps. None of them allocates.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;

use rustix::io::{Errno, Result};
use rustix::mount::MountAttrFlags;
use rustix::net::SocketAddrAny;

use crate::process::sys::errno::check;

/// The flags of a filter that has a supervisor. With the second, only a fatal signal interrupts a
/// call that the supervisor has received. Otherwise the call would be restarted, and made twice.
const NOTIFYING_FILTER: libc::c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
const SYNC_WAKE_UP: libc::c_ulong = 1;
const SIOCUNIXFILE: libc::Ioctl = 0x89e0;
const LANDLOCK_CREATE_RULESET_VERSION: u32 = 1;

/// Sets `attributes` on one mount.
pub(crate) fn restrict_mount(mount: BorrowedFd<'_>, attributes: MountAttrFlags) -> Result<()> {
    mount_setattr(mount, attributes, MountAttrFlags::empty(), libc::AT_EMPTY_PATH)
}

/// Sets `attributes` on a mount, and on every mount beneath it.
pub(crate) fn restrict_mount_tree(mount: BorrowedFd<'_>, attributes: MountAttrFlags) -> Result<()> {
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    mount_setattr(mount, attributes, MountAttrFlags::empty(), flags)
}

/// Lets one mount be written again.
pub(crate) fn make_mount_writable(mount: BorrowedFd<'_>) -> Result<()> {
    let read_only = MountAttrFlags::MOUNT_ATTR_RDONLY;
    mount_setattr(mount, MountAttrFlags::empty(), read_only, libc::AT_EMPTY_PATH)
}

fn mount_setattr(
    mount: BorrowedFd<'_>,
    set: MountAttrFlags,
    clear: MountAttrFlags,
    flags: c_int,
) -> Result<()> {
    let change = libc::mount_attr {
        attr_set: set.bits().into(),
        attr_clr: clear.bits().into(),
        propagation: 0,
        userns_fd: 0,
    };
    let fd = mount.as_raw_fd();
    let size = size_of_val(&change);
    // SAFETY: the kernel reads one C string and `size` bytes of `change`; both outlive the call.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &raw const change, size)
    })?;
    Ok(())
}

/// Removes one capability from the bounding set. Fails with `EINVAL` past the last that exists.
pub(super) fn drop_bounding_capability(number: u32) -> Result<()> {
    let number = libc::c_ulong::from(number);
    // SAFETY: this prctl takes integers and touches no memory of ours.
    check(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, number, 0, 0, 0) })?;
    Ok(())
}

/// The highest Landlock ABI that the kernel offers, or 0.
pub(crate) fn landlock_version() -> u32 {
    let no_attributes = ptr::null::<u8>();
    let flags = LANDLOCK_CREATE_RULESET_VERSION;
    // SAFETY: with this flag, a null pointer and a size of zero, the kernel reads nothing.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, no_attributes, 0usize, flags) };
    version.try_into().unwrap_or(0)
}

/// Adds a rule to a Landlock ruleset, for the threads that are put under it later.
pub(crate) fn landlock_allow(
    ruleset: BorrowedFd<'_>,
    file: BorrowedFd<'_>,
    rights: u64,
) -> Result<()> {
    /// The kernel's `struct landlock_path_beneath_attr`.
    #[repr(C, packed)]
    struct PathBeneath {
        allowed_access: u64,
        parent_fd: c_int,
    }
    const RULE_PATH_BENEATH: c_int = 1;

    let rule = PathBeneath { allowed_access: rights, parent_fd: file.as_raw_fd() };
    let ruleset = ruleset.as_raw_fd();
    // SAFETY: the kernel reads one `PathBeneath`, which outlives the call.
    check(unsafe {
        libc::syscall(libc::SYS_landlock_add_rule, ruleset, RULE_PATH_BENEATH, &raw const rule, 0)
    })?;
    Ok(())
}

/// Puts this thread under a Landlock ruleset, for good.
pub(crate) fn landlock_restrict_self(ruleset: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: the call takes integers and touches no memory of ours.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })?;
    Ok(())
}

/// Installs a seccomp filter, and returns the listener at which its notifications arrive.
pub(crate) fn install_notifying_filter(filter: &[seccompiler::sock_filter]) -> Result<OwnedFd> {
    let len = filter.len().try_into().or(Err(Errno::TOOBIG))?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut().cast() };
    let operation = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: seccompiler's instruction has the kernel's layout, and the kernel only reads `len`
    // of them.
    let fd = check(unsafe {
        libc::syscall(libc::SYS_seccomp, operation, NOTIFYING_FILTER, &raw const program)
    })?;
    // SAFETY: the kernel just opened this descriptor; nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// Whether the kernel has such filters. It checks the flags before it reads the program, so with a
/// null program it fails with `EFAULT` only if it knows them.
pub(super) fn has_notifying_filters() -> bool {
    let operation = libc::SECCOMP_SET_MODE_FILTER;
    let no_program = ptr::null::<u8>();
    // SAFETY: the kernel fails to read a null pointer, and touches no memory of ours.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, operation, NOTIFYING_FILTER, no_program) };
    check(result) == Err(Errno::FAULT)
}

/// Has the kernel switch straight from a suspended thread to its supervisor, and back, on one
/// processor. It fails before Linux 6.6.
pub(super) fn wake_up_synchronously(listener: BorrowedFd<'_>) -> Result<()> {
    let request = libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS;
    // SAFETY: this request takes an integer and touches no memory of ours.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), request, SYNC_WAKE_UP) })?;
    Ok(())
}

/// Takes the next suspended call from a filter's listener.
pub(super) fn receive_notification(listener: BorrowedFd<'_>) -> Result<libc::seccomp_notif> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut notification = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
    // SAFETY: this request fills one `seccomp_notif`.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw mut notification) })?;
    Ok(notification)
}

/// Fails once the thread that made the suspended call `id` has gone.
pub(super) fn check_notification(listener: BorrowedFd<'_>, id: u64) -> Result<()> {
    let request = libc::SECCOMP_IOCTL_NOTIF_ID_VALID;
    // SAFETY: this request reads one `u64`.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw const id) })?;
    Ok(())
}

/// Ends the suspended call `id` with `result`. The kernel does not run it.
pub(super) fn complete_call(
    listener: BorrowedFd<'_>,
    id: u64,
    result: Result<usize>,
) -> Result<()> {
    let (val, error) = match result {
        Ok(value) => (value as i64, 0),
        Err(errno) => (0, -errno.raw_os_error()),
    };
    send_response(listener, libc::seccomp_notif_resp { id, val, error, flags: 0 })
}

/// Has the kernel run the suspended call `id`.
pub(super) fn continue_call(listener: BorrowedFd<'_>, id: u64) -> Result<()> {
    let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
    send_response(listener, libc::seccomp_notif_resp { id, val: 0, error: 0, flags })
}

fn send_response(listener: BorrowedFd<'_>, response: libc::seccomp_notif_resp) -> Result<()> {
    let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
    // SAFETY: this request reads one `seccomp_notif_resp`.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw const response) })?;
    Ok(())
}

/// A descriptor to copy into a sandboxed process.
pub(crate) struct NewDescriptor {
    pub(crate) source: OwnedFd,
    /// Whether the process's copy closes on exec.
    pub(crate) closes_on_exec: bool,
}

/// What becomes of a suspended call when its process is given a descriptor.
#[derive(Clone, Copy)]
pub(super) enum AfterAdding {
    KeepWaiting,
    /// The call ends, and the descriptor's number is its result.
    Return,
}

/// Gives the process that made the suspended call `id` a descriptor, and returns its number there.
pub(super) fn add_descriptor(
    listener: BorrowedFd<'_>,
    id: u64,
    descriptor: &NewDescriptor,
    after: AfterAdding,
) -> Result<RawFd> {
    let addition = libc::seccomp_notif_addfd {
        id,
        flags: match after {
            AfterAdding::KeepWaiting => 0,
            AfterAdding::Return => libc::SECCOMP_ADDFD_FLAG_SEND as u32,
        },
        srcfd: descriptor.source.as_raw_fd().cast_unsigned(),
        newfd: 0,
        newfd_flags: if descriptor.closes_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
    };
    let request = libc::SECCOMP_IOCTL_NOTIF_ADDFD;
    // SAFETY: this request reads one `seccomp_notif_addfd`.
    let number = check(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw const addition) })?;
    Ok(number as RawFd)
}

/// Connects to an address of any family, given as the bytes of a `struct sockaddr`.
pub(crate) fn connect(socket: BorrowedFd<'_>, address: &[u8]) -> Result<()> {
    let fd = socket.as_raw_fd();
    // SAFETY: the kernel copies at most `address.len()` bytes, and needs no alignment of them.
    check(unsafe { libc::syscall(libc::SYS_connect, fd, address.as_ptr(), address.len()) })?;
    Ok(())
}

/// Binds to an address of any family, given as the bytes of a `struct sockaddr`.
pub(crate) fn bind(socket: BorrowedFd<'_>, address: &[u8]) -> Result<()> {
    let fd = socket.as_raw_fd();
    // SAFETY: the kernel copies at most `address.len()` bytes, and needs no alignment of them.
    check(unsafe { libc::syscall(libc::SYS_bind, fd, address.as_ptr(), address.len()) })?;
    Ok(())
}

/// The bytes of a `struct sockaddr`.
pub(crate) fn address_bytes(address: &SocketAddrAny) -> &[u8] {
    // SAFETY: the first `addr_len` bytes of an address are initialised, and live as long as it does.
    unsafe { std::slice::from_raw_parts(address.as_ptr().cast(), address.addr_len() as usize) }
}

/// The arguments of `sendmsg`, each as the kernel takes it.
pub(crate) struct OutgoingMessage<'a> {
    /// It is empty for the socket's own peer.
    pub(crate) address: &'a [u8],
    pub(crate) data: &'a [u8],
    pub(crate) control: &'a [u8],
}

/// Returns how many bytes were sent. `flags` must not have `MSG_ZEROCOPY`.
pub(crate) fn send_message(
    socket: BorrowedFd<'_>,
    message: &OutgoingMessage<'_>,
    flags: c_int,
) -> Result<usize> {
    let part = [message.data.as_ptr() as usize, message.data.len()];
    // These are the words of the kernel's `struct msghdr`, whose padding differs among C libraries.
    let header = [
        if message.address.is_empty() { 0 } else { message.address.as_ptr() as usize },
        message.address.len(),
        part.as_ptr() as usize,
        1,
        message.control.as_ptr() as usize,
        message.control.len(),
        0,
    ];
    // SAFETY: the kernel only reads the header and the slices that it names, which outlive the call.
    let sent = check(unsafe {
        libc::syscall(libc::SYS_sendmsg, socket.as_raw_fd(), header.as_ptr(), flags)
    })?;
    Ok(sent as usize)
}

/// The file that a Unix socket is bound to. It needs `CAP_NET_ADMIN` over the socket's network.
pub(crate) fn bound_file(socket: BorrowedFd<'_>) -> Result<OwnedFd> {
    // SAFETY: this request has no argument, and is given a null one.
    let fd = check(unsafe { libc::ioctl(socket.as_raw_fd(), SIOCUNIXFILE, 0usize) })?;
    // SAFETY: the kernel just opened this descriptor; nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}
