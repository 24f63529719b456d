//! How a forked process describes a failure, without allocating.

use rustix::io::Errno;

use crate::Error;

/// Which step failed inside the sandbox, and how.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) step: LaunchStep,
    /// Which item failed, if the step works through a list.
    pub(crate) index: usize,
    pub(crate) errno: Errno,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::step(failure.step.description())(failure.errno)
    }
}

/// Defines [`LaunchStep`] from one table, so that no step can be left out of its list.
macro_rules! launch_steps {
    ($($name:ident => $description:literal,)*) => {
        /// A step of a launch that can fail.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum LaunchStep { $($name,)* }

        impl LaunchStep {
            /// Every step, at the index of its discriminant.
            pub(super) const ALL: &[Self] = &[$(Self::$name,)*];

            /// Completes the sentence "could not ...".
            pub(crate) fn description(self) -> &'static str {
                match self { $(Self::$name => $description,)* }
            }
        }
    };
}

launch_steps! {
    Namespaces => "create namespaces",
    Descriptors => "close inherited descriptors",
    Identity => "map the user id",
    Loopback => "set up the loopback interface",
    Root => "create a new root",
    Mount => "mount",
    Proc => "mount /proc",
    Pivot => "enter the new root",
    Streams => "set up the standard streams",
    Privileges => "drop privileges",
    Directory => "enter the working directory",
    Landlock => "enforce the Landlock rules",
    Seccomp => "install the system call filter",
    Children => "list a process's children in /proc",
    Init => "run the sandbox's init",
    Exec => "execute the command",
}

impl LaunchStep {
    /// Wraps an errno from this step, for `map_err`.
    pub(crate) fn failed(self) -> impl Fn(Errno) -> Failure {
        self.failed_at(0)
    }

    /// Like [`failed`](Self::failed), for the item of this step's list at `index`.
    pub(crate) fn failed_at(self, index: usize) -> impl Fn(Errno) -> Failure {
        move |errno| Failure { step: self, index, errno }
    }
}
