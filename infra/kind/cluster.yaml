kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: rovebench
nodes:
  - role: control-plane
