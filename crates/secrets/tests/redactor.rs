//! Seeded properties of the redactor.

#![cfg(test)]

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use secrets::{Masks, Redactor, SecretValue};

const SECRET: &str = "[A-Z][!-~]{7,48}";

const NO_GAP: Duration = Duration::ZERO;
const SHORT_GAP: Duration = Duration::from_millis(300);

/// The masks for these pairs of a label and a value.
fn masks(secrets: &[(&str, &str)]) -> Masks {
    let labels = secrets.iter().map(|(label, _)| *label);
    let values: Vec<_> =
        secrets.iter().map(|(_, value)| SecretValue::new((*value).into())).collect();
    Masks::new(labels.zip(values.iter().map(|value| [value])))
}

/// Streams `chunks` from the holder of the first secret, with a pause of `gap` after each.
fn streamed<'a>(
    masks: &Masks,
    chunks: impl IntoIterator<Item = &'a [u8]>,
    gap: Duration,
) -> Vec<u8> {
    let mut redactor = Redactor::for_holder_of([0]);
    let mut output = Vec::new();
    for chunk in chunks {
        redactor.push(masks, chunk, &mut output);
        pause(&mut redactor, masks, gap, &mut output);
    }
    redactor.finish(masks, &mut output);
    output
}

/// Does what a caller would do if the stream were idle for `length`.
fn pause(redactor: &mut Redactor, masks: &Masks, length: Duration, output: &mut Vec<u8>) {
    while redactor.idle_timeout().is_some_and(|timeout| timeout <= length) {
        redactor.release(masks, output);
    }
}

fn masked(secret: &str, text: &str) -> String {
    String::from_utf8(masks(&[("S", secret)]).mask(text.as_bytes())).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(25), cases: 128, failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_secret_split_at_any_byte_is_masked(secret in SECRET, before in "[ a-z\n]{0,40}", after in "[ \n]{0,9}") {
        let masks = masks(&[("S", &secret)]);
        let text = format!("{before}{secret}{after}{secret}");
        for split in 0..=text.len() {
            let output = streamed(&masks, <[_; 2]>::from(text.as_bytes().split_at(split)), NO_GAP);
            prop_assert_eq!(String::from_utf8(output).unwrap(), format!("{before}[REDACTED:S]{after}[REDACTED:S]"));
        }
    }

    #[test]
    fn a_wrapped_secret_is_masked_in_pieces_of_any_size(
        secret in SECRET, as_hex: bool, breaks in "[\r\n]{0,15}",
        gaps in vec("[ g-z\n]{0,300}", 1..20), sizes in vec(1..3000usize, 1..6),
    ) {
        let form = if as_hex { hex::encode(&secret) } else { secret.clone() };
        let wrapped = form.chars().map(String::from).collect::<Vec<_>>().join(&breaks);
        let masks = masks(&[("S", &secret)]);
        let text = gaps.join(&wrapped);
        let mut rest = text.as_bytes();
        let mut sizes = sizes.iter().cycle();
        let pieces = std::iter::from_fn(|| rest.split_off(..rest.len().min(*sizes.next()?)));
        let output = streamed(&masks, pieces.take_while(|piece| !piece.is_empty()), NO_GAP);
        prop_assert_eq!(String::from_utf8(output).unwrap(), gaps.join("[REDACTED:S]"));
    }

    #[test]
    fn a_secret_that_drips_out_is_masked(secret in SECRET) {
        let output = streamed(&masks(&[("S", &secret)]), secret.as_bytes().chunks(1), SHORT_GAP);
        prop_assert_eq!(output, b"[REDACTED:S]");
    }

    #[test]
    fn what_is_held_back_says_nothing_of_anothers_secret(secret in "[a-z]{30}", length in 1..30usize) {
        let masks = masks(&[("OWN", "Something-else"), ("S", &secret)]);
        let behaviour = |guess: &str| {
            let mut redactor = Redactor::for_holder_of([0]);
            let mut output = Vec::new();
            let mut seen = Vec::new();
            redactor.push(&masks, format!("guess {guess}").as_bytes(), &mut output);
            while let Some(timeout) = redactor.idle_timeout() {
                seen.push((output.len(), timeout));
                redactor.release(&masks, &mut output);
            }
            (seen, output.len())
        };
        prop_assert_eq!(behaviour(secret.get(..length).unwrap()), behaviour(&"z".repeat(length)));
    }

    #[test]
    fn overlapping_secrets_are_all_masked_whatever_the_chunks(
        secrets in vec("[xy]{8,12}", 1..4), text in "[xy\n]{0,200}", size in 1..20usize,
    ) {
        let masks = masks(&secrets.iter().map(|secret| ("S", &**secret)).collect::<Vec<_>>());
        let text = format!("{text}{}", secrets.concat());
        let whole = masks.mask(text.as_bytes());
        prop_assert_eq!(&streamed(&masks, text.as_bytes().chunks(size), NO_GAP), &whole);
        let shown = String::from_utf8(whole).unwrap().replace('\n', "");
        prop_assert!(secrets.iter().all(|secret| !shown.contains(secret)));
    }

    #[test]
    fn other_bytes_pass_exactly(secret in SECRET, bytes in vec(any::<u8>(), 0..2000), size in 1..99usize, pauses: bool) {
        let gap = if pauses { SHORT_GAP } else { NO_GAP };
        prop_assert_eq!(streamed(&masks(&[("S", &secret)]), bytes.chunks(size), gap), bytes);
    }

    #[test]
    fn base64_is_masked_at_every_alignment_and_wrapping(
        secret in SECRET, user in "[a-z]{0,70}", after in "[a-z]{0,4}", width in 4..80usize, size in 1..99usize,
    ) {
        let masks = masks(&[("S", &secret)]);
        let plain = format!("{user}:{secret}{after}");
        for (encoded, line_end) in [(STANDARD.encode(&plain), "\n"), (URL_SAFE_NO_PAD.encode(&plain), "\r\n")] {
            let wrapped = encoded.as_bytes().chunks(width).collect::<Vec<_>>().join(line_end.as_bytes());
            let output = String::from_utf8(streamed(&masks, wrapped.chunks(size), NO_GAP)).unwrap();
            let (left, right) = output.split_once("[REDACTED:S]").unwrap();
            // What is left is the neighbours' share, and at most one mixed character at each end.
            let share = |text: &str| text.replace(['\r', '\n', '='], "").len();
            prop_assert!(share(left) <= ((user.len() + 1) * 8).div_ceil(6));
            prop_assert!(share(right) <= (after.len() * 8).div_ceil(6) + 1);
        }
    }

    #[test]
    fn hex_urls_and_json_are_masked(secret in "[A-Z][ -~é\t]{7,30}[a-z]") {
        let percent = |byte: u8| match byte {
            b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
            _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let url: String = secret.bytes().map(percent).collect();
        let json = serde_json::to_string(&secret).unwrap();
        let json = json.get(1..json.len() - 1).unwrap();
        let forms = [hex::encode(&secret), hex::encode_upper(&secret), url.replace("%20", "+"), url, json.into(), json.replace('é', "\\u00e9")];
        for form in forms {
            prop_assert_eq!(masked(&secret, &format!("\0{form}\0")), "\0[REDACTED:S]\0");
        }
    }

    #[test]
    fn a_mask_can_keep_the_length(secret in SECRET, size in 1..60usize) {
        let masks = masks(&[("S", &secret)]);
        let text = format!(" {secret} {}", hex::encode(&secret));
        let mut redactor = Redactor::keeping_length();
        let mut output = Vec::new();
        for chunk in text.as_bytes().chunks(size) {
            redactor.push(&masks, chunk, &mut output);
        }
        redactor.finish(&masks, &mut output);
        prop_assert_eq!(output.len(), text.len());
        prop_assert!(output.iter().all(|byte| b" [REDACTED:S]*".contains(byte)));
    }

    #[test]
    fn a_prompt_or_a_line_appears_at_once(secret in "[a-z]{20}", text in "[a-z ]{1,30}([:?>] ?|\n)") {
        let masks = masks(&[("S", &secret), ("T", "Something-else")]);
        let mut redactor = Redactor::for_holder_of([0]);
        let mut output = Vec::new();
        redactor.push(&masks, text.as_bytes(), &mut output);
        pause(&mut redactor, &masks, Duration::from_millis(10), &mut output);
        prop_assert_eq!(output, text.into_bytes());
    }
}

#[test]
fn a_structured_secret_masks_its_long_values_and_not_its_punctuation() {
    let json = "{\n \"Region\": \"eu-west-1\",\n \"Key\": \"wJalrXUtnFEMI/K7MDENG\"\n}";
    let text = "{\n \"Region\": \"eu-west-1\" } key wJalrXUtnFEMI/K7MDENG";
    assert_eq!(masked(json, text), "{\n \"Region\": \"eu-west-1\" } key [REDACTED:S]");
    assert_eq!(masked(json, &json.replace('\n', "\r\n")), "[REDACTED:S]");

    let lines = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\n-----END KEY-----\n[a]\npass = \"correct-horse\"";
    let text = "-----BEGIN KEY----- [a] pass MIIEvQIBADANBgkqhkiG9w0B correct-horse";
    assert_eq!(masked(lines, text), "-----BEGIN KEY----- [a] pass [REDACTED:S] [REDACTED:S]");
    assert_eq!(masked("Xk9fLm2pQr7vTz4w:Ab3\nlogin: bob", "Xk9fLm2pQr7vTz4w:Ab3"), "[REDACTED:S]");
    assert_eq!(masked("machine a\npassword Canary1234567890", "Canary1234567890"), "[REDACTED:S]");
    assert_eq!(masked("short", "a short text"), "a short text");
}

#[test]
fn nothing_is_held_without_bound_or_for_ever() {
    let masks = masks(&[("S", "postgres://app:password")]);
    let mut output = Vec::new();
    let mut redactor = Redactor::for_holder_of([0]);
    redactor.push(&masks, b"postgres", &mut output);
    pause(&mut redactor, &masks, Duration::from_secs(3), &mut output);
    assert_eq!(output, b"postgres");
    redactor.push(&masks, &[b'\n'; 10_000], &mut output);
    assert!(output.len() >= 10_008 - 1024);
}
