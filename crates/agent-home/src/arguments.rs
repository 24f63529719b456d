//! Finds the values of options among the user's arguments to an agent. Pure.

use std::ffi::OsString;

/// The values that `args` give to any of `options`, as `--name value`, `--name=value` or `-nvalue`.
pub(crate) fn option_values<'a>(args: &'a [OsString], options: &[String]) -> Vec<&'a str> {
    let mut values = Vec::new();
    let mut words = args.iter().filter_map(|arg| arg.to_str());
    while let Some(word) = words.next() {
        for option in options {
            match word.strip_prefix(option) {
                Some("") => values.extend(words.next()),
                Some(rest) if !option.starts_with("--") => {
                    values.push(rest.trim_start_matches('='))
                }
                Some(rest) => values.extend(rest.strip_prefix('=')),
                None => {}
            }
        }
    }
    values
}

/// Like [`option_values`], for options that take a list: with commas, or as all the words up to the
/// next option. So some of these may be no values, but a prompt.
pub(crate) fn listed_values<'a>(args: &'a [OsString], options: &[String]) -> Vec<&'a str> {
    let mut values = Vec::new();
    let mut is_in_list = false;
    for word in args.iter().filter_map(|arg| arg.to_str()) {
        if word.starts_with('-') {
            let (name, value) = word.split_once('=').unwrap_or((word, ""));
            is_in_list = options.iter().any(|option| option == name);
            if is_in_list {
                values.extend(value.split(','));
            }
        } else if is_in_list {
            values.extend(word.split(','));
        }
    }
    values.retain(|value| !value.is_empty());
    values
}
