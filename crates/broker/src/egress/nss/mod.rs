//! Has Chromium trust some roots. It ignores the system's bundle and every variable, and asks NSS.
//!
//! The roots go into a read-only database of their own, which the home's list of NSS modules names.
//! So the sandbox's own database stays as it is. NSS's tools are seldom installed, and are not needed.

mod sqlite;

use std::io;
use std::ops::RangeInclusive;
use std::path::Path;

use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};
use store::HostileDir;

use super::certificate_formats::{from_pem, to_pem};

const MODULE_LIST: &str = ".pki/nssdb/pkcs11.txt";
const DIRECTORY: &str = ".pki/airlock";
const MAX_FILE_SIZE: usize = 1 << 20;

/// Sessions that run at once share a home, so the CAs of this many are kept.
const MAX_AUTHORITIES: usize = 16;

/// The PKCS #11 attributes that NSS may ask for. Each is a column, whether or not it has a value.
const ATTRIBUTES: [RangeInclusive<u32>; 9] = [
    0x0..=0x4,
    0x10..=0x12,
    0x80..=0x90,
    0x100..=0x111,
    0x170..=0x172,
    0x62c..=0x635,
    0xce53_4351..=0xce53_4378,
    0xce53_6351..=0xce53_6360,
    0xce53_63b4..=0xce53_63b5,
];
const CKA_CLASS: u32 = 0x0;
const CKA_TOKEN: u32 = 0x1;
const CKA_PRIVATE: u32 = 0x2;
const CKA_LABEL: u32 = 0x3;
const CKA_VALUE: u32 = 0x11;
const CKA_CERTIFICATE_TYPE: u32 = 0x80;
const CKA_ISSUER: u32 = 0x81;
const CKA_SERIAL_NUMBER: u32 = 0x82;
const CKA_SUBJECT: u32 = 0x101;
const CKA_ID: u32 = 0x102;
const CKA_TRUST_SERVER_AUTH: u32 = 0xce53_6358;
/// For clients, for code and for email.
const OTHER_PURPOSES: RangeInclusive<u32> = 0xce53_6359..=0xce53_635b;
const CKA_TRUST_STEP_UP_APPROVED: u32 = 0xce53_6360;
const CKA_CERT_SHA1_HASH: u32 = 0xce53_63b4;

const CKO_CERTIFICATE: u32 = 1;
const CKC_X_509: u32 = 0;
const CKO_NSS_TRUST: u32 = 0xce53_4353;
const CKT_NSS_TRUSTED_DELEGATOR: u32 = 0xce53_4352;
const CKT_NSS_MUST_VERIFY_TRUST: u32 = 0xce53_4353;

/// The attributes of one PKCS #11 object.
type Object = Vec<(u32, Vec<u8>)>;

/// Writes the database into `home`, which the sandbox finds at `home_inside`. `authority` is the one
/// of `roots` that is the session's own.
pub(super) fn add_roots(
    home: &HostileDir,
    home_inside: &Path,
    roots: &[CertificateDer<'static>],
    authority: Option<&CertificateDer<'static>>,
) -> io::Result<()> {
    let read = |path: &Path| match home.read(path, MAX_FILE_SIZE) {
        Ok(Some(file)) => String::from_utf8_lossy(file.bytes()).into_owned(),
        Ok(None) | Err(_) => String::new(),
    };
    let authorities_path = Path::new(DIRECTORY).join("sessions.pem");
    let earlier: Vec<_> = from_pem(&read(&authorities_path)).into_iter().flatten().collect();
    let earlier = earlier.iter().take(MAX_AUTHORITIES - 1);
    let authorities: Vec<_> = authority.into_iter().chain(earlier.clone()).collect();
    home.write(&authorities_path, &to_pem(&authorities))?;

    let objects: Vec<Object> =
        roots.iter().chain(earlier).filter_map(objects_for).flatten().collect();
    home.write(&Path::new(DIRECTORY).join("cert9.db"), &database(&objects))?;

    let directory =
        home_inside.join(DIRECTORY).to_string_lossy().replace('\\', "\\\\").replace('\'', "\\'");
    let module = format!(
        "library=libsoftokn3.so\nname=Airlock\n\
         parameters=configdir='sql:{directory}' tokenDescription='Airlock' flags=readOnly,noKeyDB,noModDB\n\n"
    );
    let list = read(MODULE_LIST.as_ref());
    if list.contains(&module) {
        return Ok(());
    }
    let others: String =
        list.split_inclusive("\n\n").filter(|it| !it.contains("name=Airlock\n")).collect();
    home.write(MODULE_LIST.as_ref(), (others + &module).as_bytes())
}

fn database(objects: &[Object]) -> Vec<u8> {
    let attributes: Vec<u32> = ATTRIBUTES.into_iter().flatten().collect();
    let columns: Vec<_> = attributes.iter().map(|attribute| format!("a{attribute:x}")).collect();
    let mut rows = Vec::new();
    for object in objects {
        let value_of =
            |wanted: &u32| object.iter().find(|(it, _)| it == wanted).map(|it| &it.1[..]);
        rows.push(attributes.iter().map(value_of).collect());
    }
    sqlite::file_with_table("nssPublic", &columns, &rows)
}

/// The certificate, and the statement that it may vouch for servers.
fn objects_for(certificate: &CertificateDer<'_>) -> Option<[Object; 2]> {
    let Names { serial_number, issuer, subject } = Names::of(certificate)?;
    let hash = Sha1::digest(certificate).to_vec();
    let number = |value: u32| value.to_be_bytes().to_vec();
    let label: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    let common = [
        (CKA_TOKEN, vec![1]),
        (CKA_PRIVATE, vec![0]),
        (CKA_LABEL, label.into_bytes()),
        (CKA_ISSUER, issuer.to_vec()),
        (CKA_SERIAL_NUMBER, serial_number.to_vec()),
    ];

    let mut own = vec![
        (CKA_CLASS, number(CKO_CERTIFICATE)),
        (CKA_CERTIFICATE_TYPE, number(CKC_X_509)),
        (CKA_VALUE, certificate.to_vec()),
        (CKA_SUBJECT, subject.to_vec()),
        (CKA_ID, hash.clone()),
    ];
    own.extend(common.clone());
    let mut trust = vec![
        (CKA_CLASS, number(CKO_NSS_TRUST)),
        (CKA_CERT_SHA1_HASH, hash),
        (CKA_TRUST_SERVER_AUTH, number(CKT_NSS_TRUSTED_DELEGATOR)),
        (CKA_TRUST_STEP_UP_APPROVED, vec![0]),
    ];
    trust.extend(OTHER_PURPOSES.map(|purpose| (purpose, number(CKT_NSS_MUST_VERIFY_TRUST))));
    trust.extend(common);
    Some([own, trust])
}

/// The fields by which NSS finds a certificate, each with its DER header.
struct Names<'a> {
    serial_number: &'a [u8],
    issuer: &'a [u8],
    subject: &'a [u8],
}

impl<'a> Names<'a> {
    fn of(certificate: &'a [u8]) -> Option<Self> {
        const VERSION_TAG: u8 = 0xa0;
        let (_, signed, _) = split_element(certificate)?;
        let (_, mut rest, _) = split_element(signed)?;
        let mut fields = Vec::new();
        while let Some((whole, _, after)) = split_element(rest) {
            fields.push(whole);
            rest = after;
        }
        fields.retain(|field| field.first() != Some(&VERSION_TAG));
        let &[serial_number, _algorithm, issuer, _validity, subject, ..] = fields.as_slice() else {
            return None;
        };
        Some(Self { serial_number, issuer, subject })
    }
}

/// The first DER element of `bytes` with its header, the same without, and what follows it.
fn split_element(bytes: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (&[_tag, first], mut rest) = bytes.split_first_chunk()?;
    let mut length = usize::from(first);
    if first >= 0x80 {
        let (digits, after) = rest.split_at_checked(length - 0x80)?;
        length = digits
            .iter()
            .try_fold(0usize, |sum, &it| sum.checked_mul(256)?.checked_add(it.into()))?;
        rest = after;
    }
    let (contents, after) = rest.split_at_checked(length)?;
    Some((bytes.get(..bytes.len() - after.len())?, contents, after))
}
