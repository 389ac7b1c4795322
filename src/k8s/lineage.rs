//! The one guess at an owner from a name, for objects that are gone or have not been read. Others have `links`.

/// Each kind that a controller makes, with the kinds that make it. It is named after its maker, with one more part.
const MAKERS: [(&str, &[&str]); 4] = [
    ("Pod", &["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job"]),
    ("ReplicaSet", &["Deployment", "Rollout"]),
    ("ReplicationController", &["DeploymentConfig"]),
    ("Job", &["CronJob"]),
];
/// A generated name is cut to this length, of which the last five characters are random.
const LONGEST_NAME: usize = 63;

/// Whether the object of this kind and name is the owner itself, or seems to have been made by it.
pub fn is_made_by((kind, name): (&str, &str), (owner_kind, owner): (&str, &str)) -> bool {
    match generations(kind, owner_kind) {
        Some(0) => name == owner,
        // A pod of an indexed Job has its index as one more part.
        Some(1) if owner_kind == "Job" && is_indexed_pod(name, owner) => true,
        Some(generations) => has_stem(name, owner, generations),
        None => false,
    }
}

/// The same for a name whose kind is not known.
pub fn is_named_after(name: &str, owner: &str) -> bool {
    (0..=2).any(|generations| has_stem(name, owner, generations))
}

fn generations(kind: &str, owner_kind: &str) -> Option<usize> {
    if kind == owner_kind {
        return Some(0);
    }
    let (_, makers) = MAKERS.iter().find(|(made, _)| *made == kind)?;
    makers.iter().find_map(|maker| Some(generations(maker, owner_kind)? + 1))
}

fn has_stem(name: &str, owner: &str, generations: usize) -> bool {
    let is_cut_short = name.len() == LONGEST_NAME && name.starts_with(owner.get(..LONGEST_NAME - 5).unwrap_or(owner));
    name.rsplitn(generations + 1, '-').nth(generations) == Some(owner) || (generations > 0 && is_cut_short)
}

fn is_indexed_pod(name: &str, job: &str) -> bool {
    has_stem(name, job, 2) && name.rsplit('-').nth(1).is_some_and(|index| index.parse::<u16>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_one_more_part_for_each_generation() {
        let long = "a".repeat(60);
        let cut_short = format!("{}x7k2p", &long[..58]);
        for (object, owner, expected) in [
            (("Pod", "web-7d9f-x7k2p"), ("Deployment", "web"), true),
            (("Pod", "web-api-7d9f-x7k2p"), ("Deployment", "web"), false),
            (("Pod", "web-0"), ("Deployment", "web"), false),
            (("Pod", "web-0"), ("StatefulSet", "web"), true),
            (("Pod", "web-0"), ("Service", "web"), false),
            (("Pod", "sort-3-x7k2p"), ("Job", "sort"), true),
            (("Pod", "sort-29001234-x7k2p"), ("Job", "sort"), false),
            (("Pod", "sort-29001234-x7k2p"), ("CronJob", "sort"), true),
            (("ReplicaSet", "web-7d9f"), ("Rollout", "web"), true),
            (("Job", "web-1"), ("Job", "web"), false),
            (("Pod", &cut_short), ("Deployment", &long), true),
        ] {
            assert_eq!(is_made_by(object, owner), expected, "{object:?} of {owner:?}");
        }
    }
}
