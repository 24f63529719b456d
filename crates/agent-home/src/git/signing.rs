//! Has git sign with the session's SSH key, or tells the user that it will not sign.

use std::path::Path;

use git_repo::{Checkout, Key, Setting};

/// The value that counts of `key`, which is written in lower case.
pub(super) fn last_value<'a>(settings: &[&'a Setting], key: &str) -> Option<&'a [u8]> {
    settings.iter().rfind(|it| it.key.to_string() == key).map(|it| it.value.as_slice())
}

/// The settings for signing, and a notice if the user signs and the sandbox cannot. `signing_keys`
/// are the public SSH keys that may sign, each with the path of its file.
pub(super) fn settings(
    user: &[&Setting],
    checkout: &Checkout,
    signing_keys: &[(&Path, &str)],
) -> (Vec<(Key, Vec<u8>)>, Option<String>) {
    let text_of = |key| String::from_utf8_lossy(last_value(user, key).unwrap_or_default());
    let configured = text_of("user.signingkey");
    let is_configured = |(path, key): &&(&Path, &str)| {
        configured.contains(key) || path.file_stem() == Path::new(&*configured).file_stem()
    };

    if let Some((_, key)) = signing_keys.iter().find(is_configured).or(signing_keys.first()) {
        let mut settings = vec![
            (Key::new("gpg", None, "format"), "ssh".into()),
            (Key::new("user", None, "signingKey"), format!("key::{key}").into()),
        ];
        for (section, key) in [("commit", "commit.gpgsign"), ("tag", "tag.gpgsign")] {
            let value = last_value(user, key).map(<[u8]>::to_vec);
            settings.extend(value.map(|value| (Key::new(section, None, "gpgSign"), value)));
        }
        return (settings, None);
    }

    let is_on = |value: &str| ["true", "yes", "on", "1"].contains(&&*value.to_ascii_lowercase());
    let in_repository = checkout.config.last("commit", None, "gpgsign");
    let outcome = match in_repository {
        Some(value) if is_on(value) => "`git commit` fails there without `--no-gpg-sign`",
        None if is_on(&text_of("commit.gpgsign")) => "commits that are made there are not signed",
        _ if is_on(&text_of("tag.gpgsign")) => "tags that are made there are not signed",
        _ => return (Vec::new(), None),
    };
    let format =
        checkout.config.last("gpg", None, "format").map_or(text_of("gpg.format"), Into::into);
    let kind = match &*format {
        "ssh" => "SSH",
        "x509" => "X.509",
        _ => "OpenPGP",
    };
    let notice = format!(
        "your {kind} signing key stays outside the sandbox, so {outcome}. Sign them afterwards with \
         `git rebase --force-rebase --gpg-sign`, or have an SSH key sign them: set `keys` and \
         `sign = true` under `[ssh]`."
    );
    (Vec::new(), Some(notice))
}
