//! SSH's encoding of messages, and checking a host's signature.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};

pub const FAILURE: u8 = 5;
pub const SUCCESS: u8 = 6;
/// OpenSSH's own limit.
const MAX_MESSAGE: usize = 256 << 10;

pub fn receive(mut socket: &UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = Some(u32::from_be_bytes(length) as usize).filter(|length| *length <= MAX_MESSAGE);
    let mut message = vec![0; length.ok_or(io::ErrorKind::InvalidData)?];
    socket.read_exact(&mut message).map(|()| message)
}

pub fn send(mut socket: &UnixStream, message: &[u8]) -> io::Result<()> {
    socket.write_all(&string(message))
}

pub fn string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// What is left of a message.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn number(&mut self) -> Option<u32> {
        self.bytes(4)?.try_into().ok().map(u32::from_be_bytes)
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.bytes(length as usize)
    }

    /// A positive integer, without the zero that keeps it so.
    fn integer(&mut self) -> Option<&'a [u8]> {
        self.string().map(|bytes| bytes.strip_prefix(&[0]).unwrap_or(bytes))
    }
}

/// `Some`, if `key` signed `message`.
pub fn verify(key: &[u8], message: &[u8], signed: &[u8]) -> Option<()> {
    let (mut key, mut signed) = (Reader(key), Reader(signed));
    let (kinds, signed) = ((key.string()?, signed.string()?), signed.string()?);
    let ecdsa = |algorithm, width: usize, mut key: Reader<'_>| {
        let (mut halves, point) = (Reader(signed), key.string().and_then(|_curve| key.string())?);
        let mut fixed = || {
            halves
                .integer()
                .and_then(|half| Some([&vec![0; width.checked_sub(half.len())?], half].concat()))
        };
        UnparsedPublicKey::new(algorithm, point)
            .verify(message, &[fixed()?, fixed()?].concat())
            .ok()
    };
    let rsa = |parameters, mut key: Reader<'_>| {
        let (e, n) = (key.integer()?, key.integer()?);
        RsaPublicKeyComponents { n, e }.verify(parameters, message, signed).ok()
    };
    match kinds {
        (b"ssh-ed25519", b"ssh-ed25519") => {
            UnparsedPublicKey::new(&signature::ED25519, key.string()?).verify(message, signed).ok()
        }
        (b"ecdsa-sha2-nistp256", b"ecdsa-sha2-nistp256") => {
            ecdsa(&signature::ECDSA_P256_SHA256_FIXED, 32, key)
        }
        (b"ecdsa-sha2-nistp384", b"ecdsa-sha2-nistp384") => {
            ecdsa(&signature::ECDSA_P384_SHA384_FIXED, 48, key)
        }
        (b"ssh-rsa", b"rsa-sha2-256") => rsa(&signature::RSA_PKCS1_2048_8192_SHA256, key),
        (b"ssh-rsa", b"rsa-sha2-512") => rsa(&signature::RSA_PKCS1_2048_8192_SHA512, key),
        _ => None,
    }
}
