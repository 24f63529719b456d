//! Certificates, in the formats that clients read.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// The certificates alone, whatever else is in `text`. The reader in rustls suits keys: it decodes
/// in constant time, which for a system's roots is a noticeable part of a launch.
pub(super) fn from_pem(text: &str) -> Vec<CertificateDer<'static>> {
    let (mut certificates, mut body) = (Vec::new(), None);
    for line in text.lines().map(str::trim_ascii_end) {
        match (line, &mut body) {
            (BEGIN, _) => body = Some(String::with_capacity(2048)),
            (END, _) => certificates.extend(body.take().and_then(|it| STANDARD.decode(it).ok())),
            (_, Some(body)) => body.push_str(line.trim_ascii_start()),
            (_, None) => {}
        }
    }
    certificates.into_iter().filter(|it| !it.is_empty()).map(CertificateDer::from).collect()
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
    fn only_whole_certificates_are_read_and_rustls_agrees() {
        let [a, b] = [vec![1; 100], vec![2; 7]].map(CertificateDer::from);
        let [one, two] = [&a, &b].map(|it| String::from_utf8(pem(&[it])).unwrap());
        let (key, windows) = (one.replace("CERTIFICATE", "PRIVATE KEY"), two.replace('\n', "\r\n"));
        let text = format!("# A comment\n{one}{key}# {two}{}", windows.trim_end());
        let theirs: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect();
        assert_eq!((from_pem(&text), theirs), (vec![a.clone(), b.clone()], vec![a, b.clone()]));

        let (cut_short, damaged) = (one.replace(END, ""), one.replace("AQ", "?"));
        assert_eq!(
            from_pem(&format!("{cut_short}{key}{END}\n{damaged}{BEGIN}\n{END}\n{two}")),
            [b]
        );
    }
}
