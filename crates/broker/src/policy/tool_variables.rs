//! The variables that tell compilers and other tools where things are, and how to behave.
//!
//! Only the agent gets them. In a sandbox that holds a secret, one could let the agent choose what runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use config_layers::PathBases;
use records::{Environment, is_login_name, is_made_of_words, may_quote_secret};

/// What a variable's value is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A path, or several with colons between them.
    Paths,
    /// A program, perhaps with arguments.
    Command,
    /// Options or switches, some of which may name a path.
    Options,
    /// The same for Java, where `-D` can set any property, a password too.
    JavaOptions,
}

/// Each kind, with its variables. Blanks separate them.
const VARIABLES: &[(Kind, &str)] = &[
    (
        Kind::Paths,
        "ACLOCAL_PATH ANDROID_HOME ANDROID_NDK_HOME ANDROID_SDK_ROOT BOOST_ROOT CLASSPATH \
         CMAKE_INCLUDE_PATH CMAKE_LIBRARY_PATH CMAKE_MODULE_PATH CMAKE_PREFIX_PATH \
         CMAKE_TOOLCHAIN_FILE CPATH CPLUS_INCLUDE_PATH CUDA_HOME CUDA_PATH C_INCLUDE_PATH \
         DEVELOPER_DIR DOTNET_ROOT DYLD_FALLBACK_LIBRARY_PATH DYLD_LIBRARY_PATH GEM_PATH \
         GI_TYPELIB_PATH GRADLE_HOME INFOPATH LD_LIBRARY_PATH LD_RUN_PATH LIBCLANG_PATH LIBRARY_PATH \
         M2_HOME MANPATH MAVEN_HOME MYPYPATH NIX_LD NIX_LD_LIBRARY_PATH NODE_PATH OPENSSL_DIR \
         OPENSSL_INCLUDE_DIR OPENSSL_LIB_DIR PERL5LIB PKG_CONFIG_LIBDIR PKG_CONFIG_PATH \
         PKG_CONFIG_SYSROOT_DIR PYTHONHOME PYTHONPATH PYTHONSTARTUP RIPGREP_CONFIG_PATH ROCM_PATH \
         RUBYLIB RUST_SRC_PATH R_LIBS SDKROOT VCPKG_ROOT",
    ),
    (
        Kind::Command,
        "AR AS CC CHROME_BIN CHROME_PATH CMAKE_CXX_COMPILER_LAUNCHER CMAKE_C_COMPILER_LAUNCHER CPP CXX \
         EDITOR FC GIT_EDITOR GIT_PAGER GIT_SEQUENCE_EDITOR LD LLVM_CONFIG MANPAGER NM OBJCOPY PAGER \
         PKG_CONFIG PROTOC PUPPETEER_EXECUTABLE_PATH RANLIB RUSTC_WRAPPER STRIP VISUAL",
    ),
    (
        Kind::Options,
        "CFLAGS CGO_CFLAGS CGO_CXXFLAGS CGO_LDFLAGS CMAKE_BUILD_PARALLEL_LEVEL CMAKE_BUILD_TYPE \
         CMAKE_GENERATOR CPPFLAGS CXXFLAGS DO_NOT_TRACK FFLAGS \
         LDFLAGS LDLIBS LESS MACOSX_DEPLOYMENT_TARGET MAKEFLAGS \
         NIX_CFLAGS_COMPILE NIX_LDFLAGS NODE_ENV NODE_OPTIONS OMP_NUM_THREADS PYTHONDONTWRITEBYTECODE \
         PYTHONHASHSEED PYTHONIOENCODING PYTHONNOUSERSITE PYTHONUNBUFFERED PYTHONUTF8 PYTHONWARNINGS \
         RUBYOPT RUSTDOCFLAGS RUSTFLAGS RUST_BACKTRACE RUST_LOG SOURCE_DATE_EPOCH",
    ),
    (
        Kind::JavaOptions,
        "GRADLE_OPTS JAVA_OPTS JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS MAVEN_ARGS MAVEN_OPTS",
    ),
];

/// How the names start of the properties that Java and its build tools define.
const KNOWN_PROPERTIES: &str = "aether. file. https.protocols jansi. java. javax.net.ssl.trustStoreType \
    jdk. kotlin. maven. org.gradle.console org.gradle.jvmargs org.gradle.logging. org.slf4j. style. \
    sun. user.";

/// Why a variable, or a part of it, stays outside.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Withheld {
    /// It names these paths, which the sandbox cannot see.
    Unseen(Vec<PathBuf>),
    /// It may hold a secret.
    Doubtful,
}

impl Withheld {
    /// Says why the variable `name` stays outside, and what would bring it.
    pub(crate) fn describe(&self, name: &str, bases: &PathBases) -> String {
        match self {
            Self::Unseen(paths) => {
                let shown: Vec<_> = paths.iter().map(|path| bases.display_path(path)).collect();
                format!(
                    "{name} names {}, which the sandbox cannot see, so that stays outside. To bring it, \
                 add `read = {shown:?}` under `[agent.filesystem]`.",
                    shown.join(" and ")
                )
            }
            Self::Doubtful => format!(
                "{name} may hold a password or your proxy, so it stays outside. To bring it, add \
             `passthrough_env = [{name:?}]` under `[agent]`."
            ),
        }
    }
}

/// What a decision about a variable needs to know.
pub(crate) trait View {
    /// Whether the host has `path`, and the sandbox does not.
    fn is_unseen(&self, path: &Path) -> bool;
    /// Where the host has the program called `name`.
    fn find_program(&self, name: &str) -> Option<PathBuf>;
}

/// Whether `name` comes along, as long as the sandbox can see what it names.
pub(crate) fn is_known(name: &str) -> bool {
    VARIABLES.iter().any(|(_, names)| names.split(' ').any(|known| known == name))
}

/// Sets in `env` what can come along. Returns why each other variable, or a part of it, cannot.
pub(crate) fn bring(
    host_env: &Environment,
    view: &dyn View,
    env: &mut Environment,
) -> BTreeMap<String, Withheld> {
    let mut withheld = BTreeMap::new();
    for (kind, names) in VARIABLES {
        for name in names.split(' ') {
            let Some(value) = host_env.get(name) else { continue };
            let text = value.to_string_lossy();
            if (*kind != Kind::Paths && may_hold_secret(&text))
                || (*kind == Kind::JavaOptions && sets_unknown_property(&text))
            {
                withheld.insert(name.into(), Withheld::Doubtful);
                continue;
            }

            let mut paths = match kind {
                Kind::Paths => std::env::split_paths(value).collect(),
                Kind::Command | Kind::Options | Kind::JavaOptions => paths_among(&text),
            };
            if let (Kind::Command, Some(program)) = (kind, text.split_whitespace().next()) {
                paths.extend(view.find_program(program));
            }
            let is_unseen = |path: &PathBuf| path.is_absolute() && view.is_unseen(path);
            let (mut unseen, seen): (Vec<_>, Vec<_>) = paths.into_iter().partition(is_unseen);
            unseen.dedup();
            if unseen.is_empty() {
                env.set(name, value);
                continue;
            }
            // The rest of a list is still of use. An empty entry alone would mean the project.
            if *kind == Kind::Paths && seen.iter().any(|path| !path.as_os_str().is_empty()) {
                let entries: Vec<OsString> =
                    seen.into_iter().map(PathBuf::into_os_string).collect();
                env.set(name, entries.join(":".as_ref()));
            }
            withheld.insert(name.into(), Withheld::Unseen(unseen));
        }
    }
    withheld
}

/// Java's options also hold the host's own proxy, and passwords for it or for a key store.
fn may_hold_secret(text: &str) -> bool {
    let lower_case = text.to_ascii_lowercase();
    may_quote_secret(text)
        || ["passw", "proxyhost", "token="].iter().any(|it| lower_case.contains(it))
        || assignments(text).any(|(name, value)| is_login_name(name) && !is_switch_or_path(value))
}

fn sets_unknown_property(options: &str) -> bool {
    let is_known = |name: &str| {
        name.starts_with('-') || KNOWN_PROPERTIES.split(' ').any(|start| name.starts_with(start))
    };
    assignments(options).any(|(name, value)| !is_known(name) && !is_switch_or_path(value))
}

/// Each `NAME=VALUE` among `options`. A name has lost its `-D` or `-P`.
fn assignments(options: &str) -> impl Iterator<Item = (&str, &str)> {
    options.split_whitespace().filter_map(|option| {
        let (name, value) = option.trim_matches(['"', '\'']).split_once('=')?;
        let property = name.strip_prefix("-D").or(name.strip_prefix("-P"));
        Some((property.unwrap_or(name), value.trim_matches(['"', '\''])))
    })
}

fn is_switch_or_path(value: &str) -> bool {
    ["", "true", "false"].contains(&value)
        || value.parse::<u16>().is_ok()
        || (value.starts_with('/') && value.split('/').all(is_made_of_words))
}

/// The absolute paths in options such as `-I/opt/include` and `-Wl,-rpath,/opt/lib`.
fn paths_among(options: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for piece in options.split([' ', '\t', '=', ',', ':', '"', '\'']) {
        let path = piece.trim_start_matches(|c: char| piece.starts_with('-') && c != '/');
        if path.starts_with('/') && !path.starts_with("//") {
            paths.push(path.into());
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    struct SeesOnlyUsr;

    impl View for SeesOnlyUsr {
        fn is_unseen(&self, path: &Path) -> bool {
            !path.starts_with("/usr")
        }

        fn find_program(&self, name: &str) -> Option<PathBuf> {
            Some(Path::new(if name == "vi" { "/usr/bin" } else { "/snap/bin" }).join(name))
        }
    }

    #[test]
    fn a_property_that_could_be_a_login_keeps_its_variable_outside() {
        for (name, value, comes_along) in [
            ("MAVEN_OPTS", "-Xmx2g -XX:MaxMetaspaceSize=1g -Dfile.encoding=UTF-8 -Da.b=true", true),
            ("MAVEN_OPTS", "-Xmx2g -Dnexus.pass=sesame", false),
            ("MAVEN_ARGS", "-B -Dsonar.login=sesame", false),
            ("GRADLE_OPTS", "-Dorg.gradle.project.anything=sesame", false),
            ("JAVA_OPTS", "-Dmaven.repoPwd=sesame", false),
            ("CFLAGS", "-DVERSION=beta", true),
            ("MAKEFLAGS", "-j2 GH_PAT=sesame", false),
        ] {
            let host_env = Environment::from_iter([(name, value)]);
            let withheld = bring(&host_env, &SeesOnlyUsr, &mut Environment::default());
            assert_eq!(withheld.is_empty(), comes_along, "{value}");
        }
    }

    #[test]
    fn a_variable_comes_along_as_far_as_what_it_names_is_seen() {
        let host_env = Environment::from_iter([
            ("PYTHONPATH", "src:/opt/a:/usr/lib/b"),
            ("LD_LIBRARY_PATH", "/opt/a:"),
            ("CFLAGS", "-O2 -I/usr/include"),
            ("LDFLAGS", "-Wl,-rpath,/opt/lib"),
            ("EDITOR", "vi -n"),
            ("VISUAL", "code --wait"),
            ("JAVA_OPTS", "-Dhttp.proxyPassword=sesame"),
        ]);
        let mut env = Environment::default();
        let withheld = bring(&host_env, &SeesOnlyUsr, &mut env);
        let expected = [
            ("PYTHONPATH", "src:/usr/lib/b"),
            ("CFLAGS", "-O2 -I/usr/include"),
            ("EDITOR", "vi -n"),
        ];
        assert_eq!(env, Environment::from_iter(expected));
        let names: Vec<_> = withheld.keys().collect();
        assert_eq!(names, ["JAVA_OPTS", "LDFLAGS", "LD_LIBRARY_PATH", "PYTHONPATH", "VISUAL"]);
        assert_eq!(withheld["LDFLAGS"], Withheld::Unseen(vec!["/opt/lib".into()]));
    }
}
