//! Lets Yarn start without mounts, in a project that lies below the user's settings.
//!
//! Yarn reads its settings in each directory above the project, and stops at a file that exists and
//! cannot be read. `~/.npmrc` is such a file, since it may hold a token. The private home has what
//! comes along of it, so Yarn is made to find it empty.

use std::path::Path;

use agent_home::SandboxFiles;
use host_context::find_on_path;
use records::shell_quote;

const SETTINGS: [&str; 3] = [".npmrc", ".yarnrc", ".yarnrc.yml"];

/// What follows the definition of `yarn`.
const WRAPPER: &str = r#"
preload=$TMPDIR/airlock-yarn.cjs
test -f "$preload" || { cat > "$preload.$$" && mv "$preload.$$" "$preload"; } << 'END'
const fs = require("fs");
const isRefused = path => {
  try { fs.closeSync(fs.openSync(path)); } catch (error) { return error.code === "EACCES"; }
};
const isSettings = path => typeof path === "string" && /\/\.(npmrc|yarnrc|yarnrc\.yml)$/.test(path);
for (const name of ["readFile", "readFileSync"]) {
  const read = fs[name];
  fs[name] = (path, ...rest) => read(isSettings(path) && isRefused(path) ? "/dev/null" : path, ...rest);
}
END
NODE_OPTIONS="--require \"$preload\" $NODE_OPTIONS" exec "$yarn" "$@"
"#;

/// The script to run in Yarn's place, if it needs one.
pub(super) fn wrapper(files: &SandboxFiles<'_, '_>) -> Option<Vec<u8>> {
    if files.backend.has_mounts() {
        return None;
    }
    let has_unreadable_settings = |directory: &Path| {
        SETTINGS.iter().map(|name| directory.join(name)).any(|it| it.exists() && !files.shows(&it))
    };
    if !files.project.bases().root.ancestors().skip(1).any(has_unreadable_settings) {
        return None;
    }
    let yarn = find_on_path("yarn".as_ref(), &files.project.host().search_path())?;
    let yarn = shell_quote(yarn.as_os_str().as_encoded_bytes());
    Some([b"#!/bin/sh\nyarn=", &*yarn, WRAPPER.as_bytes()].concat())
}
