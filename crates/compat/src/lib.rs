//! Which changes to a CRD break whom, and which references it declares badly.
