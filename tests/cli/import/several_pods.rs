//! How `init --from` connects several pods, and how `--only` chooses among them.

use serde_json::json;

use super::{import, object};
use crate::support::Sandbox;

/// Returns a web server that connects to `address`, a database, and the database's Service.
fn shop(address: &str) -> String {
    let template = |name: &str, keys: &str| {
        format!(
            "template: {{metadata: {{labels: {{app: {name}}}}}, \
             spec: {{containers: [{{name: {name}, image: i, {keys}}}]}}}}"
        )
    };
    let web = template("web", "envFrom: [{configMapRef: {name: settings}}]");
    let database = template("pg", "ports: [{name: admin, containerPort: 8080}]");
    let ports = "[{port: 5432}, {port: 80, targetPort: admin}]";
    [
        object("Deployment", "web", &format!("spec: {{{web}}}")),
        object("ConfigMap", "settings", &format!("data: {{DB: '{address}'}}")),
        object("StatefulSet", "pg", &format!("spec: {{serviceName: db, {database}}}")),
        object("Service", "db", &format!("spec: {{selector: {{app: pg}}, ports: {ports}}}")),
    ]
    .concat()
}

#[test]
fn pods_run_together_under_the_names_of_their_services() {
    let (workload, warnings) = import(&shop("db:5432"), "");
    assert_eq!(warnings, [""; 0]);
    assert_eq!(workload["together"], true);
    let endings = ["", ".default", ".default.svc", ".default.svc.cluster.local"];
    let names = ["db", "pg-0.db"].map(|name| endings.map(|ending| format!("{name}{ending}")));
    assert_eq!(workload["services"]["pg"]["hostnames"], json!(names.concat()));
    assert!(workload["services"]["web"]["hostnames"].is_null());
}

#[test]
fn a_forwarded_port_is_listed_for_the_container_that_uses_it() {
    for address in ["http://db/admin", "db.default.svc:80"] {
        let (workload, _) = import(&shop(address), "");
        let listed = &workload["services"]["web"]["not_carried"];
        assert_eq!(*listed, json!(["Service/db's forwarding of port 80 to 8080"]));
        assert!(workload["services"]["pg"]["not_carried"].is_null());
    }
}

#[test]
fn only_takes_some_pods_and_still_looks_up_the_rest() {
    let (workload, _) = import(&shop("db:5432"), "--only deployment/web");
    assert!(workload["together"].is_null() && workload["services"]["pg"].is_null());
    let web = &workload["services"]["web"];
    assert_eq!(web["env"]["DB"], "db:5432");
    assert_eq!(web["not_carried"], json!(["Service/db, whose pods are not in this workload"]));
    let (both, _) = import(&shop("db"), "--only Deployment/web --only StatefulSet/pg");
    assert_eq!(both["together"], true);
}

#[test]
fn only_refuses_a_name_that_is_not_there() {
    let sandbox = Sandbox::new();
    let ran = sandbox.pipe(&shop("db"), "init --from - --only Deployment/wbe");
    ran.exits(2).says("did you mean `Deployment/web`?");
    let ran = sandbox.pipe("services: {a: {image: i}}", "init --from - --only Pod/a");
    ran.exits(2).says("--only chooses among Kubernetes manifests");
}
