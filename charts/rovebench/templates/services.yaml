{{- range $service := list "phylogeny" "evaluation" "leaderboard" }}
{{- $values := get $.Values $service }}
{{- $this := list $ $service }}
{{- $container := dict "root" $ "image" (include "rovebench.image" $this) "resources" $values.resources "database" $.Values.postgresql.database }}
{{- $autoscaled := gt (int $values.maxReplicas) (int $values.replicas) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rovebench.metadata" $this | nindent 2 }}
spec:
  {{- if not $autoscaled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "rovebench.selector" $this | nindent 6 }}
  template:
    {{- include "rovebench.pod" (dict "root" $ "component" $service "account" "storage") | nindent 4 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "rovebench.selector" $this | nindent 14 }}
      initContainers:
        {{- include "rovebench.provision" $container | nindent 8 }}
        - name: migrate
          command: [python, -m, rovebench_{{ $service }}, migrate]
          {{- include "rovebench.container" $container | nindent 10 }}
          env:
            {{- include "rovebench.serviceEnv" $this | nindent 12 }}
      containers:
        - name: {{ $service }}
          command: [python, -m, rovebench_{{ $service }}]
          {{- include "rovebench.container" $container | nindent 10 }}
          ports:
            - {name: http, containerPort: {{ include "rovebench.port" $service }}}
          {{- include "rovebench.httpProbes" (list "/healthz" "/readyz") | nindent 10 }}
          env:
            {{- include "rovebench.serviceEnv" $this | nindent 12 }}
---
{{ include "rovebench.service" $this }}
{{- if $autoscaled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "rovebench.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "rovebench.name" $ }}-{{ $service }}}
  minReplicas: {{ $values.replicas }}
  maxReplicas: {{ $values.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 1800 # a removed pod's jobs start again from the beginning
{{- end }}
{{- if $.Values.disruptionBudgets.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "rovebench.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "rovebench.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
