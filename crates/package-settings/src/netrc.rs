//! Reads the logins in `~/.netrc`.

use crate::catalog::Manager;
use crate::logins::Login;

/// The login of each `machine`. The `default` entry names no host, and so gives none.
pub(crate) fn logins(text: &str) -> Vec<Login> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    let lines = lines.filter(|line| !line.trim_start().starts_with('#'));
    let mut words = lines.flat_map(str::split_whitespace).map(|word| word.trim_matches('"'));

    let mut entries: Vec<Entry<'_>> = Vec::new();
    while let Some(keyword) = words.next() {
        match (keyword, entries.last_mut()) {
            ("machine", _) => entries.push(Entry { machine: words.next(), ..Entry::default() }),
            ("default", _) => entries.push(Entry::default()),
            ("login", Some(entry)) => entry.login = words.next(),
            ("password", Some(entry)) => entry.password = words.next(),
            _ => {}
        }
    }

    let mut logins = Vec::new();
    for entry in entries {
        if let Entry { machine: Some(machine), login, password: Some(password) } = entry {
            let user = login.unwrap_or_default();
            logins.push(Login::basic(Manager::Netrc, &format!("//{machine}/"), user, password));
        }
    }
    logins
}

#[derive(Default)]
struct Entry<'a> {
    machine: Option<&'a str>,
    login: Option<&'a str>,
    password: Option<&'a str>,
}
