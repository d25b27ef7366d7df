apiVersion: apps/v1
kind: Deployment
metadata:
  name: thumbnails
spec:
  selector:
    matchLabels: { app: thumbnails }
  template:
    metadata:
      labels: { app: thumbnails }
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: thumbnails
          image: {{ .Values.image }}
          # It fills a cache as it starts, and then waits for work.
          command: [sh, -c, "head -c 80M /dev/zero >/tmp/cache && exec sleep 86400"]
          resources: {{- toYaml .Values.resources | nindent 12 }}
