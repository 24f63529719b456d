//! Decides whether a config file still means the same after its project has moved.

use std::path::Path;

use config_layers::PathBases;

use crate::config_strings::{is_file_name_char, strings_in};

/// Whether every path in `config` names what it named when the root was `old_root`.
///
/// It looks at every string, and not only at keys that take a path, so that it covers commands and
/// keys that are added later. A false alarm costs one more approval.
pub(crate) fn means_the_same(config: &[u8], old_root: &Path, bases: &PathBases) -> bool {
    let Some(strings) = strings_in(config) else { return false };
    let mut root_spellings = Vec::new();
    for root in [old_root, &bases.root] {
        root_spellings.push(root.to_string_lossy().into_owned());
        if let Ok(in_home) = root.strip_prefix(store::real_path(&bases.home)) {
            root_spellings.push(Path::new("~").join(in_home).to_string_lossy().into_owned());
            root_spellings.push(bases.home.join(in_home).to_string_lossy().into_owned());
        }
    }
    !strings.iter().any(|text| depends_on_root(text, &root_spellings))
}

/// Whether `text` has a `..` as part of a path, or spells out the old or the new root.
fn depends_on_root(text: &str, root_spellings: &[String]) -> bool {
    if text.split(|character| !is_file_name_char(character)).any(|part| part == "..") {
        return true;
    }
    root_spellings.iter().any(|root| {
        // `~/old` is not named by `~/older`.
        let mut text_after_each = text.split(root.as_str()).skip(1);
        text_after_each.any(|rest| !rest.starts_with(is_file_name_char))
    })
}

#[test]
fn only_paths_that_depend_on_the_root_change_their_meaning() {
    let bases = PathBases { home: "/no/home".into(), root: "/no/home/new".into() };
    let is_same = |path: &str| {
        let config = format!("a.b = [{{ c = '{path}' }}]");
        means_the_same(config.as_bytes(), Path::new("/no/home/old"), &bases)
    };
    for path in ["data", "./...", "**/.env", "~/older", "/etc/hosts", "main..topic"] {
        assert!(is_same(path), "{path}");
    }
    for path in ["..", "a/../../b", "--file=../b", "~/old/.env", "/no/home/old", "~/new/bin"] {
        assert!(!is_same(path), "{path}");
    }
}
