//! The system's own programs and conventions hold inside.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use super::lived_in_on_both_backends;
use super::mirror::Company;
use crate::rig::{
    CANARY, Rig, Run, Server, Upstream, free_port, once_listening, require, system_command,
};

/// Runs `script` as the rig's user, on a host where root has run `prepare` over a copy of `/etc`.
fn with_changed_etc(rig: &Rig, prepare: &str, script: &str) -> std::process::Command {
    let user = rig.outside(script);
    let overlay = "mount -t tmpfs tmpfs /mnt; mkdir /mnt/upper /mnt/work
        mount -t overlay overlay -o lowerdir=/etc,upperdir=/mnt/upper,workdir=/mnt/work /etc";
    let mut command = system_command("unshare");
    command.args([
        "--mount",
        "--uts",
        "sh",
        "-ec",
        &format!("{overlay}\n{prepare}\nexec \"$@\""),
        "sh",
    ]);
    command.arg(user.get_program()).args(user.get_args()).current_dir(&rig.project);
    command.envs(user.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

#[test]
fn ssh_starts_with_a_drop_in_of_roots_and_keeps_its_settings() {
    require!(ROOT, OPENSSH);
    let prepare = "echo 'sam:x:1437:1437::/nonexistent:/bin/sh' >> /etc/passwd
        mkdir -p /etc/ssh/ssh_config.d; echo 'Include /etc/ssh/ssh_config.d/*.conf' > /etc/ssh/ssh_config
        printf 'Include /etc/ssh/more\\nServerAliveInterval 77\\n' > /etc/ssh/ssh_config.d/corp.conf
        echo 'ConnectionAttempts 7' > /etc/ssh/more; chmod -R a+rX /etc/ssh/ssh_config* /etc/ssh/more";
    for rig in lived_in_on_both_backends() {
        let show = "ssh -G git.test | grep -E '^(serveraliveinterval|connectionattempts)' | xargs";
        rig.write("show", show);
        let script = "sh show; airlock run -- sh show
            echo \"ssh.hosts = ['git.test']\" > airlock.toml; airlock trust --yes >&2; airlock run -- sh show";
        assert_eq!(
            with_changed_etc(&rig, prepare, script).run().ok(),
            ["connectionattempts 7 serveraliveinterval 77"; 3].join("\n")
        );
    }
}

#[test]
fn a_file_of_the_second_group_keeps_it() {
    require!(ROOT);
    let script = "sed -i s/a/b/ file; cp -p file copy; tar cf archive file; mkdir -p out; tar -C out --same-owner -xpf archive
        touch new; chgrp 1438 new; ! chgrp 0 new 2> /dev/null";
    for rig in lived_in_on_both_backends() {
        for mut command in [rig.outside(script), rig.inside(script)] {
            rig.outside("rm -rf copy new out; echo a > file; chgrp 1438 file; chmod 640 file")
                .run()
                .ok();
            let ran = command.run();
            assert!(ran.ok().is_empty() && !ran.stderr.contains("Invalid"), "{ran:?}");
            assert_eq!(
                rig.outside("stat -c %g:%a file copy new | cut -c1-8 | xargs").run().ok(),
                "1438:640 1438:640 1438:644"
            );
        }

        // The supervisor changes nothing that the sandbox may only read.
        let notes = rig.write("~/notes/file", "");
        rig.global("agent.filesystem.read = ['~/notes']");
        let error = if rig.has_mounts() { "Read-only" } else { "Permission denied" };
        rig.assert_denied(&format!("chgrp 1438 {}", notes.display()), error);
    }
}

#[test]
fn a_server_inside_answers_at_every_name_and_address_of_loopback() {
    require!(ROOT, PYTHON, CURL);
    let prepare = "hostname laptop; printf '127.0.0.1 localhost app.test\\n127.0.1.1 laptop\\n127.0.0.9 api.test\\n' > /etc/hosts";
    let fetch = r#"import http.server, subprocess, threading, urllib.request
server = http.server.ThreadingHTTPServer(("0.0.0.0", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for host in ["laptop", "app.test", "api.test", "127.0.0.2", "127.9.9.9"]:
    url = f"http://{host}:{server.server_port}/page"
    print(urllib.request.urlopen(url).read().decode(), subprocess.getoutput(f"curl -s {url}"), end=" ")"#;
    for rig in lived_in_on_both_backends() {
        rig.write("fetch.py", fetch);
        rig.write("page", "ok");
        rig.global("network.allow = ['*.test']");
        let ran = with_changed_etc(
            &rig,
            prepare,
            "/usr/bin/python3 fetch.py; airlock run -- /usr/bin/python3 fetch.py",
        )
        .run();
        assert_eq!(ran.ok().trim(), ["ok"; 20].join(" "));

        // The host's own servers are at none of them.
        let server = TcpListener::bind("0.0.0.0:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let ask_the_proxy = format!("curl -s --noproxy '' -x $HTTP_PROXY http://127.0.0.2:{port}/");
        assert!(rig.inside(&ask_the_proxy).run().ok().contains("host-denied"));
    }
}

#[test]
fn ping_reaches_localhost_and_nothing_else() {
    require!(ROOT, PING, IPROUTE);
    for rig in lived_in_on_both_backends() {
        // Without namespaces, only a host that lets its users ping can let a sandbox.
        let range = if rig.has_mounts() { "1 0" } else { "0 9999" };
        let script = "ping -c1 localhost; airlock run -- ping -c1 localhost; ! airlock run -- ping -c1 -W1 192.0.2.1";
        let changed = with_changed_etc(
            &rig,
            &format!(
                "ip link set lo up; ip address add 192.0.2.1/32 dev lo; echo {range} > /proc/sys/net/ipv4/ping_group_range"
            ),
            script,
        );
        let mut in_own_network = system_command("unshare");
        in_own_network
            .arg("--net")
            .arg(changed.get_program())
            .args(changed.get_args())
            .current_dir(&rig.project);
        let ran = in_own_network
            .envs(changed.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .run();
        assert_eq!(ran.ok().matches("1 received").count(), 2, "{ran:?}");
        assert!(ran.stderr.contains("Network is unreachable"), "{ran:?}");
    }
}

#[test]
fn a_socks_proxy_is_the_way_out() {
    require!(ROOT, USER_NAMESPACES, CURL, IPROUTE, SOCKS_SERVER);
    let rig = Rig::lived_in();
    let server = Server::http();
    let port = free_port();
    // Only the proxy knows this name.
    let socks = format!(
        "({}) & exec microsocks -i 127.0.0.1 -p {port} -u sam -P {CANARY}",
        once_listening(port)
    );
    let mut socks =
        with_changed_etc(&rig, "echo '127.0.0.1 wiki.test' >> /etc/hosts", &socks).start();
    socks.line();

    let wiki = format!("wiki.test:{}", server.address.port());
    rig.global(&format!("network.allow = ['{wiki}']"));
    let fetch = format!(
        "curl -s http://{wiki}/plain; curl -s -p http://{wiki}/tunnel; curl -s http://other.test/; env"
    );
    let ran = rig
        .inside(&fetch)
        .env("ALL_PROXY", format!("socks5h://sam:{CANARY}@127.0.0.1:{port}"))
        .run();
    assert!(
        ran.ok().starts_with(&format!(
            "served {wiki} /plain\nserved {wiki} /tunnel\nerror[host-denied]"
        )),
        "{ran:?}"
    );
    assert!(!ran.stdout.contains(CANARY));

    rig.global(&format!(
        "[network]\nallow = ['{wiki}']\nupstream_proxy = 'socks5://sam:wrong@127.0.0.1:{port}'"
    ));
    assert!(rig.inside(&fetch).run().stdout.contains("the SOCKS proxy refused the login"));
}

#[test]
fn a_root_in_any_usual_variable_is_still_trusted_once_there_is_a_route() {
    require!(USER_NAMESPACES, CURL, OPENSSL, NGINX, IPROUTE);
    let rig = Rig::new();
    let server = Upstream::nginx(&rig, &["routed.test", "plain.test"]);
    let address = &server.address;
    rig.global(&format!(
        "[network]\nallow = ['plain.test']\nroutes = [{{ host = 'routed.test' }}]\n\
         hosts = {{ 'routed.test' = '{address}', 'plain.test' = '{address}' }}"
    ));
    let fetch = "for host in routed plain; do curl -sSo /dev/null -w '%{http_code} ' https://$host.test/; done";
    for variable in ["CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"] {
        assert_eq!(
            rig.inside(fetch).env(variable, rig.path("~/tls/ca.pem")).run().ok(),
            "200 200 "
        );
    }
    assert!(rig.inside("curl -s https://routed.test/").run().ok().contains("`[network] extra_ca`"));

    rig.write("~/.npmrc", format!("cafile={}", rig.path("~/tls/ca.pem").display()));
    assert_eq!(rig.inside(fetch).run().ok(), "200 200 ");
}

#[test]
fn fedoras_roots_are_found_and_a_host_with_none_is_refused() {
    require!(ROOT, USER_NAMESPACES);
    let rig = Rig::lived_in();
    rig.global("network.routes = [{ host = 'routed.test' }]");
    let count = "airlock run -- sh -c 'test $(grep -c BEGIN $SSL_CERT_FILE) -gt 10'";
    let to_fedora = "mkdir -pm755 /etc/pki /etc/pki/ca-trust /etc/pki/ca-trust/extracted /etc/pki/ca-trust/extracted/pem
        mv /etc/ssl/certs/ca-certificates.crt /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem";
    with_changed_etc(&rig, to_fedora, count).run().ok();
    let refused = with_changed_etc(&rig, "rm /etc/ssl/certs/ca-certificates.crt", count).run();
    assert!(refused.refused("config-invalid").contains("no root certificates"));
}

#[test]
#[ignore = "slow: `cargo xtask slow` installs Chromium"]
fn chromium_trusts_extra_ca_and_routed_hosts() {
    require!(CHROMIUM, PYTHON, OPENSSL);
    for rig in lived_in_on_both_backends() {
        let company = Company::new(rig);
        let rig = &company.rig;
        let address = company.authority.replace("localhost", "127.0.0.1");
        let network = format!("[network]\nhosts.'mirror.corp.test' = '{address}'\n");
        let flags = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-first-run --disable-background-networking";
        let page = || {
            let script =
                format!("chromium {flags} --dump-dom https://mirror.corp.test/npm/@corp/lib 2>&1");
            rig.inside(&script).env("KEY", CANARY).run().stdout
        };
        rig.global(&format!("{network}allow = ['mirror.corp.test']"));
        let untrusted = page();
        assert!(untrusted.contains("ERR_CERT_AUTHORITY_INVALID"), "{untrusted}");

        rig.global(&format!("{network}allow = ['mirror.corp.test']\nextra_ca = ['~/tls/ca.pem']"));
        assert!(!page().contains("ERR_CERT"));
        let route =
            "{ host = 'mirror.corp.test', inject = { header = 'Authorization', secret = 'KEY' } }";
        rig.global(&format!(
            "secrets.KEY.source = 'env'\n{network}routes = [{route}]\nextra_ca = ['~/tls/ca.pem']"
        ));
        assert!(page().contains("dist-tags"));
    }
}

#[test]
fn nss_reads_the_roots_however_many_there_are() {
    require!(OPENSSL, NSS_TOOLS);
    for rig in Rig::on_both_backends() {
        Upstream::certify(&rig, &["a.test"]);
        rig.outside("cat /etc/ssl/certs/ca-certificates.crt ~/tls/ca.pem > ~/tls/all.pem; cp ~/tls/cert.pem .").run().ok();
        let verify = "mkdir -p ~/.pki/nssdb; cd ~/.pki/nssdb; test -e key4.db || certutil -N -d sql:. --empty-password
            vfychain -d sql:. -u 1 -a $OLDPWD/cert.pem";
        assert_ne!(rig.inside(verify).run().status, Some(0));
        for file in ["ca.pem", "all.pem"] {
            rig.global(&format!("network.extra_ca = ['~/tls/{file}']"));
            rig.inside(verify).run().ok();
        }
    }
}

#[test]
fn why_advises_no_grant_that_cannot_work() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let _listener = UnixListener::bind(rig.mkdir("~/run").join("docker.sock")).unwrap();
    for subject in [
        "~/run/docker.sock",
        "unix:///run/other",
        "/proc/1/environ",
        "/dev/shm",
        "/usr/lib/os-release",
    ] {
        let question = format!("airlock why {subject}");
        for mut command in [rig.outside(&question), rig.inside(&question)] {
            let ran = command.run();
            assert!(!ran.ok().contains("--allow-"), "{ran:?}");
        }
    }
    assert!(rig.outside("airlock why ~/run/docker.sock").run().ok().contains("no grant opens one"));
    assert!(rig.outside("airlock why ~/run").run().ok().contains("--allow-read"));
}

#[test]
fn why_tells_a_server_inside_from_a_service_outside() {
    require!(PYTHON);
    for rig in Rig::on_both_backends() {
        let service = Server::http().address.port();
        let own = free_port();
        let serve = format!(
            "import socket; server = socket.create_server(('localhost', {own})); print(flush=True); input()"
        );
        let mut session = rig.airlock(["run", "--", "/usr/bin/python3", "-c", &serve]).start();
        session.line();

        let why =
            |port: u16| rig.airlock(["why", &format!("localhost:{port}")]).run().ok().to_owned();
        assert!(
            why(own).contains("a server in the sandbox listens")
                && !why(own).contains("host_ports"),
            "{}",
            why(own)
        );
        assert!(
            why(service).contains("a service of the host's listens")
                && !why(service).contains("publish"),
            "{}",
            why(service)
        );
        assert!(why(service).contains(&format!("host_ports = [{service}]")));
        let elsewhere = rig.airlock(["why", &format!("127.0.1.1:{service}")]).run();
        assert!(elsewhere.ok().contains(&format!("connect to localhost:{service}")));
        assert!(why(free_port()).contains("Nothing listens"));

        // The agent learns how to ask, and not what runs on the host.
        let inside = rig.inside(&format!("airlock why {service}")).run();
        assert!(
            inside.ok().contains("host_ports") && !inside.ok().contains("listens"),
            "{inside:?}"
        );
        session.send("");
        session.finish().ok();
    }
}

#[test]
fn one_command_installs_the_apparmor_profile() {
    require!(ROOT);
    let rig = Rig::lived_in();
    rig.script("~/bin/sudo", "echo with sudo >&2; shift; exec \"$@\"");
    let prepare = "mkdir -p /etc/apparmor.d; chown 1437 /etc/apparmor.d";
    let install = "airlock doctor --install-apparmor > /dev/null || test $? = 1; cat /etc/apparmor.d/airlock-shim-*";

    rig.script("~/bin/apparmor_parser", "cat > ~/loaded");
    let ran = with_changed_etc(&rig, prepare, install).run();
    assert_eq!(ran.ok(), rig.read("~/loaded").trim());
    assert!(
        ran.stdout.contains(&format!("\"{}/airlock-shim\" flags", rig.bin.display())),
        "{ran:?}"
    );
    assert!(ran.stderr.starts_with("with sudo"), "{ran:?}");

    rig.script("~/bin/apparmor_parser", "exit 1");
    let failing = "! airlock doctor --install-apparmor; ! ls /etc/apparmor.d/airlock-shim-*";
    let ran = with_changed_etc(&rig, prepare, failing).run();
    assert!(ran.ok().is_empty() && ran.stderr.contains("error[confine-unavailable]"), "{ran:?}");
}
