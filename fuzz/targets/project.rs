//! What is read of a project and its config: URLs and command lines.

#![no_main]

use config_layers::CommandLine;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // No text can suggest a wildcard for the allowlist.
    assert!(project::hosts_in(text).all(|host| !host.to_string().contains('*')));

    // Splitting a command's words loses nothing.
    let original: Vec<String> = text.split(' ').map(Into::into).collect();
    if let Ok(command) = CommandLine::try_from(original.clone()) {
        let words = project::words_of(&command);
        let rejoined: Vec<_> = words.iter().map(|word| [word.prefix, word.rest].concat()).collect();
        assert_eq!(rejoined, original);
    }
});
