//! Joins two connections. Bulk data stays in the kernel, and a reset on one side resets the other.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tracing::{debug, trace};

use crate::client::{Client, IDLE_PERIOD};
use crate::upstream::Upstream;

/// The size of the first read in each direction. Many connections never send more.
const FIRST_BUFFER_SIZE: usize = 2 << 10;
/// The size of later reads. A direction that fills this much in one read switches to `splice`. The
/// others do not, because a pipe costs two descriptors.
const BUFFER_SIZE: usize = 16 << 10;
const PIPE_SIZE: usize = 256 << 10;

/// Copies bytes both ways until both sides have closed, or neither has sent any for too long.
pub(crate) async fn join(mut client: Client, upstream: Upstream) -> io::Result<()> {
    let mut server = match upstream {
        Upstream::Tcp(server) => server,
        // The kernel cannot splice the TLS of an upstream proxy.
        mut tls @ Upstream::Tls(_) => {
            tokio::io::copy_bidirectional(&mut client, &mut tls).await?;
            return Ok(());
        }
    };
    server.write_all(&std::mem::take(&mut client.unread)).await?;

    let was_active = AtomicBool::new(true);
    let (from_client, to_client) = client.tcp.split();
    let (from_server, to_server) = server.split();
    let copy_both_ways = async {
        tokio::try_join!(
            copy(from_client, to_server, &was_active),
            copy(from_server, to_client, &was_active),
        )?;
        Ok(())
    };
    let result = tokio::select! {
        result = copy_both_ways => result,
        () = wait_until_idle(&was_active) => Err(io::ErrorKind::TimedOut.into()),
    };

    // A plain close would make a transfer that was cut short look complete.
    if result.is_err() {
        reset_on_close(&client.tcp);
        reset_on_close(&server);
    }
    result
}

/// Returns once a whole period has passed in which nothing set `was_active`.
async fn wait_until_idle(was_active: &AtomicBool) {
    while was_active.swap(false, Ordering::Relaxed) {
        tokio::time::sleep(IDLE_PERIOD).await;
    }
}

fn reset_on_close(socket: &TcpStream) {
    if let Err(error) = rustix::net::sockopt::set_socket_linger(socket, Some(Duration::ZERO)) {
        debug!(%error, "could not make a socket reset when it closes");
    }
}

/// Copies one direction until it ends: through a buffer at first, and in the kernel once it is busy.
async fn copy(
    from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    was_active: &AtomicBool,
) -> io::Result<()> {
    let source = from.as_ref();
    let mut buffer = Vec::new();
    loop {
        // Waiting first means that a direction which stays silent never gets a buffer.
        source.readable().await?;
        buffer.clear();
        buffer.reserve(if buffer.capacity() == 0 { FIRST_BUFFER_SIZE } else { BUFFER_SIZE });
        match source.try_read_buf(&mut buffer) {
            Ok(0) => return to.shutdown().await,
            Ok(_) => to.write_all(&buffer).await?,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            Err(error) => return Err(error),
        }
        was_active.store(true, Ordering::Relaxed);

        // With no descriptors to spare for a pipe, the copy carries on through the buffer.
        if buffer.len() >= BUFFER_SIZE
            && platform::HAS_SPLICE
            && let Ok((pipe_reader, pipe_writer)) = io::pipe()
        {
            if let Err(error) = platform::resize_pipe(&pipe_writer, PIPE_SIZE) {
                trace!(%error, "could not enlarge a tunnel's pipe");
            }
            copy_in_kernel(source, to.as_ref(), &pipe_reader, &pipe_writer, was_active).await?;
            return to.shutdown().await;
        }
    }
}

/// Moves bytes from one socket into a pipe, and from there to the other, until `from` ends.
async fn copy_in_kernel(
    from: &TcpStream,
    to: &TcpStream,
    pipe_reader: &PipeReader,
    pipe_writer: &PipeWriter,
    was_active: &AtomicBool,
) -> io::Result<()> {
    // The pipe is filled only when it is empty, and drained only when it is not. So when a splice
    // would block, it is always the socket that has to be waited for.
    loop {
        let fill = || splice(from.as_fd(), pipe_writer.as_fd(), PIPE_SIZE);
        let mut in_pipe = from.async_io(Interest::READABLE, fill).await?;
        if in_pipe == 0 {
            return Ok(());
        }
        while in_pipe > 0 {
            let drain = || splice(pipe_reader.as_fd(), to.as_fd(), in_pipe);
            in_pipe -= to.async_io(Interest::WRITABLE, drain).await?;
        }
        was_active.store(true, Ordering::Relaxed);
    }
}

/// Moves up to `length` bytes without blocking.
fn splice(source: BorrowedFd<'_>, sink: BorrowedFd<'_>, length: usize) -> io::Result<usize> {
    Ok(platform::splice_pipe(source, sink, length, platform::Blocking::No)?)
}
