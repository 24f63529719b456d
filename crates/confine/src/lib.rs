//! Run a command in a sandbox, with no helper binary, no hook in `main` and no root.
//!
//! **Invariant:** the command never runs unconfined. If a rule cannot be enforced, or a step of the
//! set-up fails, the caller gets an [`Error`] and nothing is executed.
//!
//! **Never knows:** tokio, or any other crate of this workspace. It is given paths, addresses and a
//! command, and knows nothing of config files, secrets or the proxy.
//!
//! A [`Policy`] says what the command may touch. [`Facts`] records what the host looks like, and
//! [`Plan::new`] turns the two into a [`Plan`] without any I/O. [`Plan::spawn`] applies the plan
//! once and returns a [`Child`]. Any thread of a multi-threaded program may do all of this.
//!
//! ```
//! use confine::{Command, Facts, Plan, Policy};
//! # let needed = [xtask::requirements::USER_NAMESPACES];
//! # if !xtask::skips::can_run("the example in confine's documentation", &needed) {
//! #     return Ok(());
//! # }
//!
//! let work = tempfile::tempdir()?;
//! let mut policy = Policy::new();
//! policy.read_system().temporary("/tmp").write(work.path());
//!
//! let plan = Plan::new(&policy, &Facts::gather(&policy)?)?;
//! let mut command = Command::new("/bin/sh");
//! command.args(["-c", "echo hello > greeting"]).current_dir(work.path());
//!
//! assert!(plan.spawn(command)?.wait()?.success());
//! assert!(work.path().join("greeting").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What a sandbox guarantees
//!
//! With [`Backend::Namespaces`]:
//!
//! - **Files.** It sees only what the policy names, a minimal `/dev` and its own `/proc`.
//! - **Network.** It has only a loopback interface of its own. [`Child::listen_tcp`] and
//!   [`Child::bind_udp`] let the caller serve it.
//! - **Processes.** It sees and signals only its own. All of them end when the command does, when
//!   the [`Child`] is dropped, and when the caller dies, even by `SIGKILL`.
//! - **Privilege.** It has the caller's user id, no capability, and no way to gain one.
//!
//! Either all of that is in place or the command never starts. [`Plan::shortfalls`] names anything
//! that this kernel enforces only in part, and where the other two backends differ.
//!
//! While it runs, [`Child::widen`] adds a grant, and [`Child::join`] starts another process inside.
//!
//! # What the caller must know
//!
//! - Namespaces need unprivileged user namespaces and Linux 5.19, or 5.12 with a [`Shortfall`].
//!   Landlock needs Linux 5.19. Seatbelt is built for macOS, and has not run there.
//! - Landlock starts a thread in the caller, and so do namespaces before Linux 7.1.
//! - The command gets no environment and no descriptor but those that its [`Command`] names. A
//!   descriptor is a grant: pass pipes to a command that you do not trust.
//! - The sandbox's first process is a copy of the caller. Its memory and environment cannot be read
//!   from inside, but its command line can.
//! - A caller that has made itself undumpable cannot map its user id. It should execute a small
//!   program of its own, and call this crate from there.
//!
//! # Reading the source
//!
//! | Module | Its job |
//! |---|---|
//! | `policy`, `command` | What the caller asks for. |
//! | `facts` | What the host looks like. It uses `resolve` and `system`. |
//! | `layout` | What will be at each path inside the sandbox, for any backend. |
//! | `plan` | Joins a layout to a backend, and launches it. |
//! | `process` | The fork, the sandbox's init and the exec. Its header has the whole launch in order. |
//! | `backends` | The confinement itself. Start with `namespaces/launch.rs`. |
//! | `staging` | Where the sandbox's own files go, for the backends that have no mounts. |
//! | `linux` | The seccomp filters and the supervisor thread, which both Linux backends use. |
//! | `child` | The caller's handle to a running sandbox. |
//! | `leftovers` | Lists the processes that have outlived the command. |

mod backends;
mod child;
mod command;
mod error;
mod facts;
mod landlock_abi;
mod layout;
mod leftovers;
#[cfg(target_os = "linux")]
mod linux;
mod plan;
mod policy;
mod process;
mod resolve;
mod shortfall;
mod socket_address;
mod staging;
mod system;

pub use child::Child;
pub use command::{Command, Stdio};
pub use error::{Error, Obstacle};
pub use facts::Facts;
pub use leftovers::Leftover;
pub use plan::{Plan, Sight};
pub use policy::{Backend, Policy};
pub use process::Terminal;
pub use process::event::{Event, JoinId, Recipient};
pub use resolve::{Found, Link, Resolved, resolve};
pub use shortfall::Shortfall;
// It is public so that it can be fuzzed, and is no part of the API.
#[doc(hidden)]
pub use socket_address::SocketAddress;
pub use staging::stages;
pub use system::Survey;
