//! The environment inside a sandbox. It is an allowlist.

use std::ffi::OsString;
use std::net::IpAddr;
use std::path::Path;

use proxy_core::PROXY_ADDRESS;
use records::{Environment, Host};
use store::WritablePaths;

/// The first directory on the agent's `PATH`. It has `airlock`, and a link to the shim for each tool.
pub(crate) const BIN: &str = "/.airlock/bin";

/// The user's language, terminal and name.
const PERSONAL: &[&str] = &[
    "CI",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "COLORFGBG",
    "COLORTERM",
    "FORCE_COLOR",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME",
    "LANG",
    "LANGUAGE",
    "LOGNAME",
    "NO_COLOR",
    "SHELL",
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "TZ",
    "USER",
];

/// The locale's categories. Other `LC_*` names stay out: sshd passes them along, so people carry
/// secrets in them.
const LOCALE_CATEGORIES: &[&str] = &[
    "LC_ADDRESS",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_IDENTIFICATION",
    "LC_MEASUREMENT",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NAME",
    "LC_NUMERIC",
    "LC_PAPER",
    "LC_TELEPHONE",
    "LC_TIME",
];

/// Where toolchains and certificates are, and which version is in use.
const TOOLCHAIN: &[&str] = &[
    "ASDF_DATA_DIR",
    "CONDA_PREFIX",
    "GOROOT",
    "HOMEBREW_PREFIX",
    "JAVA_HOME",
    "LOCALE_ARCHIVE",
    "MISE_DATA_DIR",
    "NIX_SSL_CERT_FILE",
    "NVM_DIR",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "RBENV_ROOT",
    "RBENV_VERSION",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "TERMINFO",
    "TERMINFO_DIRS",
    "UV_PYTHON_INSTALL_DIR",
    "VIRTUAL_ENV",
    "VOLTA_HOME",
];

/// Each names a file or directory of trusted certificates, which is made readable inside.
pub(crate) const CERTIFICATES: &[&str] = &[
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// Where package managers install programs, under the private home. Their usual places hold the
/// host's own programs, read-only.
const INSTALLS: &[(&str, &str)] = &[
    ("CARGO_INSTALL_ROOT", ".installed"),
    ("GOBIN", ".installed/bin"),
    ("NPM_CONFIG_PREFIX", ".installed"),
    ("PIPX_BIN_DIR", ".installed/bin"),
    ("PIPX_HOME", ".installed/pipx"),
    ("UV_TOOL_BIN_DIR", ".installed/bin"),
    ("UV_TOOL_DIR", ".installed/uv"),
];

/// What clients reach without the proxy. Not all of them can read a range.
const OWN_ADDRESSES: &str = "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8";

/// The variables by which a client finds an HTTP proxy.
pub(crate) const PROXY_VARIABLES: [&str; 4] =
    ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];

/// The environment that every sandbox starts from. `home` is the sandbox's own home directory.
pub(crate) fn base(host_env: &Environment, home: &Path) -> Environment {
    let mut env = Environment::default();
    for (name, value) in host_env.iter() {
        if name.to_str().is_some_and(is_inherited) {
            env.set(name, value);
        }
    }

    env.set("HOME", home);
    for name in PROXY_VARIABLES {
        env.set(name, format!("http://{PROXY_ADDRESS}"));
    }
    for name in ["NO_PROXY", "no_proxy"] {
        env.set(name, OWN_ADDRESSES);
    }
    env
}

/// Has clients reach these names of the sandbox's own loopback without the proxy.
pub(crate) fn bypass_proxy_for(env: &mut Environment, names: &[(Host, IpAddr)]) {
    let mut entries = vec![OWN_ADDRESSES.to_owned()];
    for name in names.iter().map(|(name, _)| name.to_string()) {
        if name != "localhost" && !entries.contains(&name) {
            entries.push(name);
        }
    }
    for name in ["NO_PROXY", "no_proxy"] {
        env.set(name, entries.join(","));
    }
}

/// Whether every sandbox inherits `name`.
pub(crate) fn is_inherited(name: &str) -> bool {
    [PERSONAL, LOCALE_CATEGORIES, TOOLCHAIN, CERTIFICATES].iter().any(|list| list.contains(&name))
}

/// Lets `cargo install` and its like work, and puts what they install on `PATH`.
pub(crate) fn redirect_installs(env: &mut Environment, home: &Path) {
    for (name, directory) in INSTALLS {
        env.set(*name, home.join(directory));
    }
    prepend_to_path(env, &home.join(".installed/bin"));
}

/// Puts `directory` first on `PATH`.
pub(crate) fn prepend_to_path(env: &mut Environment, directory: &Path) {
    let mut search_path = OsString::from(directory);
    search_path.push(":");
    search_path.push(env.get("PATH").unwrap_or_default());
    env.set("PATH", search_path);
}

/// Removes each variable that names a toolchain, shell or certificate which a sandbox can write.
/// In a sandbox that holds a secret, such a variable would let the agent choose what runs.
pub(crate) fn drop_writable_paths(env: &mut Environment, writable: &WritablePaths) {
    for name in TOOLCHAIN.iter().chain(CERTIFICATES).chain(&["SHELL"]) {
        let Some(value) = env.get(name) else { continue };
        let is_unsafe = match confine::resolve(Path::new(value)) {
            Ok(resolved) => writable.controlling_path(&resolved).is_some(),
            // A relative path would be looked up in the project. For a toolchain, the value may
            // also be a version number.
            Err(_) => CERTIFICATES.contains(name),
        };
        if is_unsafe {
            env.remove(name);
        }
    }
}
