//! Labels all that one run creates and waits for each creation to end, so that an interrupt leaves
//! nothing behind.

use std::collections::HashMap;

use tokio_util::task::TaskTracker;

use super::owner::Owner;

pub struct Claim {
    /// The run's random id, which goes into the labels and names of what it creates.
    pub id: String,
    pub owner: Owner,
    creating: TaskTracker,
}

impl Claim {
    pub fn for_a_new_run() -> Self {
        let id = format!("{:012x}", fastrand::u64(..1 << 48));
        Self { id, owner: Owner::this_process(), creating: TaskTracker::new() }
    }

    pub fn labels(&self, keep: bool) -> HashMap<String, String> {
        self.owner.labels(&self.id, keep)
    }

    /// Runs a call that creates something, and lets it finish even if the caller is dropped.
    pub async fn shielded<T: Send + 'static>(
        &self,
        creation: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let outcome = self.creating.spawn(creation).await;
        outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    /// Waits for every creation that is under way. After that, a search by label finds all that the
    /// run has made.
    pub async fn wait_for_creations(&self) {
        self.creating.close();
        self.creating.wait().await;
    }
}
