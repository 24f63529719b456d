//! The redactor: a secret does not get through, however the stream is cut.

#![no_main]
#![allow(
    dead_code,
    unused_imports,
    unreachable_pub,
    reason = "only the parsers of the files below are used"
)]

#[path = "../../crates/secrets/src/redact/mod.rs"]
mod redact;
#[path = "../../crates/secrets/src/value.rs"]
mod value;

use value::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.splitn(3, |it| *it == 0);
    let [secret, before, after] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let masks = redact::Masks::new([("A", [&Value::new(secret.into())])]);
    let (mut redactor, mut output) = (redact::Redactor::for_holder_of([0]), Vec::new());
    let breaks = b"\n".repeat(before.len() % 16);
    let input = [before, &secret.chunks(1).collect::<Vec<_>>().join(&*breaks), after].concat();
    input.chunks(1 + after.len()).for_each(|piece| redactor.push(&masks, piece, &mut output));
    redactor.finish(&masks, &mut output);
    // One in lower case cannot be part of a mask.
    if secret.len() >= redact::MIN_MASKED && secret.iter().all(u8::is_ascii_lowercase) {
        output.retain(|byte| !b"\r\n".contains(byte));
        assert!(!output.windows(secret.len()).any(|it| it == secret));
    }
});
