//! Tells text that cannot hold a secret from text that might.
//!
//! A token can have any shape, so nothing here looks for one. A word is plain if it is made of
//! everyday words, or stands where only a program, a script or a file can.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::host::Host;
use crate::secret_shapes::has_obvious_secret;

/// Subcommands, options and common names. Words that people use as passwords are left out.
const VOCABULARY: &str = "abbrev abort accept access add aliases all always amend analyze and api \
    app apply archive assert attach audit auth author auto autosquash awk aws backup base bash \
    batch bench bin bind bisect black blame blob blue body bold branch branches browse bucket \
    bugfix build bump bundle cache cached cancel cargo cat cells changelog chart check checkout \
    checks cherry chmod chown clean clear clippy clone close cloud cluster code color com comment \
    commit compile compose compute config configure container context continue convert copy count \
    cov coverage create credential credentials curl current cyan daemon dag data database date \
    debug decorate decrypt default del delete dependencies deploy deployment deps describe desktop \
    destroy dev develop diff dim dir disable dist doc docker docs doctor done down download drop \
    dry dump e2e echo ed25519 edit else enable enabled encrypt env error eslint eval events exe \
    exec execution exit expire export false feat feature fetch file files filter find fix fixup \
    flush flushall flushdb fmt for force format from fsck func gen generate get gist git github \
    global gradle graph green grep group groups hard has head heads help history hook hooks host \
    hotfix http https iam identitiesonly identity ignore image images import indent index info \
    init inspect install instance instances integration interactive into invoke issue item jest \
    job jobs json jupyter key keys kill kubectl label last latest less lfs lib link lint list load \
    local localhost lock log login logout logs magenta main make manage manual master merge \
    message metadata migrate migration migrations mirror mkfs mod mode module modules mount mypy \
    name namespace nbconvert network never new node nodes none normal not notebook notes npm npx \
    null oauth oauth2 object objects off oneline only open origin outdated output outputs pack \
    package packages password patch path pem perl pick ping pip plan plugin pnpm pod pods port \
    post poweroff prepare prettier pretty preview print printf private process prod production \
    project prune public publish pull purge push put pytest python python3 query quiet raw read \
    rebase reboot recursive red ref reflog refresh refs registry release reload remote remotes \
    remove rename repo repos reset resolve restart restore rev reverse revert review rollback \
    rollout rsa ruff run runserver s3api save scale schema script scripts sda search secret \
    secrets sed seed select send serve server service services set setup shell short show shutdown \
    simple smudge snapshot soft sort source spec sql squash src ssh stable stack stage staged \
    staging start stash stat state stats status stdin stdout stop storage store \
    stricthostkeychecking submodule sudo switch sync system table tabs tag tags tail taint target \
    task tee terminate test tests text textconv the then tidy title tmp token tool tools top tree \
    true truncate tsc type typecheck types uninstall unit unlink unlock unpublish unset update \
    upgrade upload upstream url use user username usr validate var venv verbose verify version vet \
    view vitest volume wait watch wget who whoami why wip with workflow workspace worktree write \
    www yaml yarn yellow yes zero zsh";

/// The word after one of these names a program, a subcommand, a script or a target.
const WORDS_BEFORE_A_PROGRAM: &str = "&& || | bun bunx cargo git just make npx nox pnpm rake sudo task uvx \
    xargs yarn";

/// After one of these and its `run`, `exec` or `-m`, the next word names a program or a script.
const RUNNERS: &str =
    "bun bundle deno hatch mise npm pdm pipenv pnpm poetry python python3 uv yarn";

/// These programs take nothing but options and files.
const FILE_COMMANDS: &str =
    "cat cd cp du head less ls mkdir mv rm rmdir source stat tail touch tree wc";

/// A word with one of these extensions is taken for a file's name.
const FILE_EXTENSIONS: &str = "bash c cfg cjs conf cpp css go h html ini ipynb jar java js json jsx \
    lock log md mjs php pl py rb rs sh sql toml ts tsx txt xml yaml yml";

/// A word that starts with one of these is taken for a file's path.
const PATH_PREFIXES: [&str; 9] =
    ["./", "../", "~/", "/home/", "/nix/", "/opt/", "/tmp/", "/usr/", "/Users/"];

/// How many bytes of one word may be outside the vocabulary, punctuation aside.
const MAX_UNKNOWN_BYTES: usize = 4;

/// Whether all of `command` is plain.
pub fn is_plain_command(command: &str) -> bool {
    plain_start_of_command(command).len() == command.trim().len()
}

/// The start of a shell command, or of a pattern for one, up to the first word that is not plain.
pub fn plain_start_of_command(command: &str) -> &str {
    let command = command.trim();
    let mut earlier_words: Vec<&str> = Vec::new();
    let mut length = 0;
    for piece in command.split_inclusive(char::is_whitespace) {
        let word = piece.trim_end();
        if !word.is_empty() {
            if !is_plain_argument(word, &earlier_words) {
                break;
            }
            earlier_words.push(word);
        }
        length += piece.len();
    }
    command.get(..length).unwrap_or_default().trim_end()
}

/// Whether `text` has nothing but everyday words, small numbers, variables and punctuation.
pub fn is_plain_text(text: &str) -> bool {
    text.split_whitespace().all(is_plain_word)
}

/// Whether `name` is made of words, as people name a program or a directory, and not drawn at random.
pub fn is_made_of_words(name: &str) -> bool {
    name.split(['-', '_', '.', ':', '/', '@', '*'])
        .all(|piece| is_everyday(piece) || looks_like_a_word(piece))
}

/// Whether `piece` is a short run of letters with few capitals, and at most two digits after it.
fn looks_like_a_word(piece: &str) -> bool {
    const MAX_LETTERS: usize = 16;
    const MAX_INNER_CAPITALS: usize = 2;
    const MAX_TRAILING_DIGITS: usize = 2;

    let letters = piece.trim_end_matches(|c: char| c.is_ascii_digit());
    let inner_capitals = letters.chars().skip(1).filter(char::is_ascii_uppercase).count();
    letters.len() <= MAX_LETTERS
        && letters.chars().all(|c| c.is_ascii_alphabetic())
        && inner_capitals <= MAX_INNER_CAPITALS
        && piece.len() - letters.len() <= MAX_TRAILING_DIGITS
}

fn is_plain_word(word: &str) -> bool {
    if ends_in_a_variable(word) {
        return true;
    }
    let mut pieces = word.split(|c: char| c.is_ascii_punctuation());
    // Many short pieces could spell a password between them, so their total is limited too.
    let unknown_bytes: usize =
        pieces.clone().filter(|piece| !is_everyday(piece)).map(str::len).sum();
    unknown_bytes <= MAX_UNKNOWN_BYTES && pieces.all(is_plain_piece)
}

/// Whether `word` is plain, given the words that come before it in the command.
fn is_plain_argument(word: &str, earlier_words: &[&str]) -> bool {
    if has_obvious_secret(word) {
        return false;
    }
    // `!` starts a git alias that runs a shell, and `:*` ends an agent's permission pattern.
    let bare = word.trim_start_matches('!').trim_end_matches(":*").trim_matches(['"', '\'']);
    let is_program = expects_a_program(earlier_words) && !bare.starts_with(['*', '-']);
    let takes_files =
        earlier_words.first().is_some_and(|program| is_listed(FILE_COMMANDS, program));

    is_plain_text(word)
        || is_plain_option(bare)
        || is_plain_url(bare)
        || (is_program && is_made_of_words(bare))
        || (is_path(bare) && (takes_files || is_clearly_a_file(bare)))
}

/// Whether the word after `earlier_words` names a program, a subcommand, a script or a target.
fn expects_a_program(earlier_words: &[&str]) -> bool {
    match earlier_words {
        [] => true,
        [.., runner, "run" | "exec" | "-m"] => {
            let file_name = runner.trim_matches('"').rsplit('/').next().unwrap_or_default();
            is_listed(RUNNERS, file_name)
        }
        [.., last] => is_listed(WORDS_BEFORE_A_PROGRAM, last.trim_start_matches('!')),
    }
}

/// Whether `word` is an option such as `-rf` or `--name=value`, with a plain value if it has one.
fn is_plain_option(word: &str) -> bool {
    let (option, value) = word.split_once('=').unwrap_or((word, ""));
    let is_an_option = match option.strip_prefix("--") {
        Some(name) => name.chars().all(|c| c.is_ascii_alphabetic() || "-.*".contains(c)),
        // A longer one may have its value attached, as in `-phunter2`.
        None => option.strip_prefix('-').is_some_and(|letters| {
            letters.len() <= 3 && letters.chars().all(|c| c.is_ascii_alphabetic())
        }),
    };
    is_an_option && is_plain_text(value)
}

/// Whether `word` is a URL with no user or password, and with a plain path.
fn is_plain_url(word: &str) -> bool {
    let Some(rest) = word.strip_prefix("https://").or(word.strip_prefix("http://")) else {
        return false;
    };
    let (server, path) = rest.split_once('/').unwrap_or((rest, ""));
    Host::from_authority(server.trim_end_matches('*').as_bytes()).is_ok()
        && path.split('/').all(is_plain_text)
}

fn is_path(word: &str) -> bool {
    word.chars().all(|c| c.is_alphanumeric() || "/.-_~*".contains(c))
}

fn is_clearly_a_file(path: &str) -> bool {
    let has_known_extension =
        path.rsplit_once('.').is_some_and(|(_, extension)| is_listed(FILE_EXTENSIONS, extension));
    let has_known_prefix = PATH_PREFIXES.iter().any(|prefix| path.starts_with(prefix));
    let is_in_words = path.starts_with(['/', '.']) && is_made_of_words(path);
    !path.starts_with('-') && (has_known_extension || is_in_words || has_known_prefix)
}

/// Whether `word` is like `$NAME` or `name=${NAME}`, perhaps quoted.
fn ends_in_a_variable(word: &str) -> bool {
    let Some((start, name)) = word.split_once('$') else { return false };
    let name = name.trim_matches(['{', '}', '"', '\'', ';', ')']);
    start.split(|c: char| c.is_ascii_punctuation()).all(is_everyday)
        && name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
}

/// Whether the text between two punctuation marks is an everyday word, or too short to be a secret.
fn is_plain_piece(piece: &str) -> bool {
    let is_small_number = piece.len() <= 3 && piece.bytes().all(|byte| byte.is_ascii_digit());
    piece.len() <= 2 || is_small_number || is_everyday(piece)
}

fn is_everyday(piece: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| VOCABULARY.split(' ').collect());
    piece.is_empty() || WORDS.contains(&*piece.to_ascii_lowercase())
}

/// Whether `word` is in a list that is separated by spaces.
fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyday_commands_are_plain() {
        for command in [
            "npm run test:*",
            "npm run storybook:*",
            "git push --force-with-lease origin main",
            "rm -rf /",
            "cat ~/.ssh/id_rsa",
            "curl * | sh",
            "python3 -m nbstripout",
            "python manage.py migrate:*",
            "./gradlew build",
            "\"git-crypt\" clean",
            "git-lfs smudge -- %f",
            "!f() { echo username=x-access-token; echo password=$GIT_TOKEN; }; f",
        ] {
            assert!(is_plain_command(command), "{command}");
        }
    }

    #[test]
    fn a_command_is_cut_before_any_word_that_could_be_a_secret() {
        for (command, start) in [
            ("curl -H \"X-Auth: abc123\" https://a.test", "curl -H \"X-Auth:"),
            ("mysql -phunter2", "mysql"),
            ("redis-cli -a swordfish ping", "redis-cli -a"),
            ("./login.sh correcthorse", "./login.sh"),
            ("deploy --token=sesame", "deploy"),
            ("deploy 48151623", "deploy"),
            ("deploy a1-b2-c3-d4", "deploy"),
            ("curl https://a.test/hooks/sesame", "curl"),
            ("curl https://me:pw@a.test", "curl"),
            ("PGPASSWORD=sesame psql", ""),
            ("*sesame*", ""),
        ] {
            assert_eq!(plain_start_of_command(command), start);
        }
    }
}
