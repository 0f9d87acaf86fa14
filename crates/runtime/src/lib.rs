//! Watches, queues, Secret reads, writes, events, leadership and metrics.
