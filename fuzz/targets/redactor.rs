//! The redactor: a secret does not get through, however the stream is cut.

#![no_main]

use secrets::{MIN_MASKED_LENGTH, Masks, Redactor, SecretValue};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.splitn(3, |byte| *byte == 0);
    let secret = parts.next().unwrap_or_default();
    let before = parts.next().unwrap_or_default();
    let after = parts.next().unwrap_or_default();

    // Put as many as 15 line breaks between each two bytes of the secret.
    let line_breaks = b"\n".repeat(before.len() % 16);
    let wrapped = secret.chunks(1).collect::<Vec<_>>().join(line_breaks.as_slice());
    let input = [before, &wrapped, after].concat();

    let masks = Masks::new([("A", [&SecretValue::new(secret.into())])]);
    let mut redactor = Redactor::for_holder_of([0]);
    let mut output = Vec::new();
    for chunk in input.chunks(1 + after.len()) {
        redactor.push(&masks, chunk, &mut output);
    }
    redactor.finish(&masks, &mut output);

    // A secret in lower case cannot be mistaken for part of a marker.
    if secret.len() >= MIN_MASKED_LENGTH && secret.iter().all(u8::is_ascii_lowercase) {
        output.retain(|byte| !b"\r\n".contains(byte));
        assert!(!output.windows(secret.len()).any(|window| window == secret));
    }
});
