use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Caller;

/// The valid tokens, by digest: a lookup's timing then says nothing about a token.
#[derive(Clone, Default)]
pub struct Tokens(Arc<RwLock<HashMap<String, Caller>>>);

impl Tokens {
    pub fn grant(&self, digest: String, caller: Caller) {
        self.0.write().insert(digest, caller);
    }

    pub fn revoke(&self, digest: &str) {
        if let Some(Caller::Client { revoked, .. }) = self.0.write().remove(digest) {
            revoked.cancel();
        }
    }

    pub fn caller(&self, token: &str) -> Option<Caller> {
        self.0.read().get(&digest(token)).cloned()
    }
}

pub fn new_token() -> String {
    format!("hmp_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

/// SHA-256, in hexadecimal.
pub fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
