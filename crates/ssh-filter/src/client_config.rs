//! Reads which hosts the names in OpenSSH's client config stand for. Pure.

use crate::known_hosts::matches_patterns;

/// The settings that say where a name leads, and as whom. None holds a secret or runs a program.
const BROUGHT: [&str; 3] = ["hostname", "port", "user"];
/// The settings that send a connection another way, which the sandbox cannot take.
const DETOURS: [&str; 2] = ["proxyjump", "proxycommand"];

/// One line of a config: its keyword in lower case, and its arguments.
pub type Line = (String, Vec<String>);

/// The lines of `text` that are neither blank nor comments.
pub fn lines(text: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        let Some((keyword, rest)) = line.split_once([' ', '\t', '=']) else { continue };
        let words = rest.trim_start_matches([' ', '\t', '=']).split_whitespace();
        let arguments = words.take_while(|word| !word.starts_with('#'));
        if !keyword.starts_with('#') {
            let arguments = arguments.map(|word| word.trim_matches('"').to_owned()).collect();
            lines.push((keyword.to_ascii_lowercase(), arguments));
        }
    }
    lines
}

/// Where one name leads.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Destination {
    /// The name, as it is typed.
    pub alias: String,
    /// Those of `HostName`, `Port` and `User` that the config gives it.
    settings: Vec<(String, String)>,
    /// Whether the config reaches it through another host or a command.
    pub has_detour: bool,
}

impl Destination {
    /// What `config` says of `alias`. As in ssh, the first value of each keyword counts. A `Match`
    /// block can run a command, so none is judged.
    pub fn of(alias: &str, config: &[Line]) -> Self {
        let mut destination = Self { alias: alias.into(), ..Self::default() };
        let mut applies = true;
        for (keyword, arguments) in config {
            let value = arguments.first().cloned().unwrap_or_default();
            match keyword.as_str() {
                "host" => applies = matches_patterns(arguments.iter().map(String::as_str), alias),
                "match" => applies = value == "all",
                _ if !applies => {}
                name if DETOURS.contains(&name) => destination.has_detour |= value != "none",
                name if BROUGHT.contains(&name) && destination.get(name).is_none() => {
                    destination.settings.push((name.into(), value.replace("%h", alias)));
                }
                _ => {}
            }
        }
        destination
    }

    /// Its host and port, as `HOST:PORT`.
    pub fn authority(&self) -> String {
        let host = self.get("hostname").unwrap_or(&self.alias);
        let port = self.get("port").unwrap_or("22");
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    /// A `Host` block that leads the name to the same place.
    pub fn block(&self) -> String {
        let mut text = format!("Host {}\n", self.alias);
        for (keyword, value) in &self.settings {
            text += &format!("  {keyword} \"{}\"\n", value.replace(['"', '\\'], ""));
        }
        text
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.settings.iter().find(|(keyword, _)| keyword == name).map(|(_, value)| value.as_str())
    }
}

/// The names in `Host` lines that are no patterns.
pub fn aliases(config: &[Line]) -> impl Iterator<Item = &str> {
    let names = config.iter().filter(|(keyword, _)| keyword == "host").flat_map(|line| &line.1);
    names.map(String::as_str).filter(|name| !name.contains(['*', '?', '!']))
}

#[test]
fn the_first_value_of_each_keyword_counts() {
    let text = "Host work w2 # ours\r\n  HostName=%h.corp\r\n  IdentityFile key\r\nMatch exec x\r\n Port 1\r\n\
                Host * !w2\r\n Port 2222\r\n User \"git\"\r\n HostName other\r\n";
    let config = lines(text);
    let work = Destination::of("work", &config);
    assert_eq!(work.authority(), "work.corp:2222");
    assert_eq!(
        work.block(),
        "Host work\n  hostname \"work.corp\"\n  port \"2222\"\n  user \"git\"\n"
    );
    assert_eq!(Destination::of("w2", &config).authority(), "w2.corp:22");
    assert_eq!(aliases(&config).collect::<Vec<_>>(), ["work", "w2"]);
}
