//! The ways to name a queue, topic or subscription.

use tercet_model::{Entity, EntityPath, Result};

/// Names an entity: `"jobs"` a queue or topic, and `("news", "sport")` a subscription.
pub trait Address: Send + Sync {
    /// Checks the names.
    fn to_path(&self) -> Result<EntityPath>;
}

impl Address for str {
    fn to_path(&self) -> Result<EntityPath> {
        EntityPath::parse(self, None)
    }
}

impl Address for String {
    fn to_path(&self) -> Result<EntityPath> {
        self.as_str().to_path()
    }
}

impl Address for (&str, &str) {
    fn to_path(&self) -> Result<EntityPath> {
        EntityPath::parse(self.0, Some(self.1))
    }
}

impl Address for EntityPath {
    fn to_path(&self) -> Result<EntityPath> {
        Ok(self.clone())
    }
}

impl Address for Entity {
    fn to_path(&self) -> Result<EntityPath> {
        self.path.to_path()
    }
}

impl<T: Address + ?Sized> Address for &T {
    fn to_path(&self) -> Result<EntityPath> {
        T::to_path(self)
    }
}
