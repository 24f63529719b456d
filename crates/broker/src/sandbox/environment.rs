//! The environment inside a sandbox. It is an allowlist.

use std::ffi::OsString;
use std::path::Path;

use proxy_core::PROXY_ADDRESS;
use records::Environment;
use store::Writable;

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

/// Lets `cargo install` and its like work, and puts what they install on `PATH`.
pub(crate) fn redirect_installs(env: &mut Environment, home: &Path) {
    for (name, place) in INSTALLS {
        env.set(*name, home.join(place));
    }
    let path = [home.join(".installed/bin").as_os_str(), env.get("PATH").unwrap_or_default()]
        .join(":".as_ref());
    env.set("PATH", path);
}

/// For a tool: a toolchain or a certificate that a sandbox can write would be the agent's choice.
pub(crate) fn drop_writable_paths(env: &mut Environment, writable: &Writable) {
    for name in TOOLCHAIN.iter().chain(CERTIFICATES).chain(&["SHELL"]) {
        let place = env.get(name).and_then(|value| confine::resolve(value.as_ref()).ok());
        let relative = CERTIFICATES.contains(name) && place.is_none();
        if relative || place.is_some_and(|place| writable.influence(&place).is_some()) {
            env.remove(name);
        }
    }
}

pub(crate) const PROXY_VARIABLES: [&str; 4] =
    ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];

/// What every sandbox starts from.
pub(crate) fn base(host: &Environment, home: &Path) -> Environment {
    let listed = |name: &str| {
        [PERSONAL, LOCALE_CATEGORIES, TOOLCHAIN, CERTIFICATES]
            .iter()
            .any(|list| list.contains(&name))
    };
    let mut env: Environment =
        host.iter().filter(|(name, _)| name.to_str().is_some_and(listed)).collect();
    env.set("HOME", home);
    let proxy = OsString::from(format!("http://{PROXY_ADDRESS}"));
    for name in PROXY_VARIABLES {
        env.set(name, &proxy);
    }
    for name in ["NO_PROXY", "no_proxy"] {
        env.set(name, "localhost,127.0.0.1,::1,0.0.0.0");
    }
    env
}

/// Not any `LC_*`: sshd passes those along, so people smuggle secrets in them.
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
