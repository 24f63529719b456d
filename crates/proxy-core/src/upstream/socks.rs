//! The client's side of SOCKS 5 (RFC 1928), with a user's name and password (RFC 1929).

use std::io;
use std::net::IpAddr;

use records::Host;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::stream::Upstream;
use crate::policy::{Endpoint, Target};

const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const PASSWORD: u8 = 2;
const PASSWORD_VERSION: u8 = 1;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;
const SUCCEEDED: u8 = 0;

/// Asks the proxy at the other end of `stream` for a connection.
pub(super) async fn open_tunnel(
    stream: &mut Upstream,
    account: Option<&Account>,
    destination: &Target,
) -> io::Result<()> {
    authenticate(stream, account).await?;

    let mut request = vec![VERSION, CONNECT, 0];
    request.extend(encoded(&destination.host)?);
    request.extend(destination.port.to_be_bytes());
    let [_, status, _, address_type] = exchange(stream, &request).await?;
    if status != SUCCEEDED {
        return Err(io::Error::other(format!("the SOCKS proxy refused, with code {status}")));
    }

    // The proxy's own address and port follow, and after them the server's first byte.
    let address_length = match address_type {
        IPV4 => 4,
        IPV6 => 16,
        NAME => stream.read_u8().await?.into(),
        _ => return Err(not_socks()),
    };
    stream.read_exact(&mut vec![0; address_length + size_of::<u16>()]).await?;
    Ok(())
}

/// A user's name and password.
#[derive(Clone)]
pub(super) struct Account {
    pub(super) user: Vec<u8>,
    pub(super) password: Vec<u8>,
}

async fn authenticate(stream: &mut Upstream, account: Option<&Account>) -> io::Result<()> {
    let greeting: &[u8] = match account {
        Some(_) => &[VERSION, 2, NO_AUTHENTICATION, PASSWORD],
        None => &[VERSION, 1, NO_AUTHENTICATION],
    };
    let account = match (exchange(stream, greeting).await?, account) {
        ([VERSION, NO_AUTHENTICATION], _) => return Ok(()),
        ([VERSION, PASSWORD], Some(account)) => account,
        ([VERSION, _], _) => return Err(io::Error::other("the SOCKS proxy wants a login")),
        _ => return Err(not_socks()),
    };
    let login =
        [vec![PASSWORD_VERSION], with_length(&account.user)?, with_length(&account.password)?];
    match exchange(stream, &login.concat()).await? {
        [_, SUCCEEDED] => Ok(()),
        _ => Err(io::Error::other("the SOCKS proxy refused the login")),
    }
}

/// Sends `message`, and reads the first `N` bytes of the answer.
async fn exchange<const N: usize>(stream: &mut Upstream, message: &[u8]) -> io::Result<[u8; N]> {
    stream.write_all(message).await?;
    stream.flush().await?;
    let mut answer = [0; N];
    stream.read_exact(&mut answer).await?;
    Ok(answer)
}

fn encoded(host: &Host) -> io::Result<Vec<u8>> {
    Ok(match Endpoint::from(host) {
        Endpoint::Address(IpAddr::V4(address)) => [&[IPV4], &address.octets()[..]].concat(),
        Endpoint::Address(IpAddr::V6(address)) => [&[IPV6], &address.octets()[..]].concat(),
        Endpoint::Name(name) => [vec![NAME], with_length(name.as_bytes())?].concat(),
    })
}

fn with_length(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let length = u8::try_from(bytes.len()).map_err(|_| io::Error::other("too long for SOCKS"))?;
    Ok([&[length], bytes].concat())
}

fn not_socks() -> io::Error {
    io::Error::other("the proxy does not speak SOCKS 5")
}
