//! The variables that a client expands in an entry's words before it starts the server. Pure.
//!
//! They are `${NAME}`, `$NAME`, `{env:NAME}`, `{file:PATH}`, and a leading `~`.

/// Whether a client could have made `word` by expanding the variables in `template`.
pub(crate) fn could_expand_to(template: &str, word: &[u8]) -> bool {
    template.as_bytes() == word
        || (has_variables(template) && records::wildcard_matches(&with_wildcards(template), word))
}

/// Whether `template` has anything that a client would expand.
pub(crate) fn has_variables(template: &str) -> bool {
    with_wildcards(template) != template
}

/// `template` with `*` in place of each variable.
fn with_wildcards(template: &str) -> String {
    let mut pattern = String::new();
    let mut rest = template;
    if let Some(after_tilde) = rest.strip_prefix('~') {
        pattern.push('*');
        rest = after_tilde;
    }
    loop {
        if let Some(after_variable) = skip_variable(rest) {
            pattern.push('*');
            rest = after_variable;
            continue;
        }
        let mut characters = rest.chars();
        let Some(literal) = characters.next() else { return pattern };
        pattern.push(literal);
        rest = characters.as_str();
    }
}

/// What follows the variable with which `text` starts, if it starts with one.
fn skip_variable(text: &str) -> Option<&str> {
    if ["${", "{env:", "{file:"].iter().any(|opening| text.starts_with(opening)) {
        let (_, after_brace) = text.split_once('}')?;
        return Some(after_brace);
    }
    let is_name_char = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let after_dollar = text.strip_prefix('$')?;
    if !after_dollar.starts_with(is_name_char) {
        return None;
    }
    Some(after_dollar.trim_start_matches(is_name_char))
}

#[test]
fn only_variables_may_differ() {
    for (template, word) in [
        ("${workspaceFolder}/a", "/w/a"),
        ("--k=$KEY,b", "--k=1,b"),
        ("~/x", "/h/x"),
        ("{env:A}", ""),
    ] {
        assert!(could_expand_to(template, word.as_bytes()), "{template}");
    }
    for (template, word) in [("${A}/a", "/w/b"), ("*.js", "a.js"), ("a$", "ab"), ("${A", "x")] {
        assert!(!could_expand_to(template, word.as_bytes()), "{template}");
    }
}
