//! Recognises the names under which people keep secrets.

/// A name that contains one of these is a secret's.
const SECRET_WORDS: [&str; 7] =
    ["secret", "passw", "credential", "apikey", "authorization", "cookie", "bearer"];

/// A name that ends with one of these is a secret's.
const SECRET_SUFFIXES: [&str; 4] = ["token", "key", "auth", "headers"];

/// These are not: `env_key` holds a variable's name, and a bare `key` is one on the keyboard.
const EXCEPTIONS: [&str; 2] = ["envkey", "key"];

/// Whether the name of a variable or a settings key suggests that its value is a secret.
/// Case, `_` and `-` are ignored.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    if EXCEPTIONS.contains(&name.as_str()) {
        return false;
    }
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || SECRET_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}
