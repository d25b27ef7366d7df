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
