//! The pods that operators make, found by their shape.

use serde_json::{Value, json};

use crate::manifests::with_manifests;
use crate::support::Sandbox;

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "spec": spec})
}

fn template(name: &str) -> Value {
    json!({"spec": {"containers": [{"name": name, "image": format!("{name}:1")}]}})
}

/// Each resource, with a JSON pointer to the `resources` of the container that `web` means.
fn resources() -> Vec<(Value, &'static str)> {
    let argo = |kind, spec| object("argoproj.io/v1alpha1", kind, spec);
    let script = json!({"image": "web:1", "command": ["sh"], "source": "echo $$ $(date)"});
    let steps = json!({"steps": [{"name": "get", "image": "get:1"}, {"name": "web", "image": "web:1", "script": "true"}]});
    let job = |name| json!({"name": name, "template": {"spec": {"template": template(name)}}});
    let ray = json!({
        "headGroupSpec": {"template": template("head")},
        "workerGroupSpecs": [{"groupName": "small", "template": template("web")}],
    });
    vec![
        (
            argo(
                "Workflow",
                json!({"templates": [{"name": "a", "container": {"image": "get:1"}}, {"name": "b", "script": script}]}),
            ),
            "/spec/templates/1/script/resources",
        ),
        (
            argo(
                "CronWorkflow",
                json!({"workflowSpec": {"templates": [{"name": "a", "container": {"image": "web:1"}}]}}),
            ),
            "/spec/workflowSpec/templates/0/container/resources",
        ),
        (
            argo("Rollout", json!({"selector": {}, "template": template("web")})),
            "/spec/template/spec/containers/0/resources",
        ),
        (
            object("ray.io/v1", "RayJob", json!({"rayClusterSpec": ray})),
            "/spec/rayClusterSpec/workerGroupSpecs/0/template/spec/containers/0/resources",
        ),
        (
            object(
                "serving.knative.dev/v1",
                "Service",
                json!({"template": {"spec": {"containers": [{"image": "web:1"}]}}}),
            ),
            "/spec/template/spec/containers/0/resources",
        ),
        (
            object(
                "jobset.x-k8s.io/v1alpha2",
                "JobSet",
                json!({"replicatedJobs": [job("lead"), job("web")]}),
            ),
            "/spec/replicatedJobs/1/template/spec/template/spec/containers/0/resources",
        ),
        (
            object(
                "actions.github.com/v1alpha1",
                "AutoscalingRunnerSet",
                json!({"template": template("web")}),
            ),
            "/spec/template/spec/containers/0/resources",
        ),
        (object("tekton.dev/v1", "Task", steps.clone()), "/spec/steps/1/computeResources"),
        (
            object(
                "tekton.dev/v1beta1",
                "Pipeline",
                json!({"tasks": [{"name": "t", "taskSpec": steps}]}),
            ),
            "/spec/tasks/0/taskSpec/steps/1/resources",
        ),
    ]
}

#[test]
fn each_is_edited_in_its_own_spelling_with_or_without_a_rendering() {
    for (resource, pointer) in resources() {
        let (container, key) = pointer.rsplit_once('/').unwrap();
        let mut expected = resource.clone();
        expected.pointer_mut(container).unwrap()[key] =
            json!({"requests": {"ephemeral-storage": "1Gi"}});
        for flags in ["", "--render 'cat {}'"] {
            let edited = with_manifests(&format!("{resource:#}")).mends("m.yaml", flags);
            assert_eq!(serde_json::from_str::<Value>(&edited).unwrap(), expected);
        }
    }
}

#[test]
fn each_becomes_a_workload_whose_names_lead_back_to_its_container() {
    for (resource, pointer) in resources() {
        let sandbox = with_manifests(&format!("{resource:#}"));
        sandbox.run("init --from m.yaml --out w.toml").exits(0);
        sandbox.run("validate w.toml").exits(0);
        let workload: Value = toml::from_str(&sandbox.read("w.toml")).unwrap();
        let mut services = workload["services"].as_object().unwrap().values();
        let web = services.find(|service| service["image"] == "web:1").unwrap();
        sandbox.edit_json("r.json", |result| {
            for key in ["object", "container"] {
                result["services"][0]["policy"][key] = web[key].clone();
            }
        });
        let edited: Value = serde_json::from_str(&sandbox.mends("m.yaml", "")).unwrap();
        assert!(edited.pointer(pointer).is_some(), "{edited}");
    }
}

#[test]
fn a_script_becomes_the_command_and_the_operators_part_is_listed() {
    let sandbox = Sandbox::new();
    let ran =
        sandbox.pipe(&resources()[0].0.to_string(), "init --from - --only Workflow/x:b --out -");
    let ran = ran.exits(0).says("the operator of a Workflow adds");
    let workload: Value = toml::from_str(&ran.stdout).unwrap();
    assert_eq!(
        workload["services"]["main"]["command"],
        json!(["sh", "-c", "echo $$ $(date)", "source"])
    );
}

#[test]
fn a_tekton_step_is_reached_by_a_key_and_is_not_lowered_below_its_template() {
    let step = json!({"name": "build", "image": "web:1"});
    let task = object("tekton.dev/v1", "Task", json!({"steps": [step]}));
    let flags = "--key 'web=.spec.steps[0]'";
    let edited = with_manifests(&task.to_string()).mends("m.yaml", flags);
    assert!(edited.contains("computeResources") && !edited.contains("\"resources"), "{edited}");

    let shared = json!({"computeResources": {"requests": {"ephemeral-storage": "5Gi"}}});
    let task = object("tekton.dev/v1", "Task", json!({"stepTemplate": shared, "steps": [step]}));
    let ran = with_manifests(&task.to_string()).run(&format!("apply r.json --to m.yaml {flags}"));
    ran.exits(0).prints("kept at 5Gi");
}

#[test]
fn resources_are_added_only_to_a_map_that_shows_a_sign_of_them() {
    let spark = |executor| {
        let spec = json!({"image": "web:1", "executor": executor, "driver": {"template": template("driver")}});
        with_manifests(
            &object("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec).to_string(),
        )
    };
    let flags = "--key web=.spec.executor";
    spark(json!({"cores": 2})).refuses(
        "m.yaml",
        flags,
        "no sign that SparkApplication takes `resources`",
    );
    spark(json!({"resources": {}})).mends("m.yaml", flags);
    let lone = object("example.com/v1", "Cache", json!({"server": {"size": 1}}));
    with_manifests(&lone.to_string()).refuses(
        "m.yaml",
        "--key web=.spec.server",
        "no sign that Cache",
    );
}

#[test]
fn a_policy_that_matches_pods_and_a_volumes_resources_are_no_pods() {
    let claim = json!({"image": "web:1", "resources": {"requests": {"storage": "1Gi"}}});
    let policy =
        object("kyverno.io/v1", "ClusterPolicy", json!({"rules": [{"pattern": template("web")}]}));
    let text = format!("{policy}\n---\n{}", object("example.com/v1", "Disk", claim));
    with_manifests(&text).refuses("m.yaml", "", "it has no pod template");
}

#[test]
fn an_argo_template_takes_its_sizes_from_the_defaults() {
    let with_defaults = |resources: Value| {
        let templates = json!([{"name": "a", "container": {"image": "web:1"}}]);
        let spec = json!({"templateDefaults": {"container": {"resources": resources}}, "templates": templates});
        with_manifests(&object("argoproj.io/v1alpha1", "Workflow", spec).to_string())
    };
    let larger = with_defaults(json!({"requests": {"ephemeral-storage": "5Gi"}}));
    larger.run("apply r.json --to m.yaml").exits(0).prints("kept at 5Gi");
    let limited = with_defaults(json!({"limits": {"ephemeral-storage": "100Mi"}}));
    limited.refuses("m.yaml", "", "[limit_too_low]");
}

#[test]
fn a_setting_that_overrides_the_request_is_a_doubt() {
    let small = json!({"requests": {"ephemeral-storage": "10Mi"}});
    let task = json!({"steps": [{"name": "web", "image": "web:1"}]});
    let tekton = |kind, spec| object("tekton.dev/v1", kind, spec);
    let patch = json!({"containers": [{"name": "main", "resources": small}]}).to_string();
    let workflow = json!({"podSpecPatch": patch, "templates": [{"name": "a", "container": {"image": "web:1"}}]});
    let pipeline = json!({
        "taskRunSpecs": [{"pipelineTaskName": "b"}, {"pipelineTaskName": "a", "computeResources": small}],
        "pipelineSpec": {"tasks": [{"name": "a", "taskSpec": task}]},
    });
    let of_whole_task = json!({"computeResources": {"requests": {"cpu": 1}}, "taskSpec": task});
    let of_step =
        json!({"stepSpecs": [{"name": "web", "computeResources": small}], "taskSpec": task});
    let prometheus =
        json!({"image": "web:1", "containers": [{"name": "prometheus", "resources": small}]});
    for (resource, key) in [
        (object("argoproj.io/v1alpha1", "Workflow", workflow), "spec.podSpecPatch"),
        (tekton("TaskRun", of_whole_task), "spec.computeResources"),
        (tekton("TaskRun", of_step), "spec.stepSpecs"),
        (tekton("PipelineRun", pipeline), "spec.taskRunSpecs[1].computeResources"),
        (object("monitoring.coreos.com/v1", "Prometheus", prometheus), "spec.containers[0]"),
    ] {
        let sandbox = with_manifests(&resource.to_string());
        sandbox.run("apply r.json --to m.yaml").exits(2).says(&format!("puts `{key}` in place"));
        let ran = sandbox.run("check r.json --against m.yaml");
        ran.exits(2).says("--accept overridden_request");
    }
}

#[test]
fn a_quota_counts_replicas_as_each_operator_spells_them() {
    let quota = object("v1", "ResourceQuota", json!({"hard": {"ephemeral-storage": "4Gi"}}));
    let web = template("web");
    let ray = json!({"workerGroupSpecs": [{"replicas": 1, "maxReplicas": 5, "template": web}]});
    let mut scaled = web.clone();
    scaled["metadata"] = json!({"annotations": {"autoscaling.knative.dev/min-scale": "5"}});
    let idle =
        object("apps/v1", "Deployment", json!({"replicas": 0, "selector": {}, "template": web}));
    let keda = json!({"scaleTargetRef": {"name": "x"}, "maxReplicaCount": 5});
    let rollout = json!({"workloadRef": {"kind": "Deployment", "name": "x"}, "replicas": 5});
    let runners = json!({"minRunners": 5, "template": web});
    let rollout = object("argoproj.io/v1alpha1", "Rollout", rollout);
    let unbounded_keda = json!({"scaleTargetRef": {"name": "x"}, "minReplicaCount": 1});
    let autoscaler = json!({"scaleTargetRef": {"kind": "Rollout", "name": "x"}, "maxReplicas": 8});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", autoscaler);
    for (objects, replicas) in [
        (vec![object("ray.io/v1", "RayCluster", ray)], 5),
        (vec![object("actions.github.com/v1alpha1", "AutoscalingRunnerSet", runners)], 5),
        (vec![object("serving.knative.dev/v1", "Service", json!({"template": scaled}))], 5),
        (vec![idle.clone(), object("keda.sh/v1alpha1", "ScaledObject", keda)], 5),
        (vec![idle.clone(), object("keda.sh/v1alpha1", "ScaledObject", unbounded_keda)], 100),
        (vec![idle.clone(), rollout.clone()], 5),
        (vec![idle, rollout, autoscaler], 8),
    ] {
        let cause = format!("together come to {replicas}Gi");
        let text: String = objects.iter().map(|object| format!("{object}\n---\n")).collect();
        with_manifests(&format!("{text}{quota}")).refuses("m.yaml", "", &cause);
    }
}

#[test]
fn an_output_artifact_of_argo_is_not_carried() {
    let outputs = json!({"artifacts": [{"name": "model", "path": "/out"}]});
    let templates = json!([{"name": "a", "container": {"image": "web:1"}, "outputs": outputs}]);
    let workflow = object("argoproj.io/v1alpha1", "Workflow", json!({"templates": templates}));
    let ran = with_manifests(&workflow.to_string()).run("init --from m.yaml --out -").exits(0);
    ran.says("output artifact model").prints("output artifact model");
}
