//! Certificates, in the formats that clients read.

use pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

const JKS_MAGIC: u32 = 0xfeed_feed;
const JKS_VERSION: u32 = 2;
const JKS_TRUSTED_CERTIFICATE: u32 = 2;
/// The password that Java tries when it is given none.
const JKS_PASSWORD: &str = "changeit";
/// The format puts these words into the checksum of every store.
const JKS_SALT: &[u8] = b"Mighty Aphrodite";

/// Each certificate in `text`, or `None` for a damaged one.
pub(super) fn from_pem(text: &str) -> Vec<Option<CertificateDer<'static>>> {
    let mut rest = text;
    let mut certificates = Vec::new();
    // The library is given one block at a time, last first. Given them all, it would join a block
    // that has lost its last line to the next, and report no damage.
    for (start, _) in text.rmatch_indices(BEGIN) {
        let (before, block) = rest.split_at(start);
        // Where files were joined with `cat`, a block may follow a byte order mark, or directly
        // follow the last block.
        let before = before.trim_end_matches('\u{feff}');
        if before.is_empty() || before.ends_with(['\n', '\r']) || before.ends_with(END) {
            certificates.push(parse_block(block));
            rest = before;
        }
    }
    certificates.reverse();
    certificates
}

/// The reader in rustls is not used. It is made for keys, and decodes in constant time, which for a
/// system's roots is a noticeable part of a launch.
fn parse_block(block: &str) -> Option<CertificateDer<'static>> {
    // The library would take the lines before a blank one for headers.
    let lines: Vec<&str> = block.lines().filter(|line| !line.is_empty()).collect();
    let der = pem::parse(lines.join("\n")).ok()?.into_contents();
    if der.is_empty() { None } else { Some(der.into()) }
}

pub(super) fn to_pem(certificates: &[&CertificateDer<'_>]) -> Vec<u8> {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    let mut text = String::new();
    for certificate in certificates {
        text += &pem::encode_config(&Pem::new("CERTIFICATE", certificate.to_vec()), config);
    }
    text.into_bytes()
}

/// A Java key store (JKS) that trusts `certificates`.
///
/// A sandbox gets this in place of Java's own store. A variable could point Java at another store,
/// but Java announces that variable on standard error at each start.
pub(super) fn to_java_store(certificates: &[&CertificateDer<'_>]) -> Vec<u8> {
    let mut store = Vec::new();
    store.extend(JKS_MAGIC.to_be_bytes());
    store.extend(JKS_VERSION.to_be_bytes());
    store.extend((certificates.len() as u32).to_be_bytes());
    for (index, certificate) in certificates.iter().enumerate() {
        let alias = index.to_string();
        let creation_time = 0_u64;
        store.extend(JKS_TRUSTED_CERTIFICATE.to_be_bytes());
        push_java_string(&mut store, &alias);
        store.extend(creation_time.to_be_bytes());
        push_java_string(&mut store, "X.509");
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend_from_slice(certificate);
    }

    let mut checksum = Sha1::new();
    for unit in JKS_PASSWORD.encode_utf16() {
        checksum.update(unit.to_be_bytes());
    }
    checksum.update(JKS_SALT);
    checksum.update(&store);
    store.extend(checksum.finalize());
    store
}

fn push_java_string(store: &mut Vec<u8>, text: &str) {
    store.extend((text.len() as u16).to_be_bytes());
    store.extend_from_slice(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn certificates_alone_are_read_and_a_damaged_one_is_noticed() {
        let long = CertificateDer::from(vec![1; 100]);
        let short = CertificateDer::from(vec![2; 7]);
        let one = String::from_utf8(to_pem(&[&long])).unwrap();
        let two = String::from_utf8(to_pem(&[&short])).unwrap();
        let key = one.replace("CERTIFICATE", "PRIVATE KEY");
        let spaced = two.replace("Ag", " A g");

        for line_end in ["\n", "\r\n", "\r"] {
            let text = format!("{one}# A comment\n{key}# {two}{spaced}").replace('\n', line_end);
            assert_eq!(
                from_pem(&format!("\u{feff}{}", text.trim_end())),
                [Some(long.clone()), Some(short.clone())]
            );
        }
        let joined = format!("{}{two}", one.trim_end());
        let marked = format!("\u{feff}{one}\u{feff}{two}");
        let padded = format!("{one}{two}").replace('\n', "\t\n");
        let double_spaced = format!("{one}{two}").replace('\n', "\n\n");
        for text in [joined, marked, padded, double_spaced] {
            assert_eq!(from_pem(&text), [Some(long.clone()), Some(short.clone())], "{text}");
        }
        for damaged in [one.replace(END, ""), one.replace("AQ", "?"), format!("{BEGIN}\n{END}\n")] {
            assert_eq!(
                from_pem(&format!("{damaged}{two}{damaged}")),
                [None, Some(short.clone()), None]
            );
        }
    }
}
