//! The reader, through its public interface. The end-to-end tests compare it with kubectl itself.

mod places;
mod properties;
mod reading;

use marline_manifest::{Document, Fault, parse};

fn documents(text: &str) -> Vec<Document> {
    parse("f", text).complete().unwrap()
}

fn fault(text: &str) -> Fault {
    *parse("f", text).complete().err().expect("the text is refused")
}
