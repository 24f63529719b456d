//! Decides which words of a command may name a file, and which of those are code. Pure.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use config_layers::{CommandLine, PathBases};

/// Programs whose first plain argument is a script, unless a flag gives them code.
const INTERPRETERS: &[&str] = &[
    "ash", "bash", "dash", "fish", "ksh", "lua", "node", "nodejs", "perl", "php", "pwsh", "python",
    "ruby", "sh", "tclsh", "tsx", "zsh",
];

/// Programs that take a subcommand or another command first, and then perhaps a script.
const RUNNERS: &[&str] =
    &["awk", "bun", "deno", "env", "gawk", "java", "nice", "npx", "poetry", "timeout", "uv", "uvx"];

const SCRIPT_EXTENSIONS: &[&str] =
    &["awk", "bash", "cjs", "jar", "js", "lua", "mjs", "php", "pl", "py", "rb", "sh", "ts", "zsh"];

/// The short flags with which a shell is given code in place of a script.
const SHELL_INLINE_FLAGS: &[char] = &['c', 's'];
/// The short flags with which any other interpreter is given code or a module's name.
const OTHER_INLINE_FLAGS: &[char] = &['c', 'e', 'E', 'm', 'p'];
/// The short flags of interpreters that take the next word as their value.
const FLAGS_WITH_VALUE: &[char] = &['o', 'O', 'W', 'X'];

/// One word of a command, split where a path may begin.
#[derive(Debug, PartialEq, Eq)]
pub struct Word<'a> {
    /// What comes before the path, such as `--file=`. It is usually empty.
    pub prefix: &'a str,
    /// The rest of the word, which may be a path.
    pub rest: &'a str,
    pub(super) role: Role,
}

/// What a word is to its command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The program's name, to be found on `PATH`.
    ProgramName,
    /// The program's path, or a script's. It must exist, or the agent could supply it later.
    Code,
    /// Anything else. It counts as a path only if there is such a file.
    Argument,
}

impl Word<'_> {
    /// The word as a path. A relative one starts from the project root.
    pub(super) fn path(&self, bases: &PathBases) -> PathBuf {
        match self.rest.strip_prefix("~/") {
            Some(in_home) => bases.home.join(in_home),
            None => bases.root.join(self.rest),
        }
    }

    pub(super) fn is_relative(&self) -> bool {
        !(self.rest.starts_with('/') || self.rest.starts_with("~/"))
    }
}

/// Splits each word of `command`, and works out its role.
pub fn words_of(command: &CommandLine) -> Vec<Word<'_>> {
    let mut parser = Parser::default();
    command.words().iter().map(|text| parser.next_word(text)).collect()
}

/// The words of a command line that are the paths of its program and its scripts.
pub fn code_paths_in(command_line: &[OsString]) -> impl Iterator<Item = String> + use<> {
    let texts: Vec<String> =
        command_line.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut paths = Vec::new();
    // What is not a valid command, such as an empty list, names no code.
    if let Ok(command) = CommandLine::try_from(texts) {
        for word in words_of(&command) {
            if word.role == Role::Code {
                paths.push(word.rest.to_owned());
            }
        }
    }
    paths.into_iter()
}

/// Whether an interpreter is given code or a module's name, rather than a file.
pub(crate) fn runs_inline_code(command: &CommandLine) -> bool {
    let mut parser = Parser::default();
    for text in command.words() {
        parser.next_word(text);
    }
    parser.expecting == Expecting::InlineCode
}

/// Reads a command's words from left to right.
#[derive(Default)]
struct Parser {
    expecting: Expecting,
    /// Whether the interpreter that was last seen is a shell.
    is_shell: bool,
}

/// What the next word can be, given the words so far.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expecting {
    #[default]
    Program,
    /// After a runner: an interpreter, or anything that looks like a script.
    ScriptOrInterpreter,
    /// After an interpreter: its flags, and then its script.
    Script,
    /// The value of an interpreter's flag.
    FlagValue,
    /// Code or a module's name has been given in place of a script. No later word is code.
    InlineCode,
    /// The code has been named. No later word is code.
    Arguments,
}

impl Parser {
    fn next_word<'a>(&mut self, text: &'a str) -> Word<'a> {
        let (prefix, rest) = split_after_flag(text);
        let role = self.role_of(text, rest);
        self.advance(text, role);
        Word { prefix, rest, role }
    }

    /// The role of the word `text`, of which `path` is the part that may be a path.
    fn role_of(&self, text: &str, path: &str) -> Role {
        let is_flag = text.starts_with('-');
        let is_number = text.parse::<u64>().is_ok();
        let looks_like_code = is_script(path) || path.starts_with("./");
        match self.expecting {
            Expecting::Program if text.contains('/') => Role::Code,
            Expecting::Program => Role::ProgramName,
            Expecting::Script if !is_flag && !is_number => Role::Code,
            Expecting::Script | Expecting::ScriptOrInterpreter if looks_like_code => Role::Code,
            _ => Role::Argument,
        }
    }

    fn advance(&mut self, text: &str, role: Role) {
        use Expecting::{Arguments, FlagValue, InlineCode, Program, Script, ScriptOrInterpreter};

        let is_flag = text.starts_with('-');
        let is_short_flag = is_flag && !text.starts_with("--");
        let inline_flags = if self.is_shell { SHELL_INLINE_FLAGS } else { OTHER_INLINE_FLAGS };
        let gives_inline_code =
            (is_short_flag && text.ends_with(inline_flags)) || text == "-" || text == "--eval";

        self.expecting = match self.expecting {
            Program | ScriptOrInterpreter if INTERPRETERS.contains(&stem(text)) => {
                self.is_shell = stem(text).ends_with("sh");
                Script
            }
            Program if RUNNERS.contains(&stem(text)) => ScriptOrInterpreter,
            // As in `awk -f` and `java -jar`.
            ScriptOrInterpreter if text == "-f" || text == "-jar" => Script,
            Script if gives_inline_code => InlineCode,
            Script if is_short_flag && text.ends_with(FLAGS_WITH_VALUE) => FlagValue,
            FlagValue => Script,
            Script | ScriptOrInterpreter if is_flag || role == Role::Argument => self.expecting,
            InlineCode => InlineCode,
            _ => Arguments,
        };
    }
}

/// Splits `--file=path` after its `=`. Any other word has an empty first part.
fn split_after_flag(text: &str) -> (&str, &str) {
    match text.find('=') {
        Some(position) if text.starts_with('-') => text.split_at(position + 1),
        _ => ("", text),
    }
}

/// Whether a program runs whatever code it is given.
pub(crate) fn is_interpreter(program: &str) -> bool {
    INTERPRETERS.contains(&stem(program)) || RUNNERS.contains(&stem(program))
}

/// A program's name without its directory or version: `python` for `/usr/bin/python3.12`.
fn stem(program: &str) -> &str {
    let name = program.rsplit('/').next().unwrap_or(program);
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

/// Whether `word` has a script's extension, and is no URL, glob, package or piece of code.
fn is_script(word: &str) -> bool {
    let extension = Path::new(word).extension().and_then(|extension| extension.to_str());
    let is_plain = !word.contains(|c: char| c.is_whitespace() || ":*@".contains(c));
    is_plain && extension.is_some_and(|extension| SCRIPT_EXTENSIONS.contains(&extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(line: &[&str]) -> Vec<String> {
        let command = line.iter().map(ToString::to_string).collect::<Vec<_>>().try_into().unwrap();
        let words = words_of(&command).into_iter().filter(|word| word.role == Role::Code);
        words.map(|word| word.rest.to_owned()).collect()
    }

    #[test]
    fn scripts_are_told_from_other_arguments() {
        assert_eq!(code(&["./deploy", "prod"]), ["./deploy"]);
        assert_eq!(code(&["python3.12", "-u", "tool", "input"]), ["tool"]);
        assert_eq!(code(&["node", "--require=hook.js", "main"]), ["hook.js", "main"]);
        assert_eq!(code(&["uv", "run", "tool.py"]), ["tool.py"]);
        assert_eq!(code(&["env", "A=b", "bash", "--norc", "-eO", "extglob", "tool"]), ["tool"]);
        assert_eq!(code(&["env", "./tool"]), ["./tool"]);
        assert_eq!(code(&["awk", "-f", "tool"]), ["tool"]);
        for line in [
            &["sh", "-ec", "cat a.sh"][..],
            &["python3", "-m", "pip"],
            &["bash", "-o", "pipefail"],
            &["gh", "auth", "token"],
            &["pass", "show", "fly.sh"],
            &["docker", "run", "image", "node", "server.js"],
            &["curl", "https://example.com/install.sh"],
        ] {
            assert_eq!(code(line), [""; 0], "{line:?}");
        }
    }
}
