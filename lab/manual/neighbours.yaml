# Two more pods on the node: a large one with a request, and a small one with none.
apiVersion: v1
kind: Pod
metadata: { name: search }
spec:
  containers:
    - name: search
      image: debian:12-slim
      command: [sh, -c, "head -c 200M /dev/zero >/tmp/index && exec sleep 86400"]
      resources: { requests: { ephemeral-storage: 512Mi } }
---
apiVersion: v1
kind: Pod
metadata: { name: reports }
spec:
  containers:
    - name: reports
      image: debian:12-slim
      command: [sh, -c, "head -c 20M /dev/zero >/tmp/report && exec sleep 86400"]
