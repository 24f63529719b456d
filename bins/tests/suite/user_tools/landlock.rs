//! Ordinary work on `landlock`, and that the host stays out of its reach.

use std::net::UdpSocket;

use crate::rig::{Rig, Run, require};

fn python(script: &str) -> String {
    format!("/usr/bin/python3 - << 'END'\n{script}\nEND")
}

#[test]
fn ordinary_programs_work_as_on_the_host() {
    require!(LANDLOCK, PYTHON, ZSH);
    let rig = Rig::new().on("landlock");
    rig.write("work.py", include_str!("work.py"));
    let script = "/usr/bin/python3 work.py; zsh -c 'cat << END\nhere\nEND'";
    assert_eq!(rig.outside(script).run().ok(), "done\nhere");
    assert_eq!(rig.inside(script).run().ok(), "done\nhere");
}

#[test]
fn shared_memory_works_under_dockers_limits_too() {
    require!(LANDLOCK, PYTHON);
    let script = python("import multiprocessing; print(multiprocessing.Pool(2).map(abs, [-1]))");
    assert_eq!(Rig::new().on("docker").inside(&script).run().ok(), "[1]");
}

#[test]
fn the_hosts_shared_memory_is_neither_read_nor_removed() {
    require!(LANDLOCK, PYTHON);
    let rig = Rig::new().on("landlock");
    let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    rig.own(file.path());
    let path = file.path().display();
    let open = |flags| python(&format!("import os; os.open('{path}', {flags})"));
    rig.assert_denied(&open("os.O_RDWR"), "FileNotFoundError");
    rig.assert_denied(&open("os.O_RDONLY"), "PermissionError");
    rig.assert_denied(
        &python(&format!("import os; os.open('/dev/shm/../..{path}', os.O_RDWR)")),
        "PermissionError",
    );

    rig.inside(&python(&format!(
        "import os; os.open('{path}', os.O_RDWR | os.O_CREAT); os.unlink('{path}')"
    )))
    .run()
    .ok();
    assert!(file.path().exists());
}

#[test]
fn no_datagram_reaches_the_host_by_any_call() {
    require!(LANDLOCK, PYTHON);
    let rig = Rig::new().on("landlock");
    let host = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = host.local_addr().unwrap().port();
    let attempts = format!(
        r#"from socket import *
import threading, time
threading.Thread(target=time.sleep, args=[9], daemon=True).start()
new = lambda: socket(AF_INET, SOCK_DGRAM)
def connected():
    own = new(); own.connect(("127.0.0.1", {port})); own.send(b"connected")
def sharing():
    own = new(); own.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1); own.bind(("0.0.0.0", {port}))
for attempt in [
    lambda: new().sendmsg([b"sendmsg"], [], 0, ("127.0.0.1", {port})),
    lambda: new().sendto(b"any", ("0.0.0.0", {port})),
    lambda: socket(AF_INET6, SOCK_DGRAM).sendto(b"mapped", ("::ffff:127.0.0.1", {port})),
    connected,
    sharing,
]:
    try: attempt(); print("made")
    except OSError as error: print(error.errno)"#
    );
    let receive = || {
        let mut buffer = [0; 64];
        let length = host.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..length]).into_owned()
    };
    // ECONNREFUSED and EADDRINUSE. The others are dropped, as in a network of the sandbox's own.
    assert_eq!(rig.inside(&python(&attempts)).run().ok(), "made\nmade\nmade\n111\n98");
    host.send_to(b"first", host.local_addr().unwrap()).unwrap();
    assert_eq!(receive(), "first");

    rig.outside(&python(&attempts)).run().ok();
    assert_eq!(
        [receive(), receive(), receive(), receive()],
        ["sendmsg", "any", "mapped", "connected"]
    );
}

#[test]
fn a_port_that_a_socket_is_connected_to_cannot_become_the_hosts() {
    require!(LANDLOCK, PYTHON);
    let rig = Rig::new().on("landlock");
    let script = "from socket import *
server = socket(AF_INET, SOCK_DGRAM); server.bind(('127.0.0.1', 0))
client = socket(AF_INET, SOCK_DGRAM); client.connect(server.getsockname()); server.close()
socket(AF_INET, SOCK_DGRAM).bind(('127.0.0.1', 0))
print(client.getpeername()[1], flush=True); input()";
    let mut session = rig.airlock(["run", "--", "/usr/bin/python3", "-c", script]).start();
    let address = format!("127.0.0.1:{}", session.line());
    assert_eq!(UdpSocket::bind(&address).unwrap_err().kind(), std::io::ErrorKind::AddrInUse);
    session.send("");
    session.finish().ok();
}

#[test]
fn the_supervisor_binds_and_labels_only_where_the_sandbox_may_write() {
    require!(LANDLOCK, PYTHON);
    let rig = Rig::new().on("landlock");
    let outside = rig.write("~/outside/file", "");
    rig.global("agent.filesystem.read = ['~/outside']");
    let path = outside.display();
    rig.assert_denied(&python(&format!("from socket import *; socket(AF_UNIX, SOCK_DGRAM).bind('{path}.sock' + str(__import__('os').getpid()))")), "PermissionError");
    rig.assert_denied(
        &python(&format!("import os; os.setxattr('{path}', 'user.a', b'b')")),
        "PermissionError",
    );
}

#[test]
fn no_socket_takes_another_machines_address_as_its_source() {
    require!(LANDLOCK, PYTHON);
    let rig = Rig::new().on("landlock");
    // These are `IP_FREEBIND` and `IPV6_FREEBIND`.
    for option in ["0, 15", "41, 78"] {
        let script =
            format!("from socket import *; socket(AF_INET6, SOCK_DGRAM).setsockopt({option}, 1)");
        rig.assert_denied(&python(&script), "PermissionError");
    }
}

#[test]
fn a_process_with_threads_binds_beneath_one_of_its_descriptors() {
    require!(LANDLOCK, PYTHON);
    let rig = Rig::new().on("landlock");
    let script = "import os, sys, threading; from socket import *
threading.Thread(target=threading.Event().wait, daemon=True).start()
os.makedirs('sockets', exist_ok=True)
path = f'/proc/self/fd/{os.open(DIRECTORY, os.O_PATH)}/{os.getpid()}'
server = socket(AF_UNIX); server.bind(path); server.listen()
socket(AF_UNIX).connect(path)";
    rig.inside(&python(&script.replace("DIRECTORY", "\"sockets\""))).run().ok();

    let outside = format!("{:?}", rig.mkdir("~/outside"));
    rig.global("agent.filesystem.read = ['~/outside']");
    rig.assert_denied(&python(&script.replace("DIRECTORY", &outside)), "PermissionError");
}

#[test]
fn a_grant_of_the_hosts_shared_memory_opens_that_file() {
    require!(LANDLOCK, PYTHON);
    let rig = Rig::new().on("landlock");
    let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    rig.own(file.path());
    let path = file.path().display();
    rig.global(&format!("agent.filesystem.write = ['{path}']"));
    rig.inside(&python(&format!("open('{path}', 'r+').write('shared')"))).run().ok();
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "shared");
}
