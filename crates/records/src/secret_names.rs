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

/// Like [`is_secret_name`], and also if one word of the name is short for a password or a login, as in
/// `repoPwd`, `nexus.pass` and `GH_PAT`.
pub fn is_login_name(name: &str) -> bool {
    const SHORT_WORDS: [&str; 6] = ["login", "pass", "passphrase", "pat", "pw", "pwd"];
    let spelled = to_kebab_case(name);
    is_secret_name(name) || spelled.split(['-', '_', '.']).any(|word| SHORT_WORDS.contains(&word))
}

/// `name` in small letters, with a `-` wherever a capital began a word.
pub fn to_kebab_case(name: &str) -> String {
    let mut spelled = String::new();
    let mut follows_small_letter = false;
    for character in name.chars() {
        if follows_small_letter && character.is_ascii_uppercase() {
            spelled.push('-');
        }
        follows_small_letter = character.is_ascii_lowercase();
        spelled.push(character.to_ascii_lowercase());
    }
    spelled
}
