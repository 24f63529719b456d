//! What is read of a project and its config: URLs, command lines and certificates.

#![no_main]
#![allow(
    dead_code,
    unused_imports,
    unreachable_pub,
    reason = "only the parsers of the files below are used"
)]

#[path = "../../crates/broker/src/network/bundles.rs"]
mod bundles;
#[path = "../../crates/broker/src/project/urls.rs"]
mod urls;
#[path = "../../crates/broker/src/project/programs/words.rs"]
mod words;

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(urls::hosts_in(text).all(|host| !host.to_string().contains('*')));

    let split: Vec<String> = text.split(' ').map(Into::into).collect();
    if let Ok(command) = config_layers::CommandLine::try_from(split.clone()) {
        let joined = words::of(&command).into_iter().map(|it| [it.prefix, it.rest].concat());
        assert_eq!(joined.collect::<Vec<_>>(), split);
    }

    let certificates = bundles::from_pem(text);
    let whole: Vec<_> = certificates.iter().flatten().collect();
    let again = bundles::from_pem(&String::from_utf8_lossy(&bundles::pem(&whole)));
    assert!(again.iter().map(Option::as_ref).eq(whole.into_iter().map(Some)));
});
