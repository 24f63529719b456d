//! Patterns in which `*` stands for any text.

/// Whether `text` matches `pattern`, in which each `*` stands for any run of bytes.
pub fn wildcard_matches(pattern: &str, text: &[u8]) -> bool {
    let mut literals = pattern.split('*').map(str::as_bytes);

    let prefix = literals.next().unwrap_or_default();
    let Some(mut rest) = text.strip_prefix(prefix) else {
        return false;
    };
    let Some(suffix) = literals.next_back() else {
        // The pattern has no `*`.
        return rest.is_empty();
    };

    // Taking the earliest match of each literal leaves the most room for those after it.
    for literal in literals.filter(|literal| !literal.is_empty()) {
        let Some(start) = rest.windows(literal.len()).position(|window| window == literal) else {
            return false;
        };
        rest = rest.get(start + literal.len()..).unwrap_or_default();
    }
    rest.ends_with(suffix)
}
