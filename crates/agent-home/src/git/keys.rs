//! The settings of git that are known to be safe, and what kind of value each has.

use git_repo::Key;
use records::{is_plain_command, is_secret_name, may_quote_secret};

/// Sections in which git has no key for a credential, a command or a path, but those named below.
const SECTIONS_OF_WORDS: &str = "add advice am apply author blame branch checkout clean clone color \
    column committer delta diff difftool feature fetch fsck gc grep help i18n index interactive lfs \
    log merge mergetool notes pack pretty protocol pull push rebase receive rerere revert stash \
    status submodule trailer transfer versionsort worktree";

/// Keys of other sections whose values are words.
const KEYS_OF_WORDS: &str = "commit.cleanup commit.status commit.verbose core.abbrev core.autocrlf \
    core.commentchar core.compression core.eol core.filemode core.fsync core.ignorecase \
    core.longpaths core.precomposeunicode core.preloadindex core.quotepath core.safecrlf \
    core.symlinks core.trustctime core.untrackedcache core.whitespace filter.required format.pretty \
    format.signoff format.subjectprefix http.postbuffer http.version init.defaultbranch \
    init.defaultobjectformat init.defaultrefformat remote.pushdefault safe.barerepository tag.sort \
    user.email user.name user.useconfigonly";

/// What the value of a key is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Words,
    /// A subcommand of git's, or after `!` a shell command.
    Alias,
    /// A shell command.
    Command,
    /// A directory of hooks, or of templates that may hold some.
    Hooks,
    /// A file of text.
    File,
    /// The start of an address, which git replaces with the key's subsection.
    Rewrite,
    /// It is seen to elsewhere, or means nothing inside.
    Needless,
}

pub(super) fn kind_of(key: &Key) -> Option<Kind> {
    let (section, _, name) = key.parts();
    let is_listed = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    Some(match (section, name) {
        ("alias", _) => Kind::Alias,
        ("core", "hookspath") | ("init", "templatedir") => Kind::Hooks,
        ("blame", "ignorerevsfile")
        | ("commit", "template")
        | ("core", "attributesfile")
        | ("diff", "orderfile")
        | ("fsck", "skiplist")
        | ("gpg", "allowedsignersfile")
        | ("mailmap", "file") => Kind::File,
        ("url", "insteadof" | "pushinsteadof") => Kind::Rewrite,
        ("core", "excludesfile" | "fsmonitor")
        | ("gpg" | "gui" | "maintenance", _)
        | ("safe", "directory")
        | ("user", "signingkey")
        | (_, "gpgsign" | "forcesignannotated") => Kind::Needless,
        ("filter", "clean" | "smudge" | "process")
        | ("pager", _)
        | ("core" | "sequence", "editor")
        | ("core" | "delta", "pager")
        | ("diff", "command" | "external" | "textconv")
        | ("difftool" | "mergetool" | "trailer", "cmd" | "command" | "path")
        | ("interactive", "difffilter")
        | ("merge", "driver") => Kind::Command,
        ("push", "pushoption") | (_, "url" | "pushurl" | "bundleuri" | "recentobjectshook") => {
            return None;
        }
        ("lfs", "storage" | "path" | "args") => return None,
        _ if is_secret_name(name) && section != "trailer" => return None,
        _ if is_listed(SECTIONS_OF_WORDS, section) => Kind::Words,
        _ if is_listed(KEYS_OF_WORDS, &format!("{section}.{name}")) => Kind::Words,
        _ => return None,
    })
}

/// Whether a shell command has no secret written in it, as far as can be told.
pub(super) fn is_safe_command(command: &str) -> bool {
    /// These take a password as a bare word, or joined to an option.
    const TAKE_A_PASSWORD: [&str; 5] = ["sshpass", "mysql", "redis-cli", "login", "passw"];
    is_plain_command(command)
        || !(may_quote_secret(command) || TAKE_A_PASSWORD.iter().any(|word| command.contains(word)))
}
