{{- $ingress := .Values.ingress }}
{{- with list $ingress.leaderboardHost $ingress.mlflowHost | compact }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "rovebench.metadata" (list $ "") | nindent 2 }}
  annotations: {{ toJson $ingress.annotations }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if $ingress.tlsSecret }}
  tls:
    - {secretName: {{ quote $ingress.tlsSecret }}, hosts: {{ toJson . }}}
  {{- end }}
  rules:
    {{- range $server := list "leaderboard" "mlflow" }}
    {{- with get $ingress (print $server "Host") }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "rovebench.name" $ }}-{{ $server }}, port: {name: http}}
    {{- end }}
    {{- end }}
{{- end }}
