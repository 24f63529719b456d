//! The DNS protocol, over UDP and TCP.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use hickory_proto::op::{Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::{DNSClass, RData, Record, RecordType};
use records::Host;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UdpSocket;
use tokio::time::timeout;
use tracing::{debug, trace};

use crate::client::Client;

const TTL_SECONDS: u32 = 60;
const MAX_DATAGRAM: usize = 4096;
/// How long a TCP client may take over a query, or wait before the next.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Gives a name its IPv4 address, or `None` if there is none to give.
pub(crate) trait Resolver: Fn(&Host) -> Option<Ipv4Addr> {}
impl<F: Fn(&Host) -> Option<Ipv4Addr>> Resolver for F {}

pub(crate) async fn serve_udp(socket: UdpSocket, resolver: impl Resolver) {
    let mut buffer = vec![0; MAX_DATAGRAM];
    loop {
        let (length, client) = match socket.recv_from(&mut buffer).await {
            Ok(received) => received,
            Err(error) => {
                debug!(%error, "the name server's UDP socket failed, and is no longer served");
                return;
            }
        };
        let Some(reply) = buffer.get(..length).and_then(|query| answer(query, &resolver)) else {
            trace!("ignored a datagram that is not a DNS query");
            continue;
        };
        // As on any network, a datagram may be lost. The client will ask again.
        if let Err(error) = socket.send_to(&reply, client).await {
            debug!(%error, "could not send a DNS reply");
        }
    }
}

/// Answers queries until the client closes. Over TCP, each message follows its length in two bytes.
pub(crate) async fn serve_tcp(mut client: Client, resolver: impl Resolver) -> io::Result<()> {
    loop {
        let query_length = match timeout(READ_TIMEOUT, client.read_u16()).await? {
            Ok(length) => length,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error),
        };
        let mut query = vec![0; query_length.into()];
        timeout(READ_TIMEOUT, client.read_exact(&mut query)).await??;

        let reply = answer(&query, &resolver).ok_or(io::ErrorKind::InvalidData)?;
        let reply_length = u16::try_from(reply.len()).map_err(io::Error::other)?;
        client.write_all(&[reply_length.to_be_bytes().as_slice(), &reply].concat()).await?;
    }
}

/// The reply to `packet`, or `None` if that is not a DNS query.
fn answer(packet: &[u8], resolver: &impl Resolver) -> Option<Vec<u8>> {
    let request = Message::from_vec(packet).ok()?;
    if request.metadata.message_type != MessageType::Query {
        return None;
    }

    let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
    reply.metadata.recursion_desired = request.metadata.recursion_desired;
    reply.metadata.recursion_available = true;
    match (request.metadata.op_code, request.queries.as_slice()) {
        (OpCode::Query, [query]) => {
            reply.add_query(query.clone());
            match record_for(query, resolver) {
                Ok(Some(data)) => {
                    reply.add_answer(Record::from_rdata(query.name().clone(), TTL_SECONDS, data));
                }
                Ok(None) => {}
                Err(code) => reply.metadata.response_code = code,
            }
            // Only the resolver logs the name, because it can mask a secret in it.
            debug!(
                record_type = %query.query_type(),
                code = ?reply.metadata.response_code,
                answers = reply.answers.len(),
                "answered a DNS query",
            );
        }
        (OpCode::Query, _) => reply.metadata.response_code = ResponseCode::FormErr,
        _ => reply.metadata.response_code = ResponseCode::NotImp,
    }
    reply.to_vec().ok()
}

/// The record that answers `query`. `None` means that the name exists, and has no such record.
fn record_for(query: &Query, resolver: &impl Resolver) -> Result<Option<RData>, ResponseCode> {
    let labels: Vec<&[u8]> = query.name().iter().collect();
    // A dot inside a label would read as a boundary once the labels are joined.
    if query.query_class() != DNSClass::IN || labels.iter().any(|label| label.contains(&b'.')) {
        return Err(ResponseCode::NXDomain);
    }
    let Ok(host @ Host::Name(_)) = Host::from_wire(&labels.join(&b'.')) else {
        return Err(ResponseCode::NXDomain);
    };

    let top_level = labels.last().copied().unwrap_or_default();
    let is_reverse_lookup = top_level.eq_ignore_ascii_case(b"arpa");
    if is_reverse_lookup {
        return Err(ResponseCode::NXDomain);
    }

    let is_localhost = top_level.eq_ignore_ascii_case(b"localhost");
    match query.query_type() {
        RecordType::A if is_localhost => Ok(Some(RData::A(Ipv4Addr::LOCALHOST.into()))),
        RecordType::AAAA if is_localhost => Ok(Some(RData::AAAA(Ipv6Addr::LOCALHOST.into()))),
        RecordType::A => {
            let address = resolver(&host).ok_or(ResponseCode::ServFail)?;
            Ok(Some(RData::A(address.into())))
        }
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 1, 9);

    fn packet(labels: &[&str], kind: RecordType) -> Vec<u8> {
        let mut packet = vec![0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
        for label in labels.iter().chain(&[""]) {
            packet.push(label.len() as u8);
            packet.extend(label.bytes());
        }
        packet.extend(u16::from(kind).to_be_bytes());
        packet.extend([0, 1]);
        packet
    }

    fn ask(labels: &[&str], kind: RecordType) -> (ResponseCode, Vec<RData>) {
        let resolver =
            |host: &Host| if host.to_string() == "a.test" { Some(ADDRESS) } else { None };
        let reply = Message::from_vec(&answer(&packet(labels, kind), &resolver).unwrap()).unwrap();
        assert_eq!(reply.metadata.id, 7);
        (
            reply.metadata.response_code,
            reply.answers.into_iter().map(|record| record.data).collect(),
        )
    }

    #[test]
    fn only_address_queries_have_answers() {
        let address = |address: Ipv4Addr| (ResponseCode::NoError, vec![RData::A(address.into())]);
        assert_eq!(ask(&["A", "Test"], RecordType::A), address(ADDRESS));
        assert_eq!(ask(&["app", "localhost"], RecordType::A), address(Ipv4Addr::LOCALHOST));
        for kind in [RecordType::AAAA, RecordType::TXT, RecordType::HTTPS] {
            assert_eq!(ask(&["a", "test"], kind), (ResponseCode::NoError, vec![]));
        }
        for labels in [&["a.test"][..], &["a\0", "test"], &["127", "1"], &[]] {
            assert_eq!(ask(labels, RecordType::A), (ResponseCode::NXDomain, vec![]), "{labels:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_query_gets_silence_or_a_valid_reply(index in 0..24usize, byte: u8) {
            let mut packet = packet(&["a", "test"], RecordType::A);
            packet[index] = byte;
            if let Some(reply) = answer(&packet, &|_: &Host| Some(ADDRESS)) {
                prop_assert!(Message::from_vec(&reply).is_ok());
            }
        }
    }
}
