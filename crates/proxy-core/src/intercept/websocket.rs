//! Relays a WebSocket to a routed host, and masks secrets in what the server sends.

use std::io;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use records::StreamFilter;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::framed_filter::FramedFilter;
use crate::client::IDLE_PERIOD;

const READ_SIZE: usize = 16 << 10;

/// Joins a WebSocket's two ends, once both have switched protocols.
///
/// Only a client's frames are scrambled with a key on the wire. The server's are not, so a filter
/// that keeps their length can work on the bytes as they come.
pub(super) async fn relay(
    client: OnUpgrade,
    server: OnUpgrade,
    filter: Box<dyn StreamFilter>,
) -> io::Result<()> {
    let (client, server) = tokio::try_join!(client, server).map_err(io::Error::other)?;
    let (mut from_client, to_client) = tokio::io::split(TokioIo::new(client));
    let (from_server, mut to_server) = tokio::io::split(TokioIo::new(server));

    let outward = async {
        tokio::io::copy(&mut from_client, &mut to_server).await?;
        to_server.shutdown().await
    };
    let inward = copy_masked(from_server, to_client, FramedFilter::websocket(filter));
    tokio::try_join!(outward, inward)?;
    Ok(())
}

async fn copy_masked(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut filter: FramedFilter,
) -> io::Result<()> {
    let mut input = Vec::with_capacity(READ_SIZE);
    let mut output = Vec::new();
    let mut is_open = true;
    while is_open {
        let idle_timeout = filter.idle_timeout().unwrap_or(IDLE_PERIOD);
        match timeout(idle_timeout, from.read_buf(&mut input)).await {
            Ok(Ok(0)) => {
                filter.finish(&mut output);
                is_open = false;
            }
            Ok(Ok(_)) => filter.push(&input, &mut output),
            Ok(Err(error)) => return Err(error),
            Err(_elapsed) => filter.release(&mut output),
        }
        to.write_all(&output).await?;
        to.flush().await?;
        input.clear();
        output.clear();
    }
    to.shutdown().await
}
