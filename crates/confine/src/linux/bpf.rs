//! Compiles tables of system calls, each with a verdict, into a seccomp filter.

use std::collections::BTreeMap;
use std::ffi::c_long;
use std::io;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use crate::Error;

/// What a filter does with a call that matches.
#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    /// The call fails with this errno.
    Fail(i32),
    /// The call returns 0, and does nothing.
    Ignore,
    /// The call waits for the supervisor.
    Supervise,
}

impl Verdict {
    /// The value that a filter returns to the kernel.
    pub(super) fn return_value(self) -> u32 {
        match self {
            Self::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno.cast_unsigned(),
            Self::Ignore => libc::SECCOMP_RET_ERRNO,
            Self::Supervise => libc::SECCOMP_RET_USER_NOTIF,
        }
    }
}

/// Matches a system call, if its arguments meet every condition. Arguments are counted from 0.
///
/// Only the low 32 bits of an argument are compared, because the kernel ignores the rest.
pub(crate) struct Pattern {
    syscall: c_long,
    conditions: Vec<Condition>,
}

struct Condition {
    argument: u8,
    comparison: SeccompCmpOp,
    value: i32,
}

impl Pattern {
    /// Matches this call, whatever its arguments.
    pub(crate) fn call(syscall: c_long) -> Self {
        Self { syscall, conditions: Vec::new() }
    }

    /// One pattern for each of these calls, whatever their arguments.
    pub(crate) fn calls(syscalls: &[c_long]) -> Vec<Self> {
        syscalls.iter().copied().map(Self::call).collect()
    }

    pub(crate) fn arg_is(self, argument: u8, value: i32) -> Self {
        self.with(Condition { argument, comparison: SeccompCmpOp::Eq, value })
    }

    pub(crate) fn arg_is_not(self, argument: u8, value: i32) -> Self {
        self.with(Condition { argument, comparison: SeccompCmpOp::Ne, value })
    }

    /// Requires that the argument has every bit of `flag` set.
    pub(crate) fn arg_has(self, argument: u8, flag: i32) -> Self {
        self.masked_arg_is(argument, flag.cast_unsigned(), flag)
    }

    /// Requires that `argument & mask == value`.
    pub(crate) fn masked_arg_is(self, argument: u8, mask: u32, value: i32) -> Self {
        self.with(Condition { argument, comparison: SeccompCmpOp::MaskedEq(mask.into()), value })
    }

    fn with(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }
}

/// Adds a table to the end of `program`. It judges only the calls that the program has allowed so
/// far, so the first table that matches a call decides.
pub(crate) fn append_table(
    program: &mut BpfProgram,
    patterns: Vec<Pattern>,
    verdict: Verdict,
) -> Result<(), Error> {
    let table = compile_table(patterns, verdict)
        .map_err(io::Error::other)
        .map_err(Error::step("compile the filter"))?;

    // Each instruction that allows a call becomes a jump to the new table.
    let length = program.len();
    for (index, instruction) in program.iter_mut().enumerate() {
        if returns(instruction, libc::SECCOMP_RET_ALLOW) {
            instruction.code = (libc::BPF_JMP | libc::BPF_JA) as u16;
            instruction.k = (length - index - 1) as u32;
        }
    }
    program.extend(table);
    Ok(())
}

/// A filter that gives `verdict` to the calls that match any pattern, and allows the others. A call
/// of any other architecture than ours kills the process.
fn compile_table(patterns: Vec<Pattern>, verdict: Verdict) -> Result<BpfProgram, BackendError> {
    let mut rules = BTreeMap::<c_long, Vec<SeccompRule>>::new();
    for pattern in patterns {
        let mut conditions = Vec::new();
        for Condition { argument, comparison, value } in pattern.conditions {
            let value = value.cast_unsigned().into();
            let length = SeccompCmpArgLen::Dword;
            conditions.push(SeccompCondition::new(argument, length, comparison, value)?);
        }
        // To seccompiler, a call that is listed with no rule always matches.
        let rules_of_call = rules.entry(pattern.syscall).or_default();
        if !conditions.is_empty() {
            rules_of_call.push(SeccompRule::new(conditions)?);
        }
    }

    // seccompiler cannot express every verdict, so `Trap` stands in and is replaced afterwards.
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Trap, architecture)?;
    let mut program: BpfProgram = filter.try_into()?;
    for instruction in &mut program {
        if returns(instruction, libc::SECCOMP_RET_TRAP) {
            instruction.k = verdict.return_value();
        }
    }
    Ok(program)
}

fn returns(instruction: &sock_filter, value: u32) -> bool {
    u32::from(instruction.code) == libc::BPF_RET | libc::BPF_K && instruction.k == value
}
