//! Serves a routed host: ends the client's TLS, rules on each request, and attaches the credential.

mod authority;
mod batched;
mod framing;
mod masked;
mod masked_request;
mod messages;
mod pools;
mod range;
mod request;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio_rustls::TlsAcceptor;

pub use self::authority::Authority;
pub(crate) use self::authority::provider;
pub(crate) use self::framing::{Framing, Watched};
pub(crate) use self::pools::Pools;
pub(crate) use self::request::forward;
use crate::client::{Client, Stream};
use crate::gate::Gate;
use crate::http::{self, Connection, MAX_HEAD};
use crate::verdict::Target;

const HANDSHAKE_WAIT: Duration = Duration::from_secs(30);
const MAX_STREAMS: u32 = 256;

pub(crate) fn serve_tls(
    gate: Arc<Gate>,
    client: Client,
    target: Target,
) -> std::pin::Pin<Box<dyn Future<Output = io::Result<()>> + Send>> {
    // Boxed, so that a plain tunnel's task does not carry the room for all this.
    Box::pin(async move {
        let config =
            gate.authority.as_ref().ok_or(io::ErrorKind::Unsupported)?.server_for(&target.host)?;
        let mut client =
            tokio::time::timeout(HANDSHAKE_WAIT, TlsAcceptor::from(config).accept(client))
                .await??;
        client.get_mut().1.set_buffer_limit(Some(MAX_HEAD));
        let connection = Connection::new(gate, Some(target), true);
        if client.get_ref().1.alpn_protocol() == Some(b"h2") {
            serve_h2(connection, client).await
        } else {
            http::serve(connection, client).await
        }
    })
}

pub(crate) fn serve_cleartext_h2(
    gate: Arc<Gate>,
    client: Client,
    target: Target,
) -> std::pin::Pin<Box<dyn Future<Output = io::Result<()>> + Send>> {
    Box::pin(serve_h2(Connection::new(gate, Some(target), false), client))
}

async fn serve_h2(connection: Connection, client: impl Stream) -> io::Result<()> {
    let connection = Arc::new(connection);
    let service = hyper::service::service_fn(move |request| connection.clone().answer(request));
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .auto_date_header(false)
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD as u32);
    builder
        .serve_connection(TokioIo::new(batched::Batched::new(client)), service)
        .await
        .map_err(io::Error::other)
}
