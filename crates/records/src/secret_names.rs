//! Recognises the names under which people keep secrets.

/// Whether a variable or a settings key is named as secrets are.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    let parts = ["secret", "passw", "credential", "apikey", "authorization", "cookie", "bearer"];
    let endings = ["token", "key", "auth", "headers"];
    // `env_key` names a variable, and a bare `key` is one on the keyboard.
    !["envkey", "key"].contains(&&*name)
        && (parts.iter().any(|part| name.contains(part))
            || endings.iter().any(|ending| name.ends_with(ending)))
}
