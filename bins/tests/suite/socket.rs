//! A session's sockets stand up to malformed, slow and excess requests.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use crate::daemon::DaemonRig;
use crate::rig::{Rig, Run, require};

/// A running daemon, and what a client needs to connect to it.
struct Target {
    rig: DaemonRig,
    address: String,
    /// A whole, valid first frame.
    hello: Vec<u8>,
}

impl Target {
    fn new() -> Self {
        let rig = DaemonRig::new(Rig::new());
        rig.daemon("start").run().ok();
        let ran = rig.agent("echo $AIRLOCK_ADDR $AIRLOCK_SESSION").run();
        let (address, token) = ran.ok().split_once(' ').unwrap();
        let field = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let hello = frame(&[field(records::VERSION), field(token)].concat());
        Self { rig, address: address.into(), hello }
    }

    fn send(&self, bytes: &[u8]) -> UnixStream {
        let mut socket = UnixStream::connect(&self.address).unwrap();
        allow_hang_up(socket.write_all(bytes));
        socket
    }
}

/// The session may close a connection at any point of a request that it refuses.
#[track_caller]
fn allow_hang_up<T>(result: std::io::Result<T>) {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset, NotConnected};

    if let Err(error) = result {
        assert!(matches!(error.kind(), BrokenPipe | ConnectionReset | NotConnected), "{error}");
    }
}

fn frame(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), body].concat()
}

fn answer(mut socket: UnixStream) -> String {
    let mut bytes = Vec::new();
    allow_hang_up(socket.read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into()
}

#[test]
fn large_slow_and_excess_clients_are_cut_off() {
    require!(USER_NAMESPACES, MANY_OPEN_FILES);
    let target = Target::new();
    assert!(answer(target.send(&[&target.hello[..], &frame(&[0])].concat())).contains("guide.md"));
    assert!(answer(target.send(&u32::MAX.to_le_bytes())).contains("too large"));
    assert!(
        answer(target.send(&[&target.hello[..], &(3u32 << 20).to_le_bytes()].concat()))
            .contains("too large")
    );

    let slow: Vec<_> = (0..256).map(|count| target.send(&target.hello[..count % 9])).collect();
    target.rig.agent("show").run().refused("limit-exceeded");
    assert!(slow.into_iter().all(|socket| answer(socket).contains("too slowly")));
    target.rig.agent("show").run().ok();
}

#[test]
fn no_request_crashes_the_session() {
    require!(USER_NAMESPACES);
    let target = Target::new();
    let text = |bytes: &[u8]| [&[0, bytes.len() as u8], bytes].concat();
    let root = target.rig.project.to_str().unwrap().as_bytes();
    let call = [&[1][..], &text(b"sh2"), &[1], &text(b"echo hello"), &text(root), &[0]].concat();
    let mut seed = 0x2545_f491_4f6c_dd1du64;
    let mut next = |below: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % below
    };
    for round in 0..300 {
        // The command's own text is left alone, so that whatever does run is harmless.
        let mut body = call.clone();
        let at = [next(9), 19 + next(call.len() - 19)][round % 2];
        body[at] = [0, 0xff, b'/', next(256) as u8][next(4)];
        body.truncate(if round % 5 == 0 { next(body.len()) } else { body.len() });
        let socket =
            target.send(&[&target.hello[..], &frame(&body), &frame(&[next(256) as u8])].concat());
        allow_hang_up(socket.shutdown(Shutdown::Write));
        assert!(!answer(socket).is_empty());
    }
    assert_eq!(target.rig.agent("show").run().ok(), "[REDACTED:T]");
}

#[test]
fn the_control_socket_takes_its_key_and_not_the_agents_token() {
    require!(USER_NAMESPACES);
    let target = Target::new();
    let request_status = |key: &str| {
        let mut socket =
            UnixStream::connect(target.address.replace("agent.sock", "control.sock")).unwrap();
        write!(socket, r#"{{"key": "{key}", "order": "status"}}"#).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        answer(socket)
    };
    assert!(
        request_status(target.rig.agent("echo $AIRLOCK_SESSION").run().ok())
            .contains("session-invalid")
    );
    assert!(
        request_status(&target.rig.read(target.address.replace("agent.sock", "key")))
            .contains("daemon")
    );
}
