//! `airlock doctor --reset-record`: the way past a record that cannot be read.

use std::path::{Path, PathBuf};

use host_context::HostContext;
use records::{Code, Refusal};
use store::RecordPath;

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
    pub fn reset(host: &HostContext, path: &Path) -> Result<Self, Refusal> {
        let record = RecordPath::new(&host.app_dirs, &host.directory.join(path))?;
        let parts: Vec<_> =
            record.relative().iter().map(|part| part.to_str().unwrap_or("")).collect();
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

/// Whether a path, from the state or data directory, lies among a sandbox's or a snapshot's files.
fn is_users_file(parts: &[&str]) -> bool {
    matches!(
        parts,
        ["projects", _, "home" | "homes" | "caches" | "tools" | "copies", ..]
            | ["projects", _, "sessions", _, "files", ..]
            | ["snapshots", _, "copy", ..]
            | ["checkpoints", _, "drafts", _, "files" | "repository", ..]
            | ["run" | "tmp", ..]
    )
}

/// What the user loses with the record at a path from the state or data directory.
#[expect(clippy::too_many_lines, reason = "it is one table")]
fn loss(parts: &[&str]) -> &'static str {
    match parts {
        ["written.json"] => {
            "Airlock no longer knows which places earlier sandboxes could write. Until a project's \
             next session, links and programs in it are trusted: keep such places off your PATH."
        }
        ["write-periods", ..] => {
            "Airlock no longer knows when sandboxes could write that place. Check where its `.venv` \
             and git's `alternates` lead."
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
        ["trust-worktrees", ..] => {
            "Airlock no longer knows which main checkout that worktree belongs to, and goes by git's \
             pointers. Check them: if an agent has changed one, the main checkout's local `hide` and \
             `deny` do not hold there."
        }
        ["logins", ..] => {
            "The login that projects share is gone. The next session that has one shares it again; \
             otherwise, sign in."
        }
        ["login-tokens", ..] => {
            "That agent's tokens are gone, in every project. Sign in again with its own command, \
             such as `airlock run -- claude auth login`."
        }
        ["projects", _, "seeded.json"] => {
            "Airlock no longer knows what it copied into that private home. Your settings and the \
             shared login are copied again, and may replace what was changed inside."
        }
        ["projects", _, "sessions", ..] => {
            "Airlock no longer knows when that session began, or whether it had secrets. Its \
             temporary files are still kept, but work that it left outside the project may go \
             unnamed, and a secret in those files unmasked."
        }
        ["projects", _, "git", _, "died"] => {
            "Airlock no longer knows when that killed session died. The next session or review asks \
             about each watched file that has changed since it began, your own edits included."
        }
        ["projects", _, "git", ..] => {
            "Airlock no longer knows what that session's private git configs started as, so the \
             settings that the agent changed there do not reach your repository. Check the \
             project's git config before you run git in it."
        }
        ["checkpoints", _, "drafts", _, "sandbox.json"] => {
            "That draft's commits are fetched on the backend that your config names."
        }
        ["checkpoints", _, "drafts", ..] => {
            "That draft can no longer be applied, and its name starts a new one. First copy what you \
             need from `files`, beside the record."
        }
        ["checkpoints", ..] => "That session can no longer be shown or undone.",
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
        ["guard", _, "set-aside", name] if name.ends_with(".verdict") => {
            "Airlock no longer knows whether you kept or discarded one change. If the same change \
             is made again, you are asked again."
        }
        ["guard", _, "set-aside", ..] => "That change is out of review.",
        ["guard", _, "earlier", ..] => {
            "Airlock no longer has the bytes that one watched file had at launch. If a session has \
             changed that file, Airlock cannot put the earlier version back: restore it from git."
        }
        ["guard", _, "notices.json"] => {
            "What Airlock had yet to tell you about that project is not repeated. `airlock review` \
             still lists what was set aside."
        }
        ["guard", _, "commits.json"] => {
            "Airlock no longer knows which commits arrived during sessions. A watched file in one \
             of them will pass as your own, so look at the branches that an agent has made."
        }
        ["guard", _, "env-files.json"] => {
            "Airlock no longer knows which `.env` files it has hidden. Untracked ones are hidden and \
             named again. One that an agent has added to git's index may not be, so see `git status`."
        }
        ["guard" | "guard-servers", .., "scope.json"] => {
            "Airlock no longer knows what was on your PATH when that session began, or which single \
             files it could write. Look for new programs in the project's directories on your PATH."
        }
        ["guard" | "guard-servers", .., "concealment.json"] => {
            "Airlock no longer knows what was kept from `git status` when that session began. The \
             next check names all of it, your own settings included."
        }
        ["guard-servers", .., "idle.json" | "read-only.json"] => {
            "Airlock no longer knows which changes that MCP server cannot have made. Your own edits \
             to watched files in its folders may be set aside for review."
        }
        ["guard-servers", ..] => {
            "Airlock no longer knows how that MCP server's folders stood when it started, and takes \
             them as they are. Check their hooks, git configs and files such as `.envrc`."
        }
        ["guard", ..] | ["projects", ..] => {
            "Airlock no longer knows what it recorded there about a project's git and watched \
             files, and takes them as they are. Check the project's hooks, its git config and \
             files such as `.envrc` before you use other tools on it."
        }
        _ => "Airlock goes on as if the file had never been written.",
    }
}
