//! Which of a release's images is the one that people mean by its version.

use crate::helm::{ChartRef, Summary};
use crate::k8s::ImageName;

/// `by_workload` has each workload's name, with the images of its containers in their order. A release without
/// workloads is judged by the other images of its `revision`, such as a CronJob's.
pub fn main_image<'a>(
    by_workload: &[(&str, Vec<&'a String>)],
    release: &str,
    chart: Option<&ChartRef>,
    revision: Option<&'a Summary>,
) -> Option<&'a String> {
    let (chart_name, app_version) = chart.map_or(("", ""), |chart| (&*chart.name, &*chart.app_version));
    let listed = revision.map_or(&[][..], |revision| &revision.images);
    let running = by_workload.iter().flat_map(|(workload, images)| images.iter().map(move |image| (*workload, *image)));
    let others = listed.iter().map(|listed| ("", &listed.image)).filter(|_| by_workload.is_empty());
    // Of equals the first wins, and a pod's own container usually comes before its sidecars.
    let best = running.chain(others).min_by_key(|(workload, image)| {
        let ImageName { name, tag } = ImageName::of(image);
        let is_namesake = name == release || name == chart_name;
        let has_app_version = tag.is_some_and(|tag| tag.trim_start_matches('v') == app_version.trim_start_matches('v'));
        let is_chosen = listed.iter().any(|listed| listed.is_chosen && ImageName::of(&listed.image).name == name);
        // Charts name a helper by adding to the name of the main workload.
        (!is_namesake, !has_app_version, !is_chosen, workload.len(), !workload.contains(name))
    });
    best.map(|(_, image)| image)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::helm::testing::{RecordBuilder, deployment};

    #[test]
    fn it_is_the_namesake_or_has_the_app_version_or_leads_the_main_workload() {
        let chart = ChartRef { name: "generic".into(), version: "1.0.0".into(), app_version: "v0.7".into() };
        for (workloads, expected) in [
            (vec![("web", vec!["mesh/proxy:1.2", "shop/web:4.2"])], "shop/web:4.2"),
            (vec![("a", vec!["exporter:9"]), ("operator", vec!["operator:0.7"])], "operator:0.7"),
            (vec![("web-cache", vec!["redis:7"]), ("web", vec!["api:3", "proxy:1"])], "api:3"),
            (vec![("web-orders", vec!["proxy:1", "orders:3"])], "orders:3"),
        ] {
            let owned =
                Vec::from_iter(workloads.iter().map(|(_, it)| Vec::from_iter(it.iter().map(|it| it.to_string()))));
            let by_workload =
                Vec::from_iter(workloads.iter().zip(&owned).map(|((name, _), it)| (*name, it.iter().collect())));
            assert_eq!(main_image(&by_workload, "web", Some(&chart), None).unwrap(), expected);
        }
    }

    #[test]
    fn an_image_whose_tag_the_values_give_comes_before_one_that_the_chart_fixes() {
        let images = ["envoy:1.30", "worker:2.1"].map(String::from);
        for tag in [json!("2.1"), json!(2.1), json!("worker:2.1"), json!("2.1@sha256:abc")] {
            let objects = images.iter().map(|image| deployment(image)).collect();
            let revision = RecordBuilder::new(1).objects(objects).with("config.tag", tag).summary();
            for by_workload in [vec![("main", images.iter().collect())], vec![]] {
                assert_eq!(main_image(&by_workload, "web", None, Some(&revision)).unwrap(), "worker:2.1");
            }
        }
    }
}
