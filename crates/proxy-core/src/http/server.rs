//! The proxy as an HTTP server: its limits, and what happens when a connection is upgraded.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::Service;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use super::batched::BatchedWriter;
use super::response::Response;
use crate::client::{Client, Stream};
use crate::policy::Scheme;

/// How many headers a request or a response may have.
pub(crate) const MAX_HEADERS: usize = 256;
/// How many bytes its first line and headers may take.
pub(crate) const MAX_HEAD_SIZE: usize = 256 << 10;
/// How long a client may take over a request's head. That includes the wait between two requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(600);
/// How many requests one HTTP/2 connection may have in progress.
const MAX_STREAMS: u32 = 256;

/// The settings for an HTTP/1 connection from a client.
pub(crate) fn http1_server(scheme: Scheme) -> http1::Builder {
    // Simple clients close their half once they have asked. With TLS, a close means "cancel".
    let may_half_close = scheme == Scheme::Http;

    let mut builder = http1::Builder::new();
    builder
        .preserve_header_case(true)
        .title_case_headers(true)
        .auto_date_header(false)
        .half_close(may_half_close)
        .max_buf_size(MAX_HEAD_SIZE)
        .max_headers(MAX_HEADERS)
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT);
    builder
}

/// Serves an HTTP/2 connection from a client.
pub(crate) async fn serve_http2<S>(client: impl Stream, service: S) -> io::Result<()>
where
    S: Service<Request<Incoming>, Response = Response, Error = Infallible>,
    S::Future: Send + 'static,
{
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .auto_date_header(false)
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD_SIZE as u32);
    let client = TokioIo::new(BatchedWriter::new(client));
    builder.serve_connection(client, service).await.map_err(io::Error::other)
}

/// Takes a client's connection back from hyper once its `CONNECT` has been answered.
///
/// `S` is the stream that hyper was given, and `unwrap` gets the client out of it.
pub(crate) async fn client_after_upgrade<S: Stream>(
    upgrade: OnUpgrade,
    unwrap: fn(S) -> Client,
) -> io::Result<Client> {
    let upgraded = upgrade.await.map_err(io::Error::other)?;
    let parts = upgraded.downcast::<TokioIo<S>>().map_err(|_| io::ErrorKind::InvalidInput)?;
    let mut client = unwrap(parts.io.into_inner());
    // hyper may have read past the end of the request.
    client.put_back(parts.read_buf.into());
    Ok(client)
}

/// Copies bytes both ways, once both connections have switched protocols.
pub(crate) async fn join_upgrades(client: OnUpgrade, upstream: OnUpgrade) -> io::Result<()> {
    let (client, upstream) = tokio::try_join!(client, upstream).map_err(io::Error::other)?;
    tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(upstream)).await?;
    Ok(())
}
