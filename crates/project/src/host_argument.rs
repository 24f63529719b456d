//! Reads a host as people type or paste it: a pattern, a URL, or git's `user@host:path`.

use records::{Code, HostPattern, Refusal};

/// The schemes of the web. A pattern with no port stands for their ports.
const WEB_SCHEMES: &[&str] = &["http", "https", "ws", "wss"];
const SSH_PORT: u16 = 22;
/// The port that each other scheme implies.
const PORTS: &[(&str, u16)] = &[
    ("amqp", 5672),
    ("amqps", 5671),
    ("ftp", 21),
    ("git", 9418),
    ("ldap", 389),
    ("ldaps", 636),
    ("mongodb", 27017),
    ("mysql", 3306),
    ("postgres", 5432),
    ("postgresql", 5432),
    ("redis", 6379),
    ("rediss", 6379),
    ("rsync", 873),
    ("sftp", SSH_PORT),
    ("ssh", SSH_PORT),
];

/// The pattern for each of `arguments`, without repeats. It refuses unless all of them are valid.
///
/// A refusal never repeats a URL, since any part of one may be a secret.
pub fn parse_host_arguments(arguments: &[String]) -> Result<Vec<HostPattern>, Refusal> {
    let mut patterns = Vec::new();
    for (index, text) in arguments.iter().enumerate() {
        let pattern = parse(text.trim()).map_err(|problem| {
            let cause = if text.contains(['@', '/', '?', '#']) {
                format!("address {} of {}: {problem}", index + 1, arguments.len())
            } else {
                format!("{text:?}: {problem}")
            };
            let remedy =
                "Give a URL, or a host such as example.com, *.example.com or db.example.com:5432.";
            Refusal::new(Code::ConfigInvalid, cause, remedy)
        })?;
        if !patterns.contains(&pattern) {
            patterns.push(pattern);
        }
    }
    Ok(patterns)
}

fn parse(text: &str) -> Result<HostPattern, String> {
    let (scheme, rest) = match text.split_once("://") {
        Some((scheme, rest)) => (Some(scheme.to_ascii_lowercase()), rest),
        None => (None, text),
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    // With a raw `/` in a password, the account would be taken for the host.
    if authority.contains('\\') || (authority.contains(':') && has_account_in(path, authority)) {
        return Err("it is not clear which part is the host".into());
    }
    let host = authority.rsplit('@').next().unwrap_or_default();

    let Some(scheme) = scheme else { return parse_without_scheme(host, authority, path) };
    let pattern = parse_pattern(host)?;
    // As in `git+https` and `git+ssh`.
    let scheme = scheme.rsplit('+').next().unwrap_or_default();
    if pattern.port().is_some() || WEB_SCHEMES.contains(&scheme) {
        return Ok(pattern);
    }
    match PORTS.iter().find(|(name, _)| *name == scheme) {
        Some((_, port)) => Ok(pattern.with_port(*port)),
        None => Err("its scheme implies no port that Airlock knows, so give one".into()),
    }
}

/// Whether what looks like a path has the `@` that ends an account. One that starts a segment is
/// a package's scope.
fn has_account_in(path: &str, authority: &str) -> bool {
    !authority.contains('@') && path.replace("/@", "").contains('@')
}

/// `host` is `authority` without its account.
fn parse_without_scheme(host: &str, authority: &str, path: &str) -> Result<HostPattern, String> {
    let has_account = host != authority;
    if let Some((name, after_colon)) = host.rsplit_once(':')
        && !host.ends_with(']')
    {
        let is_port =
            !after_colon.is_empty() && after_colon.bytes().all(|byte| byte.is_ascii_digit());
        let has_repository = !path.is_empty() || after_colon.ends_with(".git");
        // As in `git@example.com:team/app.git`.
        if (has_account && (has_repository || !is_port)) || (has_repository && !is_port) {
            return Ok(parse_pattern(name)?.with_port(SSH_PORT));
        }
    }
    let pattern = parse_pattern(host)?;
    if !path.is_empty() && pattern.address().is_some() {
        return Err("a range of addresses cannot be listed".into());
    }
    Ok(pattern)
}

fn parse_pattern(text: &str) -> Result<HostPattern, String> {
    text.parse::<HostPattern>().map_err(|error| error.to_string())
}

#[test]
fn an_address_gives_its_host_and_port() {
    for (text, expected) in [
        ("*.A.test", Some("*.a.test")),
        ("a.test:8080/x", Some("a.test:8080")),
        ("HTTPS://u:p@a.test/x?y#z", Some("a.test")),
        ("http://a.test:81/@scope/name", Some("a.test:81")),
        ("https://[2001:db8::1]/", Some("[2001:db8::1]")),
        ("git+ssh://git@a.test/x", Some("a.test:22")),
        ("postgres://u:p@a.test/db", Some("a.test:5432")),
        ("git@a.test:team/app.git", Some("a.test:22")),
        ("git@a.test:123/app", Some("a.test:22")),
        ("a.test:app.git", Some("a.test:22")),
        ("a.test:http", None),
        ("odd://a.test", None),
        ("https://user:12/34@a.test", None),
        ("203.0.113.0/24", None),
        ("https://", None),
    ] {
        assert_eq!(parse(text).ok().map(|host| host.to_string()).as_deref(), expected, "{text}");
    }
}
