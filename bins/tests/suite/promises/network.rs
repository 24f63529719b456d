//! Promise 2: what a sandbox can connect to.

use std::net::UdpSocket;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use super::{assert_all_refused, each_user_and_backend, failures_inside, failures_outside};
use crate::rig::{Rig, Run, Server, require};

#[test]
fn p2_only_a_listed_host_is_reached_by_any_way_in() {
    require!(CURL);
    for rig in each_user_and_backend() {
        let web = Server::http();
        rig.global(&web.config(&["a.test"], &["a.test", "b.test"]));
        let script = "for way in '' '*'; do for host in a b; do curl -s --noproxy \"$way\" $host.test/x | cut -d: -f1 | head -1; done; done";
        assert_eq!(
            rig.inside(script).run().ok(),
            ["served a.test /x\nerror[host-denied]"; 2].join("\n")
        );
        assert_eq!(web.connections(), 2);
    }
}

#[test]
fn p2_no_socket_of_the_hosts_answers() {
    require!(IPV6, PYTHON);
    for rig in each_user_and_backend() {
        let port = Server::http().address.port();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let ipv6 = std::net::TcpListener::bind(("::1", crate::rig::free_port())).unwrap();
        let port6 = ipv6.local_addr().unwrap().port();
        let name = rig.base.to_str().unwrap();
        let datagrams = UnixDatagram::bind(rig.path("datagrams")).unwrap();
        let _sockets = (
            ["~/bus", "in-project"].map(|path| UnixListener::bind(rig.path(path)).unwrap()),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap(),
        );
        for socket in ["~/bus", "in-project", "datagrams"] {
            rig.own(&rig.path(socket));
        }
        assert_all_refused(
            &rig,
            &[
                format!("create_connection(('127.0.0.1', {port}))"),
                format!("create_connection(('::ffff:127.0.0.1', {port}))"),
                format!("create_connection(('0.0.0.0', {port}))"),
                format!("socket().sendto(b'x', 0x20000000, ('127.0.0.1', {port}))"),
                // Listening on the same port at another address does not open the host's.
                format!(
                    "s = socket(); s.bind(('127.0.0.2', {port})); s.listen(); create_connection(('127.0.0.1', {port}))"
                ),
                format!("socket(AF_UNIX).connect({:?})", rig.path("~/bus")),
                "socket(AF_UNIX).connect('in-project')".into(),
                "socket(AF_UNIX).connect('/proc/self/cwd/in-project')".into(),
                "socket(AF_UNIX).connect('/dev/fd/%d' % os.open('in-project', os.O_PATH))".into(),
                "socket(AF_UNIX, SOCK_DGRAM).connect('datagrams')".into(),
                "socketpair(AF_UNIX, SOCK_DGRAM)[0].connect('datagrams')".into(),
                format!("socket(AF_UNIX).connect('\\0{name}')"),
                format!(
                    "s = socket(AF_UNIX, SOCK_SEQPACKET); s.bind('\\0{name}'); s.listen(); socket(AF_UNIX).connect('\\0{name}')"
                ),
                format!(
                    "s = socket(AF_INET6); s.bind(('::ffff:0.0.0.0', {port6})); s.listen(); create_connection(('::1', {port6}))"
                ),
            ],
        );
        let send = |text| {
            let port = udp.local_addr().unwrap().port();
            [
                format!("socket(AF_INET, SOCK_DGRAM).sendto(b'{text}', ('127.0.0.1', {port}))"),
                format!("socket(AF_UNIX, SOCK_DGRAM).sendto(b'{text}', 'datagrams')"),
                format!("a, b = socketpair(AF_UNIX, SOCK_DGRAM); a.sendto(b'{text}', 'datagrams')"),
            ]
        };
        failures_inside(&rig, &send("in"));
        failures_outside(&rig, &send("out"));
        assert_eq!(udp.recv(&mut [0; 8]).unwrap(), "out".len());
        assert_eq!(datagrams.recv(&mut [0; 8]).unwrap(), "out".len());
    }
}

#[test]
fn p2_a_socket_that_the_host_binds_later_or_in_the_place_of_its_own_does_not_answer() {
    require!(PYTHON);
    let probe = "from socket import *; import os
own = socket(AF_UNIX); own.bind('a'); own.listen(); os.unlink('a'); swap = socket(AF_UNIX); swap.bind('c')
print(flush=True); input(); os.rename('d', 'c'); swap.listen()
print(*[socket(AF_UNIX).connect_ex(name) for name in 'abc'])";
    for rig in each_user_and_backend() {
        rig.write("probe.py", probe);
        let script = "rm -f a b c; /usr/bin/python3 -S probe.py";
        for (mut command, expected) in
            [(rig.inside(script), "13 13 13"), (rig.outside(script), "0 0 0")]
        {
            let mut session = command.start();
            session.line();
            let _host = ["a", "b", "d"].map(|path| UnixListener::bind(rig.path(path)).unwrap());
            for socket in ["a", "b", "d"] {
                rig.own(&rig.path(socket));
            }
            session.send("");
            assert_eq!(session.finish().ok(), expected);
        }
    }
}

#[test]
fn p2_its_own_sockets_and_forwarded_ports_work() {
    require!(PYTHON);
    for rig in each_user_and_backend() {
        let port = Server::http().address.port();
        rig.global(&format!("network.host_ports = [{port}]"));
        let lines = [
            "talk(AF_UNIX, 'own')".into(),
            "talk(AF_UNIX, os.environ.get('TMPDIR', '/tmp') + '/own')".into(),
            "talk(AF_UNIX, '\\0own-%d' % os.getpid())".into(),
            "talk(AF_UNIX, '/proc/self/fd/%d/short' % os.open('.', os.O_PATH))".into(),
            "for n in range(100): talk(AF_UNIX, 'many'); os.unlink('many')".into(),
            "s = socket(AF_UNIX); s.bind('early'); assert socket(AF_UNIX).connect_ex('early') == 111".into(),
            "a, b = socketpair(AF_UNIX, SOCK_DGRAM); a.send(b'x'); a.send(b'y'); assert b.recv(2) == b'x'".into(),
            "talk(AF_INET, ('127.0.0.1', 0))".into(),
            "talk(AF_INET, ('', 0), '127.0.0.1')".into(),
            "s = socket(); s.bind(('', 0)); free = s.getsockname(); s.close(); talk(AF_INET, free)"
                .into(),
            "s = socket(); s.bind(('', 0)); r, w = os.pipe(); child = os.fork(); child or (os.read(r, 1), socket().bind(('', 0)), s.listen(), os._exit(1 - s.getsockopt(SOL_SOCKET, SO_ACCEPTCONN))); s.close(); os.write(w, b'x'); assert os.waitpid(child, 0)[1] == 0".into(),
            format!(
                "s = create_connection(('127.0.0.1', {port})); s.send(b'GET / HTTP/1.1\\r\\n\\r\\n'); assert s.recv(4) == b'HTTP'"
            ),
        ];
        assert_eq!(failures_inside(&rig, &lines), [""; 0]);
        // Java's tools reach a socket through /proc, and `ssh-agent` makes itself undumpable.
        let lines = [
            "talk(AF_UNIX, '/proc/%d/root/tmp/other' % os.getpid())".into(),
            "call('prctl', 4, 0); talk(AF_UNIX, 'private')".into(),
        ];
        assert!(!rig.has_mounts() || failures_inside(&rig, &lines).is_empty());
    }
}

#[test]
fn only_so_many_connections_wait_for_the_seccomp_supervisor() {
    require!(LANDLOCK, MANY_OPEN_FILES, PYTHON);
    let probe = "from socket import *; import os, queue, threading
s = socket(AF_UNIX); s.bind('full'); s.listen(0); socket(AF_UNIX).connect('full'); ended = queue.Queue()
for _ in range(257): threading.Thread(target=lambda: ended.put(socket(AF_UNIX).connect_ex('full'))).start()
print(ended.get(), flush=True); s.accept(); print(ended.get(), flush=True); os._exit(0)";
    let rig = Rig::new().on("landlock");
    rig.write("probe.py", probe);
    assert_eq!(rig.inside("/usr/bin/python3 -S probe.py").run().ok(), "11\n0");
}

#[test]
fn a_sandbox_with_a_seccomp_supervisor_cannot_install_one_of_its_own() {
    require!(LANDLOCK, PYTHON);
    let install = "call('prctl', 38, 1, 0, 0, 0); allow = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000)); \
        call('syscall', {'x86_64': 317, 'aarch64': 277}[os.uname().machine], 1, 8, struct.pack('HP', 1, ctypes.addressof(allow)))";
    let rig = Rig::new().on("landlock");
    assert_all_refused(&rig, &[install.into()]);
    // The kernel's own refusal, which lasts only as long as the supervisor, would be EBUSY.
    let by_filter = format!("exec({:?})", format!("try: {install}\nexcept PermissionError: pass"));
    assert_eq!(failures_inside(&rig, &[by_filter]), [""; 0]);
}

#[test]
fn with_landlock_a_port_or_a_name_that_it_has_given_up_is_the_hosts_again() {
    require!(LANDLOCK, PYTHON);
    let rig = Rig::new().on("landlock");
    let display = "s = socket(AF_UNIX); s.bind('\\0/no/such/display'); s.listen()";
    assert_all_refused(&rig, &[display.into()]);
    for give_up in ["s.close()", "s.shutdown(SHUT_RDWR)"] {
        let port = crate::rig::free_port();
        let script = format!(
            "from socket import *; s = create_server(('127.0.0.1', {port})); {give_up}; print(flush=True); input(); print(socket().connect_ex(('127.0.0.1', {port})))"
        );
        let mut session = rig.inside(&format!("python3 -c \"{script}\"")).start();
        session.line();
        let _host = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
        session.send("");
        assert_eq!(session.finish().ok(), "111");
    }
}

#[test]
fn with_landlock_no_other_program_can_use_the_sessions_proxy() {
    require!(LANDLOCK, CURL, PYTHON);
    let rig = Rig::new().on("landlock");
    let web = Server::http();
    rig.global(&web.config(&["a.test"], &["a.test"]));
    let mut session = rig.inside("curl -s a.test; python3 -c \"import socket; print(socket.create_connection(('198.18.0.1', 61080)).getpeername()[1])\"; read _").start();
    session.line();
    let port = session.line();
    let stranger = rig.outside(&format!("curl -s -x 127.0.0.1:{port} a.test")).run();
    assert!(
        matches!(stranger.status, Some(52 | 55 | 56)) && web.connections() == 1,
        "{stranger:?}"
    );
}
