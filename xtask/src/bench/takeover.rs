//! How long each fault of a takeover leaves a program without its internet, with real dconf.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal};
use serde_json::Value;

use super::inputs::Server;
use super::timing::median;
use crate::scratch::Scratch;

const ROUNDS: u32 = 7;
/// Each round waits this much longer than the last, so that the faults fall at all points between
/// two of the takeover's own probes.
const ROUND_OFFSET: Duration = Duration::from_millis(60);
const ANSWER_TIMEOUT: Duration = Duration::from_millis(20);

struct Fault {
    name: &'static str,
    /// Each role of the takeover's, and the signal that it gets, in order.
    signals: &'static [(&'static str, Signal)],
    goal: &'static str,
}

const FAULTS: &[Fault] = &[
    Fault {
        name: "worker killed",
        signals: &[("worker", Signal::KILL)],
        goal: "no change of settings",
    },
    Fault { name: "worker stopped", signals: &[("worker", Signal::STOP)], goal: "3 s" },
    Fault { name: "supervisor killed", signals: &[("supervisor", Signal::KILL)], goal: "1 s" },
    Fault {
        name: "supervisor and worker killed",
        signals: &[
            ("supervisor", Signal::STOP),
            ("worker", Signal::KILL),
            ("supervisor", Signal::KILL),
        ],
        goal: "1 s",
    },
    Fault {
        name: "supervisor and guardian killed",
        signals: &[
            ("supervisor", Signal::STOP),
            ("guardian", Signal::KILL),
            ("supervisor", Signal::KILL),
        ],
        goal: "1 s",
    },
    Fault {
        name: "supervisor stopped, worker killed",
        signals: &[("supervisor", Signal::STOP), ("worker", Signal::KILL)],
        goal: "3 s",
    },
];

/// A GNOME session on a private bus.
struct Desktop<'a> {
    scratch: &'a Scratch,
    bus_address: String,
    _bus: Server,
}

/// The times from one fault.
struct Recovery {
    /// Until a program gets through, by the proxy or without it.
    stranded: Duration,
    /// Until the settings are back, if this fault should restore them.
    restored: Option<Duration>,
}

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    let desktop = Desktop::start(scratch)?;
    println!(
        "\nFrom a fault of the takeover until a request is served, or the settings are back. {ROUNDS} rounds."
    );
    for fault in FAULTS {
        let mut stranded = Vec::new();
        let mut restored = Vec::new();
        for round in 0..ROUNDS {
            let recovery = desktop.inject(fault, ROUND_OFFSET * round)?;
            stranded.push(recovery.stranded);
            restored.extend(recovery.restored);
        }

        let worst = stranded.iter().max().copied().context("nothing was timed")?;
        let usual = median(stranded)?;
        let settings = match restored.iter().max() {
            Some(time) => format!("back within {time:.0?}"),
            None => "unchanged".to_owned(),
        };
        let Fault { name, goal, .. } = fault;
        println!(
            "  {name:<34} stranded {usual:.0?}, at worst {worst:.0?}; settings {settings} (goal: {goal})"
        );
    }
    Ok(())
}

impl<'a> Desktop<'a> {
    fn start(scratch: &'a Scratch) -> Result<Self> {
        let mut daemon = scratch.command("dbus-daemon");
        daemon.args(["--session", "--print-address"]).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut bus = Server(daemon.spawn()?);
        let mut address = String::new();
        BufReader::new(bus.0.stdout.take().context("no output")?).read_line(&mut address)?;
        Ok(Self { scratch, bus_address: address.trim().into(), _bus: bus })
    }

    /// Turns the takeover on, causes `fault` after `delay`, and turns the takeover off.
    fn inject(&self, fault: &Fault, delay: Duration) -> Result<Recovery> {
        self.output(self.scratch.airlock(&["takeover", "on", "--port=0"]))?;
        let status = self.output(self.scratch.airlock(&["takeover", "status", "--json"]))?;
        let status: Value = status.parse()?;
        let number =
            |pointer: &str| status.pointer(pointer).and_then(Value::as_u64).context("no status");
        let port = u16::try_from(number("/port")?)?;
        std::thread::sleep(delay);

        let began = Instant::now();
        for (role, signal) in fault.signals {
            let pid = i32::try_from(number(&format!("/pids/{role}"))?)?;
            rustix::process::kill_process(Pid::from_raw(pid).context("no process")?, *signal)?;
        }
        while !is_served(port) && self.is_manual()? {}
        let stranded = began.elapsed();

        let only_restarts_the_worker = fault.signals == [("worker", Signal::KILL)];
        let restored = if only_restarts_the_worker {
            ensure!(self.is_manual()?, "the settings changed");
            None
        } else {
            while self.is_manual()? {}
            Some(began.elapsed())
        };
        self.output(self.scratch.airlock(&["takeover", "off"]))?;
        Ok(Recovery { stranded, restored })
    }

    /// Whether the desktop is set to use a proxy.
    fn is_manual(&self) -> Result<bool> {
        let mut get = self.scratch.command("gsettings");
        get.args(["get", "org.gnome.system.proxy", "mode"]);
        Ok(self.output(get)?.contains("manual"))
    }

    fn output(&self, mut command: Command) -> Result<String> {
        command
            .env("XDG_CURRENT_DESKTOP", "GNOME")
            .env("DBUS_SESSION_BUS_ADDRESS", &self.bus_address);
        let output = command.output()?;
        ensure!(
            output.status.success(),
            "{command:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn is_served(port: u16) -> bool {
    let request = || {
        let mut proxy = TcpStream::connect(("127.0.0.1", port))?;
        proxy.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        proxy.write_all(b"GET http://probe.airlock.invalid/ HTTP/1.0\r\n\r\n")?;
        proxy.read_exact(&mut [0])
    };
    request().is_ok()
}
