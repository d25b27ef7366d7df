# The smallest roles for `du`. Bind the second only in the namespace that its pod goes to.
#
# Whoever may create this pod may create any other there, and so can become root on every node and
# read every Secret that a node holds. Give these only to those who administer the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: layersize-du
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: layersize-du
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete]
  # This serves only a dry run, which tells whether the Job's pod would be admitted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
