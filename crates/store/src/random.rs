//! Bytes and names that nobody can guess.

use records::Refusal;

/// A random name of sixteen hex digits.
pub fn random_name() -> Result<String, Refusal> {
    let bytes = random_bytes()?;
    Ok(format!("{:016x}", u64::from_le_bytes(bytes)))
}

/// Bytes from the system's random number generator.
pub fn random_bytes<const N: usize>() -> Result<[u8; N], Refusal> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(Refusal::io("draw random bytes"))?;
    Ok(bytes)
}
