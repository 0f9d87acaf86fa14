//! Catches one request on its way, so that a fault strikes at a chosen point and not after a sleep.

use parking_lot::Mutex;
use tokio::sync::oneshot::{Receiver, Sender, channel};

/// Yields what it has caught. Dropping it disarms it.
pub type Trap<T> = Receiver<T>;

type Trigger<Q> = Box<dyn FnMut(&Q) -> bool + Send>;

/// The traps that are armed for requests of type `Q`, oldest first.
pub(crate) struct Traps<Q: ?Sized, T>(Mutex<Vec<(Trigger<Q>, Sender<T>)>>);

impl<Q: ?Sized, T> Traps<Q, T> {
    pub(crate) fn arm(&self, trigger: impl FnMut(&Q) -> bool + Send + 'static) -> Trap<T> {
        let (sender, trap) = channel();
        self.0.lock().push((Box::new(trigger), sender));
        trap
    }

    /// The way into the first trap that `request` triggers.
    pub(crate) fn spring(&self, request: &Q) -> Option<Sender<T>> {
        let mut traps = self.0.lock();
        traps.retain(|(_, sender)| !sender.is_closed());
        let sprung = traps.iter_mut().position(|(trigger, _)| trigger(request))?;
        Some(traps.remove(sprung).1)
    }
}

impl<Q: ?Sized, T> Default for Traps<Q, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
