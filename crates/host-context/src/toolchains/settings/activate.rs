//! The scripts that activate a virtual environment. People add their own variables to them.

use std::path::Path;

use records::{shell_quote, wildcard_matches};

/// The scripts' names in the environment's `bin`. The last four are virtualenvwrapper's.
pub(super) const SCRIPTS: &[&str] = &[
    "Activate.ps1",
    "activate",
    "activate.csh",
    "activate.fish",
    "activate.nu",
    "activate.ps1",
    "activate_this.py",
    "postactivate",
    "postdeactivate",
    "preactivate",
    "predeactivate",
];

/// What precedes a variable's name, in the languages of those scripts.
const SETTERS: &[&str] = &[
    "$Env:",
    "$env.",
    "$env:",
    "declare -x ",
    "export ",
    "os.environ[",
    "set -gx ",
    "set -x ",
    "setenv ",
];

/// A minimal `activate` script. It follows the line that sets `VIRTUAL_ENV`.
const PLAIN_SCRIPT: &[u8] = br#"
_OLD_VIRTUAL_PATH=$PATH
export PATH="$VIRTUAL_ENV/bin:$PATH"
deactivate() {
    export PATH="$_OLD_VIRTUAL_PATH"
    unset VIRTUAL_ENV _OLD_VIRTUAL_PATH
    unset -f deactivate
}
"#;

/// The variables that the scripts of venv, virtualenv and uv set by themselves.
const OWN_VARIABLES: &[&str] = &[
    "PATH",
    "PKG_CONFIG_PATH",
    "PS1",
    "PYTHONHOME",
    "SCRIPT_PATH",
    "TCL_LIBRARY",
    "TK_LIBRARY",
    "VIRTUAL_ENV*",
    "_OLD_*",
];

/// Whether the script sets a variable that is not one of its own, if only in a comment.
pub(super) fn has_been_edited(script: &str) -> bool {
    let is_own =
        |name: &str| OWN_VARIABLES.iter().any(|own| wildcard_matches(own, name.as_bytes()));
    script.lines().filter_map(variable_set_by).any(|name| !is_own(name))
}

/// What the sandbox gets in place of an edited script.
pub(super) fn replacement(script: &str, environment: &Path) -> Vec<u8> {
    if script != "activate" {
        return Vec::new();
    }
    let environment = shell_quote(environment.as_os_str().as_encoded_bytes());
    [b"export VIRTUAL_ENV=", &*environment, PLAIN_SCRIPT].concat()
}

/// The name of the variable that `line` sets, or would set if it were not commented out.
fn variable_set_by(line: &str) -> Option<&str> {
    let line = line.trim_start_matches([' ', '\t', '#']);
    for command in SETTERS {
        if let Some(rest) = line.strip_prefix(command) {
            let from_name = rest.trim_start_matches([' ', '"', '\'']);
            return from_name.split(['=', ' ', ';', '"', '\'']).next();
        }
    }
    let (name, _) = line.split_once('=')?;
    let is_name = name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    if is_name && !name.is_empty() { Some(name) } else { None }
}
