//! ReferenceRule: another controller's kind, brought into the graph.
