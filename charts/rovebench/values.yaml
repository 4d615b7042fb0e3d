image:
  # Required: where you pushed the rovebench images, such as registry.example.org/lab.
  registry: ""
  # By default, the chart's appVersion.
  tag: ""
  # For every image, the bundled servers' too.
  pullPolicy: IfNotPresent
  # Names of Secrets that let the nodes pull.
  pullSecrets: []

pods:
  # Where all pods but Ray's workers run.
  nodeSelector: {}
  # The taints that those pods tolerate.
  tolerations: []
  # On every pod.
  annotations: {}
  # On the service accounts of the pods that use S3, for a cloud's workload identity.
  serviceAccountAnnotations: {}

ray:
  # A Secret with the key auth_token. By default, one is generated.
  existingSecret: ""
  # Recreate restarts Ray, and so ends running sweeps, when its settings change. None leaves the
  # old pods running until you delete them.
  upgradeStrategy: Recreate
  # A worker is removed after so many idle seconds.
  idleSeconds: 300
  # More variables for every Ray pod, such as HF_TOKEN, as in a container's `env`.
  env: []
  # More volumes for every Ray pod, such as a claim that holds photos or weights.
  volumes: []
  # Where those volumes appear.
  volumeMounts: []
  head:
    # The head trains nothing, but needs 3 GB, and 0.6 GB or more for each trial that is running.
    resources:
      requests: {cpu: 2, memory: 12Gi}
      limits: {cpu: 4, memory: 12Gi}
    # /dev/shm, in Mi or Gi, out of the pod's memory. Ray's object store takes half.
    sharedMemory: 4Gi
    # The head's copies of datasets and weights. The fields are those of a worker's cache.
    cache: {size: 20Gi, storageClass: "", existingClaim: ""}
  # Groups of workers, by name. Each takes what it leaves out from workerDefaults.
  workers:
    gpu:
      gpus: 1
      maxReplicas: 4
    cpu:
      maxReplicas: 2
      resources:
        requests: {cpu: 4, memory: 12Gi}
        limits: {cpu: 4, memory: 12Gi}
  workerDefaults:
    # NVIDIA GPUs in each pod. With none, the pod runs the CPU image.
    gpus: 0
    # Pods that stay when there is no work.
    minReplicas: 0
    # The most pods. 0 leaves the group out.
    maxReplicas: 1
    # Of each pod. Ray hands out the CPU limit, which must be a whole number.
    resources:
      requests: {cpu: 6, memory: 24Gi}
      limits: {cpu: 6, memory: 24Gi}
    # /dev/shm, in Mi or Gi, out of the pod's memory. Half is Ray's object store, half is for NCCL.
    sharedMemory: 4Gi
    cache:
      # Room for the datasets and their decoded photos.
      size: 20Gi
      # A class gives each pod a volume of its own. By default, the pod reserves its node's disk.
      storageClass: ""
      # A ReadWriteMany claim that all pods share, and that outlives them.
      existingClaim: ""
    # Where the group's pods run.
    nodeSelector: {}
    # The taints that they tolerate, besides nvidia.com/gpu if they have GPUs.
    tolerations: []
    # Set it to nvidia if that is not the nodes' default runtime.
    runtimeClassName: ""

services:
  # A Secret with the keys service_token and operator_token. By default, one is generated.
  existingSecret: ""

phylogeny:
  # revbayes or native.
  engine: revbayes
  # Pods; with an autoscaler, the fewest.
  replicas: 1
  # Above `replicas`, this adds an autoscaler that follows CPU use. It needs metrics-server.
  maxReplicas: 0
  # Trees that each pod infers at once. A tree has four chains, and can keep four cores busy.
  concurrentJobs: 1
  # Of each pod.
  resources:
    requests: {cpu: 2, memory: 2Gi}
    limits: {cpu: 4, memory: 4Gi}
  # More variables, as in a container's `env`.
  env: []

evaluation:
  # Pods; with an autoscaler, the fewest.
  replicas: 1
  # Above `replicas`, this adds an autoscaler that follows CPU use.
  maxReplicas: 0
  # Embeddings files that each pod scores at once.
  concurrentJobs: 2
  # Of each pod.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {cpu: 2, memory: 4Gi}
  # More variables, as in a container's `env`.
  env: []

leaderboard:
  # Whether reading needs no token.
  public: true
  # Pods; with an autoscaler, the fewest.
  replicas: 1
  # Above `replicas`, this adds an autoscaler that follows CPU use.
  maxReplicas: 0
  # Submissions that each pod scores at once.
  concurrentJobs: 1
  # Of each pod.
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {cpu: 2, memory: 4Gi}
  # More variables, as in a container's `env`.
  env: []

mlflow:
  # A Secret with the keys password (of the user admin; 12 characters or more) and secret_key.
  # By default, one is generated.
  existingSecret: ""
  # What the users whom you add may do with others' experiments: NO_PERMISSIONS, READ or EDIT.
  defaultPermission: READ
  # Server processes in the one pod.
  workers: 2
  # Of the pod.
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {cpu: 2, memory: 2Gi}
  # More variables, as in a container's `env`.
  env: []

postgresql:
  # false uses the server at `host`, with the password in `existingSecret`.
  bundled: true
  # Of an external server.
  host: ""
  # Of an external server.
  port: 5432
  # Of an external server: libpq's sslmode.
  sslMode: require
  # Owns both databases. If they do not exist, it must be allowed to create them.
  user: rovebench
  # The services' database.
  database: rovebench
  # MLflow's database.
  mlflowDatabase: mlflow
  # A Secret with the key password. For the bundled server, one is generated by default.
  existingSecret: ""
  # Of the bundled server. Another major version cannot read the volume.
  image: postgres:17
  # Of the bundled server.
  maxConnections: 200
  # Of the bundled server.
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {cpu: 2, memory: 2Gi}
  volume:
    # It can grow in an upgrade, if its class allows.
    size: 10Gi
    # By default, the cluster's default class.
    storageClass: ""
    # A claim of your own, such as one restored from a snapshot.
    existingClaim: ""

s3:
  # false uses the server at `endpoint`.
  bundled: true
  # The URL of an external server. Empty means AWS.
  endpoint: ""
  # The bucket's region.
  region: us-east-1
  # It is created if it does not exist.
  bucket: rovebench
  # A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. For the bundled server,
  # one is generated by default. With an external one, none means workload identity.
  existingSecret: ""
  # Of the bundled server, SeaweedFS.
  image: chrislusf/seaweedfs:4.18
  # Of the bundled server.
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {cpu: 4, memory: 4Gi}
  volume:
    # It can grow in an upgrade, if its class allows.
    size: 100Gi
    # By default, the cluster's default class.
    storageClass: ""
    # A claim of your own, such as one restored from a snapshot.
    existingClaim: ""

ingress:
  # Publishes the leaderboard under this name. Empty publishes nothing.
  leaderboardHost: ""
  # Publishes MLflow under this name. Empty publishes nothing.
  mlflowHost: ""
  # A certificate for those names. Leave it empty only if TLS ends before the ingress.
  tlsSecret: ""
  # By default, the cluster's default class.
  className: ""
  # For cert-manager, or to raise the controller's limit on uploads.
  annotations: {}

networkPolicy:
  # The lists below hold peers, as in a NetworkPolicy's `from`.
  enabled: true
  # Who may reach the leaderboard and MLflow, such as the ingress controller. Empty means anyone.
  visitors: []
  # Who else may reach Ray's job API, S3 and the two inner services, such as notebooks.
  clients: []
  # The KubeRay operator, which asks Ray for the state of RayJobs.
  operator:
    - namespaceSelector: {}
      podSelector:
        matchLabels: {app.kubernetes.io/component: kuberay-operator}
  # Prometheus. It is let in only if serviceMonitors.enabled is true.
  monitoring:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

disruptionBudgets:
  # A drain then takes one pod of each service at a time.
  enabled: false

serviceMonitors:
  # For the Prometheus operator: a ServiceMonitor for the services, and a PodMonitor for Ray.
  enabled: false
  # The labels by which your Prometheus picks monitors.
  labels: {}

# Who may submit jobs, as a RoleBinding's subjects, such as {kind: Group, name: lab}.
submitters: []
