# One pod for each way that a whole pod is charged. The conformance suite gives this file to the
# cluster as it is, and to layersize by `init --from`.
apiVersion: v1
kind: Pod
metadata: {name: init-container}
spec:
  initContainers:
    - name: unpack
      image: layersize-test:conformance
      command: [sh, -c, "head -c 30M /dev/zero >/out/kept; head -c 20M /dev/zero >/tmp/own; seq 20000"]
      volumeMounts: [{name: out, mountPath: /out}]
  containers:
    - {name: after, image: layersize-test:conformance, command: [sleep, "9999"]}
  volumes: [{name: out, emptyDir: {}}]
---
apiVersion: v1
kind: Pod
metadata: {name: sidecar}
spec:
  initContainers:
    - name: proxy
      image: layersize-test:conformance
      restartPolicy: Always
      command: [sh, -c, "head -c 7M /dev/zero >/tmp/f; seq 20000; exec sleep 9999"]
  containers:
    - name: beside
      image: layersize-test:conformance
      command: [sh, -c, "head -c 11M /dev/zero >/tmp/f; exec sleep 9999"]
---
apiVersion: v1
kind: Pod
metadata: {name: shared-empty-dir}
spec:
  containers:
    - name: left
      image: layersize-test:conformance
      command: [sh, -c, "head -c 9M /dev/zero >/a/left; head -c 9M /dev/zero >/memory/f; exec sleep 9999"]
      volumeMounts: [{name: both, mountPath: /a}, {name: memory, mountPath: /memory}]
    - name: right
      image: layersize-test:conformance
      command: [sh, -c, "head -c 4M /dev/zero >/b/right; exec sleep 9999"]
      volumeMounts: [{name: both, mountPath: /b}]
  volumes: [{name: both, emptyDir: {}}, {name: memory, emptyDir: {medium: Memory}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: large}
data: {text: THE SUITE PUTS 600 KB HERE}
---
apiVersion: v1
kind: Pod
metadata: {name: config-map}
spec:
  containers:
    - name: configured
      image: layersize-test:conformance
      command: [sh, -c, "[ -s /settings/text ] && exec sleep 9999"]
      volumeMounts: [{name: settings, mountPath: /settings}]
  volumes: [{name: settings, configMap: {name: large}}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: data}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /var/lib/data, type: DirectoryOrCreate}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: persistent-volume}
spec:
  containers:
    - name: database
      image: layersize-test:conformance
      command: [sh, -c, "head -c 40M /dev/zero >/data/f; head -c 2M /dev/zero >/tmp/f; exec sleep 9999"]
      volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
# The kubelet reports nothing of a pod that has ended, so this one lingers.
apiVersion: batch/v1
kind: Job
metadata: {name: job-log}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: report, image: layersize-test:conformance, command: [sh, -c, "seq 150000; sleep 45"]}
