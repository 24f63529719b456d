//! The keys that are known to be safe, for each manager.
//!
//! A key is written with dots between the names of its tables, and `*` stands for any text. Case, `-`
//! and `_` make no difference, since managers spell one key in several ways. The first list that has
//! a key decides its kind.

use records::wildcard_matches;

use crate::catalog::Manager;

/// What a key's value may be, and what becomes of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Part of a login. It stays outside, and a route can attach it.
    Login,
    /// Part of a login, without which the manager stops. The sandbox gets a stand-in.
    RequiredLogin,
    /// Where packages come from: addresses, names and paths.
    Mirror,
    /// A file of root certificates. They reach the sandbox with the session's own.
    Certificates,
    /// A switch, a number or a few words.
    Word,
    /// Names, patterns or options.
    Text,
    /// Nothing is lost without it: it names a place that the sandbox has its own of, or a record
    /// that the manager keeps.
    Needless,
}

/// Each kind, with its keys. Blanks separate them.
type Keys = &'static [(Kind, &'static str)];

/// npm, pnpm and the first Yarn read each other's keys.
const NPM: Keys = &[
    (
        Kind::Login,
        "*authtoken auth *:auth *password username *:username email *:email *always-auth",
    ),
    (
        Kind::Mirror,
        "registry @*:registry registries.* *-mirror *-binary-site *-binary-host disturl",
    ),
    (Kind::Certificates, "cafile *:cafile"),
    (
        Kind::Word,
        "allow-git allow-remote allow-file allow-directory audit audit-level auto-install-peers \
         block-exotic-subdeps color dedupe-peer-dependents enable-pre-post-scripts engine-strict \
         fetch-retries fetch-retry-* fetch-timeout foreground-scripts frozen-lockfile fund \
         ignore-dep-scripts ignore-engines ignore-pnpmfile ignore-scripts --*ignore-scripts \
         --*frozen-lockfile include install-links install-strategy legacy-peer-deps \
         lockfile-version loglevel manage-package-manager-versions maxsockets min-release-age \
         minimum-release-age minimum-release-age-strict network-concurrency network-timeout \
         node-linker offline omit omit-lockfile-registry-resolved package-lock \
         package-manager-strict prefer-frozen-lockfile prefer-offline progress resolution-mode \
         save save-exact shamefully-hoist side-effects-cache sign-git-tag strict-* trust-policy \
         update-notifier verify-deps-before-run verify-store-integrity",
    ),
    (
        Kind::Text,
        "allow-builds.* allow-scripts before ignored-built-dependencies init-author-* \
         init.author.* init-license init-version min-release-age-exclude \
         minimum-release-age-exclude never-built-dependencies only-built-dependencies prefix \
         public-hoist-pattern replace-registry-host save-prefix scope tag trust-policy-exclude",
    ),
    (
        Kind::Needless,
        "cache cache-dir cache-folder global-bin-dir global-dir globalconfig last-update-check \
         state-dir store-dir userconfig",
    ),
];

const YARN: Keys = &[
    (Kind::Login, "*npm-auth-token *npm-auth-ident *npm-always-auth"),
    (Kind::Mirror, "*npm-registry-server npm-audit-registry"),
    (Kind::Certificates, "*https-ca-file-path"),
    (
        Kind::Word,
        "checksum-behavior compression-level enable-* http-retry http-timeout nm-mode \
         npm-minimal-age-gate",
    ),
    (
        Kind::Text,
        "approved-git-repositories default-semver-range-prefix npm-preapproved-packages \
         supported-architectures.* unsafe-http-whitelist",
    ),
    (Kind::Needless, "global-folder"),
];

const BUN: Keys = &[
    (Kind::Login, "token install.*.token install.*.username install.*.password"),
    (Kind::Mirror, "registry install.registry install.registry.url install.scopes.*"),
    (Kind::Certificates, "install.cafile"),
    (
        Kind::Word,
        "install.auto install.dev install.exact install.frozen-lockfile install.ignore-scripts \
         install.linker install.minimum-release-age install.optional install.peer \
         install.production install.save-text-lockfile log-level telemetry",
    ),
    (Kind::Text, "install.minimum-release-age-excludes install.security.scanner"),
    (Kind::Needless, "install.cache* install.global-dir install.global-bin-dir"),
];

/// A key starts with the name of its section, and a variable has none.
const PIP: Keys = &[
    (Kind::Mirror, "*index-url *find-links *.index"),
    (Kind::Certificates, "cert *.cert"),
    (
        Kind::Word,
        "*break-system-packages *disable-pip-version-check *no-build-isolation *no-cache-dir \
         *no-index *no-input *prefer-binary *.pre *progress-bar *require-hashes \
         *require-virtualenv *retries *root-user-action *timeout list.format",
    ),
    (Kind::Text, "*no-binary *only-binary *trusted-host *uploaded-prior-to"),
    (Kind::Needless, "*cache-dir config-file"),
];

const UV: Keys = &[
    (Kind::Login, "index-*-username index-*-password credential.*"),
    (
        Kind::Mirror,
        "index *index.url *index-url default-index *find-links *-install-mirror tool.poetry.source.url",
    ),
    (
        Kind::Word,
        "*compile-bytecode frozen http-timeout index.default index.explicit index.format \
         index.ignore-error-codes *index-strategy *link-mode locked managed-python native-tls \
         *no-build no-cache *no-index no-managed-python offline *prerelease preview python-downloads \
         python-preference *require-hashes *resolution system-certs *verify-hashes concurrent-*",
    ),
    (
        Kind::Text,
        "allow-insecure-host insecure-host *exclude-newer *exclude-newer-package.* index.name \
         *no-binary *no-binary-package no-build-package *only-binary python required-version",
    ),
    // With `authenticate = "always"`, uv would not send a request for the route to add its token to.
    (
        Kind::Needless,
        "cache-dir config-file credentials-dir index.authenticate python-install-dir tool-bin-dir tool-dir",
    ),
];

const GO: Keys = &[
    (Kind::Mirror, "goproxy"),
    (Kind::Word, "cgo-enabled go111module goamd64 goarch goos gotelemetry"),
    (
        Kind::Text,
        "godebug goexperiment goflags goinsecure gonoproxy gonosumdb goprivate gosumdb gotoolchain govcs",
    ),
    (Kind::Needless, "gobin gocache goenv gomodcache gopath goroot gotmpdir"),
];

const CARGO: Keys = &[
    (Kind::Login, "registries.*.token registry.token"),
    (Kind::Mirror, "registries.*.index source.*.registry source.*.git"),
    (Kind::Certificates, "http.cainfo"),
    (
        Kind::Word,
        "build.incremental build.jobs cargo-new.vcs future-incompat-report.frequency \
         http.check-revoke http.multiplexing http.timeout incremental net.git-fetch-with-cli \
         net.offline net.retry profile.* registries.*.protocol registry.default resolver.* term.*",
    ),
    (
        Kind::Text,
        "alias.* build.rustdocflags build.rustflags build.target source.*.directory \
         source.*.local-registry source.*.replace-with source.*.branch source.*.rev source.*.tag \
         target.*.linker target.*.runner target.*.rustflags",
    ),
    (Kind::Needless, "home install.root *credential-provider *credential-providers"),
];

const MAVEN: Keys = &[
    (Kind::Login, "servers.*"),
    (Kind::Mirror, "mirrors.mirror.url *repository.url"),
    (
        Kind::Word,
        "interactive-mode offline mirrors.mirror.blocked mirrors.mirror.*layout* *repository.layout \
         *repository.releases.* *repository.snapshots.* profiles.profile.activation.active-by-default",
    ),
    (
        Kind::Text,
        "active-profiles.active-profile mirrors.mirror.id mirrors.mirror.mirror-of \
         mirrors.mirror.name plugin-groups.plugin-group profiles.profile.id \
         profiles.profile.activation.* profiles.profile.properties.maven.compiler.* *repository.id \
         *repository.name",
    ),
    (Kind::Needless, "local-repository"),
];

/// Gradle's properties. Build scripts choose the names of those for their repositories.
const GRADLE: Keys = &[
    (Kind::Login, "signing* systemprop.*proxy-user systemprop.*proxy-password"),
    (Kind::RequiredLogin, "*password *pass *pwd *token *key *secret *username *user"),
    (Kind::Mirror, "*url"),
    (
        Kind::Word,
        "org.gradle.caching org.gradle.configuration-cache org.gradle.configureondemand \
         org.gradle.console org.gradle.daemon org.gradle.daemon.idletimeout \
         org.gradle.dependency.verification org.gradle.java.installations.auto-* \
         org.gradle.logging.* org.gradle.parallel org.gradle.vfs.watch org.gradle.warning.mode \
         org.gradle.workers.max",
    ),
    (Kind::Text, "org.gradle.jvmargs kotlin.daemon.jvmargs"),
];

const CONDA: Keys = &[
    (
        Kind::Mirror,
        "allowlist-channels channel-alias channels custom-channels.* custom-multichannels.* \
         default-channels denylist-channels mirrored-channels.* whitelist-channels",
    ),
    (Kind::Certificates, "ssl-verify"),
    (
        Kind::Word,
        "add-pip-as-python-dependency always-yes auto-activate auto-activate-base auto-update-conda \
         changeps1 channel-priority extra-safety-checks notify-outdated-conda offline \
         override-channels-enabled remote-* report-errors safety-checks show-channel-urls solver",
    ),
    (Kind::Text, "create-default-packages disallowed-packages override-* pinned-packages subdir"),
    (Kind::Needless, "envs-dirs pkgs-dirs"),
];

fn tables_of(manager: Manager) -> &'static [Keys] {
    match manager {
        Manager::Npm | Manager::Pnpm => &[NPM],
        Manager::Yarn => &[YARN, NPM],
        Manager::Bun => &[BUN],
        Manager::Pip => &[PIP],
        Manager::Uv => &[UV],
        Manager::Go => &[GO],
        Manager::Cargo => &[CARGO],
        Manager::Maven => &[MAVEN],
        Manager::Gradle => &[GRADLE],
        Manager::Conda => &[CONDA],
        Manager::Netrc => &[],
    }
}

/// The kind of a key in one of `manager`'s files.
pub(crate) fn kind_of_key(manager: Manager, key: &str) -> Option<Kind> {
    find(manager, key, &['-', '_'])
}

/// The kind of the key that a variable sets. `name` is what follows the manager's prefix.
pub(crate) fn kind_of_variable(manager: Manager, name: &str) -> Option<Kind> {
    find(manager, name, &['-', '_', '.'])
}

fn find(manager: Manager, key: &str, ignored: &[char]) -> Option<Kind> {
    let key = key.to_ascii_lowercase().replace(ignored, "");
    for (kind, patterns) in tables_of(manager).iter().copied().flatten() {
        let patterns = patterns.replace(ignored, "");
        if patterns.split(' ').any(|pattern| wildcard_matches(pattern, key.as_bytes())) {
            return Some(*kind);
        }
    }
    None
}

/// Whether two names are the same, however a file or a variable spells them.
pub(crate) fn is_same_name(first: &str, second: &str) -> bool {
    let plain = |name: &str| name.to_ascii_lowercase().replace(['-', '_', '.'], "");
    plain(first) == plain(second)
}
