//! Change a Secret, and everything that depends on it follows.
fn main() {}
