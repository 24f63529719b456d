//! Where people keep credentials.

use std::path::{Path, PathBuf};

/// Files and folders under the home directory. Discovery never offers one, and `trust` warns of a
/// grant that reaches one.
const IN_HOME: &[&str] = &[
    ".aider/oauth-keys.env",
    ".aws",
    ".azure",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/chromium",
    ".config/goose/secrets.yaml",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/google-chrome",
    ".config/op",
    ".config/sops",
    ".copilot/config.json",
    ".docker/config.json",
    ".gem/credentials",
    ".gemini/gemini-credentials.json",
    ".gemini/oauth_creds.json",
    ".git-credentials",
    ".gnupg",
    ".gradle/gradle.properties",
    ".kube",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
    ".local/share/uv/credentials",
    ".m2/settings.xml",
    ".mozilla",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pi/agent/auth.json",
    ".pypirc",
    ".ssh",
    ".terraform.d",
    ".vault-token",
];

/// The paths at which one home directory may hold credentials.
#[derive(Debug)]
pub struct CredentialPaths(Vec<PathBuf>);

impl CredentialPaths {
    /// Lists the paths in the real path `home`. For one that is a link, its target is listed too.
    pub fn of(home: &Path) -> Self {
        let mut paths = Vec::new();
        for name in IN_HOME {
            let path = home.join(name);
            if path.is_symlink() {
                paths.push(store::real_path(&path));
            }
            paths.push(path);
        }
        Self(paths)
    }

    /// The credential paths that contain the real path `path`, or that lie in it.
    pub fn overlapping<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        self.0.iter().filter(move |known| known.starts_with(path) || path.starts_with(known))
    }
}
