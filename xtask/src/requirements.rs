//! What a test or a task may need from the machine, how to probe for it, and how to get it.
//!
//! Every test may assume git, a C compiler, and a base system: bash, coreutils, findutils, grep,
//! sed, awk, tar, gzip and util-linux.

#![expect(missing_docs, reason = "each entry of the table has its description in `name`")]

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The `PATH` on which the tests look for the system's programs.
pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

/// The ordinary user that tests become when they are run as root.
pub const NOBODY: u32 = 65534;

/// Something that a machine may lack.
#[derive(Clone, Copy)]
pub struct Requirement {
    pub name: &'static str,
    pub probe: Probe,
    pub remedy: Remedy,
}

/// How to find out whether a requirement is met.
#[derive(Clone, Copy)]
pub enum Probe {
    /// The requirement's name is that of a program on [`SYSTEM_PATH`].
    Program,
    /// This shell script succeeds for an ordinary user, with [`SYSTEM_PATH`].
    System(&'static str),
    /// This shell script succeeds in [`downloads`], with the [`developer_path`].
    Developer(&'static str),
    Function(fn() -> bool),
}

/// How to meet a requirement.
#[derive(Clone, Copy)]
pub enum Remedy {
    /// Install these Debian packages.
    Packages(&'static [&'static str]),
    /// Run `cargo xtask setup`, which needs these to install it.
    Setup(&'static [Requirement]),
    /// Run this command.
    Command(&'static str),
}

// The kernel and the account.

pub const ROOT: Requirement = Requirement {
    name: "root",
    probe: Probe::Function(is_root),
    remedy: Remedy::Command("cargo xtask test  # as root"),
};
pub const USER_ACCOUNT: Requirement = Requirement {
    name: "an entry in /etc/passwd",
    probe: Probe::System("id -un"),
    remedy: Remedy::Command("sudo useradd --uid $(id -u) --shell /bin/sh tester"),
};
pub const LOGIN_SHELL: Requirement = Requirement {
    name: "an account with a login shell",
    probe: Probe::Developer("getent passwd $(id -u) | grep -v -e /nologin$ -e /false$"),
    remedy: Remedy::Command("cargo xtask test  # as a user who can log in"),
};
pub const USER_NAMESPACES: Requirement = Requirement {
    name: "user namespaces",
    probe: Probe::System("unshare --map-root-user --net --pid --fork --mount-proc true"),
    remedy: Remedy::Command(
        "sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0 \
         kernel.unprivileged_userns_clone=1 user.max_user_namespaces=65536  \
         # or give a container --privileged",
    ),
};
pub const LANDLOCK: Requirement = Requirement {
    name: "Landlock",
    probe: Probe::Function(can_use_landlock_backend),
    remedy: Remedy::Command(
        "sudo sysctl kernel.yama.ptrace_scope=1  # on Linux 5.19 or later, booted with Landlock",
    ),
};
pub const IPV6: Requirement = Requirement {
    name: "IPv6 on loopback",
    probe: Probe::Function(|| std::net::TcpListener::bind("[::1]:0").is_ok()),
    remedy: Remedy::Command("sudo sysctl net.ipv6.conf.lo.disable_ipv6=0"),
};
pub const PERF_EVENTS: Requirement = Requirement {
    name: "performance events",
    probe: Probe::System("test $(cat /proc/sys/kernel/perf_event_paranoid) -le 2"),
    remedy: Remedy::Command("sudo sysctl kernel.perf_event_paranoid=2"),
};
pub const MANY_OPEN_FILES: Requirement = Requirement {
    name: "a limit of 4096 open files",
    probe: Probe::System("test $(ulimit -Sn) -ge 1024 && test $(ulimit -Hn) -ge 4096"),
    remedy: Remedy::Command("sudo prlimit --pid $$ --nofile=8192"),
};

// The system's programs and libraries.

pub const CURL: Requirement = program("curl", &["curl"]);
pub const CXX: Requirement = program("c++", &["g++"]);
pub const DIG: Requirement = program("dig", &["bind9-dnsutils"]);
pub const GH: Requirement = program("gh", &["gh"]);
pub const GIT_LFS: Requirement = program("git-lfs", &["git-lfs"]);
pub const GO: Requirement = program("go", &["golang-go"]);
pub const IPROUTE: Requirement = program("ss", &["iproute2"]);
pub const JAVA: Requirement = program("javac", &["default-jdk-headless"]);
pub const KDE_CONFIG: Requirement = program("kwriteconfig5", &["libkf5config-bin"]);
pub const MAKE: Requirement = program("make", &["make"]);
pub const MAVEN: Requirement = program("mvn", &["maven"]);
pub const NGINX: Requirement = program("nginx", &["nginx-light"]);
pub const NODE: Requirement = program("node", &["nodejs"]);
pub const NPM: Requirement = program("npm", &["npm"]);
pub const NSS_TOOLS: Requirement = program("vfychain", &["libnss3-tools"]);
pub const OPENSSL: Requirement = program("openssl", &["openssl"]);
pub const PING: Requirement = program("ping", &["iputils-ping"]);
pub const PRE_COMMIT: Requirement = program("pre-commit", &["pre-commit"]);
pub const PROCPS: Requirement = program("pgrep", &["procps"]);
pub const PSQL: Requirement = program("psql", &["postgresql-client"]);
pub const SOCKS_SERVER: Requirement = program("microsocks", &["microsocks"]);
pub const STRACE: Requirement = program("strace", &["strace"]);
pub const TINYPROXY: Requirement = program("tinyproxy", &["tinyproxy-bin"]);
pub const ZSH: Requirement = program("zsh", &["zsh"]);
pub const X11: Requirement =
    system("Xvfb and xclip", "command -v Xvfb && command -v xclip", &["xvfb", "xclip"]);

pub const CHROMIUM: Requirement = program("chromium", &["chromium"]);
pub const GRADLE: Requirement = program("gradle", &["gradle"]);
pub const WAYLAND: Requirement = system(
    "sway and wl-clipboard",
    "command -v sway && command -v wl-paste",
    &["sway", "wl-clipboard"],
);

pub const PYTHON: Requirement =
    system("python3", "/usr/bin/python3 -Sc 'import json'", &["python3"]);
pub const PIP: Requirement = system("pip", "/usr/bin/python3 -c 'import pip'", &["python3-pip"]);
pub const PYTHON_BOTO3: Requirement =
    system("boto3", "/usr/bin/python3 -c 'import boto3'", &["python3-boto3"]);
pub const PYTHON_GRPC: Requirement =
    system("grpcio", "/usr/bin/python3 -c 'import grpc'", &["python3-grpcio"]);
pub const PYTHON_VENV: Requirement =
    system("Python's venv", "python3 -c 'import ensurepip'", &["python3-venv"]);
pub const PYTHON_WEBSOCKETS: Requirement =
    system("websockets", "/usr/bin/python3 -c 'import websockets'", &["python3-websockets"]);

pub const CPYTHON_SUITE: Requirement = system(
    "CPython's test suite",
    "/usr/bin/python3 -c 'import test.test_os'",
    &["libpython3.11-testsuite"],
);

pub const OPENSSH: Requirement = system(
    "OpenSSH",
    "command -v ssh-agent && test -x /usr/sbin/sshd",
    &["openssh-client", "openssh-server"],
);
pub const GNOME_KEYRING: Requirement = system(
    "GNOME Keyring",
    "command -v dbus-run-session && command -v gnome-keyring-daemon && command -v secret-tool",
    &["dbus-daemon", "gnome-keyring", "libsecret-tools"],
);
pub const GNOME_SETTINGS: Requirement = system(
    "GNOME's settings",
    "command -v dbus-run-session && command -v dconf && command -v gsettings && command -v gio \
     && test -e /usr/share/dbus-1/session.conf \
     && test -e /usr/share/dbus-1/services/ca.desrt.dconf.service \
     && ls /usr/share/glib-2.0/schemas/org.gnome.system.proxy.* \
     && ls /usr/lib*/gio/modules /usr/lib/*/gio/modules | grep libdconfsettings.so",
    &[
        "dbus-daemon",
        "dbus-session-bus-common",
        "dconf-cli",
        "dconf-gsettings-backend",
        "gsettings-desktop-schemas",
        "libglib2.0-bin",
    ],
);
pub const GIT_REFTABLE: Requirement = Requirement {
    name: "git 2.46",
    probe: Probe::System("git --list-cmds=main | grep -x refs"),
    remedy: Remedy::Command(
        "sudo make prefix=/usr/local install  # in the source of git 2.46 or later",
    ),
};

// The Rust toolchain, and what `cargo xtask setup` downloads.

pub const RUSTUP: Requirement = Requirement {
    name: "rustup",
    probe: Probe::Developer("rustup which rustc"),
    remedy: Remedy::Command("rustup default stable  # once rustup is installed"),
};
pub const RUSTFMT: Requirement = downloaded("rustfmt", "cargo fmt --version", &[RUSTUP]);
pub const CLIPPY: Requirement = downloaded("clippy", "cargo clippy --version", &[RUSTUP]);
pub const CARGO_DENY: Requirement = downloaded("cargo-deny", "command -v cargo-deny", &[]);
pub const UV: Requirement = downloaded("uv", "command -v uv", &[PYTHON_VENV]);
pub const HUSKY: Requirement = downloaded("husky", "test -e tmp/husky/installed", &[NPM]);
pub const ACP_SDK: Requirement =
    downloaded("the official ACP SDK", "test -e tmp/acp/installed", &[NPM]);
pub const MCP_PACKAGES: Requirement =
    downloaded("the official MCP packages", "test -e tmp/mcp/installed", &[NPM]);
pub const PACKAGE_MANAGERS: Requirement =
    downloaded("pnpm, Yarn, Bun and Playwright", "test -e tmp/managers/installed", &[NPM]);
pub const CONDA: Requirement = Requirement {
    name: "conda",
    probe: Probe::Developer("test -x conda/bin/conda"),
    remedy: Remedy::Command("cargo xtask slow  # with micromamba on PATH"),
};
pub const ZIG: Requirement =
    downloaded("zig", "test -x macos/zig/bin/cargo-zigbuild", &[PYTHON_VENV]);
pub const MACOS_TARGET: Requirement = downloaded(
    "Rust's macOS target",
    "test -d macos/rust/lib/rustlib/aarch64-apple-darwin \
     || test -d \"$(rustc --print=target-libdir --target aarch64-apple-darwin)\"",
    &[RUSTUP],
);

/// Everything that `cargo xtask test` can make use of.
pub const ALL: &[Requirement] = &[
    ROOT,
    USER_ACCOUNT,
    LOGIN_SHELL,
    USER_NAMESPACES,
    LANDLOCK,
    IPV6,
    PERF_EVENTS,
    MANY_OPEN_FILES,
    CURL,
    CXX,
    DIG,
    GH,
    GIT_LFS,
    GO,
    IPROUTE,
    JAVA,
    KDE_CONFIG,
    MAKE,
    MAVEN,
    NGINX,
    NODE,
    NPM,
    NSS_TOOLS,
    OPENSSL,
    PING,
    PRE_COMMIT,
    PROCPS,
    PSQL,
    SOCKS_SERVER,
    STRACE,
    TINYPROXY,
    ZSH,
    X11,
    PIP,
    PYTHON,
    PYTHON_BOTO3,
    PYTHON_GRPC,
    PYTHON_VENV,
    PYTHON_WEBSOCKETS,
    OPENSSH,
    GNOME_KEYRING,
    GNOME_SETTINGS,
    GIT_REFTABLE,
    RUSTUP,
    RUSTFMT,
    CLIPPY,
    CARGO_DENY,
    UV,
    HUSKY,
    ACP_SDK,
    MCP_PACKAGES,
    PACKAGE_MANAGERS,
    ZIG,
    MACOS_TARGET,
];

/// A program on [`SYSTEM_PATH`], which these Debian packages provide.
pub const fn program(name: &'static str, packages: &'static [&'static str]) -> Requirement {
    Requirement { name, probe: Probe::Program, remedy: Remedy::Packages(packages) }
}

const fn system(
    name: &'static str,
    script: &'static str,
    packages: &'static [&'static str],
) -> Requirement {
    Requirement { name, probe: Probe::System(script), remedy: Remedy::Packages(packages) }
}

const fn downloaded(
    name: &'static str,
    script: &'static str,
    installed_with: &'static [Requirement],
) -> Requirement {
    Requirement { name, probe: Probe::Developer(script), remedy: Remedy::Setup(installed_with) }
}

impl Requirement {
    /// Probes this machine.
    pub fn is_met(&self) -> bool {
        match self.probe {
            Probe::Program => succeeds(&mut system_shell(&format!("command -v {}", self.name))),
            Probe::System(script) => succeeds(&mut system_shell(script)),
            Probe::Developer(script) => succeeds(&mut developer_shell(script)),
            Probe::Function(probe) => probe(),
        }
    }
}

/// Those of `requirements` that this machine does not meet.
pub fn unmet(requirements: &[Requirement]) -> Vec<Requirement> {
    requirements.iter().copied().filter(|requirement| !requirement.is_met()).collect()
}

/// The top of the checkout.
pub fn checkout() -> &'static Path {
    let manifest_dir = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest_dir.parent().unwrap_or(manifest_dir)
}

/// Where `cargo xtask setup` puts what it downloads. `CARGO_TARGET_DIR` does not move it.
pub fn downloads() -> PathBuf {
    checkout().join("target")
}

/// The developer's own `PATH`, followed by the programs that `cargo xtask setup` has installed.
pub fn developer_path() -> OsString {
    let mut path = std::env::var_os("PATH").unwrap_or_else(|| SYSTEM_PATH.into());
    path.push(":");
    path.push(downloads().join("tools/bin"));
    path
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn system_shell(script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).env_clear().env("PATH", SYSTEM_PATH).current_dir("/");
    if is_root() {
        shell.uid(NOBODY).gid(NOBODY);
    }
    shell
}

fn developer_shell(script: &str) -> Command {
    // Where nothing has been downloaded yet, the script must still run.
    let downloads = downloads();
    let directory: &OsStr =
        if downloads.exists() { downloads.as_ref() } else { checkout().as_ref() };
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).env("PATH", developer_path()).current_dir(directory);
    shell
}

fn succeeds(command: &mut Command) -> bool {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.status().is_ok_and(|status| status.success())
}

/// That backend needs version 2 of Landlock, and must be allowed to trace its own children.
#[cfg(target_os = "linux")]
fn can_use_landlock_backend() -> bool {
    use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};

    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let has_version_2 = ruleset.handle_access(AccessFs::Refer).is_ok();
    let ptrace_scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    let forbids_tracing = ptrace_scope.is_ok_and(|scope| !matches!(scope.trim(), "0" | "1"));
    has_version_2 && !forbids_tracing
}

#[cfg(not(target_os = "linux"))]
fn can_use_landlock_backend() -> bool {
    false
}
