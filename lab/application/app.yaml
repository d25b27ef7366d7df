# Miniflux, a feed reader, and its PostgreSQL, as a small installation might deploy them.
apiVersion: v1
kind: Secret
metadata: {name: passwords}
stringData: {database: change-me-1, admin: change-me-2}
---
apiVersion: v1
kind: Service
metadata: {name: database}
spec: {selector: {app: postgres}, ports: [{port: 5432}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: database
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      volumes: [{name: data, emptyDir: {}}]
      containers:
        - name: postgres
          image: layersize-test:application
          env:
            - {name: PGDATA, value: /data/cluster}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: database}}}
          command:
            - bash
            - -ec
            - |
              initdb --username=miniflux --auth=scram-sha-256 --pwfile=<(echo "$PASSWORD") --encoding=UTF8
              echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
              exec postgres -h '*' -k /tmp
          startupProbe: {exec: {command: [pg_isready, -h, localhost]}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {exec: {command: [pg_isready, -h, localhost]}}
          volumeMounts: [{name: data, mountPath: /data}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: miniflux}
spec:
  selector: {matchLabels: {app: miniflux}}
  template:
    metadata: {labels: {app: miniflux}}
    spec:
      containers:
        - name: miniflux
          image: layersize-test:application
          command: [miniflux]
          securityContext: {runAsUser: 1000, readOnlyRootFilesystem: true}
          env:
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: database}}}
            - {name: DATABASE_URL, value: "postgres://miniflux:$(PASSWORD)@database/postgres?sslmode=disable"}
            - {name: RUN_MIGRATIONS, value: "1"}
            - {name: CREATE_ADMIN, value: "1"}
            - {name: ADMIN_USERNAME, value: admin}
            - {name: ADMIN_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: admin}}}
            - {name: LISTEN_ADDR, value: ":8080"}
          readinessProbe: {httpGet: {path: /healthcheck, port: 8080}}
