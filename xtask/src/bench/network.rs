//! The proxy against a direct connection, to nginx on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::inputs::{Server, directory_of};
use crate::scratch::Scratch;
use crate::workspace;

const ROUNDS: usize = 9;

/// Airlock tunnels to this host, and intercepts the traffic of [`ROUTED_HOST`].
const TUNNELLED_HOST: &str = "tunnel.test";
const ROUTED_HOST: &str = "route.test";

// Each script prints numbers, and their median counts. `$URL` is the server and `$CURL` its client.
const BULK: &str = "$CURL -w '%{speed_download}\\n' -o /dev/null $URL/large";
const LATENCY: &str = "$CURL -w '%{time_total}\\n' -H 'Connection: close' --no-sessionid -o /dev/null \"$URL/small?[1-200]\"";
const REQUESTS: &str = "wrk -t1 -c8 -d2s $URL/small > out; ! grep Non-2xx out >&2 && awk '/^Requests.sec/ { print $2 }' out";

struct Measurement {
    name: &'static str,
    host: &'static str,
    script: &'static str,
    unit: &'static str,
    /// The size of `unit`, in what the script prints.
    unit_size: f64,
    goal: &'static str,
}

const MEASUREMENTS: [Measurement; 4] = [
    Measurement {
        name: "tunnelled HTTPS, bulk",
        host: TUNNELLED_HOST,
        script: BULK,
        unit: "MB/s",
        unit_size: 1e6,
        goal: "at least 0.8x",
    },
    Measurement {
        name: "a new TLS connection, latency",
        host: TUNNELLED_HOST,
        script: LATENCY,
        unit: "µs",
        unit_size: 1e-6,
        goal: "at most 1.25x",
    },
    Measurement {
        name: "intercepted requests, 8 at once",
        host: ROUTED_HOST,
        script: REQUESTS,
        unit: "a second",
        unit_size: 1.0,
        goal: "at least 0.3x",
    },
    Measurement {
        name: "intercepted HTTPS, bulk",
        host: ROUTED_HOST,
        script: BULK,
        unit: "MB/s",
        unit_size: 1e6,
        goal: "at least 0.65x",
    },
];

/// Another proxy, to compare with.
struct Peer {
    name: &'static str,
    /// The host whose traffic Airlock handles as this proxy does.
    comparable_host: &'static str,
    /// The arguments that send curl through it.
    curl_args: String,
    _server: Server,
}

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    let port = free_port()?;
    let _nginx = start_nginx(scratch, port)?;
    let config = format!(
        "secrets.KEY.source = 'env'\n[network]\nallow = ['{TUNNELLED_HOST}']\nextra_ca = ['~/ca.pem']\n\
         hosts = {{ '{TUNNELLED_HOST}' = '127.0.0.1:{port}', '{ROUTED_HOST}' = '127.0.0.1:{port}' }}\n\
         routes = [{{ host = '{ROUTED_HOST}', inject = {{ header = 'Authorization', secret = 'KEY' }} }}]"
    );
    scratch.write(".config/airlock/airlock.toml", &config)?;

    println!(
        "\nThrough the proxy, against a direct connection to nginx. Medians of {ROUNDS} interleaved rounds."
    );
    let mut peers = Vec::new();
    peers.extend(start_tinyproxy(scratch)?);
    peers.extend(start_mitmproxy(scratch)?);
    for measurement in &MEASUREMENTS {
        measurement.take(scratch, port, &peers)?;
    }
    Ok(())
}

impl Measurement {
    /// `port` is nginx's.
    fn take(&self, scratch: &Scratch, port: u16, peers: &[Peer]) -> Result<()> {
        let Self { name, host, unit, goal, .. } = *self;
        let nginx = format!("127.0.0.1:{port}");
        // Both sides load one certificate, since a whole bundle would swamp a handshake's cost.
        let ca_inside = match host {
            ROUTED_HOST => "--cacert $(openssl x509 -in $SSL_CERT_FILE -out own.pem; echo own.pem)",
            _ => "--cacert ca.pem",
        };

        let mut baseline = Vec::new();
        let mut ours = Vec::new();
        for _ in 0..ROUNDS {
            baseline.extend(self.run(scratch.command("sh"), &nginx, "--cacert ca.pem")?);
            ours.extend(self.run(scratch.airlock(&["run", "--", "sh"]), host, ca_inside)?);
        }
        let baseline = median(baseline)?;
        let ours = median(ours)?;
        let ratio = ours / baseline;
        println!(
            "  {name:<34} {ours:>6.0} against {baseline:>6.0} {unit}: {ratio:.2}x (goal: {goal})"
        );

        // wrk cannot use a proxy.
        if self.script == REQUESTS {
            return Ok(());
        }
        for peer in peers.iter().filter(|peer| peer.comparable_host == host) {
            let theirs = median(self.run(scratch.command("sh"), &nginx, &peer.curl_args)?)?;
            println!("    {:<32} {theirs:>6.0}: {:.2}x", peer.name, theirs / baseline);
        }
        Ok(())
    }

    /// Runs the script in `shell`, and returns its numbers in this measurement's unit.
    fn run(&self, mut shell: Command, server: &str, curl_args: &str) -> Result<Vec<f64>> {
        let script =
            format!("URL=https://{server} CURL=\"curl -fsS {curl_args}\"; {}", self.script);
        let mut numbers = Vec::new();
        for line in workspace::output(shell.args(["-ec", &script]))?.lines() {
            numbers.push(line.parse::<f64>()? / self.unit_size);
        }
        Ok(numbers)
    }
}

fn start_nginx(scratch: &Scratch, port: u16) -> Result<Server> {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let names = format!("subjectAltName=DNS:{TUNNELLED_HOST},DNS:{ROUTED_HOST},IP:127.0.0.1");
    let prepare = format!(
        "cd; {new} -subj /CN=Bench -keyout ca.key -out ca.pem 2> /dev/null; cp ca.pem project
        {new} -subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext {names} 2> /dev/null
        head -c 1G /dev/urandom > large; head -c 600 /dev/urandom | base64 > small"
    );
    workspace::run(scratch.command("sh").args(["-ec", &prepare]))?;

    let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temp_paths = kinds.map(|kind| format!("{kind}_temp_path .;")).concat();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}}
        http {{
            {temp_paths} access_log off; keepalive_requests 1000000;
            server {{
                listen 127.0.0.1:{port} ssl; root .;
                ssl_protocols TLSv1.3; ssl_certificate cert.pem; ssl_certificate_key key.pem;
            }}
        }}"
    );
    scratch.write("nginx.conf", &config)?;

    let mut nginx = scratch.command("nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(scratch.home());
    start_server(&mut nginx, port)
}

fn start_tinyproxy(scratch: &Scratch) -> Result<Option<Peer>> {
    let name = "tinyproxy";
    let Some(mut command) = peer_command(scratch, name) else { return Ok(None) };
    let port = free_port()?;
    let config = format!("Port {port}\nListen 127.0.0.1\nTimeout 60\nLogLevel Critical\n");
    scratch.write("project/tinyproxy.conf", &config)?;
    command.args(["-d", "-c", "tinyproxy.conf"]);
    Ok(Some(Peer {
        name,
        comparable_host: TUNNELLED_HOST,
        curl_args: format!("-x 127.0.0.1:{port} --cacert ca.pem"),
        _server: start_server(&mut command, port)?,
    }))
}

fn start_mitmproxy(scratch: &Scratch) -> Result<Option<Peer>> {
    let name = "mitmdump";
    let Some(mut command) = peer_command(scratch, name) else { return Ok(None) };
    let port = free_port()?;
    command.args(["-q", "--listen-host", "127.0.0.1", "-p", &port.to_string()]);
    command.args(["--set", "stream_large_bodies=1m"]);
    command.args(["--set", "ssl_verify_upstream_trusted_ca=ca.pem"]);
    Ok(Some(Peer {
        name,
        comparable_host: ROUTED_HOST,
        curl_args: format!("-x 127.0.0.1:{port} --cacert ../.mitmproxy/mitmproxy-ca-cert.pem"),
        _server: start_server(&mut command, port)?,
    }))
}

/// If the program is not on `PATH`, this says that it is skipped.
fn peer_command(scratch: &Scratch, name: &str) -> Option<Command> {
    let Some(directory) = directory_of(name) else {
        println!("  {name} is skipped: it is not on PATH");
        return None;
    };
    let mut command = scratch.command(directory.join(name));
    command.stdout(Stdio::null());
    Some(command)
}

/// Returns once the server listens on `port`.
fn start_server(command: &mut Command, port: u16) -> Result<Server> {
    let mut server = Server(command.spawn()?);
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        ensure!(server.0.try_wait()?.is_none(), "{command:?} did not start");
    }
    Ok(server)
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn median(mut values: Vec<f64>) -> Result<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().context("nothing was measured")
}
