//! A small HTTP server on loopback. It serves until the task ends.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

pub(crate) struct Request {
    /// The request line and the headers.
    pub(crate) head: String,
    pub(crate) body: String,
}

/// A response with the status 200.
pub(crate) struct Response {
    pub(crate) content_type: &'static str,
    pub(crate) body: String,
}

impl Response {
    pub(crate) fn text(body: impl Into<String>) -> Self {
        Self { content_type: "text/plain", body: body.into() }
    }
}

/// Answers each request with `handler`, and returns the server's address.
pub(crate) fn serve(
    handler: impl Fn(Request) -> Response + Send + Sync + 'static,
) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let handler = Arc::new(handler);
    thread::spawn(move || {
        // A connection that fails is for its client to report.
        for client in listener.incoming().flatten() {
            let handler = Arc::clone(&handler);
            thread::spawn(move || write_response(&client, &handler(read_request(&client)?)));
        }
    });
    Ok(address)
}

fn read_request(client: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(client);
    let mut head = String::new();
    while reader.read_line(&mut head)? > "\r\n".len() {}

    let lower_case = head.to_lowercase();
    let length = lower_case.lines().find_map(|line| line.strip_prefix("content-length: "));
    let length = length.and_then(|length| length.parse().ok()).unwrap_or(0);
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body)?;
    Ok(Request { head, body })
}

fn write_response(mut client: &TcpStream, response: &Response) -> io::Result<()> {
    let Response { content_type, body } = response;
    let length = body.len();
    let headers =
        format!("Content-Type: {content_type}\r\nContent-Length: {length}\r\nConnection: close");
    client.write_all(format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}").as_bytes())
}
