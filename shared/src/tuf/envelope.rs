//! A signed document, before anyone has said that it is to be trusted.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{PublicKey, SecretKey};
use crate::{Digest, Rejection, json};

/// JSON text that keeps its exact bytes inside other JSON, so that hashes of it still hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Document(Arc<RawValue>);

/// What is signed, and the signatures over its canonical form.
#[derive(Clone, Debug)]
pub struct Envelope {
    name: &'static str,
    parts: Parts,
    canonical: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Parts {
    signatures: Vec<Signature>,
    signed: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Signature {
    keyid: String,
    sig: String,
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, Rejection> {
        serde_json::from_slice(bytes).map_err(Rejection::malformed("document"))
    }

    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self)
    }
}

impl AsRef<[u8]> for Document {
    fn as_ref(&self) -> &[u8] {
        self.as_str().as_bytes()
    }
}

impl Envelope {
    /// Reads a document whose `_type` must be `name`, so that no role's can pass for another's.
    pub fn parse(name: &'static str, bytes: impl AsRef<[u8]>) -> Result<Self, Rejection> {
        let parts: Parts =
            json::from_stranger(bytes.as_ref()).map_err(Rejection::malformed(name))?;
        if parts.signed.get("_type").and_then(Value::as_str) != Some(name) {
            return Err(Rejection::malformed(name)("it is of another type"));
        }
        let mut ids = BTreeSet::new();
        if !parts.signatures.iter().all(|s| ids.insert(&s.keyid)) {
            return Err(Rejection::malformed(name)("one key signs it twice"));
        }
        Self::of_parts(name, parts)
    }

    /// Starts a document of the type `name`, with no signature yet.
    pub fn new(name: &'static str, content: &impl Serialize) -> Result<Self, Rejection> {
        let mut signed = serde_json::to_value(content).map_err(Rejection::malformed(name))?;
        if let Some(fields) = signed.as_object_mut() {
            fields.insert("_type".into(), name.into());
        }
        let signatures = Vec::new();
        Self::of_parts(name, Parts { signatures, signed })
    }

    fn of_parts(name: &'static str, parts: Parts) -> Result<Self, Rejection> {
        let mut canonical = String::new();
        write_canonical(&parts.signed, &mut canonical).map_err(Rejection::malformed(name))?;
        Ok(Self {
            name,
            parts,
            canonical,
        })
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The bytes that a key signs.
    pub fn canonical(&self) -> &[u8] {
        self.canonical.as_bytes()
    }

    /// Names the signed part, whoever has signed it so far.
    pub fn digest(&self) -> Digest {
        Digest::of(self.canonical())
    }

    /// The signed part, which says nothing of whether its signatures hold.
    pub fn content<T: DeserializeOwned>(&self) -> Result<T, Rejection> {
        T::deserialize(&self.parts.signed).map_err(Rejection::malformed(self.name))
    }

    /// Likewise, for a record of ours, whose format is looked at first.
    pub(crate) fn record<T: DeserializeOwned>(&self) -> Result<T, Rejection> {
        json::versioned(self.name, &self.parts.signed)
    }

    pub fn is_signed_by(&self, id: &str, key: &PublicKey) -> bool {
        self.signature_by(id, key).is_some()
    }

    /// The signature under `id`, if `key` made it.
    pub fn signature_by(&self, id: &str, key: &PublicKey) -> Option<Vec<u8>> {
        let signature = self.parts.signatures.iter().find(|s| s.keyid == id)?;
        let bytes = super::from_hex(&signature.sig)?;
        key.verifies(self.canonical(), &bytes).then_some(bytes)
    }

    pub fn signed_with(mut self, key: &SecretKey) -> Self {
        self.add_signature(key.public(), &key.sign(self.canonical()));
        self
    }

    /// Adds a signature that was made elsewhere, in place of any earlier one by that key.
    pub fn add_signature(&mut self, key: &PublicKey, signature: &[u8]) {
        let (keyid, sig) = (key.id(), const_hex::encode(signature));
        self.parts.signatures.retain(|other| other.keyid != keyid);
        self.parts.signatures.push(Signature { keyid, sig });
    }

    pub fn to_document(&self) -> Document {
        Document(json::to_raw(&self.parts).into())
    }
}

/// OLPC canonical JSON as python-tuf writes it. The `olpc-cjson` crate also normalises Unicode,
/// which python-tuf does not, so a message typed on a Mac would verify for only one of the two.
fn write_canonical(value: &Value, out: &mut String) -> Result<(), &'static str> {
    match value {
        Value::Number(number) if number.is_f64() => return Err("it holds a fraction"),
        Value::Null | Value::Bool(_) | Value::Number(_) => out.push_str(&value.to_string()),
        Value::String(text) => write_string(text, out),
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write_canonical(item, out)?;
            }
            out.push(']');
        }
        Value::Object(fields) => {
            // Any crate in the build can turn on serde_json's `preserve_order`.
            let mut fields = Vec::from_iter(fields);
            fields.sort_unstable_by_key(|&(name, _)| name);
            out.push('{');
            for (index, (name, field)) in fields.into_iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write_string(name, out);
                out.push(':');
                write_canonical(field, out)?;
            }
            out.push('}');
        }
    }
    Ok(())
}

fn write_string(text: &str, out: &mut String) {
    out.push('"');
    if text.bytes().any(|byte| matches!(byte, b'"' | b'\\')) {
        out.push_str(&text.replace('\\', r"\\").replace('"', r#"\""#));
    } else {
        out.push_str(text);
    }
    out.push('"');
}
