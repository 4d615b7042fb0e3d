{{- if .Values.postgresql.bundled }}
{{- $this := list . "postgresql" }}
{{- $values := .Values.postgresql }}
{{- $data := dict "name" "data" "persistentVolumeClaim" (dict "claimName" (include "rovebench.claim" $this)) }}
{{- $scripts := dict "name" "scripts" "configMap" (dict "name" (print (include "rovebench.name" .) "-postgresql")) }}
{{- $mounts := list (dict "name" "data" "mountPath" "/data") (dict "name" "scripts" "mountPath" "/scripts") }}
{{- $container := dict "root" . "image" $values.image "resources" $values.resources "mounts" $mounts }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rovebench.metadata" $this | nindent 2 }}
data:
  {{- (.Files.Glob "files/init-postgresql.sh").AsConfig | nindent 2 }}
---
{{ include "rovebench.statefulSet" $this }}
  template:
    {{- /* 999 is the image's user postgres. */}}
    {{- include "rovebench.pod" (dict "root" . "component" "postgresql" "user" 999 "volumes" (list $data $scripts)) | nindent 4 }}
      initContainers:
        - name: init
          command: [bash, /scripts/init-postgresql.sh]
          {{- include "rovebench.container" $container | nindent 10 }}
          env:
            - {name: PGDATA, value: /data/postgresql}
            - {name: OWNER, value: {{ quote $values.user }}}
            {{- include "rovebench.secretVariable" (list . "OWNER_PASSWORD" "postgresql" "password") | nindent 12 }}
      containers:
        - name: postgresql
          command: [postgres]
          args:
            - --listen_addresses=0.0.0.0
            - --unix_socket_directories=/tmp
            - --max_connections={{ $values.maxConnections }}
          {{- include "rovebench.container" $container | nindent 10 }}
          ports:
            - {name: postgresql, containerPort: 5432}
          {{- /* No liveness probe: a restart would only begin a long recovery again. */}}
          readinessProbe:
            exec: {command: [pg_isready]}
            periodSeconds: 5
            timeoutSeconds: 5
          env:
            - {name: PGDATA, value: /data/postgresql}
            - {name: PGHOST, value: /tmp}
            - {name: PGUSER, value: postgres}
---
{{ include "rovebench.service" $this }}
{{- end }}
