//! A rule in a route's `allow` or `deny`.
//!
//! People copy paths from API references and routers, which write `{id}` or `:id` where we write
//! `*`. Such a rule would match nothing, and so deny nothing. So each rule is rewritten in
//! canonical form, and if that differs it is refused, with the canonical form as the suggestion. It
//! is not corrected in silence, because `{owner}` in an `allow` may be a name that was never filled
//! in.

use schemars::JsonSchema;
use serde::Deserialize;

/// The registered methods, and those that caches, Vault and UPnP add.
const METHODS: &str = "ACL BAN BASELINE-CONTROL BIND CHECKIN CHECKOUT CONNECT COPY DELETE GET HEAD \
    LABEL LINK LIST LOCK M-SEARCH MERGE MKACTIVITY MKCALENDAR MKCOL MKREDIRECTREF MKWORKSPACE MOVE \
    NOTIFY OPTIONS ORDERPATCH PATCH POST PROPFIND PROPPATCH PURGE PUT QUERY REBIND REPORT SCAN SEARCH \
    SUBSCRIBE TRACE UNBIND UNCHECKOUT UNLINK UNLOCK UNSUBSCRIBE UPDATE UPDATEREDIRECTREF VERSION-CONTROL";

// Each of these completes an error message that starts with the quoted rule.
const NOT_A_RULE: &str = "is not a method and a path, such as \"GET /v1/**\"";
const UNKNOWN_METHOD: &str = "has no known method: use one such as GET or DELETE, or `*` for all";
const NOT_A_PATTERN: &str = "would not match as it reads: a path has no regular expressions or lists. \
    Write one rule for each choice, with `*` for text within a segment and `**` for any segments";
const NEVER_SENT: &str = "can never match: a route with rules refuses every path with `;`, an encoded \
    `/`, `%`, `?` or `#`, or a segment that ends in a dot";

/// A method, or `*`, and a path pattern.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(crate) struct RequestRule(String);

impl std::fmt::Display for RequestRule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

impl TryFrom<String> for RequestRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let rules = canonical_rules(&text).map_err(|problem| format!("{text:?} {problem}"))?;
        if rules == [text.as_str()] {
            return Ok(Self(text));
        }
        let quoted: Vec<_> = rules.iter().map(|rule| format!("{rule:?}")).collect();
        let note = if text.contains('?') { ". The query is never matched" } else { "" };
        Err(format!("{text:?} would not match as it reads: write {}{note}", quoted.join(", ")))
    }
}

/// The rules that say what `text` seems to mean: one for each method that it lists.
fn canonical_rules(text: &str) -> Result<Vec<String>, &'static str> {
    let words: Vec<_> = text.split_whitespace().collect();
    // The path starts at the first word with a slash.
    let (methods, path) = match words.iter().position(|word| word.contains('/')) {
        Some(0) => ("*".to_owned(), words.join(" ")),
        Some(index) => {
            let (methods, path) = words.split_at(index);
            (methods.join(","), path.join(" "))
        }
        None => match words.as_slice() {
            [method] | [method, "*" | "**"] => ((*method).to_owned(), "/**".to_owned()),
            _ => return Err(NOT_A_RULE),
        },
    };
    let path = canonical_path(&path)?;

    let mut listed = Vec::new();
    for method in methods.split([',', '|', ':']).filter(|method| !method.is_empty()) {
        let method = canonical_method(method)?;
        if !listed.contains(&method) {
            listed.push(method);
        }
    }
    if listed.is_empty() {
        return Err(NOT_A_RULE);
    }
    Ok(listed.iter().map(|method| format!("{method} {path}")).collect())
}

/// A known method in upper case, or `*`.
fn canonical_method(method: &str) -> Result<&'static str, &'static str> {
    let method = method.to_ascii_uppercase();
    if ["*", "**", "ALL", "ANY"].contains(&method.as_str()) {
        return Ok("*");
    }
    METHODS.split_whitespace().find(|known| *known == method).ok_or(UNKNOWN_METHOD)
}

/// `path` with no host or query, and with our wildcards in place of other notations.
fn canonical_path(path: &str) -> Result<String, &'static str> {
    if path.contains(['|', '\\', '^']) || path.contains("(?") || path.ends_with('$') {
        return Err(NOT_A_PATTERN);
    }
    let path = without_brackets(without_host(path))?;
    let path = path.split(['?', '#']).next().unwrap_or_default();

    let mut canonical = String::new();
    for segment in path.strip_prefix('/').unwrap_or(path).split('/') {
        // After `**`, `.*` means hidden files. Elsewhere it is more likely a regular expression.
        let is_hidden_files = segment == ".*" && canonical.ends_with("/**");
        canonical.push('/');
        if [".*", ".+", "(.*)", "(.+)", "..."].contains(&segment) && !is_hidden_files {
            canonical.push_str("**");
        } else {
            canonical.push_str(&canonical_segment(segment)?);
        }
    }
    Ok(canonical)
}

/// `path` without a leading `https://host` or `host.example`.
fn without_host(path: &str) -> &str {
    if path.starts_with('/') {
        return path;
    }
    let rest = path.split_once("://").map_or(path, |(_, rest)| rest);
    match rest.split_once('/') {
        Some((host, after)) if rest != path || host.contains('.') => after,
        Some(_) => rest,
        None => "/**",
    }
}

/// Puts a wildcard in place of each `{id}`, `${id}`, `<id>` and `[id]`.
fn without_brackets(path: &str) -> Result<String, &'static str> {
    let mut result = String::new();
    let mut inside = String::new();
    let mut depth = 0_usize;
    let mut previous = None;
    for character in path.chars() {
        match character {
            '{' | '<' | '[' => depth += 1,
            '}' | '>' | ']' if depth == 0 => return Err(NOT_A_PATTERN),
            '}' | '>' | ']' if depth > 1 => depth -= 1,
            '}' | '>' | ']' if inside.contains(',') => return Err(NOT_A_PATTERN),
            '}' | '>' | ']' => {
                depth = 0;
                result.truncate(result.trim_end_matches('$').len());
                result.push_str(if spans_segments(&inside) { "**" } else { "*" });
                inside.clear();
            }
            _ if depth > 0 => inside.push(character),
            // The `+` in `[0-9]+` belongs to the placeholder.
            '+' if previous == Some(']') => {}
            _ => result.push(character),
        }
        previous = Some(character);
    }
    if depth == 0 { Ok(result) } else { Err(NOT_A_PATTERN) }
}

/// Whether a placeholder stands for a whole path, as `{proxy+}`, `[...slug]` and `<path:name>` do.
fn spans_segments(placeholder: &str) -> bool {
    placeholder.contains(['*', '+', '/'])
        || placeholder.contains("...")
        || placeholder.split(':').any(|word| word == "path")
}

/// One segment of a path in canonical form. One with `**` inside it becomes several.
fn canonical_segment(segment: &str) -> Result<String, &'static str> {
    let segment = without_colon_names(segment);
    if is_shell_variable(&segment) {
        return Ok("*".into());
    }
    if segment.contains(';') || segment.ends_with('.') || has_unusable_escape(&segment) {
        return Err(NEVER_SENT);
    }

    let mut encoded = String::new();
    for character in segment.chars() {
        match character {
            ' ' => encoded.push_str("%20"),
            _ if character.is_control() => return Err(NOT_A_RULE),
            _ => encoded.push(character),
        }
    }

    // `**` crosses segments only when it is a whole one.
    let Some((before, after)) = encoded.split_once("**") else { return Ok(encoded) };
    let mut parts = Vec::new();
    if !before.is_empty() {
        parts.push(format!("{before}*"));
    }
    parts.push("**".to_owned());
    let after = after.trim_start_matches('*');
    if !after.is_empty() {
        parts.push(format!("*{after}"));
    }
    Ok(parts.join("/"))
}

/// Puts a wildcard in place of each `:id`. A colon after a word is real, as in `model:generate`.
fn without_colon_names(segment: &str) -> String {
    let is_in_name =
        |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
    let mut pieces = segment.split(':');
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_name = piece.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
        if is_name && (result.is_empty() || result.ends_with(['.', '@'])) {
            result.push('*');
            // `:rest*` and `:rest+` stand for a whole path.
            result.push_str(&piece.trim_start_matches(is_in_name).replace('+', "*"));
        } else {
            result.push(':');
            result.push_str(piece);
        }
    }
    result
}

/// Whether a segment is a variable such as `$USER`, `$id`, `$user_id` or `$userId`. OData's
/// `$batch` is a real path.
fn is_shell_variable(segment: &str) -> bool {
    let Some(name) = segment.strip_prefix('$') else { return false };
    let is_upper_case =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    is_upper_case || name == "id" || name.ends_with("_id") || name.ends_with("Id")
}

/// Whether a `%` starts no escape, or one of a byte for which the proxy refuses a request.
fn has_unusable_escape(segment: &str) -> bool {
    segment.split('%').skip(1).any(|rest| {
        let byte = rest.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        byte.is_none_or(|byte| byte.is_ascii_control() || b"/\\;%?#".contains(&byte))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_paths_are_left_alone() {
        for rule in [
            "* /**",
            "GET /",
            "PROPFIND /dav/*/",
            "POST /v1/models/x:generate",
            "POST /v1/models/*:generate",
            "POST /v1/projects/-:search",
            "GET /:/timeline",
            "POST /v1.0/$batch",
            "GET /Users('*')/messages",
            "GET /@scope/*.tgz",
            "GET /**/.*",
            "GET /users/%7B*%7D/%3Aname",
            "GET /fetch/https://example.com/*",
        ] {
            assert_eq!(canonical_rules(rule), Ok(vec![rule.to_owned()]));
        }
    }

    #[test]
    fn each_other_spelling_leads_to_one_that_is_accepted() {
        for (rule, expected) in [
            ("DELETE /repos/{owner}/{repo}", "DELETE /repos/*/*"),
            ("DELETE /users/:user-id/keys/:key.:format", "DELETE /users/*/keys/*.*"),
            ("GET /a/<int:id>/[id]/${ID}/{{id}}/$ID", "GET /a/*/*/*/*/*"),
            ("POST /v1/models/{model}:generate", "POST /v1/models/*:generate"),
            ("POST /v1/:model:generate", "POST /v1/*:generate"),
            ("POST /v1/{name=projects/*}:cancel", "POST /v1/**/*:cancel"),
            ("DELETE /users/$id/keys/$keyId", "DELETE /users/*/keys/*"),
            ("GET /a/{proxy+}", "GET /a/**"),
            ("GET /a/[...slug]", "GET /a/**"),
            ("GET /a/:rest*", "GET /a/**"),
            ("GET /a/.*", "GET /a/**"),
            ("GET /a/[0-9]+", "GET /a/*"),
            ("GET /admin**", "GET /admin*/**"),
            ("GET /**.json", "GET /**/*.json"),
            ("delete  /a ", "DELETE /a"),
            ("ANY /a", "* /a"),
            ("/admin/**", "* /admin/**"),
            ("DELETE", "DELETE /**"),
            ("DELETE *", "DELETE /**"),
            ("GET v1/a", "GET /v1/a"),
            ("GET https://api.test/v1/a", "GET /v1/a"),
            ("GET api.test/v1/a", "GET /v1/a"),
            ("GET /a?force=true", "GET /a"),
            ("GET /café au lait", "GET /café%20au%20lait"),
        ] {
            assert_eq!(canonical_rules(rule), Ok(vec![expected.to_owned()]), "{rule}");
            assert_eq!(canonical_rules(expected), Ok(vec![expected.to_owned()]));
        }
        assert_eq!(canonical_rules("PUT, POST /a"), Ok(vec!["PUT /a".into(), "POST /a".into()]));
    }

    #[test]
    fn what_has_no_spelling_is_explained() {
        for (rule, problem) in [
            ("", NOT_A_RULE),
            ("DELTE /a", UNKNOWN_METHOD),
            ("GET /{a,b}", NOT_A_PATTERN),
            ("GET /(a|b)", NOT_A_PATTERN),
            ("GET /a/\\d+", NOT_A_PATTERN),
            ("GET /a/{id", NOT_A_PATTERN),
            ("GET /a/../b", NEVER_SENT),
            ("GET /group%2Fproject", NEVER_SENT),
            ("GET /a/%s", NEVER_SENT),
        ] {
            assert_eq!(canonical_rules(rule), Err(problem), "{rule}");
        }
    }
}
