//! A short name for a cluster, because a cloud provider's context name is mostly the same in all of them.

use crate::session::ClusterId;

/// The last part of its name, and then any parts that tell it from others with the same last part.
pub fn cluster_label(cluster: &ClusterId, all: &[ClusterId]) -> String {
    let own = parts(cluster.name());
    let others = all.iter().filter(|other| *other != cluster).map(|other| parts(other.name()));
    let namesakes = Vec::from_iter(others.filter(|other| other.first() == own.first()));
    if namesakes.iter().any(|other| other.len() != own.len() || *other == own) {
        return cluster.name().into();
    }
    let tells = |index: usize| index == 0 || namesakes.iter().any(|other| other.get(index) != own.get(index));
    Vec::from_iter(own.iter().enumerate().filter(|(index, _)| tells(*index)).map(|(_, part)| *part)).join("@")
}

/// The last comes first.
fn parts(context: &str) -> Vec<&str> {
    let separators: &[char] = if context.starts_with("gke_") { &['_'] } else { &['/', ':'] };
    context.rsplit(separators).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_only_what_tells_the_clusters_apart() {
        let contexts = [
            ("arn:aws:eks:us-east-1:123:cluster/prod", "prod@us-east-1"),
            ("arn:aws:eks:eu-west-1:123:cluster/prod", "prod@eu-west-1"),
            ("arn:aws:eks:eu-west-1:123:cluster/dev", "dev"),
            ("gke_shop_europe-west1_main", "main@shop"),
            ("gke_blog_europe-west1_main", "main@blog"),
            ("edge", "edge"),
            ("old/edge", "old/edge"),
        ];
        let all = contexts.map(|(name, _)| ClusterId::among_several(name));
        assert_eq!(all.each_ref().map(|cluster| cluster_label(cluster, &all)), contexts.map(|(_, label)| label));
    }
}
