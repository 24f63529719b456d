//! Checks a signature by an SSH host key. Pure.

use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, ED25519, EcdsaVerificationAlgorithm,
    RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_2048_8192_SHA512, RsaParameters, RsaPublicKeyComponents,
    UnparsedPublicKey,
};

use crate::wire::Reader;

/// The size in bytes of each of a signature's two numbers, for each curve.
const P256_SCALAR_SIZE: usize = 32;
const P384_SCALAR_SIZE: usize = 48;

/// Why a signature was not accepted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SignatureError {
    /// The key or the signature is cut short, or has a number that is too long.
    Malformed,
    /// The algorithm is not one that is accepted, or is not the key's.
    UnsupportedAlgorithm,
    /// The key did not make this signature of this message.
    Mismatch,
}

/// Checks that `key` made `signature` of `message`. The key and the signature are in SSH's
/// encoding, in which each starts with the name of its algorithm.
pub fn verify(key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), SignatureError> {
    use SignatureError::Malformed;

    let mut key = Reader(key);
    let key_type = key.string().ok_or(Malformed)?;
    let mut signature = Reader(signature);
    let algorithm = signature.string().ok_or(Malformed)?;
    let signed = SignedMessage { message, signature: signature.string().ok_or(Malformed)? };

    match (key_type, algorithm) {
        (b"ssh-ed25519", b"ssh-ed25519") => signed.verify_ed25519(key),
        (b"ecdsa-sha2-nistp256", b"ecdsa-sha2-nistp256") => {
            signed.verify_ecdsa(key, &ECDSA_P256_SHA256_FIXED, P256_SCALAR_SIZE)
        }
        (b"ecdsa-sha2-nistp384", b"ecdsa-sha2-nistp384") => {
            signed.verify_ecdsa(key, &ECDSA_P384_SHA384_FIXED, P384_SCALAR_SIZE)
        }
        (b"ssh-rsa", b"rsa-sha2-256") => signed.verify_rsa(key, &RSA_PKCS1_2048_8192_SHA256),
        (b"ssh-rsa", b"rsa-sha2-512") => signed.verify_rsa(key, &RSA_PKCS1_2048_8192_SHA512),
        _ => Err(SignatureError::UnsupportedAlgorithm),
    }
}

/// A message and its bare signature. Each method takes what follows the name of the key's type.
struct SignedMessage<'a> {
    message: &'a [u8],
    signature: &'a [u8],
}

impl SignedMessage<'_> {
    /// RFC 8709.
    fn verify_ed25519(&self, mut key: Reader<'_>) -> Result<(), SignatureError> {
        let point = key.string().ok_or(SignatureError::Malformed)?;
        let key = UnparsedPublicKey::new(&ED25519, point);
        key.verify(self.message, self.signature).map_err(|_| SignatureError::Mismatch)
    }

    /// RFC 5656, section 3.1.
    fn verify_ecdsa(
        &self,
        mut key: Reader<'_>,
        algorithm: &'static EcdsaVerificationAlgorithm,
        scalar_size: usize,
    ) -> Result<(), SignatureError> {
        let _curve_name = key.string().ok_or(SignatureError::Malformed)?;
        let point = key.string().ok_or(SignatureError::Malformed)?;

        // SSH writes `r` and `s` with no leading zeros, and `ring` wants each at its full size.
        let mut numbers = Reader(self.signature);
        let r = read_padded(&mut numbers, scalar_size).ok_or(SignatureError::Malformed)?;
        let s = read_padded(&mut numbers, scalar_size).ok_or(SignatureError::Malformed)?;

        let key = UnparsedPublicKey::new(algorithm, point);
        key.verify(self.message, &[r, s].concat()).map_err(|_| SignatureError::Mismatch)
    }

    /// RFC 8332.
    fn verify_rsa(
        &self,
        mut key: Reader<'_>,
        parameters: &RsaParameters,
    ) -> Result<(), SignatureError> {
        let exponent = key.mpint().ok_or(SignatureError::Malformed)?;
        let modulus = key.mpint().ok_or(SignatureError::Malformed)?;
        let key = RsaPublicKeyComponents { n: modulus, e: exponent };
        key.verify(parameters, self.message, self.signature).map_err(|_| SignatureError::Mismatch)
    }
}

/// Reads a number, and pads it with leading zeros to `size` bytes.
fn read_padded(reader: &mut Reader<'_>, size: usize) -> Option<Vec<u8>> {
    let number = reader.mpint()?;
    let mut padded = vec![0; size.checked_sub(number.len())?];
    padded.extend(number);
    Some(padded)
}
