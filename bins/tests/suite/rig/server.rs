//! A server on the host's loopback that counts its connections.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl Server {
    /// Runs `serve` for each connection, on a thread of its own.
    pub(crate) fn new(serve: fn(TcpStream) -> std::io::Result<()>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), connections: Arc::default() };
        let connections = server.connections.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                thread::spawn(move || serve(client));
            }
        });
        server
    }

    /// Answers each HTTP request with `served HOST PATH`, also through a tunnel that it is asked for.
    pub(crate) fn http() -> Self {
        Self::new(serve_http)
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// A `[network]` table that allows `allowed`, and maps each of `names` to this server.
    pub(crate) fn config(&self, allowed: &[&str], names: &[&str]) -> String {
        let mut config = format!("[network]\nallow = {allowed:?}\n[network.hosts]\n");
        for name in names {
            config += &format!("{name:?} = \"{}\"\n", self.address);
        }
        config
    }
}

fn serve_http(mut client: TcpStream) -> std::io::Result<()> {
    let mut lines = BufReader::new(client.try_clone()?).lines().map_while(Result::ok);
    while let Some(request) = lines.next() {
        let headers = lines.by_ref().take_while(|line| !line.is_empty());
        let headers: Vec<_> = headers.map(|line| line.to_lowercase()).collect();
        if request.starts_with("CONNECT ") {
            write!(client, "HTTP/1.1 200 OK\r\n\r\n")?;
            continue;
        }
        let host = headers.iter().find_map(|line| line.strip_prefix("host: ")).unwrap_or("");
        let path = request.split(' ').nth(1).unwrap_or("");
        let body = format!("served {host} {path}\n");
        write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    }
    Ok(())
}
