//! Previews of upgrades whose real outcome has been recorded.

use super::cases::{Case, FEATURES, check_all, kept_cases, outcome};
use super::*;

#[test]
fn every_feature_is_in_a_kept_case() {
    let kept = kept_cases();
    for (feature, _) in FEATURES {
        assert!(kept.keys().any(|name| name.split(' ').any(|own| own == *feature)), "{feature}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn previews_foretell_what_the_controller_did() {
    let kept = kept_cases();
    check_all(&Vec::from_iter(kept.keys().cloned()), |name| {
        let case = Case::new(name);
        let helm = if case.is_client_side { Helm::V3 } else { Helm::V4 };
        let stage = Stage::with_values("kept", helm, &Chart::app(), Case::first_values());
        stage.publish("2.0.0", case.stage(&stage.ns));
        let report = stage.run("preview web -o json --show-secrets").json();
        (outcome(&stage.ns, &report) != kept[name])
            .then(|| format!("{name}: expected {}, and got {report}", kept[name]))
    });
}
