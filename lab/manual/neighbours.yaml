# Two more pods on the node: a large one with a request, and a small one with none.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: search }
spec:
  selector:
    matchLabels: { app: search }
  template:
    metadata:
      labels: { app: search }
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: search
          image: debian:12-slim
          command: [sh, -c, "head -c 200M /dev/zero >/tmp/search && exec sleep 86400"]
          resources:
            requests:
              ephemeral-storage: 512Mi
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: reports }
spec:
  selector:
    matchLabels: { app: reports }
  template:
    metadata:
      labels: { app: reports }
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: reports
          image: debian:12-slim
          command: [sh, -c, "head -c 20M /dev/zero >/tmp/reports && exec sleep 86400"]
