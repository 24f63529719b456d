//! Which words of a command may name a file, and which of those are code.

use std::path::{Path, PathBuf};

use config_layers::{Bases, CommandLine};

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

/// One word of a command.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Word<'a> {
    /// What comes before the path, as `--file=` does.
    pub(super) prefix: &'a str,
    pub(super) rest: &'a str,
    pub(super) role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The program, to be found on `PATH`.
    Name,
    /// The program by its path, or a script. It must exist, or the agent could supply it later.
    Code,
    /// Anything else. It counts only if there is such a file.
    Argument,
}

impl Word<'_> {
    pub(super) fn path(&self, bases: &Bases) -> PathBuf {
        match self.rest.strip_prefix("~/") {
            Some(rest) => bases.home.join(rest),
            None => bases.root.join(self.rest),
        }
    }

    pub(super) fn is_relative(&self) -> bool {
        !(self.rest.starts_with('/') || self.rest.starts_with("~/"))
    }
}

/// What the words so far make of the next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expecting {
    Program,
    /// After a runner: anything that looks like a script, or an interpreter.
    Anything,
    Script,
    /// The value of an interpreter's flag.
    ValueThenScript,
    /// Code or a module has been given in place of a script.
    Inline,
    Arguments,
}

pub(super) fn of(command: &CommandLine) -> Vec<Word<'_>> {
    read(command).0
}

/// The words of a command line that are the paths of its program and scripts.
pub fn code_in(words: &[std::ffi::OsString]) -> impl Iterator<Item = String> + use<> {
    let command = CommandLine::try_from(
        words.iter().map(|word| word.to_string_lossy().into()).collect::<Vec<_>>(),
    );
    let code = command.iter().flat_map(of).filter(|word| word.role == Role::Code);
    code.map(|word| word.rest.to_owned()).collect::<Vec<_>>().into_iter()
}

/// Whether an interpreter is given code or a module's name, rather than a file.
pub(crate) fn runs_inline_code(command: &CommandLine) -> bool {
    read(command).1 == Expecting::Inline
}

fn read(command: &CommandLine) -> (Vec<Word<'_>>, Expecting) {
    use Expecting::{Anything, Arguments, Inline, Program, Script, ValueThenScript};
    let (mut words, mut state, mut shell) = (Vec::new(), Program, false);
    for text in command.words() {
        let split = text.find('=').filter(|_| text.starts_with('-')).map_or(0, |at| at + 1);
        let (prefix, rest) = text.split_at_checked(split).unwrap_or(("", text));
        let (flag, short) =
            (text.starts_with('-'), text.starts_with('-') && !text.starts_with("--"));
        let interpreter = INTERPRETERS.contains(&stem(text));
        let looks_like_code = is_script(rest) || rest.starts_with("./");
        let inline: &[char] = if shell { &['c', 's'] } else { &['c', 'e', 'E', 'm', 'p'] };
        let role = match state {
            Program if !text.contains('/') => Role::Name,
            Program => Role::Code,
            Script if !flag && text.parse::<u64>().is_err() => Role::Code,
            Script | Anything if looks_like_code => Role::Code,
            _ => Role::Argument,
        };
        state = match state {
            Program | Anything if interpreter => {
                shell = stem(text).ends_with("sh");
                Script
            }
            Program if RUNNERS.contains(&stem(text)) => Anything,
            Anything if text == "-f" || text == "-jar" => Script,
            Script if (short && text.ends_with(inline)) || ["-", "--eval"].contains(&&**text) => {
                Inline
            }
            Script if short && text.ends_with(['o', 'O', 'W', 'X']) => ValueThenScript,
            ValueThenScript => Script,
            Script | Anything if flag || role == Role::Argument => state,
            Inline => Inline,
            _ => Arguments,
        };
        words.push(Word { prefix, rest, role });
    }
    (words, state)
}

/// Whether a program runs whatever code it is given.
pub(crate) fn is_interpreter(program: &str) -> bool {
    INTERPRETERS.contains(&stem(program)) || RUNNERS.contains(&stem(program))
}

/// `python` for `/usr/bin/python3.12`.
fn stem(program: &str) -> &str {
    let name = program.rsplit('/').next().unwrap_or(program);
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

fn is_script(word: &str) -> bool {
    let extension = Path::new(word).extension().and_then(|extension| extension.to_str());
    let plain = !word.contains(|c: char| c.is_whitespace() || ":*@".contains(c));
    plain && extension.is_some_and(|extension| SCRIPT_EXTENSIONS.contains(&extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(line: &[&str]) -> Vec<String> {
        let command = line.iter().map(ToString::to_string).collect::<Vec<_>>().try_into().unwrap();
        let words = of(&command).into_iter().filter(|word| word.role == Role::Code);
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
