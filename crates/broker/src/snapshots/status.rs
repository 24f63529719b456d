//! A second check: whether git sees the original change during a run.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use confine::Policy;
use git_guard::GitCommand;
use host_context::HostContext;
use records::Refusal;
use session_shim::SHIM_NAME;
use snapshot::Exclusions;

const MAX_SHOWN: usize = 20;
const STATUS: &[&str] = &[
    "--no-optional-locks",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "safe.directory=*",
    "status",
    "--porcelain=v1",
    "-z",
    "--no-renames",
    "--untracked-files=all",
    "--",
    ".",
];

/// Each line of `git status` for a source.
#[derive(Debug)]
pub(super) struct Status {
    source: PathBuf,
    top: PathBuf,
    lines: Result<BTreeSet<Vec<u8>>, Refusal>,
}

impl Status {
    /// Nothing, if `source` is in no repository.
    pub(super) fn read(caller: &HostContext, source: &Path) -> Option<Self> {
        let home = store::real_path(&caller.app_dirs.home);
        let top = project::repositories(source, &home, |path| path.exists()).next()?;
        Some(Self { lines: ask(caller, top, source), source: source.into(), top: top.into() })
    }

    /// Reads it again, and says what is different, escaped. What was there before is no news.
    pub(super) fn warning(self, caller: &HostContext, exclusions: &Exclusions) -> Option<String> {
        let Self { source, top, lines } = self;
        let (before, now) = match lines.and_then(|before| Ok((before, ask(caller, &top, &source)?)))
        {
            Ok(both) => both,
            Err(refusal) => {
                let cause = refusal.cause();
                return Some(format!("git's status of {source:?} was not compared: {cause}"));
            }
        };
        let paths = before.symmetric_difference(&now).map(|line| line.get(3..).unwrap_or_default());
        let is_copied = |path: &&[u8]| {
            top.join(OsStr::from_bytes(path))
                .strip_prefix(&source)
                .is_ok_and(|path| !exclusions.leave_out(path))
        };
        let paths: BTreeSet<_> = paths.filter(is_copied).map(records::escape_bytes).collect();
        let shown = paths.iter().take(MAX_SHOWN).map(|path| format!("\n  {path}"));
        let more =
            paths.len().checked_sub(MAX_SHOWN + 1).map(|n| format!("\n  and {} more", n + 1));
        let list: String = shown.chain(more).collect();
        (!list.is_empty()).then(|| {
            format!("git's status of the original, {source:?}, changed during the run:{list}")
        })
    }
}

fn ask(caller: &HostContext, top: &Path, source: &Path) -> Result<BTreeSet<Vec<u8>>, Refusal> {
    let mut policy = Policy::new();
    policy.read(top);
    git_repo::repository_outside(top).iter().for_each(|git| _ = policy.read(git));
    let ignored = store::real_path(&caller.app_dirs.home.join(".config/git/ignore"));
    if ignored.is_file() {
        policy.alias("/.airlock/git/ignore", ignored);
    }
    let env = [("XDG_CONFIG_HOME", "/.airlock")].into_iter().collect();
    let command = GitCommand { policy, env, directory: source, args: STATUS };
    let text = command.start(&caller.binary(SHIM_NAME))?.finish()?;
    Ok(text.split(|&byte| byte == 0).filter(|line| !line.is_empty()).map(Vec::from).collect())
}
