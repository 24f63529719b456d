//! The `airlock.toml` that `airlock init` writes.

use confine::Backend;
use toml_edit::Array;

/// Files that usually hold secrets. `.env` files are hidden without being named.
const SECRET_FILES: &[&str] = &[".pypirc", ".netrc"];

/// Places whose contents run later with more rights than the agent has.
const PIPELINES: &[&str] =
    &[".github/workflows", ".gitlab-ci.yml", ".circleci", ".buildkite", "Jenkinsfile"];

/// A project's manifest, and the tool that will want the network.
const PACKAGE_MANAGERS: &[(&str, &str)] = &[
    ("Cargo.toml", "cargo"),
    ("package.json", "npm"),
    ("pyproject.toml", "pip or uv"),
    ("requirements.txt", "pip or uv"),
    ("go.mod", "go"),
    ("Gemfile", "bundler"),
    ("pom.xml", "Maven"),
];

/// A commented config that fits a project, and grants nothing. `exists` says whether the project
/// has a given relative path.
pub fn starter_config(exists: impl Fn(&str) -> bool, backend: Backend) -> String {
    let existing =
        |names: &[&str]| -> Array { names.iter().copied().filter(|name| exists(name)).collect() };

    let secret_files = existing(SECRET_FILES);
    let hide = if secret_files.is_empty() {
        format!("# hide = {}", Array::from_iter(["secrets/", "**/*.pem"]))
    } else if backend == Backend::Landlock {
        format!(
            "# The landlock backend cannot do this, and would refuse to start.\n# hide = {secret_files}"
        )
    } else {
        format!("hide = {secret_files}")
    };

    let mut protect = existing(PIPELINES);
    if protect.is_empty() {
        protect.push("./Makefile");
    }

    let installs = comment_on_installs(&exists);
    format!(
        "\
# What agents may do in this project. Each change takes effect after `airlock trust`.
# Settings for yourself alone go in airlock.local.toml. `airlock config` shows the result.

[agent]
# Variables that the agent inherits. The rest of your environment stays outside.
# passthrough_env = [\"APP_MODE\"]

[agent.filesystem]
# The agent already reads the system and your toolchains, and writes this project.
# read = [\"../docs\"]
# write = [\"../sibling\"]

# Unreadable, though inside the project. Untracked .env files are hidden already.
{hide}

# Read-only, though inside the project.
# protect = {protect}

[network]
# An agent's own hosts come with its profile. A session ends by listing those that it refused.
{installs}# With no port, 80 and 443. `*` is one label and `**` any depth.
allow = []
"
    )
}

/// A comment line that names the project's package managers. It is empty if there are none.
fn comment_on_installs(exists: impl Fn(&str) -> bool) -> String {
    let mut managers = Vec::new();
    for (manifest, manager) in PACKAGE_MANAGERS {
        if exists(manifest) && !managers.contains(manager) {
            managers.push(*manager);
        }
    }
    if managers.is_empty() {
        return String::new();
    }
    let managers = managers.join(" and ");
    format!("# To install dependencies, add the hosts that {managers} will ask for.\n")
}

#[test]
fn lists_name_what_the_project_has_or_give_an_example() {
    let text =
        starter_config(|path| [".env", ".netrc", "Jenkinsfile"].contains(&path), Backend::Auto);
    assert!(text.contains("\nhide = [\".netrc\"]\n"), "{text}");
    assert!(text.contains("\n# protect = [\"Jenkinsfile\"]\n"), "{text}");

    let text = starter_config(|_| false, Backend::Auto);
    assert!(text.contains("\n# hide = [\"secrets/\", \"**/*.pem\"]\n"), "{text}");
    assert!(text.contains("\n# protect = [\"./Makefile\"]\n"), "{text}");
}
