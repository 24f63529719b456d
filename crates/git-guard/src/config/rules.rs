//! Which of git's settings can run nothing. It does no I/O.

use std::collections::BTreeSet;
use std::path::Path;

use git_repo::{Changes, Config, Key, RemoteUrl, edit_config, is_ref_name};

/// The keys that say how the data on disk is to be read. Git is broken without them, so they are
/// always copied back.
const STORAGE_KEYS: &[(&str, &str)] = &[
    ("core", "repositoryformatversion"),
    ("core", "sparsecheckout"),
    ("core", "sparsecheckoutcone"),
    ("extensions", "refstorage"),
    ("extensions", "relativeworktrees"),
    ("extensions", "worktreeconfig"),
    ("index", "sparse"),
];

/// Choices of style, whose values are names that git knows.
const PREFERENCES: &[(&str, &str)] = &[
    ("branch", "gh-merge-base"),
    ("branch", "github-pr-base-branch"),
    ("branch", "github-pr-owner-number"),
    ("branch", "rebase"),
    ("branch", "vscode-merge-base"),
    ("core", "autocrlf"),
    ("core", "eol"),
    ("diff", "algorithm"),
    ("fetch", "prune"),
    ("init", "defaultbranch"),
    ("lfs", "access"),
    ("lfs", "locksverify"),
    ("lfs", "repositoryformatversion"),
    ("merge", "conflictstyle"),
    ("merge", "ff"),
    ("pull", "ff"),
    ("pull", "rebase"),
    ("push", "autosetupremote"),
    ("push", "default"),
    ("rebase", "autosquash"),
    ("rebase", "autostash"),
    ("remote", "gh-resolved"),
    ("submodule", "active"),
    ("submodule", "branch"),
];

/// Sections in which nothing names a program.
const SECTIONS_WITHOUT_PROGRAMS: &[&str] =
    &["advice", "author", "color", "column", "committer", "rerere", "status"];

/// What `git lfs install` writes.
const LFS_FILTER: &[(&str, &str)] = &[
    ("clean", "git-lfs clean -- %f"),
    ("process", "git-lfs filter-process"),
    ("required", "true"),
    ("smudge", "git-lfs smudge -- %f"),
];

/// Editors and pagers, with the options that people give them.
const EDITORS: &[&str] = &[
    "cat",
    "code",
    "codium",
    "cursor",
    "delta",
    "emacs",
    "emacsclient",
    "hx",
    "less",
    "micro",
    "nano",
    "nvim",
    "subl",
    "vi",
    "vim",
    "zed",
];
const EDITOR_OPTIONS: &[&str] = &["--wait", "-w", "-n", "-nw", "-f", "-F", "-R", "-FRX", "-X"];
const SUBCOMMANDS: &[&str] =
    &["add", "branch", "checkout", "commit", "diff", "log", "status", "switch"];

/// Every section that git or git-lfs reads. Neither runs what it finds in another.
const READ_BY_GIT: &str = "add alias am apply attr bitmappseudomerge blame branch browser bundle \
    checkout clean clone commit commitgraph completion core credential credentialcache credentialstore \
    diff difftool extensions fastimport feature fetch filter format fsck fsmonitor gc gitcvs gitweb gpg \
    grep gui guitool help hook http https i18n imap include includeif index init instaweb interactive \
    lfs log lsrefs mailinfo mailmap maintenance man merge mergetool notes pack pager pretty promisor \
    protocol pull push rebase receive reftable remote remotes repack revert safe sendemail sequence \
    showbranch sparse splitindex ssh stash submodule svn svn-remote tag tar trace2 trailer transfer \
    uploadarchive uploadpack url user versionsort web worktree";

/// What the rules need to know of the paths that a config names. It keeps the I/O out of them.
pub trait PathChecks {
    /// Whether a value of `core.worktree` leads into the guarded tree.
    fn is_in_tree(&self, work_tree: &str) -> bool;
    /// Whether `path` is a repository in which no sandbox can leave a hook.
    fn is_guarded_repository(&self, path: &Path) -> bool;
}

/// Whether the agent may give a key this value on the host. `remotes` are those with a safe URL.
pub(crate) fn is_everyday(
    key: &Key,
    value: &str,
    remotes: &BTreeSet<String>,
    path_checks: &dyn PathChecks,
) -> bool {
    let (section, subsection, name) = key.parts();
    let is_name = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_./#:=+%".contains(c));
    if section == "branch" && name == "description" {
        return true;
    }
    // The parser puts the replacement character for bytes that are not UTF-8.
    if value.contains(char::is_control) || value.contains(char::REPLACEMENT_CHARACTER) {
        return false;
    }
    match (section, subsection, name) {
        ("user", None, "name" | "email") => true,
        // It runs nothing, and could keep the agent's changes out of the user's `git status`.
        ("status", None, "showuntrackedfiles") => ["all", "normal"].contains(&value),
        ("core", None, "worktree") => path_checks.is_in_tree(value),
        ("extensions", None, "refstorage") => ["files", "reftable"].contains(&value),
        ("extensions", None, "partialclone") | ("remote", None, "pushdefault") => {
            remotes.contains(value)
        }
        ("remote", Some(remote), "url") => {
            is_remote_name(remote)
                && matches!(RemoteUrl::parse(value), Some(RemoteUrl::Network { .. }))
        }
        ("remote", Some(remote), "fetch") => {
            remotes.contains(remote) && is_refspec_of(remote, value)
        }
        ("remote", Some(remote), "promisor" | "partialclonefilter" | "prune" | "tagopt") => {
            remotes.contains(remote) && is_name
        }
        ("branch", Some(branch), "remote" | "pushremote") => {
            is_ref_name(branch) && (remotes.contains(value) || value == ".")
        }
        ("branch", Some(branch), "merge") => {
            is_ref_name(branch) && value.starts_with("refs/") && is_ref_name(value)
        }
        ("submodule", Some(_), "url") => is_safe_url(value, path_checks),
        ("submodule", Some(_), "update") => {
            ["checkout", "merge", "none", "rebase"].contains(&value)
        }
        ("filter", Some("lfs"), _) => LFS_FILTER.contains(&(name, value)),
        _ if STORAGE_KEYS.contains(&(section, name)) => is_switch(value),
        _ if PREFERENCES.contains(&(section, name)) => is_name,
        _ => {
            SECTIONS_WITHOUT_PROGRAMS.contains(&section)
                || (!is_read_by_git(section) && is_switch(value))
        }
    }
}

/// Whether a key decides how the refs are stored. The host's git cannot work until it has these.
pub(crate) fn is_ref_format(key: &Key) -> bool {
    matches!(
        key.parts(),
        ("extensions", None, "refstorage") | ("core", None, "repositoryformatversion")
    )
}

/// Whether a value may stay when nobody can tell who wrote it. This is more than the agent may
/// copy back, so that the user's own everyday settings draw no question.
fn is_inert(
    key: &Key,
    value: &str,
    remotes: &BTreeSet<String>,
    path_checks: &dyn PathChecks,
) -> bool {
    let is_words = value.chars().all(|c| c.is_ascii_alphanumeric() || " -_".contains(c));
    let mut words = value.split(' ');
    let first_word = words.next().unwrap_or_default();
    if is_everyday(key, value, remotes, path_checks) {
        return true;
    }
    match key.parts() {
        ("user", ..) | ("gpg", None, "format") => true,
        ("extensions", None, "objectformat") => is_words,
        ("core", _, "editor" | "pager") => {
            EDITORS.contains(&first_word) && words.all(|option| EDITOR_OPTIONS.contains(&option))
        }
        ("alias", ..) => is_words && SUBCOMMANDS.contains(&first_word),
        // A number could name a file, or a directory in the work tree.
        ("core", _, "attributesfile" | "hookspath" | "worktree")
        | ("http" | "https" | "include" | "includeif" | "init" | "safe" | "url", ..)
        | ("branch", _, "remote" | "pushremote")
        | ("extensions", _, "partialclone")
        | ("submodule", _, "url")
        | ("remote", _, "url" | "pushurl" | "pushdefault" | "promisor" | "partialclonefilter") => {
            false
        }
        (section, ..) => is_switch(value) || (is_words && !is_read_by_git(section)),
    }
}

/// What to leave in place of the config `now`, or `None` if it may stay as it is. The replacement
/// is `before`, with those changes that run nothing. With no `before`, the file is that of a new
/// repository.
pub fn sanitize_config(
    before: Option<&[u8]>,
    now: &[u8],
    path_checks: &dyn PathChecks,
) -> Option<Vec<u8>> {
    let old_bytes = before.unwrap_or_default();
    let Some(old) = Config::parse(old_bytes) else { return Some(old_bytes.into()) };
    let Some(new) = Config::parse(now) else { return Some(old_bytes.into()) };

    // A remote that has been renamed brings its settings along.
    let is_inherited = |key: &Key, value: &str| {
        let same = |(other, old_value): (&Key, &str)| {
            other.section == "remote"
                && other.name == key.name
                && old_value == value
                && new.values(other).is_empty()
        };
        key.section == "remote" && old.entries().any(same)
    };
    let is_safe_remote = |key: &Key, url: &str| {
        let is_clones_source = before.is_none() && is_safe_url(url, path_checks);
        let is_url =
            matches!(key.parts(), ("remote", Some(remote), "url") if is_remote_name(remote));
        is_url
            && (is_clones_source
                || is_inherited(key, url)
                || is_everyday(key, url, &BTreeSet::new(), path_checks))
    };
    let mut remotes = old.remotes();
    for key in new.keys() {
        if new.values(key).iter().all(|url| is_safe_remote(key, url)) {
            remotes.extend(key.subsection.clone());
        }
    }

    // Take over each change that runs nothing.
    let mut taken = Changes::new();
    let mut has_refused = false;
    for (key, values) in old.changes_to(&new) {
        let passes = |value: &String| {
            old.values(&key).contains(value)
                || is_inert(&key, value, &remotes, path_checks)
                || is_inherited(&key, value)
                || is_safe_remote(&key, value)
        };
        if values.iter().all(passes) {
            taken.insert(key, values);
        } else {
            has_refused = true;
        }
    }

    // The file stays as it is only if git cannot read a new line differently from our parser.
    let known_lines: BTreeSet<&[u8]> = old_bytes.split(|&byte| byte == b'\n').collect();
    let mut lines = now.split(|&byte| byte == b'\n');
    if !has_refused && lines.all(|line| known_lines.contains(line) || is_unambiguous(line)) {
        return None;
    }
    Some(edit_config(old_bytes, &taken).unwrap_or_else(|| old_bytes.into()))
}

/// Whether git cannot take `name` for a path, a URL or an option.
pub(crate) fn is_remote_name(name: &str) -> bool {
    is_ref_name(name) && !name.contains(['/', ':'])
}

/// Whether a fetch from `url` can run nothing that a sandbox wrote.
fn is_safe_url(url: &str, path_checks: &dyn PathChecks) -> bool {
    match RemoteUrl::parse(url) {
        Some(RemoteUrl::Network { .. }) => true,
        Some(RemoteUrl::Local(path)) => path_checks.is_guarded_repository(&path),
        None => false,
    }
}

/// Whether a fetch with this refspec writes only the remote's own tracking refs, or tags.
fn is_refspec_of(remote: &str, refspec: &str) -> bool {
    let is_under = |side: &str, prefix: &str| {
        side.starts_with(prefix) && is_ref_name(&side.replacen('*', "x", 1))
    };
    refspec.trim_start_matches('+').split_once(':').is_some_and(|(theirs, ours)| {
        let is_tag = theirs == ours && is_under(ours, "refs/tags/");
        is_tag || (is_under(theirs, "refs/") && is_under(ours, &format!("refs/remotes/{remote}/")))
    })
}

/// Whether `value` is a boolean or a number.
fn is_switch(value: &str) -> bool {
    ["true", "false"].contains(&value) || value.parse::<u64>().is_ok()
}

pub(super) fn is_read_by_git(section: &str) -> bool {
    READ_BY_GIT.split(' ').any(|known| known == section)
}

/// Whether git, and the parser here, can only read `line` the same way.
fn is_unambiguous(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    let is_simple = !line.iter().any(|byte| b"\\\0\r".contains(byte))
        && line.iter().filter(|&&byte| byte == b'"').count() % 2 == 0;
    let closes = line.iter().position(|&byte| byte == b']');
    is_simple && (!line.starts_with(b"[") || closes == Some(line.len() - 1))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    const BEFORE: &str =
        "# Mine.\n[core]\n\tfsmonitor = mine\n[remote \"origin\"]\n\turl = ../local\n";

    /// Answers as a machine would whose only guarded repository is `/srv/known`.
    pub(crate) struct FakePathChecks;

    impl PathChecks for FakePathChecks {
        fn is_in_tree(&self, _: &str) -> bool {
            false
        }

        fn is_guarded_repository(&self, path: &Path) -> bool {
            path == Path::new("/srv/known")
        }
    }

    fn judged(added: &str) -> Option<String> {
        let now = format!("{BEFORE}{added}");
        let safe = sanitize_config(Some(BEFORE.as_bytes()), now.as_bytes(), &FakePathChecks);
        safe.map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn everyday_settings_pass() {
        for added in [
            "[branch \"a\"]\n\tremote = origin\n\tmerge = refs/heads/a\n",
            "[remote \"b\"]\n\turl = https://git.test/b\n\tfetch = +refs/heads/*:refs/remotes/b/*\n",
            "[core]\n\teditor = vim\n[alias]\n\tst = status -sb\n[commit]\n\tgpgsign = true\n[my]\n\tnote = hello\n",
            "[remote \"origin\"]\n\tpromisor = true\n\tpartialclonefilter = blob:none\n",
            "[submodule \"a\"]\n\tactive = true\n\turl = /srv/known\n",
        ] {
            assert_eq!(judged(added), None, "{added}");
        }
    }

    #[test]
    fn what_could_run_is_taken_out_and_the_rest_stays() {
        for added in [
            "[core]\n\tfsmonitor = make\n",
            "[core]\n\thooksPath = 1\n",
            "[core]\n\teditor = vim -S planted\n",
            "[include]\n\tpath = true\n",
            "[alias]\n\tst = rebase -x make\n",
            "[filter \"x\"]\n\tclean = sh\n",
            "[filter \"lfs\"]\n\tclean = sh\n",
            "[remote \"b\"]\n\turl = 1\n",
            "[remote \"b\"]\n\turl = /srv/known\n",
            "[remote \"./planted\"]\n\tpromisor = true\n",
            "[extensions]\n\tpartialClone = 1\n",
            "[extensions]\n\trefStorage = files://elsewhere\n",
            "[submodule \"a\"]\n\tupdate = !make\n\turl = /srv/other\n",
        ] {
            let safe = judged(&format!("[user]\n\tname = Me\n{added}")).expect(added);
            let expected = Config::parse(format!("{BEFORE}[user]\nname = Me\n").as_bytes());
            assert!(safe.starts_with(BEFORE), "{safe}");
            assert_eq!(Config::parse(safe.as_bytes()), expected);
        }
        assert!(judged("[user] name = a\\\n").is_some());
    }
}
