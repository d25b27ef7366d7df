//! Rendering with no flag, by the chart or the kustomization near the file.

use super::with_charts;
use crate::support::Sandbox;

const TEMPLATE: &str = "apiVersion: v1
kind: Pod
metadata: {name: {{ .Release.Name }}}
spec: {containers: [{name: web, image: 'web:1', resources: {{ toJson .Values.resources }} }]}";
const OVERRIDES: &str = "resources:\n  requests:\n    memory: 64Mi\n";

fn with_defaults(resources: &str) -> Sandbox {
    let sandbox = Sandbox::with_web_result();
    sandbox.write("my chart/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    sandbox.write("my chart/values.yaml", format!("resources: {resources}"));
    sandbox.write("my chart/templates/p.yaml", TEMPLATE);
    sandbox.write("my chart/env/a,b.yaml", OVERRIDES);
    sandbox.write("away.yaml", OVERRIDES);
    sandbox
}

#[test]
#[ignore = "needs helm"]
fn a_charts_limit_is_in_the_way_until_it_may_be_raised() {
    let defaults = "{requests: {ephemeral-storage: 50Mi}, limits: {ephemeral-storage: 128Mi}}";
    let sandbox = with_defaults(defaults);
    let apply = "apply r.json --to 'my chart/env/a,b.yaml'";
    sandbox.run(apply).exits(2).raises("limit_too_low");
    assert_eq!(sandbox.read("my chart/env/a,b.yaml"), OVERRIDES);
    sandbox.run(&format!("{apply} --raise-limits")).exits(0);
    assert_eq!(sandbox.read("my chart/env/a,b.yaml").matches("ephemeral-storage: 1Gi").count(), 2);
    sandbox.run("check r.json --against 'my chart/env/a,b.yaml'").exits(0);
}

#[test]
#[ignore = "needs helm"]
fn a_charts_larger_default_stays() {
    let sandbox = with_defaults("{requests: {ephemeral-storage: 8Gi}}");
    sandbox.run("apply r.json --to 'my chart/env/a,b.yaml'").exits(0);
    assert_eq!(sandbox.read("my chart/env/a,b.yaml"), OVERRIDES);
}

#[test]
#[ignore = "needs helm"]
fn values_away_from_their_chart_take_chart_and_release() {
    let sandbox = with_defaults("{}");
    sandbox.refuses("away.yaml", "", "[unrendered]");
    sandbox.refuses("away.yaml", "--chart no/chart", "Helm cannot pull no/chart");
    let flags = "--chart 'my chart' --release shop";
    sandbox
        .run(&format!("report r.json --against away.yaml {flags} --format pull-request"))
        .prints("helm template shop 'my chart' -f away.yaml");
    sandbox.mends("away.yaml", &format!("{flags} --key web=Pod/shop/web"));
}

#[test]
#[ignore = "needs kustomize"]
fn a_patch_is_rendered_by_the_kustomization_that_names_it() {
    let (patch, base) = ("kustomize/prod/patches/web.yaml", "kustomize/base/deployment.yaml");
    with_charts().mends(patch, "");
    let sandbox = with_charts();
    sandbox.write(base, sandbox.read(base).replace("requests", "limits"));
    sandbox.refuses(patch, "", "[limit_too_low]");
    sandbox.write("kustomize/prod/unnamed.yaml", sandbox.read(patch));
    sandbox.refuses("kustomize/prod/unnamed.yaml", "", "[unrendered]");
}
