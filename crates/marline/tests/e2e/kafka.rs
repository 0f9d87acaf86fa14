//! Topics, ACLs and users on a real broker.
