//! Recognises TLS and HTTP in the first bytes that a client sends.

use rustls::server::Acceptor;

/// How many bytes are read at most. It is more than any real ClientHello or request line.
const MAX_SNIFFED: usize = 64 * 1024;
/// A longer first word is not an HTTP method.
const MAX_METHOD: usize = 32;

/// A TLS record starts with its content type, and then the major version.
const TLS_HANDSHAKE: u8 = 0x16;
const TLS_FIRST_CONTENT_TYPE: u8 = 0x14;
const TLS_LAST_CONTENT_TYPE: u8 = 0x18;
const TLS_MAJOR_VERSION: u8 = 3;

/// What the first bytes of a connection are.
#[derive(Debug, PartialEq, Eq)]
pub enum Sniffed {
    /// A whole ClientHello, with its server name if it has one.
    Tls(Option<String>),
    /// The start of a ClientHello.
    PartialTls,
    /// An HTTP/1 request line.
    Http,
    /// What may become a request line, or may be all that another protocol has to say for now.
    PartialLine,
    /// Something that claims to be TLS or HTTP, and hides the server's name or garbles it.
    Unreadable,
    /// HTTP/2 without TLS. The server's name is in compressed headers, and is not read here.
    Http2,
    /// Some other protocol.
    Other,
}

/// Classifies all the bytes that a client has sent so far.
pub fn sniff(bytes: &[u8]) -> Sniffed {
    let sniffed = match bytes {
        [TLS_HANDSHAKE] => Sniffed::PartialTls,
        [TLS_HANDSHAKE, TLS_MAJOR_VERSION, ..] => sniff_client_hello(bytes),
        // Servers skip alerts and other records that come before a hello, so these could hide one.
        [TLS_FIRST_CONTENT_TYPE..=TLS_LAST_CONTENT_TYPE, TLS_MAJOR_VERSION, 0..=4, ..] => {
            Sniffed::Unreadable
        }
        _ => sniff_request_line(bytes),
    };
    match sniffed {
        Sniffed::PartialTls | Sniffed::PartialLine if bytes.len() >= MAX_SNIFFED => {
            Sniffed::Unreadable
        }
        sniffed => sniffed,
    }
}

fn sniff_client_hello(mut bytes: &[u8]) -> Sniffed {
    let mut acceptor = Acceptor::default();
    while !bytes.is_empty() {
        if !matches!(acceptor.read_tls(&mut bytes), Ok(1..)) {
            return Sniffed::Unreadable;
        }
        match acceptor.accept() {
            Ok(Some(hello)) => {
                return Sniffed::Tls(hello.client_hello().server_name().map(Into::into));
            }
            Ok(None) => {}
            Err(_) => return Sniffed::Unreadable,
        }
    }
    Sniffed::PartialTls
}

/// This is as lenient as the most lenient server, so that no request passes for another protocol.
fn sniff_request_line(bytes: &[u8]) -> Sniffed {
    let bytes = bytes.trim_ascii_start();

    let is_method_byte = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    let method_length = bytes.iter().take_while(is_method_byte).count();
    let has_odd_separator = bytes.get(method_length).is_some_and(|byte| !b" \t".contains(byte));
    if method_length > MAX_METHOD || has_odd_separator {
        return Sniffed::Other;
    }

    let Some(line_end) = memchr::memchr(b'\n', bytes) else {
        return Sniffed::PartialLine;
    };
    let (line, _) = bytes.split_at(line_end);
    let last_word =
        line.trim_ascii_end().rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
    if line.starts_with(b"PRI * HTTP/2") {
        Sniffed::Http2
    } else if last_word.to_ascii_uppercase().starts_with(b"HTTP/") {
        Sniffed::Http
    } else {
        Sniffed::Other
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A minimal ClientHello for `a.test`, cut into records of `size` bytes.
    fn hello(size: usize) -> Vec<u8> {
        let name = b"\0\0\0\x0b\0\x09\0\0\x06a.test";
        let signatures = b"\0\x0d\0\x04\0\x02\x04\x03";
        let body =
            [&[3, 3][..], &[0; 33], b"\0\x02\xc0\x2b\x01\0\0\x17", name, signatures].concat();
        let message = [&[1, 0, 0, body.len() as u8][..], &body].concat();
        let record = |part: &[u8]| [&[TLS_HANDSHAKE, 3, 1, 0, part.len() as u8], part].concat();
        message.chunks(size).flat_map(record).collect()
    }

    #[test]
    fn a_server_name_is_found_however_the_hello_is_cut() {
        for size in [1, 7, 200] {
            let hello = hello(size);
            assert_eq!(sniff(&hello), Sniffed::Tls(Some("a.test".into())));
            for end in 1..hello.len() {
                assert_eq!(sniff(&hello[..end]), Sniffed::PartialTls, "{size} {end}");
            }
        }
        let after_alert = [&b"\x15\x03\x01\0\x02\x01\x5a"[..], &hello(200)].concat();
        assert_eq!(sniff(&after_alert), Sniffed::Unreadable);
    }

    #[test]
    fn requests_are_told_from_other_protocols() {
        let cases: [(&[u8], _); 9] = [
            (b"GET / HTTP/1.1\r\n", Sniffed::Http),
            (b"\r\n\r\nget\t/  http/1.0 \n", Sniffed::Http),
            (b"GET / HT", Sniffed::PartialLine),
            (b"PING", Sniffed::PartialLine),
            (b"PRI * HTTP/2.0\r\n", Sniffed::Http2),
            (b"GET key\r\n", Sniffed::Other),
            (b"SSH-2.0-OpenSSH", Sniffed::Other),
            (b"\0\0\0\x08\x04\xd2\x16\x2f", Sniffed::Other),
            (b"\x16\x03\x01\0\x04\x02\0\0\0", Sniffed::Unreadable),
        ];
        for (bytes, expected) in cases {
            assert_eq!(sniff(bytes), expected, "{}", bytes.escape_ascii());
        }
        let endless = [&b"GET /"[..], &[b'a'; MAX_SNIFFED]].concat();
        assert_eq!(sniff(&endless), Sniffed::Unreadable);
    }
}
