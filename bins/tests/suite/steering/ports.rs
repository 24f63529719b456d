//! Ports and hosts that are opened and closed while a session runs.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::{Agent, sessions};
use crate::rig::{DEADLINE, Rig, Run, Server, free_port, require};

/// Starts an echo server in the sandbox, and returns once it listens.
fn echo_inside(agent: &mut Agent, rig: &Rig, port: u16) {
    let server = "import os, socket, sys, threading
def echo(client):
    while data := client.recv(99): client.send(data)
listener = socket.create_server(('127.0.0.1', int(sys.argv[1])))
if os.fork(): sys.exit()
while True: threading.Thread(target=echo, args=[listener.accept()[0]]).start()";
    rig.write("echo.py", server);
    assert_eq!(agent.run(&format!("python3 -S echo.py {port}")), "");
}

fn connect_and_echo(port: u16) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(DEADLINE))?;
    stream.write_all(b"x")?;
    stream.read_exact(&mut [0])?;
    Ok(stream)
}

/// Answers the first line with the start of a response, and never ends that.
fn never_finish(mut client: TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    reader.read_line(&mut String::new())?;
    client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nopen\n")?;
    io::copy(&mut reader, &mut io::sink()).map(drop)
}

#[test]
fn status_shows_a_listener_with_the_command_that_publishes_it() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    let mut agent = Agent::start(&rig);
    assert_eq!(sessions(&rig)[0]["listening"], json!([]));
    let port = free_port();
    echo_inside(&mut agent, &rig, port);
    let command = format!("airlock allow --publish {port}");
    assert!(rig.airlock(["status"]).run().ok().contains(&command));
    assert!(connect_and_echo(port).is_err());

    rig.outside(&command).run().ok();
    let mut connection = connect_and_echo(port).unwrap();
    let listening = json!([{ "port": port, "host_port": port, "command": null }]);
    assert_eq!(sessions(&rig)[0]["listening"], listening);

    rig.airlock(["allow", "--revoke", "--publish", &port.to_string()]).run().ok();
    assert!(matches!(connection.read(&mut [0]), Ok(0)));
    assert!(connect_and_echo(port).is_err());
}

#[test]
fn a_port_is_published_at_another_number_by_config_flag_or_command() {
    require!(USER_NAMESPACES, LANDLOCK, PYTHON);
    for rig in Rig::on_both_backends() {
        let [inside, by_config, by_flag, by_command] = [(); 4].map(|()| free_port());
        rig.approve(&format!("network.publish = ['{by_config}:{inside}']"));
        let flag = format!("{by_flag}:{inside}");
        let mut agent = Agent::of(&mut Agent::command(&rig, &["--publish", &flag]));
        echo_inside(&mut agent, &rig, inside);
        rig.airlock(["allow", "--publish", &format!("{by_command}:{inside}")]).run().ok();
        for port in [by_config, by_flag, by_command] {
            connect_and_echo(port).unwrap();
        }
        assert_eq!(connect_and_echo(inside).is_err(), rig.has_mounts());
    }
}

#[test]
fn a_taken_port_stops_no_launch() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    let port = free_port();
    rig.approve(&format!("network.publish = [{port}]"));
    let mut first = Agent::start(&rig);
    echo_inside(&mut first, &rig, port);
    let second = rig.inside("echo started").run();
    assert_eq!(second.ok(), "started");
    assert!(second.stderr.contains(&port.to_string()), "{second:?}");
    assert!(second.stderr.contains("airlock allow --publish"), "{second:?}");
    connect_and_echo(port).unwrap();

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let flag = format!("{}:{port}", taken.local_addr().unwrap().port());
    let ran = rig.airlock(["allow", "--publish", &flag]).run();
    assert!(ran.refused("config-invalid").contains("in use"));
}

#[test]
fn host_ports_open_by_range_and_a_revoke_ends_their_connections() {
    require!(USER_NAMESPACES, LANDLOCK, CURL);
    for rig in Rig::on_both_backends() {
        let server = Server::new(never_finish);
        let port = server.address.port();
        let range = format!("{}-{port}", port - 1);
        let curl = format!("curl -sN {}; echo $?", server.address);
        let first_line = format!("exec 3<> /dev/tcp/127.0.0.1/{port}; echo >&3; head -c 4 <&3");
        let by_flag = ["run", "--host-port", &range, "--", "bash", "-c", &first_line];
        assert_eq!(rig.airlock(by_flag).run().ok(), "HTTP");

        let mut agent = Agent::start(&rig);
        assert_eq!(agent.run(&curl), "7");
        rig.airlock(["allow", "--host-port", &range]).run().ok();
        agent.begin(&curl);
        assert_eq!(agent.0.line(), "open");
        rig.airlock(["allow", "--revoke", "--host-port", &port.to_string()]).run().ok();
        assert!(matches!(agent.output().as_str(), "18" | "56"));
        assert_eq!(agent.run(&curl), "7");
    }
}

#[test]
fn ports_are_revoked_as_they_were_spelled_and_leave_the_file() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let _agent = Agent::start(&rig);
    let published = format!("{}:5173", free_port());
    rig.airlock(["allow", "--save", "--host-port", "80-90", "--publish", &published]).run().ok();
    let revoke = || rig.airlock(["allow", "--revoke", "--save", "80-90", &published]).run();
    assert_eq!(revoke().stderr.matches("in the running session").count(), 2);
    let saved = rig.read("airlock.local.toml");
    assert!(!saved.contains("80-90") && !saved.contains("5173"), "{saved}");
    let again = revoke();
    assert!(again.status == Some(0) && !again.stderr.contains("Closed"), "{again:?}");
}

#[test]
fn a_revoked_host_loses_its_connections() {
    require!(USER_NAMESPACES, LANDLOCK, CURL);
    for rig in Rig::on_both_backends() {
        let server = Server::new(never_finish);
        rig.global(&server.config(&["listed.test"], &["listed.test", "added.test"]));
        let mut agent = Agent::start(&rig);
        rig.airlock(["allow", "added.test"]).run().ok();
        for (host, tunnel) in [("listed.test", ""), ("added.test", "--proxytunnel")] {
            agent.begin(&format!("curl -sN {tunnel} http://{host}; echo $?"));
            assert_eq!(agent.0.line(), "open");
            rig.airlock(["allow", "--revoke", host]).run().ok();
            assert!(matches!(agent.output().as_str(), "18" | "56"));
            assert!(agent.run(&format!("curl -s http://{host}")).contains("host-denied"));
        }

        rig.airlock(["allow", "added.test"]).run().ok();
        agent.begin("curl -sN http://added.test");
        assert_eq!(agent.0.line(), "open");
    }
}
