//! Unix sockets that only their owner can connect to.

use std::os::unix::net::UnixListener;

use records::{Code, Refusal};
use rustix::fs::{self, AtFlags, FileType, Mode};

use crate::PrivateDir;
use crate::directory::OWNER_READ_WRITE;

const BACKLOG: i32 = 1024;

impl PrivateDir {
    /// Listens on a new socket with mode 0600.
    pub fn listen(&self, name: &str) -> Result<UnixListener, Refusal> {
        let path = self.path().join(name);
        let failed = |errno| Refusal::io(format!("listen on {path:?}"))(errno);
        let socket = platform::bind_unix(&path, OWNER_READ_WRITE).map_err(failed)?;

        // `bind` takes a path. Checking the socket through the directory's descriptor also proves
        // that the path led to this directory.
        let stat = fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW).map_err(failed)?;
        let is_socket = FileType::from_raw_mode(stat.st_mode) == FileType::Socket;
        let is_own = stat.st_uid == rustix::process::geteuid().as_raw();
        let is_private = OWNER_READ_WRITE.contains(Mode::from_raw_mode(stat.st_mode));
        if !(is_socket && is_own && is_private) {
            tracing::debug!(?path, is_socket, is_own, is_private, "refused a new socket");
            let cause = format!("{path:?} is not a socket that only you can use");
            let remedy = "Check the file system that holds it.";
            return Err(Refusal::new(Code::AnchorUnsafe, cause, remedy));
        }

        rustix::net::listen(&socket, BACKLOG).map_err(failed)?;
        Ok(socket.into())
    }
}
