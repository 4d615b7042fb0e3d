{{- range $server := list "postgresql" "s3" }}
{{- $values := get $.Values $server }}
{{- if and $values.bundled (not $values.volume.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "rovebench.metadata" (list $ $server) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $values.volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $values.volume.size }}}
{{- end }}
{{- end }}
