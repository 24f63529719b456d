//! Says when the project is one package of a workspace whose root the sandbox cannot see.

use std::path::Path;

use agent_home::SandboxFiles;
use store::{Links, ReadOnce, real_path};

const MAX_MANIFEST_SIZE: usize = 1 << 20;

/// How one kind of workspace is recognised.
struct Workspace {
    /// The file at its root.
    file: &'static str,
    /// What that file says, if it is the root's and not a package's.
    text: &'static str,
    /// The file that each of its packages has.
    manifest: &'static str,
}

const WORKSPACES: &[Workspace] = &[
    Workspace { file: "pnpm-workspace.yaml", text: "", manifest: "package.json" },
    Workspace { file: "package.json", text: "\"workspaces\"", manifest: "package.json" },
    Workspace { file: "lerna.json", text: "", manifest: "package.json" },
    Workspace { file: "nx.json", text: "", manifest: "project.json" },
    Workspace { file: "Cargo.toml", text: "[workspace", manifest: "Cargo.toml" },
    Workspace { file: "go.work", text: "", manifest: "go.mod" },
    Workspace { file: "pyproject.toml", text: "[tool.uv.workspace]", manifest: "pyproject.toml" },
    Workspace { file: "pom.xml", text: "<modules>", manifest: "pom.xml" },
    Workspace { file: "settings.gradle", text: "include", manifest: "build.gradle" },
    Workspace { file: "settings.gradle.kts", text: "include", manifest: "build.gradle.kts" },
    Workspace { file: "MODULE.bazel", text: "", manifest: "BUILD.bazel" },
];

pub(super) fn notice(sandbox: &SandboxFiles<'_, '_>) -> Option<String> {
    let bases = sandbox.project.bases();
    let home = real_path(&bases.home);
    let is_member =
        |it: &&Workspace| bases.root.join(it.manifest).exists() && !it.is_at(&bases.root);
    let kinds: Vec<_> = WORKSPACES.iter().filter(is_member).collect();

    for directory in bases.root.ancestors().skip(1).take_while(|it| !home.starts_with(it)) {
        let Some(kind) = kinds.iter().find(|kind| kind.is_at(directory)) else { continue };
        if sandbox.shows(directory) {
            return None;
        }
        let shown = bases.display_path(directory);
        return Some(format!(
            "this project is a package of the workspace at {shown} ({}), which the sandbox cannot see. \
             Its lock file and its other packages are out of reach. To have them, run Airlock there, or \
             add `write = [{shown:?}]` under `[agent.filesystem]`.",
            kind.file
        ));
    }
    None
}

impl Workspace {
    fn is_at(&self, directory: &Path) -> bool {
        let file = ReadOnce::open(&directory.join(self.file), Links::Follow, MAX_MANIFEST_SIZE);
        matches!(file, Ok(Some(file)) if String::from_utf8_lossy(file.bytes()).contains(self.text))
    }
}
