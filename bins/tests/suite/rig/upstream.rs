//! A real HTTPS server on loopback, under a CA of its own in `~/tls`.

use super::host::free_port;
use super::process::{Run, Running};
use super::user::{CANARY, Rig};

/// A server that is killed when this is dropped.
pub(crate) struct Upstream {
    pub(crate) address: String,
    _process: Running,
}

impl Upstream {
    /// Makes `ca.pem`, and `cert.pem` and `key.pem` for `names`.
    pub(crate) fn certify(rig: &Rig, names: &[&str]) {
        let names: Vec<_> = names.iter().map(|name| format!("DNS:{name}")).collect();
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let script = format!(
            "{new} -subj /CN=Test -keyout ca.key -out ca.pem
            {new} -subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
                -addext basicConstraints=CA:FALSE -addext subjectAltName={}",
            names.join(",")
        );
        rig.outside(&script).current_dir(rig.mkdir("~/tls")).run().ok();
    }

    /// Runs a script in `~/tls` that serves, and prints its port once it does.
    pub(crate) fn script(rig: &Rig, script: &str) -> Self {
        let mut process =
            rig.outside(script).current_dir(rig.path("~/tls")).env("KEY", CANARY).start();
        Self { address: format!("127.0.0.1:{}", process.line()), _process: process }
    }

    /// nginx, as one process. It answers with the protocol, the path, and whether the request had
    /// the key.
    pub(crate) fn nginx(rig: &Rig, names: &[&str]) -> Self {
        Self::certify(rig, names);
        let port = free_port();
        let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temp_paths = kinds.map(|kind| format!("{kind}_temp_path .;")).concat();
        let config = format!(
            "daemon off; master_process off; pid pid; worker_rlimit_nofile 8192;
            events {{ worker_connections 4000; }}
            http {{
                {temp_paths} access_log access.log;
                map $http_authorization $key {{ 'Bearer {CANARY}' yes; default no; }}
                server {{
                    listen 127.0.0.1:{port} ssl http2 backlog=2048;
                    ssl_certificate cert.pem; ssl_certificate_key key.pem;
                    return 200 '$server_protocol $request_uri key=$key connection=$connection\\n';
                }}
            }}"
        );
        rig.write("~/tls/nginx.conf", config);

        let nginx = "ulimit -n hard; exec nginx -e stderr -p $PWD -c nginx.conf";
        Self::script(rig, &format!("({}) & {nginx}", once_listening(port)))
    }

    /// Serves `upstream.js`, in HTTP/1.1 and HTTP/2.
    pub(crate) fn https(rig: &Rig, names: &[&str]) -> Self {
        Self::certify(rig, names);
        rig.write("~/tls/upstream.js", include_str!("upstream.js"));
        Self::script(rig, "exec node upstream.js")
    }
}

/// A script that prints `port` once it is listening, for servers that do not say so themselves.
pub(crate) fn once_listening(port: u16) -> String {
    format!("until ss -Hltn sport = :{port} | grep -q .; do kill -0 $$; done; echo {port}")
}
