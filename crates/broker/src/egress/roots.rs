//! Reads the root certificates that the user trusts. None comes from a file that a sandbox can write.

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
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

const MAX_FILE_SIZE: usize = 4 << 20;

/// The roots that the proxy trusts upstream: `SSL_CERT_FILE`'s or else the system's, and `extra`.
pub(super) fn upstream_roots(project: &ApprovedProject, extra: &Certificates) -> Certificates {
    let mut roots = roots_named_by(project, "SSL_CERT_FILE");
    for bundle in SYSTEM_BUNDLES {
        if roots.is_empty() {
            roots = read_undamaged(&real_path(Path::new(bundle)));
        }
    }
    roots.extend_from_slice(extra);
    roots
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

/// The certificates in the file that one of the user's variables names.
pub(super) fn roots_named_by(project: &ApprovedProject, variable: &str) -> Certificates {
    let Some(path) = project.host().env.non_empty(variable) else { return Vec::new() };
    match confine::resolve(Path::new(path)) {
        Ok(resolved) if project.writable().controlling_path(&resolved).is_none() => {
            read_undamaged(&resolved.real)
        }
        _ => {
            tracing::debug!(variable, "ignored certificates that a sandbox could have chosen");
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
