//! Certificates, in the formats that clients read.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// Each certificate in `text`, or `None` for a damaged one. The reader in rustls suits keys: it
/// decodes in constant time, which for a system's roots is a noticeable part of a launch.
pub(super) fn from_pem(text: &str) -> Vec<Option<CertificateDer<'static>>> {
    let decode = |body: String| {
        let unspaced = || STANDARD.decode(body.split_ascii_whitespace().collect::<String>());
        let bytes = STANDARD.decode(&body).or_else(|_| unspaced()).ok();
        bytes.filter(|bytes| !bytes.is_empty()).map(CertificateDer::from)
    };
    let (mut certificates, mut body) = (Vec::new(), None);
    for line in text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')) {
        match (line.trim_ascii_end(), &mut body) {
            (BEGIN, _) => {
                // It counts as damaged until its end has been read.
                certificates.push(None);
                body = Some(String::with_capacity(2048));
            }
            (END, _) => {
                if let (Some(body), Some(last)) = (body.take(), certificates.last_mut()) {
                    *last = decode(body);
                }
            }
            (line, Some(body)) => body.push_str(line),
            (_, None) => {}
        }
    }
    certificates
}

pub(super) fn pem(certificates: &[&CertificateDer<'_>]) -> Vec<u8> {
    let mut text = String::with_capacity(certificates.iter().map(|it| it.len() * 3 / 2 + 64).sum());
    for certificate in certificates {
        text.extend([BEGIN, "\n"]);
        for line in certificate.chunks(48) {
            STANDARD.encode_string(line, &mut text);
            text.push('\n');
        }
        text.extend([END, "\n"]);
    }
    text.into()
}

/// A JKS key store with Java's usual password. Java reads no variable for this without announcing
/// it on standard error.
pub(super) fn java_store(certificates: &[&CertificateDer<'_>]) -> Vec<u8> {
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [0xfeed_feed, 2, certificates.len() as u32].map(u32::to_be_bytes).concat();
    store.reserve(certificates.iter().map(|it| it.len() + 64).sum());
    for (index, certificate) in certificates.iter().enumerate() {
        let (alias, date, length) = (text(&index.to_string()), [0; 8], certificate.len() as u32);
        store.extend(
            [
                &TRUSTED_CERTIFICATE.to_be_bytes()[..],
                &alias,
                &date,
                &text("X.509"),
                &length.to_be_bytes(),
                certificate,
            ]
            .concat(),
        );
    }
    let mut check = Sha1::new();
    check.update("changeit".encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    check.update(b"Mighty Aphrodite");
    check.update(&store);
    store.extend(check.finalize());
    store
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::pem::PemObject;

    use super::*;

    #[test]
    fn certificates_alone_are_read_and_a_damaged_one_is_noticed() {
        let [a, b] = [vec![1; 100], vec![2; 7]].map(CertificateDer::from);
        let [one, two] = [&a, &b].map(|it| String::from_utf8(pem(&[it])).unwrap());
        let (key, spaced) = (one.replace("CERTIFICATE", "PRIVATE KEY"), two.replace("Ag", " A g"));
        for line_end in ["\n", "\r\n", "\r"] {
            let text = format!("{one}# A comment\n{key}# {two}{spaced}").replace('\n', line_end);
            let theirs: Vec<_> =
                CertificateDer::pem_slice_iter(text.as_bytes()).map(Result::ok).collect();
            assert_eq!(theirs, [Some(a.clone()), Some(b.clone())]);
            assert_eq!(from_pem(&format!("\u{feff}{}", text.trim_end())), theirs);
        }
        for damaged in [one.replace(END, ""), one.replace("AQ", "?"), format!("{BEGIN}\n{END}\n")] {
            assert_eq!(
                from_pem(&format!("{damaged}{two}{damaged}")),
                [None, Some(b.clone()), None]
            );
        }
    }
}
