# What the lab cluster holds besides its node.
apiVersion: v1
kind: List
items:
  - {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: gvisor}, handler: runsc}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: important}, value: 1000}
  - {apiVersion: v1, kind: Namespace, metadata: {name: guest}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: unenforced}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: quota}}
  - apiVersion: v1
    kind: Namespace
    metadata:
      name: restricted
      labels: {pod-security.kubernetes.io/enforce: restricted}
  - apiVersion: v1
    kind: ResourceQuota
    metadata: {name: small, namespace: quota}
    spec:
      hard: {limits.ephemeral-storage: 1Gi}

  # The namespace `demanding` admits only what states its CPU, enough storage, a team and an owner.
  - {apiVersion: v1, kind: Namespace, metadata: {name: demanding}}
  - apiVersion: v1
    kind: ResourceQuota
    metadata: {name: cpu, namespace: demanding}
    spec:
      hard: {requests.cpu: "8", limits.cpu: "8"}
  - apiVersion: v1
    kind: LimitRange
    metadata: {name: storage, namespace: demanding}
    spec:
      limits: [{type: Container, min: {ephemeral-storage: 50Mi}}]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: demanding}
    spec:
      matchConstraints:
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: demanding}}
        resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, secrets]}]
      validations:
        - {expression: "'team' in object.metadata.labels", message: it needs the label team}
        - {expression: "'owner' in object.metadata.annotations", message: it needs the annotation owner}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: demanding}
    spec: {policyName: demanding, validationActions: [Deny]}

  # The namespace `autopilot` sets the first container's limit to its request, as GKE Autopilot is
  # reported to. It also adds a container to a pod with the label `mesh`.
  - {apiVersion: v1, kind: Namespace, metadata: {name: autopilot}}
  - apiVersion: admissionregistration.k8s.io/v1beta1
    kind: MutatingAdmissionPolicy
    metadata: {name: autopilot}
    spec:
      reinvocationPolicy: Never
      matchConstraints:
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: autopilot}}
        resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
      mutations:
        - patchType: JSONPatch
          jsonPatch:
            expression: >-
              [JSONPatch{op: "copy", from: "/spec/containers/0/resources/requests",
                         path: "/spec/containers/0/resources/limits"}]
        - patchType: JSONPatch
          jsonPatch:
            expression: >-
              !("mesh" in object.metadata.labels) ? [] :
              [JSONPatch{op: "add", path: "/spec/containers/-",
                         value: Object.spec.containers{name: "proxy", image: "layersize-test:pause"}}]
  - apiVersion: admissionregistration.k8s.io/v1beta1
    kind: MutatingAdmissionPolicyBinding
    metadata: {name: autopilot}
    spec: {policyName: autopilot}
