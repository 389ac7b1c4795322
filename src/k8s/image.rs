//! The parts of an image reference that people read.

/// An image without its registry, its folders and its digest.
pub struct ImageName<'a> {
    pub name: &'a str,
    pub tag: Option<&'a str>,
}

impl<'a> ImageName<'a> {
    pub fn of(image: &'a str) -> Self {
        let without_digest = image.split('@').next().unwrap_or_default();
        // A registry's port also follows a colon.
        let last = without_digest.rsplit('/').next().unwrap_or_default();
        match last.split_once(':') {
            Some((name, tag)) => Self { name, tag: Some(tag) },
            None => Self { name: last, tag: None },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_and_a_digest_are_no_tag() {
        for (image, tag) in [
            ("registry:5000/shop/web:4.2@sha256:abc", Some("4.2")),
            ("registry:5000/web", None),
            ("web@sha256:abc", None),
        ] {
            let read = ImageName::of(image);
            assert_eq!((read.name, read.tag), ("web", tag));
        }
    }
}
