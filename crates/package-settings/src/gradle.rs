//! Gradle's scripts. They are programs, and have no keys, so their strings are judged instead.
//!
//! An address loses its secrets. A string that sets a credential or a variable becomes a stand-in,
//! and so does one that looks like a secret. Comments go.

use std::collections::BTreeMap;

use records::{is_login_name, is_secret_name, may_quote_secret};

use crate::STAND_IN;
use crate::catalog::Manager;
use crate::expansion::whole_variable;
use crate::filter::Findings;
use crate::logins::Login;

/// The string after one of these words is the name of a variable or a property.
const LOOKUPS: [&str; 10] = [
    "env",
    "environmentVariable",
    "extra",
    "findProperty",
    "getProperty",
    "getenv",
    "gradleProperty",
    "hasProperty",
    "properties",
    "property",
];
/// The same for these, after which comes the value.
const SETTERS: [&str; 5] = ["environment", "put", "set", "setProperty", "systemProperty"];
const DEFINITIONS: [&str; 5] = ["def", "val", "var", "ext", "String"];
/// Gradle's own properties that hold no secret. Blanks separate them.
const HARMLESS_PROPERTIES: &str = "buildDir buildDirectory charSet description docEncoding encoding group \
    jvmArgs jvmTarget maxHeapSize memoryMaximumSize minHeapSize name sourceCompatibility \
    targetCompatibility username version";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Token<'a> {
    Word(&'a str),
    /// A string's contents, and its quotation mark.
    Text(&'a str, char),
    Other(&'a str),
}

/// A script with nothing secret in it.
pub(crate) struct Script {
    pub(crate) text: String,
    /// The variables that it reads a credential from. Gradle stops if they are not set.
    pub(crate) variables: Vec<String>,
}

/// Rebuilds a script, and notes its repositories and their logins. `look_up` gives the value of a
/// variable or a property.
pub(crate) fn read_script(
    text: &str,
    findings: &mut Findings,
    look_up: &dyn Fn(&str) -> Option<String>,
) -> Script {
    let mut reader = Reader {
        findings,
        look_up,
        script: Script { text: String::new(), variables: Vec::new() },
        defined: BTreeMap::new(),
        repository: Repository::default(),
    };
    for statement in statements_of(&tokens_of(text)) {
        reader.read_statement(statement);
    }
    reader.end_repository();
    reader.script
}

/// What has been read of the current `maven { … }` block.
#[derive(Default)]
struct Repository {
    /// Its index among the mirrors.
    mirror: Option<usize>,
    /// Its own name, or that of the header in its credentials, whichever came last.
    name: Option<String>,
    user: Option<String>,
    password: Option<String>,
    header_value: Option<String>,
    /// The property that holds its password.
    property: Option<String>,
}

/// One line of a script, or a part of it between braces or semicolons.
struct Statement<'a> {
    /// What it sets or calls.
    subject: &'a str,
    is_definition: bool,
    /// The name that it assigns to, unless that is known to be harmless.
    doubtful_target: Option<&'a str>,
    is_about_secret: bool,
    /// Whether it passes several arguments. With one, `set` is given a value and no name.
    has_comma: bool,
    /// What it sets its subject to, as far as that can be told without running it.
    value: Option<String>,
    /// The variable or property that the value comes from.
    source: Option<String>,
}

impl<'a> Statement<'a> {
    fn of(tokens: &[Token<'a>]) -> Self {
        let words: Vec<&str> = tokens.iter().filter_map(Token::word).collect();
        let is_definition = words.first().is_some_and(|first| DEFINITIONS.contains(first));
        let subject = words.get(usize::from(is_definition)).copied().unwrap_or_default();
        let mut target = None;
        // Two signs are a comparison.
        if let [left, _] = tokens.split(|token| *token == Token::Other("=")).collect::<Vec<_>>()[..]
        {
            target = left.iter().rev().find_map(Token::word);
        }
        let is_harmless = |name: &&str| HARMLESS_PROPERTIES.split(' ').any(|known| known == *name);
        Self {
            subject,
            is_definition,
            doubtful_target: target.filter(|name| !is_harmless(name)),
            is_about_secret: subject == "value" || words.iter().any(|word| is_login_name(word)),
            has_comma: tokens.contains(&Token::Other(",")),
            value: None,
            source: None,
        }
    }
}

struct Reader<'a> {
    findings: &'a mut Findings,
    look_up: &'a dyn Fn(&str) -> Option<String>,
    script: Script,
    /// The value of each variable that the script has defined so far.
    defined: BTreeMap<String, String>,
    repository: Repository,
}

impl Reader<'_> {
    fn read_statement(&mut self, tokens: &[Token<'_>]) {
        let mut statement = Statement::of(tokens);
        if ["maven", "ivy"].contains(&statement.subject) {
            self.end_repository();
        }

        let mut previous = "";
        for token in tokens {
            match *token {
                Token::Other(text) => self.script.text += text,
                Token::Word(word) => {
                    self.script.text += word;
                    if !previous.is_empty() && word != statement.subject {
                        self.note_name(&mut statement, word);
                    }
                    previous = word;
                }
                Token::Text(text, quote) => {
                    let kept = self.read_string(&mut statement, previous, text);
                    self.script.text += &format!("{quote}{kept}{quote}");
                    previous = "a string";
                }
            }
        }
        if statement.is_definition {
            self.defined.extend(statement.value.map(|value| (statement.subject.into(), value)));
        } else {
            self.set(statement);
        }
    }

    /// Returns what is kept of the string `text`, which follows the word `previous`.
    fn read_string<'a>(
        &mut self,
        statement: &mut Statement<'a>,
        previous: &str,
        text: &'a str,
    ) -> String {
        // The name of a property says what the strings after it are, as in `set("token", "…")`.
        if SETTERS.contains(&previous) && statement.has_comma {
            statement.is_about_secret |= is_login_name(text);
            statement.doubtful_target = Some(text);
            return text.into();
        }
        if LOOKUPS.contains(&previous) {
            statement.is_about_secret |= is_login_name(text);
            self.note_lookup(previous, text, statement.subject);
            statement.source = Some(text.into());
            self.note_name(statement, text);
            return text.into();
        }
        if let Some(name) = whole_variable(text) {
            self.note_name(statement, name);
            return text.into();
        }
        if text.contains("://") && !text.contains([' ', '$']) {
            let address = self.findings.filter_address("url", text);
            self.repository.mirror = self.findings.mirrors.len().checked_sub(1);
            return address;
        }

        statement.value.get_or_insert(text.into());
        let is_switch = ["true", "false"].contains(&text) || text.parse::<u16>().is_ok();
        // A string with a variable in it is built from parts, as an address or a message is.
        let is_doubtful = statement.doubtful_target.is_some() && !text.contains('$') && !is_switch;
        if text.is_empty() || !(statement.is_about_secret || is_doubtful || may_quote_secret(text))
        {
            // A string such as `"apiToken"` may be the key of a map, or an argument before its value.
            statement.is_about_secret |= is_login_name(text);
            return text.into();
        }
        self.findings.has_credential = true;
        if !statement.is_about_secret {
            let name = statement.doubtful_target.unwrap_or(statement.subject);
            self.findings.left_out.insert(name.into());
        }
        STAND_IN.into()
    }

    /// Notes that the statement reads the variable or property `name`.
    fn note_name(&self, statement: &mut Statement<'_>, name: &str) {
        if statement.value.is_none() {
            statement.value = self.defined.get(name).cloned().or_else(|| (self.look_up)(name));
        }
        if statement.source.is_none() && is_secret_name(name) {
            statement.source = Some(name.into());
        }
    }

    fn note_lookup(&mut self, function: &str, name: &str, subject: &str) {
        let is_variable = function.to_ascii_lowercase().contains("env");
        let is_for_login =
            is_secret_name(name) || ["username", "password", "value"].contains(&subject);
        if is_variable && is_for_login {
            self.script.variables.push(name.into());
        }
    }

    /// Notes what a statement says of the current repository.
    fn set(&mut self, statement: Statement<'_>) {
        let Statement { subject, value, source, .. } = statement;
        match subject {
            "name" => self.repository.name = value,
            "username" => self.repository.user = value,
            "value" => self.repository.header_value = value,
            "password" => {
                self.repository.password = value;
                self.repository.property = source;
            }
            _ => {}
        }
    }

    fn end_repository(&mut self) {
        let repository = std::mem::take(&mut self.repository);
        let mirror = repository.mirror.and_then(|index| self.findings.mirrors.get_mut(index));
        let Some(mirror) = mirror else { return };
        let registry = mirror.address.login_name();
        // With `credentials(PasswordCredentials)`, Gradle names the property after the repository.
        let usual_property = repository.name.as_ref().map(|name| format!("{name}Password"));
        mirror.name = repository.property.or(usual_property);

        let login = match (repository.user, repository.password, repository.header_value) {
            (Some(user), Some(password), _) => {
                Login::basic(Manager::Gradle, &registry, &user, &password)
            }
            (_, _, Some(value)) => {
                let Some(header) = repository.name else { return };
                Login::in_header(Manager::Gradle, &registry, &header, &value)
            }
            _ => return,
        };
        self.findings.logins.push(login);
    }
}

/// A line goes on in the next one if it ends with an operator, or if the next one starts with one.
fn statements_of<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    let mut statements = Vec::new();
    let mut start = 0;
    let mut previous = None;
    for (index, token) in tokens.iter().enumerate() {
        let is_end = match token {
            Token::Other(";" | "{" | "}") => true,
            Token::Other("\n") => {
                let mut rest_of_line = tokens.iter().skip(index + 1);
                let next = rest_of_line.find(|it| !matches!(it, Token::Other(" " | "\t")));
                !matches!(previous, Some(Token::Other("=" | "(" | "," | "+" | ":" | "[" | "?")))
                    && !matches!(next, Some(Token::Other("?" | ":" | "." | "+")))
            }
            _ => false,
        };
        if is_end {
            statements.extend(tokens.get(start..=index));
            start = index + 1;
        }
        if !matches!(token, Token::Other(" " | "\t" | "\r" | "\n")) {
            previous = Some(*token);
        }
    }
    statements.extend(tokens.get(start..));
    statements
}

fn tokens_of(mut text: &str) -> Vec<Token<'_>> {
    let is_word_character = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = if text.starts_with("//") {
            text.find('\n').unwrap_or(text.len())
        } else if text.starts_with("/*") {
            text.find("*/").map_or(text.len(), |end| end + "*/".len())
        } else if first == '"' || first == '\'' {
            let inside = text.strip_prefix(first).unwrap_or_default();
            let contents = inside.get(..end_of_string(inside, first)).unwrap_or_default();
            tokens.push(Token::Text(contents, first));
            contents.len() + 2
        } else if is_word_character(first) {
            let word = text.split(|c| !is_word_character(c)).next().unwrap_or_default();
            tokens.push(Token::Word(word));
            word.len()
        } else {
            tokens.push(Token::Other(text.get(..first.len_utf8()).unwrap_or_default()));
            first.len_utf8()
        };
        text = text.get(length..).unwrap_or_default();
    }
    tokens
}

/// The index of the `quote` that ends the string with which `text` starts.
fn end_of_string(text: &str, quote: char) -> usize {
    let mut characters = text.char_indices();
    while let Some((index, character)) = characters.next() {
        if character == quote {
            return index;
        }
        if character == '\\' {
            characters.next();
        }
    }
    text.len()
}

impl<'a> Token<'a> {
    fn word(&self) -> Option<&'a str> {
        match self {
            Self::Word(word) => Some(word),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_goes_however_it_is_set_and_any_other_loss_is_named() {
        let text = r#"
            System.setProperty("https.proxyPassword", "hunter")
            ext.set("anything", "hunter")
            extra["repoPwd"] = "hunter"
            password.set("hunter")
            header("Private-Token", "hunter")
            password =
                "hunter"
            password = System.getenv("CORP")
                ?: "hunter"
            options.encoding = 'UTF-8'
            buildDir = 'out'
            System.setProperty("scan", "false")
            ext.flavour = 'hunter'"#;
        let mut findings = Findings::new(Manager::Gradle);
        let script = read_script(text, &mut findings, &|_| None).text;
        assert!(!script.contains("hunter"), "{script}");
        assert!(["'UTF-8'", "'out'", "\"false\""].iter().all(|it| script.contains(it)), "{script}");
        assert_eq!(Vec::from_iter(findings.left_out), ["anything", "flavour"]);
    }

    #[test]
    fn a_script_keeps_its_repositories_and_loses_its_passwords() {
        let text = r#"
            // was: hunter1
            def pw = 'hunter2'
            allprojects { repositories {
                maven { url "https://a.test/maven"; credentials { username 'me'; password pw } }
                maven {
                    url = uri("https://me:hunter3@b.test/maven")
                }
                maven {
                    name = "corp"
                    credentials { username = "me"; password = System.getenv("CORP") ?: "hunter4" }
                    url = uri("https://c.test/maven")
                }
            } }"#;
        let mut findings = Findings::new(Manager::Gradle);
        let script = read_script(text, &mut findings, &|name| (name == "CORP").then(|| "x".into()));
        assert!(!script.text.contains("hunter"), "{}", script.text);
        assert!(script.text.contains(r#"url = uri("https://b.test/maven")"#), "{}", script.text);
        assert_eq!(script.variables, ["CORP"]);

        let logins: Vec<_> =
            findings.logins.iter().map(|login| (&*login.id.registry, login.expose())).collect();
        let expected = [
            ("//a.test/maven/", "bWU6aHVudGVyMg=="),
            ("//b.test/maven/", "bWU6aHVudGVyMw=="),
            ("//c.test/maven/", "bWU6eA=="),
        ];
        assert_eq!(logins, expected);
    }
}
