# All that `layersize --on kubernetes` needs, in the namespace where it runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: layersize
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # An exec over a WebSocket is a `get`, and newer clusters ask for `create` too.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Only for a service with `env`, or with a secret in an entrypoint's `args`. None is ever read.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
  # Only for a pod with no `network`.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list, delete]
