# Pods that write outside any step. The conformance suite gives them to the cluster as they are, and
# to layersize by `init --from`.
apiVersion: v1
kind: Pod
metadata: {name: slow-start}
spec:
  containers:
    - name: slow-start
      image: layersize-test:conformance
      command: [sh, -c, "sleep 25; head -c 60M /dev/zero >/tmp/model; touch /tmp/loaded; exec sleep 9999"]
      startupProbe: {exec: {command: [ls, /tmp/loaded]}, periodSeconds: 2, failureThreshold: 60}
---
apiVersion: v1
kind: Pod
metadata: {name: hook}
spec:
  containers:
    - name: hook
      image: layersize-test:conformance
      command: [sleep, "9999"]
      lifecycle:
        postStart: {exec: {command: [sh, -c, "head -c 40M /dev/zero >/root/notebooks"]}}
---
apiVersion: v1
kind: Pod
metadata: {name: probes}
spec:
  containers:
    - name: probes
      image: layersize-test:conformance
      command: [sleep, "9999"]
      # Each of its first ten runs leaves a file, so that both sides come to the same end.
      livenessProbe:
        periodSeconds: 2
        timeoutSeconds: 10
        exec:
          command: [sh, -c, "for n in $(seq 10); do [ -e /tmp/$n ] || exec head -c 2M /dev/zero >/tmp/$n; done"]
---
apiVersion: v1
kind: Pod
metadata: {name: two-restarts}
spec:
  volumes: [{name: cache, emptyDir: {}}]
  containers:
    - name: two-restarts
      image: layersize-test:conformance
      volumeMounts: [{name: cache, mountPath: /cache}]
      readinessProbe: {exec: {command: [ls, /tmp/up]}, periodSeconds: 1, timeoutSeconds: 10}
      command:
        - sh
        - -c
        - |
          head -c 30M /dev/zero >/cache/$(cat /proc/sys/kernel/random/uuid)
          head -c 10M /dev/zero >/tmp/layer
          seq 100000
          touch /tmp/up
          until [ -e /tmp/crash ]; do sleep 1; done
          exit 1
