//! Certificates: those that the proxy trusts upstream, and those that a sandbox is given to trust.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use confine::{Backend, Policy};
use host_context::find_on_path;
use proxy_core::{Authority, CompanyProxy, UpstreamConnector};
use records::{Code, Environment, Refusal};
use rustls::pki_types::CertificateDer;
use store::{Links, PrivateDir, ReadOnce, real_path};

use super::bundles::{from_pem, java_store, pem};
use super::company::company_proxies;
use project::ApprovedProject;

type Certificates = Vec<CertificateDer<'static>>;

const MAX_FILE_SIZE: usize = 4 << 20;
const BUNDLE: &str = "/.airlock/ca-bundle.pem";

/// Where distributions keep their roots.
const SYSTEM_BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const SYSTEM_JAVA_STORES: &[&str] = &["/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"];

/// For programs that bring roots of their own, and ignore the system's.
const VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CODEX_CA_CERTIFICATE",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

#[derive(Debug)]
pub(crate) struct Trust {
    company: [Option<CompanyProxy>; 2],
    /// Those of `extra_ca`.
    extra: Certificates,
    /// Files of a sandbox to cover, each with the file to put there.
    covers: Vec<(PathBuf, PathBuf)>,
    /// Files in the runtime directory, which are empty until the certificates are put to use.
    blanks: Vec<(Blank, File)>,
    /// Nothing, if that is left until then too.
    issued: Option<Issued>,
}

#[derive(Debug, Clone, Copy)]
enum Blank {
    Authority,
    Bundle,
    JavaStore,
}

#[derive(Debug, Default)]
struct Issued {
    authority: Option<Arc<Authority>>,
    /// The system's, and `extra_ca`.
    roots: Certificates,
    /// Those that the user has given to Node alone.
    others: Certificates,
    /// All of these as PEM, which every sandbox of the session may need.
    bundle: Vec<u8>,
}

impl Trust {
    /// `runtime` gets the CA's certificate, and the files that sandboxes are shown. The slow part is
    /// left for later where it can be, so that a sandbox can be built meanwhile.
    pub(crate) fn decide(
        project: &ApprovedProject,
        runtime: Option<&PrivateDir>,
    ) -> Result<Self, Refusal> {
        let (company, extra) = (company_proxies(project)?, extra_roots(project)?);
        let mut trust =
            Self { company, extra, covers: Vec::new(), blanks: Vec::new(), issued: None };
        let has_routes = project.config().all_routes().next().is_some();
        let needs_roots = has_routes
            || !trust.extra.is_empty()
            || trust.company.iter().flatten().any(CompanyProxy::is_secure);
        if !needs_roots {
            return Ok(Self { issued: Some(Issued::default()), ..trust });
        }
        match (runtime, project.config().chosen_backend()) {
            (Some(runtime), backend) if backend.has_mounts() => trust.cover(project, runtime)?,
            (Some(runtime), Backend::Landlock) => {
                trust.covers = vec![(BUNDLE.into(), trust.blank(runtime, Blank::Bundle)?)];
            }
            _ => trust.issued = Some(Issued::new(project, &trust.extra)?),
        }
        runtime.filter(|_| has_routes).map(|it| trust.blank(it, Blank::Authority)).transpose()?;
        Ok(trust)
    }

    /// Has a sandbox trust the session's CA and `extra_ca`, unless it has no need of either.
    pub(crate) fn add_to(&self, policy: &mut Policy, env: &mut Environment, has_routes: bool) {
        if has_routes || !self.extra.is_empty() {
            self.covers.iter().for_each(|(path, source)| _ = policy.alias(path, source));
            self.issued.iter().for_each(|issued| _ = policy.file(BUNDLE, &*issued.bundle));
            VARIABLES.iter().for_each(|name| env.set(*name, BUNDLE));
        }
    }

    /// Fills the files in, and returns what the proxies need.
    pub(super) fn put_to_use(
        self,
        project: &ApprovedProject,
    ) -> Result<(Option<Arc<Authority>>, UpstreamConnector), Refusal> {
        let issued = self.issued.map_or_else(|| Issued::new(project, &self.extra), Ok)?;
        for (blank, mut file) in self.blanks {
            let bytes = match blank {
                Blank::Authority => &pem(&Vec::from_iter(issued.own())),
                Blank::Bundle => &issued.bundle,
                Blank::JavaStore => &java_store(&issued.all()),
            };
            file.write_all(bytes).map_err(Refusal::io("write the session's certificates"))?;
        }
        let [http, https] = self.company;
        Ok((issued.authority, UpstreamConnector::new(http, https, issued.roots)))
    }

    /// The way out for requests of Airlock's own.
    pub(crate) fn way_out(project: &ApprovedProject) -> Result<UpstreamConnector, Refusal> {
        let [http, https] = company_proxies(project)?;
        Ok(UpstreamConnector::new(http, https, roots(project, &extra_roots(project)?)))
    }

    fn cover(&mut self, project: &ApprovedProject, runtime: &PrivateDir) -> Result<(), Refusal> {
        let mut bundles = existing(project, SYSTEM_BUNDLES.iter().map(PathBuf::from));
        bundles.insert(BUNDLE.into());
        let stores = existing(project, java_stores(project));
        for (blank, paths) in [(Blank::Bundle, bundles), (Blank::JavaStore, stores)] {
            if !paths.is_empty() {
                let source = self.blank(runtime, blank)?;
                self.covers.extend(paths.into_iter().map(|path| (path, source.clone())));
            }
        }
        Ok(())
    }

    fn blank(&mut self, runtime: &PrivateDir, blank: Blank) -> Result<PathBuf, Refusal> {
        let name = match blank {
            Blank::Authority => "ca.pem",
            Blank::Bundle => "roots.pem",
            Blank::JavaStore => "roots.jks",
        };
        self.blanks.push((blank, runtime.append(name)?));
        Ok(runtime.path().join(name))
    }
}

impl Issued {
    fn new(project: &ApprovedProject, extra: &Certificates) -> Result<Self, Refusal> {
        let hosts: Vec<_> = project.config().all_routes().map(|route| &route.host).collect();
        let authority =
            (!hosts.is_empty()).then(|| Authority::new(hosts).map(Arc::new)).transpose();
        let authority = authority.map_err(Refusal::io("create the session's CA"))?;
        let roots = roots(project, extra);
        let mut others = by_variable(project, "NODE_EXTRA_CA_CERTS").unwrap_or_default();
        others.retain(|certificate| !roots.contains(certificate));
        let issued = Self { authority, roots, others, bundle: Vec::new() };
        Ok(Self { bundle: pem(&issued.all()), ..issued })
    }

    fn own(&self) -> Option<&CertificateDer<'static>> {
        self.authority.as_ref().map(|authority| authority.certificate())
    }

    fn all(&self) -> Vec<&CertificateDer<'static>> {
        self.own().into_iter().chain(&self.roots).chain(&self.others).collect()
    }
}

fn roots(project: &ApprovedProject, extra: &Certificates) -> Certificates {
    let system = || SYSTEM_BUNDLES.iter().find_map(|path| read(&real_path(Path::new(path))));
    let mut roots = by_variable(project, "SSL_CERT_FILE").or_else(system).unwrap_or_default();
    roots.extend_from_slice(extra);
    roots
}

fn extra_roots(project: &ApprovedProject) -> Result<Certificates, Refusal> {
    let mut roots = Vec::new();
    for file in &project.config().network.extra_ca {
        let place = project.writable().resolve_safely(&file.value)?;
        if project.writable().influence(&place).is_some() {
            let cause = "a sandbox can write this file, and so could choose whom Airlock trusts";
            return Err(file.origin.refuse(
                Code::AnchorUnsafe,
                cause,
                "Keep it outside every project.",
            ));
        }
        let unusable = || {
            file.origin.refuse(
                Code::ConfigInvalid,
                "this is not a file of PEM certificates, or one in it is damaged",
                "Correct the path, or the file.",
            )
        };
        let whole = read_all(&place.real).and_then(Option::<Certificates>::from_iter);
        roots.extend(whole.ok_or_else(unusable)?);
    }
    Ok(roots)
}

/// The file that a variable names, unless a sandbox could have written it.
fn by_variable(project: &ApprovedProject, name: &str) -> Option<Certificates> {
    let place = confine::resolve(project.host().env.non_empty(name)?.as_ref()).ok()?;
    project.writable().influence(&place).is_none().then(|| read(&place.real))?
}

/// The certificates in a file, if it has any. A damaged one is `None`.
fn read_all(real: &Path) -> Option<Vec<Option<CertificateDer<'static>>>> {
    let file = ReadOnce::open(real, Links::Refuse, MAX_FILE_SIZE).ok()??;
    let all = from_pem(&String::from_utf8_lossy(file.bytes()));
    all.iter().any(Option::is_some).then_some(all)
}

fn read(real: &Path) -> Option<Certificates> {
    read_all(real).map(|all| all.into_iter().flatten().collect())
}

fn java_stores(project: &ApprovedProject) -> impl Iterator<Item = PathBuf> {
    let java = find_on_path("java".as_ref(), &project.host().search_path());
    let java = java.and_then(|java| Some(real_path(&java).parent()?.parent()?.to_owned()));
    let homes =
        project.host().env.non_empty("JAVA_HOME").map(PathBuf::from).into_iter().chain(java);
    homes
        .map(|home| home.join("lib/security/cacerts"))
        .chain(SYSTEM_JAVA_STORES.iter().map(PathBuf::from))
}

/// Where those of `paths` that are files really are, unless a sandbox could have chosen that.
fn existing(project: &ApprovedProject, paths: impl Iterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
    let places =
        paths.filter(|path| path.is_file()).filter_map(|path| confine::resolve(&path).ok());
    places.filter(|place| project.writable().may_offer(place)).map(|place| place.real).collect()
}
