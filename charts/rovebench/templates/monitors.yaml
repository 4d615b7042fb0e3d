{{- if .Values.serviceMonitors.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "rovebench.metadata" (list . "services") | nindent 2 }}
    {{- range $label, $value := .Values.serviceMonitors.labels }}
    {{ $label }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "rovebench.selector" (list . "") | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [phylogeny, evaluation, leaderboard]}
  endpoints:
    - port: http
      path: /metrics
      authorization:
        credentials: {name: {{ include "rovebench.secret" (list . "services") }}, key: service_token}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "rovebench.metadata" (list . "ray") | nindent 2 }}
    {{- range $label, $value := .Values.serviceMonitors.labels }}
    {{ $label }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "rovebench.selector" (list . "ray") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
