//! Lets pnpm inside and pnpm outside accept each other's `node_modules`.
//!
//! pnpm notes there where its store is, and empties the directory if it finds another path. The host's
//! store is never shown: it has the packages of all the user's projects. So the sandbox gets a store
//! of its own at the same path or, without mounts, has the note changed while pnpm runs.

use std::path::{Path, PathBuf};

use host_context::find_on_path;
use package_settings::UserSettings;
use records::{Refusal, shell_quote};
use store::{Links, ReadOnce, real_path};

use super::parts::SandboxParts;

const NOTE: &str = "node_modules/.modules.yaml";
const MAX_NOTE_SIZE: usize = 64 << 20;
/// The sandbox's store, in its home, where it cannot have the host's path.
const OWN_STORE: &str = ".local/share/pnpm/store";

/// What follows the definitions of `note`, `hosts` and `pnpm`.
const WRAPPER: &str = r#"
case " $* " in
*" add "* | *" ci "* | *" dedupe "* | *" i "* | *" install"* | *" it "* | *" link "* | *" patch"* | \
*" prune "* | *" rebuild "* | *" remove "* | *" rm "* | *" un"* | *" up"* | *" approve-builds "*) ;;
*) exec "$pnpm" "$@" ;;
esac
replace() {
    test -f "$note" || return 0
    FROM=$1/v TO=$2/v awk '/storeDir/ && (at = index($0, ENVIRON["FROM"])) {
        $0 = substr($0, 1, at - 1) ENVIRON["TO"] substr($0, at + length(ENVIRON["FROM"]))
    } { print }' "$note" > "$note.$$" && mv "$note.$$" "$note"
}
own=$HOME/.local/share/pnpm/store
replace "$hosts" "$own"
trap 'replace "$own" "$hosts"' EXIT
trap 'exit 130' INT
trap 'exit 143' HUP TERM
"$pnpm" "$@"
"#;

/// Sets the sandbox's store. Returns a script to run in pnpm's place, if that needs one.
pub(super) fn share_store(
    settings: &mut UserSettings,
    sandbox: &mut SandboxParts<'_, '_, '_>,
) -> Result<Option<Vec<u8>>, Refusal> {
    let project = sandbox.files.project;
    let root = &project.bases().root;
    let pnpm = find_on_path("pnpm".as_ref(), &project.host().search_path());
    if pnpm.is_some() && !sandbox.files.backend.has_mounts() {
        // Its locks are there, or else in `/tmp` whatever `TMPDIR` says.
        sandbox.env.set("XDG_RUNTIME_DIR", "/tmp");
    }
    let uses_pnpm = root.join("pnpm-lock.yaml").exists()
        || (pnpm.is_some() && root.join("package.json").exists());
    if !uses_pnpm {
        return Ok(None);
    }
    let Some(store) = noted_store(root).or(settings.pnpm_store.clone()) else { return Ok(None) };
    let real = real_path(&store);

    let is_granted = sandbox.files.granted.iter().any(|grant| real.starts_with(grant));
    let has_mounts = sandbox.files.backend.has_mounts();
    let is_private =
        (store.starts_with(sandbox.files.home) && real == store) || store.starts_with("/tmp");
    // The note is the agent's to write, so the path must not hide anything that the sandbox has.
    let is_free = real.is_dir()
        && !sandbox.files.shows(&real)
        && !sandbox.files.home.starts_with(&real)
        && !sandbox.policy.places().any(|place| real_path(place).starts_with(&real));
    if is_granted || (has_mounts && (is_private || is_free)) {
        if !is_granted && !is_private {
            sandbox.policy.substitute(&store, sandbox.home.cache_outside("pnpm-store")?);
        }
        settings.set_pnpm_store(&store.to_string_lossy());
        return Ok(None);
    }

    settings.set_pnpm_store(&format!("~/{OWN_STORE}"));
    let Some(pnpm) = pnpm else { return Ok(None) };
    let mut script = b"#!/bin/sh".to_vec();
    for (name, path) in [("note", root.join(NOTE)), ("hosts", store), ("pnpm", pnpm)] {
        script.extend(format!("\n{name}=").bytes());
        script.extend(&*shell_quote(path.as_os_str().as_encoded_bytes()));
    }
    script.extend(WRAPPER.bytes());
    Ok(Some(script))
}

/// The store that `node_modules` was filled from, without its version, if the host has it.
fn noted_store(root: &Path) -> Option<PathBuf> {
    let file = ReadOnce::open(&root.join(NOTE), Links::Refuse, MAX_NOTE_SIZE).ok()??;
    let text = String::from_utf8_lossy(file.bytes());
    // The file is YAML or, in later releases, JSON.
    let mut entries = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = entries.find(|(key, _)| key.trim().trim_matches('"') == "storeDir")?;
    let versioned = Path::new(value.trim().trim_end_matches(',').trim_matches(['"', '\'']));
    let is_a_store = versioned.is_absolute() && versioned.join("files").is_dir();
    is_a_store.then(|| versioned.parent().map(Path::to_owned))?
}
