//! `airlock doctor --reset-record`: the way past a record that cannot be read.

use std::path::{Path, PathBuf};

use records::{Code, Refusal};
use store::RecordPath;

use crate::Caller;

/// A record that has been moved out of the way.
#[derive(Debug)]
#[non_exhaustive]
pub struct ResetRecord {
    /// Where its bytes are now.
    pub kept_at: PathBuf,
    /// What Airlock no longer knows, as whole sentences.
    pub loss: &'static str,
}

impl ResetRecord {
    /// Renames the record at `path`. It reads no config and no record, so no other damage stops it.
    pub fn reset(caller: &Caller, path: &Path) -> Result<Self, Refusal> {
        let record = RecordPath::new(&caller.places, &caller.directory.join(path))?;
        let parts: Vec<_> = record.relative().iter().map(|it| it.to_str().unwrap_or("")).collect();
        if is_users_file(&parts) {
            return Err(Refusal::new(
                Code::ConfigInvalid,
                format!("{path:?} is a file of a sandbox or a snapshot, and not a record"),
                "Give the path that the error named. `airlock doctor` lists them.",
            ));
        }
        Ok(Self { kept_at: record.reset()?, loss: loss(&parts) })
    }
}

/// `parts` is a path from the state or data directory.
fn is_users_file(parts: &[&str]) -> bool {
    matches!(
        parts,
        ["projects", _, "home" | "tools" | "copies", ..]
            | ["snapshots", _, "copy", ..]
            | ["tmp", ..]
    )
}

/// `parts` is a path from the state or data directory.
fn loss(parts: &[&str]) -> &'static str {
    match parts {
        ["written.json"] => {
            "Airlock no longer knows which places earlier sandboxes could write. Until a project's \
             next session, links and programs in it are trusted: keep such places off your PATH."
        }
        ["identity", ..] => {
            "Airlock no longer knows which project was in that directory, and goes by its path. A \
             project that has moved may need approval again, and may get a new private home."
        }
        ["trust", ..] => {
            "That config file is no longer approved, and its deletion would not be noticed. Run \
             `airlock trust` in its project."
        }
        ["trust-paths", ..] => {
            "Airlock no longer knows which project's approval was last used at that path. It may \
             ask for approval again."
        }
        ["logins", ..] => {
            "The login that projects share is gone. The next session that has one shares it again; \
             otherwise, sign in."
        }
        ["projects", _, "seeded.json"] => {
            "Airlock no longer knows what it copied into that private home. Your settings and the \
             shared login are copied again, and may replace what was changed inside."
        }
        ["pins", ..] => "That MCP server's tools are trusted as they are at its next start.",
        ["mcp", "servers", ..] => {
            "Airlock no longer knows how that MCP server was wrapped. Run `airlock mcp enable`."
        }
        ["snapshots", ..] => {
            "That snapshot can no longer be verified. Remove it, and make another."
        }
        ["takeover", "running", ..] => "Nothing is lost: a takeover lists its processes anew.",
        ["takeover", ..] => {
            "The proxy settings that you had before the takeover are no longer on record. Run \
             `airlock doctor --reset-network`, and check your network settings."
        }
        ["guard", "open", ..] => {
            "Airlock no longer knows how the project stood when its last session began. The next \
             session or review compares it with the launch before that, and asks about what has \
             changed since, your own edits included."
        }
        ["guard", _, "set-aside", ..] => "That change, or what you said of it, is out of review.",
        ["guard", _, "commits.json"] => {
            "Airlock no longer knows which commits arrived during sessions. A watched file in one \
             of them will pass as your own, so look at the branches that an agent has made."
        }
        ["guard", ..] | ["projects", ..] => {
            "Airlock no longer knows what it recorded there about a project's git and watched \
             files, and takes them as they are. Check the project's hooks, its git config and \
             files such as `.envrc` before you use other tools on it."
        }
        _ => "Airlock goes on as if the file had never been written.",
    }
}
