# The smallest roles for the commands that look at running pods. docs/production.md explains them.
#
# For `evictions`, and for the part of `top` that needs no kubelet.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: layersize-view
rules:
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  # `observe --for` reads these to find a pod's Deployment or CronJob, and the custom resource above that.
  - apiGroups: [apps]
    resources: [replicasets, deployments, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list]
  # `observe` keeps these, so that `apply` writes nothing that the cluster would refuse.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas, nodes]
    verbs: [list]
  # `top` reads nodes too, and these to tell which claims are on a node's own disk.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
---
# For `top` and `observe --for`, beside the role above. This is a powerful right: it also lets its
# holder run commands in any container of any node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: layersize-kubelets
rules:
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
