//! The proxy against a direct connection, to nginx on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::scratch::Scratch;
use crate::workspace;

const ROUNDS: usize = 9;

/// Each script prints numbers, and the median counts. `$URL` is the server and `$CURL` its client.
const BULK: &str = "$CURL -w '%{speed_download}\\n' -o /dev/null $URL/large";
const LATENCY: &str = "$CURL -w '%{time_total}\\n' -H 'Connection: close' --no-sessionid -o /dev/null \"$URL/small?[1-200]\"";
const REQUESTS: &str = "wrk -t1 -c8 -d2s $URL/small > out; ! grep Non-2xx out >&2 && awk '/^Requests.sec/ { print $2 }' out";

/// What, the host, the script, its unit and that unit's size, and the goal.
type Measure = (&'static str, &'static str, &'static str, (&'static str, f64), &'static str);

const MEASURES: &[Measure] = &[
    ("tunnelled HTTPS, bulk", "tunnel.test", BULK, ("MB/s", 1e6), "at least 0.8x"),
    ("a new TLS connection, latency", "tunnel.test", LATENCY, ("µs", 1e-6), "at most 1.25x"),
    ("intercepted requests, 8 at once", "route.test", REQUESTS, ("a second", 1.0), "at least 0.3x"),
    ("intercepted HTTPS, bulk", "route.test", BULK, ("MB/s", 1e6), "at least 0.65x"),
];

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    let port = free_port()?;
    let _nginx = start_nginx(scratch, port)?;
    let config = format!(
        "secrets.KEY.source = 'env'\n[network]\nallow = ['tunnel.test']\nextra_ca = ['~/ca.pem']\n\
         hosts = {{ 'tunnel.test' = '127.0.0.1:{port}', 'route.test' = '127.0.0.1:{port}' }}\n\
         routes = [{{ host = 'route.test', inject = {{ header = 'Authorization', secret = 'KEY' }} }}]"
    );
    scratch.write(".config/airlock/airlock.toml", &config)?;

    println!(
        "\nThrough the proxy, against a direct connection to nginx. Medians of {ROUNDS} interleaved rounds."
    );
    let peers =
        [("tunnel.test", start_tinyproxy(scratch)?), ("route.test", start_mitmproxy(scratch)?)];
    for (what, host, script, (unit, size), goal) in MEASURES {
        // Both sides load one certificate, since a whole bundle would swamp a handshake's cost.
        let ca = if *host == "route.test" {
            "$(openssl x509 -in $SSL_CERT_FILE -out own.pem; echo own.pem)"
        } else {
            "ca.pem"
        };
        let inside = format!("URL=https://{host} CURL=\"curl -fsS --cacert {ca}\"; {script}");
        let direct =
            format!("URL=https://127.0.0.1:{port} CURL='curl -fsS --cacert ca.pem'; {script}");
        let (mut baseline, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            baseline.extend(numbers(&workspace::output(
                scratch.command("sh").args(["-ec", &direct]),
            )?)?);
            let mut session = scratch.airlock(&["run", "--", "sh", "-ec", &inside]);
            ours.extend(numbers(&workspace::output(&mut session)?)?);
        }
        let (baseline, ours) = (median(baseline)? / size, median(ours)? / size);
        println!(
            "  {what:<34} {ours:>6.0} against {baseline:>6.0} {unit}: {:.2}x (goal: {goal})",
            ours / baseline
        );
        // wrk cannot use a proxy.
        let peers = peers.iter().filter(|(like, _)| like == host && *script != REQUESTS);
        for Peer { name, curl, .. } in peers.flat_map(|(_, peer)| peer) {
            let through = format!("URL=https://127.0.0.1:{port} CURL='curl -fsS {curl}'; {script}");
            let theirs = median(numbers(&workspace::output(
                scratch.command("sh").args(["-ec", &through]),
            )?)?)?
                / size;
            println!("    {name:<32} {theirs:>6.0}: {:.2}x", theirs / baseline);
        }
    }
    Ok(())
}

fn start_nginx(scratch: &Scratch, port: u16) -> Result<Server> {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let names = "subjectAltName=DNS:tunnel.test,DNS:route.test,IP:127.0.0.1";
    let prepare = format!(
        "cd; {new} -subj /CN=Bench -keyout ca.key -out ca.pem 2> /dev/null; cp ca.pem project
        {new} -subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext {names} 2> /dev/null
        head -c 1G /dev/urandom > large; head -c 600 /dev/urandom | base64 > small"
    );
    workspace::run(scratch.command("sh").args(["-ec", &prepare]))?;
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path .;"));
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}} http {{ {} access_log off; keepalive_requests 1000000;
        server {{ listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.3; ssl_certificate cert.pem; ssl_certificate_key key.pem; root .; }} }}",
        paths.concat()
    );
    scratch.write("nginx.conf", &config)?;
    let mut command = scratch.command("nginx");
    Server::start(
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(scratch.home()),
        port,
    )
}

/// It tunnels, as Airlock does for a listed host.
fn start_tinyproxy(scratch: &Scratch) -> Result<Option<Peer>> {
    let port = free_port()?;
    scratch.write(
        "project/tinyproxy.conf",
        &format!("Port {port}\nListen 127.0.0.1\nTimeout 60\nLogLevel Critical\n"),
    )?;
    Peer::start(scratch, "tinyproxy", "-d -c tinyproxy.conf", (port, "ca.pem"))
}

/// It intercepts, as Airlock does for a route.
fn start_mitmproxy(scratch: &Scratch) -> Result<Option<Peer>> {
    let port = free_port()?;
    let args = format!(
        "-q --listen-host 127.0.0.1 -p {port} --set stream_large_bodies=1m --set ssl_verify_upstream_trusted_ca=ca.pem"
    );
    Peer::start(scratch, "mitmdump", &args, (port, "../.mitmproxy/mitmproxy-ca-cert.pem"))
}

struct Peer {
    name: &'static str,
    /// The arguments that send curl through it.
    curl: String,
    _server: Server,
}

impl Peer {
    fn start(
        scratch: &Scratch,
        name: &'static str,
        args: &str,
        (port, ca): (u16, &str),
    ) -> Result<Option<Self>> {
        let Some(directory) = super::find(name) else {
            println!("  {name} is skipped: it is not on PATH");
            return Ok(None);
        };
        let mut command = scratch.command(directory.join(name));
        let _server = Server::start(command.args(args.split(' ')).stdout(Stdio::null()), port)?;
        Ok(Some(Self { name, curl: format!("-x 127.0.0.1:{port} --cacert {ca}"), _server }))
    }
}

impl Server {
    fn start(command: &mut Command, port: u16) -> Result<Self> {
        let mut server = Self(command.spawn()?);
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            ensure!(server.0.try_wait()?.is_none(), "{command:?} did not start");
        }
        Ok(server)
    }
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn numbers(text: &str) -> Result<Vec<f64>> {
    Ok(text.lines().map(str::parse).collect::<Result<_, _>>()?)
}

fn median(mut values: Vec<f64>) -> Result<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().context("nothing was measured")
}
