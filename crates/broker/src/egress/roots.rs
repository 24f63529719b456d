//! Reads the root certificates that the user trusts. None comes from a file that a sandbox can write.

use std::collections::BTreeSet;
use std::path::Path;

use project::ApprovedProject;
use records::{Code, Refusal};
use rustls::pki_types::CertificateDer;
use store::{Links, ReadOnce, real_path};

use super::certificate_formats::from_pem;

pub(super) type Certificates = Vec<CertificateDer<'static>>;

/// Where distributions keep their roots.
pub(super) const SYSTEM_BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Each of these names roots that one of the user's programs trusts.
const ROOT_VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
];

const MAX_FILE_SIZE: usize = 4 << 20;

/// The roots that the proxy trusts upstream, and that a sandbox's bundle has.
#[derive(Debug, Default)]
pub(super) struct Roots {
    /// `SSL_CERT_FILE`'s, or else the system's.
    pub(super) usual: Certificates,
    /// Those that only `extra`, a variable or a package manager's settings have.
    pub(super) added: Certificates,
}

impl Roots {
    pub(super) fn read(project: &ApprovedProject, extra: &Certificates) -> Self {
        let named_by = |variable| project.host().env.non_empty(variable).map(Path::new);
        let mut usual =
            named_by("SSL_CERT_FILE").map(|it| roots_in(project, it)).unwrap_or_default();
        for bundle in SYSTEM_BUNDLES {
            if usual.is_empty() {
                usual = read_undamaged(&real_path(Path::new(bundle)));
            }
        }

        // The variables usually name one file between them.
        let files: BTreeSet<_> = ROOT_VARIABLES.iter().filter_map(|it| named_by(it)).collect();
        let mut added = Certificates::new();
        for certificate in files.iter().flat_map(|it| roots_in(project, it)).chain(extra.clone()) {
            if !added.contains(&certificate)
                && (!usual.contains(&certificate) || extra.contains(&certificate))
            {
                added.push(certificate);
            }
        }
        Self { usual, added }
    }

    pub(super) fn into_all(self) -> Certificates {
        [self.usual, self.added].concat()
    }
}

/// The certificates of `[network] extra_ca`.
pub(super) fn extra_roots(project: &ApprovedProject) -> Result<Certificates, Refusal> {
    let mut roots = Vec::new();
    for file in &project.config().network.extra_ca {
        let resolved = project.writable().resolve_safely(&file.value)?;
        if project.writable().controlling_path(&resolved).is_some() {
            let cause = "a sandbox can write this file, and so could choose whom Airlock trusts";
            let remedy = "Keep it outside every project.";
            return Err(file.origin.refuse(Code::AnchorUnsafe, cause, remedy));
        }

        let certificates = read(&resolved.real);
        if certificates.is_empty() || certificates.contains(&None) {
            let cause = "this is not a file of PEM certificates, or one in it is damaged";
            let remedy = "Correct the path, or the file.";
            return Err(file.origin.refuse(Code::ConfigInvalid, cause, remedy));
        }
        roots.extend(certificates.into_iter().flatten());
    }
    Ok(roots)
}

/// The certificates in a file that one of the user's variables or settings names.
pub(super) fn roots_in(project: &ApprovedProject, path: &Path) -> Certificates {
    match confine::resolve(path) {
        Ok(resolved) if project.writable().controlling_path(&resolved).is_none() => {
            read_undamaged(&resolved.real)
        }
        _ => {
            tracing::debug!(?path, "ignored certificates that a sandbox could have chosen");
            Vec::new()
        }
    }
}

fn read_undamaged(real: &Path) -> Certificates {
    read(real).into_iter().flatten().collect()
}

/// Each certificate in a file, or `None` for a damaged one. A file that cannot be read has none.
fn read(real: &Path) -> Vec<Option<CertificateDer<'static>>> {
    match ReadOnce::open(real, Links::Refuse, MAX_FILE_SIZE) {
        Ok(Some(file)) => from_pem(&String::from_utf8_lossy(file.bytes())),
        Ok(None) => Vec::new(),
        Err(error) => {
            tracing::debug!(path = ?real, ?error, "could not read certificates");
            Vec::new()
        }
    }
}
