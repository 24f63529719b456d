//! Splits a shell command into its words, to find the files that it may run. It does no I/O.
//!
//! This is no parser of the shell's grammar. It errs towards finding a word too many.

use std::iter::Peekable;
use std::str::Chars;

/// How often a command inside a command is taken apart, as with `sh -c '...'` and `$(...)`.
const MAX_NESTING: usize = 8;

/// These run the file that is their first argument. A version may follow the name.
const INTERPRETERS: &[&str] = &[
    ".",
    "bash",
    "dash",
    "fish",
    "ksh",
    "lua",
    "node",
    "perl",
    "php",
    "pwsh",
    "python",
    "ruby",
    "run-parts",
    "sh",
    "source",
    "ts-node",
    "tsx",
    "zsh",
];

/// After one of these comes another command.
const PREFIXES: &[&str] = &[
    "!", "command", "do", "elif", "else", "env", "eval", "exec", "if", "nice", "nohup", "sudo",
    "then", "time", "timeout", "until", "while", "xargs", "{",
];

/// These neither run their arguments nor print what is in them.
const FILE_COMMANDS: &[&str] = &["[", "[[", "mkdir", "rm", "tee", "test", "touch"];

/// One word, without its quotes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Word {
    /// The word itself.
    pub text: String,
    /// What it is to its command.
    pub role: Role,
    /// Whether a variable or a command's output comes before `text`, as in `$(pwd)/lint.sh`.
    pub follows_expansion: bool,
}

/// What a word is to its command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The program.
    Program,
    /// The file that an interpreter is given.
    Script,
    /// What follows `python -m`.
    Module,
    /// Any other word.
    Argument,
}

/// The words of `command`, and of each command that is quoted or substituted in it.
pub fn words(command: &str) -> Vec<Word> {
    let mut found = Vec::new();
    let mut pending = vec![(command.to_owned(), 0)];
    while let Some((command, depth)) = pending.pop() {
        if depth == MAX_NESTING {
            let parts = command.split(is_special).filter(|part| !part.is_empty());
            found.extend(parts.map(|part| Word {
                text: part.to_owned(),
                role: Role::Script,
                follows_expansion: true,
            }));
            continue;
        }
        let mut splitter = Splitter::new(&command);
        splitter.run();
        found.append(&mut splitter.words);
        pending.extend(splitter.inner_commands.into_iter().map(|inner| (inner, depth + 1)));
    }
    found
}

fn is_special(character: char) -> bool {
    character.is_whitespace() || "\"'`$;&|<>()".contains(character)
}

/// What the next word of a command will be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Expected {
    Word(Role),
    /// An argument of one of the [`FILE_COMMANDS`].
    Nothing,
}

struct Splitter<'a> {
    characters: Peekable<Chars<'a>>,
    words: Vec<Word>,
    inner_commands: Vec<String>,
    expected: Expected,
    /// The current word so far, or since its last expansion.
    text: String,
    follows_expansion: bool,
    /// Whether the current word follows a `>`.
    is_output: bool,
}

impl<'a> Splitter<'a> {
    fn new(command: &'a str) -> Self {
        Self {
            characters: command.chars().peekable(),
            words: Vec::new(),
            inner_commands: Vec::new(),
            expected: Expected::Word(Role::Program),
            text: String::new(),
            follows_expansion: false,
            is_output: false,
        }
    }

    fn run(&mut self) {
        let mut is_quoted = false;
        while let Some(character) = self.characters.next() {
            match character {
                '"' => is_quoted = !is_quoted,
                '\\' => self.text.extend(self.characters.next().filter(|next| *next != '\n')),
                '`' => {
                    let inner = self.take_until('`');
                    self.add_substitution(inner);
                }
                '$' => self.read_expansion(),
                _ if is_quoted => self.text.push(character),
                '\'' => {
                    let quoted = self.take_until('\'');
                    self.text += &quoted;
                }
                '#' if self.text.is_empty() && !self.follows_expansion => {
                    self.take_until('\n');
                    self.end_command();
                }
                '>' => {
                    self.end_word();
                    self.characters.next_if(|next| "&|".contains(*next));
                    self.is_output = true;
                }
                ';' | '&' | '|' | '(' | ')' | '\n' => self.end_command(),
                '<' | ' ' | '\t' | '\r' => self.end_word(),
                _ => self.text.push(character),
            }
        }
        self.end_word();
    }

    /// Reads what follows a `$`.
    fn read_expansion(&mut self) {
        let mut name = String::new();
        if self.characters.next_if_eq(&'(').is_some() {
            let inner = self.take_to_closing_parenthesis();
            return self.add_substitution(inner);
        } else if self.characters.next_if_eq(&'{').is_some() {
            name = self.take_until('}');
        } else {
            while let Some(next) = self.characters.next_if(|c| c.is_alphanumeric() || *c == '_') {
                name.push(next);
            }
        }
        if name == "HOME" {
            self.text.push('~');
            return;
        }
        // The default in `${LINT:-./lint.sh}`.
        let default = name.split_once(['-', '=']).map(|(_, default)| default);
        self.add_substitution(default.unwrap_or_default().to_owned());
    }

    fn add_substitution(&mut self, inner: String) {
        self.inner_commands.push(inner);
        if self.text.contains(is_special) {
            // The word is a command itself, and the expansion is part of one of its words.
            self.text += "${_}";
            return;
        }
        // What comes before an `=` says that the word is an option or an assignment.
        let kept = self.text.find('=').map_or(0, |position| position + 1);
        self.text.truncate(kept);
        self.follows_expansion = true;
    }

    fn take_until(&mut self, end: char) -> String {
        self.characters.by_ref().take_while(|character| *character != end).collect()
    }

    fn take_to_closing_parenthesis(&mut self) -> String {
        let mut inner = String::new();
        let mut open = 1_usize;
        for character in self.characters.by_ref() {
            match character {
                '(' => open += 1,
                ')' if open == 1 => break,
                ')' => open -= 1,
                _ => {}
            }
            inner.push(character);
        }
        inner
    }

    fn end_command(&mut self) {
        self.end_word();
        self.expected = Expected::Word(Role::Program);
        self.is_output = false;
    }

    fn end_word(&mut self) {
        let text = std::mem::take(&mut self.text);
        let follows_expansion = std::mem::take(&mut self.follows_expansion);
        if (text.is_empty() && !follows_expansion) || std::mem::take(&mut self.is_output) {
            return;
        }
        let Expected::Word(expected) = self.expected else { return };
        let (role, next) = classify(&text, expected);
        self.expected = next;
        if text.contains(is_special) {
            self.inner_commands.push(text.clone());
        }
        if !text.is_empty() {
            self.words.push(Word { text, role, follows_expansion });
        }
    }
}

/// The role of a word that stands where one is `expected`, and what is expected after it.
fn classify(text: &str, expected: Role) -> (Role, Expected) {
    let name = text.rsplit('/').next().unwrap_or(text);
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_option = text.starts_with('-');
    let is_number = text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains('/');
    let next = |role| Expected::Word(role);
    match expected {
        Role::Program
            if is_option || is_number || text.contains('=') || PREFIXES.contains(&text) =>
        {
            (Role::Argument, next(Role::Program))
        }
        Role::Program if FILE_COMMANDS.contains(&text) => (Role::Program, Expected::Nothing),
        Role::Program if INTERPRETERS.contains(&text) => (Role::Program, next(Role::Script)),
        // A runner may come before it, as in `uv run python lint`.
        Role::Program | Role::Argument if INTERPRETERS.contains(&unversioned) => {
            (expected, next(Role::Script))
        }
        Role::Script if text == "-m" => (Role::Argument, next(Role::Module)),
        Role::Script if is_option && text.ends_with('c') && !text.starts_with("--") => {
            (Role::Argument, next(Role::Program))
        }
        Role::Script if is_option => (Role::Argument, next(Role::Script)),
        role => (role, next(Role::Argument)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_role(command: &str, role: Role) -> Vec<String> {
        let found = words(command).into_iter().filter(|word| word.role == role);
        found.map(|word| word.text).collect()
    }

    #[test]
    fn a_script_is_found_behind_options_quotes_and_other_commands() {
        assert_eq!(with_role("sh -e s/lint", Role::Script), ["s/lint"]);
        assert_eq!(with_role("uv run python3.12 -u 'my lint'", Role::Script), ["my lint"]);
        assert_eq!(with_role("sh -ec 'true && . a\\ b'", Role::Script), ["a b"]);
        assert_eq!(with_role("A=1 timeout 5 ./x # ./y", Role::Program), ["./x"]);
        assert_eq!(
            with_role("sh -c \"exec $(pwd)/x\"", Role::Program)[1..3],
            ["exec ${_}/x", "/x"]
        );
    }

    #[test]
    fn what_is_only_written_is_no_word() {
        assert_eq!(with_role("echo a >> b 2>&1; rm -r c", Role::Argument), ["a", "2"]);
    }

    #[test]
    fn deep_nesting_hides_nothing() {
        let command = format!("{}./x{}", "$(".repeat(10_000), ")".repeat(10_000));
        assert!(words(&command).iter().any(|word| word.text == "./x"));
    }
}
