//! What is read of a project and its config: URLs and command lines.

#![no_main]
#![allow(
    dead_code,
    unused_imports,
    unreachable_pub,
    reason = "only the parsers of the files below are used"
)]

#[path = "../../crates/project/src/urls.rs"]
mod urls;
#[path = "../../crates/project/src/programs/words.rs"]
mod words;

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(urls::hosts_in(text).all(|host| !host.to_string().contains('*')));

    let split: Vec<String> = text.split(' ').map(Into::into).collect();
    if let Ok(command) = config_layers::CommandLine::try_from(split.clone()) {
        let joined = words::of(&command).into_iter().map(|it| [it.prefix, it.rest].concat());
        assert_eq!(joined.collect::<Vec<_>>(), split);
    }
});
