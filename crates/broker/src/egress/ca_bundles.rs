//! The certificates that a sandbox is given to trust: the user's roots, and the session's own CA.
//!
//! Making the CA and reading the roots is slow. So where a backend can show one file in another's
//! place, a sandbox is given empty files, which are filled while the shim builds it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use confine::{Backend, Policy};
use host_context::find_on_path;
use package_settings::UserSettings;
use project::ApprovedProject;
use proxy_core::CertificateAuthority;
use records::{Code, Environment, Refusal};
use rustls::pki_types::CertificateDer;
use store::{PrivateDir, real_path};

use super::certificate_formats::{to_java_store, to_pem};
use super::roots::{Certificates, Roots, SYSTEM_BUNDLES, extra_roots, roots_in};
use super::upstream_proxies::UpstreamProxies;

/// Where every sandbox finds the bundle.
const BUNDLE_PATH: &str = "/.airlock/ca-bundle.pem";

/// Where a sandbox without mounts finds the same as a Java key store.
const JAVA_STORE_PATH: &str = "/.airlock/cacerts";

const SYSTEM_JAVA_STORES: &[&str] = &["/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"];

/// These point at the bundle, for programs that bring roots of their own and ignore the system's.
const BUNDLE_VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CODEX_CA_CERTIFICATE",
    "CONDA_SSL_VERIFY",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

/// The certificate files of one session's sandboxes.
#[derive(Debug)]
pub(crate) struct CaBundles {
    /// The certificates of `extra_ca`, and of the package managers' settings.
    extra_roots: Certificates,
    replacements: Vec<Replacement>,
    /// Files in the runtime directory, which are empty until [`fill`](Self::fill).
    empty_files: Vec<(Format, File)>,
    /// The certificates, unless making them is left until then too.
    ready: Option<SessionCertificates>,
}

/// Whether the proxy intercepts some of a sandbox's connections, so that it must trust our CA.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HasRoutes {
    Yes,
    No,
}

impl HasRoutes {
    pub(crate) fn of<Route>(routes: &[Route]) -> Self {
        if routes.is_empty() { Self::No } else { Self::Yes }
    }
}

/// A file of ours that a sandbox sees at another path.
#[derive(Debug)]
struct Replacement {
    seen_at: PathBuf,
    source: PathBuf,
}

/// What a file in the runtime directory will hold.
#[derive(Debug, Clone, Copy)]
enum Format {
    /// The session's CA alone, as PEM.
    Authority,
    /// Every trusted certificate, as PEM.
    Bundle,
    /// Every trusted certificate, as a Java key store.
    JavaStore,
}

/// The session's CA, and all that its sandboxes trust.
#[derive(Debug, Default)]
pub(super) struct SessionCertificates {
    /// It is `None` in a session with no routes.
    pub(super) authority: Option<Arc<CertificateAuthority>>,
    /// What the proxy trusts upstream.
    pub(super) roots: Certificates,
    /// Those of the session's CA and of `roots` that no program has by itself.
    pub(super) own_roots: Certificates,
    /// All of these, as PEM.
    bundle: Vec<u8>,
}

impl CaBundles {
    /// Decides which files the sandboxes get, and creates them in `runtime`. With no such directory,
    /// the certificates are made now, and travel within each policy.
    pub(crate) fn plan(
        project: &ApprovedProject,
        proxies: &UpstreamProxies,
        packages: &UserSettings,
        runtime: Option<&PrivateDir>,
    ) -> Result<Self, Refusal> {
        let mut extra_roots = extra_roots(project)?;
        extra_roots.extend(packages.certificates.iter().flat_map(|path| roots_in(project, path)));
        let mut bundles =
            Self { extra_roots, replacements: Vec::new(), empty_files: Vec::new(), ready: None };
        let has_routes = project.config().all_routes().next().is_some();
        if !has_routes && bundles.extra_roots.is_empty() && !proxies.use_tls() {
            bundles.ready = Some(SessionCertificates::default());
            return Ok(bundles);
        }

        match (runtime, project.config().chosen_backend()) {
            (Some(runtime), backend) if backend.has_mounts() => {
                let mut pem_files = safe_files(project, SYSTEM_BUNDLES.iter().map(PathBuf::from));
                pem_files.insert(BUNDLE_PATH.into());
                bundles.replace(pem_files, Format::Bundle, runtime)?;
                let stores = safe_files(project, java_stores(project));
                bundles.replace(stores, Format::JavaStore, runtime)?;
            }
            (Some(runtime), Backend::Landlock) => {
                bundles.replace(BTreeSet::from([BUNDLE_PATH.into()]), Format::Bundle, runtime)?;
                if find_on_path("java".as_ref(), &project.host().search_path()).is_some() {
                    bundles.replace(
                        BTreeSet::from([JAVA_STORE_PATH.into()]),
                        Format::JavaStore,
                        runtime,
                    )?;
                }
            }
            _ => bundles.ready = Some(SessionCertificates::new(project, &bundles.extra_roots)?),
        }
        if has_routes && let Some(runtime) = runtime {
            bundles.create_empty_file(Format::Authority, runtime)?;
        }
        Ok(bundles)
    }

    /// Has a sandbox trust the session's CA and `extra_ca`, unless it has no need of either.
    pub(crate) fn add_to(&self, policy: &mut Policy, env: &mut Environment, has_routes: HasRoutes) {
        if has_routes == HasRoutes::No && self.extra_roots.is_empty() {
            return;
        }
        for replacement in &self.replacements {
            policy.alias(&replacement.seen_at, &replacement.source);
        }
        if let Some(certificates) = &self.ready {
            policy.file(BUNDLE_PATH, certificates.bundle.as_slice());
        }
        for name in BUNDLE_VARIABLES {
            env.set(*name, BUNDLE_PATH);
        }
    }

    /// The option that has Java trust the same, where its own store cannot be replaced.
    pub(crate) fn java_option(&self, has_routes: HasRoutes) -> Option<String> {
        let has_store =
            self.replacements.iter().any(|it| it.seen_at.as_os_str() == JAVA_STORE_PATH);
        let is_needed = has_routes == HasRoutes::Yes || !self.extra_roots.is_empty();
        (has_store && is_needed).then(|| format!("-Djavax.net.ssl.trustStore={JAVA_STORE_PATH}"))
    }

    /// Makes the certificates if need be, and writes the files. Call it before any command starts.
    pub(super) fn fill(self, project: &ApprovedProject) -> Result<SessionCertificates, Refusal> {
        let certificates = match self.ready {
            Some(certificates) => certificates,
            None => SessionCertificates::new(project, &self.extra_roots)?,
        };
        for (format, mut file) in self.empty_files {
            let bytes = match format {
                Format::Authority => &to_pem(certificates.own().as_slice()),
                Format::Bundle => &certificates.bundle,
                Format::JavaStore => &to_java_store(&certificates.all()),
            };
            file.write_all(bytes).map_err(Refusal::io("write the session's certificates"))?;
        }
        Ok(certificates)
    }

    /// Shows one new file at each of `paths`.
    fn replace(
        &mut self,
        paths: BTreeSet<PathBuf>,
        format: Format,
        runtime: &PrivateDir,
    ) -> Result<(), Refusal> {
        if paths.is_empty() {
            return Ok(());
        }
        let source = self.create_empty_file(format, runtime)?;
        for seen_at in paths {
            self.replacements.push(Replacement { seen_at, source: source.clone() });
        }
        Ok(())
    }

    fn create_empty_file(
        &mut self,
        format: Format,
        runtime: &PrivateDir,
    ) -> Result<PathBuf, Refusal> {
        let name = match format {
            Format::Authority => "ca.pem",
            Format::Bundle => "roots.pem",
            Format::JavaStore => "roots.jks",
        };
        self.empty_files.push((format, runtime.append(name)?));
        Ok(runtime.path().join(name))
    }
}

impl SessionCertificates {
    fn new(project: &ApprovedProject, extra_roots: &Certificates) -> Result<Self, Refusal> {
        let _phase = tracing::debug_span!("make certificates").entered();
        let routed_hosts: Vec<_> = project.config().all_routes().map(|route| &route.host).collect();
        let mut authority = None;
        if !routed_hosts.is_empty() {
            let new = CertificateAuthority::new(routed_hosts)
                .map_err(Refusal::io("create the session's CA"))?;
            authority = Some(Arc::new(new));
        }

        let roots = Roots::read(project, extra_roots);
        if roots.usual.is_empty() && roots.added.is_empty() {
            let cause = "no root certificates were found, so no server could be verified";
            let remedy =
                "Install your system's `ca-certificates`, or name a bundle in SSL_CERT_FILE.";
            return Err(Refusal::new(Code::ConfigInvalid, cause, remedy));
        }
        let mut own_roots = Vec::from_iter(authority.as_ref().map(|it| it.certificate().clone()));
        own_roots.extend_from_slice(&roots.added);

        let mut certificates =
            Self { authority, roots: roots.into_all(), own_roots, bundle: Vec::new() };
        certificates.bundle = to_pem(&certificates.all());
        Ok(certificates)
    }

    fn own(&self) -> Option<&CertificateDer<'static>> {
        self.authority.as_ref().map(|authority| authority.certificate())
    }

    fn all(&self) -> Vec<&CertificateDer<'static>> {
        self.own().into_iter().chain(&self.roots).collect()
    }
}

/// Where the user's Java installations, and the system, may keep their trusted certificates.
fn java_stores(project: &ApprovedProject) -> Vec<PathBuf> {
    let host = project.host();
    let mut java_homes = Vec::new();
    if let Some(home) = host.env.non_empty("JAVA_HOME") {
        java_homes.push(PathBuf::from(home));
    }
    // The program is `HOME/bin/java`.
    if let Some(java) = find_on_path("java".as_ref(), &host.search_path())
        && let Some(home) = real_path(&java).ancestors().nth(2)
    {
        java_homes.push(home.to_owned());
    }

    let mut stores: Vec<_> =
        java_homes.iter().map(|home| home.join("lib/security/cacerts")).collect();
    stores.extend(SYSTEM_JAVA_STORES.iter().map(PathBuf::from));
    stores
}

/// The real path of each of `paths` that is a file, unless a sandbox could have chosen that.
fn safe_files(
    project: &ApprovedProject,
    paths: impl IntoIterator<Item = PathBuf>,
) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    for path in paths {
        if path.is_file()
            && let Ok(resolved) = confine::resolve(&path)
            && project.writable().may_offer(&resolved)
        {
            files.insert(resolved.real);
        }
    }
    files
}
