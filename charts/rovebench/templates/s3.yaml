{{- if .Values.s3.bundled }}
{{- $this := list . "s3" }}
{{- $data := dict "name" "data" "persistentVolumeClaim" (dict "claimName" (include "rovebench.claim" $this)) }}
{{ include "rovebench.statefulSet" $this }}
  template:
    {{- include "rovebench.pod" (dict "root" . "component" "s3" "volumes" (list $data)) | nindent 4 }}
      containers:
        - name: s3
          command: [weed, -logtostderr, server]
          args:
            - -dir=/data
            # The master, volume and filer ports have no authentication, so they stay in the pod.
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -filer.localSocket=/tmp/filer.sock
            - -master.telemetry=false
            # Files of 1 GB, made as they are needed: only the disk limits the store.
            - -master.volumeSizeLimitMB=1024
            - -volume.max=100000
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port=8333
            - -s3.port.iceberg=0
            - -s3.localSocket=/tmp/s3.sock
            - -s3.allowDeleteBucketNotEmpty=false
          {{- include "rovebench.container" (dict "root" . "image" .Values.s3.image "resources" .Values.s3.resources "mounts" (list (dict "name" "data" "mountPath" "/data"))) | nindent 10 }}
          ports:
            - {name: http, containerPort: 8333}
          {{- include "rovebench.httpProbes" (list "/healthz" "/healthz") | nindent 10 }}
          env:
            {{- include "rovebench.s3Credentials" . | nindent 12 }}
---
{{ include "rovebench.service" $this }}
{{- end }}
