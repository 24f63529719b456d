//! What a sandbox may see of one of the host's git configs. It does no I/O.
//!
//! Each key that git needs has a form, and a value is shown only in that form. Of any other key,
//! only a value that cannot be a secret is shown.

use git_repo::{Changes, Config, Key};
use records::{
    has_obvious_secret, is_made_of_words, is_plain_command, is_plain_text, is_secret_name,
};

use super::rules::is_read_by_git;
use super::urls;

/// Sections in which git has no key for a credential, a command or a URL, but those named below.
const SECTIONS_OF_NAMES: &str = "advice am apply author blame branch checkout clean color column \
    commit committer diff extensions feature fsck gc gitflow grep i18n include includeif index init \
    log mailmap maintenance merge notes pack pretty protocol pull rebase rerere safe sparse stash \
    status tag versionsort";

/// Keys of other sections whose values are names, patterns or paths.
const KEYS_OF_NAMES: &str = "core.attributesfile core.autocrlf core.checkroundtripencoding \
    core.checkstat core.commentchar core.eol core.excludesfile core.fsync core.hookspath \
    core.logallrefupdates core.safecrlf core.sharedrepository core.whitespace core.worktree \
    fetch.negotiationalgorithm fetch.recursesubmodules format.pretty format.subjectprefix \
    gpg.allowedsignersfile gpg.format hook.event http.sslcainfo http.sslcapath http.version \
    lfs.access lfs.fetchexclude lfs.fetchinclude lfs.storage push.default push.recursesubmodules \
    remote.fetch remote.followremotehead remote.gh-resolved remote.partialclonefilter remote.push \
    remote.tagopt submodule.active submodule.branch submodule.fetchrecursesubmodules \
    submodule.ignore submodule.path user.email user.name user.signingkey";

/// Sections whose subsections are names or patterns that git must be able to match.
const NAMED_SUBSECTIONS: &str = "branch color diff difftool filter gc gitflow gpg hook includeif \
    maintenance merge mergetool notes protocol remote submodule trailer";

/// Git would go on without a filter that it cannot see, and commit what the filter takes out.
const WITHHELD_COMMAND: &str = "echo 'Airlock withheld this command of the git config, which may \
    hold a secret. Put it in a script, and name that.' >&2; false";

/// Who is to read a config.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    Agent,
    /// A tool or an MCP server. It may have a secret of its own, for a credential helper to use.
    Tool,
}

/// What the values of a key are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ValueKind {
    /// Names, patterns, paths or prose.
    Names,
    /// Where a repository is.
    Repository,
    /// Where a service is. Its path may be its password.
    Service,
    Command,
    /// A command that git must not skip in silence, such as a filter.
    NeededCommand,
    /// How the host signs in.
    SignInCommand,
    /// A credential, or the host's own way to the network.
    Withheld,
    Unknown,
}

/// The settings that the agent may see.
pub fn without_credentials(config: &Config) -> Config {
    visible_to(Reader::Agent, config)
}

/// The settings that `reader` may see.
pub(crate) fn visible_to(reader: Reader, config: &Config) -> Config {
    let mut visible = Config::default();
    for key in config.keys() {
        visible.set(key, &values_for(reader, key, config.values(key)));
    }
    for key in config.keys() {
        if let Some(required) = key_that_requires(key, visible.values(key)) {
            visible.set(&required, &["true".into()]);
        }
    }
    visible
}

/// The changes to make in the agent's copy, for these `changes` to the host's config.
pub(crate) fn visible_changes(changes: &Changes) -> Changes {
    let mut visible = Changes::new();
    let mut required = Vec::new();
    for (key, values) in changes {
        let values = visible_values(key, values);
        required.extend(key_that_requires(key, &values));
        visible.insert(key.clone(), values);
    }
    visible.extend(required.into_iter().map(|key| (key, vec!["true".into()])));
    visible
}

/// If this is a filter's command and it is withheld, the key that makes git stop when it fails.
fn key_that_requires(key: &Key, visible: &[String]) -> Option<Key> {
    let is_withheld =
        key.section == "filter" && visible.iter().any(|value| value == WITHHELD_COMMAND);
    if is_withheld { Some(Key { name: "required".into(), ..key.clone() }) } else { None }
}

/// The values of one key that the agent may see.
pub(crate) fn visible_values(key: &Key, values: &[String]) -> Vec<String> {
    values_for(Reader::Agent, key, values)
}

/// Whether a sandbox may read this config file as it is, comments and all.
pub(crate) fn is_all_visible(bytes: &[u8]) -> bool {
    let Some(config) = Config::parse(bytes) else { return false };
    let text = String::from_utf8_lossy(bytes);
    let mut comments = text.lines().filter_map(|line| Some(line.split_once(['#', ';'])?.1));
    without_credentials(&config) == config && comments.all(is_plain_text)
}

/// The name of a setting that plainly holds a credential, if the file has one.
pub(crate) fn find_credential(bytes: &[u8]) -> Option<String> {
    let config = Config::parse(bytes).unwrap_or_default();
    for (key, value) in config.entries() {
        let subsection = key.subsection.as_deref().unwrap_or_default();
        if urls::has_credential(subsection) {
            return Some(format!("{}.<URL>.{}", key.section, key.name));
        }
        let is_authorization = key.name == "extraheader"
            && value.split_once(':').is_some_and(|(header, _)| is_secret_name(header));
        let is_password = is_named_as_a_secret(key) && !is_plain_command(&format!("x {value}"));
        let is_in_url = kind_of(key) != ValueKind::Names && urls::has_credential(value);
        if is_authorization || is_password || is_in_url || has_obvious_secret(value) {
            return Some(key.to_string());
        }
        let is_in_value = match kind_of(key) {
            // Git has no use for a query, whatever its parameter is called, but to sign in.
            ValueKind::Repository | ValueKind::Service => {
                value.contains("://") && value.contains('?')
            }
            ValueKind::Command | ValueKind::NeededCommand | ValueKind::SignInCommand => {
                passes_a_password(value)
            }
            ValueKind::Names | ValueKind::Withheld | ValueKind::Unknown => false,
        };
        if is_in_value {
            return Some(key.to_string());
        }
    }
    let text = String::from_utf8_lossy(bytes);
    let is_comment = |line: &&str| config.is_empty() || line.trim_start().starts_with(['#', ';']);
    if text.lines().filter(is_comment).any(has_obvious_secret) {
        return Some("a line that is no setting".into());
    }
    None
}

/// Whether a shell command spells out a password as the argument of an option.
fn passes_a_password(command: &str) -> bool {
    let words: Vec<&str> =
        command.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
    let runs = |program: &str| words.iter().any(|word| word.ends_with(program));
    for (index, word) in words.iter().enumerate() {
        let password = match words.get(index + 1..).unwrap_or_default() {
            ["-p", next, ..] if word.ends_with("sshpass") => Some(*next),
            [next, ..] if word.ends_with("sshpass") => next.strip_prefix("-p"),
            [next, ..] if ["--password", "--token", "--api-key"].contains(word) => Some(*next),
            [next, ..] if ["-u", "--user"].contains(word) && runs("curl") => {
                next.split_once(':').map(|(_, password)| password)
            }
            _ => None,
        };
        if password
            .is_some_and(|password| !password.is_empty() && !password.starts_with(['$', '`', '-']))
        {
            return true;
        }
    }
    false
}

fn values_for(reader: Reader, key: &Key, values: &[String]) -> Vec<String> {
    if !has_visible_subsection(key) {
        return Vec::new();
    }
    let kind = kind_of(key);
    values.iter().filter_map(|value| visible_value(reader, key, kind, value)).collect()
}

fn visible_value(reader: Reader, key: &Key, kind: ValueKind, value: &str) -> Option<String> {
    let is_visible = match kind {
        ValueKind::Repository => return Some(urls::of_repository(value)),
        ValueKind::Service => return Some(urls::of_service(value)),
        ValueKind::NeededCommand if !is_plain_command(value) => {
            return Some(WITHHELD_COMMAND.into());
        }
        ValueKind::Names => !has_obvious_secret(value),
        ValueKind::Command | ValueKind::NeededCommand => is_plain_command(value),
        ValueKind::SignInCommand => reader == Reader::Tool && is_plain_command(value),
        ValueKind::Withheld => false,
        ValueKind::Unknown => {
            is_plain_text(value) || (is_read_by_git(&key.section) && is_size(value))
        }
    };
    if is_visible { Some(value.to_owned()) } else { None }
}

fn kind_of(key: &Key) -> ValueKind {
    let (section, _, name) = key.parts();
    match (section, name) {
        ("credential", "helper" | "usehttppath") | ("core", "sshcommand" | "askpass") => {
            ValueKind::SignInCommand
        }
        ("credential", _) | (_, "proxy" | "gitproxy" | "extraheader") => ValueKind::Withheld,
        _ if is_named_as_a_secret(key) => ValueKind::Withheld,
        ("remote" | "submodule", "url" | "pushurl")
        | ("branch", "remote" | "pushremote")
        | ("remote", "pushdefault")
        | ("extensions", "partialclone")
        | ("url", "insteadof" | "pushinsteadof") => ValueKind::Repository,
        ("lfs", "url" | "pushurl") | ("remote", "lfsurl" | "lfspushurl") => ValueKind::Service,
        ("filter", "clean" | "smudge" | "process") | ("merge", "driver") | ("hook", "command") => {
            ValueKind::NeededCommand
        }
        ("alias" | "pager", _)
        | ("core", "fsmonitor")
        | ("submodule", "update")
        | ("remote", "uploadpack" | "receivepack")
        | ("gc", "recentobjectshook")
        | ("difftool" | "mergetool", "path")
        | (_, "cmd" | "command" | "difffilter" | "editor" | "external" | "pager")
        | (_, "program" | "textconv") => ValueKind::Command,
        _ if is_listed(SECTIONS_OF_NAMES, section) => ValueKind::Names,
        _ if is_listed(KEYS_OF_NAMES, &format!("{section}.{name}")) => ValueKind::Names,
        _ => ValueKind::Unknown,
    }
}

fn is_named_as_a_secret(key: &Key) -> bool {
    let (section, _, name) = key.parts();
    let names_a_public_key_or_a_file = ["signingkey", "sslkey", "cookiefile"].contains(&name);
    section != "alias"
        && !names_a_public_key_or_a_file
        && (is_secret_name(name) || ["pass", "smtppass"].contains(&name))
}

fn has_visible_subsection(key: &Key) -> bool {
    let Some(subsection) = key.subsection.as_deref() else { return true };
    if subsection.contains("://") || key.section == "url" {
        let url = subsection.trim_start_matches("hasconfig:remote.*.url:");
        return urls::of_repository(url) == url;
    }
    is_listed(NAMED_SUBSECTIONS, &key.section) || is_made_of_words(subsection)
}

/// A number, perhaps with one of git's units.
fn is_size(value: &str) -> bool {
    value.trim_end_matches(['k', 'm', 'g', 'K', 'M', 'G']).parse::<i64>().is_ok()
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_config_is_all_visible() {
        let config = r#"
            [core]
                repositoryformatversion = 1
                bare = false
                hooksPath = .husky/_
                bigFileThreshold = 512m
                editor = code --wait
            [remote "origin"]
                url = git@git.test:team/k8s-i18n.git
                fetch = +refs/heads/*:refs/remotes/origin/*
            [branch "fix/4f2a9c"]
                remote = origin
                merge = refs/heads/fix/4f2a9c
            [filter "nbstripout"]
                clean = "\"/home/me/.venv/bin/python3\" -m nbstripout"
            [lfs "https://git.test/team/app.git/info/lfs"]
                access = basic
            [url "git@git.test:"]
                insteadOf = https://git.test/
            [user]
                name = Zoë O'Neill
                signingKey = 3AA5C34371567BD2
        "#;
        assert!(is_all_visible(config.as_bytes()));
        assert_eq!(find_credential(config.as_bytes()), None);
    }

    #[test]
    fn a_password_in_a_command_is_found_and_a_variable_is_not() {
        for (command, is_found) in [
            ("sshpass -p sesame ssh", true),
            ("/usr/bin/sshpass -psesame ssh", true),
            ("curl -u me:sesame https://a.test", true),
            ("vault-ssh --token 'sesame'", true),
            ("sshpass -p $PASSWORD ssh", false),
            ("sshpass -f ~/.password ssh -p 2222", false),
            ("curl -u me:$TOKEN https://a.test", false),
            ("git push -u origin:main", false),
            ("ssh -i ~/.ssh/work -o PreferredAuthentications=publickey", false),
        ] {
            let config = format!("[core]\nsshCommand = {command}");
            assert_eq!(find_credential(config.as_bytes()).is_some(), is_found, "{command}");
        }
    }

    #[test]
    fn only_what_is_plainly_a_credential_is_found() {
        let find = |setting: &str| find_credential(setting.as_bytes());
        assert_eq!(find("[remote \"a\"]\nurl = https://alice@git.test/r"), None);
        assert_eq!(find("[credential]\nhelper = \"!echo password=$TOKEN\""), None);
        assert_eq!(find("[http]\nproxy = proxy.test:3128\nemptyAuth = true"), None);
        assert_eq!(find("[http]\nproxy = me:sesame@proxy.test:3128").unwrap(), "http.proxy");
        assert_eq!(find("[github]\ntoken = sesame").unwrap(), "github.token");
        let in_name = find("[url \"https://me:sesame@git.test\"]\ninsteadOf = a:");
        assert_eq!(in_name.unwrap(), "url.<URL>.insteadof");
    }
}
